"""The pass over the rows: Gram matrices of `√weight · [row, 1]`, written in a frame.

A frame is an invertible linear map of `[row, 1]`: a shift, a scale by powers of two and, where the
columns need it, a whitening. Rows go through it a tile at a time, so no outer product is formed and
the table is read once. Square matrices have rows of `stride` numbers.
"""

import math
from typing import NamedTuple

from lmsstream.arrays import Floats, Ints
from lmsstream.kernel.jit import FLOATS_IN, INTS_IN, MATRIX_IN, Pointer, inner
from lmsstream.kernel.simd import (
    LANES,
    add,
    add_bits,
    address,
    advance,
    fma,
    larger,
    load,
    magnitude,
    multiply,
    prefetch,
    smaller,
    splat,
    store,
    where_positive,
)
from lmsstream.kernel.vectors import clear, copy

TILE = 64
ROWS_PER_SUM = 2048  # longer sums are compensated


class Rows(NamedTuple):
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


class Frame(NamedTuple):
    dims: int  # the table's width and one
    stride: int
    scale: Pointer
    shift: Pointer
    whitened: Pointer  # one flag
    order: Pointer  # the columns as the whitening takes them
    whitener: Pointer  # upper triangular
    unwhitener: Pointer
    reach: Pointer  # the largest magnitude seen in each column before whitening
    tile: Pointer
    white_tile: Pointer
    roots: Pointer
    offsets: Pointer
    partial: Pointer
    lost: Pointer
    watching: Pointer  # one flag: this is the one time that each row is added to `bounds`
    bounds: Pointer  # three rows: least values, greatest values and sums of bit patterns


ROWS_SIGNATURE = (MATRIX_IN, INTS_IN, FLOATS_IN)


@inner
def power_of_two_under(size: float) -> float:
    """A power of two that brings `size` near one; multiplying by it rounds nothing."""
    return math.ldexp(1.0, max(-1000, min(1000, -math.frexp(size)[1])))


@inner
def rows_from(values: Floats, index: Ints, weights: Floats, first: int, end: int) -> Rows:
    """A run of a list. An empty `index` stands for every row, and empty `weights` for ones."""
    heaviest = 0.0
    for k in range(first, min(end, weights.size)):
        heaviest = max(heaviest, weights[k])
    return Rows(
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
def position(rows: Rows, k: int) -> int:
    return int(rows.index[k]) if rows.listed else k


@inner
def weight(rows: Rows, k: int) -> float:
    return float(rows.weights[k]) if rows.weighted else 1.0


@inner
def load_tile(rows: Rows, frame: Frame, first: int, step: int, count: int) -> Pointer:
    """Rows `first, first + step, ...` in the frame, and a row of zeros after them."""
    width, stride, tile = rows.width, frame.stride, frame.tile
    offsets, roots, whitened = frame.offsets, frame.roots, frame.whitened[0]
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
        source = frame.white_tile
        for t in range(count):
            copy(advance(rows.values, offsets[t]), advance(source, t * stride), width)
            offsets[t] = t * stride
    for j in range(0, frame.dims, LANES):
        scale, shift, reach = load(frame.scale, j), load(frame.shift, j), load(frame.reach, j)
        low, high, bits = splat(math.inf), splat(-math.inf), splat(0.0)
        for t in range(count):
            raw = load(source, offsets[t] + j)
            low, high, bits = smaller(raw, low), larger(raw, high), add_bits(raw, bits)
            value = fma(where_positive(scale, raw), scale, shift)
            if rows.weighted:
                weighted = multiply(value, splat(roots[t]))
                reach = larger(magnitude(weighted), reach)
                value = value if whitened else weighted
            store(tile, t * stride + j, value)
        if not rows.weighted:  # the furthest value is at one end, which spares the loop a step
            reach = larger(magnitude(fma(where_positive(scale, low), scale, shift)), reach)
            reach = larger(magnitude(fma(where_positive(scale, high), scale, shift)), reach)
        store(tile, count * stride + j, splat(0.0))
        store(frame.reach, j, reach)
        if frame.watching[0]:
            bounds = advance(frame.bounds, j)
            store(bounds, 0, smaller(low, load(bounds, 0)))
            store(bounds, stride, larger(high, load(bounds, stride)))
            store(bounds, 2 * stride, add_bits(bits, load(bounds, 2 * stride)))
    if not whitened:
        return tile
    _whiten(frame, count)
    return frame.white_tile


@inner
def _whiten(frame: Frame, count: int) -> None:
    """Weights come last, so that a row whitens to the same bits whatever its weight."""
    stride, roots = frame.stride, frame.roots
    for j in range(0, frame.dims, LANES):
        for t in range(0, count, 4):
            a = b = c = d = splat(0.0)
            rows = advance(frame.tile, t * stride)
            for i in range(min(j + LANES, frame.dims)):
                column, factors = (
                    advance(rows, frame.order[i]),
                    load(frame.whitener, i * stride + j),
                )
                a = fma(splat(column[0]), factors, a)
                b = fma(splat(column[stride]), factors, b)
                c = fma(splat(column[2 * stride]), factors, c)
                d = fma(splat(column[3 * stride]), factors, d)
            target = advance(frame.white_tile, t * stride + j)
            store(target, 0, multiply(a, splat(roots[t])))
            store(target, stride, multiply(b, splat(roots[t + 1])))
            store(target, 2 * stride, multiply(c, splat(roots[t + 2])))
            store(target, 3 * stride, multiply(d, splat(roots[t + 3])))
        store(frame.white_tile, count * stride + j, splat(0.0))


@inner
def _add_products(
    tile: Pointer, count: int, frame: Frame, gram: Pointer, rows: Rows, following: int
) -> None:
    """Add to the lower triangle, four of its rows at a time. Two data rows hide the latency.

    Meanwhile the rows from `following` on are fetched: asked for in one burst, they would stall it.
    """
    dims, stride, width = frame.dims, frame.stride, rows.width
    blocks = 0
    for j in range(0, dims, LANES):
        blocks += (dims - j + 3) // 4
    first, last = position(rows, following), position(rows, following + count - 1)
    scattered, ahead = last - first >= 2 * count > 2, advance(rows.values, first * width)
    fetched, pace, block = 0, (2 * width + blocks - 1) // blocks, 0
    for j in range(0, dims, LANES):
        for i in range(j, dims, 4):
            places, line = advance(rows.index, following + (block & 1)), (block >> 1) * 8
            block += 1
            a = b = c = d = e = f = g = h = splat(0.0)
            for t in range(0, count, 2):
                even, odd = advance(tile, t * stride), advance(tile, (t + 1) * stride)
                if scattered:
                    prefetch(rows.values, places[min(t, count - 2)] * width + line)
                else:
                    prefetch(ahead, fetched)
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
def short_gram(rows: Rows, frame: Frame, first: int, step: int, count: int, gram: Pointer) -> None:
    clear(gram, (frame.dims + 3) // 4 * 4 * frame.stride)
    for done in range(0, count, TILE):
        size, start = min(TILE, count - done), first + done * step
        tile = load_tile(rows, frame, start, step, size)
        _add_products(tile, size, frame, gram, rows, min(start + TILE, rows.length - size))


@inner
def gram_of(rows: Rows, frame: Frame, first: int, step: int, count: int, gram: Pointer) -> None:
    """The lower triangle of the Gram matrix of `count` rows, `step` apart."""
    short_gram(rows, frame, first, step, min(count, ROWS_PER_SUM), gram)
    if count > ROWS_PER_SUM:
        size = frame.dims * frame.stride
        clear(frame.lost, size)
        for done in range(ROWS_PER_SUM, count, ROWS_PER_SUM):
            more = min(ROWS_PER_SUM, count - done)
            short_gram(rows, frame, first + done * step, step, more, frame.partial)
            add_compensated(frame.partial, gram, frame.lost, size)


@inner
def add_compensated(terms: Pointer, sums: Pointer, lost: Pointer, count: int) -> None:
    for i in range(count):
        term = terms[i] - lost[i]
        total = sums[i] + term
        lost[i] = (total - sums[i]) - term
        sums[i] = total
