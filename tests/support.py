"""What many tests share: real data, the command line, and the invariants of a coreset."""

import itertools
import json
import math
import subprocess
import sys
import time
import warnings
from pathlib import Path

import h5py
import numpy as np
import oracle
import pandas as pd
import pyarrow as pa
import pytest
import scipy.linalg
import zarr

from lmsstream import LmsstreamError, StreamingCoreset

ROOT = Path(__file__).parent.parent
COMMAND = [sys.executable, "-m", "lmsstream"]
# A child's peak starts from its parent's size, so a small process in between does the measuring.
PEAK = (
    "import resource, subprocess, sys;"
    "done = subprocess.run(sys.argv[1:], stdout=subprocess.DEVNULL);"
    "print(done.returncode, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)"
)
HOUSE_FEATURES = [
    "bedrooms",
    "sqft_living",
    "sqft_lot",
    "floors",
    "waterfront",
    "sqft_above",
    "sqft_basement",
    "yr_built",
]
HOUSES, POWER = "paper/kc_house_data.csv", "paper/household_power_consumption_head.txt"


def shared(name):
    path = ROOT.parent / "shared" / "data" / name
    if not path.exists():
        pytest.skip(f"{name} is not here")
    return str(path)


def run(*arguments, status=0, **options):
    done = subprocess.run(
        [*COMMAND, *map(str, arguments)], capture_output=True, text=True, timeout=120, **options
    )
    assert "Traceback" not in done.stderr, done.stderr
    assert done.returncode == status, done.stdout + done.stderr
    return done


def run_json(*arguments, **options):
    def refuse(token):
        raise AssertionError(f"{token} is not JSON")

    return json.loads(run(*arguments, "--json", **options).stdout, parse_constant=refuse)


def wait_for(condition, seconds=60):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.005)


def sample(n=3000, seed=0):
    """Skewed and heteroskedastic, in numbers that text holds exactly."""
    rng = np.random.default_rng(seed)
    a, b, c = rng.normal(size=n), rng.exponential(size=n), rng.uniform(-2, 5, n)
    y = 3 + 2 * a - b + 0.5 * c + (0.5 + b) * rng.normal(size=n)
    return pd.DataFrame({"a": a, "b": b, "c": c, "y": y}).round(5)


def panel(n=3000, seed=0):
    """Add a group, a category, weights and counts. Every number stays exact when 1e9 is added."""
    rng = np.random.default_rng(seed + 1)
    frame = sample(n, seed)
    group, kind = rng.integers(0, 12, n), rng.integers(0, 3, n)
    frame["y"] += 0.3 * kind + rng.normal(size=12)[group]
    frame = (frame * 4096).round() / 4096
    weights, counts = rng.integers(1, 17, n) / 4, rng.integers(1, 6, n)
    return frame.assign(g=group, k=np.array(["p", "q", "r"])[kind], w=weights, n=counts)


def with_gaps(frame, shares, seed=0):
    rng = np.random.default_rng(seed)
    return frame.assign(
        **{name: frame[name].mask(rng.random(len(frame)) < own) for name, own in shares.items()}
    )


def arrow_stream(frame, rows=None):
    sink, table = pa.BufferOutputStream(), pa.table(frame)
    with pa.ipc.new_stream(sink, table.schema) as writer:
        writer.write_table(table, rows)
    return sink.getvalue().to_pybytes()


def assert_stands_for(coreset, table, weights=None, used=None):
    """`used` masks the rows that it should stand for."""
    table = np.asarray(table, float)
    used = np.ones(len(table), bool) if used is None else np.asarray(used)
    used = used if weights is None else used & (weights > 0)
    masses = None if weights is None else weights[used]
    assert coreset.n_rows == used.sum()
    assert (coreset.weights > 0).all()
    assert coreset.weights.sum() == pytest.approx(
        used.sum() if masses is None else masses.sum(), rel=1e-11
    )
    if coreset.method == "rows":
        assert len(coreset) <= len(coreset.parts) * math.comb(
            table.shape[1] + coreset.degree, coreset.degree
        )
        assert len(set(coreset.index)) == len(coreset) and used[coreset.index].all()
        np.testing.assert_array_equal(coreset.rows, table[coreset.index])
    if coreset.method == "sketch":
        error, bound = oracle.factor_distortion(table[used], masses, coreset.factor)
    elif table.shape[1] > 12 or len(table) > 50_000:
        error, bound = oracle.wide_distortion(table[used], masses, coreset.rows, coreset.weights)
    else:
        error, bound = oracle.distortion(
            table[used], masses, coreset.rows, coreset.weights, coreset.degree
        )
    assert error <= bound


def assert_holds_frame(coreset, frame):
    """The frame's columns, and its complete rows."""
    assert list(coreset.columns) == list(frame.columns)
    assert_stands_for(coreset, frame, used=frame.notna().all(axis=1))


def close(found, expected, rtol=1e-8, atol=0.0):
    found = list(found.values()) if isinstance(found, dict) else found
    np.testing.assert_allclose(
        np.asarray(found, float), np.asarray(expected, float), rtol=rtol, atol=atol
    )


def golden_folds(n, count, start=0):
    return np.array(
        [((i * 0x9E3779B97F4A7C15 % 2**64 >> 32) * count) >> 32 for i in range(start, start + n)]
    )


def assert_same_table(model, truth, intercept=True):
    def with_intercept(key):
        return [getattr(model, f"intercept_{key}")] * intercept + list(
            getattr(model, f"{key}s").values()
        )

    close([model.intercept] * intercept + list(model.coefficients.values()), truth.params)
    close(with_intercept("std_error"), truth.bse)
    close(with_intercept("t_value"), truth.tvalues)
    close(with_intercept("p_value"), truth.pvalues, 1e-7, 1e-200)
    close(with_intercept("confidence_interval"), truth.conf_int())
    close(
        [model.n_rows, model.r2, model.adjusted_r2, model.aic, model.bic, model.f_statistic],
        [truth.nobs, truth.rsquared, truth.rsquared_adj, truth.aic, truth.bic, truth.fvalue],
    )


def paper_table(name):
    if name == "houses":
        frame, features, target = pd.read_csv(shared(HOUSES)), HOUSE_FEATURES, "price"
    else:
        frame, target = pd.read_csv(shared(POWER), sep=";", na_values="?").dropna(), "Voltage"
        features = ["Global_active_power", "Global_reactive_power"]
    return frame[features].to_numpy(float), frame[target].to_numpy(float)


def spoilt(value):
    """The JSON value, with each of its parts in turn replaced by one of another type."""
    yield from (None, "z", -1, [[]])
    if isinstance(value, dict):
        for key, inner in value.items():
            yield from (value | {key: other} for other in spoilt(inner))
    elif isinstance(value, list) and value:
        yield from ([other, *value[1:]] for other in spoilt(value[0]))


def outcomes(jobs):
    """Any exception but our own is raised."""
    for job in jobs:
        try:
            job()
            yield "works"
        except LmsstreamError:
            yield "refused"


def write(path, table):
    path = str(path)
    frame = pd.DataFrame(table).add_prefix("x")
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    if ".csv" in path:
        frame.to_csv(path, index=False)
    elif path.endswith("parquet"):
        frame.to_parquet(path)
    elif path.endswith("npy"):
        np.save(path, table)
    elif path.endswith("zarr"):
        zarr.create_array(path, data=table, chunks=(100, table.shape[1]), overwrite=True)
    else:
        with h5py.File(path, "w") as file:
            file["X"] = table
    return path


def rewrite(path, **changes):
    arrays = dict(np.load(path))
    meta = json.loads(str(arrays["meta"])) | changes.pop("meta", {})
    arrays |= {name: change(arrays[name]) for name, change in changes.items()}
    np.savez(
        path,
        **{
            name: array
            for name, array in (arrays | {"meta": json.dumps(meta)}).items()
            if array is not None
        },
    )


def crossed(n=4000, seed=0, firms=300, years=12):
    """An unbalanced panel, with singletons. Every number stays exact when 1e9 is added."""
    rng = np.random.default_rng(seed)
    firm = (firms * rng.random(n) ** 2).astype(int)
    firm[:5] = firms + np.arange(5)
    year, region = rng.integers(0, years, n), rng.integers(0, 7, n)
    shared = rng.normal(size=firms + 5)[firm] + rng.normal(size=years)[year] + region / 3
    a, b, z, z2, u = rng.normal(size=(5, n))
    a, d = a + shared, z + z2 / 2 + u / 2 + shared
    y = 2 * a - b + d / 2 + 3 * shared + u * (1 + abs(b))
    frame = (pd.DataFrame({"y": y, "a": a, "b": b, "d": d, "z": z, "z2": z2}) * 4096).round() / 4096
    return frame.assign(
        firm=firm,
        year=2000 + year,
        region=np.array(list("ABCDEFG"))[region],
        state=firm % 23,
        k=np.array(["p", "q", "r"])[rng.integers(0, 3, n)],
        w=rng.integers(1, 17, n) / 4,
        n=rng.integers(1, 4, n),
    )


def without_singletons(frame, factors):
    while (alone := sum(frame.groupby(f)[f].transform("size") == 1 for f in factors) > 0).any():
        frame = frame[~alone]
    return frame


def by_dummies(frame, columns, factors, weights=None):
    """Give the columns less their fit on every level's indicator, by QR, and those ones' rank."""
    roots = np.sqrt(np.ones(len(frame)) if weights is None else frame[weights].to_numpy(float))
    dummies = pd.get_dummies(frame[factors].astype(str)).to_numpy(float) * roots[:, None]
    basis, upper, _ = scipy.linalg.qr(dummies, mode="economic", pivoting=True)
    rank = int((abs(upper.diagonal()) > 1e-9).sum())
    values = (frame[columns] - frame[columns].iloc[0]).to_numpy(float) * roots[:, None]
    for _ in range(2):
        values = values - basis[:, :rank] @ (basis[:, :rank].T @ values)
    return pd.DataFrame(values / roots[:, None], frame.index, columns), rank


def slopes_by_dummies(frame, features, factors, weights=None, target="y"):
    within, _ = by_dummies(frame, [*features, target], factors, weights)
    within = within.mul(1 if weights is None else np.sqrt(frame[weights]), axis=0)
    upper = np.linalg.qr(within, mode="r")
    return np.linalg.solve(upper[:-1, :-1], upper[:-1, -1])


def feols(formula, frame, **options):
    """Write spaces around each +. Without them pyfixest 0.60 may take one effect for another."""
    import pyfixest

    demeaner = pyfixest.MapDemeaner(fixef_tol=1e-12, fixef_maxiter=100_000)
    with warnings.catch_warnings(action="ignore"):
        return pyfixest.feols(formula, frame, demeaner=demeaner, **options)


START = pd.Timestamp("2024-03-01 00:00:07")


def feed(n=3000, seed=0, seconds=10):
    """A panel with a row every so many seconds, whose slope drifts."""
    frame = panel(n, seed)
    frame["y"] += (frame.a * np.arange(n) * 4096 / n).round() / 4096
    return frame.assign(t=START + pd.to_timedelta(np.arange(n) * seconds, "s"))


def in_window(times, window, step):
    """Mask the rows of the newest step and those before it. The times may be positions."""
    times = pd.Series(times)
    if isinstance(window, str):
        times, window, step = times - pd.Timestamp(0), pd.Timedelta(window), pd.Timedelta(step)
    steps = times // step
    return (steps > steps.max() - window // step).to_numpy()


def fading(times, half_life):
    times = pd.Series(times)
    half_life = pd.Timedelta(half_life) if isinstance(half_life, str) else half_life
    return (0.5 ** ((times.max() - times) / half_life)).to_numpy()


def streamed(frame, cuts=(), ask=False, **options):
    stream = StreamingCoreset(**options)
    for first, end in itertools.pairwise([0, *sorted(cuts), len(frame)]):
        stream.update(frame[first:end])
        if ask and end:
            stream.result()
    return stream
