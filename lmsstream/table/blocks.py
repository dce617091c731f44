"""Blocks: rows converted for the kernel, with NaN or -1 for what is missing."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from lmsstream.arrays import Floats, Mask
from lmsstream.errors import DataError, RowError
from lmsstream.kernel.interleaving import copy_columns, copy_matrix
from lmsstream.table import chunks
from lmsstream.table.chunks import Chunk, Column, MatrixChunk, as_arrow, is_float32
from lmsstream.table.columns import Kind
from lmsstream.table.labels import Codebook, Fractions, Labels, to_labels
from lmsstream.table.spec import Spec
from lmsstream.table.spelling import MISSING_LABELS, Spelling
from lmsstream.table.tokens import numbers_for, tokens_for

Codebooks = Mapping[str, Codebook]


@dataclass(frozen=True)
class Block:
    values: Floats  # C-contiguous, the spec's numeric columns
    weights: Floats | None = None
    labels: Mapping[str, Labels] = field(default_factory=dict)
    float32: frozenset[str] = frozenset()  # the columns that came in that precision
    codebooks: Codebooks = field(default_factory=dict)  # of the whole chunk, so a slice has none
    is_finite: bool = False  # its values are known to be

    @property
    def fractions(self) -> Fractions:
        books = self.codebooks.values()
        return {level: text for book in books for level, text in book.fractions.items()}

    def __len__(self) -> int:
        return len(self.values)

    def __getitem__(self, rows: slice) -> "Block":
        labels = {name: own._replace(codes=own.codes[rows]) for name, own in self.labels.items()}
        weights = None if self.weights is None else self.weights[rows]
        return Block(self.values[rows], weights, labels, self.float32, {}, self.is_finite)


def lies_ready(chunk: Chunk, spec: Spec) -> bool:
    """Say whether the chunk's own memory can serve as a block's values."""
    if not isinstance(chunk, MatrixChunk) or spec.na_values or not spec.takes_just(chunk.names):
        return False
    flags = chunk.values.flags
    return bool(chunk.values.dtype == np.float64 and flags.c_contiguous and flags.aligned)


def to_block(
    chunk: Chunk, spec: Spec, into: Floats | None = None, codebooks: Codebooks | None = None
) -> Block:
    """Raises `RowError` for a cell that cannot be read.

    The values are written `into` that array, and without one may share the chunk's memory. The
    labels are coded as the `codebooks` have them.
    """
    if into is None and isinstance(chunk, MatrixChunk) and lies_ready(chunk, spec):
        return Block(chunk.values)
    values = np.empty((len(chunk), len(spec.numbers))) if into is None else into
    if isinstance(chunk, MatrixChunk) and spec.takes_just(chunk.names):
        is_finite = copy_matrix(chunk.values, values) & (not _blank(values, chunk.names, spec))
        float32 = frozenset(chunk.names if is_float32(chunk.values) else ())
        return Block(values, float32=float32, is_finite=is_finite)
    columns = chunk.columns

    def numbers(name: str) -> Floats:
        return _numbers(columns[name], name, chunk.spellings.get(name, Spelling()), spec)

    for name in spec.empty:
        if name in columns:
            _require_blank(columns[name], name, spec)
    is_finite = copy_columns([numbers(name) for name in spec.numbers], values)
    is_finite &= not _blank(values, spec.numbers, spec)
    weights = None
    if spec.weights is not None and spec.weights in columns:
        weights = np.array(numbers(spec.weights), np.float64)
        _blank(weights[:, None], [spec.weights], spec)
    labels: dict[str, Labels] = {}
    books = dict(codebooks or {})
    for name in spec.labels:
        spelling = chunk.spellings.get(name, Spelling())
        gaps = {*tokens_for(spec.na_values, name), *(MISSING_LABELS if chunk.from_text else ())}
        kept = tokens_for(spec.keep_values, name)
        column, book = as_arrow(columns[name]), books.get(name, Codebook())
        labels[name], books[name] = to_labels(column, name, spelling, gaps, kept, book)
    float32 = frozenset(name for name in spec.numbers if is_float32(columns[name]))
    return Block(values, weights, labels, float32, books, is_finite)


def _numbers(column: Column, name: str, spelling: Spelling, spec: Spec) -> Floats:
    if chunks.is_real(column):
        return column
    if isinstance(column, np.ndarray) and (kind := chunks.kind_of_dtype(column.dtype)) != Kind.TEXT:
        raise DataError(f"Column {name!r} should hold real numbers, but its kind is: {kind}.")
    column = as_arrow(column)
    if chunks.is_plain(column):
        return chunks.filled(column, np.nan)
    if (kind := chunks.kind_of_arrow(column.type)) == Kind.TEXT:
        from lmsstream.table.text import parse_numbers

        return parse_numbers(
            column.cast("string"), name, spelling, tokens_for(spec.na_values, name)
        )
    if kind not in (Kind.NUMBER, Kind.EMPTY):
        raise DataError(f"Column {name!r} should hold real numbers, but its kind is: {kind}.")
    if str(column.type).startswith("decimal"):  # by way of text it is rounded once
        column = column.cast("string")
    return chunks.as_numpy(column.cast("float64", safe=False))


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


def _blank(values: Floats, names: Sequence[str], spec: Spec) -> bool:
    """Put NaN for the numbers that mark gaps, and say whether there were any."""
    if not spec.na_values:
        return False
    marked: dict[float, Mask] = defaultdict(lambda: np.zeros(len(names), bool))
    for j, name in enumerate(names):
        for mark in numbers_for(spec.na_values, name):
            marked[mark][j] = True
    has_marks = False
    for mark, columns in marked.items():
        if (found := values == np.where(columns, mark, np.nan)).any():
            values[found] = np.nan
            has_marks = True
    return has_marks
