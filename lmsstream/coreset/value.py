"""`Coreset`: the immutable result."""

import dataclasses
import functools
import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from lmsstream.arrays import Floats, Ints
from lmsstream.coreset import file
from lmsstream.coreset.packing import public_arrays
from lmsstream.coreset.parts import Part, PartKey
from lmsstream.coreset.provenance import Run
from lmsstream.coreset.summary import Summary
from lmsstream.coreset.variables import Variables, choose_variables, require_exact_rows
from lmsstream.errors import DataError, UsageError, listed, unknown
from lmsstream.files import PathLike
from lmsstream.kernel.factor import Factor
from lmsstream.table.labels import label_text
from lmsstream.table.options import as_names
from lmsstream.table.schema import check_unique


@dataclass(frozen=True, eq=False, repr=False)
class Coreset:
    """A few weighted rows on which least squares gives what it gives on the whole table.

    Made by `compress`, `StreamingCoreset`, `merge` or `load`. A slice of its rows summarises
    nothing: only whole folds and groups do.
    """

    summary: Summary
    runs: tuple[Run, ...]
    selected: bool = False  # it holds some of the groups that were read

    @classmethod
    def of(cls, summary: Summary, runs: Iterable[Run], selected: bool = False) -> "Coreset":
        if not summary.parts:
            raise DataError(_why_no_rows(summary))
        check_unique(summary.columns)
        return cls(summary.finished(), tuple(runs), selected)

    @property
    def parts(self) -> Mapping[PartKey, Part]:
        return self.summary.parts

    @functools.cached_property
    def _arrays(self) -> dict[str, Any]:
        arrays = public_arrays(self.summary)
        for array in arrays.values():
            array.flags.writeable = False
        return arrays

    @property
    def rows(self) -> Floats:
        """Input rows, unchanged; in a sketch, made-up rows."""
        return self._arrays["rows"]

    @property
    def weights(self) -> Floats:
        return self._arrays["weights"]

    @property
    def index(self) -> Ints:
        """Each row's position in the input, dropped rows counted; -1 in a sketch."""
        return self._arrays["index"]

    @property
    def fold(self) -> Ints | None:
        return self._arrays.get("fold")

    @property
    def group(self) -> NDArray[np.str_] | None:
        return self._arrays.get("group")

    @functools.cached_property
    def columns(self) -> tuple[str, ...]:
        return self.summary.columns

    @property
    def n_rows(self) -> int:
        """How many rows of the input it stands for."""
        return sum(part.n_rows for part in self.parts.values())

    @property
    def n_dropped(self) -> int:
        return self.summary.gaps.incomplete + self.summary.gaps.zero_weight

    @property
    def method(self) -> str:
        return self.summary.recipe.method

    @property
    def degree(self) -> int:
        return self.summary.recipe.degree

    @property
    def groups(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(key.group for key in self.parts if key.group))

    @functools.cached_property
    def factor(self) -> Factor:
        return Factor.merged([part.factor for part in self.parts.values()])

    def select(self, groups: Any) -> "Coreset":
        """The coreset of one group, or of several."""
        if not self.groups:
            raise UsageError("The coreset has no groups. Compress with --by COLUMN.")
        known = set(self.groups)
        wanted = {name if name in known else label_text(name) for name in as_names(groups)}
        for group in wanted - known:
            raise unknown("group", group, self.groups)
        if not wanted:
            raise UsageError("Select at least one group.")
        parts = {key: part for key, part in self.parts.items() if key.group in wanted}
        return self._holding(parts)

    def by_group(self) -> dict[str, "Coreset"]:
        members: dict[str, dict[PartKey, Part]] = {group: {} for group in self.groups}
        for key, part in self.parts.items() if members else ():
            members[key.group][key] = part
        return {group: self._holding(parts) for group, parts in members.items()}

    def _holding(self, parts: Mapping[PartKey, Part]) -> "Coreset":
        return Coreset(dataclasses.replace(self.summary, parts=parts), self.runs, True)

    def variables(
        self,
        target: str | Sequence[str],
        features: Sequence[str] | None,
        complete_cases: bool,
        intercept: bool,
    ) -> Variables:
        return choose_variables(self.summary, target, features, complete_cases, intercept)

    def xy(
        self,
        target: str | Sequence[str],
        features: Sequence[str] | None = None,
        *,
        complete_cases: bool = False,
    ) -> tuple[Floats, Floats, Floats]:
        """`(X, y, sample_weight)` for any least-squares solver that takes weights.

        `features` defaults to every other column. A category stands for all its indicators.
        """
        chosen = self.variables(target, features, complete_cases, intercept=False)
        require_exact_rows(self.summary, chosen.places)
        values = self.rows[:, chosen.places]
        count = len(chosen.features)
        return (
            values[:, :count],
            values[:, count] if isinstance(target, str) else values[:, count:],
            self.weights.copy(),
        )

    def save(self, path: PathLike) -> None:
        """Write a plain `.npz`, aside and then renamed."""
        file.write_coreset(path, self.summary, self.runs, self.selected)

    def __len__(self) -> int:
        return len(self.weights)

    def __eq__(self, other: object) -> bool:
        """The same rows and weights, bit for bit, wherever they were read from."""
        if not isinstance(other, Coreset):
            return NotImplemented
        mine, theirs = self._arrays, other._arrays
        same_shape = mine.keys() == theirs.keys() and self.n_rows == other.n_rows
        return same_shape and all(np.array_equal(mine[key], theirs[key]) for key in mine)

    def __hash__(self) -> int:
        return hash((self.columns, self.n_rows))

    def __getstate__(self) -> dict[str, Any]:
        return {"summary": self.summary, "runs": self.runs, "selected": self.selected}

    def __repr__(self) -> str:
        return (
            f"<Coreset: {len(self):,} rows for {self.n_rows:,}; columns {listed(self.columns, 8)}>"
        )


def load(path: PathLike) -> Coreset:
    """Read a coreset that `Coreset.save` or the command line wrote. Nothing is unpickled."""
    return Coreset(*file.read_coreset(path))


def as_coreset(given: Coreset | PathLike) -> Coreset:
    if not isinstance(given, Coreset | str | os.PathLike):
        raise UsageError(
            f"That is a {type(given).__name__}, not a coreset. Make one with compress, or a "
            "stream's result()."
        )
    return given if isinstance(given, Coreset) else load(given)


def _why_no_rows(summary: Summary) -> str:
    gaps = summary.gaps
    if not summary.n_read:
        return "There are no rows in the input."
    if not gaps.incomplete:
        return f"There are no rows left: all {summary.n_read:,} have a weight of zero."
    worst = sorted(gaps.by_column, key=lambda name: -gaps.by_column[name])
    counts = ", ".join(f"{name!r} {gaps.by_column[name]:,}" for name in worst[:5])
    return (
        f"There are no rows left: {gaps.incomplete:,} of {summary.n_read:,} have missing values "
        f"({counts}). Leave out the emptiest columns with --exclude."
    )
