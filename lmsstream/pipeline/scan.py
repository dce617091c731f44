"""`scan`: the one pass. Sources go through a reducer, in waves of tasks, to one node.

Each partition is one leaf of a binary tree. Tasks reduce whole subtrees, and the joins are always
the same ones, so neither the workers nor the waves leave a trace in the result. A wave lasts a few
seconds, which keeps Dask's graph small at any size.
"""

import functools
import itertools
import logging
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Generic, NamedTuple

from lmsstream.coreset.reducer import Accumulator, GatheredError, Reducer
from lmsstream.coreset.tree import N, Tree
from lmsstream.errors import DataError, LmsstreamError, RowError, keyword
from lmsstream.pipeline.executors import Executor, Task
from lmsstream.pipeline.inputs import Inputs
from lmsstream.pipeline.progress import Progress, Report, showing
from lmsstream.sources.protocol import Partition, TableBreakError
from lmsstream.table.prepare import Position

WAVE_SECONDS = 2.0
_TASKS_PER_WORKER = 8
_MOST_LEAVES_PER_WORKER = 256


class Wave(NamedTuple):
    partitions: Sequence[Partition] = ()
    provisional: Partition | None = None  # a pipe's rows so far, which are not in the tree
    error: LmsstreamError | None = None  # the tree then ends with the rows before the fault


class Keeper(Generic[N]):
    """It sees the tree after each wave, and so may save it. This one only holds it."""

    seconds = WAVE_SECONDS  # that a wave should take
    tree: Tree[N] = Tree()  # a pass carries on from here, and passes over its partitions

    def keep(self, tree: Tree[N], wave: Wave) -> None:
        self.tree = tree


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


class _Job(NamedTuple):
    partition: Partition
    start: int
    n_rows: int | None  # where they were counted beforehand


def scan(
    inputs: Inputs,
    reducer: Reducer[N],
    executor: Executor,
    progress: Progress = None,
    keeper: Keeper[N] | None = None,
) -> N:
    with showing(progress) as report:
        tree = _scan(inputs, reducer, executor, report, keeper or Keeper())
    if keeper is None:  # else it is one of several passes
        say_if_cut(inputs, tree.n_read)
    return tree.root(reducer.empty)


def say_if_cut(inputs: Inputs, n_read: int) -> None:
    if n_read == inputs.max_rows:
        notice = "Only the first %s rows were read, as `max_rows` asks."
        logging.getLogger("lmsstream").warning(notice, f"{n_read:,}")


def _scan(
    inputs: Inputs,
    reducer: Reducer[N],
    executor: Executor,
    progress: Report | None,
    keeper: Keeper[N],
) -> Tree[N]:
    total = _count_rows(inputs, reducer, executor) if reducer.spec.fold_rule == "blocks" else None
    partitions = inputs.partitions(reducer.partition_rows)
    tree = keeper.tree
    share = sum(partition.share for partition in itertools.islice(partitions, tree.leaves))
    for wave in _waves(partitions, executor, keeper.seconds):
        for outcome, leaves in _reduce_wave(wave, reducer, executor, tree, total):
            try:
                tree = tree.push(outcome.node, leaves)
            except LmsstreamError as refusal:
                outcome = Outcome(outcome.node, refusal)
            if outcome.error:
                wave = wave._replace(error=outcome.error)
                break
        tree = reducer.settled(tree)
        keeper.keep(tree, wave)
        if isinstance(wave.error, TableBreakError) and tree.n_read and len(inputs.sources) == 1:
            rows = keyword("max_rows", tree.n_read)
            raise DataError(f"{wave.error} If the table ends above this line, pass {rows}")
        if wave.error:
            raise wave.error
        share += sum(partition.share for partition in wave.partitions)
        if progress and (wave.partitions or wave.provisional):
            progress(tree.n_read, share)
        del wave  # any rows that it carries go before the next are gathered
    return tree


def reduce_partition(
    reducer: Reducer[N], partition: Partition, start: int, total: int | None = None
) -> Outcome[N]:
    """Give the node of the partition's rows up to its first fault, and that fault."""
    try:
        return _reduced(reducer, partition, start, total)
    except GatheredError as late:
        return Outcome(reducer.empty, partition.placed(late.error))


def _reduced(
    reducer: Reducer[N], partition: Partition, start: int, total: int | None
) -> Outcome[N]:
    position = Position(start, total, partition.source, partition.is_opening)
    reducer = reducer.for_partition()
    accumulator = Accumulator.of(reducer, position)
    fault = None
    try:
        if partition.is_ruled_out:
            return Outcome(reducer.filtered_out(_count(partition, None), position))
        for chunk in partition.read():
            accumulator.add(chunk, accumulator.n_read + len(chunk) == partition.n_rows)
    except RowError as error:
        fault = partition.placed(error)
    except DataError as error:
        fault = error
    return Outcome(reducer.finished(accumulator.root()), fault)


def _waves(partitions: Iterator[Partition], executor: Executor, seconds: float) -> Iterator[Wave]:
    """Waves grow until one takes about so many seconds. Rows that are carried keep them small."""
    each = 2
    while True:
        workers = executor.workers
        began = time.monotonic()
        wave, has_more = _next_wave(partitions, each * workers, 2 * workers)
        yield wave
        del wave
        if not has_more:
            return
        wanted = max(seconds, workers * executor.scheduling_seconds)
        pace = wanted / max(time.monotonic() - began, 1e-6)
        each = max(2, min(int(each * min(pace, 4)), _MOST_LEAVES_PER_WORKER))


def _next_wave(partitions: Iterator[Partition], most: int, most_carried: int) -> tuple[Wave, bool]:
    taken: list[Partition] = []
    carried = 0
    try:
        for partition in partitions:
            if partition.provisional:
                return Wave(taken, partition), True
            taken.append(partition)
            carried += bool(partition.held_bytes)
            if len(taken) >= most or carried >= most_carried:
                return Wave(taken), True
    except LmsstreamError as error:
        return Wave(taken, error=error), False
    return Wave(taken), False


def _count_rows(inputs: Inputs, reducer: Reducer[Any], executor: Executor) -> int:
    inputs.require_repeatable("Folds in blocks need the rows counted first")
    if inputs.is_counted:
        return inputs.estimated_rows() or 0
    total = 0
    for wave in _waves(inputs.partitions(reducer.partition_rows), executor, WAVE_SECONDS):
        if wave.error:
            raise wave.error
        total += sum(_counts(wave.partitions, executor))
    return total


def _counts(partitions: Sequence[Partition], executor: Executor) -> list[int]:
    uncounted = (own for own in partitions if own.n_rows is None)
    tasks = [Task(functools.partial(_count, own), [own.pending]) for own in uncounted]
    found = iter(executor.compute(tasks))
    return [next(found) if own.n_rows is None else own.n_rows for own in partitions]


def _count(partition: Partition, computed: Any) -> int:
    return partition.given(computed).count() if partition.n_rows is None else partition.n_rows


def _reduce_wave(
    wave: Wave, reducer: Reducer[N], executor: Executor, tree: Tree[N], total: int | None
) -> Iterator[tuple[Outcome[N], int]]:
    """Yield the root of each whole subtree that follows `tree`, and its count of leaves."""
    if reducer.needs_positions:
        counts = _counts(wave.partitions, executor)
        starts = itertools.accumulate(counts, initial=tree.n_read)
        jobs = list(map(_Job, wave.partitions, starts, counts))
    else:
        jobs = [_Job(partition, 0, None) for partition in wave.partitions]
    most = max(len(jobs) // (_TASKS_PER_WORKER * executor.workers), 1)

    def task_for(own: list[_Job]) -> Task:
        if len(own) <= most:
            needs = [job.partition.pending for job in own]
            return Task(functools.partial(_reduce_jobs, own, total), needs, reducer)
        half = len(own) // 2
        return Task(Outcome.join, [task_for(own[:half]), task_for(own[half:])])

    subtrees = list(_subtrees(tree.leaves, len(jobs)))
    outcomes = executor.compute([task_for(jobs[first : first + size]) for first, size in subtrees])
    return zip(outcomes, (size for _, size in subtrees), strict=True)


def _subtrees(done: int, count: int) -> Iterator[tuple[int, int]]:
    """Cover the `count` leaves after `done` with whole subtrees: each one's first leaf and size."""
    first = 0
    while first < count:
        size = 1 << ((count - first).bit_length() - 1)
        while (done + first) % size:
            size //= 2
        yield first, size
        first += size


def _reduce_jobs(
    jobs: Sequence[_Job], total: int | None, reducer: Reducer[N], *computed: Any
) -> Outcome[N]:
    tree: Tree[Outcome[N]] = Tree()
    with reducer.working():
        for job, data in zip(jobs, computed, strict=True):
            outcome = reduce_partition(reducer, job.partition.given(data), job.start, total)
            if not outcome.error and job.n_rows not in (None, outcome.n_read):
                raise DataError(
                    f"{job.partition.name} changed between counting and reading, or mixes kinds of "
                    "line ending."
                )
            tree = tree.push(outcome)
            if outcome.error:
                break
        return tree.root(outcome)
