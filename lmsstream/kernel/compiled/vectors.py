"""Compiled operations on runs of float64."""

import numpy as np

from lmsstream.kernel import arena
from lmsstream.kernel.arena import Pointer
from lmsstream.kernel.compiled import simd
from lmsstream.kernel.compiled.jit import inner
from lmsstream.kernel.compiled.simd import LANES, fma, lane_sum, load, splat, store

padded = inner(arena.padded)


@inner
def power_of_two_under(size: float) -> float:
    """Give a power of two that brings `size` near one. Multiplying by it rounds nothing."""
    exponent = (np.float64(size).view(np.int64) >> 52) - 1022 if size else 0
    return float(np.int64((1023 - max(-1000, min(1000, exponent))) << 52).view(np.float64))


@inner
def clear(target: Pointer, count: int) -> None:
    for i in range(count):
        target[i] = 0.0


@inner
def copy(source: Pointer, target: Pointer, count: int) -> None:
    for i in range(count):
        target[i] = source[i]


@inner
def add_multiple(factor: float, source: Pointer, target: Pointer, count: int) -> None:
    """Here and below, `count` is a whole number of vectors."""
    for i in range(0, count, LANES):
        store(target, i, fma(splat(factor), load(source, i), load(target, i)))


@inner
def scale_by(factor: float, target: Pointer, count: int) -> None:
    for i in range(0, count, LANES):
        store(target, i, simd.multiply(splat(factor), load(target, i)))


@inner
def dot(left: Pointer, right: Pointer, count: int) -> float:
    even = odd = splat(0.0)  # two sums hide the latency
    for i in range(0, count, LANES):
        even, odd = odd, fma(load(left, i), load(right, i), even)
    return float(lane_sum(simd.add(even, odd)))


@inner
def place_of_largest(values: Pointer, count: int) -> int:
    """Find the first of the largest magnitudes."""
    best = splat(0.0)
    for i in range(0, count, LANES):
        best = simd.larger(simd.magnitude(load(values, i)), best)
    largest = simd.lane_max(best)
    for i in range(0, count, LANES):
        lane = simd.first_equal(simd.magnitude(load(values, i)), largest)
        if lane < LANES:
            return int(i + lane)
    return 0
