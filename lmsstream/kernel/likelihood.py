"""The logistic or Poisson likelihood of some rows, about a point.

A point is η where the deviations are zero, and then a slope for each column but the target, which
is the last.
"""

from typing import NamedTuple

import numpy as np

from lmsstream.arrays import Floats
from lmsstream.kernel.arena import Arena
from lmsstream.kernel.deviations import Deviations
from lmsstream.kernel.layouts import TILE, Slope
from lmsstream.kernel.native import FLOATS, INT, INTS, ROWS, Kernel, processor

_add_likelihood = Kernel("likelihood.add_likelihood", *ROWS, INT, FLOATS, INT, INTS, FLOATS, FLOATS)


class Local(NamedTuple):
    scores: Floats  # (n,): each weight times y - μ
    curvatures: Floats  # (n,): each weight times dμ/dη
    gradient: Floats  # (1 + k,)
    misfit: float  # half the deviance, less a constant for a logistic target that is a share
    pearson: float
    moves: Floats  # (directions, 2): the most that each moves any η, and any to its row's loss


def likelihood_at(
    points: Floats, deviations: Deviations, weights: Floats | None, is_poisson: bool
) -> Local:
    """The first of the `points` (any, 1 + k) is the point, and the others are directions."""
    count, terms, lanes = len(deviations), len(deviations.columns) - 1, processor().lanes
    room = Arena(Slope(terms, len(points) - 1), zeroed=True)
    room["columns"].view(np.int64)[:] = np.arange(deviations.rows.width)[deviations.columns]
    room["origin"][:], room["remainder"][:] = deviations.origin[:-1], deviations.remainder[:-1]
    room["points"][:] = points.ravel()
    logs = finite_log(deviations.last()) if is_poisson else np.empty(0)
    scores, curvatures = np.empty((2, -(-count // TILE) * TILE))
    rows = deviations.rows._replace(weights=weights).for_kernel()
    _add_likelihood(*rows, count, logs, is_poisson, room.table, scores, curvatures)

    def by_lane(name: str, length: int) -> Floats:
        return room[name][: length * lanes].reshape(length, lanes)

    return Local(
        scores[:count],
        curvatures[:count],
        by_lane("gradient", 1 + terms).sum(axis=1),
        float(by_lane("misfit", 1).sum()),
        float(by_lane("pearson", 1).sum()),
        by_lane("moves", 2 * len(points) - 2).max(axis=1).reshape(-1, 2),
    )


def finite_log(y: Floats) -> Floats:
    """It is finite at zero too, where it is multiplied by that."""
    return np.log(np.maximum(y, 1e-300))
