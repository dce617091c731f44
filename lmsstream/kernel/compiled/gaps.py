"""Each row's gaps as bits, and a copy of rows without their gaps."""

import math

from lmsstream.kernel.arena import PAD, Pointer
from lmsstream.kernel.compiled import simd
from lmsstream.kernel.compiled.jit import inner
from lmsstream.kernel.compiled.simd import LANES, advance, load

_AHEAD = 256  # numbers that are asked for before they are needed
_ROWS_AHEAD = 64


def mark_gaps(values: Pointer, length: int, width: int, words: int, marks: Pointer) -> int:
    """Set a bit in `marks` (length, words) for each number that is not finite.

    Say whether any of those is infinite. The table is searched as one long row.
    """
    size = length * width
    found = 0
    for first in range(0, size - size % 64, 64):
        bits = 0
        for k in range(0, 64, LANES):
            simd.prefetch(values, first + k + _AHEAD)
            bits |= simd.not_finite(load(values, first + k)) << k
        while bits:
            place = first + simd.lowest_bit(bits)
            bits &= bits - 1
            found |= _mark(values, place, width, words, marks)
    for place in range(size - size % 64, size):
        if not math.isfinite(values[place]):
            found |= _mark(values, place, width, words, marks)
    return found


@inner
def _mark(values: Pointer, place: int, width: int, words: int, marks: Pointer) -> int:
    row, column = divmod(place, width)
    marks[row * words + (column >> 6)] |= 1 << (column & 63)
    return int(math.isinf(values[place]))


def fill_gaps(
    values: Pointer, width: int, rows: Pointer, count: int, filled: Pointer, ends: Pointer
) -> int:
    """Copy the listed rows with zeros for NaN. Widen `ends` (2, width) by their other values."""
    for k in range(count):
        ahead = rows[min(k + _ROWS_AHEAD, count - 1)] * width
        for j in range(0, width + PAD - 1, PAD):
            simd.prefetch(values, ahead + min(j, width - 1))
        row, copy = advance(values, rows[k] * width), advance(filled, k * width)
        for j in range(width):
            value, low, high = row[j], ends[j], ends[width + j]
            copy[j] = value if value == value else 0.0
            ends[j] = value if value < low else low
            ends[width + j] = value if value > high else high
    return 0
