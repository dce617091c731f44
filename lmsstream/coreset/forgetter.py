"""The reducer for a window or a half-life. It cuts a leaf into steps, for the `Compressor`."""

import dataclasses
import functools
from collections.abc import Sequence
from typing import Any

import numpy as np

from lmsstream.arrays import Floats, Ints
from lmsstream.coreset.clock import Clock
from lmsstream.coreset.compressor import Compressor, Leaves
from lmsstream.coreset.node import Node, Room
from lmsstream.coreset.reducer import Reducer
from lmsstream.coreset.steps import Step
from lmsstream.coreset.timeline import Timeline, settled
from lmsstream.coreset.tree import Tree
from lmsstream.kernel.counting import order_of
from lmsstream.table.identity import Trace
from lmsstream.table.prepare import Batch, Position
from lmsstream.table.spec import Spec

_Rows = slice | Ints
_Cut = tuple[Clock, Sequence[_Rows]]  # with the rows of each of its steps


def reducer_for(
    spec: Spec, leaves: Leaves, room: Room | None = None, earlier: Timeline | None = None
) -> "Compressor | Forgetter":
    """Give the one that makes a coreset. `earlier` is what its rows will be appended to."""
    compressor = Compressor(spec, leaves, room)
    return Forgetter(compressor, earlier) if spec.forgetting else compressor


class Forgetter(Reducer[Timeline]):
    gathers = True
    outlives_levels = True

    def __init__(self, compressor: Compressor, earlier: Timeline | None) -> None:
        self.spec, self._compressor = compressor.spec, compressor
        self.leaf_rows, self.partition_rows = compressor.leaf_rows, compressor.partition_rows
        self.needs_positions = compressor.needs_positions or self.spec.time is None
        self.empty = Timeline(compressor.empty)
        self._forgetting = self.empty.forgetting
        if self.spec.time is None and (step := int(self._forgetting.step)) < self.leaf_rows:
            self.leaf_rows -= self.leaf_rows % step  # so that a stream's leaves cut no step in two
        self._clock, self._start = (earlier.clock, earlier.n_read) if earlier else (Clock(), 0)

    def leaf(self, batch: Batch) -> Timeline:
        batch.check()  # a bad row is one whether or not its step is kept
        first = self._start + batch.position.row
        times = batch.block.times
        clock, members = self._by_position(first, len(batch)) if times is None else self._cut(times)
        steps = [
            self._step(number, batch, rows)
            for number, rows in zip(clock.steps.tolist(), members, strict=True)
        ]
        rest = self._rest(batch, steps)
        bare = (_bare(own.node) for own in steps)
        kept = tuple(
            Step(own.number, own.start, node) for own, node in zip(steps, bare, strict=True)
        )
        return Timeline(rest, clock, kept).within_room()

    def filtered_out(self, rows: int, position: Position) -> Timeline:
        rest = self._compressor.filtered_out(rows, position)
        if self.spec.time or not rows:
            return Timeline(rest)
        clock, members = self._by_position(self._start + position.row, rows)
        nodes = (self._compressor.filtered_out(own.stop - own.start, position) for own in members)
        bare = (_bare(node) for node in nodes)
        steps = map(Step, clock.steps.tolist(), (own.start for own in members), bare)
        rest = dataclasses.replace(self.empty.rest, n_read=rows, traces=rest.traces)
        return Timeline(rest, clock, tuple(steps))

    def settled(self, tree: Tree[Timeline]) -> Tree[Timeline]:
        if not tree.nodes:
            return tree
        nodes = settled(tree.nodes, self._clock)
        return Tree(tree.leaves, tuple(nodes))

    def _by_position(self, first: int, count: int) -> tuple[Clock, list[slice]]:
        length = int(self._forgetting.step)
        last = (first + count - 1) // length
        steps = np.arange(max(first // length, last - self._forgetting.n_steps + 1), last + 1)
        edges = np.clip(np.append(steps, last + 1) * length, first, first + count)
        clock = Clock(steps, np.diff(edges), edges[1:] - 1.0)
        return clock, _slices(edges - first)

    def _cut(self, times: Floats) -> _Cut:
        if (times[1:] >= times[:-1]).all() and not np.isnan(times[0]):
            return self._cut_in_order(times)
        if not np.isnan(times.min()):
            return self._cut_in_any_order(times)
        timed = np.flatnonzero(~np.isnan(times))
        clock, members = self._cut(times[timed]) if len(timed) else (Clock(), [])
        return clock, [timed[rows] for rows in members]

    def _cut_in_any_order(self, times: Floats) -> _Cut:
        forgetting = self._forgetting
        arrived = forgetting.steps_of(times)
        first = arrived.min()
        order, edges = order_of(arrived - first, int(arrived.max() - first) + 1)
        latest = np.maximum.reduceat(times.take(order), edges[:-1])
        clock = Clock.of(arrived[order[edges[:-1]]], np.diff(edges), latest)
        clock = clock.in_order_of(arrived, forgetting).since(clock.oldest_needed(forgetting))
        return clock, [order[rows] for rows in _slices(edges[-1 - len(clock.steps) :])]

    def _cut_in_order(self, times: Floats) -> _Cut:
        """Each step's rows lie together, and need no copy."""
        forgetting = self._forgetting
        edges = _edges_in_order(times, forgetting.steps_of)
        latest = times[edges[1:] - 1]
        clock = Clock.of(forgetting.steps_of(latest), np.diff(edges), latest)
        clock = clock.since(clock.oldest_needed(forgetting))
        return clock, _slices(edges[-1 - len(clock.steps) :])

    @functools.cached_property
    def _ramp(self) -> Floats:
        """By position, any rows' weights are the last of these, times one number."""
        count = min(self.leaf_rows, int(self._forgetting.step))
        return self._forgetting.weights(np.arange(-count, 0.0), 0.0)

    def _step(self, number: int, batch: Batch, rows: _Rows) -> Step:
        own = batch[rows] if isinstance(rows, slice) else batch.taken(rows)
        forgetting, reduced = self._forgetting, self._compressor.node_of
        end = forgetting.end_of(number)
        if not forgetting.half_life:
            node = reduced(own)
        elif own.block.times is not None:
            node = reduced(own.faded_by(forgetting.weights(own.block.times, end)))
        else:
            age = end - (self._start + own.position.row + len(own))
            node = reduced(own.faded_by(self._ramp[-len(own) :])).scaled(forgetting.share(age))
        if isinstance(rows, slice):
            return Step(number, rows.start, node)
        node = node.with_each_parts(lambda parts: parts.found_at(rows))
        return Step(number, 0, dataclasses.replace(node, n_read=len(batch)))

    def _rest(self, batch: Batch, steps: Sequence[Step]) -> Node:
        """A source is known again by all its rows, and not only by those that are kept."""
        source, times = batch.position.source, batch.block.times
        traces = [step.node.traces[source] for step in steps]
        checksum = sum(own.checksum for own in traces) % 2**64
        if sum(own.n_read for own in traces) < len(batch) and self._compressor.is_traced:
            checksum = batch.checksum()
        node = dataclasses.replace(
            self.empty.rest, n_read=len(batch), traces={source: Trace(len(batch), checksum)}
        )
        if times is not None and np.isnan(times.min()):
            untimed = batch.taken(np.flatnonzero(np.isnan(times)))
            node = dataclasses.replace(node, dropped=untimed.dropped())
        return self._compressor.with_notes(node, batch)


def _bare(node: Node) -> Node:
    """What lasts only as long as the pass is the timeline's own, and no step's."""
    return dataclasses.replace(node, traces={}, room=None)


def _slices(edges: Ints) -> list[slice]:
    return list(map(slice, edges[:-1].tolist(), edges[1:].tolist()))


def _edges_in_order(times: Floats, steps_of: Any) -> Ints:
    """Give the edges between the steps. Only the stretches in which a step ends are looked into."""
    stride = 256
    marks = steps_of(np.append(times[::stride], times[-1]))
    rows = (np.flatnonzero(np.diff(marks))[:, None] * stride + np.arange(stride + 1)).clip(
        max=len(times) - 1
    )
    ends = rows[:, 1:][np.diff(steps_of(times[rows])) > 0]
    return np.r_[0, ends, len(times)]
