"""The experiments of Maalouf, Jubran and Feldman (2019), with the time to compress included."""

import functools
from typing import Any

import numpy as np
from sklearn.base import clone
from sklearn.linear_model import ElasticNetCV, LassoCV, RidgeCV

import lmsstream
from benchmarks import charts, tables
from benchmarks.measure import Setup, print_row
from lmsstream.arrays import Floats
from lmsstream.kernel.blas import single_thread
from lmsstream.kernel.booster import boost
from lmsstream.kernel.selection import Selection

BASE = {"rows": 200_000, "columns": 9, "alphas": 100}
SWEEPS = {
    "rows": (1000, 10_000, 100_000, 2_000_000),
    "columns": (3, 9, 21, 41, 64),
    "alphas": (3, 10, 30, 100, 300),
}


def cross_validation(setup: Setup, rows: int, columns: int, alphas: int) -> dict[str, list[float]]:
    """Each estimator's time on all the rows, and through a coreset of three folds in blocks."""
    values = tables.table(setup.rows(rows), columns, "regression")
    features, target = np.ascontiguousarray(values[:, :-1]), values[:, -1].copy()
    alphas = min(alphas, 5) if setup.quick else alphas

    def ours(estimator: Any) -> Any:
        return lmsstream.fit_estimator(
            estimator, lmsstream.compress((features, target), folds=3, fold_rule="blocks"), "y"
        )

    times = {}
    for estimator in (
        RidgeCV(np.geomspace(1e-2, 1e4, alphas), cv=3),
        LassoCV(alphas=alphas, cv=3),
        ElasticNetCV(alphas=alphas, cv=3),
    ):
        full, found = clone(estimator), ours(estimator)
        repeats = 1 if isinstance(estimator, RidgeCV) and rows < 10**6 else 3
        jobs = functools.partial(full.fit, features, target), functools.partial(ours, estimator)
        times[type(estimator).__name__] = setup.medians(*jobs, repeats=repeats)
        np.testing.assert_allclose(found.coef_, full.coef_, rtol=1e-6, atol=1e-9)
    return times


def booster_bundles(setup: Setup) -> charts.Panel:
    values, counts = tables.table(setup.rows(2_000_000), 9), [60, 80, 110, 220, 440, 880, 1760]
    rows = Selection(values)
    edges = np.array([0, len(values)])
    with single_thread():
        times = setup.medians(
            *(functools.partial(boost, rows, edges, 55, bundles=count) for count in counts)
        )
    return charts.Panel(
        "The booster on 2M × 9 (m = 55)", "bundles", "seconds", counts, {"booster": times}
    )


def accumulated(values: Floats, dtype: Any) -> Floats:
    gram = np.zeros((values.shape[1] + 1,) * 2, dtype)
    for start in range(0, len(values), 10_000):
        block = np.insert(values[start : start + 10_000], 0, 1, axis=1).astype(dtype)
        gram += block.T @ block
    return np.linalg.lstsq(gram[:-1, :-1].astype(float), gram[:-1, -1].astype(float), rcond=0)[0][
        1:
    ]


def accuracy(setup: Setup) -> charts.Panel:
    """Whole numbers and no noise, so that the true slopes are known exactly."""
    rng, slopes = np.random.default_rng(0), np.array([1.0, -2.0, 3.0])
    conditions = [10.0**power for power in range(10)]
    errors: dict[str, list[float]] = {
        "X.T @ X, float32": [],
        "X.T @ X, float64": [],
        "QR of all rows": [],
        "coreset": [],
    }
    for condition in conditions:
        features = np.round(rng.standard_normal((setup.rows(1_000_000), 3)) * 1000)
        features += np.round(rng.standard_normal((len(features), 1)) * 1000 * condition)
        values = np.column_stack([features, features @ slopes + 7])
        upper = np.linalg.qr(np.insert(values, 0, 1, axis=1), mode="r")
        found = (
            accumulated(values, np.float32),
            accumulated(values, np.float64),
            np.linalg.solve(upper[:-1, :-1], upper[:-1, -1])[1:],
            list(lmsstream.fit(lmsstream.compress(values), "x3").coefficients.values()),
        )
        for own, estimate in zip(errors.values(), found, strict=True):
            own.append(max(float(np.abs(estimate / slopes - 1).max()), 1e-16))
    return charts.Panel(
        "Error in the slopes, 1M × 4",
        "condition number, about",
        "largest relative error",
        conditions,
        errors,
    )


def run(setup: Setup) -> None:
    print_row(
        "rows",
        "columns",
        "alphas",
        "estimator",
        "all rows, s",
        "coreset, s",
        "times faster",
        heading=True,
    )
    panels = []
    for varied, steps in SWEEPS.items():
        steps = steps[:2] if setup.quick else steps
        lines: dict[str, list[float]] = {}
        for step in steps:
            shape = BASE | {varied: step}
            for name, (full, ours) in cross_validation(setup, **shape).items():
                print_row(
                    *(f"{size:,}" for size in shape.values()),
                    name,
                    f"{full:.3g}",
                    f"{ours:.3g}",
                    f"{full / ours:.3g}",
                )
                lines.setdefault(name, []).append(full)
                lines.setdefault(f"{name}, coreset", []).append(ours)
        fixed = ", ".join(f"{size:,} {name}" for name, size in BASE.items() if name != varied)
        panels.append(charts.Panel(fixed, varied, "seconds", steps, lines))
    charts.lines(panels, setup.charts / "paper-time.png")
    panels = [booster_bundles(setup), accuracy(setup)]
    for panel in panels:
        print()
        print_row(panel.across, *(f"{step:g}" for step in panel.steps), heading=True)
        for name, values in panel.lines.items():
            print_row(name, *(f"{value:.2g}" for value in values))
    charts.lines(panels, setup.charts / "paper-method.png")
