"""Cutting a leaf's rows into steps. Those that are past already are left out, and cost nothing."""

from collections.abc import Sequence

import numpy as np

from lmsstream.arrays import Floats, Ints
from lmsstream.coreset.clock import Clock
from lmsstream.kernel.counting import order_of
from lmsstream.table.forgetting import Forgetting

Rows = slice | Ints
Cut = tuple[Clock, Sequence[Rows]]  # with the rows of each of its steps
_STRIDE = 256


def by_position(first: int, count: int, forgetting: Forgetting) -> Cut:
    length = int(forgetting.step)
    last = (first + count - 1) // length
    steps = np.arange(max(first // length, last - forgetting.n_steps + 1), last + 1)
    edges = np.clip(np.append(steps, last + 1) * length, first, first + count)
    clock = Clock(steps, np.diff(edges), edges[1:] - 1.0, anchor=last)
    return clock, _slices(edges[:-1] - first, edges[1:] - first)


def by_time(times: Floats, forgetting: Forgetting) -> Cut:
    """A row whose time is NaN is in no step."""
    if (times[1:] >= times[:-1]).all() and not np.isnan(times[0]):
        return _in_order(times, forgetting)
    if not np.isnan(times.min()):
        return _in_any_order(times, forgetting)
    timed = np.flatnonzero(~np.isnan(times))
    clock, members = by_time(times[timed], forgetting) if len(timed) else (Clock(), [])
    return clock, [timed[rows] for rows in members]


def _in_order(times: Floats, forgetting: Forgetting) -> Cut:
    """Each step's rows lie together, and need no copy. Only where one ends are all looked at."""
    marks = forgetting.steps_of(np.append(times[::_STRIDE], times[-1]))
    rows = np.flatnonzero(np.diff(marks))[:, None] * _STRIDE + np.arange(_STRIDE + 1)
    rows = rows.clip(max=len(times) - 1)
    ends = rows[:, 1:][np.diff(forgetting.steps_of(times[rows])) > 0]
    edges = np.concatenate([[0], ends, [len(times)]])
    latest = times[edges[1:] - 1]
    return _needed(Clock.of(forgetting.steps_of(latest), np.diff(edges), latest), edges, forgetting)


def _in_any_order(times: Floats, forgetting: Forgetting) -> Cut:
    arrived = forgetting.steps_of(times)
    first = arrived.min()
    order, edges = order_of(arrived - first, int(arrived.max() - first) + 1)
    latest = np.maximum.reduceat(times.take(order), edges[:-1])
    clock = Clock.of(arrived[order[edges[:-1]]], np.diff(edges), latest)
    clock, members = _needed(clock.in_order_of(arrived, forgetting), edges, forgetting)
    return clock, [order[rows] for rows in members]


def _needed(clock: Clock, edges: Ints, forgetting: Forgetting) -> Cut:
    kept = clock.pruned(forgetting)
    places = np.searchsorted(clock.steps, kept.steps)
    return kept, _slices(edges[places], edges[places + 1])


def _slices(starts: Ints, ends: Ints) -> list[slice]:
    return list(map(slice, starts.tolist(), ends.tolist()))
