"""Telling `(X, y)`, which is one table, from two chunks."""

import math
import re
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from lmsstream.errors import UsageError

_STREAMING = ("collect_batches", "to_arrow_reader", "scanner")


class Pair(NamedTuple):
    table: Any
    target: Any = None


def split(given: Any) -> Pair:
    """Two frames with the same names are chunks. So are two arrays that differ only in length."""
    if isinstance(given, Pair):
        return given
    if not (isinstance(given, tuple) and len(given) == 2):
        return Pair(given)
    if any(hasattr(type(item), way) for item in given for way in _STREAMING):
        raise UsageError(
            "A lazy frame or a query cannot be half of (X, y). Make y one of its columns."
        )
    first, second = map(shape, given)
    if len(first) != 2:
        return Pair(given)
    ours, theirs = map(_given_names, given)
    if ours or theirs:
        are_chunks = ours == theirs
    else:
        are_chunks = first[1:] == second[1:] and abs(first[0] - second[0]) > 0  # NaN is no length
    return Pair(given) if are_chunks else Pair(*given)


def _given_names(item: Any) -> set[str]:
    """Give a frame's names, but not the numbers that pandas and Polars make up."""
    names = getattr(item, "column_names", getattr(item, "columns", ()))
    return {
        name for name in names if isinstance(name, str) and not re.fullmatch(r"column_\d+", name)
    }


def is_row(item: Any) -> bool:
    return isinstance(item, list | tuple | np.ndarray) and len(item) > 0 and np.isscalar(item[0])


def shape(item: Any) -> tuple[Any, ...]:
    """Give an array's shape, or () for anything else. A Dask frame's rows are not counted."""
    if hasattr(item, "npartitions") and not hasattr(item, "rechunk"):
        return (math.nan, *map(int, item.shape[1:]))
    if hasattr(item, "shape"):
        return tuple(item.shape)
    if isinstance(item, list) and item and (np.isscalar(item[0]) or is_row(item[0])):
        return (len(item), *np.shape(item[0]))
    is_view = type(item).__module__.startswith("h5py") and hasattr(item, "__len__")
    return (len(item), *np.shape(item[:1])[1:]) if is_view and not isinstance(item, Mapping) else ()
