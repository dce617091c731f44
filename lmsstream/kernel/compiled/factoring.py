"""Householder QR of many short, narrow segments, for which calls to LAPACK would cost the most."""

import math

from lmsstream.kernel.arena import PAD, Pointer
from lmsstream.kernel.compiled import simd
from lmsstream.kernel.compiled.jit import carver, inner
from lmsstream.kernel.compiled.moments import RowList, position, weight
from lmsstream.kernel.compiled.simd import advance
from lmsstream.kernel.compiled.vectors import (
    add_multiple,
    clear,
    copy,
    dot,
    padded,
    place_of_largest,
    power_of_two_under,
    scale_by,
)
from lmsstream.kernel.layouts import QR_ROWS, Reflector

_SAMPLE = 32
_AHEAD = 24  # rows that are asked for before they are needed
carve_reflector = carver(Reflector)


def factor_each(
    values: Pointer,
    size: int,
    width: int,
    index: Pointer,
    listed: int,
    weights: Pointer,
    weighted: int,
    edges: Pointer,
    count: int,
    table: Pointer,
    origins: Pointer,
    uppers: Pointer,
) -> int:
    """Write each segment's R to `uppers`, one under another.

    Where the reflector is one wider than the rows, they are taken as `[1, row - origin]`.
    """
    rows = RowList(values, size, width, index, listed, weights, weighted, 1.0, edges[count])
    room = carve_reflector(table)
    dims = room.dims
    for segment in range(count):
        first, end = edges[segment], edges[segment + 1]
        origin = advance(origins, segment * width)
        if dims > width:
            _near_mean(rows, first, end, origin)
        kept = 0
        while first < end:
            more = min(QR_ROWS, end - first)
            _stack(rows, first, more, origin, kept, room)
            kept = _reflect(kept + more, room)
            first += more
        for i in range(kept):
            for j in range(dims):
                uppers[i * dims + j] = room.matrix[j * room.height + i]
        uppers = advance(uppers, kept * dims)
    return 0


@inner
def _near_mean(rows: RowList, first: int, end: int, origin: Pointer) -> None:
    """Measured from a real row, the mean of a constant column is that constant to the last bit."""
    heaviest = first
    for k in range(first, end if rows.weighted else first):
        heaviest = k if rows.weights[k] > rows.weights[heaviest] else heaviest
    anchor = advance(rows.values, position(rows, heaviest) * rows.width)
    clear(origin, rows.width)
    total = 1.0
    count = min(_SAMPLE, end - first)
    for sampled in range(count):
        k = first + sampled * (end - first) // count
        row = advance(rows.values, position(rows, k) * rows.width)
        share = weight(rows, k) / weight(rows, heaviest)
        total += share
        for j in range(rows.width):
            origin[j] += share * (row[j] - anchor[j])
    for j in range(rows.width):
        origin[j] = anchor[j] + origin[j] / total


@inner
def _stack(
    rows: RowList, first: int, count: int, origin: Pointer, kept: int, room: Reflector
) -> None:
    """Put the rows under the `kept` rows of the triangle, and zeros up to a whole vector."""
    width, height = rows.width, room.height
    columns = advance(room.matrix, (room.dims - width) * height + kept)
    for t in range(count):
        ahead = position(rows, min(first + t + _AHEAD, rows.length - 1)) * width
        simd.prefetch(rows.values, ahead)
        simd.prefetch(rows.values, ahead + width - 1)
        row = advance(rows.values, position(rows, first + t) * width)
        root = math.sqrt(rows.weights[first + t]) if rows.weighted else 1.0
        room.matrix[kept + t] = root
        for j in range(width):
            columns[j * height + t] = root * (row[j] - origin[j])
    for j in range(room.dims):
        clear(advance(room.matrix, j * height + kept + count), -(kept + count) % PAD)


@inner
def _reflect(count: int, room: Reflector) -> int:
    """Bring the first `count` rows of the matrix to a triangle, and count its rows."""
    dims, mirror = room.dims, room.mirror
    for i in range(min(dims, count)):
        skipped = i // PAD * PAD
        length = padded(count) - skipped
        own, pivot = advance(room.matrix, i * room.height + skipped), i - skipped
        copy(own, mirror, length)
        clear(mirror, pivot + 1)
        below = abs(mirror[place_of_largest(mirror, length)])
        if below == 0.0:
            continue
        mirror[pivot] = own[pivot]
        scale = power_of_two_under(max(below, abs(own[pivot])))  # so that no square overflows
        scale_by(scale, mirror, length)
        norm = math.copysign(math.sqrt(dot(mirror, mirror, length)), mirror[pivot])
        mirror[pivot] += norm
        factor = -1.0 / (norm * mirror[pivot])
        for j in range(1, dims - i):
            other = advance(own, j * room.height)
            add_multiple(factor * dot(mirror, other, length), mirror, other, length)
        own[pivot] = -norm / scale
        clear(advance(own, pivot + 1), length - pivot - 1)
    return min(dims, count)
