"""The fits that read a table more than once, beside pyfixest and scikit-learn."""

import json
import os
import subprocess
import sys
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from pyarrow import parquet
from scipy import special

from benchmarks.measure import LMSSTREAM, MILLION, Setup, peak_bytes, print_row, process

FORMULA = "y ~ x0 + x1 + x2 + x3 | unit + period"
PERIODS, SEEN = 1000, 40
SOLVERS = ("lbfgs", "newton-cholesky")
_STEP = 1 << 20


class Run(NamedTuple):
    seconds: float
    peak: int
    printed: Any


def _panel(rows: int, is_local: bool) -> Iterator[dict[str, Any]]:
    """Twenty rows to a unit, in no order. The features and the errors depend on the levels."""
    rng = np.random.default_rng(0)
    units = rows // 20
    first, by_unit = rng.integers(PERIODS - SEEN + 1, size=units), rng.normal(size=units)
    by_period = rng.normal(size=PERIODS)
    for start in range(0, rows, _STEP):
        n = min(_STEP, rows - start)
        unit = rng.integers(units, size=n)
        period = (
            first[unit] + rng.integers(SEEN, size=n) if is_local else rng.integers(PERIODS, size=n)
        )
        shared = by_unit[unit] + by_period[period]
        X = rng.normal(size=(4, n)) + shared / 2
        y = [1, -1, 0.5, 0] @ X + shared + rng.normal(size=n) * (1 + np.abs(by_unit[unit]))
        yield {"y": y, **{f"x{j}": own for j, own in enumerate(X)}, "unit": unit, "period": period}


def _outcomes(rows: int) -> Iterator[dict[str, Any]]:
    """Eight correlated features, and a target that is 1 in about a third of the rows."""
    rng = np.random.default_rng(0)
    for start in range(0, rows, _STEP):
        n = min(_STEP, rows - start)
        X = (rng.normal(size=(8, n)) + rng.normal(size=n)).round(6)
        y = rng.random(n) < special.expit(np.linspace(-0.6, 0.8, 8) @ X - 1)
        yield {**{f"x{j}": own for j, own in enumerate(X)}, "y": y.astype(float)}


def _write(path: Path, blocks: Iterator[dict[str, Any]]) -> Path:
    first = pa.table(next(blocks))
    with parquet.ParquetWriter(path, first.schema) as writer:
        writer.write_table(first)
        for block in blocks:
            writer.write_table(pa.table(block))
    os.sync()
    return path


def _peer(name: str, path: Path, *arguments: str) -> Run:
    """A peer times its own fit, so neither its imports nor its reading count against it."""
    command = sys.executable, "-m", "benchmarks.passes", name, str(path), *arguments
    return Run(*json.loads(subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout))


def _ours(setup: Setup, *arguments: object) -> tuple[int, Any]:
    out = setup.scratch / "m.json"
    peak = peak_bytes(*LMSSTREAM, *arguments)
    process(*LMSSTREAM, *arguments, "--out", out)()
    return peak, json.loads(out.read_text())


def _differ(ours: dict[str, float], theirs: list[float]) -> str:
    return f"{np.abs(np.subtract(list(ours.values()), theirs)).max() / np.abs(theirs).max():.0e}"


def _row(work: str, peer: str, seconds: float, peak: int, theirs: Run, apart: str) -> None:
    times = f"{seconds:.3g}", f"{theirs.seconds:.3g}", f"{seconds / theirs.seconds:.2g}"
    peaks = f"{peak / MILLION:,.0f}", f"{theirs.peak / MILLION:,.0f}", f"{peak / theirs.peak:.2g}"
    print_row(work, peer, *times, *peaks, apart)


def run(setup: Setup) -> None:
    headings = "ours, s", "peer, s", "ratio", "ours, MB", "peer, MB", "ratio", "differ by"
    print_row("work", "beside", *headings, heading=True)
    for work, is_local in (("independent levels", False), (f"{SEEN} neighbouring periods", True)):
        if setup.only in (work := f"two effects, clustered, {work}"):
            path = _write(setup.scratch / "t.parquet", _panel(setup.rows(10 * MILLION), is_local))
            call = "fit", path, "--formula", FORMULA, "--cluster-by", "unit"
            (peak, model), (seconds,) = (
                _ours(setup, *call),
                setup.medians(process(*LMSSTREAM, *call)),
            )
            theirs = _peer("pyfixest", path)
            _row(
                work,
                "pyfixest",
                seconds,
                peak,
                theirs,
                _differ(model["std_errors"], theirs.printed),
            )
    if setup.only in (work := "logistic"):
        path = _write(setup.scratch / "t.parquet", _outcomes(setup.rows(20 * MILLION)))
        call = "fit", path, "--target", "y", "--model", "logistic"
        plain = *LMSSTREAM, "compress", path, "--out", setup.scratch / "c.npz", "--overwrite"
        peak, model = _ours(setup, *call)
        seconds, once = setup.medians(process(*LMSSTREAM, *call), process(*plain), repeats=7)
        _row(work, "one compress", seconds, peak, Run(once, peak_bytes(*plain), None), "")
        for solver in SOLVERS:
            theirs = _peer("scikit_learn", path, solver)
            apart = _differ(model["coefficients"], theirs.printed)
            _row(work, f"scikit-learn's {solver}", seconds, peak, theirs, apart)


def pyfixest(frame: Any) -> Any:
    from pyfixest import feols

    # It need neither copy nor keep the table.
    lean = {"copy_data": False, "store_data": False, "lean": True}
    return lambda: feols(FORMULA, frame, vcov={"CRV1": "unit"}, **lean).se().tolist()


def scikit_learn(frame: Any, solver: str) -> Any:
    from sklearn.linear_model import LogisticRegression

    X, y = np.ascontiguousarray(frame.drop(columns="y")), frame.y.to_numpy()
    return lambda: LogisticRegression(C=np.inf, solver=solver).fit(X, y).coef_[0].tolist()


if __name__ == "__main__":
    import pandas

    job = globals()[sys.argv[1]](pandas.read_parquet(sys.argv[2]), *sys.argv[3:])
    began = time.perf_counter()
    found = job()
    seconds = time.perf_counter() - began
    status = Path("/proc/self/status").read_text()
    print(json.dumps([seconds, 1024 * int(status.partition("VmHWM:")[2].split()[0]), found]))
