"""How the levels of some factors meet in a table's rows, once its singletons are gone.

A singleton is a row that is alone in one of its levels. That level's effect fits it exactly, so it
says nothing of any slope. Taking it away may leave another row alone.
"""

from dataclasses import dataclass

import numpy as np

from lmsstream.arrays import Floats, Ints, Mask
from lmsstream.kernel.keys import stirred
from lmsstream.kernel.native import FLOATS, INT, INTS, Kernel
from lmsstream.kernel.selection import edges_of
from lmsstream.kernel.sums import Crosstab, Sums, halves, pair_keys, sides, stretches

_connect = Kernel("panel.connect", INTS, FLOATS, INT, INT, INT, INTS)
_peel = Kernel("panel.peel", INT, INT, INT, INTS, FLOATS, INTS)


@dataclass(frozen=True, eq=False)
class Panel:
    """The levels of all the factors are numbered together, one factor after another."""

    edges: Ints  # (factors + 1,): where each factor's levels begin
    weights: Floats  # (levels,); zero for a level that has no row left
    sums: Floats  # (levels, d)
    pairs: tuple[Sums, ...]  # with one total, the weight, which is zero where no row is left
    n_singletons: int

    @classmethod
    def of(cls, table: Crosstab, width: int) -> "Panel":
        """A level's totals are `width` sums and then, like a pair's, its weight and its count.

        Where those two are one, they are one column.
        """
        edges = edges_of([len(own.keys) for own in table.levels])
        totals = np.ascontiguousarray(np.vstack([own.totals for own in table.levels]))
        pairs = table.pairs
        peeled = np.empty(0, np.int64)
        if (totals[:, -1] == 1).any():
            partners = _partners(table, edges, totals[:, -1])
            peeled = np.zeros(len(totals) + 1, np.int64)
            peeled = peeled[: _peel(*partners.shape, totals.shape[1], partners, totals, peeled)]
            rows, masses = partners[peeled] - edges[:-1], totals[peeled, width:]
            pairs = tuple(
                _without(own, pair_keys(rows[:, f], rows[:, g]), masses)
                for (f, g), own in zip(sides(len(edges) - 1), pairs, strict=True)
            )
            totals[totals[:, -1] <= 1] = 0.0
        pairs = tuple(Sums(own.keys, np.ascontiguousarray(own.totals[:, :1])) for own in pairs)
        weights = totals[:, width].copy()
        if len(peeled):  # a heavy singleton may have taken its neighbours' digits with it
            for (f, g), own in zip(sides(len(edges) - 1), pairs, strict=True):
                weights[edges[f] : edges[f + 1]], weights[edges[g] : edges[g + 1]] = _margins(
                    own, edges[f + 1] - edges[f], edges[g + 1] - edges[g]
                )
        return cls(edges, weights, totals[:, :width], pairs, len(peeled))

    @property
    def is_kept(self) -> Mask:
        return self.weights > 0

    def of_factor(self, f: int) -> slice:
        return slice(int(self.edges[f]), int(self.edges[f + 1]))

    def connections(self) -> tuple[Ints, Ints]:
        """Count the connected sets of each two factors' levels, and tie each level to its sets.

        A factor has as many sets with itself as it has levels. The ties (levels,) of a row's levels
        add up to zero if each two of them are in one set, and else by a chance of 2⁻⁴⁰.
        """
        count, is_kept = len(self.edges) - 1, self.is_kept
        sets = np.diag([int(is_kept[self.of_factor(f)].sum()) for f in range(count)])
        ties = np.zeros(len(is_kept), np.int64)
        for number, ((f, g), own) in enumerate(zip(sides(count), self.pairs, strict=True)):
            first, second = self.of_factor(f), self.of_factor(g)
            offset = first.stop - first.start
            leaders = np.empty(offset + second.stop - second.start, np.int64)
            _connect(own.keys, own.totals, len(own.keys), offset, len(leaders), leaders)
            sizes = np.bincount(leaders[:offset][is_kept[first]])
            sets[f, g] = sets[g, f] = np.count_nonzero(sizes)
            if sets[f, g] > 1:
                marks = (stirred(leaders << 16 | number) >> 24) * (leaders != sizes.argmax())
                ties[first] += marks[:offset]
                ties[second] -= marks[offset:]
        return sets, ties * is_kept


def _partners(table: Crosstab, edges: Ints, counts: Floats) -> Ints:
    """Give each level the sum of its rows' levels (levels, factors), which may wrap around."""
    partners = np.zeros((len(edges) - 1, edges[-1]), np.int64)
    for f, own in enumerate(map(np.arange, edges[:-1], edges[1:])):
        partners[f, own] = own * counts[own].astype(np.int64)
    for (f, g), pairs in zip(sides(len(edges) - 1), table.pairs, strict=True):
        for some in stretches(len(pairs.keys)):
            first, second = halves(pairs.keys[some])
            first, second = first + edges[f], second + edges[g]
            repeats = pairs.totals[some, -1].astype(np.int64)
            np.add.at(partners[g], first, repeats * second)
            np.add.at(partners[f], second, repeats * first)
    return np.ascontiguousarray(partners.T)


def _without(pairs: Sums, keys: Ints, masses: Floats) -> Sums:
    """Take some rows from the pairs. The counts are exact, and say which pairs have any left."""
    gone = Sums.of(keys, masses)
    places = np.searchsorted(pairs.keys, gone.keys)
    weights = pairs.totals[:, :1].copy()
    left = pairs.totals[places] - gone.totals
    least = pairs.totals[places, 0] * 2.0**-52
    weights[places, 0] = np.where(left[:, -1] > 0, np.maximum(left[:, 0], least), 0.0)
    return Sums(pairs.keys, weights)


def _margins(pairs: Sums, *sizes: int) -> list[Floats]:
    margins = [np.zeros(size) for size in sizes]
    for some in stretches(len(pairs.keys)):
        for margin, levels in zip(margins, halves(pairs.keys[some]), strict=True):
            np.add.at(margin, levels, pairs.totals[some, 0])
    return margins
