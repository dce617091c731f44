"""A node of the tree: the parts of some consecutive rows, and what else was seen of them."""

import dataclasses
import functools
import operator
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from lmsstream.adding import added
from lmsstream.coreset.incomplete import Incomplete
from lmsstream.coreset.parts import Parts, no_parts
from lmsstream.coreset.stretch import Stretch
from lmsstream.frozen import Frozen
from lmsstream.kernel.sizes import coreset_size, row_numbers
from lmsstream.table.dropped import Dropped
from lmsstream.table.identity import Trace
from lmsstream.table.labels import Fractions, in_order, joined_by_source
from lmsstream.table.marks import Extents, require_no_marks
from lmsstream.table.spec import Levels, Spec
from lmsstream.table.splitting import PartKey
from lmsstream.table.terms import joined_levels


class Needs(NamedTuple):
    """The sizes that show themselves only as the rows are read."""

    width: int = 0
    parts: int = 0
    incomplete_parts: int = 0
    incomplete_kept: int = 0  # numbers, in a node
    incomplete_copied: int = 0  # numbers, from a leaf
    level_bytes: int = 0  # in a node, for sums by level
    pair_bytes: int = 0  # and by pair of levels
    step_bytes: int = 0  # in a timeline


PART_BYTES = 1500  # of objects and of JSON, besides a part's numbers
Room = Callable[[Needs], None]  # it may refuse them, for their memory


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
    incomplete: Incomplete | None = field(default_factory=Incomplete)  # None once given up
    has_wider_extents: bool = False  # they are of other rows too
    is_finished: bool = False  # it is a coreset's, or was merged from such
    stretch: Stretch | None = None  # where it is the total of a timeline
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
    def every_key(self) -> tuple[PartKey, ...]:
        return (*self.parts, *(self.incomplete.parts if self.incomplete else ()))

    @property
    def every_level(self) -> Levels:
        others = self.incomplete.levels if self.incomplete else {}
        return joined_levels(self.spec.categorical, self.levels, others)

    @property
    def every_extent(self) -> Extents:
        return added(self.extents, self.incomplete.extents if self.incomplete else {})

    @property
    def fold_labels(self) -> tuple[str, ...]:
        """These are all the folds that were asked for, even one that no row fell in."""
        if self.spec.folds:
            return tuple(map(str, range(self.spec.folds)))
        return in_order(key.fold for key in self.parts if key.fold)

    def require_room(self, needs: Needs) -> None:
        if self.room:
            self.room(needs)

    def join(self, later: "Node") -> "Node":
        """Give the node of these rows and the ones that follow them."""
        return Node.joined([self, later], [0, self.n_read])

    @classmethod
    def joined(cls, nodes: Sequence["Node"], starts: Sequence[int]) -> "Node":
        """Give the node of all their rows. Each one's positions count from its start.

        The first one's start is zero.
        """
        first = nodes[0]
        levels = joined_levels(first.spec.categorical, *(own.levels for own in nodes))
        keys = tuple({key: None for own in nodes for key in own.parts})
        spec, is_sketch = _method_for(nodes, first.spec.width(levels), len(keys))
        groups, folds = {key.group for key in keys}, {key.fold for key in keys}
        spec.check_levels({spec.by or "": groups, spec.fold_by or "": folds, **levels})
        columns = spec.expanded(levels)
        first.require_room(Needs(len(columns), len(keys)))
        each = [own.parts.with_names(own.columns, columns, is_sketch) for own in nodes]
        incomplete = first.incomplete
        for own, start in zip(nodes[1:], starts[1:], strict=True):
            others = own.incomplete and own.incomplete.reordered(own.spec, spec)
            incomplete = incomplete and others and incomplete.join(others, start, spec, is_sketch)
        if incomplete and incomplete.parts:
            first.require_room(needs_of(incomplete.parts, spec.width(incomplete.levels)))
        limit = spec.node_size(len(columns), len(keys))
        return Node(
            spec,
            each[0].stacked(each, starts).reduced(keys, spec.degree, limit),
            max(start + own.n_read for own, start in zip(nodes, starts, strict=True)),
            levels,
            functools.reduce(operator.add, (own.dropped for own in nodes)),
            any(own.weighted for own in nodes),
            functools.reduce(added, (own.extents for own in nodes)),
            frozenset().union(*(own.float32 for own in nodes)),
            incomplete,
            any(own.has_wider_extents for own in nodes),
            all(own.is_finished for own in nodes),
            traces=functools.reduce(added, (own.traces for own in nodes)),
            fractions=functools.reduce(joined_by_source, (own.fractions for own in nodes)),
            room=first.room,
        )

    def without_notes(self) -> "Node":
        """Let go of what lasts only as long as the pass."""
        return dataclasses.replace(self, traces={}, fractions={}, room=None)

    def finished(self) -> "Node":
        """Put the parts in order, each at its least size."""
        limit = coreset_size(len(self.columns), self.spec.degree)
        return dataclasses.replace(
            self.without_notes(),
            parts=self.parts.in_order(self.spec.degree, limit),
            incomplete=self.incomplete and self.incomplete.finished(self.spec),
            is_finished=True,
        )

    @functools.cached_property
    def nbytes(self) -> int:
        each = (self.parts, *([self.incomplete.parts] if self.incomplete else []))
        width = self.spec.width(self.every_level)
        return sum(
            8 * row_numbers(width) * int(own.edges[-1]) + PART_BYTES * len(own) for own in each
        )

    def with_each_parts(self, change: Callable[[Parts], Parts]) -> "Node":
        """Change the complete rows and the incomplete ones alike."""
        others = self.incomplete
        if others and others.parts:
            others = dataclasses.replace(others, parts=change(others.parts))
        return dataclasses.replace(self, parts=change(self.parts), incomplete=others)

    def scaled(self, share: float) -> "Node":
        return self if share == 1 else self.with_each_parts(lambda parts: parts.scaled(share))

    def of_groups(self, groups: Collection[str]) -> "Node":
        return dataclasses.replace(
            self,
            parts=self.parts.of_groups(groups),
            incomplete=self.incomplete and self.incomplete.of_groups(groups),
            dropped=self.dropped.of_groups(groups),
        )

    def require_no_marks(self, advice: str = "") -> None:
        require_no_marks(self.every_extent, self.spec.keep_values, advice)

    def under(self, spec: Spec) -> "Node":
        return dataclasses.replace(self, spec=spec)

    def keeping(self, keep_values: Iterable[str]) -> "Node":
        return self.under(self.spec.with_tokens(keep_values=keep_values))

    def labels_of(self, column: str) -> Collection[str]:
        """Give the levels, groups or folds that came from a column."""
        if column == self.spec.by:
            return {key.group for key in self.every_key}
        if column == self.spec.fold_by:
            return {key.fold for key in self.every_key}
        return self.every_level.get(column, ())


def _method_for(nodes: Sequence[Node], width: int, parts: int) -> tuple[Spec, bool]:
    """Under `auto`, real rows turn to a sketch where they meet one, or grow past a limit.

    The limit on parts spares a pass their eliminations, so finished coresets need none.
    """
    is_sketch = not all(own.parts.has_real_rows for own in nodes)
    spec = nodes[0].spec
    if any(own.spec.method != "auto" for own in nodes):
        method = "sketch" if is_sketch else "rows"
        if spec.method != method:  # a new one would have to work out its columns again
            spec = dataclasses.replace(spec, method=method)
        return spec, is_sketch
    has_grown = width > max(len(own.columns) for own in nodes)
    sizes = width if has_grown else 0, 0 if all(own.is_finished for own in nodes) else parts
    return spec, is_sketch or spec.method_for(*sizes) == "sketch"


def needs_of(incomplete: Parts, width: int) -> Needs:
    return Needs(width, 0, len(incomplete), int(incomplete.edges[-1]) * row_numbers(width))
