"""Columns to rows, a tile at a time, so that both stay in the cache."""

from typing import Any

from numba import types

from lmsstream.kernel.arena import Pointer
from lmsstream.kernel.compiled import simd
from lmsstream.kernel.compiled.jit import inner
from lmsstream.kernel.compiled.simd import LANES, advance, floats_at, fma, load, splat

_TILE_NUMBERS = 2048
_float32_at, _int64_at = simd.pointer_maker(types.float32), simd.pointer_maker(types.int64)


def interleave(columns: Pointer, width: int, length: int, rows: Pointer) -> int:
    """`columns` has each one's address, step and kind. Say whether every value is finite."""
    tile = max(_TILE_NUMBERS // width, 32)
    poison, rest = splat(0.0), 0.0  # zero times a number is zero, unless that is not finite
    for number in range((length + tile - 1) // tile):
        first = number * tile
        count = min(tile, length - first)
        target = advance(rows, first * width)
        for j in range(width):
            address, step, kind = columns[3 * j], columns[3 * j + 1], columns[3 * j + 2]
            if kind == 0:
                _spread(floats_at(address), first, step, count, advance(target, j), width)
            elif kind == 1:
                _spread(_float32_at(address), first, step, count, advance(target, j), width)
            else:
                _spread(_int64_at(address), first, step, count, advance(target, j), width)
        whole = count * width // LANES * LANES
        other = splat(0.0)
        for i in range(0, whole, LANES):
            poison, other = other, fma(load(target, i), splat(0.0), poison)
        poison = simd.add(poison, other)
        for i in range(whole, count * width):
            rest += 0.0 * target[i]
    return int(simd.lane_sum(poison) + rest == 0.0)


@inner
def _spread(column: Any, first: int, step: int, count: int, target: Pointer, width: int) -> None:
    source = advance(column, first * step)
    if step == 1 and width == 1:
        for t in range(count):
            target[t] = source[t]
        return
    ahead = advance(source, count * step)
    for t in range(count // 4):
        simd.prefetch(ahead, 4 * t * step)
        for k in range(4):
            target[(4 * t + k) * width] = source[(4 * t + k) * step]
    for t in range(count // 4 * 4, count):
        target[t * width] = source[t * step]
