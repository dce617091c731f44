"""`prepare`: a chunk as every reducer takes it: filtered, derived, screened, expanded, split."""

import dataclasses
import functools
import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from lmsstream.arrays import Floats, Ints
from lmsstream.kernel.bounds import Bounds
from lmsstream.kernel.counting import counts_of
from lmsstream.kernel.gaps import filled_rows
from lmsstream.kernel.keys import combined
from lmsstream.kernel.selection import Selection
from lmsstream.table import splitting
from lmsstream.table.blocks import Block, Codebooks, to_block
from lmsstream.table.checksums import checksum_of
from lmsstream.table.chunks import Chunk
from lmsstream.table.dropped import Dropped
from lmsstream.table.gaps import Gaps, gaps_of
from lmsstream.table.identifiers import Identifiers
from lmsstream.table.identity import Trace
from lmsstream.table.labels import Labels, in_order
from lmsstream.table.marks import extents_of
from lmsstream.table.spec import Levels, Spec
from lmsstream.table.splitting import Pattern, Split


class Position(NamedTuple):
    """Where some rows lie in a pass."""

    row: int = 0  # of the first of them, over all the sources
    total: int | None = None  # rows in the pass, for folds in blocks
    source: int = 0  # its number among the pass's sources
    opens_source: bool = False  # these are the rows by which the source is known again

    def after(self, rows: int) -> "Position":
        return self._replace(row=self.row + rows, opens_source=False) if rows else self


def prepare(
    chunk: Chunk,
    spec: Spec,
    position: Position,
    into: Floats | None = None,
    codebooks: Codebooks | None = None,
) -> "Batch":
    block = to_block(chunk, spec, into, codebooks)
    return Batch(block, spec, position, chunk=chunk if spec.carried else None)


@dataclass(frozen=True)
class Batch:
    """Each step is taken when a reducer first asks for it, and may raise `RowError`."""

    block: Block
    spec: Spec
    position: Position
    is_trusted: bool = False  # its values are not screened, as the reducer will find any NaN
    given_axes: Mapping[str, Labels] | None = None  # where the block does not tell the parts
    chunk: Chunk | None = None  # where the specification carries some of its columns
    fading: Floats | None = None  # by which each row's weight is multiplied, for its age

    def __len__(self) -> int:
        return len(self.block)

    def __getitem__(self, rows: slice) -> "Batch":
        position = self.position.after(rows.start)
        axes = self.given_axes and {
            axis: own.of_rows(rows) for axis, own in self.given_axes.items()
        }
        return dataclasses.replace(self._only(rows), position=position, given_axes=axes)

    def taken(self, rows: Ints) -> "Batch":
        """Give these rows alone, in the parts that they have here."""
        axes = {axis: own.of_rows(rows) for axis, own in self._axes.items()}
        return dataclasses.replace(self._only(rows), given_axes=axes)

    def _only(self, rows: slice | Ints) -> "Batch":
        fading = None if self.fading is None else self.fading[rows]
        return dataclasses.replace(self, block=self.block[rows], fading=fading)

    def faded_by(self, fading: Floats) -> "Batch":
        return dataclasses.replace(self, fading=fading)

    def check(self) -> None:
        """Raise `RowError` for a value that no row may hold."""
        _ = self._gaps

    @functools.cached_property
    def _gaps(self) -> Gaps | None:
        return gaps_of(self.block, self.spec, self.is_trusted)

    @functools.cached_property
    def used(self) -> Ints | None:
        """These rows pass the filter, are complete and carry weight. None stands for all."""
        is_used = self.block.kept
        if self._gaps:
            is_used = self._gaps.is_usable if is_used is None else is_used & self._gaps.is_usable
        return None if is_used is None else np.flatnonzero(is_used)

    def dropped(self) -> Dropped:
        """Count the other rows, in the parts that they would have gone to."""
        kept = self.block.kept
        filtered = 0 if kept is None else len(kept) - int(np.count_nonzero(kept))
        if not self._gaps:
            return Dropped(filtered=filtered)
        rows = self._gaps.rows
        axes = {axis: _with_blank(own, rows) for axis, own in self._axes.items()}
        counts = self.weights(rows) if self.spec.freq_weights else None
        return Dropped.of(splitting.split(axes, None, len(rows)), self._gaps, counts, filtered)

    @functools.cached_property
    def patterns(self) -> Ints:
        """Number the patterns of gaps whose rows some model could use.

        Those have their weight, group and fold, and some of the columns.
        """
        if not self._gaps:
            return np.empty(0, np.int64)
        spec, columns, lacks = self.spec, self._gaps.columns, self._gaps.lacks
        lacks_role = lacks[:, np.isin(columns, spec.indispensable)].any(axis=1)
        sizes = lacks.sum(axis=1)
        return np.flatnonzero(~lacks_role & (sizes > 0) & (sizes < len(spec.with_gaps)))

    def incomplete(self) -> tuple[Ints, "Batch"]:
        """Give the places of those rows, and them as a batch with a part for each pattern.

        There a number that is missing is zero, and a category that is missing has no level. The
        block's extents are those of the numbers that are not missing.
        """
        gaps, block = self._gaps, self.block
        assert gaps
        rows, codes = gaps.rows, gaps.codes
        if len(self.patterns) < len(gaps.lacks):
            numbers = np.full(len(gaps.lacks), -1, np.int32)
            numbers[self.patterns] = range(len(self.patterns))
            codes = numbers[codes]
            rows, codes = rows[codes >= 0], codes[codes >= 0]
        values, low, high = filled_rows(block.values, rows)
        extents = extents_of(self.spec.numbers, block.values, rows, low, high, self.spec.computed)
        axes = {axis: own.of_rows(rows) for axis, own in self._axes.items()}
        patterns: Any = tuple(map(gaps.pattern, self.patterns))
        axes["gaps"] = Labels(codes, patterns)
        labels = {name: _with_blank(block.labels[name], rows) for name in self.spec.categorical}
        own = Block(
            values, self.weights(rows), labels, block.float32, is_finite=True, extents=extents
        )
        fading = None if self.fading is None else self.fading[rows]
        return rows, Batch(own, self.spec, Position(), given_axes=axes, fading=fading)

    def weights(self, rows: Ints | None) -> Floats | None:
        weights = self.block.weights
        return weights if weights is None or rows is None else weights[rows]

    def faded_weights(self, rows: Ints | None) -> Floats | None:
        """Give those that a coreset keeps. The input's own `weights` say what a row counts for."""
        weights = self.weights(rows)
        if self.fading is None:
            return weights
        fading = self.fading if rows is None else self.fading[rows]
        return fading if weights is None else weights * fading

    def identifiers(self, factor: str, rows: Ints | None) -> list[Identifiers]:
        """Give each of the factor's columns, in those rows or in all."""
        columns = map(self.block.identifiers.__getitem__, self.spec.expressions.factors(factor))
        return [own if rows is None else own.of_rows(rows) for own in columns]

    def keys(self, factor: str, rows: Ints | None) -> Ints:
        return combined([own.keys for own in self.identifiers(factor, rows)])

    def under(self, spec: Spec) -> "Batch":
        """Give the same rows as a specification of fewer columns has them."""
        if spec is self.spec:
            return self
        block = self.block
        values = block.values
        if spec.numbers != self.spec.numbers:
            places = {name: j for j, name in enumerate(self.spec.numbers)}
            values = values.take([places[name] for name in spec.numbers], axis=1)
        labels = {name: block.labels[name] for name in spec.labels}
        is_finite = block.is_finite or None  # its gaps may all lie in the other columns
        block = dataclasses.replace(block, values=values, labels=labels, is_finite=is_finite)
        return Batch(block, spec, self.position)

    def pieces(self, most: int) -> Iterator["Batch"]:
        """Yield it in stretches of at most so many rows."""
        if len(self) <= most:
            return iter([self])
        return (self[first : first + most] for first in range(0, len(self), most))

    def count(self, rows: Ints | None) -> int:
        """Count the observations in those rows, or in all."""
        weights = self.weights(rows) if self.spec.freq_weights else None
        return (
            len(self if rows is None else rows)
            if weights is None
            else int(weights.astype(np.int64).sum())
        )

    def checksum(self) -> int:
        bounds = Bounds(len(self.spec.numbers))
        bounds.include(Selection(self.block.values, self.used))
        return checksum_of(self.block, self.spec, self.used, bounds.bits)

    def trace(self) -> Trace:
        has_others = self.spec.missing == "keep" and len(self.patterns)
        incomplete = self.incomplete()[1].checksum() if has_others else 0
        return Trace(len(self), self.checksum(), incomplete=incomplete)

    def levels(self, among: Ints | None = None) -> Levels:
        """Give the levels that each category has in the used rows, or in those `among` them."""
        rows = self.used if among is None else among
        found = {}
        for name in self.spec.categorical:
            codes, levels = self.block.labels[name]
            counts = counts_of(codes if rows is None else codes[rows], len(levels))
            found[name] = in_order(filter(None, (levels[code] for code in np.flatnonzero(counts))))
        return found

    def levels_met(self) -> frozenset[tuple[Pattern, str, str]]:
        """Give each pattern of gaps with each category and level that its rows have."""
        patterns: Any = self._axes["gaps"]
        met: set[tuple[Pattern, str, str]] = set()
        for name, (codes, levels) in self.block.labels.items():
            pairs = counts_of(
                patterns.codes * len(levels) + codes, len(patterns.levels) * len(levels)
            )
            found = (divmod(pair, len(levels)) for pair in np.flatnonzero(pairs).tolist())
            met.update((patterns.levels[k], name, levels[code]) for k, code in found if code)
        return frozenset(met)

    def expanded(self, levels: Levels, chosen: Ints | slice = slice(None)) -> Floats:
        """Give the rows in the columns `spec.expanded(levels)`. Other levels set no indicator."""
        values = self.block.values[chosen]
        if not self.spec.categorical:
            return values
        terms = self.spec.terms
        numbers = {name: j for j, name in enumerate(self.spec.numbers)}
        places = {}  # of each row's level among the `levels`, or -1
        for name in self.spec.categorical:
            codes, seen = self.block.labels[name]
            known = {level: j for j, level in enumerate(levels[name])}
            places[name] = np.array([*(known.get(level, -1) for level in seen), -1])[codes[chosen]]
        table = np.zeros((len(values), len(self.spec.expanded(levels))))
        plain = {}
        start = 0
        for term in self.spec.columns:
            categories, number = terms.categories(term), terms.number(term)
            sizes = [len(levels[name]) for name in categories]
            if not categories:
                plain[start] = numbers[number]
            elif all(sizes):
                rows = np.flatnonzero(np.logical_and.reduce([places[c] >= 0 for c in categories]))
                own = np.ravel_multi_index([places[c][rows] for c in categories], sizes, order="F")
                table[rows, start + own] = values[rows, numbers[number]] if number else 1.0
            start += math.prod(sizes)
        for target, source in _runs(plain):
            table[:, target] = values[:, source]
        return table

    def split(self, among: Ints | None = None) -> Split:
        """Sort the used rows, or those `among` them, into their parts."""
        return self._split if among is None else splitting.split(self._axes, among, len(self))

    @functools.cached_property
    def _split(self) -> Split:
        return splitting.split(self._axes, self.used, len(self))

    def cells(self) -> tuple[Ints, Ints] | None:
        """Sort the used rows by part and by every category's level; give them and their edges.

        There are none to give where the combinations outnumber the rows.
        """
        axes = [*self._axes.values(), *(self.block.labels[name] for name in self.spec.categorical)]
        count = len(self if self.used is None else self.used)
        if not 0 < math.prod(len(axis.levels) for axis in axes) <= count:
            return None
        return splitting.sorted_by(axes, self.used)

    @functools.cached_property
    def _axes(self) -> Mapping[str, Labels]:
        if self.given_axes:
            return self.given_axes
        spec = self.spec
        labels = self.block.labels
        axes = {"group": labels[spec.by]} if spec.by else {}
        if spec.fold_by:
            axes["fold"] = labels[spec.fold_by]
        elif spec.folds:
            row, total = self.position.row, self.position.total
            codes = splitting.folds_of(row, len(self), spec.folds, total)
            axes["fold"] = Labels(codes, tuple(map(str, range(spec.folds))))
        return axes


def _with_blank(labels: Labels, rows: Ints) -> Labels:
    """Take those rows, with the label "" for a gap."""
    return Labels(labels.codes[rows] + 1, ("", *labels.levels))


def _runs(places: Mapping[int, int]) -> Iterator[tuple[slice, slice]]:
    """Pair columns as slices of neighbours, which are copied many times faster than a list."""
    pairs = np.array(list(places.items())).reshape(-1, 2)
    breaks = np.flatnonzero((np.diff(pairs, axis=0) != 1).any(axis=1)) + 1
    for run in filter(len, np.split(pairs, breaks)):
        yield slice(run[0, 0], run[-1, 0] + 1), slice(run[0, 1], run[-1, 1] + 1)
