"""The booster: eliminate among the sums of groups of rows, keep the survivors, and repeat.

One pass computes many small groups. Runs of them, added up, are the groups of the first few levels,
so that only a sixteenth of the rows is read a second time.
"""

import itertools
import math
from typing import NamedTuple

import numpy as np

from lmsstream.arrays import Floats, Ints
from lmsstream.errors import NumericalError
from lmsstream.kernel.bounds import Bounds
from lmsstream.kernel.elimination import eliminate, workspace_size
from lmsstream.kernel.jit import FLOAT, FLOATS, INT, INTS, INTS_IN, Pointer, entry, inlined, inner
from lmsstream.kernel.moments import (
    ROWS_SIGNATURE,
    Frame,
    Rows,
    add_compensated,
    gram_of,
    position,
    rows_from,
    weight,
)
from lmsstream.kernel.selection import Selection
from lmsstream.kernel.simd import address, advance
from lmsstream.kernel.sizes import coreset_size
from lmsstream.kernel.vectors import add_multiple, clear, copy, padded, round_up
from lmsstream.kernel.whitening import (
    Metric,
    bounds_in,
    choose_frame,
    distortion,
    frame_memory,
    judge_frame,
    lay_out,
    tolerance_for,
)

FAILED = -1
MIN_GROUP_ROWS = 16  # under this, reading rows again is cheaper than storing their sums
NEGLIGIBLE_TRACE = 1e-100


class Space(NamedTuple):
    limit: int  # rows that may be left
    groups: int  # points in one elimination
    split: int  # the most small groups to a group
    sums: Pointer  # a packed Gram matrix for each small group
    points: Pointer
    units: Pointer
    factors: Pointer
    traces: Pointer
    before: Pointer
    after: Pointer
    alive: Pointer
    elimination: Pointer


def boost(rows: Selection, limit: int, groups: int | None = None) -> Selection:
    """At most `limit` of the rows, with the same moments. `groups` defaults to 2m."""
    return boost_runs(rows, np.array([0, rows.size]), limit, groups)[0]


def boost_runs(
    rows: Selection,
    edges: Ints,
    limit: int,
    groups: int | None = None,
    bounds: Bounds | None = None,
) -> list[Selection]:
    """The same for each run of rows between two edges, in one call that holds no GIL.

    Every run is longer than `limit`, and several runs need `rows.chosen`. The rows are added to
    `bounds` on the way.
    """
    size = coreset_size(rows.width)
    groups = min(groups or 2 * size, int(np.diff(edges).max()))
    split = 8 if groups * size <= 250_000 else 2 if groups * size <= 2_000_000 else 1
    room = padded(max(groups * split, size))
    points = (room + 8 + (groups if split > 1 else 0)) * padded(size)
    work = np.empty(5 * room + points + workspace_size(groups, size) + 8)
    work = work[-work.ctypes.data // 8 % 8 :]
    alive, index, weights = (
        np.empty(room, np.int64),
        np.empty(rows.size, np.int64),
        np.empty(rows.size),
    )
    ends, tolerance = np.empty(len(edges) - 1, np.int64), tolerance_for(rows.width)
    memory = (*frame_memory(rows.width), work, alive)
    if not _boost_arrays(
        *rows.for_kernel(), edges, *memory, limit, groups, split, tolerance, index, weights, ends
    ):
        rows.require_finite()
        raise NumericalError(
            f"A reduction of {rows.size:,} rows failed its accuracy check, so no coreset was made. "
            "The sketch method needs no elimination: try --method sketch."
        )
    if bounds:
        seen = bounds_in(memory[0], rows.width)
        bounds.widen(seen[:1], seen[1:2], seen[2:].view(np.uint64))
    return [
        Selection(rows.table, index[first:end].copy(), weights[first:end].copy())
        for first, end in itertools.pairwise([0, *ends.tolist()])
    ]


@inlined
def _boost(
    rows: Rows,
    frame: Frame,
    metric: Metric,
    space: Space,
    caution: int,
    tolerance: float,
    index: Pointer,
    weights: Pointer,
) -> int:
    """Write the kept rows to `index` and `weights` and count them, or return `FAILED`.

    From `caution` 1 the frame is fitted to all rows; from 2 the slow elimination does all the work.
    """
    choose_frame(rows, frame, metric, caution >= 1)
    judged = False
    while rows.length > space.limit:
        split = space.split
        while split > 1 and rows.length < space.groups * split * MIN_GROUP_ROWS:
            split //= 2
        count = min(rows.length, space.groups * split)
        frame.watching[0] = caution == 0 and not judged
        _sum_groups(rows, frame, count, space.sums, metric.scratch)
        frame.watching[0] = 0
        if not judged:
            _add_up(space, count, frame, metric)
            if not judge_frame(frame, metric):
                return FAILED
            _spread_units(metric.unit, frame.dims, space.units)
            judged = True
        enough = space.limit * count // rows.length
        alive = _thin_groups(space, count, enough, split, frame.dims, tolerance / 4, caution >= 2)
        if alive == FAILED:
            return FAILED
        kept = 0
        for a in range(alive):
            group = space.alive[a]
            for k in range(group * rows.length // count, (group + 1) * rows.length // count):
                index[kept], weights[kept] = (
                    position(rows, k),
                    weight(rows, k) * space.factors[group],
                )
                kept += weights[kept] > 0.0
        rows = Rows(
            rows.values,
            rows.size,
            rows.width,
            judged,
            index,
            judged,
            weights,
            rows.weight_scale,
            kept,
        )
    gram_of(rows, frame, 0, 1, rows.length, space.sums)
    return rows.length if distortion(frame, metric, space.sums) <= tolerance else FAILED


@inlined
def _sum_groups(rows: Rows, frame: Frame, count: int, sums: Pointer, gram: Pointer) -> None:
    size = frame.dims * (frame.dims + 1) // 2
    for group in range(count):
        first, end = group * rows.length // count, (group + 1) * rows.length // count
        gram_of(rows, frame, first, 1, end - first, gram)
        packed = advance(sums, group * round_up(size))
        for i in range(frame.dims):
            copy(advance(gram, i * frame.stride), advance(packed, i * (i + 1) // 2), i + 1)
        clear(advance(packed, size), round_up(size) - size)


@inner
def _add_up(space: Space, count: int, frame: Frame, metric: Metric) -> None:
    stride = round_up(frame.dims * (frame.dims + 1) // 2)
    total, lost = space.before, space.after
    clear(total, stride)
    clear(lost, stride)
    for group in range(count):
        add_compensated(advance(space.sums, group * stride), total, lost, stride)
    for i in range(frame.dims):
        copy(advance(total, i * (i + 1) // 2), advance(metric.gram, i * frame.stride), i + 1)


@inner
def _spread_units(unit: Pointer, dims: int, units: Pointer) -> None:
    clear(units, round_up(dims * (dims + 1) // 2))
    for i in range(dims):
        for j in range(i + 1):
            units[i * (i + 1) // 2 + j] = unit[i] * unit[j]


@inner
def _thin_groups(
    space: Space, count: int, enough: int, split: int, dims: int, tolerance: float, careful: bool
) -> int:
    """Eliminate among runs of small groups, ever shorter, until single ones are left."""
    size = dims * (dims + 1) // 2
    stride, alive, factors = round_up(size), space.alive, space.factors
    for group in range(count):
        alive[group], factors[group] = group, 1.0
    while count > max(size, enough):
        runs = min(count, space.groups)
        for run in range(runs):
            point = advance(space.points, run * stride)
            if split > 1:  # else the sums are the points, and share their memory
                clear(point, stride)
                for a in range(run * count // runs, (run + 1) * count // runs):
                    add_multiple(
                        factors[alive[a]], advance(space.sums, alive[a] * stride), point, stride
                    )
            else:
                point = advance(space.sums, run * stride)
            space.traces[run] = _normalise(point, space.units, dims, stride)
        points = space.points if split > 1 else space.sums
        if not eliminate(
            points, space.traces, runs, size, tolerance, careful, space.after, space.elimination
        ):
            return FAILED
        kept = 0
        for run in range(runs):
            if space.after[run] > 0.0 and space.traces[run] > 0.0:
                for a in range(run * count // runs, (run + 1) * count // runs):
                    factors[alive[a]] *= space.after[run] / space.traces[run]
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
def _is_finite(rows: Rows) -> bool:
    for k in range(rows.length):
        for j in range(rows.width):
            if not math.isfinite(rows.values[position(rows, k) * rows.width + j]):
                return False
    return True


@entry(
    *ROWS_SIGNATURE, INTS_IN, FLOATS, INTS, FLOATS, INTS, INT, INT, INT, FLOAT, INTS, FLOATS, INTS
)
def _boost_arrays(
    values: Floats,
    index: Ints,
    weights: Floats,
    edges: Ints,
    frame_floats: Floats,
    frame_ints: Ints,
    work: Floats,
    alive: Ints,
    limit: int,
    groups: int,
    split: int,
    tolerance: float,
    kept_index: Ints,
    kept_weights: Floats,
    ends: Ints,
) -> bool:
    frame, metric = lay_out(values.shape[1], address(frame_floats), address(frame_ints))
    stride, room = round_up(frame.dims * (frame.dims + 1) // 2), alive.size
    sums = advance(address(work), 5 * room)
    points = advance(sums, (room + 8) * stride)
    elimination = advance(points, groups * stride if split > 1 else 0)
    units, factors, traces = (
        address(work),
        advance(address(work), room),
        advance(address(work), 2 * room),
    )
    space = Space(
        limit,
        groups,
        split,
        sums,
        points,
        units,
        factors,
        traces,
        advance(traces, room),
        advance(traces, 2 * room),
        address(alive),
        elimination,
    )
    done = 0
    for run in range(ends.size):
        rows = rows_from(values, index, weights, edges[run], edges[run + 1])
        places, masses = advance(address(kept_index), done), advance(address(kept_weights), done)
        kept, caution = FAILED, 0
        while kept == FAILED and caution < 3:
            kept = _boost(rows, frame, metric, space, caution, tolerance, places, masses)
            caution += 1
            if kept == FAILED and not _is_finite(rows):
                return False
        if kept == FAILED:
            return False
        done += kept
        ends[run] = done
    return True
