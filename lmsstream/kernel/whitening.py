"""Choosing a frame in which the Gram matrix is near the identity, and judging it afterwards.

Weights stay valid under any invertible linear map of `[row, 1]`, and in such a frame a small error
in the Gram matrix is a small distortion. A frame is guessed from a sample, then judged on the Gram
matrix of all rows, which the pass computes anyway.
"""

import math
from typing import NamedTuple

import numpy as np

from lmsstream.arrays import Floats, Ints
from lmsstream.kernel.jit import Pointer, inner
from lmsstream.kernel.moments import (
    TILE,
    Frame,
    Rows,
    gram_of,
    position,
    power_of_two_under,
    weight,
)
from lmsstream.kernel.simd import advance
from lmsstream.kernel.vectors import add_multiple, aligned_zeros, clear, dot, padded, round_up

# Variances under this share of a column's own are not magnified. An error e in the frame is then a
# distortion of e·FLOOR·κ² at worst, which up to κ = 1e12 is under e·κ/10.
FLOOR = 1e-13
# The excess, trace(C⁻¹) - dims for a correlation matrix C, bounds how far errors are magnified.
WHITEN_ABOVE, REJECT_ABOVE = 8.0, 30.0


class Metric(NamedTuple):
    """What turns an error in the frame's Gram matrix into a distortion."""

    unit: Pointer  # scales the frame's Gram matrix to a unit diagonal
    order: Pointer
    inverse: Pointer  # of its pivoted Cholesky factor
    gram: Pointer
    scratch: Pointer  # two matrices


def tolerance_for(width: int) -> float:
    """The most that one reduction may distort, as a Frobenius norm, which grows with the width."""
    return 1e-12 * max(1.0, width / 25)


def frame_memory(width: int) -> tuple[Floats, Ints]:
    stride = padded(width + 1)
    floats = aligned_zeros(stride * (8 * stride + 2 * TILE + 15) + TILE + 4)
    bounds_in(floats, width)[:2] = [[np.inf], [-np.inf]]
    return floats, np.zeros(2 * stride + TILE + 8, np.int64)


def bounds_in(floats: Floats, width: int) -> Floats:
    """A view of the frame's `bounds`, of shape (3, width)."""
    stride = padded(width + 1)
    return floats[4 * stride : 7 * stride].reshape(3, stride)[:, :width]


@inner
def lay_out(width: int, floats: Pointer, ints: Pointer) -> tuple[Frame, Metric]:
    """Carve a frame and a metric out of `frame_memory`."""
    stride = round_up(width + 1)
    square = stride * stride
    squares = advance(floats, 7 * stride)
    tiles = advance(squares, 8 * square)
    frame = Frame(
        width + 1,
        stride,
        floats,
        advance(floats, stride),
        ints,
        advance(ints, 8),
        squares,
        advance(squares, square),
        advance(floats, 2 * stride),
        tiles,
        advance(tiles, (TILE + 4) * stride),
        advance(tiles, 2 * (TILE + 4) * stride),
        advance(ints, 8 + 2 * stride),
        advance(squares, 2 * square),
        advance(squares, 3 * square),
        advance(ints, 1),
        advance(floats, 4 * stride),
    )
    return frame, Metric(
        advance(floats, 3 * stride),
        advance(ints, 8 + stride),
        advance(squares, 4 * square),
        advance(squares, 5 * square),
        advance(squares, 6 * square),
    )


@inner
def choose_frame(rows: Rows, frame: Frame, metric: Metric, careful: bool) -> None:
    """Fit the frame to a sample, or to every row where they are few or `careful` is set."""
    dims, stride = frame.dims, frame.stride
    step = 1 if careful else (rows.length // (128 + 24 * dims)) | 1
    count = rows.length // step
    _centre_and_scale(rows, frame, step, count, metric.scratch)
    frame.whitened[0] = 0
    gram_of(rows, frame, 0, step, count, metric.gram)
    excess = _factor(
        metric.gram, dims, stride, metric.unit, frame.order, frame.unwhitener, frame.whitener
    )
    frame.whitened[0] = step == 1 or excess > WHITEN_ABOVE
    for i in range(dims):
        unit = metric.unit[frame.order[i]]
        for j in range(dims):
            frame.whitener[i * stride + j] *= unit
            frame.unwhitener[j * stride + i] /= unit
    clear(frame.reach, stride)


@inner
def _centre_and_scale(rows: Rows, frame: Frame, step: int, count: int, spread: Pointer) -> None:
    width, scale, shift = rows.width, frame.scale, frame.shift
    centre = advance(spread, frame.stride)
    clear(spread, 2 * frame.stride)
    heaviest, total = 0, 0.0
    for k in range(0, count * step, step):
        row = advance(rows.values, position(rows, k) * width)
        for j in range(width):
            spread[j] = max(spread[j], abs(row[j]))
        if weight(rows, k) > weight(rows, heaviest):
            heaviest = k
    # Measured from a real row, the mean of a constant column is that constant to the last bit.
    origin = advance(rows.values, position(rows, heaviest) * width)
    for j in range(width):
        scale[j] = power_of_two_under(spread[j])
        shift[j] = origin[j] * scale[j]
    for k in range(0, count * step, step):
        row = advance(rows.values, position(rows, k) * width)
        share = weight(rows, k) * rows.weight_scale
        total += share
        for j in range(width):
            centre[j] += share * (row[j] * scale[j] - shift[j])
    for j in range(width):
        shift[j] = -(shift[j] + centre[j] / total)
    scale[width], shift[width] = 0.0, 1.0


@inner
def _factor(
    gram: Pointer,
    dims: int,
    stride: int,
    unit: Pointer,
    order: Pointer,
    upper: Pointer,
    inverse: Pointer,
) -> float:
    """Pivoted Cholesky of the Gram matrix at unit diagonal, and its inverse; returns the excess.

    Without pivoting, multiplying by the inverse would leak one weak direction's rounding error
    into the strong ones.
    """
    clear(upper, dims * stride)
    for i in range(dims):
        diagonal = gram[i * stride + i]
        unit[i] = 1.0 / math.sqrt(diagonal) if diagonal > 0.0 else 1.0
        order[i] = i
        inverse[i] = 1.0  # the variance that each column has left
    for i in range(dims):
        best = i
        for j in range(i + 1, dims):
            if inverse[j] > inverse[best]:
                best = j
        order[i], order[best] = order[best], order[i]
        inverse[i], inverse[best] = inverse[best], inverse[i]
        for k in range(i):
            above = advance(upper, k * stride)
            above[i], above[best] = above[best], above[i]
        row = advance(upper, i * stride)
        row[i] = math.sqrt(max(inverse[i], FLOOR))
        if inverse[i] > FLOOR:
            for j in range(i + 1, dims):
                a, b = max(order[i], order[j]), min(order[i], order[j])
                value = gram[a * stride + b] * unit[a] * unit[b]
                for k in range(i):
                    value -= upper[k * stride + i] * upper[k * stride + j]
                row[j] = value / row[i]
                inverse[j] -= row[j] * row[j]
    clear(inverse, dims * stride)
    for i in range(dims - 1, -1, -1):
        row, diagonal = advance(inverse, i * stride), upper[i * stride + i]
        row[i] = 1.0 / diagonal
        for k in range(i + 1, dims):
            add_multiple(
                -upper[i * stride + k] / diagonal, advance(inverse, k * stride), row, stride
            )
    return float(dot(inverse, inverse, dims * stride) - dims)


@inner
def judge_frame(frame: Frame, metric: Metric) -> bool:
    """From `metric.gram`, the Gram matrix of all rows, fill in the metric. Is the frame sound?"""
    dims, stride, gram = frame.dims, frame.stride, metric.gram
    floored, upper = metric.scratch, advance(metric.scratch, stride * stride)
    for i in range(dims):
        for j in range(i):
            gram[j * stride + i] = gram[i * stride + j]
    plain = gram
    if frame.whitened[0]:
        plain = frame.partial
        _congruence(gram, frame.unwhitener, dims, stride, upper, plain)
    constant = dims - 1
    for i in range(dims):
        if frame.whitened[0] and frame.order[i] == dims - 1:
            constant = i
    sound = True
    for i in range(dims):
        in_range = frame.reach[i] == 0.0 or 1e-70 < frame.reach[i] < 1e70
        squares = plain[i * stride + i] * plain[constant * stride + constant]
        centred = i == constant or plain[i * stride + constant] ** 2 <= 0.9 * squares
        sound = sound and in_range and centred
    clear(floored, dims * stride)
    add_multiple(1.0, gram, floored, dims * stride)
    if frame.whitened[0]:
        for k in range(dims):
            row = advance(frame.whitener, k * stride)
            for i in range(k, dims):
                factor = FLOOR * plain[k * stride + k] * row[i]
                add_multiple(factor, row, advance(floored, i * stride), stride)
    excess = _factor(floored, dims, stride, metric.unit, metric.order, upper, metric.inverse)
    return bool(sound and excess <= REJECT_ABOVE + dims)


@inner
def _congruence(
    symmetric: Pointer, upper: Pointer, dims: int, stride: int, half: Pointer, result: Pointer
) -> None:
    """`upper.T @ symmetric @ upper`."""
    clear(half, dims * stride)
    for i in range(dims):
        for k in range(dims):
            add_multiple(
                symmetric[i * stride + k],
                advance(upper, k * stride),
                advance(half, i * stride),
                stride,
            )
    clear(result, dims * stride)
    for k in range(dims):
        for i in range(k, dims):
            add_multiple(
                upper[k * stride + i],
                advance(half, k * stride),
                advance(result, i * stride),
                stride,
            )


@inner
def distortion(frame: Frame, metric: Metric, gram: Pointer) -> float:
    """The Frobenius norm of `gram - metric.gram` where the latter is the identity."""
    dims, stride = frame.dims, frame.stride
    error, half = metric.scratch, advance(metric.scratch, stride * stride)
    for i in range(dims):
        for j in range(dims):
            a, b = max(metric.order[i], metric.order[j]), min(metric.order[i], metric.order[j])
            change = gram[a * stride + b] - metric.gram[a * stride + b]
            error[i * stride + j] = change * metric.unit[a] * metric.unit[b]
    _congruence(error, metric.inverse, dims, stride, half, error)
    return math.sqrt(dot(error, error, dims * stride))
