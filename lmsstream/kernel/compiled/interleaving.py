"""Columns to rows. A tile is put together in the cache, and then streamed past it."""

from typing import Any

from numba import types

from lmsstream.kernel.arena import PAD, Pointer
from lmsstream.kernel.compiled import simd
from lmsstream.kernel.compiled.jit import carver, inner
from lmsstream.kernel.compiled.simd import LANES, advance, floats_at, fma, load, splat
from lmsstream.kernel.compiled.vectors import copy
from lmsstream.kernel.layouts import Tray

_AHEAD = 512  # numbers that are asked for before they are needed
_float32_at = simd.pointer_maker(types.float32)
carve_tray = carver(Tray)


def interleave(columns: Pointer, length: int, table: Pointer, rows: Pointer) -> int:
    """`columns` has their addresses, then steps, then kinds. Say whether every value is finite."""
    tray = carve_tray(table)
    width, tile = tray.width, tray.tile
    plain = 0  # the first columns that are contiguous float64
    while plain < width and columns[width + plain] == 1 and columns[2 * width + plain] == 0:
        plain += 1
    if width == plain == 1:  # it is in order already
        loose = _before_a_line(rows, length)
        sent = loose + (length - loose) // PAD * PAD
        source = floats_at(columns[0])
        poison = _send(source, rows, loose, sent)
        poison += _send(advance(source, sent), advance(rows, sent), length - sent, 0)
        simd.finish_streams()
        return int(poison == 0.0)
    poison = 0.0  # zero times a number is zero, unless that is not finite
    held = 0  # numbers in the tile, which wait for the rest of their cache line
    for number in range((length + tray.rows - 1) // tray.rows):
        first = number * tray.rows
        count = min(tray.rows, length - first)
        turned = plain if plain >= LANES and count == tray.rows else 0
        _transpose(columns, turned, first, count, advance(tile, held), width)
        for j in range(turned, width):
            address, step, kind = columns[j], columns[width + j], columns[2 * width + j]
            target = advance(tile, held + j)
            if kind == 0:
                _spread(floats_at(address), first, step, count, target, width)
            elif kind == 1:
                _spread(_float32_at(address), first, step, count, target, width)
            else:
                _spread(simd.ints_at(address), first, step, count, target, width)
        held += count * width
        loose = _before_a_line(rows, held)
        sent = loose + (held - loose) // PAD * PAD
        poison += _send(tile, rows, loose, sent)
        rows = advance(rows, sent)
        held -= sent
        copy(advance(tile, sent), tile, held)
    poison += _send(tile, rows, held, held)
    simd.finish_streams()
    return int(poison == 0.0)


@inner
def _before_a_line(rows: Pointer, count: int) -> int:
    """Count those of so many numbers that lie before the start of a cache line."""
    return int(min(-(simd.address_of(rows) // 8) % PAD, count))


@inner
def _send(tile: Pointer, rows: Pointer, loose: int, count: int) -> float:
    """Store `loose` numbers singly and the rest as whole lines. Give the sum of zero times each."""
    poison, even, odd = 0.0, splat(0.0), splat(0.0)
    for i in range(loose):
        rows[i] = tile[i]
        poison += 0.0 * tile[i]
    for i in range(loose, count, LANES):
        simd.prefetch(tile, i + _AHEAD)
        simd.stream(rows, i, load(tile, i))
        even, odd = odd, fma(load(tile, i), splat(0.0), even)
    return float(poison + simd.lane_sum(simd.add(even, odd)))


@inner
def _transpose(
    addresses: Pointer, columns: int, first: int, count: int, target: Pointer, width: int
) -> None:
    for next_column in range(0, columns, LANES):
        j = min(next_column, columns - LANES)  # the last square overlaps the one before
        for t in range(0, count, LANES):
            for own in range(next_column, j + LANES):
                simd.prefetch(floats_at(addresses[own]), first + t + 3 * count)
            simd.transpose(advance(addresses, j), first + t, advance(target, t * width + j), width)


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
