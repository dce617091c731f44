"""Compiled operations on runs of float64."""

import numpy as np

from lmsstream.arrays import Floats
from lmsstream.kernel.jit import Pointer, inner
from lmsstream.kernel.simd import LANES, fma, lane_sum, load, splat, store

PAD = 8  # arrays are padded to this many numbers, a whole number of vectors on any processor


def padded(count: int) -> int:
    return -(-count // PAD) * PAD


round_up = inner(padded)


def aligned_zeros(count: int) -> Floats:
    """Zeros that start on a cache line. Pages that are never touched cost nothing."""
    memory = np.zeros(count + PAD)
    return memory[-memory.ctypes.data // 8 % PAD :]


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
    whole = count - count % LANES
    for i in range(0, whole, LANES):
        store(target, i, fma(splat(factor), load(source, i), load(target, i)))
    for i in range(whole, count):
        target[i] += factor * source[i]


@inner
def dot(left: Pointer, right: Pointer, count: int) -> float:
    whole = count - count % LANES
    lanes = splat(0.0)
    for i in range(0, whole, LANES):
        lanes = fma(load(left, i), load(right, i), lanes)
    total: float = lane_sum(lanes)
    for i in range(whole, count):
        total += left[i] * right[i]
    return total
