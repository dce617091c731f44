"""Blocks: rows converted for the kernel, with NaN or -1 for what is missing."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from lmsstream.arrays import Floats, Mask
from lmsstream.errors import DataError, RowError
from lmsstream.table import chunks
from lmsstream.table.chunks import Chunk, Column, MatrixChunk, as_arrow, is_float32
from lmsstream.table.columns import Kind
from lmsstream.table.labels import Fractions, Labels, to_labels
from lmsstream.table.spec import Spec
from lmsstream.table.spelling import MISSING_LABELS, Spelling
from lmsstream.table.tokens import numbers_for, tokens_for

_CACHED_NUMBERS = 1 << 16


@dataclass(frozen=True)
class Block:
    values: Floats  # C-contiguous, the spec's numeric columns
    weights: Floats | None = None
    labels: Mapping[str, Labels] = field(default_factory=dict)
    float32: frozenset[str] = frozenset()  # the columns that came in that precision
    fractions: Fractions = field(default_factory=dict)  # of the whole chunk, so a slice has none

    def __len__(self) -> int:
        return len(self.values)

    def __getitem__(self, rows: slice) -> "Block":
        labels = {name: own._replace(codes=own.codes[rows]) for name, own in self.labels.items()}
        weights = None if self.weights is None else self.weights[rows]
        return Block(self.values[rows], weights, labels, self.float32)


def to_block(chunk: Chunk, spec: Spec) -> Block:
    """The values may share the chunk's memory. Raises `RowError` for a cell that cannot be read."""
    if isinstance(chunk, MatrixChunk) and spec.takes_just(chunk.names):
        values = _blank_marked(np.ascontiguousarray(chunk.values, np.float64), chunk.names, spec)
        return Block(values, float32=frozenset(chunk.names if is_float32(chunk.values) else ()))
    columns = chunk.columns

    def numbers(name: str) -> Floats:
        return _numbers(columns[name], name, chunk.spellings.get(name, Spelling()), spec)

    for name in spec.empty:
        if name in columns:
            _require_blank(columns[name], name, spec)
    values = _side_by_side([numbers(name) for name in spec.numbers], len(chunk))
    weights = None
    if spec.weights is not None and spec.weights in columns:
        weights = np.ascontiguousarray(numbers(spec.weights), np.float64)
        weights = _blank_marked(weights[:, None], [spec.weights], spec)[:, 0]
    labels: dict[str, Labels] = {}
    fractions: dict[tuple[str, str], str] = {}
    for name in spec.labels:
        spelling = chunk.spellings.get(name, Spelling())
        gaps = {*tokens_for(spec.na_values, name), *(MISSING_LABELS if chunk.from_text else ())}
        kept = tokens_for(spec.keep_values, name)
        labels[name], own = to_labels(as_arrow(columns[name]), name, spelling, gaps, kept)
        fractions.update(own)
    float32 = frozenset(name for name in spec.numbers if is_float32(columns[name]))
    return Block(_blank_marked(values, spec.numbers, spec), weights, labels, float32, fractions)


def _numbers(column: Column, name: str, spelling: Spelling, spec: Spec) -> Floats:
    if chunks.is_real(column):
        return column
    if isinstance(column, np.ndarray) and (kind := chunks.kind_of_dtype(column.dtype)) != Kind.TEXT:
        raise DataError(f"Column {name!r} should hold real numbers, but its kind is: {kind}.")
    column = as_arrow(column)
    if (kind := chunks.kind_of_arrow(column.type)) == Kind.TEXT:
        from lmsstream.table.text import parse_numbers

        return parse_numbers(
            column.cast("string"), name, spelling, tokens_for(spec.na_values, name)
        )
    if kind not in (Kind.NUMBER, Kind.EMPTY):
        raise DataError(f"Column {name!r} should hold real numbers, but its kind is: {kind}.")
    if str(column.type).startswith("decimal"):  # by way of text it is rounded once
        column = column.cast("string")
    if column.type != "float64":
        column = column.cast("float64", safe=False)
    return chunks.as_numpy(column)


def _require_blank(column: Column, name: str, spec: Spec) -> None:
    from lmsstream.table.text import present

    cells = as_arrow(column)
    if chunks.is_text(cells.type):
        cells = present(cells, tokens_for(spec.na_values, name))
    filled = ~np.asarray(cells.is_null(nan_is_null=True))
    if filled.any():
        row = int(filled.argmax())
        cause = f"the column was empty in the first rows, but holds {cells[row].as_py()!r} here."
        advice = "Name it in `columns` to use it, or in `exclude` to leave it out."
        raise RowError(row, name, f"{cause} {advice}")


def _side_by_side(columns: Sequence[Floats], length: int) -> Floats:
    values = np.empty((length, len(columns)))
    step = max(_CACHED_NUMBERS // max(len(columns), 1), 512)
    for start in range(0, length if columns else 0, step):
        tile = values[start : start + step]
        for j, column in enumerate(columns):
            tile[:, j] = column[start : start + step]
    return values


def _blank_marked(values: Floats, names: Sequence[str], spec: Spec) -> Floats:
    if not spec.na_values:
        return values
    marked: dict[float, Mask] = defaultdict(lambda: np.zeros(len(names), bool))
    for j, name in enumerate(names):
        for mark in numbers_for(spec.na_values, name):
            marked[mark][j] = True
    for mark, columns in marked.items():
        if (found := values == np.where(columns, mark, np.nan)).any():
            values = np.where(found, np.nan, values)
    return values
