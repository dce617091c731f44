"""Dividing rows among parts: the axes of a part's key, and the rules for folds."""

import math
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from lmsstream.arrays import Ints
from lmsstream.kernel.counting import order_of
from lmsstream.table.labels import Labels, sort_key

_GOLDEN = 0x9E3779B97F4A7C15  # 2⁶⁴ / φ
_CACHED = 1 << 15


Pattern = tuple[str, ...]  # the sorted names of the columns in which a row has gaps


class PartKey(NamedTuple):
    """A part's label on each axis. It is empty on an axis that the coreset does not have."""

    group: str = ""
    fold: str = ""
    gaps: Pattern = ()

    @property
    def rank(self) -> tuple[Any, ...]:
        """A coreset's parts are sorted by this."""
        return sort_key(self.group), sort_key(self.fold), self.gaps


class Split(NamedTuple):
    keys: tuple[PartKey, ...]  # of the parts that have rows
    rows: Ints | None  # part after part; None for every row, in order
    edges: Ints  # (keys + 1,): where each part begins among those

    def members(self) -> list[tuple[PartKey, Ints]]:
        rows = np.arange(self.edges[-1]) if self.rows is None else self.rows
        return list(zip(self.keys, np.split(rows, self.edges[1:-1]), strict=False))


def split(axes: Mapping[str, Labels], used: Ints | None, length: int) -> Split:
    """Sort the `used` ones of `length` rows by their labels on the named axes."""
    count = length if used is None else len(used)
    if not count:
        return Split((), used, np.zeros(1, np.int64))
    if not axes:
        return Split((PartKey(),), used, np.array([0, count]))
    rows, edges = sorted_by(list(axes.values()), used)
    labels = {name: [none] * (len(edges) - 1) for name, none in PartKey._field_defaults.items()}
    for name, (codes, levels) in axes.items():
        labels[name] = [levels[code] for code in codes[rows[edges[:-1]]].tolist()]
    return Split(tuple(map(PartKey, *labels.values())), rows, edges)


def sorted_by(axes: Sequence[Labels], used: Ints | None) -> tuple[Ints, Ints]:
    """Give the rows in the order of their labels, and the edges between runs of equal ones."""
    possible = math.prod(len(axis.levels) for axis in axes)
    whole = np.int32 if possible < 2**31 else np.int64
    codes: Any = axes[0].codes
    for axis in axes[1:]:
        codes = codes * whole(len(axis.levels)) + axis.codes
    order, edges = order_of(codes if used is None else codes[used], possible)
    return order if used is None else used[order], edges


def places_by_group(keys: Iterable[PartKey]) -> dict[str, list[int]]:
    places: dict[str, list[int]] = {}
    for place, key in enumerate(keys):
        places.setdefault(key.group, []).append(place)
    return places


def folds_of(start: int, count: int, folds: int, total: int | None = None) -> NDArray[Any]:
    """Give the folds (count,) of the rows from `start` on: interleaved, or in blocks of `total`."""
    if total is None:
        return _interleaved(start, count, folds)
    steps = np.arange(folds + 1)
    edges = steps * (total // folds) + np.minimum(steps, total % folds)  # as `KFold` has them
    edges[-1] = max(total, start + count)
    return np.repeat(np.arange(folds), np.diff(edges.clip(start, start + count)))


def _interleaved(start: int, count: int, folds: int) -> NDArray[np.uint16]:
    """`floor(K·frac(i/φ))` is balanced, and never falls in step with periodic data."""
    result = np.empty(count, np.uint16)
    steps = np.arange(min(count, _CACHED), dtype=np.uint64) * np.uint64(_GOLDEN)
    for first in range(0, count, _CACHED):
        work = steps[: count - first] + np.uint64((start + first) * _GOLDEN % 2**64)
        work >>= np.uint64(32)
        work *= np.uint64(folds)
        work >>= np.uint64(32)
        result[first : first + _CACHED] = work
    return result
