"""Finding the nearest non-negative weights under which some points have given second moments.

They are `w·max(0, 1 + z'Λz)` for some symmetric Λ, which minimises a convex, piecewise quadratic
function. Newton's method finds it, and conjugate gradients take its steps with two thin matrix
products each, so no m × m matrix appears.
"""

from collections.abc import Callable

import numpy as np

from lmsstream.arrays import Floats
from lmsstream.kernel.arena import Arena, padded
from lmsstream.kernel.layouts import TILE, Pool
from lmsstream.kernel.native import INTS, Kernel

_hessian_times = Kernel("hessian.hessian_times", INTS)
_GRADIENT_STEPS = 200  # to one Newton step
_STALLS = 3  # Newton steps that may fail to halve the error, before the points are given up


def match_moments(points: Floats, target: Floats, tolerance: float, budget: int) -> Floats | None:
    """Find f ≥ 0 (n,) with `Σ f·p·p' = target` (r, r) for the `points` (n, r), or give None.

    The `budget` counts products with the Hessian.
    """
    count, rank = points.shape
    hessian = _Hessian(count, rank)
    masses, directions = np.einsum("ij,ij->i", points, points), hessian.directions
    np.divide(points, np.maximum(np.sqrt(masses), 1e-100)[:, None], out=directions)
    precondition = _preconditioner(moments(directions**2, masses))
    levels = np.ones(len(masses))
    least, stalls = np.inf, 0
    while True:
        factors = np.maximum(levels, 0.0)
        residual = target - moments(directions, masses * factors)
        error = float(np.linalg.norm(residual))
        if error <= tolerance / 8:
            return factors
        stalls += not error < least / 2
        if budget <= 0 or stalls > _STALLS or not np.isfinite(error):
            return None
        least = min(least, error)
        accuracy = min(0.05, max(error / 10, tolerance / (20 * error)))
        hessian.masses[:] = masses * (levels > 0)
        step, spent = _newton_step(hessian, precondition, residual / error, accuracy)
        step *= error
        budget -= spent + 4  # the residual and the line search
        change = np.einsum("ij,ij->i", directions @ step, directions)
        levels += change * _step_length(masses, levels, change, float(np.vdot(residual, step)))


def moments(points: Floats, masses: Floats) -> Floats:
    """Give `Σ mass·p·p'`, for masses that are not negative."""
    weighted = points * np.sqrt(masses)[:, None]
    return weighted.T @ weighted


class _Hessian:
    """Its arrays are views of the kernel's, without their padding."""

    def __init__(self, count: int, rank: int) -> None:
        stride = padded(rank)
        pool = self._pool = Arena(Pool(rank, stride, -(-count // TILE)), zeroed=True)
        self.masses = pool["masses"][:count]
        self.directions = pool["directions"].reshape(-1, stride)[:count, :rank]
        self._upper = pool["upper"].reshape(stride, stride)[:rank, :rank]
        self._image = pool["image"].reshape(stride, stride)[:rank, :rank]
        self._is_lower = np.tri(rank, dtype=bool)
        self._doubled = 2 * self._is_lower.T - np.eye(rank)

    def times(self, symmetric: Floats) -> Floats:
        np.multiply(symmetric, self._doubled, out=self._upper)
        _hessian_times(self._pool.table)
        return np.where(self._is_lower, self._image, self._image.T)


def _preconditioner(fourths: Floats) -> Callable[[Floats], Floats]:
    """Invert the Hessian roughly, from `fourths`, which is `Σ mass·pᵢ²·pⱼ²`.

    The products of two axes are nearly uncorrelated, so each is divided by its own size. The
    squares are all positive, and far from it, so they are solved for together.
    """
    inverse = np.divide(0.5, fourths, out=np.zeros_like(fourths), where=fourths > 1e-30)
    scales = np.sqrt(np.outer(inverse.diagonal(), inverse.diagonal())) * 2
    squares = np.linalg.inv(fourths * scales + 1e-3 * np.eye(len(fourths))) * scales

    def precondition(residual: Floats) -> Floats:
        result = residual * inverse
        np.fill_diagonal(result, squares @ residual.diagonal())
        return result

    return precondition


def _newton_step(
    hessian: _Hessian, precondition: Callable[[Floats], Floats], residual: Floats, accuracy: float
) -> tuple[Floats, int]:
    """Solve for the step by conjugate gradients, and count their steps."""
    step = np.zeros_like(residual)
    search = np.zeros_like(residual)
    previous = 1.0
    spent = 0
    while spent < _GRADIENT_STEPS:
        spent += 1
        preconditioned = precondition(residual)
        current = float(np.vdot(residual, preconditioned))
        search = preconditioned + search * (current / previous)
        image = hessian.times(search)
        curvature = float(np.vdot(search, image))
        if not curvature > 0.0:
            break
        step += search * (current / curvature)
        residual = residual - image * (current / curvature)
        previous = current
        if np.linalg.norm(residual) <= accuracy:
            break
    return step, spent


def _step_length(masses: Floats, levels: Floats, change: Floats, descent: float) -> float:
    """Halve the step while it goes far past the minimum along its line."""
    length = 1.0
    factors = np.maximum(levels, 0.0)
    for _ in range(20):
        moved = np.maximum(levels + length * change, 0.0) - factors
        if np.vdot(masses * change, moved) <= 1.8 * descent:
            break
        length /= 2
    return length
