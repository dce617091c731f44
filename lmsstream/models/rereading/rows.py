"""A batch's rows as the problems have them: the same rows and columns, from the same centre."""

from collections.abc import Iterator, Mapping
from typing import NamedTuple

import numpy as np

from lmsstream.arrays import Floats, Ints
from lmsstream.coreset.absorbed import Effects
from lmsstream.coreset.value import Coreset
from lmsstream.kernel.deviations import Deviations, shifted
from lmsstream.kernel.polynomial import quadratic, shift_matrix
from lmsstream.kernel.selection import Selection
from lmsstream.models.problem import Problem
from lmsstream.table import splitting
from lmsstream.table.prepare import Batch


class Taken(NamedTuple):
    """The rows of a batch that one problem has."""

    batch: Batch
    rows: Ints | None  # None for all
    deviations: Deviations  # (n, the problem's columns), from the point that its fit passes
    weights: Floats | None
    levels: list[Ints]  # each row's in each absorbed factor, or its group under fixed effects
    whole: Deviations | None = None  # under either, the columns about their means alone


class Measure:
    """It takes rows in a coreset's columns to a problem's deviations."""

    def __init__(self, problem: Problem) -> None:
        self._places, self._products = problem.places, problem.products
        total = problem.total
        zeros = np.zeros(len(total.origin))
        self.origin, self.remainder = (total.origin, total.remainder)
        if not problem.intercept:
            self.origin = self.remainder = zeros
        self._features = problem.origin
        self._term_origin = problem.term_origin
        self.groups = {name: k for k, name in enumerate(problem.by_group) if problem.fixed_effects}
        self._offsets = np.array([problem.by_group[name].mean_from(total) for name in self.groups])

    def __call__(self, rows: Selection) -> Deviations:
        if self._products is None:
            return Deviations(rows, np.array(self._places), self.origin, self.remainder)
        return self._of_products(rows, self._products)

    def within(self, whole: Deviations, groups: Ints) -> Deviations:
        """Take the fixed effects too. `groups` has each row's place among this measure's."""
        return Deviations.as_they_are(whole.array - self._offsets.take(groups, axis=0))

    def before(self, effects: Effects, rows: Selection) -> Deviations:
        """Measure rows that still have their absorbed effects."""
        places = np.array(self._places)
        return Deviations(rows, places, effects.origin[places], np.zeros(len(places)))

    def _of_products(self, rows: Selection, kept: tuple[int, ...]) -> Deviations:
        """They are formed about a point among the data, as the problem's were."""
        count, k = len(self._features), len(kept)
        near = shifted(rows, self._places[:count], self._features)
        terms = quadratic(near) @ shift_matrix(self._features)[:, kept]
        table = np.hstack([terms, rows.rows()[:, self._places[count:]]])
        origin = self.origin - np.pad(self._term_origin, (0, len(self.origin) - k))
        columns = np.arange(len(origin))
        return Deviations(Selection(np.ascontiguousarray(table)), columns, origin, self.remainder)


class Taker:
    """`coreset` is the one that serves the problems, which are by group, or else under ""."""

    def __init__(self, coreset: Coreset, problems: Mapping[str, Problem]) -> None:
        self.spec = coreset.node.spec
        self._levels = coreset.node.levels
        self._effects = coreset.absorption
        self._groups = frozenset(coreset.groups)
        self._measures = {name: Measure(problem) for name, problem in problems.items()}

    def taken(self, batch: Batch, groups: frozenset[str] | None) -> Iterator[tuple[str, Taken]]:
        """Only the rows of these `groups` count, if any are named."""
        batch = batch.under(self.spec)
        table = batch.expanded(self._levels)
        if self._effects:
            rows, levels, within = self._effects.less(batch, table)
            if len(within):
                measure = self._measures[""]
                own, whole = (
                    measure(Selection(within)),
                    measure.before(self._effects, Selection(table, rows)),
                )
                yield "", Taken(batch, rows, own, batch.weights(rows), levels, whole)
            return
        for name, rows in self._members(batch, self._groups if groups is None else groups):
            if name not in self._measures or not Selection(table, rows).size:
                continue
            measure, weights = self._measures[name], batch.weights(rows)
            whole = measure(Selection(table, rows))
            if measure.groups:
                places = self._places_of(batch, rows, measure.groups)
                yield (
                    name,
                    Taken(batch, rows, measure.within(whole, places), weights, [places], whole),
                )
            else:
                yield name, Taken(batch, rows, whole, weights, [])

    def _members(self, batch: Batch, groups: frozenset[str]) -> Iterator[tuple[str, Ints | None]]:
        if not self.spec.by:
            yield "", batch.used
            return
        labels = batch.block.labels[self.spec.by]
        rows = np.arange(len(batch)) if batch.used is None else batch.used
        is_wanted = np.array([own in groups and own in self._groups for own in labels.levels], bool)
        rows = rows[is_wanted[labels.codes[rows]]]
        if "" in self._measures:
            yield "", rows
        else:
            members = splitting.split({"group": labels}, rows, len(batch)).members()
            yield from ((key.group, own) for key, own in members)

    def _places_of(self, batch: Batch, rows: Ints | None, groups: Mapping[str, int]) -> Ints:
        codes, levels = batch.block.labels[str(self.spec.by)]
        return np.array([groups.get(own, -1) for own in levels], np.int64)[codes[rows]]
