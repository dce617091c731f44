"""A Dask array or frame as a source: each block is a partition."""

import copy
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np

from lmsstream.errors import DataError
from lmsstream.sources.objects import ObjectSource
from lmsstream.sources.pairs import Pair, split
from lmsstream.sources.protocol import Partition
from lmsstream.table.chunks import Chunk
from lmsstream.table.frames import ChunkReader, require_same_rows
from lmsstream.table.options import Options
from lmsstream.table.spec import Spec


class _Block(Partition):
    """One block of a Dask collection, computed by the worker that reduces it."""

    _computed: Any = None

    def __init__(
        self, number: int, reader: ChunkReader, pending: Any, n_rows: int | None, share: float
    ) -> None:
        self.name = f"Block {number} of the Dask collection"
        self._reader = reader
        self.pending = pending
        self.n_rows = n_rows
        self.share = share

    def given(self, computed: Any) -> Partition:
        ready = copy.copy(self)
        ready._computed, ready.pending = computed, self.pending if computed is None else None
        return ready

    def chunks(self) -> Iterator[Chunk]:
        block = self._computed if self.pending is None else _computed(self.pending)
        return self._reader.chunks(*split(block))


def _computed(delayed: Any) -> Any:
    """Dask keeps its own pool of threads between calls, and a forked child would lack them."""
    with ThreadPoolExecutor() as pool:
        return delayed.compute(pool=pool)


def _paired(table: Any, target: Any) -> Pair:
    """Dask would take the class itself for a tuple to look into."""
    return Pair(table, target)


def _is_array(collection: Any) -> bool:
    return hasattr(collection, "rechunk") and hasattr(collection, "to_delayed")


def _blocks_of(collection: Any, heights: tuple[Any, ...] | None = None) -> list[Any]:
    """Give blocks of whole rows. An array is cut to `heights`, by default its own."""
    if not _is_array(collection):
        return list(collection.to_delayed())
    cuts: dict[int, Any] = {
        axis: -1 for axis in range(1, collection.ndim) if collection.numblocks[axis] > 1
    }
    if heights is not None:
        cuts[0] = heights
    return list((collection.rechunk(cuts) if cuts else collection).to_delayed().ravel())


def _one_row(array: Any) -> Any:
    return None if array is None else np.zeros((1, *array.shape[1:]), array.dtype)


class DaskSource(ObjectSource):
    def __init__(self, collection: Any, target: Any, options: Options) -> None:
        if _is_array(collection) and collection.ndim != 2:
            raise DataError(f"A Dask array must be 2-D, but this has shape {collection.shape}.")
        self._blocks = _blocks_of(collection)
        heights = collection.chunks[0] if _is_array(collection) else [np.nan] * len(self._blocks)
        self._sizes = [None if np.isnan(size) else int(size) for size in heights]
        self.n_rows = None if None in self._sizes else int(sum(heights))
        if target is not None:
            self._pair_with(target)
        if _is_array(collection) and (target is None or _is_array(target)):
            first = Pair(_one_row(collection), _one_row(target))
        else:
            for block in self._blocks:  # an empty one may not show the kinds of its columns
                if len((first := split(_computed(block))).table):
                    break
        super().__init__("The Dask collection", first, options)
        self._block_rows = max(size or len(first.table) for size in self._sizes)

    def _pair_with(self, target: Any) -> None:
        import dask
        import dask.array

        targets = []
        if self.n_rows is not None and (_is_array(target) or not hasattr(target, "to_delayed")):
            if not _is_array(target):
                is_stored = type(target).__module__.startswith(("h5py", "zarr"))
                target = dask.array.from_array(target if is_stored else np.asanyarray(target))
            require_same_rows(self.n_rows, target.shape[0])
            targets = _blocks_of(target, tuple(self._sizes))
        elif hasattr(target, "to_delayed"):
            targets = _blocks_of(target)
        if len(targets) != len(self._blocks):
            raise DataError(
                "X and y are not cut into the same blocks. Pass one Dask collection of both."
            )
        self._blocks = list(map(dask.delayed(_paired), self._blocks, targets))

    def partitions(self, spec: Spec, leaf_rows: int) -> Iterator[Partition]:
        for number, (block, size) in enumerate(zip(self._blocks, self._sizes, strict=True)):
            yield _Block(number, self._reader, block, size, 1 / len(self._blocks))

    def reading_bytes(self, spec: Spec, leaf_rows: int) -> int:
        return 3 * 8 * len(self.kinds) * self._block_rows
