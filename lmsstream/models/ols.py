"""Ordinary least squares and its table. With weights it is statsmodels' WLS.

Every kind of standard error is one sandwich. In a basis where the design is orthonormal, the
estimates' covariance is that of some `scores`: σ times the identity, each row's residual times its
place in that basis, or each group's sum of those.
"""

import functools
import math
from typing import Any

import numpy as np
from scipy import special

from lmsstream.arrays import Floats
from lmsstream.kernel.factor import column_norms
from lmsstream.models.clusters import Clusters
from lmsstream.models.least_squares import Solver, norm
from lmsstream.models.problem import Problem

_LEVEL = 0.95


class Ols:
    def __init__(self, problem: Problem) -> None:
        self.problem, matrix = problem, problem.matrix
        self.solver = Solver.of(matrix[:, :-1])
        self.slopes = self.solver.solve(matrix[:, -1])
        self.rank = self.solver.rank + problem.n_intercepts
        self.freedom = problem.n_rows - self.rank
        left = self.solver.left
        self.effects = left.T @ matrix[:, -1]
        self.residual = norm(matrix[:, -1] - left @ self.effects) if self.freedom > 0 else 0.0

    def scores(self, deviations: Floats, residuals: Floats) -> Floats:
        """Of single rows, given as deviations from their intercept's mean."""
        constant = np.full((len(deviations), 1), self.problem.total.weight**-0.5)
        return np.hstack([constant, deviations[:, :-1] @ self.solver.whitener]) * residuals[:, None]

    def table(
        self, log_weight: float, scores: Floats | None = None, clusters: Clusters | None = None
    ) -> dict[str, Any]:
        """The errors are classical, or HC1 from the rows' `scores`, or from the `clusters`."""
        problem, n = self.problem, self.problem.n_rows
        sigma = self.residual / math.sqrt(self.freedom) if self.freedom > 0 else math.nan
        kind, freedom = "classical" if scores is None else "HC1", self.freedom
        if clusters:
            kind, freedom, scores = "clustered", clusters.freedom, clusters.scores
        constant = problem.total.mean[-1] - problem.total.mean[:-1] @ self.slopes
        errors = self._errors(sigma, scores)
        has_joint_test = not clusters or (clusters.freedom > 0 and not clusters.blind.size)
        if clusters:
            errors[~clusters.can_judge(self._loadings)] = np.nan
        table: dict[str, Any] = {
            "rank": self.rank,
            "df_residual": self.freedom,
            "errors": kind,
            "df_tests": freedom,
        }
        for key, (*values, last) in _inference(
            np.append(self.slopes, constant), errors, freedom
        ).items():
            table[f"{key}s"], table[f"intercept_{key}"] = (
                dict(zip(problem.terms, values, strict=True)),
                last,
            )
        with np.errstate(divide="ignore"):
            likelihood = (
                -n * np.log(self.residual)
                - n / 2 * (1 + math.log(2 * math.pi / n))
                + log_weight / 2
            )
        return (
            table
            | self._joint_test(sigma if has_joint_test else math.nan, scores, freedom)
            | {
                "residual_std_error": sigma,
                "log_likelihood": likelihood,
                "aic": 2 * self.rank - 2 * likelihood,
                "bic": math.log(n) * self.rank - 2 * likelihood,
                "condition_number": self._condition(),
                "scaled_condition_number": self.solver.condition,
                "dependencies": self._dependencies(),
            }
        )

    def _errors(self, sigma: float, scores: Floats | None) -> Floats:
        """Of the slopes and then the intercept; NaN where undetermined."""
        solver, total = self.solver, self.problem.total
        loadings = self._loadings
        errors = column_norms(loadings * sigma if scores is None else scores @ loadings)
        single = self.problem.intercept and not self.problem.fixed_effects
        tied = solver.null.size and solver.involves_constant(total.mean[:-1], total.weight).any()
        return np.where(
            np.append(solver.determined, single and not tied) & (self.freedom > 0), errors, np.nan
        )

    @functools.cached_property
    def _loadings(self) -> Floats:
        """From the orthonormal basis, the constant first, to the slopes and the intercept."""
        total, whitener = self.problem.total, self.solver.whitener
        loadings = np.zeros((self.solver.rank + 1, len(whitener) + 1))
        loadings[1:, :-1], loadings[1:, -1] = whitener.T, -total.mean[:-1] @ whitener
        loadings[0, -1] = total.weight**-0.5
        return loadings

    def _joint_test(self, sigma: float, scores: Floats | None, freedom: int) -> dict[str, float]:
        """That every slope is zero: Wald's form, which with classical errors is the usual F."""
        count, statistic = self.solver.rank, math.nan
        if self.problem.has_constant and not self.problem.intercept:
            count, first = count - 1, self.solver.left[0]
            if count > 0 and sigma > 0 and scores is None:
                statistic = (
                    norm(self.effects - first * (first @ self.effects)) / sigma
                ) ** 2 / count
        elif count and sigma > 0 and scores is None:
            statistic = (norm(self.effects) / sigma) ** 2 / count
        elif (
            count
            and sigma > 0
            and scores is not None
            and (spread := Solver.of(scores[:, 1:])).rank == count
        ):
            statistic = norm(self.effects @ spread.whitener) ** 2 / count
        return {"f_statistic": statistic, "f_p_value": special.fdtrc(count, freedom, statistic)}

    def _condition(self) -> float | None:
        """Of the unscaled design with its column of ones, as statsmodels has it."""
        problem = self.problem
        if self.solver.null.size or not self.solver.rank:
            return None
        design, inverse = problem.matrix[:, :-1], self.solver.whitener
        if problem.intercept and not problem.fixed_effects:
            uncentred = problem.total.uncentred()
            uncentred[:, -1], uncentred[0, -1] = 0.0, math.sqrt(problem.total.weight)
            design, inverse = uncentred, self._loadings
        return math.prod(float(np.linalg.svdvals(matrix)[0]) for matrix in (design, inverse))

    def _dependencies(self) -> list[dict[str, Any]]:
        problem, solver = self.problem, self.solver
        if not solver.null.size:
            return []
        constant = [
            solver.involves_constant(f.mean[:-1], problem.total.weight)
            for f in problem.by_intercept.values()
        ]
        return [
            {
                "columns": [problem.terms[j] for j in np.flatnonzero(vector)],
                "intercept": problem.intercept and bool(flag),
            }
            for vector, flag in zip(solver.null.T, np.any(constant, axis=0), strict=True)
        ]


def _inference(estimates: Floats, errors: Floats, freedom: int) -> dict[str, list[Any]]:
    with np.errstate(divide="ignore", invalid="ignore"):
        ratios = estimates / errors
    reach = special.stdtrit(freedom, (1 + _LEVEL) / 2) * errors
    ends = zip((estimates - reach).tolist(), (estimates + reach).tolist(), strict=True)
    return {
        "std_error": errors.tolist(),
        "t_value": ratios.tolist(),
        "p_value": (2 * special.stdtr(freedom, -np.abs(ratios))).tolist(),
        "confidence_interval": [[low, high] if low <= high else None for low, high in ends],
    }
