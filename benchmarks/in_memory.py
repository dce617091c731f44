"""Calls in Python on tables in memory, each beside its peer."""

import functools
import importlib.util
from collections.abc import Callable, Iterator

import numpy as np
import pandas as pd
import polars as pl
from scipy.linalg import lapack
from sklearn.decomposition import PCA
from sklearn.linear_model import LassoCV
from threadpoolctl import threadpool_limits

import lmsstream
from benchmarks import tables
from benchmarks.measure import MILLION, Result, Setup
from lmsstream.arrays import Floats

CHUNK_ROWS = 100_000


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


PEERS: dict[str, Callable[[Floats], object]] = {
    "X.T @ X": lambda values: values.T @ values,
    "Householder QR": householder,
    "PyRecombine": recombine,
}
ARRAYS = [
    *((10 * MILLION, width, "plain", {}, "X.T @ X") for width in (3, 9, 21, 51)),
    (10 * MILLION, 21, "real-like", {}, "X.T @ X"),
    *((10 * MILLION, width, "whitening", {}, "Householder QR") for width in (9, 21)),
    (2 * MILLION, 9, "plain", {}, "PyRecombine"),
    (MILLION, 21, "plain", {}, "PyRecombine"),
    (10 * MILLION, 5, "plain", {"degree": 4}, "X.T @ X"),
    *((200_000, 384, kind, {}, "X.T @ X") for kind in ("plain", "ill-conditioned")),
    (100_000, 2000, "plain", {}, "Householder QR"),
]
STREAMS = [(9, "plain"), (21, "plain"), (51, "plain"), (21, "real-like")]
GAPS = [
    ("compress", 10 * MILLION, 9, {}),
    ("compress", 10 * MILLION, 9, {"folds": 5}),
    ("update", 10 * MILLION, 9, {}),
    ("compress", 10 * MILLION, 21, {}),
]
CONTAINERS: dict[str, Callable[[Floats], object]] = {
    "pandas": pd.DataFrame,
    "Polars": pl.DataFrame,
    "float32": lambda values: values.astype(np.float32),
    "column-major": np.asfortranarray,
}


def _named(call: str, rows: int, width: int, kind: str = "plain", *details: str) -> str:
    kinds = [] if kind == "plain" else [kind]
    return ", ".join([f"{call}, {rows / MILLION:g}M × {width}", *kinds, *details])


def streamed(chunks: list[object], **options: object) -> None:
    stream = lmsstream.StreamingCoreset(**options)
    for chunk in chunks:
        stream.update(chunk)
    stream.result()


def chunks_of(values: Floats, rows: int = CHUNK_ROWS) -> list[Floats]:
    return [values[start : start + rows] for start in range(0, len(values), rows)]


def streams(setup: Setup) -> Iterator[Result]:
    for width, kind in STREAMS:
        if setup.only in (work := _named("update", 10 * MILLION, width, kind)):
            values = tables.table(setup.rows(10 * MILLION), width, kind)
            streamed([values[:CHUNK_ROWS]])  # loads the kernels
            ours = functools.partial(streamed, chunks_of(values))
            with threadpool_limits(1):
                times = setup.medians(ours, functools.partial(PEERS["X.T @ X"], values), repeats=7)
            yield Result(work, "X.T @ X", *times)
    if setup.only in (work := _named("update", 2 * MILLION, 9, "in chunks of 100")):
        chunks = chunks_of(tables.table(setup.rows(2 * MILLION), 9), 100)
        jobs = lambda: streamed(chunks), lambda: sum(chunk.T @ chunk for chunk in chunks)
        yield Result(work, "adding up chunk.T @ chunk", *setup.medians(*jobs, repeats=9))


def arrays(setup: Setup) -> Iterator[Result]:
    for rows, width, kind, options, peer in ARRAYS:
        details = (f"{name} {value}" for name, value in options.items())
        work = _named("compress", rows, width, kind, *details)
        is_absent = peer == "PyRecombine" and not importlib.util.find_spec("pyrecombine")
        if setup.only not in work or is_absent:
            continue
        values = tables.table(setup.rows(rows), min(width, 300) if setup.quick else width, kind)
        lmsstream.compress(values[:20_000], **options)
        ours = functools.partial(lmsstream.compress, values, workers=1, **options)
        repeats = 3 if peer == "PyRecombine" or width > 1000 else 7
        with threadpool_limits(1):
            times = setup.medians(ours, functools.partial(PEERS[peer], values), repeats=repeats)
        yield Result(work, peer, *times)


def containers(setup: Setup) -> Iterator[Result]:
    """The peer is the same call on a plain array, and one copy of that array into ready memory."""
    for name, convert in CONTAINERS.items():
        for call in ("update", "compress"):
            if setup.only not in (work := _named(call, 10 * MILLION, 9, name)):
                continue
            values = tables.table(setup.rows(10 * MILLION), 9)
            spare = values.copy()
            if call == "update":
                plain = chunks_of(values)
                run, given = streamed, list(map(convert, plain))
            else:
                run = functools.partial(lmsstream.compress, workers=1)
                plain, given = values, convert(values)

            def copied(run=run, plain=plain, spare=spare, values=values) -> None:
                np.copyto(spare, values)
                run(plain)

            with threadpool_limits(1):
                times = setup.medians(functools.partial(run, given), copied, repeats=7)
            yield Result(work, "a plain array and one copy", *times)


def gaps(setup: Setup) -> Iterator[Result]:
    """A twentieth of the cells are missing in three columns. The peer drops those rows."""
    for call, rows, width, options in GAPS:
        details = (f"{name} {value}" for name, value in options.items())
        if setup.only not in (work := _named(call, rows, width, "gaps", *details)):
            continue
        values = tables.table(setup.rows(rows), width, "gaps")
        run = functools.partial(lmsstream.compress, values, workers=1, **options)
        if call == "update":
            run = functools.partial(streamed, chunks_of(values))
        run()  # loads the kernels
        times = setup.medians(run, functools.partial(run, missing="drop"), repeats=15)
        yield Result(work, "--missing drop", *times)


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


def estimators(setup: Setup) -> Iterator[Result]:
    if setup.only in (work := "CoresetRegressor(LassoCV(cv=3)), 0.2M × 63"):
        values = tables.table(setup.rows(200_000), 64, "regression")
        X, y = np.ascontiguousarray(values[:, :-1]), values[:, -1].copy()
        ours, theirs = lmsstream.CoresetRegressor(LassoCV(cv=3)), LassoCV(cv=3)
        jobs = (functools.partial(own.fit, X, y) for own in (ours, theirs))
        yield Result(work, "LassoCV", *setup.medians(*jobs))
    if setup.only in (work := "40 calls of partial_fit, 128 × 384 each"):
        values = tables.table(40 * 128, 20 if setup.quick else 385, "regression")

        def in_pieces() -> None:
            regressor = lmsstream.CoresetRegressor()
            for chunk in chunks_of(values, 128):
                regressor.partial_fit(chunk[:, :-1], chunk[:, -1])
            regressor.predict(values[:1, :-1])

        def at_once() -> None:
            lmsstream.CoresetRegressor().fit(values[:, :-1], values[:, -1]).predict(values[:1, :-1])

        yield Result(work, "fit on the same rows", *setup.medians(in_pieces, at_once))
    if setup.only in (work := "compress and five components, 120 × 4,050"):
        values = tables.table(120, 200 if setup.quick else 4050)
        jobs = (
            lambda: lmsstream.fit(lmsstream.compress(values), model="pca", components=5),
            lambda: PCA(5).fit(values),
        )
        yield Result(work, "scikit-learn's PCA", *setup.medians(*jobs))


SUITES = (streams, arrays, containers, gaps, groups, estimators)
