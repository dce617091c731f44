"""Thinning a wide table without elimination: sample rows by leverage, then correct their weights.

A sample of several times m rows nearly has the table's moments, and `matching` finds weights that
have them exactly. Where there are none, the rows come back untouched, for the booster.
"""

import numpy as np

from lmsstream.arrays import Floats
from lmsstream.kernel.bounds import Bounds
from lmsstream.kernel.matching import match_moments, moments
from lmsstream.kernel.selection import Selection
from lmsstream.kernel.sizes import coreset_size
from lmsstream.kernel.survey import Survey, survey
from lmsstream.kernel.transforms import tolerance_for

_NOISE = 4e-16  # a variance, after the transform, that is a spread of 6e-15 of a column's own
_UNEVEN = 5  # a leverage of so many times the mean shows rare flags or long tails
_CANDIDATES = 8  # times the pool, in a first draw
_CACHED_ROWS = 2048


def reweight(rows: Selection, limit: int, bounds: Bounds | None) -> Selection:
    """Give fewer rows with the same moments, though perhaps more than `limit`.

    A budget counts products with the Hessian, of about 4·m flops for each row of the
    pool. With a pool of 4m to 8m rows, m/4 products are 4m³ to 8m³ flops, and an elimination is
    about 4m³. So a try that fails costs no more than a level or two of the booster would.
    The second try has three times the pool and a third of the products; 100 more let a small m
    converge.
    """
    size = coreset_size(rows.width)
    least = min(max(limit, 4 * size), 8 * size) * 19 // 20
    if rows.size < 1.25 * least or (surveyed := survey(rows, bounds)) is None:
        if bounds:
            bounds.include(rows)
        return rows
    axes, weak = _strong_axes(surveyed.gram)
    target = axes.T @ surveyed.gram @ axes
    target = (target + target.T) / 2
    for pool, budget in ((least, 100 + size // 4), (3 * least, 100 + size // 12)):
        if rows.size < 1.25 * pool:
            break
        drawn = _drawn(rows, surveyed, axes, pool)
        points = surveyed.whiten(drawn)
        factors = match_moments(points @ axes, target, tolerance_for(rows.width), budget)
        if factors is not None and _is_exact(points, factors, surveyed.gram, weak):
            matched = drawn.explicit()[1] * factors
            return drawn._replace(weights=matched).where(matched > 0)
    return rows


def _strong_axes(gram: Floats) -> tuple[Floats, Floats]:
    """Give axes (dims, r) that finish the whitening, and those (dims, dims - r) of rounding.

    The former are turned to lie near the columns' own. A flag or a long tail then stays on one
    axis, where the diagonal of the Hessian sees it.
    """
    sizes = np.sqrt(np.maximum(gram.diagonal(), _NOISE))
    variances, vectors = np.linalg.eigh(gram / np.outer(sizes, sizes))
    vectors /= sizes[:, None]
    strong = variances > np.maximum(_NOISE * (vectors**2).sum(axis=0), 1e-14)
    axes = vectors[:, strong] / np.sqrt(variances[strong])
    weak = np.linalg.qr(vectors[:, ~strong]).Q
    axes -= weak @ (weak.T @ axes)
    nearest = np.argsort((weak**2).sum(axis=1), kind="stable")[: axes.shape[1]]
    left, _, right = np.linalg.svd((gram @ axes)[nearest].T)
    return axes @ (left @ right), weak


def _is_exact(points: Floats, factors: Floats, gram: Floats, weak: Floats) -> bool:
    """The check uses the survey's own basis, so that it does not lean on the solver's axes."""
    strong = np.eye(len(gram)) - weak @ weak.T
    error = strong @ (moments(points, factors) - gram) @ strong
    quiet = (factors @ (points @ weak) ** 2 <= 4 * _NOISE).all()
    return bool(quiet and np.linalg.norm(error) <= tolerance_for(len(gram) - 1))


def _drawn(rows: Selection, surveyed: Survey, axes: Floats, pool: int) -> Selection:
    """Draw about `pool` rows, with weights under which they nearly stand for all."""
    importance = surveyed.leverage
    rng = np.random.default_rng(0)
    if importance.max() > _UNEVEN * importance.mean():
        rows = _sampled(rows, importance, _CANDIDATES * pool, rng)
        importance = _importance(rows, surveyed._replace(whitener=surveyed.whitener @ axes))
    return _sampled(rows, importance, pool, rng)


def _importance(rows: Selection, surveyed: Survey) -> Floats:
    """Add to each row's leverage its leverage among the products of columns.

    A row with two rare flags is then sure to be drawn, as it alone may carry their product.
    """
    edges = np.r_[0 : rows.size : _CACHED_ROWS, rows.size]
    tiles = [(surveyed.whiten(own) ** 2).astype(np.float32) for own in rows.segments(edges)]
    leverage = np.concatenate([tile.sum(axis=1, dtype=np.float64) for tile in tiles])
    products = np.sum([tile.T @ tile for tile in tiles], axis=0)
    inverse = np.divide(1, products, out=np.zeros_like(products), where=products > 1e-30)
    among = np.concatenate([np.einsum("ij,ij->i", tile @ inverse, tile) for tile in tiles])
    return np.asarray(leverage / leverage.sum() + among / among.sum(dtype=np.float64))


def _sampled(rows: Selection, importance: Floats, pool: int, rng: np.random.Generator) -> Selection:
    """Take each row by a chance in proportion to its importance, and divide its weight by that."""
    chances = importance * (pool / importance.sum())
    for _ in range(8):
        sure = chances >= 1.0
        rest = chances.sum(where=~sure)
        spare = pool - np.count_nonzero(sure)
        if rest >= 0.97 * spare or rest == 0.0:
            break
        chances = np.minimum(chances, 1.0) * (spare / rest)
    is_drawn = rng.random(len(chances)) < chances
    drawn = rows.where(is_drawn)
    return drawn._replace(weights=drawn.explicit()[1] / np.minimum(chances[is_drawn], 1.0))
