"""The columns of a stored table that a run needs: read a box at a time, and flattened to rows."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from lmsstream.errors import RowError, listed
from lmsstream.sources.stored.absence import Hole, Holes, damaged_rows
from lmsstream.sources.stored.store import Array, Box, Reader, extent
from lmsstream.sources.stored.table import ACROSS, Coding, Variable
from lmsstream.table.chunks import Chunk, ColumnChunk, MatrixChunk, is_real
from lmsstream.table.columns import Kind
from lmsstream.table.spelling import Spelling

_HALF_COPIED = "as in a half-copied store. If that means the fill value, pass `allow_absent=True`."


class Boxes(Sequence[Box]):
    """A grid cut into boxes of at most `rows` cells, each of them contiguous in C order."""

    def __init__(self, shape: tuple[int, ...], rows: int, corner: Sequence[int] = ()) -> None:
        axis = next(k for k in range(len(shape)) if math.prod(shape[k + 1 :]) <= rows)
        self._sizes = (*[1] * axis, rows // math.prod(shape[axis + 1 :]), *shape[axis + 1 :])
        self._shape, self._corner = shape, corner or (0,) * len(shape)
        self._counts = tuple(
            -(-length // size) for length, size in zip(shape, self._sizes, strict=True)
        )

    def __len__(self) -> int:
        return math.prod(self._counts)

    def __getitem__(self, number: Any) -> Any:
        if number >= len(self):
            raise IndexError(number)
        places = map(int, np.unravel_index(number, self._counts))
        axes = zip(self._corner, places, self._sizes, self._shape, strict=True)
        return tuple(slice(at + k * size, at + min((k + 1) * size, n)) for at, k, size, n in axes)


@dataclass(frozen=True)
class View:
    arrays: Mapping[str, Array]
    axes: Mapping[str, tuple[int, ...]]
    variables: Mapping[str, Variable]
    matrix_names: tuple[str, ...]  # where the table is one matrix that needs no decoding
    watched: Mapping[str, Holes]  # for arrays whose absent chunks would read as data
    spellings: Mapping[str, Spelling]

    @property
    def row_bytes(self) -> int:
        total = 0
        for path, array in self.arrays.items():
            across = dict(zip(self.axes[path], array.shape, strict=True)).get(ACROSS, 1)
            total += array.dtype.itemsize * across
        return max(total, 1)

    @property
    def chunk_bytes(self) -> int:
        return max((array.chunk_bytes for array in self.arrays.values()), default=0)

    def chunks(self, reader: Reader, box: Box, most_rows: int) -> Iterator[Chunk]:
        """The box is read once, and decoded a few rows at a time. A `RowError` counts from it."""
        stored = {}
        holes = {}
        for path, array in self.arrays.items():
            own = self._own(path, box)
            stored[path] = _padded(reader, array, own)
            if path in self.watched:
                holes[path] = self.watched[path].find(reader, own, stored[path])
        done = 0
        for inner in Boxes(extent(box), most_rows):
            rows = {path: self._rows(path, values, inner) for path, values in stored.items()}
            if self.matrix_names:
                chunk: Chunk = MatrixChunk(next(iter(rows.values())), self.matrix_names)
            else:
                columns = {
                    name: variable.coding.decode(_column(rows[variable.path], variable))
                    for name, variable in self.variables.items()
                }
                chunk = ColumnChunk(columns, math.prod(extent(inner)), self.spellings)
            if any(found is not None for found in holes.values()):
                try:
                    self._require_whole(chunk, holes, inner, done)
                except RowError as error:
                    yield chunk[: error.row - done]
                    raise
            yield chunk
            done += len(chunk)

    def boxes(self, box: Box) -> dict[str, Box]:
        return {path: self._own(path, box) for path in self.arrays}

    def _own(self, path: str, box: Box) -> Box:
        """Turn a box of the table to a box of one array."""
        axes = zip(self.axes[path], self.arrays[path].shape, strict=True)
        return tuple(slice(0, size) if axis == ACROSS else box[axis] for axis, size in axes)

    def _rows(self, path: str, values: Any, box: Box) -> Any:
        return _as_rows(values[self._own(path, box)], self.axes[path], box)

    def _require_whole(self, chunk: Chunk, holes: Mapping[str, Any], box: Box, done: int) -> None:
        rows = {
            path: self._rows(path, found, box) for path, found in holes.items() if found is not None
        }
        by_column = {
            name: rows[v.path] if rows[v.path].ndim == 1 else rows[v.path][:, v.place]
            for name, v in self.variables.items()
            if v.path in rows
        }
        numbers = [
            name for name, v in self.variables.items() if v.path in holes or v.kind == Kind.NUMBER
        ]
        damaged = damaged_rows(list(by_column.values()), len(by_column) == len(numbers))
        columns = chunk.columns
        for name in self.variables if damaged.any() else ():  # a row with a gap is dropped anyway
            if is_real(columns[name]):
                damaged &= ~np.isnan(columns[name])
            elif hasattr(columns[name], "is_valid"):  # long integers
                damaged &= np.asarray(columns[name].is_valid())
        if damaged.any():
            row = int(damaged.argmax())
            lacking = [name for name, own in by_column.items() if own[row] != Hole.NONE]
            cause = f"the chunks of {listed(lacking, 5)} were never written here, {_HALF_COPIED}"
            raise RowError(done + row, None, cause)


def _padded(reader: Reader, array: Array, box: Box) -> Any:
    """Past the end of a variable that is shorter than its dimension, the values are missing."""
    if array.stored_shape is None:
        return reader.read(array.path, box)
    marks = Coding.of(array).missing
    gap = np.nan if array.dtype.kind == "f" else marks[0] if marks else ""
    values = np.full(extent(box), gap, array.dtype)
    axes = zip(box, array.stored_shape, strict=True)
    held = tuple(slice(own.start, max(min(own.stop, size), own.start)) for own, size in axes)
    if math.prod(extent(held)):
        values[tuple(map(slice, extent(held)))] = reader.read(array.path, held)
    return values


def _as_rows(stored: Any, axes: tuple[int, ...], box: Box) -> Any:
    if ACROSS in axes:
        return stored if axes[0] == 0 else stored.T
    lacking = [axis for axis in range(len(box)) if axis not in axes]
    ordered = np.expand_dims(stored.transpose(np.argsort(axes)), lacking)
    return np.broadcast_to(ordered, extent(box)).reshape(-1)


def _column(rows: Any, variable: Variable) -> Any:
    values = rows if variable.field is None else rows[variable.field]
    return values if variable.place is None else values[:, variable.place]
