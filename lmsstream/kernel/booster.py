"""The booster: eliminate among the sums of bundles of rows, keep the survivors, and repeat.

Of 2m bundles at most m survive, so each level halves the rows. One pass adds up many small bundles.
Neighbouring ones, added up, are the bundles of the first few levels, so that only a sixteenth of
the rows is read a second time.
"""

import math
from typing import NamedTuple

import numpy as np

from lmsstream.arrays import Floats, Ints
from lmsstream.errors import NumericalError
from lmsstream.kernel import moments, whitening
from lmsstream.kernel.arena import Arena, carver, floats, ints
from lmsstream.kernel.bounds import Bounds
from lmsstream.kernel.elimination import Workspace, carve_workspace, eliminate
from lmsstream.kernel.jit import FLOAT, FLOATS, INTS, INTS_IN, Pointer, entry, inlined, inner
from lmsstream.kernel.moments import RowList, Transform, position, weight
from lmsstream.kernel.selection import Selection
from lmsstream.kernel.simd import address, advance
from lmsstream.kernel.sizes import coreset_size
from lmsstream.kernel.vectors import add_multiple, clear, copy, padded
from lmsstream.kernel.whitening import Metric

FAILED = -1
MIN_BUNDLE_ROWS = 16  # under this, reading rows again is cheaper than storing their sums
NEGLIGIBLE_TRACE = 1e-100


class Space(NamedTuple):
    """The booster's settings and room. A packed Gram matrix is its lower triangle, row by row."""

    limit: int  # rows that may be left
    bundles: int  # points in one elimination
    split: int  # the most small bundles to a bundle
    dims: int  # the table's width and one
    stride: int  # m, padded: the numbers from one packed matrix to the next
    gram: Pointer = floats(lambda s: padded(s.dims) ** 2)  # of one bundle, or of the kept rows
    total: Pointer = floats(lambda s: s.stride)
    lost: Pointer = floats(lambda s: s.stride)  # by the rounding of that total
    units: Pointer = floats(lambda s: s.stride)  # bring the total to a unit diagonal
    alive: Pointer = ints(lambda s: s.bundles * s.split)  # the small bundles that are left
    factors: Pointer = floats(lambda s: s.bundles * s.split)  # on each one's weights
    sums: Pointer = floats(lambda s: s.bundles * s.split * s.stride)  # each one's Gram matrix
    points: Pointer = floats(lambda s: s.bundles * s.stride if s.split > 1 else 0)
    traces: Pointer = floats(lambda s: s.bundles)  # the points' weights
    new_traces: Pointer = floats(lambda s: s.bundles)


carve_space = carver(Space)


def boost(
    rows: Selection,
    edges: Ints,
    limit: int,
    bounds: Bounds | None = None,
    bundles: int | None = None,
) -> tuple[Selection, Ints]:
    """Reduce each segment between two `edges` to `limit` rows; give the kept rows and their edges.

    Every segment is longer than `limit`, and several need `rows.chosen`. The one compiled call
    holds no GIL, and adds the rows to `bounds` on its way. `bundles` defaults to 2m.
    """
    size = coreset_size(rows.width)
    bundles = min(bundles or 2 * size, int(np.diff(edges).max()))
    split = 8 if bundles * size <= 250_000 else 2 if bundles * size <= 2_000_000 else 1
    transform, metric = whitening.arenas_for(rows.width)
    space = Arena(Space(limit, bundles, split, rows.width + 1, padded(size)))
    work = Arena(Workspace(bundles, size))
    tables = transform.table, metric.table, space.table, work.table
    tolerance = whitening.tolerance_for(rows.width)
    index, weights = np.empty(rows.size, np.int64), np.empty(rows.size)
    kept_edges = np.zeros(len(edges), np.int64)
    if not _boost_each(*rows.for_kernel(), edges, *tables, tolerance, index, weights, kept_edges):
        rows.require_finite()
        raise NumericalError(
            f"A reduction of {rows.size:,} rows failed its accuracy check, so no coreset was made. "
            "The sketch method needs no elimination: try `method='sketch'`."
        )
    whitening.add_watched(transform, bounds)
    count = kept_edges[-1]
    return Selection(rows.table, index[:count].copy(), weights[:count].copy()), kept_edges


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

    From `caution` 1 the transform is fitted to all rows; from 2 reflections do every elimination.
    """
    whitening.choose_transform(rows, transform, metric, caution >= 1)
    judged = False
    while rows.length > space.limit:
        split = space.split
        while split > 1 and rows.length < space.bundles * split * MIN_BUNDLE_ROWS:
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
        alive = _thin_bundles(space, work, count, enough, split, tolerance / 4, caution >= 2)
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
        rows = RowList(rows.values, rows.size, rows.width, True, index, True, weights, scale, kept)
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


@inner
def _thin_bundles(
    space: Space,
    work: Workspace,
    count: int,
    enough: int,
    split: int,
    tolerance: float,
    careful: bool,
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
        if not eliminate(points, traces, n_points, tolerance, careful, space.new_traces, work):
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


@entry(*moments.ROWS_SIGNATURE, INTS_IN, INTS, INTS, INTS, INTS, FLOAT, INTS, FLOATS, INTS)
def _boost_each(
    values: Floats,
    index: Ints,
    weights: Floats,
    edges: Ints,
    transform_table: Ints,
    metric_table: Ints,
    space_table: Ints,
    work_table: Ints,
    tolerance: float,
    kept_index: Ints,
    kept_weights: Floats,
    kept_edges: Ints,
) -> bool:
    transform = whitening.carve_transform(transform_table)
    metric = whitening.carve_metric(metric_table)
    space = carve_space(space_table)
    work = carve_workspace(work_table)
    for segment in range(edges.size - 1):
        rows = moments.rows_from(values, index, weights, edges[segment], edges[segment + 1])
        done = kept_edges[segment]
        places, masses = advance(address(kept_index), done), advance(address(kept_weights), done)
        kept = FAILED
        for caution in range(3):
            kept = _boost(rows, transform, metric, space, work, caution, tolerance, places, masses)
            if kept != FAILED or not _is_finite(rows):
                break
        if kept == FAILED:
            return False
        kept_edges[segment + 1] = done + kept
    return True
