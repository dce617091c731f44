"""Columns to rows. A tile is put together in the cache, and then streamed past it."""

from typing import Any

from numba import types

from lmsstream.kernel.arena import PAD, Pointer
from lmsstream.kernel.compiled import simd
from lmsstream.kernel.compiled.jit import carver, inner
from lmsstream.kernel.compiled.simd import LANES, advance, floats_at, fma, load, splat
from lmsstream.kernel.compiled.vectors import copy
from lmsstream.kernel.layouts import Tray

_float32_at = simd.pointer_maker(types.float32)
carve_tray = carver(Tray)


def interleave(columns: Pointer, length: int, table: Pointer, rows: Pointer) -> int:
    """`columns` has each one's address, step and kind. Say whether every value is finite."""
    tray = carve_tray(table)
    width, tile = tray.width, tray.tile
    poison = 0.0  # zero times a number is zero, unless that is not finite
    held = 0  # numbers in the tile, which wait for the rest of their cache line
    for number in range((length + tray.rows - 1) // tray.rows):
        first = number * tray.rows
        count = min(tray.rows, length - first)
        for j in range(width):
            address, step, kind = columns[3 * j], columns[3 * j + 1], columns[3 * j + 2]
            target = advance(tile, held + j)
            if kind == 0:
                _spread(floats_at(address), first, step, count, target, width)
            elif kind == 1:
                _spread(_float32_at(address), first, step, count, target, width)
            else:
                _spread(simd.ints_at(address), first, step, count, target, width)
        held += count * width
        loose = min(-(simd.address_of(rows) // 8) % PAD, held)
        sent = loose + (held - loose) // PAD * PAD
        poison += _send(tile, rows, loose, sent)
        rows = advance(rows, sent)
        held -= sent
        copy(advance(tile, sent), tile, held)
    poison += _send(tile, rows, held, held)
    simd.finish_streams()
    return int(poison == 0.0)


@inner
def _send(tile: Pointer, rows: Pointer, loose: int, count: int) -> float:
    """Store `loose` numbers singly and the rest as whole lines. Give the sum of zero times each."""
    poison, even, odd = 0.0, splat(0.0), splat(0.0)
    for i in range(loose):
        rows[i] = tile[i]
        poison += 0.0 * tile[i]
    for i in range(loose, count, LANES):
        simd.stream(rows, i, load(tile, i))
        even, odd = odd, fma(load(tile, i), splat(0.0), even)
    return float(poison + simd.lane_sum(simd.add(even, odd)))


@inner
def _spread(column: Any, first: int, step: int, count: int, target: Pointer, width: int) -> None:
    source = advance(column, first * step)
    ahead = advance(source, 4 * count * step)
    whole = count // PAD * PAD
    if step == 1 and width == 1:
        for t in range(0, count, PAD):
            simd.prefetch(ahead, t)
        for t in range(count):
            target[t] = source[t]
        return
    for t in range(0, whole, PAD):
        simd.prefetch(ahead, t * step)
        for k in range(PAD):
            target[(t + k) * width] = source[(t + k) * step]
    for t in range(whole, count):
        target[t * width] = source[t * step]
