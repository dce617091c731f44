"""Python objects as sources: arrays, frames and iterables of chunks."""

import dataclasses
import itertools
import math
import os
import time
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any

import numpy as np

from lmsstream.errors import DataError, NoRowsError, UsageError
from lmsstream.sources.feed import IDLE, TICK
from lmsstream.sources.location import place_of
from lmsstream.sources.pairs import Pair, is_row, shape, split
from lmsstream.sources.protocol import CHUNK_BYTES, Partition, Source
from lmsstream.table.blocks import lies_ready
from lmsstream.table.chunks import Chunk, Column, ColumnChunk, MatrixChunk, as_arrow
from lmsstream.table.frames import ChunkReader, is_empty, is_frame, is_sparse, require_same_rows
from lmsstream.table.identity import CHUNKS_NAME, SourceId
from lmsstream.table.options import Options
from lmsstream.table.spec import Spec

_MOST_CHUNKS = 4096  # in a partition; each is an object, however few its rows


class HeldRows(Partition):
    def __init__(self, name: str, start: int, chunks: list[Chunk], share: float = 0.0) -> None:
        self._chunks = chunks
        self.at(name, start, sum(map(len, chunks)), share)

    def chunks(self) -> Iterator[Chunk]:
        return iter(self._chunks)


class ObjectSource(Source):
    def __init__(self, name: str, first: Any, options: Options, whole: bool = False) -> None:
        self.name = name
        self.layout = name.removeprefix("The ")
        self.identity = SourceId.random(name)
        table, target = split(first)
        self._reader = ChunkReader(table, options, target, whole)
        self.kinds, self.spellings = self._reader.kinds, self._reader.spellings
        self.targets, self.vectors = self._reader.targets, self._reader.vectors

    def with_targets(self, spec: Spec) -> Spec:
        return self._reader.with_targets(spec)


class TableSource(ObjectSource):
    """A table that is in memory already. Its partitions are views."""

    in_memory = True

    def __init__(self, table: Any, options: Options) -> None:
        super().__init__("The table", table, options, whole=True)
        (self._chunk,) = self._reader.chunks(*split(table))
        self.n_rows = len(self._chunk)

    def lies_ready(self, spec: Spec) -> bool:
        return lies_ready(self._chunk, spec)

    def partitions(self, spec: Spec, leaf_rows: int) -> Iterator[Partition]:
        for start in range(0, len(self._chunk), leaf_rows):
            rows = self._chunk[start : start + leaf_rows]
            yield HeldRows(self.name, start, [rows], len(rows) / len(self._chunk))


class ChunkSource(ObjectSource):
    """Chunks that arrive one by one. They are copied, as the caller may reuse a buffer."""

    def __init__(self, chunks: Iterable[Any], options: Options, name: str = CHUNKS_NAME) -> None:
        rest = iter(chunks)
        first = next((own for own in rest if own is not IDLE and not is_empty(split(own)[0])), None)
        if first is None:
            raise NoRowsError(
                f"There are no rows in {'the input' if name == CHUNKS_NAME else name}."
            )
        super().__init__(name, first, options)
        self.repeatable = not isinstance(chunks, Iterator)
        self._chunks = chunks if self.repeatable else itertools.chain([first], rest)
        self._most_rows = options.max_rows or math.inf
        self._restart: Callable[[], Iterable[Any]] | None = None
        self._is_spent = False

    def restarted_by(self, restart: Callable[[], Iterable[Any]]) -> "ChunkSource":
        """A query is run again only if another pass needs it."""
        self._restart, self.can_restart = restart, True
        return self

    def ahead(self, name: str) -> Iterator[Column]:
        if self.repeatable or name in self.keys.values:
            yield from super().ahead(name)
            return
        chunks = iter(self._chunks)
        self._chunks = itertools.chain([first := next(chunks)], chunks)
        yield from (chunk.columns[name] for chunk in self._reader.chunks(*split(first)))

    def partitions(self, spec: Spec, leaf_rows: int) -> Iterator[Partition]:
        """A pipe also shows its rows so far, at each tick."""
        gathered: list[Chunk] = []
        start = rows = 0
        shown_at = time.monotonic()
        try:
            for chunk in self._read():
                while len(chunk):
                    gathered.append(_copied(chunk[: leaf_rows - rows], spec))
                    chunk = chunk[len(gathered[-1]) :]
                    rows = rows + len(gathered[-1])
                    is_enough = start + rows >= self._most_rows  # the next chunk may never come
                    if rows == leaf_rows or len(gathered) == _MOST_CHUNKS or is_enough:
                        yield self._partition(start, gathered, spec)
                        gathered, start, rows = [], start + rows, 0
                if self.live and time.monotonic() > shown_at + TICK:
                    so_far = self._partition(start, list(gathered), spec)
                    so_far.provisional = True
                    yield so_far
                    shown_at = time.monotonic()
        except DataError:
            yield self._partition(start, gathered, spec)
            raise
        if gathered:
            yield self._partition(start, gathered, spec)

    def _partition(self, start: int, chunks: list[Chunk], spec: Spec) -> Partition:
        partition = HeldRows(self.name, start, chunks)
        partition.held_bytes = 8 * (len(spec.needed) or 1) * partition.count()
        return partition

    def _read(self) -> Iterator[Chunk]:
        numbers = itertools.count()
        chunks = self._restart() if self._restart and self._is_spent else self._chunks
        self._is_spent = True
        for given in chunks:
            if given is IDLE:
                yield ColumnChunk({}, 0)
                continue
            number = next(numbers)
            table, target = split(given)
            try:
                yield from () if is_empty(table) else self._reader.chunks(table, target)
            except DataError as error:
                where = "Chunk" if self.name == CHUNKS_NAME else f"{self.name}, batch"
                raise DataError(f"{where} {number}: {error}") from None

    def reading_bytes(self, spec: Spec, leaf_rows: int) -> int:
        return 2 * 8 * len(spec.needed) * leaf_rows + CHUNK_BYTES


class _Slices:
    """An array that only its owner can read, such as a dataset of a file open for writing."""

    def __init__(self, array: Any, target: Any) -> None:
        self._array, self._target = array, target
        self._length = shape(array)[0]
        if target is not None:
            require_same_rows(self._length, shape(target)[0])

    def __iter__(self) -> Iterator[Any]:
        step = max(CHUNK_BYTES // (8 * math.prod(shape(self._array)[1:])), 1)
        for start in range(0, self._length, step):
            rows = slice(start, start + step)
            yield Pair(self._array[rows], None if self._target is None else self._target[rows])


def _stored_identity(array: Any, identity: SourceId) -> SourceId:
    """An open array is the same source as the file that holds it."""
    path = getattr(getattr(array, "file", None), "filename", None)  # h5py
    path = path or getattr(getattr(array, "store", None), "root", None)  # Zarr
    if not isinstance(path, str | os.PathLike) or not os.path.exists(path):
        return identity
    name = os.fspath(path)
    dataset = (array.name.strip("/"),)
    return dataclasses.replace(identity, name=name, dataset=dataset, place=place_of(name))


def open_object(given: Any, options: Options) -> Source:
    if hasattr(given, "collect_batches"):  # a lazy Polars frame
        return ChunkSource(iter(given.collect_batches()), options).restarted_by(
            given.collect_batches
        )
    table, target = split(given)
    if is_frame(table) or isinstance(table, np.ndarray | Mapping):
        return TableSource(given, options)
    if is_sparse(table):
        return ChunkSource([Pair(table, target)], options)
    if not isinstance(table, list | tuple) and shape(table) and hasattr(table, "__getitem__"):
        source = ChunkSource(_Slices(table, target), options)
        source.identity = _stored_identity(table, source.identity)
        return source
    if isinstance(table, list) and table and is_row(table[0]):
        return TableSource(given, options)
    if hasattr(type(given), "fetchmany"):
        raise UsageError(
            "This cursor has no Arrow. Pass pandas.read_sql(query, connection, chunksize=100_000)."
        )
    if isinstance(given, Iterable) and not isinstance(given, bytes):
        source = ChunkSource(given, options)
        source.identity = dataclasses.replace(source.identity, piped=isinstance(given, Iterator))
        return source
    raise UsageError(
        f"Cannot read a {type(given).__name__}. Give a path, an array, a frame, a Dask "
        "collection, an xarray Dataset, an Arrow stream or an iterable of chunks."
    )


def _copied(chunk: Chunk, spec: Spec) -> Chunk:
    if isinstance(chunk, MatrixChunk):
        return MatrixChunk(chunk.values.copy(), chunk.names)
    columns = {name: _own(chunk.columns[name]) for name in spec.fetched if name in chunk.columns}
    return ColumnChunk(columns, len(chunk), chunk.spellings)


def _own(column: Any) -> Any:
    if isinstance(column, np.ndarray):
        return column.copy()
    import pyarrow as pa

    return pa.concat_arrays([as_arrow(column)])
