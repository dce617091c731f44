"""Finding the numbers that are not finite, at the speed of reading them."""

import numpy as np

from lmsstream.arrays import Floats, Ints
from lmsstream.kernel.native import FEW_ROWS, FLOATS, INT, INTS, Kernel

_mark_gaps = Kernel("gaps.mark_gaps", FLOATS, INT, INT, INT, INTS)
_fill_gaps = Kernel("gaps.fill_gaps", FLOATS, INT, INTS, INT, FLOATS, FLOATS)


def mark_gaps(values: Floats, marks: Ints) -> bool:
    """Set bit j of a row of `marks` (n, words), all zeros, where its value j is not finite.

    Say whether any of the `values` (n, d) is infinite.
    """
    if len(marks) != len(values) or 64 * marks.shape[1] < values.shape[1]:
        raise ValueError("the marks do not fit the values")
    if len(values) >= FEW_ROWS:
        return bool(_mark_gaps(values, *values.shape, marks.shape[1], marks))
    packed = np.packbits(~np.isfinite(values), axis=1, bitorder="little")
    marks.view(np.uint8)[:, : packed.shape[1]] = packed
    return bool(np.isinf(values).any())


def filled_rows(values: Floats, rows: Ints) -> tuple[Floats, Floats, Floats]:
    """Copy the ascending `rows` with zeros for NaN, and give the bounds (d,) of their values."""
    if len(rows) < FEW_ROWS or not values.size:
        own = values[rows]
        low, high = np.fmin.reduce(own, initial=np.inf), np.fmax.reduce(own, initial=-np.inf)
        return np.where(np.isnan(own), 0.0, own), low, high
    if rows[0] < 0 or rows[-1] >= len(values):
        raise ValueError("a row is out of range")
    width = values.shape[1]
    filled, ends = np.empty((len(rows), width)), np.repeat([[np.inf], [-np.inf]], width, axis=1)
    _fill_gaps(values, width, rows, len(rows), filled, ends)
    return filled, ends[0], ends[1]
