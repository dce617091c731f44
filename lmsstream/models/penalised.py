"""Ridge, lasso and elastic net, and the choice of their alpha."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from lmsstream.arrays import Floats
from lmsstream.errors import DataError
from lmsstream.kernel.factor import column_norms
from lmsstream.models.lasso import lasso_grid, lasso_path
from lmsstream.models.problem import Problem
from lmsstream.models.ridge import ridge_grid, ridge_path
from lmsstream.models.settings import Settings


def fit_penalised(
    problem: Problem, settings: Settings, folds: Sequence[str]
) -> tuple[Floats, dict[str, Any]]:
    """The slopes in the columns' own units, and the report of how alpha was chosen."""
    paths = _Paths(problem, settings)
    slopes, freedom = paths.on(problem)
    report: dict[str, Any] = {"standardize": settings.standardize}
    if settings.model == "elasticnet":
        report["l1_ratio"] = settings.l1_share
    if len(settings.alphas) == 1:
        return slopes[0], report | {"alpha": settings.alphas[0], "alpha_chosen_by": None}
    path: dict[str, Any] = {"alphas": paths.alphas, "coefficients": slopes}
    if folds:
        path["fold_errors"] = np.column_stack([_fold_error(problem, paths, fold) for fold in folds])
        criterion, scores = "cv", path["fold_errors"].mean(axis=1)
    else:
        criterion, scores = _information(problem, settings, slopes, freedom + problem.n_intercepts)
    if not np.isfinite(scores).any():
        raise DataError("There are too few rows to choose alpha. Give --alpha.")
    best = int(np.nanargmin(scores))
    return slopes[best], report | {
        "alpha": paths.alphas[best],
        "alpha_chosen_by": criterion,
        "path": path | {"scores": scores},
    }


class _Paths:
    """One grid and one scaling, from all the rows, for the fit on every fold."""

    def __init__(self, problem: Problem, settings: Settings) -> None:
        self._settings, total = settings, problem.total
        spreads = total.norms()[:-1] / np.sqrt(total.weight)
        self._scales = np.where(settings.standardize & (spreads > 0), spreads, 1.0)
        features, target = self._scaled(problem)
        if settings.alphas:
            self.alphas = np.array(sorted(settings.alphas, reverse=True))
        elif settings.model == "ridge":
            self.alphas = ridge_grid(features)
        else:
            self.alphas = lasso_grid(features, target, total.weight, settings.l1_share)

    def _scaled(self, problem: Problem) -> tuple[Floats, Floats]:
        return problem.matrix[:, :-1] / self._scales, problem.matrix[:, -1]

    def on(self, problem: Problem) -> tuple[Floats, Floats]:
        features, target = self._scaled(problem)
        if self._settings.model == "ridge":
            slopes, freedom = ridge_path(features, target, self.alphas)
        else:
            slopes, freedom = lasso_path(
                features, target, problem.total.weight, self._settings.l1_share, self.alphas
            )
        return slopes / self._scales, freedom


def _squares(rows: Floats, slopes: Floats) -> Floats:
    return column_norms(rows[:, -1:] - rows[:, :-1] @ slopes.T) ** 2


def _fold_error(problem: Problem, paths: _Paths, fold: str) -> Floats:
    """The mean squared error on one fold of the fit on the others, for each alpha."""
    train, test = (
        problem.where(lambda key: key.fold != fold),
        problem.where(lambda key: key.fold == fold),
    )
    if lone := sorted(test.by_intercept.keys() - train.by_intercept.keys()):
        raise DataError(
            f"All of group {lone[0]!r} is in fold {fold}, so the others give it no intercept. "
            "Give --alpha."
        )
    rows = np.vstack(
        [train.deviations(factor, group) for group, factor in test.by_intercept.items()]
    )
    return _squares(rows, paths.on(train)[0]) / test.total.weight


def _information(
    problem: Problem, settings: Settings, slopes: Floats, freedom: Floats
) -> tuple[str, Floats]:
    n, squares = problem.n_rows, _squares(problem.matrix, slopes)
    with np.errstate(divide="ignore", invalid="ignore"):
        if settings.model == "ridge":
            return "gcv", np.where(
                n - freedom >= 1, squares / problem.total.weight / (1 - freedom / n) ** 2, np.nan
            )
        # AIC falls without end as a fit nears interpolation, so such fits do not take part.
        likelihood = n * np.log(np.maximum(squares, np.finfo(float).tiny) / n)
        return "aic", np.where(
            freedom - problem.n_intercepts <= (n - problem.n_intercepts) / 2,
            likelihood + 2 * freedom,
            np.nan,
        )
