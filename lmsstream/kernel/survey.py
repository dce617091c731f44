"""The exact Gram matrix of many rows and each row's leverage, in a sound frame."""

from typing import NamedTuple

import numpy as np

from lmsstream.arrays import Floats, Ints
from lmsstream.kernel.jit import FLAG, FLOATS, INTS, MATRIX, entry
from lmsstream.kernel.moments import ROWS_SIGNATURE, TILE, gram_of, load_tile, rows_from
from lmsstream.kernel.selection import Selection
from lmsstream.kernel.simd import LANES, address, fma, lane_sum, load, multiply, splat
from lmsstream.kernel.whitening import choose_frame, frame_memory, judge_frame, lay_out


class Survey(NamedTuple):
    scale: Floats
    shift: Floats
    weight_scale: float
    whitener: Floats
    gram: Floats  # the identity, but for directions in which the rows do not vary
    leverage: Floats  # within a small factor

    def whiten(self, rows: Floats, weights: Floats) -> Floats:
        scaled = np.column_stack([rows, np.zeros(len(rows))]) * self.scale + self.shift
        return (scaled * np.sqrt(weights * self.weight_scale)[:, None]) @ self.whitener


def survey(rows: Selection) -> Survey | None:
    """None where no sound frame was found."""
    dims = rows.width + 1
    ends, leverage = np.zeros((3, dims)), np.empty(rows.size)
    for careful in (False, True):
        first, second, gram = np.zeros((3, dims, dims))
        memory = frame_memory(rows.width)
        if _survey(*rows.for_kernel(), *memory, careful, ends, first, second, gram, leverage):
            return Survey(
                ends[0], ends[1], ends[2, 0], first @ second, second.T @ gram @ second, leverage
            )
        rows.require_finite()
    return None


@entry(*ROWS_SIGNATURE, FLOATS, INTS, FLAG, MATRIX, MATRIX, MATRIX, MATRIX, FLOATS)
def _survey(
    values: Floats,
    index: Ints,
    weights: Floats,
    frame_floats: Floats,
    frame_ints: Ints,
    careful: bool,
    ends: Floats,
    first: Floats,
    second: Floats,
    gram: Floats,
    leverage: Floats,
) -> bool:
    rows = rows_from(values, index, weights, 0, leverage.size)
    frame, metric = lay_out(rows.width, address(frame_floats), address(frame_ints))
    dims, stride = frame.dims, frame.stride
    choose_frame(rows, frame, metric, careful)
    gram_of(rows, frame, 0, 1, rows.length, metric.gram)
    if not judge_frame(frame, metric):
        return False
    ends[2, 0] = rows.weight_scale
    for i in range(dims):
        ends[0, i], ends[1, i] = frame.scale[i], frame.shift[i]
        for j in range(dims):
            gram[i, j] = metric.gram[i * stride + j]
            second[metric.order[i], j] = (
                metric.unit[metric.order[i]] * metric.inverse[i * stride + j]
            )
            if frame.whitened[0]:
                first[frame.order[i], j] = frame.whitener[i * stride + j]
            else:
                first[i, j] = i == j
    for start in range(0, rows.length, TILE):
        count = min(TILE, rows.length - start)
        tile = load_tile(rows, frame, start, 1, count)
        for t in range(count):
            squares = splat(0.0)
            for j in range(0, dims, LANES):
                value = multiply(load(tile, t * stride + j), load(metric.unit, j))
                squares = fma(value, value, squares)
            leverage[start + t] = lane_sum(squares)
    return True
