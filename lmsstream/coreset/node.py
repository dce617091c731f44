"""A node of the tree: the parts of some consecutive rows, and what else was seen of them."""

import dataclasses
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from lmsstream.coreset.parts import Parts, no_parts
from lmsstream.errors import DataError
from lmsstream.frozen import Frozen
from lmsstream.kernel.sizes import coreset_size, node_size
from lmsstream.table.dropped import Dropped
from lmsstream.table.identity import Trace
from lmsstream.table.labels import Fractions, in_order, joined_fractions, sort_key
from lmsstream.table.marks import Extents, added, require_no_marks
from lmsstream.table.spec import Levels, Spec

Room = Callable[[int, int], None]  # it may refuse a width and a count of parts, for their memory


@dataclass(frozen=True, eq=False)
class Node(Frozen):
    """Positions count from the node's first row."""

    spec: Spec
    parts: Parts
    n_read: int = 0
    levels: Levels = field(default_factory=dict)
    dropped: Dropped = field(default_factory=Dropped)
    weighted: bool = False  # some weight was neither zero nor one
    extents: Extents = field(default_factory=dict)
    float32: frozenset[str] = frozenset()  # columns that some source held in that precision
    is_finished: bool = False  # it is a coreset's, or was merged from such
    # These last only as long as the pass.
    traces: Mapping[int, Trace] = field(default_factory=dict)  # by the number of the source
    fractions: Mapping[int, Fractions] = field(default_factory=dict)  # likewise
    room: Room | None = None

    @classmethod
    def empty(cls, spec: Spec, room: Room | None = None) -> "Node":
        parts = no_parts(spec.method_for(len(spec.columns)), len(spec.expanded({})))
        return cls(spec, parts, room=room)

    @property
    def columns(self) -> tuple[str, ...]:
        return self.spec.expanded(self.levels)

    @property
    def fold_labels(self) -> tuple[str, ...]:
        """These are all the folds that were asked for, even one that no row fell in."""
        if self.spec.folds:
            return tuple(map(str, range(self.spec.folds)))
        return in_order(key.fold for key in self.parts if key.fold)

    def require_folds(self, labels: Sequence[str]) -> None:
        if empty := in_order(set(labels) - {key.fold for key in self.parts}):
            why = " Folds are cut before `where` applies." if self.dropped.filtered else ""
            raise DataError(
                f"Fold {empty[0]} is empty, so there is nothing to validate on.{why} Use fewer "
                "folds, or give `alpha`."
            )
        if len(labels) == 1:
            raise DataError("There is only one fold, and cross-validation needs two. Give `alpha`.")

    def require_room(self, width: int, parts: int) -> None:
        if self.room:
            self.room(width, parts)

    def join(self, later: "Node") -> "Node":
        """Give the node of these rows and the ones that follow them."""
        levels = {
            name: in_order((*self.levels.get(name, ()), *later.levels.get(name, ())))
            for name in self.spec.categorical
        }
        keys = tuple(dict.fromkeys((*self.parts, *later.parts)))
        spec, is_sketch = self._method_with(later, self.spec.width(levels), len(keys))
        groups, folds = {key.group for key in keys}, {key.fold for key in keys}
        spec.check_levels({spec.by or "": groups, spec.fold_by or "": folds, **levels})
        columns = spec.expanded(levels)
        self.require_room(len(columns), len(keys))
        first, second = (side._parts_with(columns, is_sketch) for side in (self, later))
        limit = node_size(len(columns), spec.degree, len(keys) or 1)
        traces = {**self.traces, **later.traces}
        for source in self.traces.keys() & later.traces.keys():
            traces[source] = self.traces[source] + later.traces[source]
        sources = sorted({*self.fractions, *later.fractions})
        fractions = {
            k: joined_fractions(self.fractions.get(k, {}), later.fractions.get(k, {}))
            for k in sources
        }
        return Node(
            spec,
            first.followed_by(second, self.n_read).reduced(keys, spec.degree, limit),
            self.n_read + later.n_read,
            levels,
            self.dropped + later.dropped,
            self.weighted or later.weighted,
            added(self.extents, later.extents),
            self.float32 | later.float32,
            self.is_finished and later.is_finished,
            traces,
            {k: fractions[k] for k in sources[:1] + sources[-1:]},  # the others are complete
            self.room,
        )

    def _method_with(self, later: "Node", width: int, parts: int) -> tuple[Spec, bool]:
        """Under `auto`, real rows turn to a sketch where they meet one, or grow past a limit.

        The limit on parts spares a pass their eliminations, so finished coresets need none.
        """
        is_sketch = not (self.parts.has_real_rows and later.parts.has_real_rows)
        spec = self.spec
        if spec.method != "auto" or later.spec.method != "auto":
            method = "sketch" if is_sketch else "rows"
            return dataclasses.replace(spec, method=method), is_sketch
        has_grown = width > max(len(self.columns), len(later.columns))
        sizes = width if has_grown else 0, 0 if self.is_finished and later.is_finished else parts
        return spec, is_sketch or spec.method_for(*sizes) == "sketch"

    def _parts_with(self, columns: tuple[str, ...], is_sketch: bool) -> Parts:
        """Columns are matched by name. A level that these rows never had is a column of zeros."""
        parts = self.parts.as_sketches() if is_sketch else self.parts
        if self.columns == columns:
            return parts
        own = {name: j for j, name in enumerate(self.columns)}
        return parts.with_columns(np.array([own.get(name, -1) for name in columns]))

    def finished(self) -> "Node":
        """Put the parts in order, each at its least size."""
        limit = coreset_size(len(self.columns), self.spec.degree)
        keys = tuple(sorted(self.parts, key=lambda key: tuple(map(sort_key, key))))
        parts = self.parts.reduced(keys, self.spec.degree, limit)
        return dataclasses.replace(
            self, parts=parts, is_finished=True, traces={}, fractions={}, room=None
        )

    def of_groups(self, groups: Collection[str]) -> "Node":
        places = sorted(place for group in groups for place in self.parts.by_group[group])
        dropped = self.dropped.of_groups(groups)
        return dataclasses.replace(self, parts=self.parts.select(places), dropped=dropped)

    def require_no_marks(self, advice: str = "") -> None:
        require_no_marks(self.extents, self.spec.keep_values, advice)

    def keeping(self, keep_values: Iterable[str]) -> "Node":
        return dataclasses.replace(self, spec=self.spec.with_tokens(keep_values=keep_values))

    def labels_of(self, column: str) -> Collection[str]:
        """Give the levels, groups or folds that came from a column."""
        if column == self.spec.by:
            return self.parts.by_group.keys()
        if column == self.spec.fold_by:
            return {key.fold for key in self.parts}
        return self.levels.get(column, ())
