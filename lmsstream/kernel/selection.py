"""Some rows of a table, with weights: what every reduction takes and gives."""

import itertools
import math
from typing import NamedTuple

import numpy as np

from lmsstream.arrays import Floats, Ints, Mask

_NO_INDEX, _NO_WEIGHTS = np.empty(0, np.int64), np.empty(0)


def edges_of(sizes: Ints | list[int]) -> Ints:
    """Give the edges (n + 1,) between n segments of these sizes."""
    return np.concatenate([np.zeros(1, np.int64), np.cumsum(sizes, dtype=np.int64)])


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
        if len(edges) == 2:
            return [self]
        chosen = np.arange(self.size) if self.chosen is None else self.chosen
        return [
            Selection(self.table, chosen[own], None if self.weights is None else self.weights[own])
            for own in itertools.starmap(slice, itertools.pairwise(edges.tolist()))
        ]

    def for_kernel(self) -> tuple[Floats, Ints, Floats]:
        index = _NO_INDEX if self.chosen is None else self.chosen
        weights = _NO_WEIGHTS if self.weights is None else self.weights
        return self.table, index, weights

    def require_finite(self) -> None:
        values = self.rows()
        if not (math.isfinite(np.vdot(values, values)) or np.isfinite(values).all()):
            raise NotFiniteError
