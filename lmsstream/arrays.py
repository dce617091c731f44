"""Names for the array types that every layer passes around, and matching their columns."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Ints = NDArray[np.int64]
Mask = NDArray[np.bool_]


def column_places(wanted: Sequence[str], names: Sequence[str]) -> Ints:
    """Give the place of each wanted column among the `names`, or -1."""
    known = {name: j for j, name in enumerate(names)}
    return np.array([known.get(name, -1) for name in wanted], np.int64)


def with_columns(values: Floats, places: Ints) -> Floats:
    """Take those columns of the last axis, where -1 stands for one of zeros."""
    taken = np.zeros((*values.shape[:-1], len(places)))
    taken[..., places >= 0] = values[..., places[places >= 0]]
    return taken
