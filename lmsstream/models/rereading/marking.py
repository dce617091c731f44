"""Finding the combinations of some columns that are zero outside one cluster.

The residuals are orthogonal to such a combination whatever the data, so the clusters give no error
for a coefficient that takes part in it.

Each cluster has a mark, a point (g, h) drawn at random. Weight the rows by the square of a
combination: it lies within one cluster just if the mark then has no variance. Such a combination is
an eigenvector of the Gram matrix under the weights g, so only those need be tried.
"""

from dataclasses import dataclass

import numpy as np

from lmsstream.arrays import Floats, Ints
from lmsstream.frozen import Frozen
from lmsstream.kernel.keys import stirred

_GLANCED_ROWS = 1000  # and twenty for each column
_DEPENDENT = 1e-5  # under this, an eigenvalue of the unit Gram matrix would magnify its rounding
_NO_VARIANCE = 1e-9


@dataclass(frozen=True, eq=False)
class Marked(Frozen):
    """Gram matrices (4, q, q) under 1, g, h and g² + h². Rows that rule all out need none."""

    grams: Floats | None

    @classmethod
    def of(cls, columns: Floats, weights: Floats | None, clusters: Ints) -> "Marked":
        step = len(columns) // (_GLANCED_ROWS + 20 * columns.shape[1])
        if step > 3:
            glance = cls.of(columns[::step], None, clusters[::step])
            found, is_whole = glance._search()
            if is_whole and not len(found):
                return cls(None)
        bits = stirred(clusters)
        g, h = bits * 2.0**-63, stirred(bits) * 2.0**-63
        own = np.ones(len(g)) if weights is None else weights
        return cls(
            np.array([columns.T * (own * by) @ columns for by in (1.0, g, h, g * g + h * h)])
        )

    def __add__(self, other: "Marked") -> "Marked":
        return Marked(
            None if self.grams is None or other.grams is None else self.grams + other.grams
        )

    def within_one(self, width: int) -> Floats:
        """Give the combinations (any, q), each of unit length over the rows."""
        return np.empty((0, width)) if self.grams is None else self._search()[0]

    def _search(self) -> tuple[Floats, bool]:
        """Say also whether the rows showed every direction."""
        assert self.grams is not None
        norms = np.sqrt(self.grams[0].diagonal())
        units = np.divide(1, norms, np.zeros(len(norms)), where=norms > 0)
        sizes, axes = np.linalg.eigh(np.nan_to_num(self.grams[0] * np.outer(units, units)))
        is_shown = sizes > _DEPENDENT
        whitener = units[:, None] * axes[:, is_shown] / np.sqrt(sizes[is_shown])
        tried = whitener @ np.linalg.eigh(np.nan_to_num(whitener.T @ self.grams[1] @ whitener))[1]
        g, h, squares = (self.grams[1:] @ tried * tried).sum(axis=1)
        return tried.T[squares - g * g - h * h < _NO_VARIANCE], bool(is_shown.all())
