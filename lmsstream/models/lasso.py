"""Lasso and elastic net by an active-set method, which ends at the optimum and not near it.

The objective is scikit-learn's: `‖y - Xβ‖² / 2n + α·r·‖β‖₁ + α(1 - r)‖β‖² / 2`. With the signs of
the nonzero slopes fixed it is a least-squares problem. So: solve that, stop short where a slope
would change sign and drop it, then admit the column that most violates the optimality conditions.
"""

import numpy as np
from scipy.linalg import qr, qr_delete, solve_triangular

from lmsstream.arrays import Floats
from lmsstream.errors import NumericalError
from lmsstream.kernel.factor import DEPENDENT, column_norms
from lmsstream.models.least_squares import norm
from lmsstream.models.ridge import PATH_LENGTH, ridge_path

_ROUNDING = 50 * float(np.finfo(float).eps)
_STEPS_PER_COLUMN = 100


def lasso_grid(features: Floats, target: Floats, weight: float, l1_ratio: float) -> Floats:
    """Give scikit-learn's alphas: from the least that leaves no slope to a thousandth of it."""
    largest = np.abs(features.T @ target).max(initial=0.0) / (weight * l1_ratio)
    return np.geomspace(largest, largest / 1000, PATH_LENGTH) if largest > 0 else np.ones(1)


def lasso_path(
    features: Floats, target: Floats, weight: float, l1_ratio: float, alphas: Floats
) -> tuple[Floats, Floats]:
    """Give slopes (alphas, k) and degrees of freedom (alphas,). Descending alphas are quickest."""
    slopes, freedom = np.zeros((len(alphas), features.shape[1])), np.zeros(len(alphas))
    size = norm(target) or 1.0
    norms = column_norms(features)
    start = np.zeros(features.shape[1])
    state = None
    for k, alpha in enumerate(alphas):
        l1, l2 = weight * alpha * l1_ratio, weight * alpha * (1 - l1_ratio)
        if not l1:
            line, spent = ridge_path(features, target[:, None], np.array([[l2]]))
            slopes[k] = line.ravel()
            freedom[k] = spent.item()
            continue
        scales = np.hypot(norms, np.sqrt(l2))
        scales[scales == 0] = 1.0
        if state is None or l2:
            design = np.vstack([features, np.sqrt(l2) * np.eye(len(norms))]) if l2 else features
            padded = np.pad(target / size, (0, len(design) - len(target)))
            state = _ActiveSet(design / scales, padded, start * scales / size)
        start = slopes[k] = state.minimise(l1 / size / scales) * size / scales
        freedom[k] = (state.basis[: len(features)] ** 2).sum() if l2 else len(state.active)
    return slopes, freedom


class _ActiveSet:
    """Columns of unit length, and the QR factors of those with a nonzero slope."""

    def __init__(self, design: Floats, target: Floats, slopes: Floats) -> None:
        self._design = design
        self._target = target
        self._slopes = slopes
        self.active = np.flatnonzero(slopes).tolist()
        self._signs = np.sign(slopes)
        self.basis, self._upper = qr(design[:, self.active], mode="economic")

    def minimise(self, penalties: Floats) -> Floats:
        for _ in range(_STEPS_PER_COLUMN * (len(penalties) + 1)):
            pull = self._solve((penalties * self._signs)[self.active], "T")
            fitted = self.basis.T @ self._target - pull
            if self._move(self._solve(fitted) - self._slopes[self.active], 1.0) < 1.0:
                continue
            gradient = self._design.T @ (self._target - self.basis @ fitted)
            excess = np.abs(gradient) - penalties * (1 + 1e-12)
            excess[self.active] = 0.0
            if excess.max(initial=0.0) <= _ROUNDING * (1 + np.abs(self._slopes).sum()):
                return self._slopes
            self._admit(int(excess.argmax()), float(np.sign(gradient[excess.argmax()])))
        raise NumericalError("The lasso did not converge. Try `standardize=True`.")

    def _solve(self, vector: Floats, trans: str = "N") -> Floats:
        return np.asarray(solve_triangular(self._upper, vector, trans, check_finite=False))

    def _move(self, direction: Floats, most: float) -> float:
        """Step the active slopes; stop where one reaches zero, and drop it. Give the length."""
        shrinking = np.flatnonzero(direction * self._signs[self.active] < 0)
        reaches = np.abs(self._slopes[self.active][shrinking] / direction[shrinking])
        length = float(reaches.min(initial=most))
        if not np.isfinite(length):
            raise NumericalError("The lasso met columns that rounding cannot tell apart.")
        self._slopes[self.active] += length * direction
        if length < most:
            place = int(shrinking[reaches.argmin()])
            self._slopes[self.active.pop(place)] = 0.0
            basis, upper = qr_delete(self.basis, self._upper, place, 1, "col", check_finite=False)
            self.basis, self._upper = basis[:, : len(self.active)], upper[: len(self.active)]
        return length

    def _admit(self, column: int, sign: float) -> None:
        while True:
            shares = self.basis.T @ self._design[:, column]
            rest = self._design[:, column] - self.basis @ shares
            again = self.basis.T @ rest
            shares, rest = shares + again, rest - self.basis @ again
            if (length := float(np.linalg.norm(rest))) > DEPENDENT:
                break
            # The active columns add up to it, at a higher penalty: it takes the place of one.
            self._slopes[column] += sign * self._move(-sign * self._solve(shares), np.inf)
        self.basis = np.column_stack([self.basis, rest / length])
        self._upper = np.pad(self._upper, (0, 1))
        self._upper[:, -1] = np.append(shares, length)
        self.active.append(column)
        self._signs[column] = sign
