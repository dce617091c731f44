"""Python objects as sources: arrays, frames, Dask collections and iterables of chunks."""

import itertools
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import numpy as np

from lmsstream.errors import DataError, UsageError
from lmsstream.sources.protocol import CHUNK_BYTES, Partition, Source
from lmsstream.table.chunks import Chunk, ColumnChunk, MatrixChunk, as_arrow
from lmsstream.table.frames import FrameReader, is_empty, is_frame
from lmsstream.table.identity import SourceId
from lmsstream.table.options import Options
from lmsstream.table.schema import Schema

_MOST_CHUNKS = 4096  # in a partition; each is an object, however few its rows


class _Rows(Partition):
    def __init__(self, name: str, start: int, chunks: list[Chunk], share: float = 0.0) -> None:
        self.name, self.start, self._chunks, self.share = name, start, chunks, share
        self.n_rows = sum(map(len, chunks))

    def chunks(self) -> Iterator[Chunk]:
        return iter(self._chunks)


class _Object(Source):
    def __init__(self, name: str, first: Any, options: Options, whole: bool = False) -> None:
        self.name, self.layout, self.identity = (
            name,
            name.removeprefix("The "),
            SourceId.random(name),
        )
        table, target = _split(first)
        self._reader = FrameReader(table, options, target, whole)
        self.kinds = self._reader.kinds

    def with_targets(self, options: Options) -> Options:
        return self._reader.with_targets(options)


class TableSource(_Object):
    """A table that is in memory already. Its partitions are views."""

    in_memory = True

    def __init__(self, table: Any, options: Options) -> None:
        super().__init__("The table", table, options, whole=True)
        self._chunk = self._reader.read(*_split(table))
        self.n_rows = len(self._chunk)

    def lies_ready(self, schema: Schema) -> bool:
        chunk = self._chunk
        if (
            not isinstance(chunk, MatrixChunk)
            or schema.na_values
            or not chunk.names == schema.numbers == schema.needed
        ):
            return False
        return bool(chunk.values.dtype == np.float64 and chunk.values.flags.c_contiguous)

    def partitions(self, schema: Schema, leaf_rows: int) -> Iterator[Partition]:
        for start in range(0, len(self._chunk), leaf_rows):
            rows = self._chunk[start : start + leaf_rows]
            yield _Rows(self.name, start, [rows], len(rows) / len(self._chunk))


class ChunkSource(_Object):
    """Chunks that arrive one by one. They are copied, as the caller may reuse a buffer."""

    carries_rows = True

    def __init__(self, chunks: Iterable[Any], options: Options) -> None:
        rest = (chunk for chunk in chunks if not is_empty(_split(chunk)[0]))
        first = next(rest, None)
        if first is None:
            raise DataError("There are no rows in the input.")
        super().__init__("The chunks", first, options)
        self.repeatable = not isinstance(chunks, Iterator)
        self._chunks = chunks if self.repeatable else itertools.chain([first], rest)

    def partitions(self, schema: Schema, leaf_rows: int) -> Iterator[Partition]:
        gathered: list[Chunk] = []
        start = rows = 0
        for chunk in self._read():
            while len(chunk):
                gathered.append(_copied(chunk[: leaf_rows - rows], schema))
                chunk, rows = chunk[len(gathered[-1]) :], rows + len(gathered[-1])
                if rows == leaf_rows or len(gathered) == _MOST_CHUNKS:
                    yield self._partition(start, gathered, schema)
                    gathered, start, rows = [], start + rows, 0
        if gathered:
            yield self._partition(start, gathered, schema)

    def _partition(self, start: int, chunks: list[Chunk], schema: Schema) -> Partition:
        partition = _Rows(self.name, start, chunks)
        partition.held_bytes = 8 * len(schema.needed) * partition.count()
        return partition

    def _read(self) -> Iterator[Chunk]:
        for number, given in enumerate(self._chunks):
            table, target = _split(given)
            try:
                if not is_empty(table):
                    yield self._reader.read(table, target)
            except DataError as error:
                raise DataError(f"Chunk {number}: {error}") from None

    def reading_bytes(self, schema: Schema, leaf_rows: int) -> int:
        return 2 * 8 * len(schema.needed) * leaf_rows + CHUNK_BYTES


class _Block(Partition):
    """One block of a Dask collection, computed by the worker that reduces it."""

    def __init__(
        self, number: int, reader: FrameReader, pending: Any, n_rows: int | None, share: float
    ) -> None:
        self.name, self._reader = f"Block {number} of the Dask collection", reader
        self.pending, self.n_rows, self.share = pending, n_rows, share

    def given(self, computed: Any) -> Partition:
        return _Rows(self.name, 0, [self._reader.read(computed)])

    def chunks(self) -> Iterator[Chunk]:
        return self.given(self.pending.compute()).chunks()


class DaskSource(_Object):
    def __init__(self, collection: Any, options: Options) -> None:
        if hasattr(collection, "rechunk"):
            if collection.ndim != 2:
                raise DataError(f"A Dask array must be 2-D, but this has shape {collection.shape}.")
            if len(collection.chunks[1]) > 1:
                collection = collection.rechunk({1: -1})
            self._blocks = list(collection.to_delayed().ravel())
            self._sizes = [None if np.isnan(size) else size for size in collection.chunks[0]]
            first = np.zeros((1, collection.shape[1]), collection.dtype)
        else:
            self._blocks = collection.to_delayed()
            self._sizes = [None] * len(self._blocks)
            computed = (block.compute() for block in self._blocks)
            first = next((frame for frame in computed if len(frame)), collection._meta)
        super().__init__("The Dask collection", first, options)
        self.n_rows = None if None in self._sizes else sum(filter(None, self._sizes))
        self._block_rows = max(size or len(first) for size in self._sizes)

    def partitions(self, schema: Schema, leaf_rows: int) -> Iterator[Partition]:
        for number, (block, size) in enumerate(zip(self._blocks, self._sizes, strict=True)):
            yield _Block(number, self._reader, block, size, 1 / len(self._blocks))

    def reading_bytes(self, schema: Schema, leaf_rows: int) -> int:
        return 3 * 8 * len(self.kinds) * self._block_rows


class _Slices:
    """An array that only its owner can read, such as a dataset of a file open for writing."""

    def __init__(self, array: Any) -> None:
        self._array = array

    def __iter__(self) -> Iterator[Any]:
        step = max(CHUNK_BYTES // (8 * int(np.prod(self._array.shape[1:]))), 1)
        return (self._array[start : start + step] for start in range(0, self._array.shape[0], step))


def open_object(given: Any, options: Options) -> Source:
    if hasattr(given, "collect_batches"):  # a lazy Polars frame
        return ChunkSource(iter(given.collect_batches()), options)
    table = _split(given)[0]
    if hasattr(given, "to_delayed"):
        return DaskSource(given, options)
    if is_frame(table) or isinstance(table, np.ndarray | Mapping) or hasattr(table, "tocsr"):
        return TableSource(given, options)
    if hasattr(given, "shape") and hasattr(given, "__getitem__"):
        return ChunkSource(_Slices(given), options)
    if isinstance(given, list) and given and _is_row(given[0]):
        return TableSource(given, options)
    if isinstance(given, Iterable) and not isinstance(given, bytes):
        return ChunkSource(given, options)
    raise UsageError(
        f"Cannot read a {type(given).__name__}. Give a path, an array, a frame, a Dask "
        "collection or an iterable of chunks."
    )


def _is_row(item: Any) -> bool:
    return isinstance(item, list | tuple | np.ndarray) and len(item) > 0 and np.isscalar(item[0])


def _split(given: Any) -> tuple[Any, Any]:
    """`(X, y)` is one table. A pair of tables of one width is two chunks."""
    if isinstance(given, tuple) and len(given) == 2:
        first, second = (getattr(item, "shape", ()) for item in given)
        if len(first) == 2 and first[1:] != second[1:]:
            return given
    return given, None


def _copied(chunk: Chunk, schema: Schema) -> Chunk:
    if isinstance(chunk, MatrixChunk):
        return MatrixChunk(chunk.values.copy(), chunk.names)
    columns = {name: _own(chunk.columns[name]) for name in schema.needed if name in chunk.columns}
    return ColumnChunk(columns, len(chunk), chunk.spellings)


def _own(column: Any) -> Any:
    if isinstance(column, np.ndarray):
        return column.copy()
    import pyarrow as pa

    return pa.concat_arrays([as_arrow(column)])
