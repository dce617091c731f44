"""An elimination whose dependencies stay orthonormal, so that ties do no harm. It is slow."""

import math

from lmsstream.kernel.arena import Pointer
from lmsstream.kernel.compiled import lapack
from lmsstream.kernel.compiled.jit import inner
from lmsstream.kernel.compiled.lapack import LEFT, PLAIN
from lmsstream.kernel.compiled.simd import advance
from lmsstream.kernel.compiled.tableau import NEGLIGIBLE_WEIGHT
from lmsstream.kernel.compiled.vectors import add_multiple, clear, copy, dot, padded
from lmsstream.kernel.layouts import MAX_PANEL, Workspace


@inner
def by_reflections(
    points: Pointer, weights: Pointer, count: int, result: Pointer, work: Workspace
) -> None:
    dims, matrix, null = work.dims, work.matrix, work.null
    spare = count - dims
    line = padded(count)
    for k in range(count):
        for j in range(dims):
            matrix[j * line + k] = points[k * padded(dims) + j]
    factored, room = (matrix, line, work.scales), (work.lapack_work, MAX_PANEL * count, 0)
    lapack.call(work.dgeqrf, (count, dims, *factored, *room))
    clear(null, line * spare)
    for j in range(spare):
        null[j * line + dims + j] = 1.0
    lapack.call(work.dormqr, (LEFT, PLAIN, count, spare, dims, *factored, null, line, *room))

    copy(weights, result, count)
    for left in range(spare, 0, -1):
        direction = advance(null, (left - 1) * line)
        leaving, largest = 0, -1.0
        for k in range(count):
            ratio = abs(direction[k]) / (result[k] + NEGLIGIBLE_WEIGHT)
            if ratio > largest and abs(direction[k]) > 1e-15:
                leaving, largest = k, ratio
        moved = result[leaving] / direction[leaving]
        for k in range(count):
            result[k] = max(result[k] - moved * direction[k], 0.0)
        result[leaving] = 0.0
        _reflect_out(work, line, left, leaving)


@inner
def _reflect_out(work: Workspace, line: int, left: int, point: int) -> None:
    """Turn the basis so that only its last vector, which is then dropped, involves `point`."""
    null, mirror, image = work.null, work.mirror, work.image
    clear(mirror, padded(left))
    for j in range(left):
        mirror[j] = null[j * line + point]
    mirror[left - 1] += math.copysign(
        math.sqrt(dot(mirror, mirror, padded(left))), mirror[left - 1]
    )
    factor = -2.0 / dot(mirror, mirror, padded(left))
    clear(image, line)
    for j in range(left):
        add_multiple(mirror[j], advance(null, j * line), image, line)
    for j in range(left - 1):
        add_multiple(factor * mirror[j], image, advance(null, j * line), line)
        null[j * line + point] = 0.0
