"""The quadratic expansion of a table."""

import numpy as np

from lmsstream.arrays import Floats

_CACHED_ROWS = 2048


def quadratic(values: Floats) -> Floats:
    """Expand `values` (n, d) to the columns and then `x_i·x_j` for i ≤ j, as scikit-learn does."""
    width = values.shape[1]
    left, right = np.triu_indices(width)
    expanded = np.empty((len(values), width + len(left)), values.dtype)
    expanded[:, :width] = values
    for start in range(0, len(values), _CACHED_ROWS):
        columns = np.ascontiguousarray(values[start : start + _CACHED_ROWS].T)
        expanded[start : start + _CACHED_ROWS, width:] = (columns[left] * columns[right]).T
    return expanded


def shift_matrix(origin: Floats) -> Floats:
    """Give the square T with `quadratic(u + origin) = quadratic(u) @ T + quadratic(origin)`."""
    left, right = np.triu_indices(len(origin))
    products = len(origin) + np.arange(len(left))
    shift = np.eye(len(origin) + len(left))
    shift[left, products] += origin[right]
    shift[right, products] += origin[left]
    return shift
