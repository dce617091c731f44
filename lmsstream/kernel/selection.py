"""Some rows of a table, with weights: what every reduction takes and gives."""

import itertools
import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from lmsstream.arrays import Floats, Ints, Mask

_NO_INDEX, _NO_WEIGHTS = np.empty(0, np.int64), np.empty(0)


def edges_of(sizes: Ints | list[int]) -> Ints:
    """Give the edges (n + 1,) between n segments of these sizes."""
    return np.concatenate([np.zeros(1, np.int64), np.cumsum(sizes, dtype=np.int64)])


def places_within(edges: Ints, segments: Sequence[int] | Ints) -> tuple[Ints, Ints]:
    """Give the places of those segments' rows, one segment after another, and their new edges."""
    starts = edges.take(segments)
    sizes = edges[1:].take(segments) - starts
    kept = edges_of(sizes)
    return np.arange(kept[-1]) + np.repeat(starts - kept[:-1], sizes), kept


def are_finite(values: Floats) -> bool:
    """The sum of squares settles it quickly, unless that overflows."""
    return math.isfinite(np.vdot(values, values)) or bool(np.isfinite(values).all())


class NotFiniteError(ValueError):
    """The rows hold NaN or infinity. The caller knows what that means for its input."""


class Selection(NamedTuple):
    table: Floats  # (n, width), C-contiguous
    chosen: Ints | None = None  # (size,); every row if None
    weights: Floats | None = None  # positive, one for each chosen row; ones if None

    @property
    def size(self) -> int:
        return len(self.table if self.chosen is None else self.chosen)

    @property
    def width(self) -> int:
        return int(self.table.shape[1])

    def explicit(self) -> tuple[Ints, Floats]:
        index = np.arange(self.size) if self.chosen is None else self.chosen
        return index, np.ones(self.size) if self.weights is None else self.weights

    def rows(self, places: slice | Ints = slice(None)) -> Floats:
        return self.table[places if self.chosen is None else self.chosen[places]]

    def where(self, mask: Mask) -> "Selection":
        chosen = np.flatnonzero(mask) if self.chosen is None else self.chosen[mask]
        return Selection(self.table, chosen, None if self.weights is None else self.weights[mask])

    def segments(self, edges: Ints) -> list["Selection"]:
        """Split the rows at `edges` (segments + 1,), which rise from 0 to `size`."""
        return list(itertools.starmap(self.within, itertools.pairwise(edges.tolist())))

    def within(self, first: int, end: int) -> "Selection":
        if end - first == self.size:
            return self
        chosen = np.arange(first, end) if self.chosen is None else self.chosen[first:end]
        weights = None if self.weights is None else self.weights[first:end]
        return Selection(self.table, chosen, weights)

    def for_kernel(self) -> tuple[Floats, int, int, Ints, bool, Floats, bool]:
        """Give the table with its size and width, and each list with whether there is one."""
        index = _NO_INDEX if self.chosen is None else self.chosen
        weights = _NO_WEIGHTS if self.weights is None else self.weights
        listed, weighted = self.chosen is not None, self.weights is not None
        return self.table, self.table.size, self.width, index, listed, weights, weighted

    def require_finite(self) -> None:
        if not are_finite(self.rows()):
            raise NotFiniteError
