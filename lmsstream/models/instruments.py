"""Two-stage least squares.

The features X are projected on the span of Z, the exogenous features and the instruments, and the
target is fitted on that projection. Its residuals are those of X itself. With the projection for
its design, every covariance is the same sandwich as in OLS.
"""

import functools
import math
from collections.abc import Callable

import numpy as np
from scipy import special

from lmsstream.arrays import Floats
from lmsstream.errors import DataError, listed, plural
from lmsstream.kernel.factor import DEPENDENT, column_norms
from lmsstream.models.covariance import Scores, chi_squared, wald_f
from lmsstream.models.least_squares import Projection, Solver, norm
from lmsstream.models.problem import Problem
from lmsstream.models.results import Figures, Stages

ScoresOf = Callable[[Projection], Callable[[int], Scores | None]]  # of each target of a fit


class TwoStage(Projection):
    def __init__(self, problem: Problem) -> None:
        count = len(problem.terms) - problem.n_endogenous
        self.endogenous = problem.terms[count:]
        self.span = Solver.of(problem.matrix[:, problem.exogenous])
        if problem.n_rows <= self.span.rank + problem.n_intercepts:
            raise DataError("There are too few rows: the instruments pass through every one.")
        own = Solver.of(problem.X[:, :count]).left
        self.excluded = _beyond(own, self.span.left)  # what the instruments add, in Z's basis
        plain = Solver.of(problem.X)
        moved = plain.left @ _beyond(own, plain.left)
        # Between the endogenous terms and the instruments, less the exogenous terms' share.
        self.correlations = np.linalg.svdvals((self.span.left @ self.excluded).T @ moved)
        self._require_identified(moved.shape[1], max(plain.noise, self.span.noise, DEPENDENT))
        design = problem.X.copy()
        design[:, count:] = self.span.left @ (self.span.left.T @ design[:, count:])
        super().__init__(problem, Solver.of(design))
        if self.solver.rank < plain.rank:
            raise self._unidentified()
        self.plain = plain

    def _require_identified(self, needed: int, noise: float) -> None:
        names = listed(self.endogenous)
        if not needed:
            raise DataError(f"The other features explain {names} wholly, so none is endogenous.")
        if (given := self.excluded.shape[1]) < needed:
            raise DataError(
                f"The model is not identified: {names} needs {plural(needed, 'instrument')} that "
                f"the other features do not explain, and has {given:,}."
            )
        if self.correlations[-1] <= noise:
            raise self._unidentified()

    def _unidentified(self) -> DataError:
        return DataError(
            "The model is not identified: beside the other features, the instruments are unrelated "
            f"to {listed(self.endogenous)}, or to a combination of them."
        )

    @functools.cached_property
    def first(self) -> "_FirstStage":
        return _FirstStage(self)

    def misses(self) -> Floats:
        return self.problem.Y - self.problem.X @ self.slopes

    def whitened(self, deviations: Floats) -> Floats:
        in_span = deviations[:, self.problem.exogenous] @ self.span.whitener
        return in_span @ (self.span.left.T @ self.solver.left)


class _FirstStage(Projection):
    """The endogenous terms, fitted on Z. It takes the second stage's rows."""

    def __init__(self, second: TwoStage) -> None:
        problem = second.problem
        self._columns = problem.exogenous
        self._first = len(problem.terms) - problem.n_endogenous
        self.problem, self.solver = problem, second.span
        self.values = problem.X[:, self._first :]
        self.effects = self.solver.left.T @ self.values
        self.rank = self.solver.rank + problem.n_intercepts
        self.freedom = problem.n_rows - self.rank
        self.residuals = column_norms(self.values - self.solver.left @ self.effects)

    def whitened(self, deviations: Floats) -> Floats:
        return deviations[:, self._columns] @ self.solver.whitener

    def residuals_of(self, deviations: Floats, target: int) -> Floats:
        fitted = self.whitened(deviations) @ self.effects[:, target]
        return deviations[:, self._first + target] - fitted


def stages_of(fit: TwoStage, scores_of: ScoresOf) -> list[Stages]:
    """Give each target's. The first stage is tested under the model's own kind of errors."""
    first = fit.first
    scores = scores_of(first)
    count = fit.excluded.shape[1]
    tests = {}
    for j, name in enumerate(fit.endogenous):
        explained, rest = norm(first.effects[:, j] @ fit.excluded), float(first.residuals[j])
        own = scores(j)
        if rest <= DEPENDENT * norm(first.values[:, j]):  # it is a sum of its instruments
            statistic = math.inf
        elif own:
            statistic = wald_f(first.effects[:, j], own, fit.excluded)
        else:
            statistic = (explained / rest) ** 2 * first.freedom / count
        freedom = own.freedom if own else first.freedom
        tests[name] = {
            "f_statistic": statistic,
            "f_p_value": float(special.fdtrc(count, freedom, statistic)),
            "df": count,
            "df_denominator": freedom,
            "partial_r2": (explained / (math.hypot(explained, rest) or math.nan)) ** 2,
        }
    least = float(fit.correlations[-1]) ** 2
    weakest = first.freedom / count * least / (1 - least) if least < 1 else math.inf
    return [
        Stages(
            fit.problem.instruments, tests, weakest, *_overidentification(fit, *own, first.freedom)
        )
        for own in zip(fit.misses().T, fit.problem.Y.T, strict=True)
    ]


def _overidentification(
    fit: TwoStage, misses: Floats, target: Floats, freedom: int
) -> tuple[Figures | None, Figures | None]:
    """Sargan's statistic is n times the R² of the residuals on Z. Basmann's allows for Z's rank."""
    spare = fit.span.rank - fit.solver.rank
    inside = fit.span.left.T @ misses
    outside = norm(misses - fit.span.left @ inside)
    if not spare or outside <= DEPENDENT * norm(target):
        return None, None
    sargan = fit.problem.n_rows * (norm(inside) / norm(misses)) ** 2
    return chi_squared(sargan, spare), chi_squared(freedom * (norm(inside) / outside) ** 2, spare)


def _beyond(inner: Floats, outer: Floats) -> Floats:
    """Both are orthonormal bases. Give, in the outer's terms, one of what it adds to the inner."""
    return np.linalg.svd(outer.T @ inner)[0][:, inner.shape[1] :]
