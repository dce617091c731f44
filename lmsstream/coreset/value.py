"""`Coreset`: the immutable result."""

import functools
import os
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from lmsstream.arrays import Floats, Ints
from lmsstream.coreset import file
from lmsstream.coreset.node import Node
from lmsstream.coreset.packing import looks_like_coreset, public_arrays
from lmsstream.coreset.parts import Parts
from lmsstream.coreset.provenance import Run
from lmsstream.coreset.request import request_for
from lmsstream.coreset.variables import choose_variables
from lmsstream.errors import DataError, UsageError, keyword, listed, unknown
from lmsstream.files import PathLike, shown
from lmsstream.frozen import frozen
from lmsstream.kernel.factor import Factor
from lmsstream.table.columns import Names, as_names, check_unique
from lmsstream.table.labels import label_text


@dataclass(frozen=True, eq=False, repr=False)
class Coreset:
    """A few weighted rows on which least squares gives what it gives on the whole table.

    Made by `compress`, `StreamingCoreset`, `merge` or `load`. A slice of its rows summarises
    nothing: only whole folds and groups do.
    """

    node: Node
    runs: tuple[Run, ...]
    selected: bool = False  # it holds some of the groups that were read

    @classmethod
    def of(cls, node: Node, runs: Iterable[Run], selected: bool = False) -> "Coreset":
        if not node.parts:
            raise DataError(_why_no_rows(node))
        check_unique(node.columns)
        return cls(node.finished(), tuple(runs), selected)

    @property
    def parts(self) -> Parts:
        return self.node.parts

    @functools.cached_property
    def _arrays(self) -> Mapping[str, Any]:
        return frozen(public_arrays(self.node))

    @property
    def rows(self) -> Floats:
        """The input's rows (k, d), unchanged; in a sketch, made-up rows."""
        return self._arrays["rows"]

    @property
    def weights(self) -> Floats:
        return self._arrays["weights"]

    @property
    def index(self) -> Ints:
        """Each row's position (k,) in the input, dropped rows counted; -1 in a sketch."""
        return self._arrays["index"]

    @property
    def fold(self) -> Ints | None:
        return self._arrays.get("fold")

    @property
    def group(self) -> NDArray[np.str_] | None:
        return self._arrays.get("group")

    @functools.cached_property
    def columns(self) -> tuple[str, ...]:
        return self.node.columns

    @property
    def n_rows(self) -> int:
        """The count of the input's rows that it stands for."""
        return self.parts.n_rows

    @property
    def n_dropped(self) -> int:
        return self.node.dropped.incomplete + self.node.dropped.zero_weight

    @property
    def n_filtered(self) -> int:
        """The count of the rows that `where` left out. They are not among the dropped ones."""
        return self.node.dropped.filtered

    @property
    def method(self) -> str:
        return self.parts.method

    @property
    def degree(self) -> int:
        return self.node.spec.degree

    @property
    def groups(self) -> tuple[str, ...]:
        return tuple(filter(None, self.parts.by_group))

    @property
    def factor(self) -> Factor:
        return self.parts.factor

    def select(self, groups: Any) -> "Coreset":
        """Give the coreset of one group, or of several."""
        if not self.node.spec.by:
            raise UsageError("The coreset has no groups. Compress with `by=COLUMN`.")
        known = self.parts.by_group
        wanted = dict.fromkeys(g if g in known else label_text(g) for g in as_names(groups))
        for group in wanted:
            if group not in known:
                raise unknown("group", group, self.groups)
        if not wanted:
            raise UsageError("Select at least one group.")
        return Coreset(self.node.of_groups(wanted), self.runs, selected=True)

    def by_group(self) -> dict[str, "Coreset"]:
        return {group: self.select(group) for group in self.groups}

    def xy(
        self,
        target: Names | None = None,
        features: Names | None = None,
        *,
        complete_cases: bool = False,
    ) -> tuple[Floats, Floats, Floats]:
        """Give X (k, features), y (k,) or (k, targets), and weights (k,) for any weighted solver.

        `features` defaults to every other column, and both default to those of the coreset's
        formula. A category stands for all its indicators.
        """
        request = request_for(self.node.spec, target, features)
        if target is None and not len(request.target):
            raise UsageError("Name the column to predict as the target.")
        target = request.target
        chosen = choose_variables(self.node, target, request.features, complete_cases)
        self.parts.require_exact_rows(chosen.places)
        values = self.rows[:, chosen.places]
        count = len(chosen.features)
        y = values[:, count] if isinstance(target, str) else values[:, count:]
        return values[:, :count], y, self.weights.copy()

    def save(self, path: PathLike) -> None:
        """Write a plain `.npz`, aside and then renamed."""
        file.write_coreset(path, self.node, self.runs, self.selected)

    def __len__(self) -> int:
        return len(self.weights)

    def __eq__(self, other: object) -> bool:
        """Coresets are equal in their rows and weights, bit for bit, whatever their sources."""
        if not isinstance(other, Coreset):
            return NotImplemented
        mine, theirs = self._arrays, other._arrays
        same_shape = mine.keys() == theirs.keys() and self.n_rows == other.n_rows
        return same_shape and all(np.array_equal(mine[key], theirs[key]) for key in mine)

    def __hash__(self) -> int:
        return hash((self.columns, self.n_rows))

    def __reduce__(self) -> tuple[Any, ...]:
        return Coreset, (self.node, self.runs, self.selected)  # without what is cached

    def __repr__(self) -> str:
        return (
            f"<Coreset: {len(self):,} rows for {self.n_rows:,}; columns {listed(self.columns, 8)}>"
        )


def load(path: PathLike) -> Coreset:
    """Read a coreset that `Coreset.save` or the command line wrote. Nothing is unpickled."""
    return Coreset(*file.read_coreset(path))


def is_coreset(given: object) -> bool:
    """Tell a coreset or its path from a source. A missing `.npz` is reported as a coreset."""
    if not isinstance(given, str | os.PathLike):
        return isinstance(given, Coreset)
    path = os.path.expanduser(given)
    return shown(path).endswith(".npz") or looks_like_coreset(path)


def as_coreset(given: Coreset | PathLike) -> Coreset:
    if not isinstance(given, Coreset | str | os.PathLike):
        kind = type(given).__name__
        raise UsageError(f"That is a {kind}, not a coreset. Make one with compress or a stream.")
    return given if isinstance(given, Coreset) else load(given)


def _why_no_rows(node: Node) -> str:
    gaps = node.dropped
    if not node.n_read:
        return "There are no rows in the input."
    passed = node.n_read - gaps.filtered
    if not passed:
        where = node.spec.expressions.where
        return (
            f"There are no rows left: none of the {node.n_read:,} meets {keyword('where', where)}"
        )
    if not gaps.incomplete:
        return f"There are no rows left: all {passed:,} have a weight of zero."
    worst = sorted(gaps.by_column.items(), key=lambda item: -item[1])
    counts = ", ".join(f"{name!r} {count:,}" for name, count in worst[:5])
    return (
        f"There are no rows left: {gaps.incomplete:,} of {passed:,} have missing values "
        f"({counts}). Leave out the emptiest columns with `exclude`."
    )
