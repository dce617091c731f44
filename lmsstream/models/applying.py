"""Taking new rows through a fitted model, which `predict` and `score` share."""

from collections.abc import Iterator, Mapping
from typing import NamedTuple

import numpy as np

from lmsstream.arrays import Floats, Ints, Mask
from lmsstream.coreset.absorbed import Absorbed
from lmsstream.errors import RowError
from lmsstream.kernel.bounds import Bounds
from lmsstream.kernel.selection import Selection
from lmsstream.models.results import ByGroup, Design, Regression, Result
from lmsstream.models.surface import Surface, surface_of
from lmsstream.table.columns import Kinds
from lmsstream.table.labels import spellings_to_keep
from lmsstream.table.marks import Extent, Extents, extents_of, require_no_marks
from lmsstream.table.prepare import Batch
from lmsstream.table.spec import Spec

_LEAF_NUMBERS = 1 << 20
_FEWEST_JUDGED = 30  # among fewer rows, a positive number that stands apart proves nothing


class Member(NamedTuple):
    """The model that serves one group's rows."""

    result: Result
    surface: Surface


class Members:
    """A model's members by group. One with no groups, or with fixed effects, serves them all."""

    def __init__(self, result: Result) -> None:
        self.results: Mapping[str, Result] = (
            result.members if isinstance(result, ByGroup) else {"": result}
        )
        self.groups = frozenset(groups_of(result))
        self._surfaces = {group: surface_of(own) for group, own in self.results.items()}
        self.first = next(filter(None, map(self.fitted_for, self.results)), None)

    def name_for(self, group: str) -> str:
        return group if group in self.results else ""

    def fitted_for(self, group: str) -> Member | None:
        name = self.name_for(group)
        surface = self._surfaces[name]
        return Member(self.results[name], surface) if surface else None


def groups_of(result: Result) -> tuple[str, ...]:
    if isinstance(result, ByGroup):
        return tuple(result.members)
    first = next(result.singles())
    return first.groups if isinstance(first, Regression) and result.by else ()


def spec_of(result: Result, design: Design | None = None, weights: str | None = None) -> Spec:
    """A label that the model holds as it was written, such as `7.00`, is read so again."""
    design = design or result.design
    labels = {name: {*own, *design.used_levels[name]} for name, own in design.levels.items()}
    labels |= {result.by: {*groups_of(result)}} if result.by else {}
    spellings = [
        token for name, own in labels.items() for token in spellings_to_keep(name, sorted(own))
    ]
    return design.spec(result.by, weights).with_tokens(keep_values=spellings)


def can_compute(spec: Spec, names: list[str], kinds: Kinds) -> bool:
    """Say whether a source of these columns gives the named ones, as they are or derived."""
    return spec.expressions.read_for(names) <= kinds.keys()


def with_usable_filter(spec: Spec, kinds: Kinds) -> Spec:
    """The filter may test what new rows lack, such as the target."""
    if can_compute(spec, spec.expressions.tested, kinds):
        return spec
    return spec.without_filter()


class Rows(NamedTuple):
    """Those of a batch that one member serves."""

    group: str
    member: Member
    places: Ints
    table: Floats  # (n, columns)
    effects: Floats | float = 0.0  # (n, outputs): what their absorbed levels add


class Applier:
    """It finds each row's member, and refuses what the model has not seen."""

    def __init__(self, members: Members, design: Design, spec: Spec, outputs: int) -> None:
        self.members = members
        self._spec = spec
        self._levels = design.used_levels
        self._absorbed = design.absorbed
        self._watched = spec.watched if spec.filters else spec.without_filter().watched
        self._places = {name: j for j, name in enumerate(spec.expanded(self._levels))}
        self.leaf_rows = max(_LEAF_NUMBERS // (len(self._places) + outputs), 1)

    def columns(self, rows: Rows, names: tuple[str, ...]) -> Floats:
        return rows.table[:, [self._places[name] for name in names]]

    def rows(self, batch: Batch) -> Iterator[Rows]:
        """A row that fails a filter which leaves out none is passed over, and is no error."""
        parts = batch.split().members()
        unmet = np.zeros(len(batch), bool) if batch.block.unmet is None else batch.block.unmet
        is_unseen = np.zeros(len(batch), bool)
        faults = []
        effects: Floats | None = None
        if self._absorbed:
            is_unseen, effects = self._effects(batch, self._absorbed)
            unmet = unmet | is_unseen
        for key, rows in parts:
            for column, unseen in self._unseen(batch, key.group, rows):
                is_unseen[unseen] = True
                refused = unseen[~unmet[unseen]]
                faults += [self._refusal(batch, column, int(row)) for row in refused[:1]]
        if faults:
            raise min(faults, key=lambda fault: fault.row)
        table = batch.expanded(self._levels)
        for key, rows in parts:
            rows = rows[~is_unseen[rows]]
            if len(rows) and (member := self.members.fitted_for(key.group)):
                yield Rows(
                    key.group,
                    member,
                    rows,
                    table if len(rows) == len(table) and not key.group else table[rows],
                    0.0 if effects is None else effects[rows],
                )

    def _effects(self, batch: Batch, absorbed: Absorbed) -> tuple[Mask, Floats]:
        """Say which rows have no known effects, and give the others'.

        A new level has none, which among millions is no mistake, and nor has a singleton's. Nor is
        the sum known of levels that no rows connected.
        """
        values = self.members.first and self.members.first.surface.effects
        assert values is not None
        places = absorbed.places(batch, None)
        is_known = np.logical_and.reduce([(own >= 0) & absorbed.is_kept[own] for own in places])
        is_known &= absorbed.are_tied(places)
        return ~is_known, np.sum([values[own] for own in places], axis=0)

    def _unseen(self, batch: Batch, group: str, rows: Ints) -> Iterator[tuple[str, Ints]]:
        """Yield each column of labels, with the rows in which it has one that the model lacks."""
        if self._spec.by and group not in self.members.groups:
            yield self._spec.by, rows
            return
        for name, known in self.members.results[self.members.name_for(group)].design.levels.items():
            codes, levels = batch.block.labels[name]
            yield name, rows[np.isin(levels, known, invert=True)[codes[rows]]]

    def _refusal(self, batch: Batch, column: str, row: int) -> RowError:
        codes, levels = batch.block.labels[column]
        kind = "group" if column == self._spec.by else "level"
        return RowError(row, column, f"the model has not seen the {kind} {levels[codes[row]]!r}.")

    def extents(self, batch: Batch) -> Extents:
        spec, numbers = self._spec, batch.block.values
        bounds = Bounds(numbers.shape[1])
        bounds.include(Selection(numbers, batch.used))
        ends = bounds.low, bounds.high
        extents = extents_of(spec.numbers, numbers, batch.used, *ends, spec.computed)
        return extents | {name: batch.block.extents[name] for name in self._watched}

    def require_measurements(self, extents: Extents, n_read: int) -> None:
        """A column that holds nothing but a negative mark is judged against the model's rows."""
        centre = {}
        if first := self.members.first:
            centre = dict(
                zip(first.result.design.features, first.surface.origin.tolist(), strict=True)
            )
        judged = {}
        for name, extent in extents.items():
            is_negative = min(extent.marks, default=0) < 0
            if is_negative and extent.low > extent.high and name in centre:
                extent += Extent(centre[name], centre[name])
            if is_negative or n_read >= _FEWEST_JUDGED:
                judged[name] = extent
        require_no_marks(judged, self._spec.keep_values)
