"""Everything that decides a coreset but the rows themselves."""

import dataclasses
import functools
from collections.abc import Callable, Collection, Mapping, Sized
from dataclasses import dataclass, field
from typing import Any

from lmsstream.errors import DataError
from lmsstream.kernel.sizes import feature_count
from lmsstream.table import limits
from lmsstream.table.labels import indicator_name
from lmsstream.table.options import Options
from lmsstream.table.schema import Schema, too_many_columns

LEAF_ROWS = 7 << 16  # eight halvings from 9 columns' node size, and six from 21 columns'
LEAF_BYTES = 256 << 20
_GROUPED_LEAF_BYTES = 128 << 20  # each group pays for its own eliminations in each leaf
_LONGER = 4
_HALVED_WIDTHS = range(13, 25)  # so that two workers stay well under 500 MB

Levels = Mapping[str, tuple[str, ...]]


@dataclass(frozen=True)
class Recipe:
    schema: Schema
    method: str = "rows"
    degree: int = 2
    missing: str = "drop"
    folds: int | None = None
    fold_rule: str = "interleave"
    total_rows: int | None = None  # for folds in blocks
    long_leaves: bool = False  # the table is in memory, and longer leaves need fewer eliminations
    auto: bool = False  # real rows turn to a sketch where indicators make them too wide
    # Told of a width and a count of parts before they take memory. It may refuse them.
    room: Callable[[int, int], None] | None = field(default=None, compare=False, repr=False)

    @classmethod
    def of(cls, schema: Schema, options: Options) -> "Recipe":
        auto = options.method == "auto"
        recipe = cls(
            schema,
            "rows" if auto else options.method,
            options.degree,
            options.missing,
            options.folds,
            options.fold_rule,
            auto=auto,
        )
        recipe.check_levels({})
        return recipe.for_width(len(schema.columns))

    def for_width(self, width: int) -> "Recipe":
        """It depends on a node's own columns alone, so the workers leave no trace in it."""
        if self.auto and self.degree == 2 and width > limits.AUTO_ROWS_COLUMNS:
            return dataclasses.replace(self, method="sketch")
        return self

    def require_room(self, width: int = 0, parts: int = 0) -> None:
        if self.room:
            self.room(width, parts)

    def with_schema(self, **changes: Any) -> "Recipe":
        return dataclasses.replace(self, schema=dataclasses.replace(self.schema, **changes))

    @property
    def positional_folds(self) -> bool:
        return self.folds is not None and self.schema.fold_by is None

    def columns(self, levels: Levels) -> tuple[str, ...]:
        """The coreset's columns, with an indicator for each level of each category."""
        names: list[str] = []
        for name in self.schema.columns:
            if name in self.schema.categorical:
                names += [indicator_name(name, level) for level in levels.get(name, ())]
            else:
                names.append(name)
        return tuple(names)

    def width(self, levels: Mapping[str, Sized]) -> int:
        extra = sum(max(len(levels.get(name, ())), 1) - 1 for name in self.schema.categorical)
        return len(self.schema.columns) + extra

    def rows_per_leaf(self, width: int) -> int:
        row_bytes = 8 * feature_count(width, self.degree)
        rows = max(LEAF_ROWS, _GROUPED_LEAF_BYTES // (row_bytes + 32) if self.schema.by else 0)
        rows = min(rows, LEAF_BYTES // row_bytes)
        if self.long_leaves:
            return _LONGER * rows
        if self.folds and not self.schema.by and self.degree == 2 and width < _HALVED_WIDTHS.start:
            return 2 * rows  # each fold pays for its own eliminations
        return rows // 2 if width in _HALVED_WIDTHS else rows

    @functools.cached_property
    def leaf_rows(self) -> int:
        return self.rows_per_leaf(len(self.schema.columns))

    def check_levels(self, levels: Mapping[str, Collection[str]]) -> None:
        """Refuse categories, groups or folds that have grown past a limit."""
        schema = self.schema
        bounds = [(name, limits.MAX_LEVELS, "--categorical") for name in schema.categorical]
        bounds += [
            (str(schema.by), limits.MAX_GROUPS, "--by"),
            (str(schema.fold_by), limits.MAX_FOLDS, "--fold-by"),
        ]
        for name, most, option in bounds:
            if len(levels.get(name, ())) > most:
                raise DataError(
                    f"Column {name!r} has more than {most:,} levels, the limit for {option}. "
                    "If it is an identifier, leave it out."
                )
        width = self.width(levels)
        counted = f"{width:,} columns" + (
            ", counting the levels seen so far" if schema.categorical else ""
        )
        if width > limits.MAX_COLUMNS:
            raise too_many_columns(width)
        if self.degree == 4 and width > limits.MAX_QUARTIC_COLUMNS:
            raise DataError(
                f"The table has {counted}, and --degree 4 takes at most "
                f"{limits.MAX_QUARTIC_COLUMNS}. Choose fewer with --columns."
            )
        if self.for_width(width).method == "rows" and width > limits.MAX_ROWS_COLUMNS:
            raise DataError(
                f"The table has {counted}, and real rows are kept for at most 100 and a target. "
                "Use --method sketch, or choose fewer with --columns."
            )
