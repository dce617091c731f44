"""The reducer for a window or a half-life. It cuts a leaf into steps, for the `Compressor`."""

import dataclasses
import functools
from collections.abc import Sequence

import numpy as np

from lmsstream.arrays import Floats
from lmsstream.coreset import cutting
from lmsstream.coreset.clock import Clock
from lmsstream.coreset.compressor import Compressor, Leaves
from lmsstream.coreset.node import Node, Room
from lmsstream.coreset.reducer import Reducer
from lmsstream.coreset.steps import Step
from lmsstream.coreset.timeline import Timeline, settled
from lmsstream.coreset.tree import Tree
from lmsstream.table.identity import Trace
from lmsstream.table.prepare import Batch, Position
from lmsstream.table.spec import Spec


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
        if batch.block.times is None:
            clock, members = self._by_position(batch.position, len(batch))
        else:
            clock, members = cutting.by_time(batch.block.times.values, self._forgetting)
        numbers = clock.steps.tolist()
        nodes = [self._node(batch, *own) for own in zip(numbers, members, strict=True)]
        return _timeline(self._rest(batch, nodes), clock, members, nodes).within_room()

    def filtered_out(self, rows: int, position: Position) -> Timeline:
        rest = self._compressor.filtered_out(rows, position)
        if self.spec.time or not rows:
            return Timeline(rest)
        clock, members = self._by_position(position, rows)
        nodes = [self._compressor.filtered_out(count, position) for count in clock.counts.tolist()]
        rest = dataclasses.replace(self.empty.rest, n_read=rows, traces=rest.traces)
        return _timeline(rest, clock, members, nodes)

    def settled(self, tree: Tree[Timeline]) -> Tree[Timeline]:
        return Tree(tree.leaves, settled(tree.nodes, self._clock)) if tree.nodes else tree

    def _by_position(self, position: Position, count: int) -> cutting.Cut:
        return cutting.by_position(self._start + position.row, count, self._forgetting)

    @functools.cached_property
    def _ramp(self) -> Floats:
        """By position, any rows' weights are the last of these, times one number."""
        count = min(self.leaf_rows, int(self._forgetting.step))
        return self._forgetting.weights(np.arange(-count, 0.0), 0.0)

    def _node(self, batch: Batch, number: int, rows: cutting.Rows) -> Node:
        own = batch[rows] if isinstance(rows, slice) else batch.taken(rows)
        forgetting, reduced = self._forgetting, self._compressor.node_of
        end = forgetting.end_of(number)
        if not forgetting.half_life:
            node = reduced(own)
        elif own.block.times is not None:
            node = reduced(own.faded_by(forgetting.weights(own.block.times.values, end)))
        else:
            age = end - (self._start + own.position.row + len(own))
            node = reduced(own.faded_by(self._ramp[-len(own) :])).scaled(forgetting.share(age))
        if isinstance(rows, slice):
            return node
        node = node.with_each_parts(lambda parts: parts.found_at(rows))
        return dataclasses.replace(node, n_read=len(batch))

    def _rest(self, batch: Batch, nodes: Sequence[Node]) -> Node:
        """A source is known again by all its rows, and not only by those that are kept."""
        source, times = batch.position.source, batch.block.times
        trace = sum((node.traces[source] for node in nodes), Trace())
        if trace.n_read < len(batch):
            trace = batch.trace() if self._compressor.is_traced else Trace(len(batch))
        node = dataclasses.replace(self.empty.rest, n_read=len(batch), traces={source: trace})
        if times and (is_untimed := times.gaps) is not None:
            untimed = batch.taken(np.flatnonzero(is_untimed))
            node = dataclasses.replace(node, dropped=untimed.dropped().of_no_part())
        return self._compressor.with_notes(node, batch)


def _timeline(
    rest: Node, clock: Clock, members: Sequence[cutting.Rows], nodes: Sequence[Node]
) -> Timeline:
    """What lasts only as long as the pass is the timeline's own, and no step's."""
    starts = (rows.start if isinstance(rows, slice) else 0 for rows in members)
    bare = map(Node.without_notes, nodes)
    return Timeline(rest, clock, tuple(map(Step, clock.steps.tolist(), starts, bare)))
