"""The booster: eliminate among the sums of bundles of rows, keep the survivors, and repeat.

Of 2m bundles at most m survive, so each level halves the rows. One pass adds up many small bundles.
Neighbouring ones, added up, are the bundles of the first few levels, so that only a sixteenth of
the rows is read a second time.
"""

import math

from lmsstream.kernel.arena import Pointer
from lmsstream.kernel.compiled import moments, whitening
from lmsstream.kernel.compiled.elimination import carve_workspace, eliminate
from lmsstream.kernel.compiled.jit import carver, inlined, inner
from lmsstream.kernel.compiled.moments import RowList, position, weight
from lmsstream.kernel.compiled.simd import advance
from lmsstream.kernel.compiled.vectors import add_multiple, clear, copy
from lmsstream.kernel.layouts import SPLIT_ROWS, TABLEAUS, Metric, Space, Transform, Workspace

FAILED = -1
NEGLIGIBLE_TRACE = 1e-100


carve_space = carver(Space)


@inlined
def _boost(
    rows: RowList,
    transform: Transform,
    metric: Metric,
    space: Space,
    work: Workspace,
    caution: int,
    tolerance: float,
    index: Pointer,
    weights: Pointer,
) -> int:
    """Write the kept rows to `index` and `weights` and count them, or return `FAILED`.

    From `caution` 1 the transform is fitted to all rows; at 2 reflections do every elimination.
    """
    whitening.choose_transform(rows, transform, metric, caution >= 1)
    judged = False
    while rows.length > space.limit:
        split = space.split
        while split > 1 and rows.length < space.bundles * split * split * SPLIT_ROWS:
            split //= 2
        count = min(rows.length, space.bundles * split)
        transform.watching[0] = caution == 0 and not judged
        _sum_bundles(rows, transform, count, space)
        transform.watching[0] = 0
        if not judged:
            _add_up(space, count, metric)
            if not whitening.judge_transform(transform, metric):
                return FAILED
            _spread_units(metric.unit, space)
            judged = True
        enough = space.limit * count // rows.length
        tableaus = TABLEAUS if caution < 2 else 0
        alive = _thin_bundles(space, work, count, enough, split, tolerance / 4, tableaus)
        if alive == FAILED:
            return FAILED
        kept = 0
        for a in range(alive):
            bundle = space.alive[a]
            for k in range(bundle * rows.length // count, (bundle + 1) * rows.length // count):
                index[kept] = position(rows, k)
                weights[kept] = weight(rows, k) * space.factors[bundle]
                if weights[kept] > 0.0:
                    kept += 1
        scale = rows.weight_scale
        rows = RowList(rows.values, rows.size, rows.width, index, 1, weights, 1, scale, kept)
    moments.gram_of(rows, transform, 0, 1, rows.length, space.gram)
    return rows.length if whitening.distortion(metric, space.gram) <= tolerance else FAILED


@inlined
def _sum_bundles(rows: RowList, transform: Transform, count: int, space: Space) -> None:
    size = space.dims * (space.dims + 1) // 2
    for bundle in range(count):
        first, end = bundle * rows.length // count, (bundle + 1) * rows.length // count
        moments.gram_of(rows, transform, first, 1, end - first, space.gram)
        packed = advance(space.sums, bundle * space.stride)
        for i in range(space.dims):
            row = advance(space.gram, i * transform.stride)
            copy(row, advance(packed, i * (i + 1) // 2), i + 1)
        clear(advance(packed, size), space.stride - size)


@inner
def _add_up(space: Space, count: int, metric: Metric) -> None:
    total = space.total
    stride = space.stride
    clear(total, stride)
    clear(space.lost, stride)
    for bundle in range(count):
        moments.add_compensated(advance(space.sums, bundle * stride), total, space.lost, stride)
    for i in range(space.dims):
        copy(advance(total, i * (i + 1) // 2), advance(metric.gram, i * metric.stride), i + 1)


@inner
def _spread_units(unit: Pointer, space: Space) -> None:
    clear(space.units, space.stride)
    for i in range(space.dims):
        for j in range(i + 1):
            space.units[i * (i + 1) // 2 + j] = unit[i] * unit[j]


@inlined
def _thin_bundles(
    space: Space,
    work: Workspace,
    count: int,
    enough: int,
    split: int,
    tolerance: float,
    tableaus: int,
) -> int:
    """Eliminate among sums of small bundles, of ever fewer each; count the bundles left alive."""
    stride = space.stride
    alive = space.alive
    factors = space.factors
    traces = space.traces
    points = space.points if split > 1 else space.sums  # unsplit, the sums are the points
    for bundle in range(count):
        alive[bundle] = bundle
        factors[bundle] = 1.0
    while count > max(work.dims, enough):
        n_points = min(count, space.bundles)
        for k in range(n_points):
            point = advance(points, k * stride)
            if split > 1:
                clear(point, stride)
                for a in range(k * count // n_points, (k + 1) * count // n_points):
                    small = advance(space.sums, alive[a] * stride)
                    add_multiple(factors[alive[a]], small, point, stride)
            traces[k] = _normalise(point, space.units, space.dims, stride)
        if not eliminate(points, traces, n_points, tolerance, tableaus, space.new_traces, work):
            return FAILED
        kept = 0
        for k in range(n_points):
            if space.new_traces[k] > 0.0 and traces[k] > 0.0:
                for a in range(k * count // n_points, (k + 1) * count // n_points):
                    factors[alive[a]] *= space.new_traces[k] / traces[k]
                    alive[kept] = alive[a]
                    kept += 1
        count = kept
    return count


@inner
def _normalise(point: Pointer, units: Pointer, dims: int, stride: int) -> float:
    """Bring a packed Gram matrix to unit scale and then to unit trace; return the trace."""
    trace = 0.0
    for i in range(dims):
        trace += point[i * (i + 3) // 2] * units[i * (i + 3) // 2]
    inverse = 1.0 / trace if trace > NEGLIGIBLE_TRACE else 0.0
    for i in range(stride):
        point[i] = point[i] * units[i] * inverse
    return trace if inverse else 0.0


@inner
def _is_finite(rows: RowList) -> bool:
    for k in range(rows.length):
        for j in range(rows.width):
            if not math.isfinite(rows.values[position(rows, k) * rows.width + j]):
                return False
    return True


def boost_each(
    values: Pointer,
    size: int,
    width: int,
    index: Pointer,
    listed: int,
    weights: Pointer,
    weighted: int,
    edges: Pointer,
    first: int,
    end: int,
    transform_table: Pointer,
    metric_table: Pointer,
    space_table: Pointer,
    work_table: Pointer,
    tolerance: float,
    kept_edges: Pointer,
) -> int:
    """Reduce the segments from `first` on, and give the number of the one that fails, or `end`.

    Reflections are offered only for a segment that has failed without them, and been watched.
    """
    listing = RowList(values, size, width, index, listed, weights, weighted, 1.0, 0)
    transform = whitening.carve_transform(transform_table)
    metric = whitening.carve_metric(metric_table)
    space = carve_space(space_table)
    work = carve_workspace(work_table)
    least = 1 if work.dgeqrf else 0
    for segment in range(first, end):
        rows = moments.segment_of(listing, edges[segment], edges[segment + 1])
        done = kept_edges[segment]
        places, masses = advance(space.kept_index, done), advance(space.kept_weights, done)
        kept = FAILED
        for caution in range(least, least + 2):
            kept = _boost(rows, transform, metric, space, work, caution, tolerance, places, masses)
            if kept != FAILED or not _is_finite(rows):
                break
        if kept == FAILED:
            return segment
        kept_edges[segment + 1] = done + kept
    return end
