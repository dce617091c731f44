"""What every regression reports of its slopes: intercepts, R², and a point to predict from."""

import dataclasses

import numpy as np

from lmsstream.arrays import Floats
from lmsstream.errors import NumericalError
from lmsstream.kernel.factor import column_norms
from lmsstream.models.problem import Problem
from lmsstream.models.results import Regression, Result


def lines_of(heading: Result, problem: Problem, slopes: Floats) -> list[Regression]:
    """Give a line for each column of `slopes` (terms, targets)."""
    if not np.isfinite(slopes).all():
        raise NumericalError("The coefficients overflow float64. Rescale the columns.")
    k, first = len(problem.terms), problem.first_target
    within = column_norms(problem.Y)
    residuals = column_norms(problem.Y - problem.X @ slopes)
    r2 = _explained(residuals, problem.spreads[first:] if problem.has_constant else within)
    r2_within = _explained(residuals, within) if problem.fixed_effects or problem.effects else r2
    factors = problem.by_intercept.values()
    origin = problem.origin if problem.intercept else np.zeros(len(problem.origin))
    intercepts = values = np.zeros((1, len(problem.targets)))
    if problem.intercept:
        means = np.array([factor.mean for factor in factors])
        intercepts = means[:, first:] - means[:, :k] @ slopes
        values = means[:, first:] - problem.term_offsets(problem.term_origin) @ slopes
    if effects := problem.effects:
        origin, values = effects.origin[:k], effects.origin[None, first:]
        intercepts = values - origin @ slopes
        on_targets = effects.values[:, first:] - effects.values[:, :k] @ slopes
        explained = effects.explained
    groups = tuple(problem.by_intercept)
    return [
        Regression(
            **vars(dataclasses.replace(heading, target=target)),
            terms=problem.terms,
            slopes=slopes[:, j],
            has_intercept=bool(problem.intercept),
            groups=groups,
            intercepts=intercepts[:, j],
            origin=origin,
            values_at_origin=values[:, j],
            r2=float(r2[j]),
            r2_within=float(r2_within[j]),
            effects=on_targets[:, j] if effects else None,
            explained=tuple(own for own in explained if own == target or own not in problem.targets)
            if effects
            else (),
        )
        for j, target in enumerate(problem.targets)
    ]


def _explained(residuals: Floats, spreads: Floats) -> Floats:
    return 1 - (residuals / np.where(spreads, spreads, np.nan)) ** 2
