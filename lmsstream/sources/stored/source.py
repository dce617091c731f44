"""A stored table as a source: cut along its chunks, read, and flattened to rows."""

import dataclasses
import itertools
import logging
import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from lmsstream.errors import DataError, RowError, listed
from lmsstream.sources.protocol import CHUNK_BYTES, Partition, Source, reading
from lmsstream.sources.sampling import judge_samples, spread
from lmsstream.sources.stored.absence import absent_cells, fill_is_a_gap, first_absent_row
from lmsstream.sources.stored.layouts import choose_table, unread_arrays
from lmsstream.sources.stored.store import Array, Box, Reader, Store, extent
from lmsstream.sources.stored.table import ACROSS, Coding, Variable
from lmsstream.table.chunks import SAMPLE_ROWS, Chunk, ColumnChunk, MatrixChunk
from lmsstream.table.options import Options
from lmsstream.table.schema import Kind, Schema, own_names
from lmsstream.table.spelling import Spelling, numeric_tokens

_BAND_BYTES = 256 << 20  # past this, decoding chunks again is better than holding a band of them
_SAMPLED_BYTES = 64 << 20


class StoredSource(Source):
    def __init__(self, store: Store, options: Options) -> None:
        self.name, self._store, self._options = store.location.name, store, options
        self.spellings = {}
        with store.reader() as reader:
            catalogue = store.catalogue(reader)
            table = self._table = choose_table(catalogue, options.dataset, self.name)
            self._arrays = {path: catalogue.arrays[path] for path in table.axes}
            for array in self._arrays.values():
                store.check(reader, array)
            unnamed = itertools.count()
            found = [variable.name or f"x{next(unnamed)}" for variable in table.variables]
            self._variables = dict(
                zip(own_names(found, len(found), options), table.variables, strict=True)
            )
            self.identity = store.identity(reader, list(self._arrays.values()))
            self.n_rows = table.n_rows
            self._judge(reader)
        if not options.dataset and (unread := unread_arrays(catalogue, table)):
            logging.getLogger("lmsstream").warning(
                "Not read from %s, as they do not fit its table: %s.", self.name, listed(unread)
            )
        where = (
            f" ({listed(name or '/' for name in table.datasets)})" if any(table.datasets) else ""
        )
        self.layout = f"{store.format}, {table.description}{where}"

    def _judge(self, reader: Reader) -> None:
        self.kinds = {name: variable.kind for name, variable in self._variables.items()}
        view = self._view(
            [name for name, kind in self.kinds.items() if kind in (Kind.NUMBER, Kind.TEXT)]
        )
        if (
            self.n_rows
            and view.arrays
            and max(a.chunk_bytes for a in view.arrays.values()) <= _SAMPLED_BYTES
        ):
            boxes = _Boxes(
                self._table.shape, max(min(SAMPLE_ROWS, CHUNK_BYTES // view.row_bytes), 1)
            )
            unchecked = dataclasses.replace(view, watched=())
            samples = (unchecked.chunk(reader, boxes[k]) for k in spread(len(boxes)))
            self.kinds, self.spellings = judge_samples(self.kinds, samples, self._options)

    def _view(self, names: Sequence[str]) -> "_View":
        variables = {name: self._variables[name] for name in names if name in self._variables}
        arrays = {variable.path: self._arrays[variable.path] for variable in variables.values()}
        marks = numeric_tokens(self._options.na_values)
        whole = [
            a
            for a in arrays.values()
            if len(a.shape) >= len(self._table.shape) and a.dtype.kind in "biufV"
        ]
        trusted = self._options.allow_absent or any(fill_is_a_gap(array, marks) for array in whole)
        watched = () if trusted else tuple(array.path for array in whole)
        names = tuple(self._variables)
        matrix = len(arrays) == len(self._arrays) == 1 and all(
            variable == Variable(variable.name, Kind.NUMBER, variable.path, None, place, Coding())
            for place, variable in enumerate(self._variables.values())
        )
        return _View(
            arrays, self._table.axes, variables, names if matrix else (), watched, self.spellings
        )

    def _steps(self, view: "_View", schema: Schema, leaf_rows: int) -> tuple[int, int]:
        """The rows in one read and in one partition: whole bands of chunks, where those fit."""
        band, inner = 1, math.prod(self._table.shape[1:])
        for array in view.arrays.values():
            if array.chunks and len(array.shape) >= len(self._table.shape):
                tall = array.chunks[view.axes[array.path].index(0)]
                band = max(band, min(tall, self._table.shape[0]) * inner)
        largest = max((array.chunk_bytes for array in view.arrays.values()), default=0)
        band = max(min(band, max(_BAND_BYTES, 2 * largest) // view.row_bytes), 1)
        rows = max(leaf_rows // band, 1) * band
        direct = view.matrix_names == schema.needed and view.row_bytes == 8 * len(schema.needed)
        if direct and not largest and ACROSS not in next(iter(view.axes.values()))[:1]:
            return rows, rows  # the bytes as read are the leaf
        return min(max(CHUNK_BYTES // view.row_bytes // band, 1) * band, rows), rows

    def partitions(self, schema: Schema, leaf_rows: int) -> Iterator[Partition]:
        view, start = self._view(schema.needed), 0
        for name in set(schema.labels) & view.variables.keys():
            coding = view.variables[name].coding
            if view.variables[name].kind == Kind.DATE and not (coding.clock or coding.viewed_as):
                raise DataError(
                    f"The dates in column {name!r} of {self.name} are in a form that is not "
                    "decoded."
                )
        step, rows = self._steps(view, schema, leaf_rows)
        for box in _Boxes(self._table.shape, rows) if self.n_rows else ():
            yield (partition := _Slab(self._store, view, box, step, start, self._table.n_rows))
            start += partition.count()

    def reading_bytes(self, schema: Schema, leaf_rows: int) -> int:
        view = self._view(schema.needed)
        step, _ = self._steps(view, schema, leaf_rows)
        largest = max((array.chunk_bytes for array in view.arrays.values()), default=0)
        if not largest:
            return 6 * CHUNK_BYTES
        read = min(step, self._table.n_rows) * view.row_bytes
        return 4 * CHUNK_BYTES + 4 * read + 3 * largest

    def stamp(self) -> str:
        return self._store.location.stamp()


class _Boxes(Sequence[Box]):
    """A grid cut into boxes of at most `rows` cells, each of them a run in C order."""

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
        return tuple(
            slice(at + place * size, at + min((place + 1) * size, length))
            for at, place, size, length in zip(
                self._corner, places, self._sizes, self._shape, strict=True
            )
        )


@dataclass(frozen=True)
class _View:
    """The columns that a run needs."""

    arrays: Mapping[str, Array]
    axes: Mapping[str, tuple[int, ...]]
    variables: Mapping[str, Variable]
    matrix_names: tuple[str, ...]  # where the table is one matrix that needs no decoding
    watched: tuple[str, ...]  # arrays whose absent chunks are not to be trusted
    spellings: Mapping[str, Spelling]

    @property
    def row_bytes(self) -> int:
        sizes = (
            array.dtype.itemsize
            * dict(zip(self.axes[path], array.shape, strict=True)).get(ACROSS, 1)
            for path, array in self.arrays.items()
        )
        return max(sum(sizes), 1)

    def chunk(self, reader: Reader, box: Box) -> Chunk:
        rows, masks = {}, []
        for path, array in self.arrays.items():
            axes = self.axes[path]
            own = tuple(
                slice(0, size) if axis == ACROSS else box[axis]
                for axis, size in zip(axes, array.shape, strict=True)
            )
            stored = reader.read(path, own)
            rows[path] = _as_rows(stored, axes, box)
            if path in self.watched:
                mask = absent_cells(reader, array, own, stored)
                masks.append(
                    None
                    if mask is None
                    else _as_rows(mask, axes, box).reshape(len(rows[path]), -1).all(axis=1)
                )
        several = [
            rows[path][0].size > 1 or bool(rows[path].dtype.names)
            for path in self.arrays
            if path in self.watched
        ]
        if (row := first_absent_row(masks, several)) is not None:
            raise RowError(
                row,
                None,
                "its chunks were never written, as in a half-copied store. If such rows are meant "
                "to hold the fill value, pass --allow-absent.",
            )
        if self.matrix_names:
            return MatrixChunk(next(iter(rows.values())), self.matrix_names)
        columns = {
            name: _column(rows[variable.path], variable)
            for name, variable in self.variables.items()
        }
        return ColumnChunk(columns, math.prod(extent(box)), self.spellings)


def _as_rows(stored: Any, axes: tuple[int, ...], box: Box) -> Any:
    if ACROSS in axes:
        return stored if axes[0] == 0 else stored.T
    lacking = [axis for axis in range(len(box)) if axis not in axes]
    ordered = np.expand_dims(stored.transpose(np.argsort(axes)), lacking)
    return np.broadcast_to(ordered, extent(box)).reshape(-1)


def _column(rows: Any, variable: Variable) -> Any:
    values = rows if variable.field is None else rows[variable.field]
    return variable.coding.decode(values if variable.place is None else values[:, variable.place])


class _Slab(Partition):
    def __init__(
        self, store: Store, view: _View, box: Box, step: int, start: int, total: int
    ) -> None:
        self.name, self.start, self.n_rows = store.location.name, start, math.prod(extent(box))
        self.share = self.n_rows / total
        self._store, self._view, self._box, self._step = store, view, box, step

    def chunks(self) -> Iterator[Chunk]:
        done = 0
        with reading(self.name), self._store.reader() as reader:
            for box in _Boxes(extent(self._box), self._step, [part.start for part in self._box]):
                try:
                    yield self._view.chunk(reader, box)
                except RowError as error:
                    raise error.moved(done) from None
                done += math.prod(extent(box))
