"""Ordinary least squares and its table. With weights it is statsmodels' WLS.

Every kind of standard error is one sandwich. In a basis where the design is orthonormal, the
estimates' covariance is that of some `scores`: σ times the identity, each row's residual times its
place in that basis, or each group's sum of those.
"""

import math
from typing import Any

import numpy as np
from scipy import special

from lmsstream.arrays import Floats
from lmsstream.kernel.factor import column_norms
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

    def clustered_scores(self) -> Floats:
        problem, direction, sums = self.problem, np.r_[-self.slopes, 1.0], []
        for group, factor in problem.by_group.items():
            deviations = problem.deviations(factor, group)
            scores = self.scores(deviations, deviations @ direction)
            sums.append([scores[0, 0] * math.sqrt(factor.weight), *scores[:, 1:].sum(axis=0)])
        groups = len(sums)
        return np.array(sums) * math.sqrt(
            groups / (groups - 1) * (problem.n_rows - 1) / max(self.freedom, 1)
        )

    def table(
        self, log_weight: float, kind: str = "classical", scores: Floats | None = None
    ) -> dict[str, Any]:
        problem, n = self.problem, self.problem.n_rows
        sigma = self.residual / math.sqrt(self.freedom) if self.freedom > 0 else math.nan
        freedom = len(problem.by_group) - 1 if kind == "clustered" else self.freedom
        errors, intercept_error = self._errors(sigma, scores)
        slopes = _inference(self.slopes, errors, freedom)
        table: dict[str, Any] = {
            "rank": self.rank,
            "df_residual": self.freedom,
            "errors": kind,
            "df_tests": freedom,
        }
        table |= {
            f"{key}s": dict(zip(problem.terms, values, strict=True))
            for key, values in slopes.items()
        }
        constant = problem.total.mean[-1] - problem.total.mean[:-1] @ self.slopes
        for key, values in _inference(
            np.array([constant]), np.array([intercept_error]), freedom
        ).items():
            table[f"intercept_{key}"] = values[0] if intercept_error >= 0 else None
        with np.errstate(divide="ignore"):
            likelihood = (
                -n * np.log(self.residual)
                - n / 2 * (1 + math.log(2 * math.pi / n))
                + log_weight / 2
            )
        return (
            table
            | self._joint_test(sigma, scores, freedom)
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

    def _errors(self, sigma: float, scores: Floats | None) -> tuple[Floats, float]:
        solver, total = self.solver, self.problem.total
        mean = total.mean[:-1]
        constant = np.r_[total.weight**-0.5, -mean @ solver.whitener]
        loadings = np.vstack([np.pad(solver.whitener, ((0, 0), (1, 0))), constant]).T
        errors = column_norms(loadings * sigma if scores is None else scores @ loadings)
        single = self.problem.intercept and not self.problem.fixed_effects
        known = np.r_[
            solver.determined, single and not solver.involves_constant(mean, total.weight).any()
        ]
        errors = np.where(known & (self.freedom > 0), errors, np.nan)
        return errors[:-1], float(errors[-1])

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
            root, mean = math.sqrt(problem.total.weight), problem.total.mean[:-1]
            design = np.block([[root, root * mean], [np.zeros((len(design), 1)), design]])
            inverse = np.block(
                [[1 / root, -mean @ inverse], [np.zeros((len(inverse), 1)), inverse]]
            )
        return float(np.linalg.norm(design, 2)) * float(np.linalg.norm(inverse, 2))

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
    return {
        "std_error": list(errors),
        "t_value": list(ratios),
        "p_value": list(2 * special.stdtr(freedom, -np.abs(ratios))),
        "confidence_interval": [
            [at - by, at + by] if by >= 0 else None for at, by in zip(estimates, reach, strict=True)
        ],
    }
