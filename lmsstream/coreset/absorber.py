"""The second pass of `absorb`: it takes the effects from each row, and compresses what is left."""

import dataclasses
import functools
import operator
from dataclasses import dataclass

from lmsstream.coreset.absorbed import Effects
from lmsstream.coreset.compressor import Compressor
from lmsstream.coreset.node import Node, Room
from lmsstream.coreset.reducer import Reducer
from lmsstream.frozen import Frozen
from lmsstream.kernel.sums import Sums
from lmsstream.table.blocks import Block
from lmsstream.table.prepare import Batch, Position
from lmsstream.table.spec import Levels, Spec
from lmsstream.table.terms import joined_levels


@dataclass(frozen=True, eq=False)
class Leftover(Frozen):
    node: Node  # of plain numbers, in the effects' columns
    left: Sums  # in each level, by its place. They are zero where the effects are right
    levels: Levels  # of the categories, that a row which is no singleton has

    @property
    def n_read(self) -> int:
        return self.node.n_read

    def join(self, later: "Leftover") -> "Leftover":
        levels = joined_levels(self.levels, self.levels, later.levels)
        return Leftover(self.node.join(later.node), self.left + later.left, levels)


def plain_spec(spec: Spec, levels: Levels) -> Spec:
    """Less their effects, indicators are numbers like any other."""
    return Spec(
        spec.expanded(levels),
        weights=spec.weights,
        freq_weights=spec.freq_weights,
        method=spec.method,
        degree=spec.degree,
    )


class Absorber(Reducer[Leftover]):
    gathers = True

    def __init__(self, spec: Spec, levels: Levels, effects: Effects, room: Room | None) -> None:
        self.spec = spec
        self._levels, self._effects = levels, effects
        self._compressor = Compressor(plain_spec(spec, levels), room=room)
        self.leaf_rows = self.partition_rows = self._compressor.leaf_rows
        self.empty = Leftover(self._compressor.empty, Sums.empty(0), dict.fromkeys(levels, ()))

    def filtered_out(self, rows: int, position: Position) -> Leftover:
        node = dataclasses.replace(self.empty.node, n_read=rows)
        return dataclasses.replace(self.empty, node=node)

    def leaf(self, batch: Batch) -> Leftover:
        rows, places, table = self._effects.less(batch, batch.expanded(self._levels))
        if not len(table):
            return self.filtered_out(len(batch), batch.position)
        weights = batch.weights(rows)
        node = self._compressor.leaf(
            Batch(Block(table, weights), self._compressor.spec, Position())
        )
        parts = node.parts if rows is None else node.parts.found_at(rows)
        left = functools.reduce(operator.add, (Sums.of(own, table, weights) for own in places))
        node = dataclasses.replace(node, parts=parts, n_read=len(batch))
        return Leftover(node, left, batch.levels(rows))
