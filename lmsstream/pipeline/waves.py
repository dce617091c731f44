"""Partitions to a tree, in waves of tasks, so that Dask's graph stays small at any size.

Each partition is one leaf of a binary tree. Tasks fold aligned runs of leaves, and the merges
are always the same ones, so neither the workers nor the waves leave a trace in the result.
"""

import functools
import itertools
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Generic

from lmsstream.coreset.tree import N, Tree
from lmsstream.errors import DataError, LmsstreamError
from lmsstream.pipeline.executors import Executor, Task
from lmsstream.sources.protocol import Partition

WAVE_SECONDS = 2.0
_TASKS_PER_WORKER, _MOST_LEAVES_PER_WORKER = 8, 256


@dataclass(frozen=True)
class Outcome(Generic[N]):
    """A fault travels as a value, so the first in the data is the one reported."""

    node: N
    error: LmsstreamError | None = None

    @property
    def n_read(self) -> int:
        return self.node.n_read

    def join(self, later: "Outcome[N]") -> "Outcome[N]":
        if self.error:
            return self
        try:
            return Outcome(self.node.join(later.node), later.error)
        except LmsstreamError as error:
            return Outcome(self.node, error)


Leaf = Callable[[Partition, int], Outcome[N]]  # given the position of the partition's first row


@dataclass(frozen=True)
class Wave(Generic[N]):
    tree: Tree[N]
    share: float  # of the input, so far
    provisional: Partition | None = None
    error: LmsstreamError | None = None  # the tree then ends with the rows before the fault
    batch: Sequence[Partition] = ()  # what this wave added


class Waves(Generic[N]):
    def __init__(
        self, executor: Executor, leaf: Leaf[N], positions: bool, seconds: float = WAVE_SECONDS
    ) -> None:
        self._executor, self._leaf, self._positions, self._seconds = (
            executor,
            leaf,
            positions,
            seconds,
        )

    def fold(self, partitions: Iterator[Partition], tree: Tree[N]) -> Iterator[Wave[N]]:
        """Carry on from `tree`, whose partitions are passed over."""
        share = sum(partition.share for partition in itertools.islice(partitions, tree.leaves))
        for batch, provisional, error in self._batches(partitions):
            for outcome, leaves in self._reduce(batch, tree):
                try:
                    tree = tree.push(outcome.node, leaves)
                except LmsstreamError as refusal:
                    outcome = Outcome(outcome.node, refusal)
                if outcome.error:
                    error = outcome.error
                    break
            share += sum(partition.share for partition in batch)
            yield Wave(tree, share, provisional, error, batch)
            if error:
                return

    def count(self, partitions: Iterator[Partition]) -> int:
        total = 0
        for batch, _, error in self._batches(partitions):
            if error:
                raise error
            total += sum(self._counts(batch))
        return total

    def _batches(
        self, partitions: Iterator[Partition]
    ) -> Iterator[tuple[list[Partition], Partition | None, LmsstreamError | None]]:
        """They grow until one takes about a wave's time."""
        each, ended = 2, False
        while not ended:
            batch, provisional, error, ended = [], None, None, True
            workers, began, carried = self._executor.workers, time.monotonic(), 0
            try:
                for partition in partitions:
                    if partition.provisional:
                        provisional = partition
                    else:
                        batch.append(partition)
                        carried += bool(partition.held_bytes)
                    if provisional or len(batch) >= each * workers or carried >= 2 * workers:
                        ended = False
                        break
            except LmsstreamError as fault:
                error = fault
            yield batch, provisional, error
            seconds = max(self._seconds, workers * self._executor.scheduling_seconds)
            pace = seconds / max(time.monotonic() - began, 1e-6)
            each = max(2, min(int(each * min(pace, 4)), _MOST_LEAVES_PER_WORKER))

    def _counts(self, batch: Sequence[Partition]) -> list[int]:
        asked = [
            Task(functools.partial(_count, part), [part.pending])
            for part in batch
            if part.n_rows is None
        ]
        found = iter(self._executor.run(asked) if asked else ())
        return [
            next(found) if partition.n_rows is None else partition.n_rows for partition in batch
        ]

    def _reduce(
        self, batch: Sequence[Partition], tree: Tree[N]
    ) -> Iterator[tuple[Outcome[N], int]]:
        counts: Sequence[int | None] = (
            self._counts(batch) if self._positions else [None] * len(batch)
        )
        starts = itertools.accumulate((count or 0 for count in counts), initial=tree.n_read)
        jobs = list(zip(batch, starts, counts, strict=False))
        run = max(len(batch) // (_TASKS_PER_WORKER * self._executor.workers), 1)
        blocks = list(_aligned(tree.leaves, len(batch)))
        tasks = [self._task(jobs[first : first + size], run) for first, size in blocks]
        outcomes = self._executor.run(tasks) if tasks else []
        return zip(outcomes, (size for _, size in blocks), strict=True)

    def _task(self, jobs: list[tuple[Partition, int, int | None]], run: int) -> Task:
        if len(jobs) <= run:
            return Task(
                functools.partial(_fold, self._leaf, jobs), [job[0].pending for job in jobs]
            )
        half = len(jobs) // 2
        return Task(Outcome.join, [self._task(jobs[:half], run), self._task(jobs[half:], run)])


def _aligned(done: int, count: int) -> Iterator[tuple[int, int]]:
    """Whole subtrees that cover the next `count` leaves: each one's first leaf and its size."""
    first = 0
    while first < count:
        size = 1 << ((count - first).bit_length() - 1)
        while (done + first) % size:
            size //= 2
        yield first, size
        first += size


def _count(partition: Partition, computed: Any) -> int:
    return partition.given(computed).count()


def _fold(
    leaf: Leaf[N], jobs: Sequence[tuple[Partition, int, int | None]], *computed: Any
) -> Outcome[N]:
    from lmsstream.kernel.blas import single_thread

    tree: Tree[Outcome[N]] = Tree()
    with single_thread():
        for (partition, start, count), data in zip(jobs, computed, strict=True):
            outcome = leaf(partition.given(data), start)
            if not outcome.error and count not in (None, outcome.n_read):
                raise DataError(
                    f"{partition.name} changed between counting and reading, or mixes kinds of "
                    "line ending."
                )
            tree = tree.push(outcome)
            if outcome.error:
                break
        return tree.root(outcome)
