"""Compiled operations on runs of float64."""

from lmsstream.kernel.jit import Pointer, inner
from lmsstream.kernel.simd import LANES, fma, lane_sum, load, splat, store

PAD = 8  # arrays are padded to this many numbers, a whole number of vectors on any processor


@inner
def padded(count: int) -> int:
    return -(-count // PAD) * PAD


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
