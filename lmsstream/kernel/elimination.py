"""Carathéodory's elimination: k weighted points in m dimensions to at most m, with the same sum.

Any m + 1 points are dependent. Adding a multiple of the dependency to the weights leaves the sum
alone, and the smallest multiple that changes a weight by its whole size, in whichever direction,
zeroes that weight and leaves the others non-negative. Each of the k - m dependencies removes a
point.

Points are rows of `padded(m)` numbers, of about unit size: the weights carry the magnitudes.
"""

import math
from typing import NamedTuple

from numba import int32

from lmsstream.kernel import lapack, simd
from lmsstream.kernel.arena import carver, floats, ints
from lmsstream.kernel.jit import Pointer, inner
from lmsstream.kernel.lapack import LEFT, LOWER, PLAIN, RIGHT, TRANSPOSED, UNIT
from lmsstream.kernel.simd import LANES, add, advance, load, splat, store
from lmsstream.kernel.vectors import add_multiple, clear, copy, dot, padded

MAX_PANEL = 64
# A tie leaves a weight of rounding error, and a pivot on rounding error ruins the tableau.
NEGLIGIBLE_ENTRY = 1e-11
NEGLIGIBLE_WEIGHT = 1e-18


class Workspace(NamedTuple):
    """Room to eliminate among at most `most` points. Matrices are column-major, for LAPACK."""

    most: int
    dims: int
    change: Pointer = floats(lambda w: padded(w.dims))  # in the weighted sum
    matrix: Pointer = floats(lambda w: _lead(w.most) * w.dims)  # the points, and then their factors
    # For the tableau.
    order: Pointer = ints(lambda w: w.most)  # the points, the basic ones first
    swaps: Pointer = ints(lambda w: (w.dims + 1) // 2, int32)  # LU's pivots
    basic: Pointer = floats(lambda w: padded(w.dims))  # the basic points' weights
    ratios: Pointer = floats(lambda w: padded(w.dims))
    panel: Pointer = floats(lambda w: MAX_PANEL * padded(w.dims))  # the points next in turn
    pivot_rows: Pointer = floats(lambda w: MAX_PANEL * _lead(w.most))
    # For the reflections, whose pages are touched only after a failed check.
    scales: Pointer = floats(lambda w: w.dims)  # of QR's reflectors
    lapack_work: Pointer = floats(lambda w: MAX_PANEL * w.most)
    null: Pointer = floats(lambda w: w.most * max(w.most - w.dims, 0))
    mirror: Pointer = floats(lambda w: w.most)
    image: Pointer = floats(lambda w: w.most)


carve_workspace = carver(Workspace)


@inner
def _lead(count: int) -> int:
    """Give the length of a column: an odd count of cache lines, so that none evicts the next."""
    return int(padded(count) | 8)


@inner
def eliminate(
    points: Pointer,
    weights: Pointer,
    count: int,
    tolerance: float,
    careful: bool,
    result: Pointer,
    work: Workspace,
) -> bool:
    """Write new weights (count,) to `result`; say whether they keep the sum to `tolerance`."""
    if count <= work.dims:
        copy(weights, result, count)
        return True
    if not careful:
        _by_tableau(points, weights, count, result, work)
        if _drift(points, weights, result, count, work) <= tolerance:
            return True
    _by_reflections(points, weights, count, result, work)
    return bool(_drift(points, weights, result, count, work) <= tolerance)


@inner
def _drift(points: Pointer, old: Pointer, new: Pointer, count: int, work: Workspace) -> float:
    stride = padded(work.dims)
    clear(work.change, stride)
    for k in range(count):
        add_multiple(new[k] - old[k], advance(points, k * stride), work.change, stride)
    return math.sqrt(dot(work.change, work.change, stride))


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
    points: Pointer, weights: Pointer, count: int, result: Pointer, work: Workspace
) -> None:
    """LU picks a basis of m points and writes the rest in it; then a simplex exchange for each.

    The exchanges go a panel at a time, and one matrix product brings the later points up to date.
    """
    dims = work.dims
    matrix = work.matrix
    order = work.order
    panel = work.panel
    stride = padded(dims)
    lead = _lead(count)
    panel_width = 8 if dims < 100 else 16 if dims < 600 else MAX_PANEL

    _transpose(points, stride, count, dims, matrix, lead)
    lapack.dgetrf((count, dims, matrix, lead, work.swaps, 0))
    spare = advance(matrix, dims)
    lapack.dtrsm((RIGHT, LOWER, PLAIN, UNIT, count - dims, dims, 1.0, matrix, lead, spare, lead))
    for k in range(count):
        order[k] = k
    for i in range(dims):
        other = work.swaps[i] - 1
        order[i], order[other] = order[other], order[i]
    clear(work.basic, stride)
    clear(panel, panel_width * stride)
    for i in range(dims):
        work.basic[i] = weights[order[i]]

    for first in range(dims, count, panel_width):
        width = min(panel_width, count - first)
        rest, trailing = count - first - width, advance(matrix, first + width)
        _transpose(advance(matrix, first), lead, dims, width, panel, stride)
        for step in range(width):
            entering = order[first + step]
            leaving = _exchange(work, width, step, weights[entering])
            if leaving >= 0:
                order[leaving] = entering
            pivot_row = advance(trailing, max(leaving, 0) * lead)
            copy(pivot_row, advance(work.pivot_rows, step * lead), rest)
        if rest:
            product = (PLAIN, TRANSPOSED, rest, dims, width, 1.0, work.pivot_rows, lead)
            lapack.dgemm((*product, panel, stride, 1.0, trailing, lead))

    clear(result, count)
    for i in range(dims):
        result[order[i]] = work.basic[i]


@inner
def _exchange(work: Workspace, width: int, step: int, weight: float) -> int:
    """Remove one point; return the place in the basis that the entering point takes, or -1.

    The entering point, of weight w, is Σ cᵢ·pᵢ over the basic points, of weights bᵢ. Taking t from
    w and adding t·cᵢ to each bᵢ keeps the sum. The smallest |t| that zeroes a weight is w, and the
    point stays out; or it is |bₗ/cₗ| for the l with the largest |cₗ|/bₗ, and it takes l's place.

    A point with coordinates x then has x + xₗ·u in the new basis, where u = -c/cₗ but for
    uₗ = 1/cₗ - 1. The panel's columns are updated at once, and u is left in c's place for the rest.
    """
    panel, basic, ratios = work.panel, work.basic, work.ratios
    stride = padded(work.dims)
    column = advance(panel, step * stride)
    leaving = _first_to_vanish(column, basic, stride, ratios)
    pivot = column[leaving]
    stays_out = ratios[leaving] * weight <= 1.0
    moved = weight if stays_out else -basic[leaving] / pivot
    add_multiple(moved, column, basic, stride)
    for i in range(0, stride, LANES):
        store(basic, i, simd.larger(load(basic, i), splat(0.0)))
    if stays_out:
        clear(column, stride)
        return -1
    basic[leaving] = max(weight - moved, 0.0)
    for i in range(0, stride, LANES):
        store(column, i, simd.multiply(load(column, i), splat(-1.0 / pivot)))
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
        size = simd.magnitude(load(column, i))
        ratio = simd.divide(size, add(load(weights, i), splat(NEGLIGIBLE_WEIGHT)))
        ratio = simd.where_positive(add(size, splat(-NEGLIGIBLE_ENTRY)), ratio)
        store(ratios, i, ratio)
        best = simd.larger(ratio, best)
    largest = simd.lane_max(best)
    for i in range(stride):
        if ratios[i] == largest:
            return i
    return 0


@inner
def _by_reflections(
    points: Pointer, weights: Pointer, count: int, result: Pointer, work: Workspace
) -> None:
    """This is several times slower, but its dependencies stay orthonormal, so ties do no harm."""
    dims = work.dims
    matrix = work.matrix
    null = work.null
    spare = count - dims
    room = (work.lapack_work, MAX_PANEL * count, 0)
    _transpose(points, padded(dims), count, dims, matrix, count)
    lapack.dgeqrf((count, dims, matrix, count, work.scales, *room))
    clear(null, count * spare)
    for j in range(spare):
        null[j * count + dims + j] = 1.0
    lapack.dormqr((LEFT, PLAIN, count, spare, dims, matrix, count, work.scales, null, count, *room))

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
        _reflect_out(work, count, left, leaving)


@inner
def _reflect_out(work: Workspace, count: int, left: int, point: int) -> None:
    """Turn the basis so that only its last vector, which is then dropped, involves `point`."""
    null, mirror, image = work.null, work.mirror, work.image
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
