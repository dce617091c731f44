"""Carathéodory's elimination: k weighted points in m dimensions to at most m, with the same sum.

Any m + 1 points are dependent. Adding a multiple of the dependency to the weights leaves the sum
alone, and the smallest multiple that changes a weight by its whole size, in whichever direction,
zeroes that weight and leaves the others non-negative. Each of the k - m dependencies removes a
point.

Points are rows of `padded(m)` numbers, of about unit size: the weights carry the magnitudes.
"""

import math

from lmsstream.kernel.arena import Pointer
from lmsstream.kernel.compiled.jit import carver, inner
from lmsstream.kernel.compiled.reflections import by_reflections
from lmsstream.kernel.compiled.simd import advance
from lmsstream.kernel.compiled.tableau import by_tableau, refine
from lmsstream.kernel.compiled.vectors import add_multiple, clear, copy, dot, padded
from lmsstream.kernel.layouts import TABLEAUS, Workspace

carve_workspace = carver(Workspace)


@inner
def eliminate(
    points: Pointer,
    weights: Pointer,
    count: int,
    tolerance: float,
    tableaus: int,
    result: Pointer,
    work: Workspace,
) -> int:
    """Write new weights (count,) to `result`, and count the tries; 0 if none kept the sum.

    A wide tableau may fail by its rounding alone, which is then taken out. One that happened on a
    small pivot is tried again with the points in another order. Reflections come last.
    """
    if count <= work.dims:
        copy(weights, result, count)
        return 1
    for tried in range(2 * tableaus + (work.dgeqrf != 0)):
        if tried == 2 * tableaus:
            by_reflections(points, weights, count, result, work)
        elif tried % 2:
            refine(points, result, work)
        else:
            by_tableau(points, weights, count, tried * count // (2 * TABLEAUS), result, work)
        if _drift(points, weights, result, count, work) <= tolerance:
            return tried + 1
    return 0


@inner
def _drift(points: Pointer, old: Pointer, new: Pointer, count: int, work: Workspace) -> float:
    stride = padded(work.dims)
    clear(work.change, stride)
    for k in range(count):
        add_multiple(new[k] - old[k], advance(points, k * stride), work.change, stride)
    return math.sqrt(dot(work.change, work.change, stride))


def eliminate_once(
    points: Pointer,
    weights: Pointer,
    count: int,
    tolerance: float,
    tableaus: int,
    result: Pointer,
    table: Pointer,
) -> int:
    work = carve_workspace(table)
    return int(eliminate(points, weights, count, tolerance, tableaus, result, work))
