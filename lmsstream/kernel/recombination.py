"""Carathéodory's theorem in general: n weighted points in d dimensions to d + 1."""

import numpy as np
from numpy.typing import ArrayLike

from lmsstream.arrays import Floats, Ints
from lmsstream.errors import DataError, NumericalError, UsageError
from lmsstream.kernel.arena import Arena, padded
from lmsstream.kernel.blas import single_thread
from lmsstream.kernel.booster import reflecting
from lmsstream.kernel.factor import column_norms
from lmsstream.kernel.layouts import TABLEAUS, Workspace
from lmsstream.kernel.native import FLOAT, FLOATS, INT, INTS, Kernel

_eliminate = Kernel("elimination.eliminate_once", FLOATS, FLOATS, INT, FLOAT, INT, FLOATS, INTS)


def caratheodory(
    points: ArrayLike, weights: ArrayLike | None = None, *, groups: int | None = None
) -> tuple[Ints, Floats]:
    """Choose at most d + 1 of n points, and weights with the same total and weighted sum.

    `groups` is how many sums of points each round eliminates among: at least d + 2, and by default
    2(d + 1). From n up it is the classical algorithm. Returns the ascending positions of the chosen
    points and their positive weights.
    """
    values = _real(points, "points", 2)
    masses = np.ones(len(values)) if weights is None else _real(weights, "weights", 1)
    if len(masses) != len(values):
        raise DataError(f"There are {len(values):,} points but {len(masses):,} weights.")
    if (masses < 0).any():
        raise DataError(f"Point {int((masses < 0).argmax())} has a negative weight.")
    dims = values.shape[1] + 1
    if groups is not None and groups <= dims:
        raise UsageError(f"groups must be at least {dims + 1} for points in {dims - 1} dimensions.")
    index = np.flatnonzero(masses)
    if len(index) <= dims:
        return index, masses[index]
    shares = masses[index] / masses.max()
    with single_thread():
        kept, factors = recombine(_standardised(values[index], shares), groups or 2 * dims)
    return index[kept], masses[index[kept]] * factors


def _real(data: ArrayLike, name: str, ndim: int) -> Floats:
    try:
        array = np.asarray(data)
    except ValueError as error:
        raise DataError(f"The {name} are ragged: {error}") from error
    if array.dtype.kind not in "biuf" or array.ndim != ndim:
        found = f"{array.ndim}-D {array.dtype}"
        raise DataError(f"The {name} must be a {ndim}-D array of real numbers, not {found}.")
    array = array.astype(np.float64, copy=False)
    if not np.isfinite(array).all():
        place = np.argwhere(~np.isfinite(array))[0].tolist()
        raise DataError(f"The {name} hold NaN or infinity at {place}.")
    return array


def _standardised(values: Floats, weights: Floats) -> Floats:
    """Give `w·[point - mean, 1]`, of shape (n, d + 1), with the columns at a common size."""
    values = np.ldexp(values, -np.frexp(np.abs(values).max(axis=0))[1])
    values -= values[weights.argmax()].copy()
    values -= weights @ values / weights.sum()
    terms = np.column_stack([values, np.ones(len(values))]) * weights[:, None]
    sizes = np.abs(terms).sum(axis=0)
    return np.asarray(terms / np.where(sizes > 0, sizes, 1.0))


def recombine(terms: Floats, groups: int) -> tuple[Ints, Floats]:
    """Choose at most m rows of `terms` (n, m), and positive factors that keep the sum of rows."""
    index = np.arange(len(terms))
    factors = np.ones(len(terms))
    dims = terms.shape[1]
    tolerance = 1e-13 * max(1.0, dims / 100) * float(column_norms(terms.T).sum())
    while len(index) > dims:
        count = min(groups, len(index))
        edges = np.arange(count + 1) * len(index) // count
        points = np.zeros((count, padded(dims)))
        points[:, :dims] = np.add.reduceat(terms, edges[:-1])
        sizes = column_norms(points.T)
        divisors = np.where(sizes > 0, sizes, np.inf)
        points /= divisors[:, None]
        after = _eliminated(points, sizes, dims, tolerance)
        change = np.repeat(after / divisors, np.diff(edges))
        kept = change > 0
        index = index[kept]
        factors = (factors * change)[kept]
        terms = terms[kept] * change[kept, None]
    return index, factors


def _eliminated(points: Floats, weights: Floats, dims: int, tolerance: float) -> Floats:
    count = len(weights)
    after = np.empty(count)
    work = Arena(Workspace(count, dims))
    if _eliminate(points, weights, count, tolerance, TABLEAUS, after, work.table):
        return after
    work = reflecting(count, dims)
    with single_thread():
        if _eliminate(points, weights, count, tolerance, 0, after, work.table):
            return after
    raise NumericalError("An elimination failed its accuracy check, so it was withheld.")
