"""How the time of a fit grows with its targets, and that of a look-up with the groups."""

import functools

import numpy as np
from sklearn.linear_model import Ridge

import lmsstream
from benchmarks import tables
from benchmarks.measure import Setup, print_row

FEATURES = 100


def targets(setup: Setup) -> None:
    count = 5 if setup.quick else 500
    table = tables.table(setup.rows(20_000), FEATURES + count)
    names = [f"y{j}" for j in range(count)]
    print_row(f"{FEATURES} features", "one target, ms", f"{count}, ms", "ratio", heading=True)
    for folds in (None, 5):
        coreset = lmsstream.compress((table[:, :FEATURES], table[:, FEATURES:]), folds=folds)
        ols = functools.partial(lmsstream.fit, coreset)
        ridge = functools.partial(lmsstream.fit, coreset, model="ridge")

        def given_alphas(own: list[str], coreset: lmsstream.Coreset = coreset) -> None:
            lmsstream.fit_estimator(Ridge(np.arange(len(own)) + 1.0), coreset, own)

        fits = {
            "OLS": ols,
            f"ridge, each alpha by {'cross-validation' if folds else 'GCV'}": ridge,
            "scikit-learn's Ridge, given an alpha each": given_alphas,
        }
        for name, fit in fits.items():
            one, all_ = setup.medians(*(functools.partial(fit, own) for own in (names[:1], names)))
            work = f"{name}, {folds} folds" if folds else name
            print_row(work, f"{1e3 * one:.1f}", f"{1e3 * all_:.0f}", f"{all_ / one:.1f}")


def look_up(model: lmsstream.Model, groups: tuple[str, ...]) -> None:
    fresh = lmsstream.Model(model.result)  # which has cached nothing
    for group in groups:
        _ = fresh.groups[group].coefficients


def groups(setup: Setup) -> None:
    print_row("groups", "reading every group's coefficients, ms", "each, µs", heading=True)
    for count in (10, 100) if setup.quick else (100, 1000, 10_000):
        a, b, y = tables.table(30 * count, 3).T
        coreset = lmsstream.compress(
            {"a": a, "b": b, "y": y, "g": np.arange(len(y)) % count}, by="g"
        )
        (seconds,) = setup.medians(
            functools.partial(look_up, lmsstream.fit(coreset, "y"), coreset.groups)
        )
        print_row(f"{count:,}", f"{1e3 * seconds:.1f}", f"{1e6 * seconds / count:.0f}")


def run(setup: Setup) -> None:
    targets(setup)
    print()
    groups(setup)
