"""Walks over the pairs of levels. A pair's key has a level's place in each of its halves."""

from lmsstream.kernel.arena import PAD, Pointer
from lmsstream.kernel.compiled import simd
from lmsstream.kernel.compiled.jit import inner
from lmsstream.kernel.compiled.simd import LANES, fma, load, splat, store

_LOW = 0xFFFFFFFF
_AHEAD = 16


def multiply_pairs(
    keys: Pointer, weights: Pointer, count: int, transposes: int, given: Pointer, product: Pointer
) -> int:
    """Add C·given, or Cᵀ·given, to `product`. Both have `PAD` columns."""
    for k in range(count):
        target, source = keys[k] >> 32, keys[k] & _LOW
        if transposes:
            target, source = source, target
        for j in range(0, PAD, LANES):
            term, place = load(given, PAD * source + j), PAD * target + j
            store(product, place, fma(splat(weights[k]), term, load(product, place)))
    return 0


def multiply_within(
    keys: Pointer, weights: Pointer, count: int, inverses: Pointer, given: Pointer, product: Pointer
) -> int:
    """Add to each second level its weighted excess over the mean of each first one that it meets.

    The pairs are in the order of their first levels, and `inverses` are of those levels' weights.
    """
    start = 0
    while start < count:
        level, end = keys[start] >> 32, start
        while end < count and keys[end] >> 32 == level:
            ahead = PAD * (keys[min(end + _AHEAD, count - 1)] & _LOW)
            simd.prefetch(given, ahead)
            simd.prefetch(product, ahead)
            end += 1
        for j in range(0, PAD, LANES):
            total = splat(0.0)
            for k in range(start, end):
                total = fma(splat(weights[k]), load(given, PAD * (keys[k] & _LOW) + j), total)
            less_mean = simd.multiply(total, splat(-inverses[level]))
            for k in range(start, end):
                place = PAD * (keys[k] & _LOW) + j
                excess = simd.add(load(given, place), less_mean)
                store(product, place, fma(splat(weights[k]), excess, load(product, place)))
        start = end
    return 0


def connect(
    keys: Pointer, weights: Pointer, count: int, offset: int, size: int, leaders: Pointer
) -> int:
    """Give each level the first one of its connected set. Second levels start at `offset`."""
    for level in range(size):
        leaders[level] = level
    for k in range(count):
        if weights[k] > 0:
            one, other = (
                _leader(leaders, keys[k] >> 32),
                _leader(leaders, offset + (keys[k] & _LOW)),
            )
            leaders[max(one, other)] = min(one, other)
    for level in range(size):
        leaders[level] = leaders[leaders[level]]
    return 0


@inner
def _leader(leaders: Pointer, level: int) -> int:
    while leaders[level] != level:
        leaders[level] = leaders[leaders[level]]
        level = leaders[level]
    return level


def peel(
    size: int, factors: int, width: int, partners: Pointer, totals: Pointer, peeled: Pointer
) -> int:
    """Take away the row of each level that has only one, until none has. Count those rows.

    A level's `totals` (size, width) end with its count of rows. Its `partners` (size, factors) are
    the sums of its rows' levels, so where one row is left they name that row's. A level whose row
    is taken keeps both as they were then, and is listed in `peeled` (size + 1,).
    """
    count = 0
    for level in range(size):
        peeled[count] = level
        count += totals[(level + 1) * width - 1] == 1
    done = 0
    for place in range(size):
        level = peeled[place]
        # Its row may have gone with another of its levels.
        if place < count and totals[(level + 1) * width - 1] == 1:
            peeled[done] = level
            done += 1
            for f in range(factors):
                other = partners[level * factors + f]
                if other != level:
                    _subtract(totals, width, level, other)
                    _subtract(partners, factors, level, other)
                    peeled[count] = other
                    count += totals[(other + 1) * width - 1] == 1
    return done


@inner
def _subtract(table: Pointer, width: int, row: int, from_row: int) -> None:
    for j in range(width):
        table[from_row * width + j] -= table[row * width + j]
