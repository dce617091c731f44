"""The peak memory of a run, projected before it starts, and how many workers that allows."""

import contextlib
import os
import re
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from lmsstream.errors import RunError, UsageError
from lmsstream.forks import Lock
from lmsstream.kernel.sizes import MAX_BOOSTED_WIDTH, coreset_size, feature_count, node_size

_MB = 10**6
PROCESS_BYTES = 300 * _MB  # Python with its libraries loaded, and the compiler on a first run
_PART_BYTES = 1500  # of objects and of JSON, besides its numbers
_COPIES = 3  # of the root, as it is reduced, stacked and written
_UNITS = {"": 1, "k": 10**3, "m": 10**6, "g": 10**9, "t": 10**12}


@dataclass(frozen=True)
class Workload:
    width: int
    leaf_rows: int
    reading_bytes: int
    method: str = "rows"
    degree: int = 2
    parts: int = 1
    leaves: int = 1 << 20
    in_place: bool = False  # the leaves are the caller's memory
    screened: bool = False  # rows are weighted, labelled or split, which takes lists of them
    rows: int = 1 << 60  # in the input, at most


def project(work: Workload, workers: int) -> int:
    """Bytes at the peak: the process, each worker's leaf and scratch, and the tree's nodes."""
    features = feature_count(work.width, work.degree)
    rows = min(work.rows, work.leaf_rows * work.leaves)
    parts = min(work.parts, rows)
    leaf = work.leaf_rows * (
        (2 if work.in_place else 8) * work.width + (96 if work.screened else 24)
    )
    if work.method == "sketch":
        kept = min((work.width + 1) * parts, rows) + 2 * parts  # and each part's mean
        side = min(work.width + 1, rows)
        stacked = min(17 * (work.width + 1), work.leaf_rows + side)  # what one QR is given
        scratch = 16 * _MB + 8 * (work.width + 1) * (stacked + 4 * side)
    else:
        kept = min(node_size(work.width, work.degree, parts) * parts, rows)
        size = min(coreset_size(features), rows)
        scratch = 12 * _MB + 4 * 8 * size**2
        if features > MAX_BOOSTED_WIDTH:
            scratch += min(8 * size, rows) * 8 * features * 4
        if work.degree == 4:
            leaf += work.leaf_rows * 8 * (features + 3 * work.width)
    row_bytes = 8 * (work.width + 2)
    node = kept * row_bytes + _PART_BYTES * parts
    workers = min(workers, work.leaves)
    # The nodes of the tree share no row, so together they are no larger than the table.
    everything = rows * row_bytes + (_PART_BYTES + 2 * row_bytes) * min(parts * work.leaves, rows)
    nodes = min((work.leaves.bit_length() + 3 * workers) * node, 2 * everything)
    return PROCESS_BYTES + workers * (work.reading_bytes + leaf + scratch) + nodes + _COPIES * node


def workers_that_fit(work: Workload, most: int, budget: int) -> int:
    for workers in range(most, 0, -1):
        if project(work, workers) <= budget:
            return workers
    raise RunError(
        f"This needs about {format_size(project(work, 1))} of memory with one worker, and more if "
        f"further groups or levels appear, but the limit is {format_size(budget)}. Raise "
        "--memory; or use fewer columns, levels, groups or folds; or store the data in chunks "
        "of fewer rows."
    )


def require_room_to_load(file_bytes: int, memory: str | int | None) -> None:
    """A coreset that is appended to is loaded and checked before anything can be projected."""
    needed = PROCESS_BYTES + (_COPIES + 1) * file_bytes
    if needed > (budget := budget_of(memory)):
        raise RunError(
            f"Appending to this coreset needs at least {format_size(needed)} of memory, but the "
            f"limit is {format_size(budget)}. Raise --memory."
        )


def budget_of(memory: str | int | None) -> int:
    return default_budget() if memory is None else parse_size(memory)


class CrowdedError(Exception):
    """The table has grown too large for the workers that are running, but not for fewer."""


class Room:
    """A memory limit, held as levels and groups show themselves.

    A leaf or a join calls it with its width and its count of parts, before it takes their memory.
    """

    def __init__(self, growth: Callable[[int, int], Workload], workers: int, budget: int) -> None:
        self._growth, self._budget, self._lock = growth, budget, Lock()
        self._width = self._parts = 0
        self.workers = workers_that_fit(growth(0, 0), workers, budget)
        self.running = 0  # workers that are at work now

    def __call__(self, width: int, parts: int) -> None:
        with self._lock.held:
            if width > self._width or parts > self._parts:
                width, parts = max(width, self._width), max(parts, self._parts)
                self.workers = workers_that_fit(
                    self._growth(width, parts), self.workers, self._budget
                )
                self._width, self._parts = width, parts
            if self.running > self.workers:
                raise CrowdedError


def parse_size(size: str | int) -> int:
    found = re.fullmatch(r"\s*(\d+\.?\d*)\s*([kmgt]?)(i?)b?\s*", str(size).lower())
    if not found:
        raise UsageError(f"--memory takes a size such as 512MB or 2GiB, not {size!r}.")
    unit = 1024 ** list(_UNITS).index(found[2]) if found[3] else _UNITS[found[2]]
    return int(float(found[1]) * unit)


def format_size(size: float) -> str:
    for unit in ("bytes", "kB", "MB", "GB"):
        if size < 999.5:
            return f"{size:.3g} {unit}"
        size /= 1000
    return f"{size:,.1f} TB"


def default_budget() -> int:
    """Half of the machine's memory, or of the container's."""
    import psutil

    return (
        min(
            [
                int(psutil.virtual_memory().total),
                *_container_limits("memory.max", "memory/memory.limit_in_bytes"),
            ]
        )
        // 2
    )


def core_count() -> int:
    cores = (
        len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    )
    quotas = _container_limits("cpu.max", "cpu/cpu.cfs_quota_us")  # in the default 100 ms period
    return min([cores, *(-(-quota // 100_000) for quota in quotas)])


def _container_limits(name: str, older: str, root: Path = Path("/sys/fs/cgroup")) -> list[int]:
    """The limits on this process's control group and on those above it."""
    paths = [root / name, root / older]
    with contextlib.suppress(OSError):
        own = Path(Path("/proc/self/cgroup").read_text().strip().rpartition(":")[2].lstrip("/"))
        paths += [root / group / name for group in (own, *own.parents)]
    limits = []
    for path in paths:
        with contextlib.suppress(OSError, ValueError):  # absent, or "max"
            limits.append(int(path.read_text().split()[0]))
    return [limit for limit in limits if limit > 0]
