"""The pass over the rows: Gram matrices of `√weight · [row, 1]`, after a transform.

A transform is an invertible linear map of `[row, 1]`: a shift, a scale by powers of two and, where
the columns need it, a whitening. Rows go through it a tile at a time, so no outer product is formed
and the table is read once.
"""

import math
from typing import NamedTuple

from lmsstream.kernel.arena import PAD, Pointer
from lmsstream.kernel.compiled import products, simd
from lmsstream.kernel.compiled.jit import inner
from lmsstream.kernel.compiled.simd import LANES, advance, fma, load, multiply, splat, store
from lmsstream.kernel.compiled.vectors import clear, copy, power_of_two_under, scale_by
from lmsstream.kernel.layouts import TILE, Transform

ROWS_PER_SUM = 2048  # longer sums are compensated


class RowList(NamedTuple):
    """A weighted list of a table's rows."""

    values: Pointer
    size: int  # numbers in the table
    width: int
    index: Pointer  # type: ignore[assignment]
    listed: int  # a flag: else the list is every row in order
    weights: Pointer
    weighted: int  # a flag: else every weight is one
    weight_scale: float
    length: int


@inner
def segment_of(rows: RowList, first: int, end: int) -> RowList:
    """Unless it starts at the first row, the rows must be listed."""
    heaviest = 0.0
    for k in range(first, end if rows.weighted else 0):
        heaviest = max(heaviest, rows.weights[k])
    return RowList(
        rows.values,
        rows.size,
        rows.width,
        advance(rows.index, first),
        rows.listed,
        advance(rows.weights, first),
        rows.weighted,
        power_of_two_under(heaviest),
        end - first,
    )


@inner
def position(rows: RowList, k: int) -> int:
    return int(rows.index[k]) if rows.listed else k


@inner
def weight(rows: RowList, k: int) -> float:
    return float(rows.weights[k]) if rows.weighted else 1.0


@inner
def load_tile(rows: RowList, transform: Transform, first: int, step: int, count: int) -> Pointer:
    """Transform rows `first, first + step, ...` to a tile (count, stride)."""
    width = rows.width
    stride = transform.stride
    tile = transform.tile
    offsets = transform.offsets
    roots = transform.roots
    whitened = transform.whitened[0]
    last = 0
    for t in range(count):
        offsets[t] = position(rows, first + t * step) * width
        last = max(last, offsets[t])
    for t in range(count if rows.weighted else 0):
        roots[t] = math.sqrt(rows.weights[first + t * step] * rows.weight_scale)
    source = rows.values
    # Whole vectors read past a row's end: past the table's, or into a line that was not fetched.
    if last + stride > rows.size or (rows.listed and width >= LANES):
        source = transform.copied_rows
        for t in range(count):
            row, copied = advance(rows.values, offsets[t]), advance(source, t * stride)
            if width < LANES:
                copy(row, copied, width)
            else:
                for j in range(0, width - LANES, LANES):
                    store(copied, j, load(row, j))
                store(copied, width - LANES, load(row, width - LANES))
            offsets[t] = t * stride
    for j in range(0, transform.dims, LANES):
        scale = load(transform.scale, j)
        shift = load(transform.shift, j)
        reach = load(transform.reach, j)
        low, high, bits = splat(math.inf), splat(-math.inf), splat(0.0)
        for t in range(count):
            raw = load(source, offsets[t] + j)
            low = simd.smaller(raw, low)
            high = simd.larger(raw, high)
            bits = simd.add_bits(raw, bits)
            value = fma(simd.where_positive(scale, raw), scale, shift)
            if rows.weighted:
                weighted = multiply(value, splat(roots[t]))
                reach = simd.larger(simd.magnitude(weighted), reach)
                value = value if whitened else weighted
            store(tile, t * stride + j, value)
        if not rows.weighted:  # the furthest value is at one end, which spares the loop a step
            for end in (low, high):
                value = fma(simd.where_positive(scale, end), scale, shift)
                reach = simd.larger(simd.magnitude(value), reach)
        store(transform.reach, j, reach)
        if transform.watching[0]:
            store(transform.low, j, simd.smaller(low, load(transform.low, j)))
            store(transform.high, j, simd.larger(high, load(transform.high, j)))
            store(transform.bits, j, simd.add_bits(bits, load(transform.bits, j)))
    if not whitened:
        return tile
    white = transform.white_tile
    products.times_upper(tile, count, transform.order, transform.whitener, transform.dims, white)
    # Weights come last, so that a row whitens to the same bits whatever its weight.
    for t in range(count if rows.weighted else 0):
        scale_by(roots[t], advance(white, t * stride), stride)
    return white


@inner
def write_leverage(tile: Pointer, count: int, transform: Transform, first: int) -> None:
    """A row's leverage is about its squared length, once the columns are nearly orthonormal."""
    leverage = advance(simd.floats_at(transform.leverage_at[0]), first)
    for t in range(count):
        squares = splat(0.0)
        for j in range(0, transform.dims, LANES):
            value = multiply(load(tile, t * transform.stride + j), load(transform.units, j))
            squares = fma(value, value, squares)
        leverage[t] = simd.lane_sum(squares)


@inner
def short_gram(
    rows: RowList, transform: Transform, first: int, step: int, count: int, gram: Pointer
) -> None:
    clear(gram, (transform.dims + 1) // 2 * 2 * transform.stride)
    is_run = step == 1 and not rows.listed
    pace = -(-rows.width // products.count_blocks(transform.dims))
    for t in range(TILE if is_run else 0):
        transform.ahead[t] = t * pace
    for done in range(0, count, TILE):
        size = min(TILE, count - done)
        start = first + done * step
        tile = load_tile(rows, transform, start, step, size)
        if is_run:  # the blocks share the next rows evenly
            following = advance(rows.values, (start + 2 * TILE) * rows.width)
            ahead = following, transform.ahead, size * pace, size * rows.width
        else:  # each block takes a cache line of each row
            for t in range(size):
                k = min(start + (TILE + t) * step, rows.length - 1)
                transform.ahead[t] = position(rows, k) * rows.width
            ahead = rows.values, transform.ahead, PAD, rows.width - 1
        products.add_lower(tile, tile, size, transform.dims, gram, ahead)
        if transform.leverage_at[0]:
            write_leverage(tile, size, transform, start)


@inner
def gram_of(
    rows: RowList, transform: Transform, first: int, step: int, count: int, gram: Pointer
) -> None:
    """Write to `gram` (stride, stride) the lower triangle for `count` rows, `step` apart."""
    short_gram(rows, transform, first, step, min(count, ROWS_PER_SUM), gram)
    if count > ROWS_PER_SUM:
        size = transform.dims * transform.stride
        clear(transform.lost, size)
        for done in range(ROWS_PER_SUM, count, ROWS_PER_SUM):
            more = min(ROWS_PER_SUM, count - done)
            short_gram(rows, transform, first + done * step, step, more, transform.partial)
            add_compensated(transform.partial, gram, transform.lost, size)


@inner
def add_compensated(terms: Pointer, sums: Pointer, lost: Pointer, count: int) -> None:
    for i in range(count):
        term = terms[i] - lost[i]
        total = sums[i] + term
        lost[i] = (total - sums[i]) - term
        sums[i] = total
