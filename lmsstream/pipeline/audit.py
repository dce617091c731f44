"""The reducer that `verify` uses: NumPy's QR of all the rows. It shares no sums with the kernel."""

import dataclasses
import itertools
import math
from collections import Counter
from collections.abc import Mapping, Sequence, Set
from dataclasses import dataclass, field

import numpy as np

from lmsstream.arrays import Floats, Ints
from lmsstream.coreset.absorbed import Effects
from lmsstream.coreset.compressor import rows_per_leaf
from lmsstream.coreset.incomplete import Incomplete
from lmsstream.coreset.node import Node
from lmsstream.coreset.parts import Parts
from lmsstream.coreset.reducer import Reducer
from lmsstream.coreset.value import Coreset
from lmsstream.errors import RowError
from lmsstream.kernel.factor import Factor, column_norms
from lmsstream.kernel.sizes import feature_count
from lmsstream.kernel.sums import Sums
from lmsstream.table.columns import indicator_name
from lmsstream.table.prepare import Batch
from lmsstream.table.rosters import name_at
from lmsstream.table.spec import Spec
from lmsstream.table.splitting import PartKey

_LEAF_NUMBERS = 1 << 19
_SHORT = 256
_NEGLIGIBLE = 1e-12
_LAST_BITS = 1e-14  # in which two processors' logarithms may differ
_BALANCED = 1e-6  # the share of a column that may be left in the levels' means
_NOISY = 1e4  # times the noise of a column's effects, which one row may have
_Member = tuple[PartKey, Ints, Floats | None, int]  # a part's rows, their weights and their count


@dataclass(frozen=True)
class Audit:
    """What some consecutive rows of the sources hold, for each part."""

    n_read: int = 0
    counts: Mapping[PartKey, int] = field(default_factory=dict)
    triangles: Mapping[PartKey, Floats] = field(default_factory=dict)
    matched: int = 0  # kept rows that were found, equal, at their positions
    strange: frozenset[str] = frozenset()  # indicators for levels that the coreset lacks
    # With absorbed effects: each level's weight and sums of what they leave, by the level's place,
    # and the largest value that they leave of each column.
    left: Sums = field(default_factory=lambda: Sums.empty(0))
    peaks: Floats | float = 0.0

    def unbalanced(self, effects: Effects, kept: Factor) -> list[str]:
        """Name the columns that have a mean left in some levels, or were wrongly kept as zeros."""
        if not len(self.left.keys):
            return []
        weights, sums = self.left.totals[:, :1], self.left.totals[:, 1:]
        slack = effects.noise * math.sqrt(kept.weight) * len(effects.absorbed.rosters)
        is_off = column_norms(sums / np.sqrt(weights)) > _BALANCED * kept.norms() + slack
        is_off |= effects.is_explained & (self.peaks > _NOISY * effects.noise)
        return [name for name, own in zip(effects.columns, is_off, strict=True) if own]

    def of_groups(self, groups: Set[str]) -> "Audit":
        return dataclasses.replace(
            self,
            counts={key: count for key, count in self.counts.items() if key.group in groups},
            triangles={key: upper for key, upper in self.triangles.items() if key.group in groups},
        )

    def join(self, later: "Audit") -> "Audit":
        counts = Counter(self.counts) + Counter(later.counts)
        triangles = dict(self.triangles)
        for key, upper in later.triangles.items():
            triangles[key] = _upper(triangles[key], upper) if key in triangles else upper
        matched = self.matched + later.matched
        strange = self.strange | later.strange
        absorbed = self.left + later.left, np.maximum(self.peaks, later.peaks)
        n_read = self.n_read + later.n_read
        return Audit(n_read, dict(counts), triangles, matched, strange, *absorbed)


class Auditor(Reducer[Audit]):
    """`offset` is the position in the coreset of the first row that is read."""

    empty = Audit()
    needs_positions = True

    def __init__(self, coreset: Coreset, spec: Spec, offset: int) -> None:
        self.spec, node = spec, coreset.node
        self._effects, self._stretch = coreset.absorption, node.stretch
        self.partition_rows = rows_per_leaf(spec, len(spec.columns))
        width = feature_count(spec.width(node.every_level), spec.degree) + 1
        self.leaf_rows = max(_LEAF_NUMBERS // width, 4 * width)
        self._offset = offset
        self._complete = _Kept(node, spec, self._effects)
        self._incomplete = node.incomplete and _Kept(node.incomplete, spec)

    def leaf(self, batch: Batch) -> Audit:
        start = self._offset + batch.position.row
        if self._effects:
            return self._less_effects(batch, start, self._effects)
        n_read, places = len(batch), np.arange(len(batch))
        if self._stretch:
            places, batch = self._stretch.rows_in(batch, start)
        if not len(batch):
            return Audit(n_read)
        audit = self._complete.audit(batch, start + places)
        if self._incomplete and len(batch.patterns):
            rows, own = batch.incomplete()
            audit = audit.join(self._incomplete.audit(own, start + places[rows]))
        return dataclasses.replace(audit, n_read=n_read)

    def _less_effects(self, batch: Batch, start: int, effects: Effects) -> Audit:
        batch.check()
        try:
            rows, levels, table = effects.less(batch, batch.expanded(self._complete.levels))
        except RowError as error:
            factor = str(error.column)
            level = name_at(error.row, batch.identifiers(factor, None))
            return Audit(len(batch), strange=frozenset([indicator_name(factor, level)]))
        rows = np.arange(len(batch)) if rows is None else rows
        if not len(rows):
            return Audit(len(batch))
        weights = batch.weights(rows)
        weighted = np.insert(table, 0, 1.0, axis=1) * (1.0 if weights is None else weights[:, None])
        left = Sums.empty(0)
        for own in levels:
            places, codes = np.unique(own, return_inverse=True)
            left += Sums(places, np.column_stack([np.bincount(codes, each) for each in weighted.T]))
        peaks = np.abs(table).max(axis=0)
        table[:, effects.is_explained] = 0.0
        members = [(PartKey(), np.arange(len(rows)), weights, batch.count(rows))]
        audit = self._complete.compared(table, start + rows, members)
        return dataclasses.replace(audit, n_read=len(batch), left=left, peaks=peaks)


class _Kept:
    """A coreset's complete rows, or its incomplete ones, to hold the sources' against."""

    def __init__(self, kept: Node | Incomplete, spec: Spec, effects: Effects | None = None) -> None:
        self.levels = {name: kept.levels.get(name, ()) for name in spec.categorical}
        terms = spec.terms
        computed = (terms.number(name) in spec.computed for name in spec.columns)
        widths = [len(terms.columns(name, kept.levels)) for name in spec.columns]
        self._slack = _LAST_BITS * np.repeat(list(computed), widths)
        self._noise = _NOISY * effects.noise * (self._slack > 0) if effects else 0.0
        self._parts = dict(kept.parts)
        self._scalings = {key: Scaling.of(part, spec.degree) for key, part in self._parts.items()}

    def audit(self, batch: Batch, positions: Ints) -> Audit:
        """`positions` are those of the batch's rows in the coreset's input."""
        members = [
            (key, rows, batch.faded_weights(rows), batch.count(rows))
            for key, rows in batch.split().members()
        ]
        strange = frozenset(
            indicator_name(name, level)
            for name, found in batch.levels().items()
            for level in set(found) - set(self.levels[name])
        )
        audit = self.compared(batch.expanded(self.levels), positions, members)
        return dataclasses.replace(audit, strange=strange)

    def compared(self, table: Floats, positions: Ints, members: Sequence[_Member]) -> Audit:
        counts, triangles = {}, {}
        matched = 0
        for key, rows, weights, count in members:
            counts[key] = count
            if part := self._parts.get(key):
                with np.errstate(all="ignore"):
                    triangles[key] = self._scalings[key].triangle(table[rows], weights)
                places = rows.take(np.searchsorted(positions[rows], part.index), mode="clip")
                here = positions[places] == part.index
                slack = self._slack * np.abs(part.rows).max(axis=0) + self._noise
                is_same = np.abs(table[places[here]] - part.rows[here]) <= slack
                matched += int(is_same.all(axis=1).sum())
        return Audit(0, counts, triangles, matched)


@dataclass(frozen=True)
class Scaling:
    """A shift and a scale, the same for the source and the coreset, so that no digits are lost."""

    origin: Floats
    scale: Floats
    degree: int

    @classmethod
    def of(cls, part: Parts, degree: int) -> "Scaling":
        rows = part.rows
        shares = part.weights / part.weights.sum()
        anchor = rows[shares.argmax()]
        origin = anchor + shares @ (rows - anchor) if part.has_real_rows else part.factor.origin
        return cls(origin, np.ldexp(1.0, np.frexp(np.abs(rows - origin).max(axis=0))[1]), degree)

    def design(self, rows: Floats, weights: Floats | None) -> Floats:
        columns = [np.ones(len(rows)), *((rows - self.origin) / self.scale).T]
        if self.degree == 4:
            columns += [a * b for a, b in itertools.combinations_with_replacement(columns[1:], 2)]
        return np.array(columns).T * (1.0 if weights is None else np.sqrt(weights)[:, None])

    def triangle(self, rows: Floats, weights: Floats | None) -> Floats:
        """Take the R of a QR by a tree of short blocks, as one long sum rounds past the bound."""
        stack = self.design(rows, weights)
        width = stack.shape[1]
        height = max(_SHORT, 4 * width)
        while len(stack) > height:
            blocks = np.pad(stack, ((0, -len(stack) % height), (0, 0))).reshape(-1, height, width)
            stack = np.asarray(np.linalg.qr(blocks, mode="r")).reshape(-1, width)
        return _upper(stack[:0], stack)

    def kept(self, part: Parts) -> Floats:
        """For a sketch the promise is about its factor and mean, not its rounded rows."""
        if part.has_real_rows:
            return self.design(part.rows, part.weights)
        factor = part.factor
        mean = np.sqrt(factor.weight) * np.r_[1.0, factor.remainder / self.scale]
        return np.vstack([mean, np.pad(factor.centred / self.scale, ((0, 0), (1, 0)))])


def _upper(first: Floats, second: Floats) -> Floats:
    return np.asarray(np.linalg.qr(np.vstack([first, second]), mode="r"))


def distortion(upper: Floats, kept: Floats, width: int) -> tuple[float, float]:
    """Give the distortion of `kept` against the design's triangle, and its condition number.

    Only the table's `width` columns are centred: a product that is nearly constant is rounded at
    its own size, so its likeness to the column of ones counts as ill-conditioning.
    """
    largest = np.abs(upper).max(axis=0)
    units = np.where(largest > 0, largest, 1.0)
    upper, kept = upper / units, kept / units
    if not np.isfinite(upper).all():
        return float("inf"), 1.0
    mean = upper[0] / upper[0, 0] * np.isin(range(len(units)), range(1, width + 1))
    upper, kept = upper - upper[:, :1] * mean, kept - kept[:, :1] * mean
    norms = np.linalg.norm(upper, axis=0)
    varies = norms > _NEGLIGIBLE
    _, singular, right = np.linalg.svd(upper[:, varies] / norms[varies], full_matrices=False)
    strong = singular > _NEGLIGIBLE * singular[0]
    white = kept[:, varies] / norms[varies] @ (right[strong].T / singular[strong])
    gram = white.T @ white
    error = np.abs(np.linalg.eigvalsh(gram) - 1).max() if np.isfinite(gram).all() else np.inf
    return float(error), float(singular[0] / singular[strong][-1])
