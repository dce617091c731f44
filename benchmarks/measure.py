"""Timing contenders in turn, and the peak memory of a process."""

import os
import platform
import re
import statistics
import subprocess
import sys
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import psutil

from lmsstream.kernel.native import processor

MILLION = 10**6
Job = Callable[[], object]
LMSSTREAM = (sys.executable, "-m", "lmsstream")
# A child's peak starts from its parent's size, so a small process in between does the measuring.
_PEAK = (
    "import resource, subprocess, sys; subprocess.run(sys.argv[1:], check=True, "
    "stdout=subprocess.DEVNULL);"
    "print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)"
)


class Result(NamedTuple):
    work: str
    peer: str
    ours: float
    theirs: float
    limit: float | None = None  # only reading the bytes


@dataclass(frozen=True)
class Setup:
    quick: bool
    only: str
    scratch: Path
    charts: Path

    def rows(self, full: int) -> int:
        return min(max(full // 500, 600), 20_000) if self.quick else full

    def medians(self, *jobs: Job, repeats: int = 5) -> list[float]:
        """The jobs take turns, so that a slow spell of the machine falls on all of them."""
        times: list[list[float]] = [[] for _ in jobs]
        for _ in range(1 if self.quick else repeats):
            for job, own in zip(jobs, times, strict=True):
                began = time.perf_counter()
                job()
                own.append(time.perf_counter() - began)
        return [statistics.median(own) for own in times]


def process(*command: object) -> Job:
    return lambda: subprocess.run(list(map(str, command)), check=True, capture_output=True)


def peak_bytes(*command: object) -> int:
    printed = subprocess.run(
        [sys.executable, "-c", _PEAK, *map(str, command)], check=True, stdout=subprocess.PIPE
    ).stdout
    return int(printed) * (1 if sys.platform == "darwin" else 1024)


def print_row(*cells: object, heading: bool = False) -> None:
    print("| " + " | ".join(map(str, cells)) + " |", flush=True)
    if heading:
        print("|" + " --- |" * len(cells))


def hardware() -> str:
    described = Path("/proc/cpuinfo").read_text() if sys.platform == "linux" else ""
    model = re.search(r"model name\s*: (.*)", described)
    memory = psutil.virtual_memory().total / 1e9
    return (
        f"{model[1] if model else platform.machine()}, {os.cpu_count()} cores, "
        f"{64 * processor().lanes}-bit vectors, {memory:.0f} GB, Python {platform.python_version()}"
    )
