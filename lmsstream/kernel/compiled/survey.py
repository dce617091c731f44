"""One pass for the Gram matrix and each row's leverage."""

from lmsstream.kernel.arena import Pointer
from lmsstream.kernel.compiled import moments, simd, whitening
from lmsstream.kernel.compiled.jit import inner
from lmsstream.kernel.compiled.moments import RowList
from lmsstream.kernel.compiled.vectors import copy
from lmsstream.kernel.layouts import TILE, Metric, Transform


def survey(
    values: Pointer,
    size: int,
    width: int,
    index: Pointer,
    listed: int,
    weights: Pointer,
    weighted: int,
    length: int,
    transform_table: Pointer,
    metric_table: Pointer,
    careful: int,
    whitener: Pointer,
    gram: Pointer,
    leverage: Pointer,
    weight_scale: Pointer,
) -> int:
    """Say whether the transform is sound. `whitener` finishes its whitening."""
    listing = RowList(values, size, width, index, listed, weights, weighted, 1.0, 0)
    rows = moments.segment_of(listing, 0, length)
    transform = whitening.carve_transform(transform_table)
    metric = whitening.carve_metric(metric_table)
    dims, stride = transform.dims, transform.stride
    whitening.choose_transform(rows, transform, metric, careful != 0)
    for j in range(dims):
        transform.units[j] = 1.0 if transform.whitened[0] else metric.unit[j]
    transform.watching[0] = 1
    transform.leverage_at[0] = simd.address_of(leverage)
    moments.gram_of(rows, transform, 0, 1, length, metric.gram)
    transform.watching[0] = 0
    if not whitening.judge_transform(transform, metric):
        return 0
    if not _units_held(transform, metric):
        copy(metric.unit, transform.units, dims)
        for start in range(0, length, TILE):
            count = min(TILE, length - start)
            tile = moments.load_tile(rows, transform, start, 1, count)
            moments.write_leverage(tile, count, transform, start)
    for i in range(dims):
        column = metric.order[i]
        for j in range(dims):
            gram[i * dims + j] = metric.gram[i * stride + j]
            whitener[column * dims + j] = metric.unit[column] * metric.inverse[i * stride + j]
    weight_scale[0] = rows.weight_scale
    return 1


def transform_rows(
    values: Pointer,
    size: int,
    width: int,
    index: Pointer,
    listed: int,
    weights: Pointer,
    weighted: int,
    length: int,
    weight_scale: float,
    transform_table: Pointer,
    points: Pointer,
) -> int:
    """Write the rows (length, stride) as the survey saw them, to the last bit of its whitening."""
    rows = RowList(values, size, width, index, listed, weights, weighted, weight_scale, length)
    transform = whitening.carve_transform(transform_table)
    for start in range(0, length, TILE):
        count = min(TILE, length - start)
        tile = moments.load_tile(rows, transform, start, 1, count)
        copy(tile, simd.advance(points, start * transform.stride), count * transform.stride)
    return 0


@inner
def _units_held(transform: Transform, metric: Metric) -> bool:
    """Say whether the sample's scales are within a factor of two of all the rows' proportions."""
    least, most = 1e300, 0.0
    for j in range(transform.dims):
        if metric.gram[j * transform.stride + j] > 0.0:
            ratio = transform.units[j] / metric.unit[j]
            least, most = min(least, ratio), max(most, ratio)
    return most <= 2 * least
