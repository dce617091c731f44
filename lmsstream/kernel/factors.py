"""Any number of factors in a few arrays, so that thousands cost no more than their rows."""

import functools
import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from lmsstream.arrays import Floats, Ints, with_columns
from lmsstream.frozen import Frozen
from lmsstream.kernel.arena import Arena, padded
from lmsstream.kernel.bounds import Bounds
from lmsstream.kernel.cholesky import factor_of
from lmsstream.kernel.factor import Factor, contrasts, require_no_overflow
from lmsstream.kernel.layouts import QR_ROWS, Reflector
from lmsstream.kernel.native import FLOATS, INT, INTS, ROWS, Kernel
from lmsstream.kernel.selection import Selection, edges_of, places_within

_factor_each = Kernel("factoring.factor_each", *ROWS, INTS, INT, INTS, FLOATS, FLOATS)
_AT_ONCE = 256  # factors that are copied to be worked on, which bounds the memory
_MANY, _NARROW = 16, 64  # from so many factors, of at most this width, one compiled call is quicker


@dataclass(frozen=True, eq=False)
class Factors(Frozen):
    weights: Floats  # (p,)
    origins: Floats  # (p, d)
    remainders: Floats  # (p, d)
    centred: Floats  # (any, d), factor after factor
    edges: Ints  # (p + 1,): where each one's rows begin

    @classmethod
    def stacked(cls, factors: Sequence[Factor], width: int) -> "Factors":
        shape = len(factors), width
        return cls(
            np.array([own.weight for own in factors]),
            np.array([own.origin for own in factors]).reshape(shape),
            np.array([own.remainder for own in factors]).reshape(shape),
            np.concatenate([np.empty((0, width)), *(own.centred for own in factors)]),
            edges_of([len(own.centred) for own in factors]),
        )

    @classmethod
    def of(cls, rows: Selection, edges: Ints, bounds: Bounds | None = None) -> "Factors":
        """Factor each segment between two `edges`, and add the rows to `bounds`."""
        if not _suit_one_call(len(edges) - 1, rows.width):
            return cls.stacked([factor_of(own, bounds) for own in rows.segments(edges)], rows.width)
        if bounds:
            bounds.include(rows)
        has_weights = rows.weights is not None
        totals = np.add.reduceat(rows.explicit()[1], edges[:-1]) if has_weights else np.diff(edges)
        return cls(totals.astype(np.float64), *_triangles(rows, edges, rows.width + 1))

    @property
    def width(self) -> int:
        return int(self.centred.shape[1])

    @functools.cached_property
    def members(self) -> tuple[Factor, ...]:
        centred = np.split(self.centred, self.edges[1:-1])
        return tuple(map(Factor, self.weights.tolist(), self.origins, self.remainders, centred))

    def select(self, places: Sequence[int] | Ints) -> "Factors":
        rows, edges = places_within(self.edges, places)
        own = np.asarray(places, np.int64)
        means = self.origins[own], self.remainders[own]
        return Factors(self.weights[own], *means, self.centred[rows], edges)

    def with_columns(self, columns: Ints) -> "Factors":
        """Take the given columns, in that order; -1 stands for a column of zeros."""
        origins, remainders, centred = (
            with_columns(array, columns) for array in (self.origins, self.remainders, self.centred)
        )
        return Factors(self.weights, origins, remainders, centred, self.edges)

    def scaled(self, share: float) -> "Factors":
        """Multiply every row's weight by so much."""
        centred = self.centred * math.sqrt(share)
        return Factors(self.weights * share, self.origins, self.remainders, centred, self.edges)

    @classmethod
    def chained(cls, stacks: Sequence["Factors"]) -> "Factors":
        return cls(
            np.concatenate([own.weights for own in stacks]),
            np.concatenate([own.origins for own in stacks]),
            np.concatenate([own.remainders for own in stacks]),
            np.concatenate([own.centred for own in stacks]),
            edges_of(np.concatenate([np.diff(own.edges) for own in stacks])),
        )

    def merged(self, families: Ints) -> "Factors":
        """Make one factor of each family. `families` (p,) numbers them from 0, and skips none."""
        order = np.lexsort((-self.weights, families))  # in a family, the heaviest comes first
        starts = edges_of(np.bincount(families))
        if len(starts) - 1 == len(families):
            return self if np.array_equal(order, starts[:-1]) else self.select(order)
        if _suit_one_call(len(starts) - 1, self.width):
            merged = []
            for first in range(0, len(starts) - 1, _AT_ONCE):
                own = starts[first : first + _AT_ONCE + 1]
                merged.append(self.select(order[own[0] : own[-1]])._merged_at_once(own - own[0]))
            return Factors.chained(merged)
        members = ([self.members[k] for k in own] for own in np.split(order, starts[1:-1]))
        return Factors.stacked(list(map(Factor.merged, members)), self.width)

    def _merged_at_once(self, starts: Ints) -> "Factors":
        """A factor is the row `√w·[1, mean]` over `[0, centred]`, from its family's first mean."""
        origins, remainders = self.origins[starts[:-1]], self.remainders[starts[:-1]]
        families = np.repeat(np.arange(len(origins)), np.diff(starts))
        gaps = (self.origins - origins[families]) + (self.remainders - remainders[families])
        edges = self.edges + np.arange(len(self.edges))
        rows = np.zeros((edges[-1], self.width + 1))
        rows[edges[:-1]] = np.insert(gaps, 0, 1.0, axis=1) * np.sqrt(self.weights)[:, None]
        rows[np.delete(np.arange(len(rows)), edges[:-1]), 1:] = self.centred
        _, moved, centred, edges = _triangles(Selection(rows), edges[starts], self.width + 1)
        means = origins + (remainders + moved)
        weights = np.add.reduceat(self.weights, starts[:-1])
        return Factors(weights, means, (origins - means) + remainders + moved, centred, edges)

    def stand_ins(self, counts: Ints) -> Floats:
        """Make up so many rows for each factor, as `Factor.stand_ins` does, and stack them."""
        edges, heights = edges_of(counts), np.diff(self.edges)
        rows = np.empty((edges[-1], self.width))
        for height, count in set(zip(heights.tolist(), counts.tolist(), strict=True)):
            alike = np.flatnonzero((heights == height) & (counts == count))
            for first in range(0, len(alike), _AT_ONCE):
                some = alike[first : first + _AT_ONCE]
                own = self if len(some) == len(counts) else self.select(some)
                rows[places_within(edges, some)[0]] = own._stand_ins_at_once(height, count)
        return rows

    def _stand_ins_at_once(self, height: int, count: int) -> Floats:
        uppers = self.centred.reshape(len(self.weights), height, self.width)
        if height >= count or np.tril(uppers, -1).any():
            return np.concatenate([factor.stand_ins(count) for factor in self.members])
        spread = np.sqrt(count / self.weights)[:, None, None] * contrasts(uppers, count)
        return (self.origins[:, None] + (self.remainders[:, None] + spread)).reshape(-1, self.width)


def _suit_one_call(count: int, width: int) -> bool:
    return count >= _MANY and width <= _NARROW


def _triangles(rows: Selection, edges: Ints, dims: int) -> tuple[Floats, Floats, Floats, Ints]:
    """Give the origins, remainders, centred rows and edges of the segments' factors.

    The first of the `dims` columns is that of the ones. Where the rows lack it, it is put before
    them, and they are measured from an origin near their mean.
    """
    heights = np.minimum(np.diff(edges), dims)
    tops = edges_of(heights)
    origins, uppers = np.zeros((len(heights), rows.width)), np.empty((tops[-1], dims))
    room = Arena(Reflector(dims, padded(dims + QR_ROWS) | 8))
    _factor_each(*rows.for_kernel(), edges, len(heights), room.table, origins, uppers)
    require_no_overflow(uppers, rows)
    first = uppers[tops[:-1]]
    centred = np.delete(uppers[:, 1:], tops[:-1], axis=0)
    return origins, first[:, 1:] / first[:, :1], centred, edges_of(heights - 1)
