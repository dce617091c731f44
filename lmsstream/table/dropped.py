"""Counts of the rows that were dropped, for each part."""

import dataclasses
import functools
from collections import Counter
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from lmsstream.arrays import Ints, Mask
from lmsstream.frozen import Frozen
from lmsstream.table.columns import texts
from lmsstream.table.limits import MAX_GAP_PATTERNS
from lmsstream.table.splitting import PartKey, Split, places_by_group

Pattern = tuple[str, ...]  # the sorted names of the columns in which a row has gaps


@dataclass(frozen=True, eq=False)
class Dropped(Frozen):
    """A row whose group or fold is unknown is counted under "" on that axis."""

    keys: tuple[PartKey, ...] = ()
    columns: tuple[str, ...] = ()  # that have gaps, sorted
    # (keys, 2 + columns): incomplete rows, rows of weight zero, and then gaps in each column.
    counts: Ints = field(default_factory=lambda: np.zeros((0, 2), np.int64))
    # Of the whole table, as each part could have them all. It is None past the limit.
    patterns: Mapping[Pattern, int] | None = field(default_factory=dict)
    filtered: int = 0  # rows that `where` left out, which are in no part and no other count

    @classmethod
    def of(cls, split: Split, weightless: Mask, gaps: Mapping[str, Mask]) -> "Dropped":
        """The masks (n,) are of the dropped rows, in the split's order. No weight hides any gap."""
        columns = tuple(sorted(gaps))
        marks = np.array([~weightless, weightless, *(gaps[name] & ~weightless for name in columns)])
        counts = np.add.reduceat(marks, split.edges[:-1], axis=1, dtype=np.int64).T
        return cls(split.keys, columns, counts, _patterns(marks[2:, ~weightless], columns))

    @property
    def incomplete(self) -> int:
        return int(self.counts[:, 0].sum())

    @property
    def zero_weight(self) -> int:
        return int(self.counts[:, 1].sum())

    @property
    def by_column(self) -> dict[str, int]:
        totals = zip(self.columns, self.counts[:, 2:].sum(axis=0).tolist(), strict=True)
        return {name: count for name, count in totals if count}

    def __add__(self, other: "Dropped") -> "Dropped":
        filtered = self.filtered + other.filtered
        if not (self.keys and other.keys):
            return dataclasses.replace(self if self.keys else other, filtered=filtered)
        rows = {key: k for k, key in enumerate(dict.fromkeys((*self.keys, *other.keys)))}
        columns = tuple(sorted({*self.columns, *other.columns}))
        places = {name: j for j, name in enumerate(columns, 2)}
        counts = np.zeros((len(rows), 2 + len(columns)), np.int64)
        for side in (self, other):
            across = [0, 1, *(places[name] for name in side.columns)]
            counts[np.ix_([rows[key] for key in side.keys], across)] += side.counts
        patterns = None
        if self.patterns is not None and other.patterns is not None:
            both = Counter(self.patterns) + Counter(other.patterns)
            patterns = dict(both) if len(both) <= MAX_GAP_PATTERNS else None
        return Dropped(tuple(rows), columns, counts, patterns, filtered)

    @functools.cached_property
    def _by_group(self) -> dict[str, list[int]]:
        return places_by_group(self.keys)

    def of_groups(self, groups: Iterable[str]) -> "Dropped":
        """Keep these groups' rows, and the rows of no known group, which may be theirs."""
        return self._only([k for group in ("", *groups) for k in self._by_group.get(group, ())])

    def reunited(self, other: "Dropped") -> "Dropped":
        """Join two selections from one table. The counts that both kept are counted once."""
        known = set(self.keys)
        new = other._only([k for k, key in enumerate(other.keys) if key not in known])
        return dataclasses.replace(self + new, patterns=self.patterns, filtered=self.filtered)

    def _only(self, places: list[int]) -> "Dropped":
        keys = tuple(self.keys[k] for k in places)
        return Dropped(keys, self.columns, self.counts[places], self.patterns, self.filtered)

    def lost_to_others(self, used: Collection[str]) -> tuple[int | None, list[str]]:
        """Count the rows dropped only for gaps outside `used` (None if unknown), and name those."""
        unused = self.by_column.keys() - used
        if self.patterns is None:
            return None, sorted(unused)
        lost = {gaps: count for gaps, count in self.patterns.items() if unused.issuperset(gaps)}
        is_exact = sum(self.patterns.values()) == self.incomplete  # else they are a larger table's
        blamed = sorted({name for gaps in lost for name in gaps})
        return sum(lost.values()) if is_exact else None, blamed

    def to_json(self) -> dict[str, Any]:
        by_part = {"keys": self.keys, "columns": self.columns, "counts": self.counts.tolist()}
        return {
            "n_incomplete": self.incomplete,
            "n_zero_weight": self.zero_weight,
            "n_filtered": self.filtered,
            "missing_by_column": self.by_column,
            "missing_patterns": None if self.patterns is None else sorted(self.patterns.items()),
            "dropped": by_part,
        }

    @classmethod
    def from_json(cls, meta: Mapping[str, Any]) -> "Dropped":
        """Release 0.1 kept totals alone, which are rows of no known group."""
        by_column = dict(sorted(meta["missing_by_column"].items()))
        totals = [meta["n_incomplete"], meta["n_zero_weight"], *by_column.values()]
        stored = meta.get("dropped", {"keys": [[]], "columns": list(by_column), "counts": [totals]})
        keys = tuple(PartKey(*texts(key)) for key in stored["keys"])
        columns = texts(stored["columns"])
        counts = np.array(stored["counts"], np.int64).reshape(len(keys), 2 + len(columns))
        patterns = meta["missing_patterns"]
        if patterns is not None:
            patterns = {texts(names): int(count) for names, count in patterns}
        return cls(keys, columns, counts, patterns, int(meta.get("n_filtered", 0)))


def _patterns(marks: Mask, names: tuple[str, ...]) -> dict[Pattern, int] | None:
    """Count the distinct columns of `marks` (names, rows)."""
    if not marks.size:
        return {}
    packed = np.ascontiguousarray(np.packbits(marks, axis=0).T)
    keys = packed.view(f"u{packed.shape[1]}" if packed.shape[1] <= 2 else f"V{packed.shape[1]}")
    _, firsts, counts = np.unique(keys.ravel(), return_index=True, return_counts=True)
    if len(firsts) > MAX_GAP_PATTERNS:
        return None
    return {
        tuple(names[j] for j in np.flatnonzero(marks[:, first])): int(count)
        for first, count in zip(firsts, counts, strict=True)
    }
