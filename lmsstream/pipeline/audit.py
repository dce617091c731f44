"""The reducer that `verify` uses: NumPy's QR of all the rows. It shares no sums with the kernel."""

import dataclasses
import itertools
from collections import Counter
from collections.abc import Mapping, Set
from dataclasses import dataclass, field

import numpy as np

from lmsstream.arrays import Floats, Ints
from lmsstream.coreset.compressor import rows_per_leaf
from lmsstream.coreset.incomplete import Incomplete
from lmsstream.coreset.node import Node
from lmsstream.coreset.parts import Parts
from lmsstream.coreset.reducer import Reducer
from lmsstream.kernel.sizes import feature_count
from lmsstream.table.columns import indicator_name
from lmsstream.table.prepare import Batch
from lmsstream.table.spec import Spec
from lmsstream.table.splitting import PartKey

_LEAF_NUMBERS = 1 << 19
_SHORT = 256
_NEGLIGIBLE = 1e-12
_LAST_BITS = 1e-14  # in which two processors' logarithms may differ


@dataclass(frozen=True)
class Audit:
    """What some consecutive rows of the sources hold, for each part."""

    n_read: int = 0
    counts: Mapping[PartKey, int] = field(default_factory=dict)
    triangles: Mapping[PartKey, Floats] = field(default_factory=dict)
    matched: int = 0  # kept rows that were found, equal, at their positions
    strange: frozenset[str] = frozenset()  # indicators for levels that the coreset lacks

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
        return Audit(self.n_read + later.n_read, dict(counts), triangles, matched, strange)


class Auditor(Reducer[Audit]):
    """`offset` is the position in the coreset of the first row that is read."""

    empty = Audit()
    needs_positions = True

    def __init__(self, node: Node, spec: Spec, offset: int) -> None:
        self.spec = spec
        self.partition_rows = rows_per_leaf(spec, len(spec.columns))
        width = feature_count(spec.width(node.every_level), spec.degree) + 1
        self.leaf_rows = max(_LEAF_NUMBERS // width, 4 * width)
        self._offset = offset
        self._complete = _Kept(node, spec)
        self._incomplete = node.incomplete and _Kept(node.incomplete, spec)

    def leaf(self, batch: Batch) -> Audit:
        start = self._offset + batch.position.row
        audit = self._complete.audit(batch, start + np.arange(len(batch)))
        if self._incomplete and len(batch.patterns):
            rows, own = batch.incomplete()
            audit = audit.join(self._incomplete.audit(own, start + rows))
        return dataclasses.replace(audit, n_read=len(batch))


class _Kept:
    """A coreset's complete rows, or its incomplete ones, to hold the sources' against."""

    def __init__(self, kept: Node | Incomplete, spec: Spec) -> None:
        self._levels = {name: kept.levels.get(name, ()) for name in spec.categorical}
        terms = spec.terms
        computed = (terms.number(name) in spec.computed for name in spec.columns)
        widths = [len(terms.columns(name, kept.levels)) for name in spec.columns]
        self._slack = _LAST_BITS * np.repeat(list(computed), widths)
        self._parts = dict(kept.parts)
        self._scalings = {key: Scaling.of(part, spec.degree) for key, part in self._parts.items()}

    def audit(self, batch: Batch, positions: Ints) -> Audit:
        """`positions` are those of the batch's rows in the coreset's input."""
        table = batch.expanded(self._levels)
        counts, triangles = {}, {}
        matched = 0
        for key, rows in batch.split().members():
            weights = batch.weights(rows)
            counts[key] = batch.count(rows)
            if part := self._parts.get(key):
                with np.errstate(all="ignore"):
                    triangles[key] = self._scalings[key].triangle(table[rows], weights)
                places = rows.take(np.searchsorted(positions[rows], part.index), mode="clip")
                here = positions[places] == part.index
                slack = self._slack * np.abs(part.rows).max(axis=0)
                is_same = np.abs(table[places[here]] - part.rows[here]) <= slack
                matched += int(is_same.all(axis=1).sum())
        strange = frozenset(
            indicator_name(name, level)
            for name, found in batch.levels().items()
            for level in set(found) - set(self._levels[name])
        )
        return Audit(0, counts, triangles, matched, strange)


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
