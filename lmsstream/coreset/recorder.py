"""The reducer that notes what a pass has read: its counts, levels, ranges and checksums."""

import dataclasses
import functools

from lmsstream.coreset.node import Node, Room
from lmsstream.coreset.parts import Parts, no_parts
from lmsstream.coreset.reducer import Reducer
from lmsstream.kernel.bounds import Bounds
from lmsstream.kernel.selection import Selection
from lmsstream.table.checksums import checksum_of, opening_of
from lmsstream.table.dropped import Dropped
from lmsstream.table.identity import Trace
from lmsstream.table.marks import extents_of
from lmsstream.table.prepare import Batch, Position
from lmsstream.table.spec import WEIGHT_ARGUMENT, Levels, Spec

_PINNING_WEIGHT = 1e20  # it forces the fit through a row, and marks no gap


class Recorder(Reducer[Node]):
    """Its nodes have no parts. The `Compressor` adds those."""

    gathers = True

    def __init__(self, spec: Spec, leaf_rows: int, room: Room | None = None) -> None:
        self.spec = spec
        self.empty = Node.empty(spec, room)
        self.leaf_rows = self.partition_rows = leaf_rows

    def leaf(self, batch: Batch) -> Node:
        return self.with_notes(self.node_of(batch), batch)

    def with_notes(self, node: Node, batch: Batch) -> Node:
        """Add what only a whole leaf knows, and no piece of it."""
        source = batch.position.source
        trace = node.traces[source]
        if batch.position.opens_source:
            trace = dataclasses.replace(trace, opening=opening_of(batch.block, self.spec))
        fractions = {source: batch.block.fractions}
        extents = {**node.extents, **batch.block.extents}
        return dataclasses.replace(
            node, traces={source: trace}, fractions=fractions, extents=extents
        )

    def filtered_out(self, rows: int, position: Position) -> Node:
        dropped, traces = Dropped(filtered=rows), {position.source: Trace(rows)}
        levels = dict.fromkeys(self.spec.categorical, ())
        return dataclasses.replace(
            self.empty, n_read=rows, levels=levels, dropped=dropped, traces=traces
        )

    def node_of(self, batch: Batch) -> Node:
        levels = batch.levels()
        self.spec.check_levels(levels)
        bounds = Bounds(len(self.spec.numbers))
        bounds.include(Selection(batch.block.values, batch.used))
        parts = no_parts(self.empty.parts.method, len(self.spec.expanded(levels)))
        node = self._recorded(batch, levels, parts, bounds)
        return dataclasses.replace(node, incomplete=None) if len(batch.patterns) else node

    def _recorded(self, batch: Batch, levels: Levels, parts: Parts, bounds: Bounds) -> Node:
        """The `bounds` have taken in the batch's used rows."""
        spec, block, used = self.spec, batch.block, batch.used
        source = batch.position.source
        node = functools.partial(
            Node,
            spec,
            n_read=len(batch),
            levels=levels,
            dropped=batch.dropped(),
            float32=block.float32,
            incomplete=self.empty.incomplete,
            room=self.empty.room,
        )
        if used is not None and not len(used):
            return node(self.empty.parts, traces={source: Trace(len(batch))})
        extents = extents_of(
            spec.numbers, block.values, used, bounds.low, bounds.high, spec.computed
        )
        weights = batch.weights(used)
        if weights is not None and spec.weights != WEIGHT_ARGUMENT:
            low, high = weights.min(keepdims=True), weights.max(keepdims=True)
            if high < _PINNING_WEIGHT:
                extents |= extents_of(
                    [str(spec.weights)], weights[:, None], None, low, high, spec.computed
                )
        return node(
            parts,
            weighted=not spec.freq_weights and weights is not None and bool((weights != 1).any()),
            extents=extents,
            traces={source: Trace(len(batch), checksum_of(block, spec, used, bounds.bits))},
        )
