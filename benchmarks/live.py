"""Streams that forget: their price, their delay, and what is left of 100M rows. And a folder."""

import functools
import itertools
import json
import logging
import sys
from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd

import lmsstream
from benchmarks import tables
from benchmarks.in_memory import CHUNK_ROWS, chunks_of, streamed
from benchmarks.measure import MILLION, Setup, peak_bytes, print_row
from lmsstream.arrays import Floats

_TIMED = {"time": "t", "window": "1000s", "step": "100s"}
COSTS: list[tuple[str, int, str, dict[str, Any]]] = [
    ("window of 10 steps", 9, "plain", {"window": MILLION, "step": CHUNK_ROWS}),
    ("window of 100 steps", 9, "plain", {"window": 10 * MILLION, "step": CHUNK_ROWS}),
    ("half-life of 100,000 rows", 9, "plain", {"half_life": CHUNK_ROWS}),
    ("window of 10 steps by time", 9, "timed", _TIMED),
    ("half-life by time", 9, "timed", {"time": "t", "half_life": "100s"}),
    ("window of 10 steps by time, out of order", 9, "jittered", _TIMED),
    ("window of 10 steps", 21, "plain", {"window": MILLION, "step": CHUNK_ROWS}),
    ("window of 100 steps", 21, "plain", {"window": 10 * MILLION, "step": CHUNK_ROWS}),
    ("half-life of 100,000 rows", 21, "plain", {"half_life": CHUNK_ROWS}),
]


def _table(rows: int, width: int, kind: str) -> Any:
    """A frame has a row each millisecond, which may be up to two seconds late."""
    values = tables.table(rows, width)
    if kind == "plain":
        return values
    delays = np.random.default_rng(0).integers(0, 2000, rows) * (kind == "jittered")
    times = np.datetime64("2024-01-01", "us") + (np.arange(rows) - delays).astype("m8[ms]")
    return pd.DataFrame(values).add_prefix("x").assign(t=times)


def costs(setup: Setup) -> None:
    print_row("30M rows", "columns", "ours, s", "plain stream, s", "ratio", heading=True)
    for name, width, kind, options in COSTS:
        if setup.only in name:
            chunks = chunks_of(_table(setup.rows(30 * MILLION), width, kind))
            jobs = (functools.partial(streamed, chunks, **own) for own in (options, {}))
            ours, plain = setup.medians(*jobs, repeats=9)
            print_row(name, width, f"{ours:.3g}", f"{plain:.3g}", f"{ours / plain:.2f}")


def delays(setup: Setup) -> None:
    """Each turn takes the mean over a whole step, so the join of a new window is in it."""
    print_row("window", "update, result and fit, ms", "lstsq, ms", "times faster", heading=True)
    for window in [10_000] if setup.quick else [10_000, 100_000, MILLION, 10 * MILLION]:
        values = tables.table(window, 9, "regression")
        stream = lmsstream.StreamingCoreset(window=window, step=window // 100).update(values)
        lmsstream.fit(stream.result(), "x8")
        arriving = itertools.cycle(chunks_of(values, 100))
        count = 2 if setup.quick else max(window // 10_000, 20)
        design, target = np.c_[np.ones(window), values[:, :8]], values[:, 8].copy()

        def follow(stream=stream, arriving=arriving, count=count) -> None:
            for chunk in itertools.islice(arriving, count):
                lmsstream.fit(stream.update(chunk).result(), "x8")

        ours, peer = setup.medians(follow, functools.partial(np.linalg.lstsq, design, target))
        ours /= count
        print_row(f"{window:,}", f"{1e3 * ours:.2f}", f"{1e3 * peer:,.1f}", f"{peer / ours:.1f}")


def _drifting(first: int, end: int, block: int) -> Iterator[Floats]:
    """Yield blocks of rows whose slopes wander. Every hundredth block has a spike of 1e12."""
    for number in range(first // block, end // block):
        rows = np.random.default_rng(number).normal(size=(block, 9))
        rows[:, :8] += 1000
        rows[:, 8] += rows[:, :8] @ (2 + np.sin(number / 7 + np.arange(8)))
        if number % 100 == 10:
            rows[0] = 1e12
        yield rows


def _follow(rows: int, block: int, chunk: int, options: dict[str, Any]) -> list[float]:
    stream = lmsstream.StreamingCoreset(**options)
    left = np.empty((0, 9))
    for rows_now in _drifting(0, rows, block):
        left = np.vstack([left, rows_now])
        while len(left) >= chunk:
            stream.update(left[:chunk])
            left = left[chunk:]
        if stream.n_read:
            stream.result()
    model = lmsstream.fit(stream.update(left).result(), "x8")
    return list(model.coefficients.values())


def _direct(rows: int, block: int, options: dict[str, Any]) -> Floats:
    """QR of the rows themselves. After 200 half-lives even a spike is under float64's rounding."""
    count = options.get("window") or 200 * options["half_life"]
    values = np.vstack(list(_drifting(rows - count, rows, block))) - np.r_[np.full(8, 1000.0), 0]
    ages = np.arange(count)[::-1]
    roots = 0.5 ** (ages / options.get("half_life", np.inf) / 2)
    design = np.c_[values[:, :8], np.ones(count)] * roots[:, None]
    return np.linalg.lstsq(design, values[:, 8] * roots)[0][:8]


def endurance(setup: Setup) -> None:
    block = 100 if setup.quick else CHUNK_ROWS
    print_row("stream", "chunk", "error", "MB at 10M rows", "at 100M", heading=True)
    for name, options in (
        ("window of 10 steps", {"window": 10 * block, "step": block}),
        ("half-life of 25,000 rows", {"half_life": block // 4}),
    ):
        truth = _direct(1000 * block, block, options)
        for chunk in [7_777] if setup.quick else [100, 7_777, 100_000, 1_234_567]:
            found, peaks = setup.scratch / "slopes.json", []
            for rows in [] if setup.quick else [100 * block, 1000 * block]:
                given = json.dumps([rows, block, chunk, options])
                peaks.append(peak_bytes(sys.executable, "-m", __name__, given, found) // MILLION)
            slopes = (
                json.loads(found.read_text())
                if peaks
                else _follow(1000 * block, block, chunk, options)
            )
            print_row(name, f"{chunk:,}", f"{np.abs(slopes / truth - 1).max():.0e}", *peaks)


def folders(setup: Setup) -> None:
    logging.getLogger("lmsstream").setLevel(logging.ERROR)
    print_row("known files", "appending one more, s", "each, ms", heading=True)
    folder, out = setup.scratch / "inbox", setup.scratch / "folder.npz"
    folder.mkdir()
    numbers, rng = itertools.count(), np.random.default_rng(0)

    def caught_up(count: int) -> None:
        for number in itertools.islice(numbers, count):
            np.save(folder / f"{number:06}.npy", rng.normal(size=(100, 9)))
        lmsstream.compress(folder, out, append=True)

    for known, more in [(10, 10)] if setup.quick else [(100, 100), (1000, 900), (10_000, 9000)]:
        caught_up(more)
        (seconds,) = setup.medians(functools.partial(caught_up, 1))
        print_row(f"{known:,}", f"{seconds:.3g}", f"{1e3 * seconds / known:.2g}")


def run(setup: Setup) -> None:
    costs(setup)
    for table in (delays, endurance, folders):
        if setup.only in table.__name__:
            print()
            table(setup)


if __name__ == "__main__":
    with open(sys.argv[2], "w") as file:
        json.dump(_follow(*json.loads(sys.argv[1])), file)
