"""Weighted rows to a few of them with the same moments: the choice of method.

The compiled modules are imported where they are needed, so that a small table pays for none.
"""

from lmsstream.kernel.selection import Selection
from lmsstream.kernel.sizes import MAX_BOOSTED_WIDTH, coreset_size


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
