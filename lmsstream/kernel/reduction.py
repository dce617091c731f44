"""Weighted rows to a few of them with the same moments: the choice of method.

Machine code is loaded at its first call, so a small table pays for none.
"""

import numpy as np

from lmsstream.arrays import Ints
from lmsstream.kernel.blas import single_thread
from lmsstream.kernel.booster import boost
from lmsstream.kernel.bounds import Bounds
from lmsstream.kernel.cholesky import factor_of
from lmsstream.kernel.factor import Factor
from lmsstream.kernel.quartic import keep_fourth_moments
from lmsstream.kernel.reweighting import reweight
from lmsstream.kernel.selection import Selection, edges_of
from lmsstream.kernel.sizes import MAX_BOOSTED_WIDTH, node_size


def reduce_segments(
    rows: Selection, edges: Ints, degree: int, limit: int, bounds: Bounds | None = None
) -> tuple[Selection, Ints]:
    """Keep at most `limit` rows of each segment between two `edges`, with the same moments.

    The result is the kept rows and their edges. `bounds` takes in all the rows. NaN or infinity,
    which the pass finds at no cost, raises `NotFiniteError`.
    """
    sizes = np.diff(edges)
    is_long = sizes > limit
    if not is_long.any():
        _pass_over(rows, bounds)
        return rows, edges
    if is_long.all():
        return _reduce_long(rows, edges, degree, limit, bounds)
    in_long = np.repeat(is_long, sizes)
    short = rows.where(~in_long)
    _pass_over(short, bounds)
    long = rows.where(in_long)
    long, long_edges = _reduce_long(long, edges_of(sizes[is_long]), degree, limit, bounds)
    sizes[is_long] = np.diff(long_edges)
    in_long = np.repeat(is_long, sizes)
    index, weights = np.empty(len(in_long), np.int64), np.empty(len(in_long))
    index[in_long], weights[in_long] = long.explicit()
    index[~in_long], weights[~in_long] = short.explicit()
    return Selection(rows.table, index, weights), edges_of(sizes)


def quick_factor(rows: Selection, bounds: Bounds | None = None) -> Factor:
    """Factor the rows. Where they are narrow and many, a few that stand for them come sooner."""
    if not (0 < rows.width <= MAX_BOOSTED_WIDTH and rows.size > max(20 * rows.width**3, 20_000)):
        return factor_of(rows, bounds)
    limit = node_size(rows.width, 2, 1)
    return Factor.of(reduce_segments(rows, edges_of([rows.size]), 2, limit, bounds)[0])


@single_thread()
def _pass_over(rows: Selection, bounds: Bounds | None) -> None:
    rows.require_finite()
    if bounds:
        bounds.include(rows)


def _reduce_long(
    rows: Selection, edges: Ints, degree: int, limit: int, bounds: Bounds | None
) -> tuple[Selection, Ints]:
    if degree == 2 and rows.width <= MAX_BOOSTED_WIDTH:
        if len(edges) > 2 and rows.chosen is None:
            rows = rows._replace(chosen=np.arange(rows.size))
        return boost(rows, edges, limit, bounds)
    with single_thread():  # the booster alone needs no BLAS
        kept = [
            keep_fourth_moments(own, limit, _keep_second_moments)
            if degree == 4
            else _keep_second_moments(own, limit, bounds)
            for own in rows.segments(edges)
        ]
    if bounds and degree == 4:
        bounds.include(rows)
    index, weights = map(np.concatenate, zip(*(own.explicit() for own in kept), strict=True))
    return Selection(rows.table, index, weights), edges_of([own.size for own in kept])


def _keep_second_moments(rows: Selection, limit: int, bounds: Bounds | None = None) -> Selection:
    if rows.size > limit and rows.width > MAX_BOOSTED_WIDTH:
        rows = reweight(rows, limit, bounds)
    if rows.size <= limit:
        return rows
    return boost(rows, edges_of([rows.size]), limit)[0]
