"""The command on files, beside other programs. Each time is that of a whole process."""

import functools
import os
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import lmsstream
from benchmarks import tables
from benchmarks.measure import LMSSTREAM, MILLION, Job, Result, Setup, process

PEERS = (sys.executable, Path(__file__).with_name("peers.py"))
PEER_NAMES = {
    "loop": "a loop adding up X.T @ X",
    "duckdb": "DuckDB summing products",
    "duckdb_by": "DuckDB with GROUP BY",
    "dask_lstsq": "dask.array lstsq",
}
FOUR_GB = 4 * 10**9 // 72  # in rows


class Case(NamedTuple):
    work: str
    form: str
    rows: int
    peer: str
    levels: int = 0
    flags: tuple[str, ...] = ()


def _labelled(flag: str, levels: int) -> Case:
    work = f"20M × 9 of Parquet, {flag} with {levels:,} levels"
    return Case(work, "Parquet", 20 * MILLION, "duckdb_by", levels, (flag, "label"))


CASES = [
    Case("20M × 9 of Parquet", "Parquet", 20 * MILLION, "duckdb"),
    _labelled("--by", 30),
    _labelled("--by", 5000),
    _labelled("--categorical", 30),
    Case("6M × 9 of CSV", "CSV", 6 * MILLION, "duckdb"),
    Case("6M × 9 of CSV, and quoted text left out", "CSV", 6 * MILLION, "duckdb", levels=30),
    Case("20M × 9 of HDF5", "HDF5", 20 * MILLION, "dask_lstsq"),
    *(Case(f"4 GB of {form}", form, FOUR_GB, "loop") for form in ("HDF5", "Zarr", "Parquet")),
    Case("4 GB as gzip HDF5", "gzip HDF5", FOUR_GB, "loop"),
]


def _compress(setup: Setup, path: Path, *flags: object) -> Job:
    return process(
        *LMSSTREAM, "compress", path, "--out", setup.scratch / "c.npz", "--overwrite", *flags
    )


def files(setup: Setup) -> Iterator[Result]:
    for case in CASES:
        if setup.only in (work := f"command, {case.work}"):
            path = tables.write(setup.scratch, case.form, setup.rows(case.rows), 9, case.levels)
            os.sync()
            repeats = 3 if case.form in ("gzip HDF5", "Zarr") else 7
            peers = (process(*PEERS, name, path) for name in (case.peer, "read"))
            times = setup.medians(_compress(setup, path, *case.flags), *peers, repeats=repeats)
            yield Result(work, PEER_NAMES[case.peer], *times)
            tables.remove(path)


def workers_and_folds(setup: Setup) -> Iterator[Result]:
    works = ("two workers, 4 GB of HDF5, start-up aside", "command, 4 GB of HDF5, --folds 5")
    if any(setup.only in work for work in works):
        path = tables.write(setup.scratch, "HDF5", setup.rows(FOUR_GB), 9)
        os.sync()
        yield Result(
            works[0],
            "one worker",
            *setup.medians(
                *(functools.partial(lmsstream.compress, path, workers=n) for n in (2, 1))
            ),
        )
        yield Result(
            works[1],
            "no folds",
            *setup.medians(_compress(setup, path, "--folds", 5), _compress(setup, path)),
        )
        tables.remove(path)


def expressions(setup: Setup) -> Iterator[Result]:
    """The filter leaves out a seventh of the rows. Each plain run reads the same columns."""
    where = "--where", "x3 < 300"
    formula = "--formula", "log(x0) ~ log(x1) * x2", *where
    derived = ("a=log(x0)", "b=log(x1)", "c=b * x2")
    flags = (*(own for text in derived for own in ("--derive", text)), *where)
    start = "command, 20M × 9 of Parquet, two logs, a product, a filter"
    works = [f"{start}: {how}" for how in ("fit --formula", "--formula", "--derive")]
    if not any(setup.only in work for work in works):
        return
    path = tables.write(setup.scratch, "Parquet", setup.rows(20 * MILLION), 9, kind="positive")
    os.sync()
    fit, read = (*LMSSTREAM, "fit", path), ("--columns", "x0,x1,x2,x3")
    pairs = [
        (process(*fit, *formula), process(*fit, "--target", "x0", *read)),
        (_compress(setup, path, *formula), _compress(setup, path, *read)),
        (_compress(setup, path, *flags, "--exclude", "x0,x1,x3"), _compress(setup, path)),
    ]
    for work, jobs in zip(works, pairs, strict=True):
        yield Result(work, "the plain command", *setup.medians(*jobs, repeats=15))
    tables.remove(path)


def gaps(setup: Setup) -> Iterator[Result]:
    if setup.only in (work := "command, 20M × 9 of Parquet, gaps"):
        path = tables.write(setup.scratch, "Parquet", setup.rows(20 * MILLION), 9, kind="gaps")
        os.sync()
        jobs = _compress(setup, path), _compress(setup, path, "--missing", "drop")
        yield Result(work, "--missing drop", *setup.medians(*jobs, repeats=9))
        tables.remove(path)


def start_up(setup: Setup) -> Iterator[Result]:
    path = tables.write(setup.scratch, "CSV", 5000, 9)
    _compress(setup, path)()
    for work, job in (
        ("start-up: compress a small CSV", _compress(setup, path)),
        ("start-up: fit", process(*LMSSTREAM, "fit", setup.scratch / "c.npz", "--target", "x8")),
        ("start-up: --help", process(*LMSSTREAM, "--help")),
    ):
        if setup.only in work:
            yield Result(
                work,
                "import sklearn.linear_model",
                *setup.medians(job, process(sys.executable, "-c", "import sklearn.linear_model")),
            )
    if setup.only in (work := "the first run, which compiles") and not setup.quick:
        command = [
            *LMSSTREAM,
            "compress",
            str(path),
            "--out",
            str(setup.scratch / "c.npz"),
            "--overwrite",
        ]
        environment = os.environ | {"NUMBA_CACHE_DIR": str(setup.scratch / "cache")}
        first = functools.partial(
            subprocess.run, command, env=environment, check=True, capture_output=True
        )
        times = setup.medians(first, _compress(setup, path), repeats=1)
        yield Result(work, "a later run", *times)


SUITES = (files, expressions, gaps, workers_and_folds, start_up)
