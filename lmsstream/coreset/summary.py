"""A node of the tree: the parts of a run of rows, and what was dropped from it."""

import dataclasses
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from lmsstream.coreset.parts import Part, PartKey, kind_of_part
from lmsstream.coreset.recipe import Levels, Recipe
from lmsstream.errors import DataError
from lmsstream.kernel.sizes import coreset_size, node_size
from lmsstream.table.gaps import Gaps
from lmsstream.table.labels import in_order, sort_key


@dataclass(frozen=True, eq=False)
class Summary:
    """Positions count from the run's first row. An empty one is the identity of `join`."""

    recipe: Recipe
    n_read: int = 0
    parts: Mapping[PartKey, Part] = field(default_factory=dict)
    levels: Levels = field(default_factory=dict)
    gaps: Gaps = field(default_factory=Gaps)
    weighted: bool = False  # some weight was neither zero nor one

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
        recipe.check_levels({**split, **levels})
        columns = recipe.columns(levels)
        first, second = self._parts_with(columns), later._parts_with(columns)
        limit = node_size(len(columns), recipe.degree, len(keys) or 1)
        second = {key: part.moved(self.n_read) for key, part in second.items()}
        families = {key: [side[key] for side in (first, second) if key in side] for key in keys}
        parts = self._reduced(families, limit)
        weighted = self.weighted or later.weighted
        return Summary(
            recipe, self.n_read + later.n_read, parts, levels, self.gaps + later.gaps, weighted
        )

    def _parts_with(self, columns: tuple[str, ...]) -> Mapping[PartKey, Part]:
        """Matched by name; a level that these rows never had is a column of zeros."""
        if self.columns == columns:
            return self.parts
        own = {name: j for j, name in enumerate(self.columns)}
        places = np.array([own.get(name, -1) for name in columns])
        return {key: part.with_columns(places) for key, part in self.parts.items()}

    def finished(self) -> "Summary":
        """With the parts in order, each at its least size."""
        limit = coreset_size(len(self.columns), self.recipe.degree)
        keys = sorted(self.parts, key=lambda key: tuple(map(sort_key, key)))
        return dataclasses.replace(
            self, parts=self._reduced({key: [self.parts[key]] for key in keys}, limit)
        )

    def _reduced(
        self, families: Mapping[PartKey, Sequence[Part]], limit: int
    ) -> dict[PartKey, Part]:
        if not families:
            return {}
        joined = kind_of_part(self.recipe.method).joined(
            list(families.values()), self.recipe.degree, limit
        )
        return dict(zip(families, joined, strict=True))
