"""Least squares by the SVD of scaled columns, with minimum norm where the rank is deficient."""

import math
from dataclasses import dataclass

import numpy as np

from lmsstream.arrays import Floats, Mask
from lmsstream.kernel.factor import DEPENDENT, column_norms
from lmsstream.models.problem import Problem
from lmsstream.models.results import Dependency

_EPS = float(np.finfo(float).eps)


@dataclass(frozen=True)
class Solver:
    """The factors of some features (n, k), of rank r, to solve for any number of targets."""

    left: Floats  # (n, r): an orthonormal basis of the columns
    whitener: Floats  # (k, r): `features @ whitener` is `left`
    reduced: Floats  # (r, k): `left.T @ features`
    null: Floats  # (k, k - r): a column for each dependency, sparse, in the features' own units
    scales: Floats  # (k,)
    condition: float | None  # of the scaled columns, the dependencies aside
    noise: float  # what rounding may put in a scaled null vector

    @classmethod
    def of(cls, features: Floats) -> "Solver":
        norms = column_norms(features)
        scales = np.where(norms > 0, norms, 1.0)
        is_wide = len(features) < len(scales)
        left, singular, right = np.linalg.svd(features / scales, full_matrices=is_wide)
        rank = int((singular > DEPENDENT * singular.max(initial=0.0)).sum())
        condition = float(singular[0] / singular[rank - 1]) if rank else None
        leak = float(singular[rank:].max(initial=0.0) / singular[0]) if rank else 0.0
        noise = min(100 * max(_EPS, leak) * (condition or 1.0), 1e-4)
        whitener = (right[:rank] * (norms > 0) / scales).T / singular[:rank]
        left = left[:, :rank]
        null = _dependencies(right[rank:].T, scales, noise)
        return cls(left, whitener, left.T @ features, null, scales, condition, noise)

    @property
    def rank(self) -> int:
        return int(self.left.shape[1])

    @property
    def determined(self) -> Mask:
        return np.asarray(~self.null.any(axis=1))

    def solve(self, targets: Floats) -> Floats:
        return self.least_norm(self.whitener @ (self.left.T @ targets))

    def least_norm(self, slopes: Floats) -> Floats:
        """Give the shortest slopes with the same fit."""
        if not self.null.size:
            return slopes
        # Normal equations keep unrelated dependencies apart, whose scales may differ vastly.
        return slopes - self.null @ np.linalg.solve(self.null.T @ self.null, self.null.T @ slopes)

    def involves_constant(self, mean: Floats, weight: float) -> Mask:
        """Say for each dependency whether it needs the intercept's column of ones."""
        spreads = np.where(self.reduced.any(axis=0), self.scales / np.sqrt(weight), 0.0)
        sizes = (np.abs(mean) + spreads) @ np.abs(self.null)
        return np.asarray(np.abs(mean @ self.null) > max(self.noise, 1e-11) * sizes)


class Projection:
    """A problem's targets, all projected on its features at once."""

    def __init__(self, problem: Problem, solver: Solver | None = None) -> None:
        self.problem = problem
        self.solver = solver or Solver.of(problem.X)
        self.plain = self.solver  # of the features as they are
        self.slopes = self.solver.solve(problem.Y)  # (terms, targets)
        self.effects = self.solver.left.T @ problem.Y  # (solver's rank, targets)
        self.rank = self.solver.rank + problem.n_intercepts
        self.freedom = problem.n_rows - self.rank
        rest = column_norms(self.misses())
        self.residuals = rest if self.freedom > 0 else np.zeros(len(rest))  # each target's norm

    def misses(self) -> Floats:
        """Give the residuals (any, targets) in the rows of the problem's matrix."""
        return self.problem.Y - self.solver.left @ self.effects

    def residuals_of(self, deviations: Floats, target: int) -> Floats:
        """`deviations` (n, columns) are measured from the point that the fit passes."""
        fitted = deviations[:, : len(self.slopes)] @ self.slopes[:, target]
        return deviations[:, self.problem.first_target + target] - fitted

    def whitened(self, deviations: Floats) -> Floats:
        return deviations[:, : len(self.slopes)] @ self.solver.whitener

    def in_basis(self, deviations: Floats, constant: float) -> Floats:
        """Give those rows (n, 1 + rank) where the design is orthonormal, the `constant` first."""
        return np.column_stack([np.full(len(deviations), constant), self.whitened(deviations)])


def dependencies_of(fit: Projection) -> tuple[Dependency, ...]:
    problem, solver = fit.problem, fit.solver
    if not solver.null.size:
        return ()
    means = (factor.mean[: len(problem.terms)] for factor in problem.by_intercept.values())
    tied = np.any([solver.involves_constant(mean, problem.total.weight) for mean in means], axis=0)
    if problem.effects:  # which stand for the intercept, and may take part in any of them
        tied[:] = True
    names = (tuple(problem.terms[j] for j in np.flatnonzero(vector)) for vector in solver.null.T)
    return tuple(map(Dependency, names, (tied & problem.intercept).tolist()))


def _dependencies(basis: Floats, scales: Floats, noise: float) -> Floats:
    """Put the null space (k, k - r) in echelon form, with exact zeros for columns outside it."""
    if not basis.size:
        return basis
    from scipy.linalg import qr

    units = np.where(np.linalg.norm(basis, axis=1) > noise, scales.min() / scales, 0.0)
    unscaled = basis * units[:, None]
    pivots = qr(unscaled.T, mode="r", pivoting=True)[1][: basis.shape[1]]
    if np.linalg.cond(basis[pivots]) > 1e-3 / noise:  # scales so far apart that noise won a pivot
        pivots = qr(basis.T, mode="r", pivoting=True)[1][: basis.shape[1]]
    echelon = np.linalg.solve(basis[pivots].T, basis.T).T
    echelon[np.abs(echelon) <= noise * np.abs(echelon).max(axis=0)] = 0.0
    echelon /= scales[:, None]
    return np.asarray((echelon / np.abs(echelon).max(axis=0))[:, np.argsort(pivots)])


def norm(vector: Floats) -> float:
    return math.hypot(*vector.tolist())
