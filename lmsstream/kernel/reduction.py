"""Weighted rows to a few of them with the same moments: the choice of method.

The compiled modules are imported where they are needed, so that a small table pays for none.
"""

import numpy as np

from lmsstream.arrays import Ints
from lmsstream.kernel.bounds import Bounds
from lmsstream.kernel.selection import Selection
from lmsstream.kernel.sizes import MAX_BOOSTED_WIDTH, coreset_size


def reduce_runs(
    rows: Selection, edges: Ints, degree: int, limit: int, bounds: Bounds | None = None
) -> list[Selection]:
    """`reduce_rows` for each run of the rows between two edges. `bounds` takes in the rows."""
    runs = rows.runs(edges)
    long = [k for k, run in enumerate(runs) if run.size > limit]
    if degree != 2 or rows.width > MAX_BOOSTED_WIDTH or not long:
        reduced = [reduce_rows(run, degree, limit) for run in runs]
        if bounds:
            bounds.include(rows)
        return reduced

    from lmsstream.kernel.blas import single_thread
    from lmsstream.kernel.booster import boost_runs

    sizes, together = np.diff(edges), rows
    if len(runs) > 1 and rows.chosen is None:
        together = rows._replace(chosen=np.arange(rows.size))
    if len(long) < len(runs):
        assert together.chosen is not None
        is_long = np.repeat(sizes > limit, sizes)
        short = Selection(rows.table, together.chosen[~is_long])
        short.require_finite()
        if bounds:
            bounds.include(short)
        weights = None if rows.weights is None else rows.weights[is_long]
        together = Selection(rows.table, together.chosen[is_long], weights)
    with single_thread():
        boosted = boost_runs(together, np.r_[0, sizes[long].cumsum()], limit, bounds=bounds)
    for k, kept in zip(long, boosted, strict=True):
        runs[k] = kept
    return runs


def reduce_rows(rows: Selection, degree: int = 2, limit: int | None = None) -> Selection:
    """At most `limit` of the rows, by default as few as always suffice, with the same moments.

    Raises `NotFiniteError` for NaN or infinity, which the pass finds at no cost.
    """
    limit = limit or coreset_size(rows.width, degree)
    if rows.size <= limit:
        rows.require_finite()
        return rows

    from lmsstream.kernel.blas import single_thread

    with single_thread():
        if degree == 2:
            return _second_moments(rows, limit)

        from lmsstream.kernel.quartic import keep_fourth_moments

        return keep_fourth_moments(rows, limit, _second_moments)


def _second_moments(rows: Selection, limit: int) -> Selection:
    if rows.size > limit and rows.width > MAX_BOOSTED_WIDTH:
        from lmsstream.kernel.reweighting import reweight

        rows = reweight(rows, limit)
    if rows.size <= limit:
        return rows

    from lmsstream.kernel.booster import boost

    return boost(rows, limit)
