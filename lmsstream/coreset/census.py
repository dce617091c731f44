"""The first pass of `absorb`: each level's weight and sums, and each pair of levels' weight."""

import dataclasses
import functools
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from lmsstream.arrays import Floats, column_places, with_columns
from lmsstream.coreset.compressor import rows_per_leaf
from lmsstream.coreset.node import Needs, Room
from lmsstream.coreset.reducer import Reducer
from lmsstream.coreset.tree import Tree
from lmsstream.frozen import Frozen
from lmsstream.kernel.deviations import shifted
from lmsstream.kernel.keys import combined
from lmsstream.kernel.selection import Selection
from lmsstream.kernel.sums import Crosstab, Sums
from lmsstream.table.prepare import Batch
from lmsstream.table.rosters import Roster
from lmsstream.table.spec import Spec

_GLANCE = 255


@dataclass(frozen=True, eq=False)
class Census(Frozen):
    """A level's totals are the sums of the columns less their origin, its weight and its count.

    A pair's are the last two. Without precision weights those are one.
    """

    n_read: int
    columns: tuple[str, ...]
    origin: Floats  # (d,): a point among the rows, so that an offset costs the sums no digits
    sizes: Floats  # (d,): about the weighted sum of the distances from it
    table: Crosstab
    rosters: tuple[Roster, ...]  # of the levels that are no numbers
    room: Room | None = None

    @property
    def has_rows(self) -> bool:
        return bool(len(self.table.levels[0].keys))

    @property
    def level_bytes(self) -> int:
        return self.table.level_bytes + sum(own.nbytes for own in self.rosters)

    def join(self, later: "Census") -> "Census":
        n_read = self.n_read + later.n_read
        if not (self.has_rows and later.has_rows):
            return dataclasses.replace(self if self.has_rows else later, n_read=n_read)
        first = self.with_columns(tuple(dict.fromkeys((*self.columns, *later.columns))))
        second = later.with_columns(first.columns)._about(first.origin)
        rosters = tuple(map(Roster.__add__, first.rosters, second.rosters))
        sums = first.sizes + second.sizes, first.table + second.table
        return Census(n_read, first.columns, first.origin, *sums, rosters, self.room).within_room()

    def within_room(self) -> "Census":
        if self.room:
            sizes = {"level_bytes": self.level_bytes, "pair_bytes": self.table.pair_bytes}
            self.room(Needs(len(self.columns), **sizes))
        return self

    def with_columns(self, columns: tuple[str, ...]) -> "Census":
        """A level of a category that these rows never had is a column of zeros."""
        if columns == self.columns:
            return self
        taken = functools.partial(with_columns, places=column_places(columns, self.columns))
        levels = (
            Sums(own.keys, np.hstack([taken(own.totals), own.totals[:, len(self.columns) :]]))
            for own in self.table.levels
        )
        moved = self._with_levels(list(levels))
        origin, sizes = taken(self.origin), taken(self.sizes)
        return dataclasses.replace(moved, columns=columns, origin=origin, sizes=sizes)

    def _about(self, origin: Floats) -> "Census":
        width, shift = len(origin), self.origin - origin
        levels = []
        for own in self.table.levels:
            padded = np.pad(shift, (0, own.totals.shape[1] - width))
            levels.append(Sums(own.keys, own.totals + own.totals[:, width, None] * padded))
        sizes = self.sizes + np.abs(shift) * levels[0].totals[:, width].sum()
        return dataclasses.replace(self._with_levels(levels), origin=origin, sizes=sizes)

    def _with_levels(self, levels: Sequence[Sums]) -> "Census":
        return dataclasses.replace(self, table=Crosstab(tuple(levels), self.table.pairs))


class CensusTaker(Reducer[Census]):
    def __init__(self, spec: Spec, room: Room | None) -> None:
        self.spec = spec
        count, none = len(spec.absorb), np.empty(0)
        rosters = (Roster.empty(),) * count
        self.empty = Census(0, (), none, none, Crosstab.empty(count), rosters, room)

    def leaf(self, batch: Batch) -> Census:
        width = self.spec.width(batch.levels())
        if self.empty.room:
            self.empty.room(Needs(width))
        tree: Tree[Census] = Tree()
        for piece in batch.pieces(rows_per_leaf(self.spec, width)):  # for their indicators' memory
            with np.errstate(over="ignore", invalid="ignore"):  # the sums are checked at the end
                tree = tree.push(self._counted(piece))
        return tree.root(self.empty)

    def _counted(self, batch: Batch) -> Census:
        spec, used, levels = self.spec, batch.used, batch.levels()
        rows = Selection(batch.expanded(levels), used, batch.weights(used))
        if not rows.size:
            return dataclasses.replace(self.empty, n_read=len(batch))
        origin = np.median(rows.rows(slice(None, None, rows.size // _GLANCE + 1)), axis=0)
        deviations = Selection(shifted(rows, range(rows.width), origin), None, rows.weights)
        weights = rows.explicit()[1] if rows.weights is not None else np.ones(rows.size)
        is_counted = spec.weights == spec.freq_weights
        masses = Selection(
            weights[:, None] if is_counted else np.column_stack([weights, np.ones(rows.size)])
        )
        factors = [batch.identifiers(name, used) for name in spec.absorb]
        keys = [combined([column.keys for column in own]) for own in factors]
        table = Crosstab.of(keys, [deviations, masses], masses)
        rosters = tuple(map(Roster.of_digests, (own.keys for own in table.levels), keys, factors))
        sizes = weights @ np.abs(deviations.table, out=deviations.table)
        own = spec.expanded(levels), origin, sizes, table, rosters
        return Census(len(batch), *own, self.empty.room).within_room()
