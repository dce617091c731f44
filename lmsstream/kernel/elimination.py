"""Carathéodory's elimination: k weighted points in m dimensions to at most m, with the same sum.

Any m + 1 points are dependent. Adding a multiple of the dependency to the weights leaves the sum
alone, and the smallest multiple that changes a weight by its whole size, in whichever direction,
zeroes that weight and leaves the others non-negative. Each of the k - m dependencies removes a
point.

Points are rows of `round_up(m)` numbers, of about unit size: the weights carry the magnitudes.
"""

import math

from lmsstream.kernel.jit import Pointer, inner
from lmsstream.kernel.lapack import (
    LEFT,
    LOWER,
    PLAIN,
    RIGHT,
    TRANSPOSED,
    UNIT,
    dgemm,
    dgeqrf,
    dgetrf,
    dormqr,
    dtrsm,
)
from lmsstream.kernel.simd import (
    LANES,
    add,
    advance,
    as_int32,
    divide,
    lane_max,
    larger,
    load,
    magnitude,
    multiply,
    splat,
    store,
    where_positive,
)
from lmsstream.kernel.vectors import add_multiple, clear, copy, dot, padded, round_up

MAX_PANEL = 64
# A tie leaves a weight of rounding error, and a pivot on rounding error ruins the tableau.
NEGLIGIBLE_ENTRY = 1e-11
NEGLIGIBLE_WEIGHT = 1e-18


def workspace_size(count: int, dims: int) -> int:
    """Numbers needed by `eliminate`. The null space is touched only after a failed check."""
    count, dims = padded(count), padded(dims)
    return count * dims + (count + dims) * (2 * MAX_PANEL + 8) + count * max(count - dims + 8, 0)


@inner
def eliminate(
    points: Pointer,
    weights: Pointer,
    count: int,
    dims: int,
    tolerance: float,
    careful: bool,
    result: Pointer,
    work: Pointer,
) -> bool:
    """Write new weights to `result`; say whether they keep the sum to `tolerance`."""
    if count <= dims:
        copy(weights, result, count)
        return True
    if not careful:
        _by_tableau(points, weights, count, dims, result, work)
        if _drift(points, weights, result, count, dims, work) <= tolerance:
            return True
    _by_reflections(points, weights, count, dims, result, work)
    return bool(_drift(points, weights, result, count, dims, work) <= tolerance)


@inner
def _drift(
    points: Pointer, old: Pointer, new: Pointer, count: int, dims: int, change: Pointer
) -> float:
    stride = round_up(dims)
    clear(change, stride)
    for k in range(count):
        add_multiple(new[k] - old[k], advance(points, k * stride), change, stride)
    return math.sqrt(dot(change, change, stride))


@inner
def _transpose(
    source: Pointer, stride: int, rows: int, columns: int, target: Pointer, target_stride: int
) -> None:
    for first in range(0, rows, 16):
        for j in range(columns):
            for i in range(first, min(first + 16, rows)):
                target[j * target_stride + i] = source[i * stride + j]


@inner
def _by_tableau(
    points: Pointer, weights: Pointer, count: int, dims: int, result: Pointer, work: Pointer
) -> None:
    """LU picks a basis of m points and writes the rest in it; then a simplex exchange for each."""
    stride, lead = round_up(dims), round_up(count) | 8  # an odd count of cache lines
    panel_width = 8 if dims < 100 else 16 if dims < 600 else MAX_PANEL
    basic, ratios, panel = work, advance(work, stride), advance(work, 2 * stride)
    pivot_rows = advance(panel, panel_width * stride)
    order = as_int32(advance(pivot_rows, panel_width * lead))
    swaps = advance(order, lead)
    matrix = advance(pivot_rows, (panel_width + 1) * lead)

    _transpose(points, stride, count, dims, matrix, lead)
    dgetrf((count, dims, matrix, lead, swaps, 0))
    spare = advance(matrix, dims)
    dtrsm((RIGHT, LOWER, PLAIN, UNIT, count - dims, dims, 1.0, matrix, lead, spare, lead))
    for k in range(count):
        order[k] = k
    for i in range(dims):
        other = swaps[i] - 1
        order[i], order[other] = order[other], order[i]
    clear(basic, stride)
    clear(panel, panel_width * stride)
    for i in range(dims):
        basic[i] = weights[order[i]]

    for first in range(dims, count, panel_width):
        width = min(panel_width, count - first)
        rest, trailing = count - first - width, advance(matrix, first + width)
        _transpose(advance(matrix, first), lead, dims, width, panel, stride)
        for step in range(width):
            entering = order[first + step]
            leaving = _exchange(panel, width, step, stride, basic, weights[entering], ratios)
            if leaving >= 0:
                order[leaving] = entering
            copy(advance(trailing, max(leaving, 0) * lead), advance(pivot_rows, step * lead), rest)
        if rest:
            dgemm(
                (
                    PLAIN,
                    TRANSPOSED,
                    rest,
                    dims,
                    width,
                    1.0,
                    pivot_rows,
                    lead,
                    panel,
                    stride,
                    1.0,
                    trailing,
                    lead,
                )
            )

    clear(result, count)
    for i in range(dims):
        result[order[i]] = basic[i]


@inner
def _exchange(
    panel: Pointer,
    width: int,
    step: int,
    stride: int,
    basic: Pointer,
    weight: float,
    ratios: Pointer,
) -> int:
    """Remove one point; return the place in the basis that the entering point takes, or -1.

    The used column becomes the update that the columns outside the panel are owed.
    """
    column = advance(panel, step * stride)
    leaving = _first_to_vanish(column, basic, stride, ratios)
    pivot = column[leaving]
    stays_out = ratios[leaving] * weight <= 1.0
    moved = weight if stays_out else -basic[leaving] / pivot
    add_multiple(moved, column, basic, stride)
    for i in range(0, stride, LANES):
        store(basic, i, larger(load(basic, i), splat(0.0)))
    if stays_out:
        clear(column, stride)
        return -1
    basic[leaving] = max(weight - moved, 0.0)
    for i in range(0, stride, LANES):
        store(column, i, multiply(load(column, i), splat(-1.0 / pivot)))
    column[leaving] = 1.0 / pivot - 1.0
    for other in range(width):
        if other != step:
            target = advance(panel, other * stride)
            add_multiple(target[leaving], column, target, stride)
    return int(leaving)


@inner
def _first_to_vanish(column: Pointer, weights: Pointer, stride: int, ratios: Pointer) -> int:
    best = splat(0.0)
    for i in range(0, stride, LANES):
        size = magnitude(load(column, i))
        ratio = divide(size, add(load(weights, i), splat(NEGLIGIBLE_WEIGHT)))
        ratio = where_positive(add(size, splat(-NEGLIGIBLE_ENTRY)), ratio)
        store(ratios, i, ratio)
        best = larger(ratio, best)
    largest = lane_max(best)
    for i in range(stride):
        if ratios[i] == largest:
            return i
    return 0


@inner
def _by_reflections(
    points: Pointer, weights: Pointer, count: int, dims: int, result: Pointer, work: Pointer
) -> None:
    """Several times slower, but the dependencies stay orthonormal, so ties do no harm."""
    spare, scratch_size = count - dims, MAX_PANEL * count
    scales, scratch = work, advance(work, count)
    matrix = advance(scratch, scratch_size)
    null = advance(matrix, count * dims)
    _transpose(points, round_up(dims), count, dims, matrix, count)
    dgeqrf((count, dims, matrix, count, scales, scratch, scratch_size, 0))
    clear(null, count * spare)
    for j in range(spare):
        null[j * count + dims + j] = 1.0
    dormqr(
        (
            LEFT,
            PLAIN,
            count,
            spare,
            dims,
            matrix,
            count,
            scales,
            null,
            count,
            scratch,
            scratch_size,
            0,
        )
    )

    copy(weights, result, count)
    for left in range(spare, 0, -1):
        direction = advance(null, (left - 1) * count)
        leaving, largest = 0, -1.0
        for k in range(count):
            ratio = abs(direction[k]) / (result[k] + NEGLIGIBLE_WEIGHT)
            if ratio > largest and abs(direction[k]) > 1e-15:
                leaving, largest = k, ratio
        moved = result[leaving] / direction[leaving]
        for k in range(count):
            result[k] = max(result[k] - moved * direction[k], 0.0)
        result[leaving] = 0.0
        _reflect_out(null, count, left, leaving, scales, scratch)


@inner
def _reflect_out(
    null: Pointer, count: int, left: int, point: int, mirror: Pointer, image: Pointer
) -> None:
    """Turn the basis so that only its last vector, which is then dropped, involves `point`."""
    for j in range(left):
        mirror[j] = null[j * count + point]
    mirror[left - 1] += math.copysign(math.sqrt(dot(mirror, mirror, left)), mirror[left - 1])
    factor = -2.0 / dot(mirror, mirror, left)
    clear(image, count)
    for j in range(left):
        add_multiple(mirror[j], advance(null, j * count), image, count)
    for j in range(left - 1):
        add_multiple(factor * mirror[j], image, advance(null, j * count), count)
        null[j * count + point] = 0.0
