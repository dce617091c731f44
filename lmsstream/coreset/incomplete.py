"""The rows that have gaps, in a part for each pattern of them.

A part is exact on the columns that its rows have, and holds zeros in the others. These rows have
levels and extents of their own, so the complete rows are the same whether they are kept or not.
"""

import dataclasses
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field

import numpy as np

from lmsstream.adding import added
from lmsstream.arrays import Ints
from lmsstream.coreset.parts import Parts, no_parts
from lmsstream.errors import DataError
from lmsstream.frozen import Frozen
from lmsstream.kernel.sizes import coreset_size, kept_size
from lmsstream.table import limits
from lmsstream.table.marks import Extents
from lmsstream.table.spec import Spec
from lmsstream.table.splitting import PartKey, Pattern
from lmsstream.table.terms import Levels, joined_levels

_LESS_ROOM = 4  # than complete rows have in the tree, as there may be many rare patterns


@dataclass(frozen=True, eq=False)
class Incomplete(Frozen):
    parts: Parts = field(default_factory=lambda: no_parts("rows", 0))
    levels: Levels = field(default_factory=dict)
    extents: Extents = field(default_factory=dict)
    weighted: bool = False
    met: frozenset[tuple[Pattern, str, str]] = frozenset()  # each pattern's categories and levels

    def join(
        self, later: "Incomplete", positions: int, spec: Spec, is_sketch: bool
    ) -> "Incomplete | None":
        """The later rows are moved by so many positions. Past the limit there is None."""
        sides = [own for own in (self, later) if own.parts]
        if not sides:
            return self
        levels = joined_levels(spec.categorical, self.levels, later.levels)
        columns = spec.expanded(levels)
        is_sketch |= not all(own.parts.has_real_rows for own in sides)
        if len(columns) > max(len(spec.expanded(own.levels)) for own in sides):
            is_sketch |= spec.method_for(len(columns)) == "sketch"
        counts = dict.fromkeys((*self.parts, *later.parts), 0)
        for own in sides:
            for key, count in zip(own.parts, own.parts.counts.tolist(), strict=True):
                counts[key] += count
        keys = tuple(counts)
        if not is_within_limit(spec, levels, keys, np.array(list(counts.values())), is_sketch):
            return None
        first, second = (own.parts_with(spec, columns, is_sketch) for own in (self, later))
        limit = spec.node_size(len(columns), _LESS_ROOM * len(keys))
        parts = first.followed_by(second, positions).reduced(keys, spec.degree, limit)
        extents = added(self.extents, later.extents)
        weighted = self.weighted or later.weighted
        return Incomplete(parts, levels, extents, weighted, self.met | later.met)

    def parts_with(self, spec: Spec, columns: Sequence[str], is_sketch: bool) -> Parts:
        if not self.parts:
            return no_parts("sketch" if is_sketch else "rows", len(columns))
        return self.parts.with_names(spec.expanded(self.levels), columns, is_sketch)

    def reordered(self, own: Spec, wanted: Spec) -> "Incomplete":
        """Put its columns in the order of another specification."""
        if own.columns == wanted.columns or not self.parts:
            return self
        parts = self.parts_with(own, wanted.expanded(self.levels), is_sketch=False)
        return dataclasses.replace(self, parts=parts)

    def finished(self, spec: Spec) -> "Incomplete":
        if not self.parts:
            return self
        limit = coreset_size(len(spec.expanded(self.levels)), spec.degree)
        return dataclasses.replace(self, parts=self.parts.in_order(spec.degree, limit))

    def of_groups(self, groups: Collection[str]) -> "Incomplete":
        return dataclasses.replace(self, parts=self.parts.of_groups(groups))

    def having(self, columns: Collection[str]) -> "Incomplete":
        """Keep the patterns that lack none of these columns."""
        needed = frozenset(columns)
        places = [k for k, key in enumerate(self.parts) if needed.isdisjoint(key.gaps)]
        return dataclasses.replace(self, parts=self.parts.select(places))

    def levels_met(self) -> Levels:
        """Give those that its parts' patterns have. Its columns may be for more."""
        patterns = {key.gaps for key in self.parts}
        met = {(name, level) for gaps, name, level in self.met if gaps in patterns}
        return {
            name: tuple(level for level in own if (name, level) in met)
            for name, own in self.levels.items()
        }

    @property
    def n_patterns(self) -> int:
        return len({key.gaps for key in self.parts})


def is_within_limit(
    spec: Spec, levels: Levels, keys: Sequence[PartKey], counts: Ints, is_sketch: bool
) -> bool:
    """Judge parts of so many rows. This too depends on the tree alone, and not on the workers."""
    try:
        spec.check_levels({spec.by or "": {key.group for key in keys}, **levels})
    except DataError:  # which the complete rows may well be within
        return False
    patterns = len({key.gaps for key in keys})
    width = spec.width(levels)
    most = kept_size(width, spec.degree, is_sketch)
    is_small = width * int(np.minimum(counts, most).sum()) <= limits.MAX_INCOMPLETE_NUMBERS
    return patterns <= (limits.MAX_GAP_PATTERNS if is_small else limits.FEW_GAP_PATTERNS)
