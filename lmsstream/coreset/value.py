"""`Coreset`: the immutable result."""

import dataclasses
import functools
import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from lmsstream import markup
from lmsstream.arrays import Floats, Ints
from lmsstream.coreset import file
from lmsstream.coreset.absorbed import Effects
from lmsstream.coreset.fading import Pooling, without_faded
from lmsstream.coreset.node import Node
from lmsstream.coreset.own_rows import complete_in, no_rows, own_rows, rows_for
from lmsstream.coreset.packing import incomplete_rows, public_arrays
from lmsstream.coreset.parts import Parts
from lmsstream.coreset.provenance import Run
from lmsstream.coreset.request import Request, plain_request
from lmsstream.coreset.steps import Joiner, Step
from lmsstream.coreset.timeline import Kept, Timeline
from lmsstream.coreset.variables import choose_variables, terms_asked
from lmsstream.errors import UsageError, listed, unknown
from lmsstream.files import PathLike, is_our_archive, shown
from lmsstream.frozen import frozen
from lmsstream.kernel.factor import Factor
from lmsstream.table.columns import Names, as_names, check_unique, in_full
from lmsstream.table.identity import SourceId
from lmsstream.table.labels import in_order, label_text

if TYPE_CHECKING:
    import pandas


@dataclass(frozen=True, eq=False, repr=False)
class Coreset:
    """A few weighted rows on which least squares gives what it gives on the whole table.

    Made by `compress`, `StreamingCoreset`, `merge` or `load`. A slice of its rows summarises
    nothing: only whole folds and groups do.
    """

    node: Node
    runs: tuple[Run, ...]
    selected: bool = False  # it holds some of the groups that were read
    absorption: Effects | None = None  # that were taken from its rows
    timeline: Timeline | None = None  # of which its node is the total, and from which it goes on

    @classmethod
    def of(
        cls,
        kept: Kept,
        runs: Iterable[Run],
        effects: Effects | None = None,
        joiner: Joiner | None = None,
    ) -> "Coreset":
        """It may have no rows, as one that is appended to another may."""
        node, timeline = (kept.total(joiner), kept) if isinstance(kept, Timeline) else (kept, None)
        check_unique(node.spec.expanded(node.every_level))
        return cls(node.finished(), tuple(runs), False, effects, timeline and timeline.finished())

    def with_rows(self) -> "Coreset":
        if not self.node.every_key:
            raise no_rows(self.node)
        return self

    def keeping(self, keep_values: Iterable[str], advice: str = "") -> "Coreset":
        """Take these gap marks for data, and refuse any other."""
        node = self.node.keeping(keep_values)
        node.require_no_marks(advice)
        timeline = self.timeline and self.timeline.under(node.spec)
        return dataclasses.replace(self, node=node, timeline=timeline)

    @property
    def kept(self) -> Kept:
        """More rows are joined to this."""
        return self.timeline or self.node

    @property
    def held_runs(self) -> list[Run]:
        """In a selection, each run is marked with the groups that are left of it."""
        held = set(self.every_group)
        return [run.within(held) if self.selected else run for run in self.runs]

    @property
    def sources(self) -> list[SourceId]:
        return [source for run in self.runs for source in run.sources]

    @property
    def parts(self) -> Parts:
        return self.node.parts

    @functools.cached_property
    def _arrays(self) -> Mapping[str, Any]:
        return frozen(public_arrays(self.node))

    @property
    def rows(self) -> Floats:
        """Complete rows (k, d) of the input, unchanged; in a sketch, made-up rows."""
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
        return self.node.dropped.incomplete + self.node.dropped.zero_weight + self.n_singletons

    @property
    def n_singletons(self) -> int:
        """The count of the dropped rows that were alone in an absorbed level."""
        return self.absorption.absorbed.n_singletons if self.absorption else 0

    @property
    def df_absorbed(self) -> int:
        """The degrees of freedom that the absorbed effects took, the constant's included."""
        return self.absorption.absorbed.freedom() if self.absorption else 0

    @property
    def effects(self) -> dict[str, "pandas.DataFrame"]:
        """Each absorbed factor's effects: a row for each level, and a column for each column."""
        import pandas

        if not self.absorption:
            return {}
        found, absorbed = {}, self.absorption.absorbed
        for name, roster in absorbed.rosters.items():
            levels, order = roster.listed()
            places = absorbed.spans[name].start + order
            index = pandas.Index(levels, name=name)
            frame = pandas.DataFrame(self.absorption.values[places], index, self.columns)
            found[name] = frame[absorbed.is_kept[places]]
        return found

    @property
    def n_filtered(self) -> int:
        """The count of the rows that `where` left out. They are not among the dropped ones."""
        return self.node.dropped.filtered

    @property
    def forgetting(self) -> dict[str, Any]:
        """The options of any window or half-life, and the times that it has come to."""
        return self.node.stretch.described(self.node.spec) if self.node.stretch else {}

    @property
    def n_late(self) -> int:
        """The count of the rows that have come too late for the window, since the first row."""
        return self.node.stretch.n_late if self.node.stretch else 0

    @property
    def n_ahead(self) -> int:
        """The count of the rows that are held aside, as their times lie far ahead of the others."""
        return self.node.stretch.n_ahead if self.node.stretch else 0

    @property
    def method(self) -> str:
        return self.parts.method

    @property
    def degree(self) -> int:
        return self.node.spec.degree

    @property
    def groups(self) -> tuple[str, ...]:
        """The groups that have a complete row."""
        return tuple(filter(None, self.parts.by_group))

    @functools.cached_property
    def every_group(self) -> Mapping[str, None]:
        """These are in order, and include those whose rows all have gaps."""
        groups = (key.group for key in self.node.every_key if key.group)
        return frozen(dict.fromkeys(in_order(groups)))

    @property
    def factor(self) -> Factor:
        if not self.parts:
            raise no_rows(self.node)
        return self.parts.factor

    def select(self, groups: Any) -> "Coreset":
        """Give the coreset of one group, or of several."""
        if not self.node.spec.by:
            raise UsageError("The coreset has no groups. Compress with `by=COLUMN`.")
        known = self.every_group
        wanted = dict.fromkeys(g if g in known else label_text(g) for g in as_names(groups))
        for group in wanted:
            if group not in known:
                raise unknown("group", group, known)
        if not wanted:
            raise UsageError("Select at least one group.")
        timeline = self.timeline and self.timeline.of_groups(wanted)
        return Coreset(self.node.of_groups(wanted), self.runs, True, timeline=timeline)

    def by_group(self) -> dict[str, "Coreset"]:
        return {group: self.select(group) for group in self.every_group}

    def complete_in(self, columns: Names) -> "Coreset":
        """Give the coreset of these columns alone, over every row that has them all."""
        request = Request((), in_full(as_names(columns), self.node.spec.kept_vectors))
        if not request.features:
            raise UsageError("Name at least one column.")
        terms = terms_asked(self.node, request)
        node = self._unfaded(complete_in(self.node, terms), terms, False, Pooling.APART)
        effects = self.absorption and self.absorption.only(node.columns)
        return dataclasses.replace(self, node=node, absorption=effects, timeline=None)

    def serving(
        self, request: Request, complete_cases: bool, pooling: Pooling = Pooling.POOLED
    ) -> "Coreset":
        """Give the coreset whose `parts` a model is fitted on."""
        terms = terms_asked(self.node, request)
        node = own_rows(self.node, terms, complete_cases)
        node = self._unfaded(node, terms, complete_cases, pooling)
        if node is self.node and not self.timeline:
            return self
        return dataclasses.replace(self, node=node, timeline=None)

    def _unfaded(
        self, node: Node, terms: Sequence[str], complete_cases: bool, pooling: Pooling
    ) -> Node:
        if not node.spec.half_life:
            return node

        def steps() -> list[Step]:
            """Each has the same kinds of rows as the node."""
            held = self.timeline.within(node.stretch) if self.timeline and node.stretch else ()
            found = ((own, rows_for(own.node, terms, complete_cases)) for own in held)
            return [dataclasses.replace(own, node=rows) for own, rows in found if rows.parts]

        spec = node.spec
        columns = [own for term in terms for own in spec.terms.columns(term, node.levels)]
        return without_faded(node, list(dict.fromkeys(columns)), pooling, steps)

    def xy(
        self,
        target: Names | None = None,
        features: Names | None = None,
        *,
        complete_cases: bool = False,
    ) -> tuple[Floats, Floats, Floats]:
        """Give X (k, features), y (k,) or (k, targets), and weights (k,) for any weighted solver.

        `features` defaults to every other column, and both default to those of the coreset's
        formula. A category stands for all its indicators. The rows stand for all that are complete
        in these columns, or with `complete_cases` in every column.
        """
        request = plain_request(self.node.spec, target, features)
        if target is None and not len(request.target):
            raise UsageError("Name the column to predict as the target.")
        own = self.serving(request, complete_cases)
        chosen = choose_variables(own.node, request)
        own.parts.require_exact_rows(chosen.places)
        values = own.rows[:, chosen.places]
        count = len(chosen.features)
        y = values[:, count] if isinstance(request.target, str) else values[:, count:]
        return values[:, :count], y, own.weights.copy()

    def to_frame(self) -> "pandas.DataFrame":
        """Give the rows under their positions, each with its weight and any group and fold."""
        import pandas

        frame = pandas.DataFrame(
            self.rows, pandas.Index(self.index, name="row"), self.columns, copy=True
        )
        by = self.node.spec.by

        def unused(name: str) -> str:
            """A column of the table keeps its own name."""
            return unused(f"{name}_") if name in (*self.columns, by) else name

        beside = {unused("weight"): self.weights, by: self.group, unused("fold"): self.fold}
        for name, values in beside.items():
            if values is not None:
                frame[name] = values
        return frame

    def _repr_html_(self) -> str:
        table = self.to_frame().to_html(max_rows=12, max_cols=20, border=0)
        return markup.page([markup.paragraph(repr(self)[1:-1]), table])

    def save(self, path: PathLike) -> None:
        """Write a plain `.npz`, aside and then renamed."""
        file.write_coreset(path, self._contents)

    @property
    def _contents(self) -> file.Contents:
        return self.node, self.runs, self.selected, self.absorption, self.timeline

    def __len__(self) -> int:
        return len(self.weights)

    def __eq__(self, other: object) -> bool:
        """Coresets are equal in their rows and weights, bit for bit, whatever their sources."""
        if not isinstance(other, Coreset):
            return NotImplemented
        mine, theirs = ({**own._arrays, **incomplete_rows(own.node)} for own in (self, other))
        same_shape = mine.keys() == theirs.keys() and self.n_rows == other.n_rows
        return same_shape and all(np.array_equal(mine[key], theirs[key]) for key in mine)

    def __hash__(self) -> int:
        return hash((self.columns, self.n_rows))

    def __reduce__(self) -> tuple[Any, ...]:
        # It leaves out what is cached.
        return Coreset, self._contents

    def __repr__(self) -> str:
        kept = self.node.incomplete
        gaps = f", and {kept.parts.n_rows:,} with gaps" if kept and kept.parts else ""
        columns = listed(self.columns, 8)
        less = f", less the effects of {listed(self.node.spec.absorb)}" if self.absorption else ""
        return f"<Coreset: {len(self):,} rows for {self.n_rows:,}{gaps}; columns {columns}{less}>"


def load(path: PathLike) -> Coreset:
    """Read a coreset that `Coreset.save` or the command line wrote. Nothing is unpickled."""
    return Coreset(*file.read_coreset(path))


def is_coreset(given: object) -> bool:
    """Tell a coreset or its path from a source. A missing `.npz` is reported as a coreset."""
    if not isinstance(given, str | os.PathLike):
        return isinstance(given, Coreset)
    path = os.path.expanduser(given)
    return shown(path).endswith(".npz") or (os.path.isfile(path) and is_our_archive(path))


def as_coreset(given: Coreset | PathLike) -> Coreset:
    if not isinstance(given, Coreset | str | os.PathLike):
        kind = type(given).__name__
        raise UsageError(f"That is a {kind}, not a coreset. Make one with compress or a stream.")
    return given if isinstance(given, Coreset) else load(given)
