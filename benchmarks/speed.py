"""lmsstream beside its peers."""

import functools
import importlib.util
import os
import subprocess
import sys
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.linalg import lapack
from threadpoolctl import threadpool_limits

import lmsstream
from benchmarks import charts, tables
from benchmarks.measure import LMSSTREAM, Job, Setup, print_row, process
from lmsstream.arrays import Floats

MILLION = 10**6
PEERS = (sys.executable, Path(__file__).with_name("peers.py"))


class Result(NamedTuple):
    work: str
    peer: str
    ours: float
    theirs: float
    limit: float | None = None  # only reading the bytes


def householder(values: Floats) -> Floats:
    """LAPACK's recursive QR over blocks that fit the cache, which beats `numpy.linalg.qr`."""
    width = values.shape[1]
    step, panel = (
        max(65_536 // width, 8 * width),
        min(width, 8 if width < 64 else 32 if width < 500 else 96),
    )
    stacked = np.zeros((width + step, width), order="F")
    for start in range(0, len(values), step):
        block = values[start : start + step]
        stacked[width : width + len(block)], stacked[width + len(block) :] = block, 0
        stacked[:width] = np.triu(lapack.dgeqrt(panel, stacked, overwrite_a=True)[0][:width])
    return stacked[:width]


def recombine(values: Floats) -> object:
    import pyrecombine

    return pyrecombine.recombine(values, degree=2)


PEERS_IN_MEMORY: dict[str, Callable[[Floats], object]] = {
    "X.T @ X": lambda values: values.T @ values,
    "Householder QR": householder,
    "PyRecombine": recombine,
}
IN_MEMORY = [
    *((10 * MILLION, width, "plain", {}, "X.T @ X") for width in (3, 9, 21, 51)),
    *(
        (10 * MILLION, width, kind, {}, "Householder QR")
        for kind in ("whitening", "drift")
        for width in (9, 21)
    ),
    (2 * MILLION, 9, "plain", {}, "PyRecombine"),
    (MILLION, 21, "plain", {}, "PyRecombine"),
    (10 * MILLION, 5, "plain", {"degree": 4}, "X.T @ X"),
    (MILLION, 200, "plain", {"method": "sketch"}, "Householder QR"),
    (100_000, 2000, "plain", {"method": "sketch"}, "Householder QR"),
]


def in_memory(setup: Setup) -> Iterator[Result]:
    for rows, width, kind, options, peer in IN_MEMORY:
        details = [] if kind == "plain" else [kind]
        details += [f"{name} {value}" for name, value in options.items()]
        work = ", ".join([f"one thread, {rows / MILLION:g}M × {width}", *details])
        if setup.only not in work or (
            peer == "PyRecombine" and not importlib.util.find_spec("pyrecombine")
        ):
            continue
        values = tables.table(setup.rows(rows), min(width, 300) if setup.quick else width, kind)
        lmsstream.compress(values[:20_000], **options)  # loads the kernels
        ours = functools.partial(lmsstream.compress, values, workers=1, **options)
        with threadpool_limits(1):
            times = setup.medians(
                ours,
                functools.partial(PEERS_IN_MEMORY[peer], values),
                repeats=3 if peer == "PyRecombine" or width > 100 else 7,
            )
        yield Result(work, peer, *times)


def small_chunks(setup: Setup) -> Iterator[Result]:
    if setup.only in (work := "chunks of 100 rows, 2M × 9"):
        chunks = np.split(tables.table(setup.rows(2 * MILLION), 9), setup.rows(2 * MILLION) // 100)

        def ours() -> None:
            stream = lmsstream.StreamingCoreset()
            for chunk in chunks:
                stream.update(chunk)
            stream.result()

        yield Result(
            work,
            "adding up chunk.T @ chunk",
            *setup.medians(ours, lambda: sum(chunk.T @ chunk for chunk in chunks), repeats=9),
        )


def groups(setup: Setup) -> Iterator[Result]:
    if setup.only in (work := "compress and fit 1,000 groups, 10M × 9"):
        frame = pd.DataFrame(tables.table(setup.rows(10 * MILLION), 9)).add_prefix("x")
        frame["group"] = np.arange(len(frame)) % (10 if setup.quick else 1000)

        def theirs() -> None:
            for _, own in frame.groupby("group"):
                values = own.to_numpy()
                np.linalg.lstsq(np.column_stack([values[:, :8], np.ones(len(own))]), values[:, 8])

        yield Result(
            work,
            "pandas groupby, lstsq",
            *setup.medians(
                lambda: lmsstream.fit(lmsstream.compress(frame, by="group"), "x8"), theirs
            ),
        )


def _compress(setup: Setup, path: Path, *flags: object) -> Job:
    return process(
        *LMSSTREAM, "compress", path, "--out", setup.scratch / "c.npz", "--overwrite", *flags
    )


def files(setup: Setup) -> Iterator[Result]:
    four, two = 4 * 10**9 // 72, int(2e9 / 9 / tables.CSV_BYTES_PER_NUMBER)
    for work, form, rows, peer in (
        ("20M × 9 of HDF5", "HDF5", 20 * MILLION, "dask_lstsq"),
        *((f"4 GB of {form}", form, four, "loop") for form in ("HDF5", "Zarr", "Parquet")),
        ("4 GB as gzip HDF5", "gzip HDF5", four, "loop"),
        ("2 GB of CSV", "CSV", two, "duckdb"),
    ):
        if setup.only in (work := f"whole process, {work}"):
            path = tables.write(setup.scratch, form, setup.rows(rows), 9)
            os.sync()
            times = setup.medians(
                _compress(setup, path), process(*PEERS, peer, path), process(*PEERS, "read", path)
            )
            names = {
                "loop": "a loop adding up X.T @ X",
                "duckdb": "DuckDB",
                "dask_lstsq": "dask.array lstsq",
            }
            yield Result(work, names[peer], *times)
            tables.remove(path)


def workers_and_folds(setup: Setup) -> Iterator[Result]:
    works = ("two workers, 4 GB of HDF5, start-up aside", "whole process, --folds 5, 4 GB of HDF5")
    if any(setup.only in work for work in works):
        path = tables.write(setup.scratch, "HDF5", setup.rows(4 * 10**9 // 72), 9)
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


def results(setup: Setup) -> Iterator[Result]:
    for suite in (in_memory, small_chunks, groups, files, workers_and_folds, start_up):
        yield from suite(setup)


def run(setup: Setup) -> None:
    print_row("work", "beside", "ours, s", "peer, s", "reading, s", "ratio", heading=True)
    ratios = {}
    for result in results(setup):
        ratio = result.ours / result.theirs
        times = (f"{own:.3g}" if own else "" for own in (result.ours, result.theirs, result.limit))
        print_row(
            result.work, result.peer, *times, f"{ratio:.2g}" if ratio < 0.1 else f"{ratio:.2f}"
        )
        ratios[f"{result.work} / {result.peer}"] = ratio
    charts.ratios(ratios, setup.charts / "speed.png")
