"""Sums by key: of each level of some columns, and of each pair of their levels.

Only the keys that were met are held, in order. So a leaf costs no more than its rows, however many
levels the table has, and two sets of sums join by one merge.
"""

import itertools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from lmsstream.arrays import Floats, Ints
from lmsstream.frozen import Frozen
from lmsstream.kernel.keys import numbered
from lmsstream.kernel.native import FLOATS, INT, INTS, Kernel
from lmsstream.kernel.selection import Selection

_add_rows = Kernel("sums.add_rows", INTS, INT, INT, FLOATS, INT, FLOATS, INT, FLOATS)
_merge_sums = Kernel("sums.merge_sums", INTS, FLOATS, INT, INTS, FLOATS, INT, INT, INTS, FLOATS)

_AT_ONCE = 1 << 16  # pairs, so that NumPy's copies of them stay small


def totals_of(codes: Ints, possible: int, rows: Floats, weights: Floats | None = None) -> Floats:
    """Add up the weighted rows (n, d) of each code. No rounding gathers, however many they are."""
    if not len(codes) == len(rows) == len(codes if weights is None else weights):
        raise ValueError("the codes do not fit the rows")
    totals = np.zeros((possible, 2, rows.shape[1]))
    weighting = (np.empty(0), False) if weights is None else (np.ascontiguousarray(weights), True)
    rows = np.ascontiguousarray(rows)
    if not _add_rows(codes, len(codes), possible, rows, rows.shape[1], *weighting, totals):
        raise ValueError("a code is out of range")
    return totals[:, 0].copy()


@dataclass(frozen=True, eq=False)
class Sums(Frozen):
    keys: Ints  # (k,), ascending
    totals: Floats  # (k, any)

    @classmethod
    def empty(cls, width: int) -> "Sums":
        return cls(np.empty(0, np.int64), np.empty((0, width)))

    @classmethod
    def of(cls, keys: Ints, rows: Floats, weights: Floats | None = None) -> "Sums":
        distinct, codes = numbered(keys)
        return cls(distinct, totals_of(codes, len(distinct), rows, weights))

    @property
    def nbytes(self) -> int:
        return self.keys.nbytes + self.totals.nbytes

    def __add__(self, other: "Sums") -> "Sums":
        if not (len(self.keys) and len(other.keys)):
            return self if len(self.keys) else other
        width = self.totals.shape[1]
        if other.totals.shape[1] != width:
            raise ValueError("the sums differ in width")
        most = len(self.keys) + len(other.keys)
        keys, totals = np.empty(most, np.int64), np.empty((most, width))
        both = (
            (own.keys, np.ascontiguousarray(own.totals), len(own.keys)) for own in (self, other)
        )
        count = _merge_sums(*itertools.chain(*both), width, keys, totals)
        keys.resize(count, refcheck=False)  # in place, as nothing else refers to them
        totals.resize((count, width), refcheck=False)
        return Sums(keys, totals)


def pair_keys(first: Ints, second: Ints) -> Ints:
    """A pair's key is the places of its two levels, in the two halves of one number."""
    return first << 32 | second


def halves(keys: Ints) -> tuple[Ints, Ints]:
    return keys >> 32, keys & 0xFFFFFFFF


def stretches(count: int) -> Iterator[slice]:
    return (slice(start, start + _AT_ONCE) for start in range(0, count, _AT_ONCE))


@dataclass(frozen=True, eq=False)
class Crosstab(Frozen):
    levels: tuple[Sums, ...]  # of each column
    pairs: tuple[Sums, ...]  # of each two columns, in the order of `sides`

    @classmethod
    def empty(cls, columns: int) -> "Crosstab":
        return cls((Sums.empty(0),) * columns, (Sums.empty(0),) * len(sides(columns)))

    @classmethod
    def of(
        cls, columns: Sequence[Ints], by_level: Sequence[Selection], by_pair: Selection
    ) -> "Crosstab":
        """Each selection is of whole rows. A level's totals are those of all `by_level` in turn."""
        distinct, codes = zip(*map(numbered, columns), strict=True)
        levels = (
            Sums(keys, np.hstack([totals_of(own, len(keys), s.table, s.weights) for s in by_level]))
            for keys, own in zip(distinct, codes, strict=True)
        )
        pairs = (
            Sums.of(pair_keys(codes[f], codes[g]), by_pair.table, by_pair.weights)
            for f, g in sides(len(columns))
        )
        return cls(tuple(levels), tuple(pairs))

    @property
    def level_bytes(self) -> int:
        return sum(own.nbytes for own in self.levels)

    @property
    def pair_bytes(self) -> int:
        return sum(own.nbytes for own in self.pairs)

    def __add__(self, other: "Crosstab") -> "Crosstab":
        levels = tuple(map(Sums.__add__, self.levels, other.levels))
        if not self.pairs:
            return Crosstab(levels, ())
        pairs = map(Sums.__add__, self._pairs_among(levels), other._pairs_among(levels))
        return Crosstab(levels, tuple(pairs))

    def _pairs_among(self, levels: Sequence[Sums]) -> Iterator[Sums]:
        """Key the pairs by their places among more levels, which leaves them in order."""
        places = [
            np.searchsorted(more.keys, own.keys)
            for own, more in zip(self.levels, levels, strict=True)
        ]
        for (f, g), own in zip(sides(len(levels)), self.pairs, strict=True):
            if all(len(places[k]) == len(levels[k].keys) for k in (f, g)):
                yield own
                continue
            keys = np.empty_like(own.keys)
            for some in stretches(len(keys)):
                first, second = halves(own.keys[some])
                keys[some] = pair_keys(places[f].take(first), places[g].take(second))
            yield Sums(keys, own.totals)


def sides(columns: int) -> list[tuple[int, int]]:
    return list(itertools.combinations(range(columns), 2))
