"""Counts of the rows that were dropped, for each part."""

import dataclasses
import functools
from collections import Counter
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from lmsstream.arrays import Floats, Ints
from lmsstream.frozen import Frozen
from lmsstream.table.columns import texts
from lmsstream.table.gaps import Gaps
from lmsstream.table.limits import MAX_GAP_PATTERNS
from lmsstream.table.splitting import PartKey, Pattern, Split, places_by_group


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
    def of(cls, split: Split, gaps: Gaps, repeats: Floats | None, filtered: int) -> "Dropped":
        """`split` is of the rows in `gaps`. Each counts so many `repeats`, or once if unknown."""
        order = slice(None) if split.rows is None else split.rows
        parts, patterns = len(split.keys), len(gaps.lacks)
        # A cell is the rows of one part with one pattern.
        cells = np.repeat(np.arange(parts) * patterns, np.diff(split.edges)) + gaps.codes[order]
        if parts * patterns > len(cells):
            met, cells = np.unique(cells, return_inverse=True)
        else:
            met = np.arange(parts * patterns)
        sizes = _totals(
            cells, None if repeats is None else np.nan_to_num(repeats[order], nan=1), len(met)
        )
        part, code = np.divmod(met, patterns)
        has_gaps = np.asarray(gaps.lacks.any(axis=1))
        kinds = has_gaps, ~has_gaps, *gaps.lacks.T
        counts = np.column_stack([_totals(part, sizes * own[code], parts) for own in kinds])
        by_pattern = None
        if has_gaps.sum() <= MAX_GAP_PATTERNS:
            totals = _totals(code, sizes, patterns).tolist()
            by_pattern = {gaps.pattern(k): totals[k] for k in np.flatnonzero(has_gaps).tolist()}
        return cls(split.keys, gaps.columns, counts, by_pattern, filtered)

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
        if not (other.keys or other.filtered):
            return self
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

    def of_no_part(self) -> "Dropped":
        """Add up the parts' counts, which would outlast groups that come and go."""
        if not self.keys:
            return self
        return dataclasses.replace(self, keys=(PartKey(),), counts=self.counts.sum(axis=0)[None])

    def reunited(self, other: "Dropped") -> "Dropped":
        """Join two selections from one table. The counts that both kept are counted once."""
        known = set(self.keys)
        new = other._only([k for k, key in enumerate(other.keys) if key not in known])
        return dataclasses.replace(self + new, patterns=self.patterns, filtered=self.filtered)

    def _only(self, places: list[int]) -> "Dropped":
        keys = tuple(self.keys[k] for k in places)
        return Dropped(keys, self.columns, self.counts[places], self.patterns, self.filtered)

    def within(self, columns: Collection[str], regained: Mapping[PartKey, int]) -> "Dropped":
        """Count the gaps in these `columns` alone. So many of each part's rows have none there."""
        places = [j for j, name in enumerate(self.columns) if name in columns]
        counts = self.counts[:, [0, 1, *(2 + j for j in places)]]
        counts[:, 0] -= np.array([regained.get(key, 0) for key in self.keys], np.int64)
        patterns: Counter[Pattern] = Counter()
        for gaps, count in (self.patterns or {}).items():
            patterns[tuple(name for name in gaps if name in columns)] += count
        del patterns[()]
        known = None if self.patterns is None else dict(patterns)
        names = tuple(self.columns[j] for j in places)
        return Dropped(self.keys, names, counts, known, self.filtered)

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
        keys = [(key.group, key.fold) for key in self.keys]
        by_part = {"keys": keys, "columns": self.columns, "counts": self.counts.tolist()}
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
        stored = meta.get(
            "dropped", {"keys": [["", ""]], "columns": list(by_column), "counts": [totals]}
        )
        keys = tuple(PartKey(group, fold) for group, fold in map(texts, stored["keys"]))
        columns = texts(stored["columns"])
        counts = np.array(stored["counts"], np.int64).reshape(len(keys), 2 + len(columns))
        patterns = meta["missing_patterns"]
        if patterns is not None:
            patterns = {texts(names): int(count) for names, count in patterns}
        return cls(keys, columns, counts, patterns, int(meta.get("n_filtered", 0)))


def _totals(numbers: Ints, values: Any, count: int) -> Ints:
    return np.bincount(numbers, values, count).astype(np.int64)
