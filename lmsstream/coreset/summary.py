"""A node of the tree: the parts of a run of rows, and what was dropped from it."""

import dataclasses
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from lmsstream.coreset.parts import Part, PartKey, kind_of_part
from lmsstream.coreset.recipe import Levels, Recipe
from lmsstream.errors import DataError
from lmsstream.kernel.sizes import coreset_size, node_size
from lmsstream.table.gaps import Gaps
from lmsstream.table.identity import Trace
from lmsstream.table.labels import Fractions, in_order, joined_fractions, sort_key
from lmsstream.table.marks import Extents, added, require_no_marks


@dataclass(frozen=True, eq=False)
class Summary:
    """Positions count from the run's first row. An empty one is the identity of `join`."""

    recipe: Recipe
    n_read: int = 0
    parts: Mapping[PartKey, Part] = field(default_factory=dict)
    levels: Levels = field(default_factory=dict)
    gaps: Gaps = field(default_factory=Gaps)
    weighted: bool = False  # some weight was neither zero nor one
    extents: Extents = field(default_factory=dict)
    float32: frozenset[str] = frozenset()  # columns that some source held in that precision
    traces: Mapping[int, Trace] = field(default_factory=dict)  # by the source's number in its run
    fractions: Mapping[int, Fractions] = field(default_factory=dict)  # likewise

    @property
    def columns(self) -> tuple[str, ...]:
        return self.recipe.columns(self.levels)

    @property
    def fold_labels(self) -> tuple[str, ...]:
        """Every fold that was asked for, even one that no row fell in."""
        if self.recipe.folds:
            return tuple(map(str, range(self.recipe.folds)))
        return in_order(key.fold for key in self.parts if key.fold)

    def require_folds(self, labels: Sequence[str]) -> None:
        if empty := in_order(set(labels) - {key.fold for key in self.parts}):
            raise DataError(
                f"Fold {empty[0]} is empty, so there is nothing to validate on. Use fewer folds, "
                "or give --alpha."
            )
        if len(labels) == 1:
            raise DataError("There is only one fold, and cross-validation needs two. Give --alpha.")

    def join(self, later: "Summary") -> "Summary":
        """The summary of these rows and the ones that follow them."""
        recipe, schema = self.recipe, self.recipe.schema
        levels = {
            name: in_order((*self.levels.get(name, ()), *later.levels.get(name, ())))
            for name in schema.categorical
        }
        keys = dict.fromkeys((*self.parts, *later.parts))
        split = {
            str(schema.by): {key.group for key in keys},
            str(schema.fold_by): {key.fold for key in keys},
        }
        recipe = self._recipe_with(later, recipe.width(levels))
        recipe.check_levels({**split, **levels})
        columns = recipe.columns(levels)
        recipe.require_room(len(columns), len(keys))
        first, second = (side._parts_with(columns, recipe.method) for side in (self, later))
        limit = node_size(len(columns), recipe.degree, len(keys) or 1)
        second = {key: part.moved(self.n_read) for key, part in second.items()}
        families = {key: [side[key] for side in (first, second) if key in side] for key in keys}
        traces = {**self.traces, **later.traces}
        for number in self.traces.keys() & later.traces.keys():
            traces[number] = self.traces[number] + later.traces[number]
        sources = sorted({*self.fractions, *later.fractions})
        fractions = {
            k: joined_fractions(self.fractions.get(k, {}), later.fractions.get(k, {}))
            for k in sources
        }
        return Summary(
            recipe,
            self.n_read + later.n_read,
            _reduced(families, recipe, limit),
            levels,
            self.gaps + later.gaps,
            self.weighted or later.weighted,
            added(self.extents, later.extents),
            self.float32 | later.float32,
            traces,
            {k: fractions[k] for k in sources[:1] + sources[-1:]},  # the others are complete
        )

    def _recipe_with(self, later: "Summary", width: int) -> Recipe:
        recipe = self.recipe
        if recipe.auto and not later.recipe.auto:
            recipe = dataclasses.replace(recipe, auto=False)
        if later.recipe.method == "sketch":
            return dataclasses.replace(recipe, method="sketch")
        has_grown = width > max(len(self.columns), len(later.columns))
        return recipe.for_width(width) if has_grown else recipe

    def _parts_with(self, columns: tuple[str, ...], method: str) -> Mapping[PartKey, Part]:
        """Matched by name; a level that these rows never had is a column of zeros."""
        parts = self.parts
        if method != self.recipe.method:
            parts = {key: part.as_sketch() for key, part in parts.items()}
        if self.columns == columns:
            return parts
        own = {name: j for j, name in enumerate(self.columns)}
        places = np.array([own.get(name, -1) for name in columns])
        return {key: part.with_columns(places) for key, part in parts.items()}

    def finished(self) -> "Summary":
        """With the parts in order, each at its least size."""
        limit = coreset_size(len(self.columns), self.recipe.degree)
        keys = sorted(self.parts, key=lambda key: tuple(map(sort_key, key)))
        return dataclasses.replace(
            self,
            recipe=dataclasses.replace(self.recipe, room=None),
            parts=_reduced({key: [self.parts[key]] for key in keys}, self.recipe, limit),
            traces={},
            fractions={},
        )

    def require_no_marks(self, advice: str = "") -> None:
        require_no_marks(self.extents, self.recipe.schema.keep_values, advice)

    def keeping(self, keep_values: Iterable[str]) -> "Summary":
        kept = tuple(dict.fromkeys((*self.recipe.schema.keep_values, *keep_values)))
        return dataclasses.replace(self, recipe=self.recipe.with_schema(keep_values=kept))

    def labels_of(self, column: str) -> Collection[str]:
        """The levels, groups or folds that came from a column."""
        if column == self.recipe.schema.by:
            return {key.group for key in self.parts}
        if column == self.recipe.schema.fold_by:
            return {key.fold for key in self.parts}
        return self.levels.get(column, ())


def _reduced(
    families: Mapping[PartKey, Sequence[Part]], recipe: Recipe, limit: int
) -> dict[PartKey, Part]:
    if not families:
        return {}
    joined = kind_of_part(recipe.method).joined(list(families.values()), recipe.degree, limit)
    return dict(zip(families, joined, strict=True))
