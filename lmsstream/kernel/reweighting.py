"""Thinning a wide table without elimination: sample rows by leverage, then correct their weights.

A sample of several times m rows nearly has the table's moments. The nearest non-negative weights
that have them exactly are `w·max(0, 1 + z'Λz)` for some symmetric Λ, which minimises a convex,
piecewise quadratic function. Newton's method finds it, and conjugate gradients take its steps with
two thin matrix products each, so no m × m matrix appears. Where the sample cannot match the
moments, the rows come back untouched, for the booster.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from lmsstream.arrays import Floats, Ints
from lmsstream.kernel.bounds import Bounds
from lmsstream.kernel.selection import Selection
from lmsstream.kernel.sizes import coreset_size
from lmsstream.kernel.survey import survey
from lmsstream.kernel.transforms import tolerance_for

Real = NDArray[Any]  # float32 or float64

_GRADIENT_STEPS = 50  # to one Newton step
_NOISE = 4e-16  # a variance, after the transform, that is a spread of 6e-15 of a column's own
_CACHED_ROWS = 1024


def reweight(rows: Selection, limit: int, bounds: Bounds | None) -> Selection:
    """Give fewer rows with the same moments, though perhaps more than `limit`.

    A budget counts products with the Hessian, of about 8·m flops in float32 for each row of the
    pool. With a pool of 4m to 8m rows, m/4 products are 8m³ to 16m³ flops, and an elimination is
    about 4m³ in float64. So a try that fails costs no more than a few levels of the booster would.
    The second try has three times the pool and a third of the products; 100 more let a small m
    converge.
    """
    size = coreset_size(rows.width)
    least = min(max(limit, 4 * size), 8 * size) * 19 // 20
    if rows.size < 1.25 * least or (surveyed := survey(rows, bounds)) is None:
        if bounds:
            bounds.include(rows)
        return rows
    index, weights = rows.explicit()
    axes, weak = _strong_axes(surveyed.gram)
    target = axes.T @ surveyed.gram @ axes
    target = (target + target.T) / 2
    for pool, budget in ((least, 100 + size // 4), (3 * least, 100 + size // 12)):
        if rows.size < 1.25 * pool:
            break
        places, chances = _sample(surveyed.leverage, pool)
        drawn = weights[places] / chances
        points = surveyed.whiten(rows.rows(places), drawn)
        factors = _match_moments(points @ axes, target, tolerance_for(rows.width), budget)
        if factors is not None and _is_exact(points, factors, surveyed.gram, weak):
            matched = drawn * factors
            return Selection(rows.table, index[places[matched > 0]], matched[matched > 0])
    return rows


def _strong_axes(gram: Floats) -> tuple[Floats, Floats]:
    """Give axes (dims, r) that finish the whitening, and those (dims, dims - r) of rounding."""
    sizes = np.sqrt(np.maximum(gram.diagonal(), _NOISE))
    variances, vectors = np.linalg.eigh(gram / np.outer(sizes, sizes))
    vectors /= sizes[:, None]
    strong = variances > np.maximum(_NOISE * (vectors**2).sum(axis=0), 1e-14)
    axes = vectors[:, strong] / np.sqrt(variances[strong])
    weak = np.linalg.qr(vectors[:, ~strong]).Q
    return axes - weak @ (weak.T @ axes), weak


def _is_exact(points: Floats, factors: Floats, gram: Floats, weak: Floats) -> bool:
    """The check uses the survey's own basis, so that it does not lean on the solver's axes."""
    strong = np.eye(len(gram)) - weak @ weak.T
    error = strong @ (_moments(points, factors) - gram) @ strong
    quiet = (factors @ (points @ weak) ** 2 <= 4 * _NOISE).all()
    return bool(quiet and np.linalg.norm(error) <= tolerance_for(len(gram) - 1))


def _sample(leverage: Floats, pool: int) -> tuple[Ints, Floats]:
    """Draw about `pool` places, by chances in proportion to leverage; give both."""
    chances = leverage * (pool / leverage.sum())
    for _ in range(8):
        sure = chances >= 1.0
        rest = chances.sum(where=~sure)
        spare = pool - np.count_nonzero(sure)
        if rest >= 0.97 * spare or rest == 0.0:
            break
        chances = np.minimum(chances, 1.0) * (spare / rest)
    places = np.flatnonzero(np.random.default_rng(0).random(len(chances)) < chances)
    return places, np.minimum(chances[places], 1.0)


def _match_moments(points: Floats, target: Floats, tolerance: float, budget: int) -> Floats | None:
    """Find f ≥ 0 (n,) with `Σ f·p·p' = target` (r, r) for the `points` (n, r), or give None."""
    norms = np.sqrt(np.einsum("ij,ij->i", points, points))
    directions = points / np.maximum(norms, 1e-100)[:, None]
    # The steps need only a few digits: the residual, which is what is checked, is in float64.
    rough = directions.astype(np.float32)
    masses = norms**2
    levels = np.ones(len(points))
    while True:
        factors = np.maximum(levels, 0.0)
        residual = target - _moments(directions, masses * factors)
        error = float(np.linalg.norm(residual))
        if error <= tolerance / 8:
            return factors
        if budget <= 0 or not np.isfinite(error):
            return None
        accuracy = min(0.05, max(error / 10, tolerance / (20 * error), 3e-5))
        active = (masses * (levels > 0)).astype(np.float32)
        step, spent = _newton_step(rough, active, residual / error, accuracy)
        step *= error
        budget -= spent + 4  # the residual and the line search, in float64
        change = _quadratic_forms(directions, step)
        levels += change * _step_length(masses, levels, change, float(np.vdot(residual, step)))


def _quadratic_forms(directions: Real, matrix: Real) -> Real:
    return np.asarray(np.einsum("ij,ij->i", directions @ matrix, directions))


def _moments(directions: Real, masses: Real) -> Real:
    return (directions * masses[:, None]).T @ directions


def _newton_step(
    directions: Real, masses: Real, residual: Floats, accuracy: float
) -> tuple[Floats, int]:
    """Solve for the step (r, r) by preconditioned conjugate gradients, and count their steps."""
    diagonal = _moments(directions**2, masses).astype(np.float64)
    diagonal *= 2.0 - np.eye(len(diagonal))
    inverse = np.divide(1.0, diagonal, out=np.zeros_like(diagonal), where=diagonal > 1e-30)
    step = np.zeros_like(residual)
    search = np.zeros_like(residual)
    previous = 1.0
    spent = 0
    while spent < _GRADIENT_STEPS:
        spent += 1
        preconditioned = residual * inverse
        current = float(np.vdot(residual, preconditioned))
        search = preconditioned + search * (current / previous)
        image = _hessian_times(directions, masses, search.astype(np.float32))
        curvature = float(np.vdot(search, image))
        if not curvature > 0.0:
            break
        step += search * (current / curvature)
        residual = residual - image * (current / curvature)
        previous = current
        if np.linalg.norm(residual) <= accuracy:
            break
    return step, spent


def _hessian_times(directions: Real, masses: Real, matrix: Real) -> Floats:
    image = np.zeros(matrix.shape)
    for start in range(0, len(masses), _CACHED_ROWS):
        tile = slice(start, start + _CACHED_ROWS)
        own = directions[tile]
        image += _moments(own, masses[tile] * _quadratic_forms(own, matrix))
    return (image + image.T) / 2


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
