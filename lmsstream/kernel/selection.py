"""Some rows of a table, with weights: what every reduction takes and gives."""

import itertools
import math
from typing import NamedTuple

import numpy as np

from lmsstream.arrays import Floats, Ints

_NO_INDEX, _NO_WEIGHTS = np.empty(0, np.int64), np.empty(0)


class NotFiniteError(ValueError):
    """The rows hold NaN or infinity. The caller knows what that means for its input."""


def all_finite(values: Floats) -> bool:
    return math.isfinite(np.vdot(values, values)) or bool(np.isfinite(values).all())


class Selection(NamedTuple):
    table: Floats  # C-contiguous
    chosen: Ints | None = None  # every row if None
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

    def runs(self, edges: Ints) -> list["Selection"]:
        """The rows between each edge and the next. The edges run from 0 to `size`."""
        if len(edges) == 2:
            return [self]
        chosen, weights = np.arange(self.size) if self.chosen is None else self.chosen, self.weights
        return [
            Selection(
                self.table, chosen[first:end], None if weights is None else weights[first:end]
            )
            for first, end in itertools.pairwise(edges.tolist())
        ]

    def for_kernel(self) -> tuple[Floats, Ints, Floats]:
        index = _NO_INDEX if self.chosen is None else self.chosen
        weights = _NO_WEIGHTS if self.weights is None else self.weights
        return self.table, index, weights

    def require_finite(self) -> None:
        if not all_finite(self.rows()):
            raise NotFiniteError
