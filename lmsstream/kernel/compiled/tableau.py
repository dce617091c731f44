"""The fast elimination: LU picks a basis of m points, and each other point is one exchange.

The matrix has a line for each coordinate. In a line the basis comes first, then zeros up to a whole
vector, and then the spare points. Steps are taken a panel at a time, and one matrix product brings
the rest of the matrix up to date.
"""

from lmsstream.kernel import layouts
from lmsstream.kernel.arena import PAD, Pointer
from lmsstream.kernel.compiled import simd
from lmsstream.kernel.compiled.jit import inlined, inner
from lmsstream.kernel.compiled.products import add_product
from lmsstream.kernel.compiled.simd import LANES, add, advance, load, splat, store
from lmsstream.kernel.compiled.vectors import (
    add_multiple,
    clear,
    copy,
    padded,
    place_of_largest,
    scale_by,
)
from lmsstream.kernel.layouts import MAX_PANEL, Workspace

# A tie leaves a weight of rounding error, and a pivot on rounding error ruins the tableau.
NEGLIGIBLE_ENTRY = 1e-11
NEGLIGIBLE_WEIGHT = 1e-18
_NO_PIVOT = 1e-290  # its reciprocal might overflow

line_length = inner(layouts.line_length)


@inlined
def by_tableau(
    points: Pointer, weights: Pointer, count: int, turn: int, result: Pointer, work: Workspace
) -> None:
    """The points are taken from number `turn` on, and then from the first."""
    dims, order = work.dims, work.order
    stride = padded(dims)
    end = stride + count - dims
    line = line_length(count)
    panel = _panel_for(dims)
    for place in range(padded(end)):
        k = place if place < dims else place - stride + dims
        order[place] = (k + turn) % count if place < dims or stride <= place < end else -1
    _lay_out(points, padded(end), line, work)
    _choose_basis(padded(end), padded(end), _NO_PIVOT, line, panel, work)
    _write_in_basis(padded(end), line, panel, work)
    clear(work.basic, stride)
    for i in range(dims):
        work.basic[i] = weights[order[i]]
    _exchange_each(weights, end, line, panel, work)
    clear(result, count)
    for i in range(dims):
        result[order[i]] = work.basic[i]


@inlined
def refine(points: Pointer, result: Pointer, work: Workspace) -> None:
    """Take `work.change` out of the weights that the tableau left, at a fifth of its cost.

    The tableau's rounding grows with its exchanges. A fresh factorisation of its last basis has
    seen none of them.
    """
    dims, order = work.dims, work.order
    stride = padded(dims)
    end, line, panel = stride + PAD, line_length(dims + 1), _panel_for(dims)
    for place in range(dims, end):
        order[place] = -1
    _lay_out(points, end, line, work)
    for j in range(dims):
        work.matrix[j * line + stride] = work.change[j]
    _choose_basis(stride, end, NEGLIGIBLE_ENTRY, line, panel, work)
    _write_in_basis(end, line, panel, work)
    for i in range(dims):
        result[order[i]] = max(result[order[i]] + work.matrix[i * line + stride], 0.0)


@inner
def _panel_for(dims: int) -> int:
    return 8 if dims < 150 else 16 if dims < 600 else 32 if dims < 2000 else MAX_PANEL


@inner
def _lay_out(points: Pointer, end: int, line: int, work: Workspace) -> None:
    stride = padded(work.dims)
    for first in range(0, work.dims, PAD):
        lines = advance(work.matrix, first * line)
        for place in range(end):
            k = work.order[place]
            point = advance(points, k * stride + first)
            simd.prefetch(point, PAD)
            for j in range(min(PAD, work.dims - first)):
                lines[j * line + place] = point[j] if k >= 0 else 0.0


@inner
def _choose_basis(
    among: int, end: int, least: float, line: int, panel: int, work: Workspace
) -> None:
    """Factor the points as L·U, each coordinate choosing the point in which it is largest.

    Only the first `among` points may be chosen, and a coordinate under `least` counts as zero.
    The lines are left as those of -L, with each panel's own square of it brought to -I. U is not
    needed: the spare points are L₂·L₁⁻¹ times the basic ones, whatever the rank.
    """
    dims, matrix, order = work.dims, work.matrix, work.order
    for number in range((dims + panel - 1) // panel):
        first = number * panel
        last = min(first + panel, dims)
        for i in range(first, last):
            own = advance(matrix, i * line)
            best = first + place_of_largest(advance(own, first), among - first)
            best = best if abs(own[best]) > least else i
            if best != i:
                order[i], order[best] = order[best], order[i]
                for j in range(dims):
                    other = advance(matrix, j * line)
                    other[i], other[best] = other[best], other[i]
            factor = -1.0 / own[i] if abs(own[i]) > least else 0.0
            scale_by(factor, advance(own, first), end - first)
            own[i] = -1.0
            for j in range(first, last):
                if j != i:
                    other = advance(matrix, j * line)
                    add_multiple(other[i], advance(own, first), advance(other, first), end - first)
        if last < dims:
            later = advance(matrix, last * line)
            add_product(
                (dims - last, end - last, panel),
                (advance(later, last), line),
                (advance(later, first), line, 1),
                (advance(matrix, first * line + last), line),
            )


@inner
def _write_in_basis(end: int, line: int, panel: int, work: Workspace) -> None:
    """Substitute backwards, which leaves minus each spare point's coordinates in the basis."""
    stride = padded(work.dims)
    spare = advance(work.matrix, stride)
    for number in range((work.dims - 1) // panel, 0, -1):
        first = number * panel
        add_product(
            (first, end - stride, min(panel, work.dims - first)),
            (spare, line),
            (advance(work.matrix, first), line, 1),
            (advance(spare, first * line), line),
        )


@inner
def _exchange_each(weights: Pointer, end: int, line: int, panel: int, work: Workspace) -> None:
    dims, order = work.dims, work.order
    stride = padded(dims)
    clear(work.panel, panel * stride)
    for number in range((end - stride + panel - 1) // panel):
        first = stride + number * panel
        width = min(panel, end - first)
        rest, trailing = padded(end - first - width), advance(work.matrix, first + width)
        for j in range(dims):
            for step in range(width):
                work.panel[step * stride + j] = -work.matrix[j * line + first + step]
        exchanges = 0
        for step in range(width):
            entering = order[first + step]
            leaving = _exchange(work, width, step, exchanges, weights[entering])
            if leaving >= 0:
                order[leaving] = entering
                pivot_row = advance(trailing, leaving * line)
                copy(pivot_row, advance(work.pivot_rows, exchanges * line), rest)
                exchanges += 1
        changes, pivot_rows = (work.panel, 1, stride), (work.pivot_rows, line)
        add_product((dims, rest, exchanges), (trailing, line), changes, pivot_rows)


@inner
def _exchange(work: Workspace, width: int, step: int, done: int, weight: float) -> int:
    """Remove one point; return the place in the basis that the entering point takes, or -1.

    The entering point, of weight w, is Σ cᵢ·pᵢ over the basic points, of weights bᵢ. Taking t from
    w and adding t·cᵢ to each bᵢ keeps the sum. The smallest |t| that zeroes a weight is w, and the
    point stays out; or it is |bₗ/cₗ| for the l with the largest |cₗ|/bₗ, and it takes l's place.

    A point with coordinates x then has x + xₗ·u in the new basis, where u = -c/cₗ but for
    uₗ = 1/cₗ - 1. The panel's points are updated at once. For the rest, u is left at its front,
    behind those of the `done` exchanges before it.
    """
    panel, basic, ratios = work.panel, work.basic, work.ratios
    stride = padded(work.dims)
    column = advance(panel, step * stride)
    leaving = _first_to_vanish(column, basic, stride, ratios)
    pivot = column[leaving]
    stays_out = ratios[leaving] * weight <= 1.0
    moved = weight if stays_out else -basic[leaving] / pivot
    for i in range(0, stride, LANES):
        changed = simd.fma(splat(moved), load(column, i), load(basic, i))
        store(basic, i, simd.larger(changed, splat(0.0)))
    if stays_out:
        return -1
    basic[leaving] = max(weight - moved, 0.0)
    scale_by(-1.0 / pivot, column, stride)
    column[leaving] = 1.0 / pivot - 1.0
    for other in range(width):
        if other < done or other > step:
            target = advance(panel, other * stride)
            add_multiple(target[leaving], column, target, stride)
    copy(column, advance(panel, done * stride), stride if done < step else 0)
    return int(leaving)


@inner
def _first_to_vanish(column: Pointer, weights: Pointer, stride: int, ratios: Pointer) -> int:
    for i in range(0, stride, LANES):
        size = simd.magnitude(load(column, i))
        ratio = simd.divide(size, add(load(weights, i), splat(NEGLIGIBLE_WEIGHT)))
        store(ratios, i, simd.where_positive(add(size, splat(-NEGLIGIBLE_ENTRY)), ratio))
    return int(place_of_largest(ratios, stride))
