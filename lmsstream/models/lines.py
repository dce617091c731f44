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
    spread = problem.total.centred[:, first:] if problem.has_constant else problem.Y
    residuals = column_norms(problem.Y - problem.X @ slopes)
    r2 = _explained(residuals, spread)
    r2_within = _explained(residuals, problem.Y) if problem.fixed_effects else r2
    factors = problem.by_intercept.values()
    origin = problem.origin if problem.intercept else np.zeros(len(problem.origin))
    intercepts = values = np.zeros((1, len(problem.targets)))
    if problem.intercept:
        means = np.array([factor.mean for factor in factors])
        intercepts = means[:, first:] - means[:, :k] @ slopes
        values = means[:, first:] - problem.term_offsets(problem.term_origin) @ slopes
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
        )
        for j, target in enumerate(problem.targets)
    ]


def _explained(residuals: Floats, targets: Floats) -> Floats:
    spreads = column_norms(targets)
    return 1 - (residuals / np.where(spreads, spreads, np.nan)) ** 2
