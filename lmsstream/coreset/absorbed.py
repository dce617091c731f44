"""What was absorbed: the factors' levels, how they connect, and their effects on each column."""

import dataclasses
import functools
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from lmsstream.arrays import Floats, Ints, Mask
from lmsstream.errors import RowError, require
from lmsstream.frozen import Frozen
from lmsstream.kernel.deviations import shifted
from lmsstream.kernel.keys import INDEX_BYTES
from lmsstream.kernel.selection import Selection, edges_of
from lmsstream.table.prepare import Batch
from lmsstream.table.rosters import Roster, name_at

_CACHED_NUMBERS = 1 << 15
_TIE_UNIT = 1 << 24
_TIE_SLACK = 1 << 8  # for three factors or more, whose ties come from a solve


@dataclass(frozen=True, eq=False)
class Absorbed(Frozen):
    """The levels of all the factors are numbered together, one factor after another."""

    rosters: Mapping[str, Roster]  # by factor
    is_kept: Mask  # (levels,): it has a row that is no singleton
    ties: Ints  # (levels,): those of a row add up to zero, if its sum of effects is known
    sets: Ints  # (factors, factors): how many connected sets each two have; levels on the diagonal
    n_singletons: int

    @functools.cached_property
    def spans(self) -> dict[str, slice]:
        edges = edges_of([len(own) for own in self.rosters.values()]).tolist()
        return dict(zip(self.rosters, map(slice, edges, edges[1:]), strict=False))

    def freedom(self, without: Collection[str] = ()) -> int:
        """Count the effects that are free, which is at least one for the constant.

        From the largest factor down, each adds its levels less the most connected sets that it has
        with any one before it. For two factors that is exact, and for more never too few.
        """
        taken = [f for f, name in enumerate(self.rosters) if name not in without]
        taken.sort(key=lambda f: -self.sets[f, f])
        added = (
            self.sets[f, f] - self.sets[f, taken[:k]].max(initial=0) for k, f in enumerate(taken)
        )
        return max(int(sum(added)), 1)

    def places(self, batch: Batch, rows: Ints | None) -> list[Ints]:
        """Give each factor's level in those rows. One that is unknown has a negative place."""
        found = []
        for name, roster in self.rosters.items():
            own, start = roster.index.places(batch.keys(name, rows)), self.spans[name].start
            found.append(np.add(own, start, out=own, where=own >= 0) if start else own)
        return found

    def tied_by(self, undetermined: Floats) -> "Absorbed":
        """Add the ties for what only three factors or more show, as age, period and cohort do."""
        ties = np.rint(_TIE_UNIT * undetermined).astype(np.int64)
        ties[np.abs(ties) < _TIE_SLACK / (2 * len(self.rosters))] = 0
        return dataclasses.replace(self, ties=self.ties + ties)

    def are_tied(self, places: Sequence[Ints]) -> Mask:
        """Say for which of these combinations of levels the table gives the sum of the effects."""
        total = np.sum([self.ties[own] for own in places], axis=0)
        return np.abs(total) <= (_TIE_SLACK if len(places) > 2 else 0)

    def _refusal(self, batch: Batch, row: int) -> RowError:
        """Name the level of that row which is unknown."""
        places = self.places(batch, np.array([row]))
        name = next(name for name, own in zip(self.rosters, places, strict=True) if own[0] < 0)
        level = name_at(row, batch.identifiers(name, None))
        return RowError(row, name, f"the rows that were compressed had no level {level!r}.")

    def kept_rows(self, batch: Batch) -> tuple[Ints | None, list[Ints]]:
        """Give the batch's used rows that are no singletons, or None for all, and their levels."""
        rows = batch.used
        places = self.places(batch, rows)
        if min(own.min(initial=0) for own in places) < 0:
            row = int((np.min(places, axis=0) < 0).argmax())
            raise self._refusal(batch, row if rows is None else int(rows[row]))
        if not self.n_singletons:
            return rows, places
        kept = np.flatnonzero(np.logical_and.reduce([self.is_kept.take(own) for own in places]))
        return kept if rows is None else rows[kept], [own.take(kept) for own in places]

    def to_json(self) -> dict[str, Any]:
        return {
            "absorb": list(self.rosters),
            "n_levels": dict(zip(self.rosters, self.sets.diagonal().tolist(), strict=True)),
            "connected_sets": self.sets.tolist(),
            "df_absorbed": self.freedom(),
            "n_singletons": self.n_singletons,
        }

    @classmethod
    def from_json(
        cls, stored: Mapping[str, Any], rosters: Mapping[str, Roster], is_kept: Mask, ties: Ints
    ) -> "Absorbed":
        sets = np.array(stored["connected_sets"], np.int64).reshape(len(rosters), len(rosters))
        found = cls(rosters, is_kept, ties, sets, int(stored["n_singletons"]))
        counts = [is_kept[own].sum() for own in found.spans.values()]
        is_whole = is_kept.shape == ties.shape == (sum(map(len, rosters.values())),)
        require(is_whole and (sets.diagonal() == counts).all(), "its levels are not all there")
        require((sets > 0).all() and (sets <= sets.diagonal()).all(), "its sets are impossible")
        return found


@dataclass(frozen=True, eq=False)
class Effects(Frozen):
    """A row is the origin, plus the effects of its levels, plus the row that a coreset keeps."""

    absorbed: Absorbed
    columns: tuple[str, ...]
    origin: Floats  # (d,): the mean, about which each factor's effects add up to zero over the rows
    values: Floats  # (levels, d)
    spreads: Floats  # (d,): each column's weighted length about its mean, with its effects
    noise: Floats  # (d,): the root mean square that rounding and the solve may have left in it
    is_explained: Mask  # (d,): it has no more than that left, and is kept as zeros

    @property
    def nbytes(self) -> int:
        """It is about that of the values, and of the levels' keys, index and names."""
        return self.values.nbytes + sum(
            own.nbytes + INDEX_BYTES * len(own) for own in self.absorbed.rosters.values()
        )

    @property
    def explained(self) -> list[str]:
        return [self.columns[j] for j in np.flatnonzero(self.is_explained)]

    def only(self, columns: Sequence[str]) -> "Effects":
        if tuple(columns) == self.columns:
            return self
        known = {name: j for j, name in enumerate(self.columns)}
        places = [known[name] for name in columns]
        taken = {name: getattr(self, name).take(places, axis=-1) for name in BY_COLUMN}
        return dataclasses.replace(self, columns=tuple(columns), **taken)

    def less(self, batch: Batch, expanded: Floats) -> tuple[Ints | None, list[Ints], Floats]:
        """Give the `kept_rows`, their levels, and the `expanded` columns less the effects."""
        rows, places = self.absorbed.kept_rows(batch)
        table = shifted(Selection(expanded, rows), range(len(self.origin)), self.origin)
        step = _CACHED_NUMBERS // len(self.origin) + 1
        for start in range(0, len(table), step):
            for own in places:
                table[start : start + step] -= self.values.take(own[start : start + step], axis=0)
        return rows, places, table


BY_COLUMN = ("origin", "values", "spreads", "noise", "is_explained")
