"""Python objects as sources: arrays, frames, Dask collections and iterables of chunks."""

import dataclasses
import itertools
import math
import os
from collections.abc import Iterable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from typing import Any, NamedTuple

import numpy as np

from lmsstream.errors import DataError, UsageError
from lmsstream.sources.location import place_of
from lmsstream.sources.protocol import CHUNK_BYTES, Partition, Source
from lmsstream.table.chunks import Chunk, ColumnChunk, MatrixChunk, as_arrow
from lmsstream.table.frames import FrameReader, is_empty, is_frame
from lmsstream.table.identity import CHUNKS_NAME, SourceId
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
        self.kinds, self.spellings = self._reader.kinds, self._reader.spellings
        self.targets = self._reader.targets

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
        super().__init__(CHUNKS_NAME, first, options)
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
        return _Rows(self.name, 0, [self._reader.read(*_split(computed))])

    def chunks(self) -> Iterator[Chunk]:
        return self.given(_computed(self.pending)).chunks()


def _computed(delayed: Any) -> Any:
    """Dask keeps its own pool of threads between calls, and a forked child would lack them."""
    with ThreadPoolExecutor() as pool:
        return delayed.compute(pool=pool)


class _Pair(NamedTuple):
    table: Any
    target: Any


def _paired(table: Any, target: Any) -> _Pair:
    return _Pair(table, target)


def _array_blocks(array: Any, heights: Any) -> list[Any]:
    """Whole rows, in blocks of these heights."""
    chunks = (heights, *((size,) for size in array.shape[1:]))
    return list((array if array.chunks == chunks else array.rechunk(chunks)).to_delayed().ravel())


class DaskSource(_Object):
    def __init__(self, collection: Any, target: Any, options: Options) -> None:
        is_array = hasattr(collection, "rechunk")
        if is_array:
            if collection.ndim != 2:
                raise DataError(f"A Dask array must be 2-D, but this has shape {collection.shape}.")
            self._blocks = _array_blocks(collection, collection.chunks[0])
            self._sizes = [None if np.isnan(size) else size for size in collection.chunks[0]]
        else:
            self._blocks = collection.to_delayed()
            self._sizes = [None] * len(self._blocks)
        if target is not None:
            self._pair_blocks(target)
        if is_array and (target is None or hasattr(target, "rechunk")):
            first = _Pair(
                *(
                    None if a is None else np.zeros((1, *a.shape[1:]), a.dtype)
                    for a in (collection, target)
                )
            )
        else:
            computed = (_Pair(*_split(_computed(block))) for block in self._blocks)
            first = next(
                (pair for pair in computed if len(pair.table)), _Pair(collection._meta, None)
            )
        super().__init__("The Dask collection", first, options)
        self.n_rows = None if None in self._sizes else sum(filter(None, self._sizes))
        self._block_rows = max(size or len(first.table) for size in self._sizes)

    def _pair_blocks(self, target: Any) -> None:
        import dask
        import dask.array

        if None not in self._sizes and (
            hasattr(target, "rechunk") or not hasattr(target, "to_delayed")
        ):
            target = dask.array.asarray(target)
            _require_same_rows(sum(filter(None, self._sizes)), target.shape[0])
            targets = _array_blocks(target, tuple(self._sizes))
        else:
            targets = (
                list(np.ravel(np.array(target.to_delayed(), object)))
                if hasattr(target, "to_delayed")
                else []
            )
        if len(targets) != len(self._blocks):
            raise DataError(
                "X and y are not cut into the same blocks. Pass one Dask collection of both."
            )
        self._blocks = list(map(dask.delayed(_paired), self._blocks, targets))

    def partitions(self, schema: Schema, leaf_rows: int) -> Iterator[Partition]:
        for number, (block, size) in enumerate(zip(self._blocks, self._sizes, strict=True)):
            yield _Block(number, self._reader, block, size, 1 / len(self._blocks))

    def reading_bytes(self, schema: Schema, leaf_rows: int) -> int:
        return 3 * 8 * len(self.kinds) * self._block_rows


class _Slices:
    """An array that only its owner can read, such as a dataset of a file open for writing."""

    def __init__(self, array: Any, target: Any) -> None:
        self._array, self._target = array, target
        self._length = _shape(array)[0]
        if target is not None:
            _require_same_rows(self._length, _shape(target)[0])

    def __iter__(self) -> Iterator[Any]:
        step = max(CHUNK_BYTES // (8 * math.prod(_shape(self._array)[1:])), 1)
        for start in range(0, self._length, step):
            rows = slice(start, start + step)
            yield _Pair(self._array[rows], None if self._target is None else self._target[rows])


def _stored_identity(array: Any, identity: SourceId) -> SourceId:
    """An open array is the same source as the file that holds it."""
    path = getattr(getattr(array, "file", None), "filename", None)  # h5py
    path = path or getattr(getattr(array, "store", None), "root", None)  # Zarr
    if not isinstance(path, str | os.PathLike) or not os.path.exists(path):
        return identity
    return dataclasses.replace(
        identity,
        name=os.fspath(path),
        dataset=(array.name.strip("/"),),
        place=place_of(os.fspath(path)),
    )


def _require_same_rows(table: int, target: float) -> None:
    if table != target:
        raise DataError(f"X has {table:,} rows, but y has {target:,}.")


def open_object(given: Any, options: Options) -> Source:
    if hasattr(given, "collect_batches"):  # a lazy Polars frame
        return ChunkSource(iter(given.collect_batches()), options)
    table, target = _split(given)
    if hasattr(table, "to_delayed"):
        return DaskSource(table, target, options)
    if is_frame(table) or isinstance(table, np.ndarray | Mapping) or hasattr(table, "tocsr"):
        return TableSource(given, options)
    if not isinstance(table, list | tuple) and _shape(table) and hasattr(table, "__getitem__"):
        source = ChunkSource(_Slices(table, target), options)
        source.identity = _stored_identity(table, source.identity)
        return source
    if isinstance(table, list) and table and _is_row(table[0]):
        return TableSource(given, options)
    if isinstance(given, Iterable) and not isinstance(given, bytes):
        return ChunkSource(given, options)
    raise UsageError(
        f"Cannot read a {type(given).__name__}. Give a path, an array, a frame, a Dask "
        "collection or an iterable of chunks."
    )


def _is_row(item: Any) -> bool:
    return isinstance(item, list | tuple | np.ndarray) and len(item) > 0 and np.isscalar(item[0])


def _shape(item: Any) -> tuple[Any, ...]:
    """Empty for what is no array. The rows of a Dask frame are not counted for this."""
    if hasattr(item, "npartitions") and not hasattr(item, "rechunk"):
        return (math.nan, *map(int, item.shape[1:]))
    if hasattr(item, "shape"):
        return tuple(item.shape)
    if isinstance(item, list) and item and (np.isscalar(item[0]) or _is_row(item[0])):
        return (len(item), *np.shape(item[0]))
    is_view = type(item).__module__.startswith("h5py") and hasattr(item, "__len__")
    return (len(item), *np.shape(item[:1])[1:]) if is_view and not isinstance(item, Mapping) else ()


def _split(given: Any) -> tuple[Any, Any]:
    """`(X, y)` is one table. Two frames with the same names, or unlike lengths, are two chunks."""
    if isinstance(given, _Pair):
        return given
    if not (isinstance(given, tuple) and len(given) == 2 and len(first := _shape(given[0])) == 2):
        return given, None
    second = _shape(given[1])
    names = [list(getattr(item, "column_names", getattr(item, "columns", ()))) for item in given]
    if all(names) and all(isinstance(name, str) for own in names for name in own):
        are_chunks = set(names[0]) == set(names[1])
    else:
        are_chunks = first[1:] == second[1:] and abs(first[0] - second[0]) > 0
    return (given, None) if are_chunks else given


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
