"""Ridge, lasso, elastic net and the ridge classifier, and the choice of alpha."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from lmsstream.arrays import Floats
from lmsstream.errors import DataError
from lmsstream.kernel.factor import column_norms
from lmsstream.models.lasso import lasso_grid, lasso_path
from lmsstream.models.lines import lines_of
from lmsstream.models.problem import Problem
from lmsstream.models.results import Classifier, Path, Penalised, Result
from lmsstream.models.ridge import ridge_grid, ridge_path
from lmsstream.models.settings import Settings


def fit_penalised(
    heading: Result, problem: Problem, settings: Settings, folds: Sequence[str]
) -> list[Penalised]:
    """Ridge factors the features once. A lasso's grid and active set are each target's own."""
    if not settings.is_ridge and len(problem.targets) > 1:
        singles = map(problem.for_target, range(len(problem.targets)))
        return [fit_penalised(heading, own, settings, folds)[0] for own in singles]
    search = _Search.of(problem, settings, folds)
    fixed: dict[str, Any] = {"standardize": bool(settings.standardize)}
    fixed["l1_ratio"] = settings.l1_share if settings.model == "elasticnet" else None
    fixed["alpha_chosen_by"] = search.criterion
    best = np.nanargmin(search.scores, axis=0)
    slopes = search.slopes[best, :, range(len(best))].T
    results = []
    for j, line in enumerate(lines_of(heading, problem, slopes)):
        errors = None if search.errors is None else search.errors[:, j]
        path = Path(search.alphas, search.scores[:, j], search.slopes[..., j], errors)
        alpha = search.alphas[best[j]]
        results.append(
            Penalised(**vars(line), **fixed, alpha=alpha, path=path if search.criterion else None)
        )
    return results


def fit_classifier(
    heading: Result, problem: Problem, settings: Settings, folds: Sequence[str]
) -> Classifier:
    """The problem's targets are the classes' indicators. One alpha serves them all."""
    classes = [heading.design.outcomes[name][1] for name in problem.targets]
    if len(classes) < 2:
        raise DataError(
            f"Every row is of the class {classes[0]!r}, so there is nothing to tell apart."
        )
    problem = problem.with_signed_targets()
    search = _Search.of(problem, settings, folds)
    scores = search.scores.mean(axis=1)
    best = int(np.nanargmin(scores))
    fixed: dict[str, Any] = {
        "standardize": bool(settings.standardize),
        "alpha": search.alphas[best],
    }
    lines = lines_of(replace(heading, model="ridge"), problem, search.slopes[best].copy())
    members = {
        name: Penalised(**vars(line), **fixed) for name, line in zip(classes, lines, strict=True)
    }
    errors = None if search.errors is None else search.errors.mean(axis=1)
    path = Path(search.alphas, scores, None, errors) if search.criterion else None
    outer = vars(replace(heading, members=members))
    return Classifier(**outer, **fixed, alpha_chosen_by=search.criterion, path=path)


class _Search(NamedTuple):
    alphas: Floats
    slopes: Floats  # (alphas, terms, targets)
    scores: Floats  # (alphas, targets): the least is the best
    criterion: str | None = None  # None for a single alpha
    errors: Floats | None = None  # (alphas, targets, folds)

    @classmethod
    def of(cls, problem: Problem, settings: Settings, folds: Sequence[str]) -> "_Search":
        paths = _Paths(problem, settings)
        slopes, freedom = paths.on(problem)
        if len(settings.alphas) == 1:
            return cls(paths.alphas, slopes, np.zeros((1, len(problem.targets))))
        errors = None
        if folds:
            errors = np.stack([_fold_error(problem, paths, fold) for fold in folds], axis=-1)
            criterion, scores = "cv", errors.mean(axis=-1)
        else:
            criterion, scores = _information(problem, settings, slopes, freedom)
        if not np.isfinite(scores).any(axis=0).all():
            raise DataError("There are too few rows to choose alpha. Give `alpha`.")
        return cls(paths.alphas, slopes, scores, criterion, errors)


class _Paths:
    """One grid and one scaling, from all the rows, for the fit on every fold."""

    def __init__(self, problem: Problem, settings: Settings) -> None:
        self._settings = settings
        total = problem.total
        spreads = problem.spreads[: len(problem.terms)] / np.sqrt(total.weight)
        self._scales = np.where(settings.standardize & (spreads > 0), spreads, 1.0)
        features = problem.X / self._scales
        if settings.alphas:
            self.alphas = np.array(sorted(settings.alphas, reverse=True))
        elif settings.is_ridge:
            self.alphas = ridge_grid(features)
        else:
            self.alphas = lasso_grid(features, problem.Y[:, 0], total.weight, settings.l1_share)

    def on(self, problem: Problem) -> tuple[Floats, Floats]:
        """Give the slopes (alphas, terms, targets) and their degrees of freedom (alphas, 1)."""
        features = problem.X / self._scales
        if self._settings.is_ridge:
            slopes, freedom = ridge_path(features, problem.Y, self.alphas[:, None])
        else:
            weight = problem.total.weight
            ratio = self._settings.l1_share
            path = lasso_path(features, problem.Y[:, 0], weight, ratio, self.alphas)
            slopes, freedom = (own[..., None] for own in path)
        if self._settings.standardize:
            slopes /= self._scales[:, None]
        return slopes, freedom


def _squares(rows: Floats, slopes: Floats) -> Floats:
    """Give the sums of squared residuals (alphas, targets) on `rows` (any, terms + targets).

    The part of a target that lies outside the features' span is the same for every alpha.
    """
    features, targets = np.hsplit(rows, [slopes.shape[1]])
    basis, upper = np.linalg.qr(features)
    effects = basis.T @ targets
    misses = upper @ slopes
    misses -= effects
    return np.einsum("art,art->at", misses, misses) + column_norms(targets - basis @ effects) ** 2


def _fold_error(problem: Problem, paths: _Paths, fold: str) -> Floats:
    """Give the mean squared error (alphas, targets) on one fold, of the fit on the others."""
    train = problem.where(lambda key: key.fold != fold)
    test = problem.where(lambda key: key.fold == fold)
    if lone := sorted(test.by_intercept.keys() - train.by_intercept.keys()):
        raise DataError(
            f"All of group {lone[0]!r} is in fold {fold}, so the others give it no intercept. "
            "Give `alpha`."
        )
    rows = [train.deviations(factor, group) for group, factor in test.by_intercept.items()]
    return _squares(np.vstack(rows), paths.on(train)[0]) / test.total.weight


def _information(
    problem: Problem, settings: Settings, slopes: Floats, freedom: Floats
) -> tuple[str, Floats]:
    """Name the criterion that stands in for folds, and give its scores (alphas, targets)."""
    n = problem.n_rows
    squares = _squares(problem.matrix, slopes)
    spent = freedom + problem.n_intercepts
    with np.errstate(divide="ignore", invalid="ignore"):
        if settings.is_ridge:
            gcv = squares / problem.total.weight / (1 - spent / n) ** 2
            return "gcv", np.where(n - spent >= 1, gcv, np.nan)
        # AIC falls without end as a fit nears interpolation, so such fits do not take part.
        aic = n * np.log(np.maximum(squares, np.finfo(float).tiny) / n) + 2 * spent
        return "aic", np.where(freedom <= (n - problem.n_intercepts) / 2, aic, np.nan)
