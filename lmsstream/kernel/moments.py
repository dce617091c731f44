"""The pass over the rows: Gram matrices of `√weight · [row, 1]`, after a transform.

A transform is an invertible linear map of `[row, 1]`: a shift, a scale by powers of two and, where
the columns need it, a whitening. Rows go through it a tile at a time, so no outer product is formed
and the table is read once.
"""

import math
from typing import NamedTuple

from lmsstream.arrays import Floats, Ints
from lmsstream.kernel import simd
from lmsstream.kernel.arena import floats, ints
from lmsstream.kernel.jit import FLOATS_IN, INTS_IN, MATRIX_IN, Pointer, inner
from lmsstream.kernel.simd import LANES, add, address, advance, fma, load, multiply, splat, store
from lmsstream.kernel.vectors import clear, copy

TILE = 64
ROWS_PER_SUM = 2048  # longer sums are compensated


class RowList(NamedTuple):
    """A weighted list of a table's rows."""

    values: Pointer
    size: int  # numbers in the table
    width: int
    listed: bool  # else the list is every row in order
    index: Pointer  # type: ignore[assignment]
    weighted: bool  # else every weight is one
    weights: Pointer
    weight_scale: float
    length: int


class Transform(NamedTuple):
    """The map `(row * scale + shift)[order] @ whitener`, and the room to apply it."""

    dims: int  # the table's width and one
    stride: int  # numbers from one row of a tile or a square matrix to the next
    scale: Pointer = floats(lambda t: t.stride)
    shift: Pointer = floats(lambda t: t.stride)
    whitened: Pointer = ints(lambda t: 1)  # a flag: without it, the map ends after the shift
    order: Pointer = ints(lambda t: t.dims)
    whitener: Pointer = floats(lambda t: t.dims * t.stride)  # upper triangular
    unwhitener: Pointer = floats(lambda t: t.dims * t.stride)
    reach: Pointer = floats(lambda t: t.stride)  # each column's largest magnitude, unwhitened
    watching: Pointer = ints(lambda t: 1)  # a flag: this pass adds the rows to the next three
    low: Pointer = floats(lambda t: t.stride)
    high: Pointer = floats(lambda t: t.stride)
    bits: Pointer = floats(lambda t: t.stride)  # each column's sum of bit patterns
    offsets: Pointer = ints(lambda t: TILE)  # where each row of the tile starts in the table
    roots: Pointer = floats(lambda t: TILE)  # of the tile's weights
    tile: Pointer = floats(lambda t: (TILE + 1) * t.stride)
    white_tile: Pointer = floats(lambda t: (TILE + 1) * t.stride)
    last_rows: Pointer = floats(lambda t: TILE * t.stride)  # a padded copy of the table's end
    partial: Pointer = floats(lambda t: t.stride**2)  # one term of a compensated sum
    lost: Pointer = floats(lambda t: t.dims * t.stride)  # and what its rounding has lost


ROWS_SIGNATURE = (MATRIX_IN, INTS_IN, FLOATS_IN)


@inner
def power_of_two_under(size: float) -> float:
    """Give a power of two that brings `size` near one. Multiplying by it rounds nothing."""
    return math.ldexp(1.0, max(-1000, min(1000, -math.frexp(size)[1])))


@inner
def rows_from(values: Floats, index: Ints, weights: Floats, first: int, end: int) -> RowList:
    """Take a segment of a list. An empty `index` means every row, and empty `weights` ones."""
    heaviest = 0.0
    for k in range(first, min(end, weights.size)):
        heaviest = max(heaviest, weights[k])
    return RowList(
        address(values),
        values.size,
        values.shape[1],
        index.size > 0,
        advance(address(index), first),
        weights.size > 0,
        advance(address(weights), first),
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
    """Transform rows `first, first + step, ...` to a tile (count + 1, stride) ending in zeros."""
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
    for t in range(count):
        roots[t] = (
            math.sqrt(rows.weights[first + t * step] * rows.weight_scale) if rows.weighted else 1.0
        )
    source = rows.values
    if last + stride > rows.size:  # whole vectors would read past the table's end
        source = transform.last_rows
        for t in range(count):
            copy(advance(rows.values, offsets[t]), advance(source, t * stride), width)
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
        store(tile, count * stride + j, splat(0.0))
        store(transform.reach, j, reach)
        if transform.watching[0]:
            store(transform.low, j, simd.smaller(low, load(transform.low, j)))
            store(transform.high, j, simd.larger(high, load(transform.high, j)))
            store(transform.bits, j, simd.add_bits(bits, load(transform.bits, j)))
    if not whitened:
        return tile
    _whiten(transform, count)
    return transform.white_tile


@inner
def _whiten(transform: Transform, count: int) -> None:
    """Weights come last, so that a row whitens to the same bits whatever its weight."""
    stride = transform.stride
    roots = transform.roots
    for j in range(0, transform.dims, LANES):
        for t in range(0, count, 4):
            a = b = c = d = splat(0.0)
            rows = advance(transform.tile, t * stride)
            for i in range(min(j + LANES, transform.dims)):
                column = advance(rows, transform.order[i])
                factors = load(transform.whitener, i * stride + j)
                a = fma(splat(column[0]), factors, a)
                b = fma(splat(column[stride]), factors, b)
                c = fma(splat(column[2 * stride]), factors, c)
                d = fma(splat(column[3 * stride]), factors, d)
            target = advance(transform.white_tile, t * stride + j)
            store(target, 0, multiply(a, splat(roots[t])))
            store(target, stride, multiply(b, splat(roots[t + 1])))
            store(target, 2 * stride, multiply(c, splat(roots[t + 2])))
            store(target, 3 * stride, multiply(d, splat(roots[t + 3])))
        store(transform.white_tile, count * stride + j, splat(0.0))


@inner
def _add_products(
    tile: Pointer, count: int, transform: Transform, gram: Pointer, rows: RowList, following: int
) -> None:
    """Add to the lower triangle, four of its rows at a time. Two data rows hide the latency.

    Meanwhile the rows from `following` on are fetched: asked for in one burst, they would stall it.
    """
    dims, stride, width = transform.dims, transform.stride, rows.width
    blocks = 0
    for j in range(0, dims, LANES):
        blocks += (dims - j + 3) // 4
    first, last = position(rows, following), position(rows, following + count - 1)
    scattered = count > 1 and last - first >= 2 * count
    ahead = advance(rows.values, first * width)
    pace = (2 * width + blocks - 1) // blocks
    fetched = block = 0
    for j in range(0, dims, LANES):
        for i in range(j, dims, 4):
            places = advance(rows.index, following + (block & 1))
            line = (block >> 1) * 8
            block += 1
            a = b = c = d = e = f = g = h = splat(0.0)
            for t in range(0, count, 2):
                even, odd = advance(tile, t * stride), advance(tile, (t + 1) * stride)
                if scattered:
                    simd.prefetch(rows.values, places[min(t, count - 2)] * width + line)
                else:
                    simd.prefetch(ahead, fetched)
                    fetched += pace
                x, y = load(even, j), load(odd, j)
                a, e = fma(splat(even[i]), x, a), fma(splat(odd[i]), y, e)
                b, f = fma(splat(even[i + 1]), x, b), fma(splat(odd[i + 1]), y, f)
                c, g = fma(splat(even[i + 2]), x, c), fma(splat(odd[i + 2]), y, g)
                d, h = fma(splat(even[i + 3]), x, d), fma(splat(odd[i + 3]), y, h)
            target = advance(gram, i * stride + j)
            store(target, 0, add(load(target, 0), add(a, e)))
            store(target, stride, add(load(target, stride), add(b, f)))
            store(target, 2 * stride, add(load(target, 2 * stride), add(c, g)))
            store(target, 3 * stride, add(load(target, 3 * stride), add(d, h)))


@inner
def short_gram(
    rows: RowList, transform: Transform, first: int, step: int, count: int, gram: Pointer
) -> None:
    clear(gram, (transform.dims + 3) // 4 * 4 * transform.stride)
    for done in range(0, count, TILE):
        size = min(TILE, count - done)
        start = first + done * step
        tile = load_tile(rows, transform, start, step, size)
        _add_products(tile, size, transform, gram, rows, min(start + TILE, rows.length - size))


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
