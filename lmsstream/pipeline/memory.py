"""The peak memory of a run, projected before it starts, and how many workers that allows."""

import contextlib
import dataclasses
import math
import os
from dataclasses import dataclass
from pathlib import Path

from lmsstream.coreset.compressor import Leaves, rows_per_leaf
from lmsstream.coreset.node import PART_BYTES, Needs
from lmsstream.coreset.reducer import EXPRESSION_BYTES
from lmsstream.errors import RunError, UsageError
from lmsstream.forks import Lock
from lmsstream.kernel.keys import INDEX_BYTES
from lmsstream.kernel.sizes import (
    MAX_BOOSTED_WIDTH,
    coreset_size,
    feature_count,
    row_numbers,
)
from lmsstream.pipeline.inputs import Inputs
from lmsstream.table.spec import Spec

_MB = 10**6
PROCESS_BYTES = 300 * _MB  # Python with its libraries loaded, and the compiler on a first run
_COPIES = 3  # of the root, as it is reduced, stacked and written


@dataclass(frozen=True)
class Workload:
    """The sizes of a pass. It pickles without the sources."""

    spec: Spec
    width: int
    leaf_rows: int
    reading_bytes: int  # for each worker
    parts: int = 1
    leaves: int = 1 << 20
    rows: int = 1 << 60  # in the input, at most
    in_place: bool = False  # the leaves are the caller's memory
    kind: Leaves = Leaves.READ
    incomplete_kept: int = 0  # bytes in a node, for the rows that have gaps
    incomplete_copied: int = 0  # and for their copy from a leaf
    held: int = 0  # bytes that an earlier pass has left
    copied: int = 0  # bytes that a reducer makes of each row in its leaf
    factors: int = 0  # by whose levels, and pairs of levels, the rows are added up
    level_totals: int = 0  # for each level, besides one for each column
    pair_totals: int = 0
    level_bytes: int = 0  # in the largest node so far
    pair_bytes: int = 0
    step_bytes: int = 0  # in the largest timeline so far

    @classmethod
    def of(cls, inputs: Inputs, kind: Leaves = Leaves.READ, earlier_rows: int = 0) -> "Workload":
        """`earlier_rows` are those of a coreset that is appended to."""
        spec = inputs.spec
        width = len(spec.columns)
        leaf_rows = rows_per_leaf(spec, width, kind)
        reading = max(source.reading_bytes(spec, leaf_rows) for source in inputs.sources)
        leaves, rows = cls.leaves, cls.rows
        if (estimate := inputs.estimated_rows()) is not None:
            leaves = 2 * estimate // leaf_rows + len(inputs.sources)
            rows = estimate if inputs.is_counted else 2 * estimate + 1
            leaf_rows = min(leaf_rows, max(rows, 1))
        leaves += -(-earlier_rows // leaf_rows)
        sizes = width, leaf_rows, reading, spec.folds or 1, leaves, rows + earlier_rows
        return cls(spec, *sizes, inputs.is_in_place, kind)

    def tallying(self, factors: int, level_totals: int, pair_totals: int) -> "Workload":
        """Give that of a pass which copies each leaf, and adds it up by so many factors."""
        work = dataclasses.replace(self, level_totals=level_totals, pair_totals=pair_totals)
        return dataclasses.replace(work, factors=factors, in_place=self.in_place and not factors)

    def grown(self, needs: Needs) -> "Workload":
        """Give the workload once its levels, groups and gaps have shown themselves."""
        width = needs.width
        work = dataclasses.replace(
            self,
            parts=max(self.parts, needs.parts),
            incomplete_kept=8 * needs.incomplete_kept + PART_BYTES * needs.incomplete_parts,
            incomplete_copied=8 * needs.incomplete_copied,
            level_bytes=max(self.level_bytes, needs.level_bytes),
            pair_bytes=needs.pair_bytes,
            step_bytes=needs.step_bytes,
        )
        if width <= self.width:
            return work
        rows = min(self.leaf_rows, rows_per_leaf(self.spec, width, self.kind))
        return dataclasses.replace(
            work,
            width=width,
            leaf_rows=rows,
            leaves=self.leaves * -(-self.leaf_rows // rows),
            in_place=False,
            reading_bytes=self.reading_bytes + (8 * self.width + 96) * self.leaf_rows,  # unexpanded
        )

    def peak_bytes(self, workers: int) -> int:
        """Add up the process, each worker's leaf and scratch, and the tree's nodes."""
        spec = self.spec
        width = self.width
        features = feature_count(width, spec.degree)
        rows = min(self.rows, self.leaf_rows * self.leaves)
        parts = min(self.parts, rows)
        lists_rows = spec.labels or spec.weights or spec.na_values or spec.folds or spec.expressions
        leaf = self.leaf_rows * (
            (2 if self.in_place else 8) * width + (96 if lists_rows or spec.forgetting else 24)
        )
        leaf += self.leaf_rows * (self.copied + (8 * width if spec.time else 0))  # sorted by step
        if spec.method_for(width, parts) == "sketch":
            kept = min((width + 1) * parts, rows) + 2 * parts  # and each part's mean
            side = min(width + 1, rows)
            stacked = min(17 * (width + 1), self.leaf_rows + side)  # what one QR is given
            scratch = 16 * _MB + 8 * (width + 1) * (stacked + 4 * side)
        else:
            kept = min(spec.node_size(width, parts) * parts, rows)
            size = min(coreset_size(features), rows)
            scratch = 12 * _MB + 4 * 8 * size**2
            if features > MAX_BOOSTED_WIDTH:
                scratch += min(8 * size, rows) * 8 * features * 4
            if spec.degree == 4:
                leaf += self.leaf_rows * 8 * (features + 3 * width)
        row_bytes = 8 * row_numbers(width)
        node = kept * row_bytes + PART_BYTES * parts + self.incomplete_kept
        workers = min(workers, self.leaves)
        # The nodes of the tree share no row, so together they are no larger than the table.
        table = rows * row_bytes + (PART_BYTES + 2 * row_bytes) * min(parts * self.leaves, rows)
        table += self.incomplete_kept
        nodes = min((self.leaves.bit_length() + 3 * workers) * node, 2 * table)
        each = (
            self.reading_bytes + leaf + scratch + (2 * EXPRESSION_BYTES if spec.expressions else 0)
        )
        nodes += (_COPIES + 2 * workers) * self.step_bytes
        nodes += _COPIES * node + self._tally_bytes(workers, rows)
        return PROCESS_BYTES + self.held + workers * (each + self.incomplete_copied) + nodes

    def _tally_bytes(self, workers: int, rows: int) -> int:
        """Add up each worker's copies and keys of its leaf, and the sums in the tree's nodes."""
        if not self.factors:
            return 0
        pairs = math.comb(self.factors, 2) if self.pair_totals else 0
        level_row, pair_row = 8 * (1 + self.width + self.level_totals), 8 * (1 + self.pair_totals)
        leaf = self.leaf_rows * (2 * level_row + 2 * pair_row + 32 * self.factors + INDEX_BYTES)
        count = self.leaves.bit_length() + 2 * workers
        in_tree = min(count * self.level_bytes, rows * self.factors * level_row)
        in_tree += min(count * self.pair_bytes, rows * pairs * pair_row)
        return workers * leaf + in_tree + 2 * (self.level_bytes + self.pair_bytes)  # as two join

    def workers_that_fit(self, most: int, budget: int) -> int:
        for workers in range(most, 0, -1):
            if self.peak_bytes(workers) <= budget:
                return workers
        gaps = " With `missing='drop'`, rows that have gaps take none."
        raise RunError(
            f"This needs about {format_size(self.peak_bytes(1))} of memory with one worker, and "
            f"more if further groups or levels appear, but the limit is {format_size(budget)}. "
            "Raise `memory`; or use fewer columns, levels, groups, folds or steps; or store the "
            f"data in chunks of fewer rows.{gaps if self.incomplete_kept else ''}"
        )


def require_room_to_load(file_bytes: int, memory: str | int | None) -> None:
    """A coreset that is appended to is loaded and checked before anything can be projected."""
    needed = PROCESS_BYTES + (_COPIES + 1) * file_bytes
    if needed > (budget := limit_of(memory)):
        raise RunError(
            f"Appending to this coreset needs at least {format_size(needed)} of memory, but the "
            f"limit is {format_size(budget)}. Raise `memory`."
        )


def limit_of(memory: str | int | None) -> int:
    """The default is half of the machine's memory, or of the container's."""
    if memory is not None:
        return parse_size(memory)
    import psutil

    limits = _container_limits("memory.max", "memory/memory.limit_in_bytes")
    return min([int(psutil.virtual_memory().total), *limits]) // 2


class CrowdedError(Exception):
    """The table has grown too large for the workers that are running, but not for fewer."""


class Budget:
    """A memory limit, held as levels and groups show themselves.

    A leaf or a join calls it with its sizes, before it takes their memory.
    """

    def __init__(self, work: Workload, workers: int, limit: int) -> None:
        self._work = work
        self._limit = limit
        self._lock = Lock()
        self._needs = Needs()
        self.workers = work.workers_that_fit(workers, limit)
        self.running = 0  # workers that are at work now

    def __call__(self, needs: Needs) -> None:
        with self._lock.held:
            needs = Needs(*map(max, needs, self._needs))
            if needs != self._needs:
                self.workers = self._work.grown(needs).workers_that_fit(self.workers, self._limit)
                self._needs = needs
            if self.running > self.workers:
                raise CrowdedError


def parse_size(size: str | int) -> int:
    from dask.utils import parse_bytes

    try:
        return parse_bytes(str(size))
    except (ValueError, OverflowError):
        raise UsageError(f"`memory` takes a size such as 512MB or 2GiB, not {size!r}.") from None


def format_size(size: float) -> str:
    for unit in ("bytes", "kB", "MB", "GB"):
        if size < 999.5:
            return f"{size:.3g} {unit}"
        size /= 1000
    return f"{size:,.1f} TB"


def core_count() -> int:
    cores = (
        len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    )
    quotas = _container_limits("cpu.max", "cpu/cpu.cfs_quota_us")  # in the default 100 ms period
    return min([cores, *(-(-quota // 100_000) for quota in quotas)])


def _container_limits(name: str, older: str, root: Path = Path("/sys/fs/cgroup")) -> list[int]:
    """Read the limits on this process's control group and on those above it.

    Dask's helpers for this pass over the groups above, and importing them takes up to 0.4 s.
    """
    paths = [root / name, root / older]
    with contextlib.suppress(OSError):
        own = Path(Path("/proc/self/cgroup").read_text().strip().rpartition(":")[2].lstrip("/"))
        paths += [root / group / name for group in (own, *own.parents)]
    limits = []
    for path in paths:
        with contextlib.suppress(OSError, ValueError):  # absent, or "max"
            limits.append(int(path.read_text().split()[0]))
    return [limit for limit in limits if limit > 0]
