"""Blocks: rows converted for the kernel, with NaN or -1 for what is missing."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from lmsstream.arrays import Floats, Ints, Mask
from lmsstream.kernel.interleaving import copy_matrix, copy_pieces
from lmsstream.kernel.selection import are_finite
from lmsstream.table.chunks import Chunk, MatrixChunk, is_float32
from lmsstream.table.converting import Converter
from lmsstream.table.identifiers import Identifiers, from_labels
from lmsstream.table.labels import Codebook, Fractions, Labels
from lmsstream.table.marks import Extents, extents_of_inputs
from lmsstream.table.spec import Spec
from lmsstream.table.times import Times
from lmsstream.table.tokens import numbers_for

Codebooks = Mapping[str, Codebook]
_GLANCE = 256


@dataclass(frozen=True)
class Block:
    values: Floats  # C-contiguous, the spec's numeric columns
    weights: Floats | None = None
    labels: Mapping[str, Labels] = field(default_factory=dict)
    float32: frozenset[str] = frozenset()  # the columns that came in that precision
    codebooks: Codebooks = field(default_factory=dict)  # of the whole chunk, so a slice has none
    is_finite: bool | None = None  # whether its values are, where they have been looked at
    kept: Mask | None = None  # the rows that pass the filter. The others have no gap and no label
    unmet: Mask | None = None  # the rows that fail a filter which leaves out none
    # Columns that only expressions read may hold gap marks too. A slice has neither of these.
    inputs: Mapping[str, Floats] = field(default_factory=dict)
    extents: Extents = field(default_factory=dict)
    identifiers: Mapping[str, Identifiers] = field(default_factory=dict)
    times: Times | None = None

    @property
    def fractions(self) -> Fractions:
        books = self.codebooks.values()
        return {level: text for book in books for level, text in book.fractions.items()}

    @property
    def may_be_finite(self) -> bool:
        """A glance at a few rows spares a table with many gaps a pass that would fail."""
        if self.is_finite is None:
            return are_finite(self.values[:: len(self) // _GLANCE + 1])
        return self.is_finite

    def __len__(self) -> int:
        return len(self.values)

    def __getitem__(self, rows: slice | Ints) -> "Block":
        labels = {name: own.of_rows(rows) for name, own in self.labels.items()}
        weights = None if self.weights is None else self.weights[rows]
        times = self.times and self.times.of_rows(rows)
        kept, unmet = (None if own is None else own[rows] for own in (self.kept, self.unmet))
        values = self.values[rows] if isinstance(rows, slice) else self.values.take(rows, axis=0)
        keys = {name: own.of_rows(rows) for name, own in self.identifiers.items()}
        rest = self.is_finite, kept, unmet
        return Block(
            values, weights, labels, self.float32, {}, *rest, identifiers=keys, times=times
        )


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
    converter = Converter(chunk, spec)
    columns, kept = converter.cells.columns, converter.cells.kept
    for name in filter(columns.__contains__, spec.empty):
        converter.cells.require_blank(name)
    pieces, float32 = _pieces(converter, spec)
    is_finite = copy_pieces(pieces, values)
    is_finite &= not _blank(values, spec.numbers, spec)
    if kept is not None and not is_finite:
        values[~kept] = 0.0
        is_finite = are_finite(values)
    weights = None
    if spec.weights is not None and (spec.weights in columns or spec.weights in spec.computed):
        weights = np.array(converter.numbers(spec.weights), np.float64)
        _blank(weights[:, None], [spec.weights], spec)
        weights = weights if kept is None else np.where(kept, weights, 1.0)
    labels: dict[str, Labels] = {}
    books = dict(codebooks or {})
    for name in spec.labels:
        labels[name], books[name] = converter.labels(name, books.get(name, Codebook()))
    identifiers = {}
    for name in spec.identifiers:
        book = books.get(name, Codebook())
        if name in labels:
            identifiers[name] = from_labels(labels[name])
        else:
            identifiers[name], books[name] = converter.identifiers(name, book)
    inputs = converter.inputs()
    filtering = kept, converter.unmet, inputs, extents_of_inputs(inputs, kept)
    times = converter.timed(spec.time, spec.forgetting) if spec.time and spec.forgetting else None
    return Block(values, weights, labels, float32, books, is_finite, *filtering, identifiers, times)


def _pieces(converter: Converter, spec: Spec) -> tuple[list[Any], frozenset[str]]:
    """Give the numbers as columns and whole matrices, and name those that came as float32."""
    columns = converter.cells.columns
    pieces = []
    float32: list[str] = []
    for whole, names in spec.stretches.items():
        if whole in spec.vectors and getattr(columns.get(whole), "ndim", 1) == 2:
            pieces.append(columns[whole])
            float32 += names if is_float32(columns[whole]) else ()
            continue
        pieces += map(converter.numbers, names)
        float32 += (own for own in names if own not in spec.computed and is_float32(columns[own]))
    return pieces, frozenset(float32)


def _blank(values: Floats, names: Sequence[str], spec: Spec) -> bool:
    """Put NaN for the numbers that mark gaps, and say whether there were any."""
    if not spec.na_values:
        return False
    marked: dict[float, Mask] = defaultdict(lambda: np.zeros(len(names), bool))
    for j, name in enumerate(names):
        for mark in () if name in spec.computed else numbers_for(spec.na_values, name):
            marked[mark][j] = True
    has_marks = False
    for mark, columns in marked.items():
        if (found := values == np.where(columns, mark, np.nan)).any():
            values[found] = np.nan
            has_marks = True
    return has_marks
