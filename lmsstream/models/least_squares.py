"""Least squares by the SVD of scaled columns, with minimum norm where the rank is deficient."""

import math
from dataclasses import dataclass

import numpy as np

from lmsstream.arrays import Floats, Mask
from lmsstream.kernel.factor import DEPENDENT, column_norms

_EPS = float(np.finfo(float).eps)


@dataclass(frozen=True)
class Solver:
    left: Floats  # an orthonormal basis of the columns
    whitener: Floats  # `features @ whitener` is `left`
    reduced: Floats  # `left.T @ features`
    null: Floats  # a column for each dependency, sparse, in the features' own units
    scales: Floats
    condition: float | None  # of the scaled columns, the dependencies aside
    noise: float  # what rounding may put in a scaled null vector

    @classmethod
    def of(cls, features: Floats) -> "Solver":
        norms = column_norms(features)
        scales = np.where(norms > 0, norms, 1.0)
        left, singular, right = np.linalg.svd(
            features / scales, full_matrices=len(features) < len(scales)
        )
        rank = int((singular > DEPENDENT * singular.max(initial=0.0)).sum())
        condition = float(singular[0] / singular[rank - 1]) if rank else None
        leak = float(singular[rank:].max(initial=0.0) / singular[0]) if rank else 0.0
        noise = min(100 * max(_EPS, leak) * (condition or 1.0), 1e-4)
        whitener = (right[:rank] * (norms > 0) / scales).T / singular[:rank]
        left = left[:, :rank]
        return cls(
            left,
            whitener,
            left.T @ features,
            _dependencies(right[rank:].T, scales, noise),
            scales,
            condition,
            noise,
        )

    @property
    def rank(self) -> int:
        return int(self.left.shape[1])

    @property
    def determined(self) -> Mask:
        return np.asarray(~self.null.any(axis=1))

    def solve(self, targets: Floats) -> Floats:
        slopes = self.whitener @ (self.left.T @ targets)
        if not self.null.size:
            return slopes
        # Normal equations keep unrelated dependencies apart, whose scales may differ vastly.
        return np.asarray(
            slopes - self.null @ np.linalg.solve(self.null.T @ self.null, self.null.T @ slopes)
        )

    def involves_constant(self, mean: Floats, weight: float) -> Mask:
        """For each dependency, whether it needs the intercept's column of ones."""
        sizes = (np.abs(mean) + self.scales / np.sqrt(weight) * self.reduced.any(axis=0)) @ np.abs(
            self.null
        )
        return np.asarray(np.abs(mean @ self.null) > max(self.noise, 1e-11) * sizes)


def _dependencies(basis: Floats, scales: Floats, noise: float) -> Floats:
    """The null space in echelon form, with exact zeros for the columns that take no part."""
    if not basis.size:
        return basis
    from scipy.linalg import qr

    unscaled = (
        basis * (np.linalg.norm(basis, axis=1) > noise)[:, None] * (scales.min() / scales)[:, None]
    )
    pivots = qr(unscaled.T, mode="r", pivoting=True)[1][: basis.shape[1]]
    if np.linalg.cond(basis[pivots]) > 1e-3 / noise:  # scales so far apart that noise won a pivot
        pivots = qr(basis.T, mode="r", pivoting=True)[1][: basis.shape[1]]
    echelon = np.linalg.solve(basis[pivots].T, basis.T).T
    echelon[np.abs(echelon) <= noise * np.abs(echelon).max(axis=0)] = 0.0
    echelon /= scales[:, None]
    return np.asarray((echelon / np.abs(echelon).max(axis=0))[:, np.argsort(pivots)])


def norm(vector: Floats) -> float:
    return math.hypot(*vector.tolist())
