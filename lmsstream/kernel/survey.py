"""The exact Gram matrix of many rows and each row's leverage, after a sound transform."""

from typing import NamedTuple

import numpy as np

from lmsstream.arrays import Floats, Ints
from lmsstream.kernel import whitening
from lmsstream.kernel.bounds import Bounds
from lmsstream.kernel.jit import FLAG, FLOATS, INTS, MATRIX, entry
from lmsstream.kernel.moments import ROWS_SIGNATURE, TILE, gram_of, load_tile, rows_from
from lmsstream.kernel.selection import Selection
from lmsstream.kernel.simd import LANES, fma, lane_sum, load, multiply, splat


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


def survey(rows: Selection, bounds: Bounds | None) -> Survey | None:
    """Survey the rows and add them to `bounds`, or do neither if no sound transform is found."""
    dims = rows.width + 1
    leverage = np.empty(rows.size)
    for careful in (False, True):
        first, second, gram = squares = np.zeros((3, dims, dims))
        transform, metric = whitening.arenas_for(rows.width)
        tables = transform.table, metric.table
        if weight_scale := _survey(*rows.for_kernel(), *tables, careful, *squares, leverage):
            whitening.add_watched(transform, bounds)
            scale, shift = transform["scale"][:dims], transform["shift"][:dims]
            white = second.T @ gram @ second
            return Survey(scale, shift, weight_scale, first @ second, white, leverage)
        rows.require_finite()
    return None


@entry(*ROWS_SIGNATURE, INTS, INTS, FLAG, MATRIX, MATRIX, MATRIX, FLOATS)
def _survey(
    values: Floats,
    index: Ints,
    weights: Floats,
    transform_table: Ints,
    metric_table: Ints,
    careful: bool,
    first: Floats,
    second: Floats,
    gram: Floats,
    leverage: Floats,
) -> float:
    """Give the scale of the weights, or zero if unsound. `second` finishes `first`'s whitening."""
    rows = rows_from(values, index, weights, 0, leverage.size)
    transform = whitening.carve_transform(transform_table)
    metric = whitening.carve_metric(metric_table)
    dims, stride = transform.dims, transform.stride
    whitening.choose_transform(rows, transform, metric, careful)
    gram_of(rows, transform, 0, 1, rows.length, metric.gram)
    if not whitening.judge_transform(transform, metric):
        return 0.0
    for i in range(dims):
        column = metric.order[i]
        for j in range(dims):
            gram[i, j] = metric.gram[i * stride + j]
            second[column, j] = metric.unit[column] * metric.inverse[i * stride + j]
            if transform.whitened[0]:
                first[transform.order[i], j] = transform.whitener[i * stride + j]
            else:
                first[i, j] = i == j
    transform.watching[0] = 1
    for start in range(0, rows.length, TILE):
        count = min(TILE, rows.length - start)
        tile = load_tile(rows, transform, start, 1, count)
        for t in range(count):
            squares = splat(0.0)
            for j in range(0, dims, LANES):
                value = multiply(load(tile, t * stride + j), load(metric.unit, j))
                squares = fma(value, value, squares)
            leverage[start + t] = lane_sum(squares)
    return float(rows.weight_scale)
