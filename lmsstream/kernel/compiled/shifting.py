"""Rows on their way to BLAS: measured from an origin, chosen, reordered, weighted and watched."""

import math

from lmsstream.kernel.arena import Pointer
from lmsstream.kernel.compiled import simd
from lmsstream.kernel.compiled.moments import RowList, position
from lmsstream.kernel.compiled.simd import advance


def shift_rows(
    values: Pointer,
    size: int,
    width: int,
    index: Pointer,
    listed: int,
    weights: Pointer,
    weighted: int,
    first: int,
    count: int,
    origin: Pointer,
    order: Pointer,
    is_reordered: int,
    tile: Pointer,
    low: Pointer,
    high: Pointer,
    bits: Pointer,
) -> int:
    """Write `√w·[1, row[order] - origin]` to `tile` (count, width + 1), and widen the bounds."""
    rows = RowList(values, size, width, index, listed, weights, weighted, 1.0, first + count)
    for t in range(count):
        row = advance(values, position(rows, first + t) * width)
        ahead = advance(
            values, position(rows, first + min(t + 1 + 256 // width, count - 1)) * width
        )
        for j in range(0, width, 8):
            simd.prefetch(ahead, j)
        patterns = simd.ints_at(simd.address_of(row))
        for j in range(width):
            low[j] = row[j] if row[j] < low[j] else low[j]
        for j in range(width):
            high[j] = row[j] if row[j] > high[j] else high[j]
        for j in range(width):
            bits[j] += patterns[j]
        root = math.sqrt(weights[first + t]) if weighted else 1.0
        tile[t * (width + 1)] = root
        target = advance(tile, t * (width + 1) + 1)
        if is_reordered:
            for j in range(width):
                target[j] = root * (row[order[j]] - origin[j])
        else:
            for j in range(width):
                target[j] = root * (row[j] - origin[j])
    return 0


def shift_columns(
    table: Pointer,
    step: int,
    chosen: Pointer,
    listed: int,
    count: int,
    columns: Pointer,
    width: int,
    centre: Pointer,
    shifted: Pointer,
) -> int:
    """Copy some rows and columns, less one row of `centre` (2, width) and then the other."""
    for k in range(count):
        row, copy = advance(table, step * (chosen[k] if listed else k)), advance(shifted, k * width)
        for j in range(width):
            copy[j] = (row[columns[j]] - centre[j]) - centre[width + j]
    return 0
