"""Rows that no chunk was written for, which is how a half-copied store looks."""

import functools
import math
from collections.abc import Collection
from typing import Any

import numpy as np

from lmsstream.sources.stored.store import Array, Box, Reader, chunk_starts
from lmsstream.sources.stored.table import Coding


def fill_is_a_gap(array: Array, na_values: Collection[float]) -> bool:
    if array.dtype.kind not in "iuf" or array.fill is None:
        return False
    return math.isnan(array.fill) or any(
        array.fill == mark for mark in (*Coding.of(array).missing, *na_values)
    )


def absent_cells(reader: Reader, array: Array, box: Box, stored: Any) -> Any:
    """Which of the values came from absent chunks, or None for none.

    The store is asked only about chunks whose first value is the fill, so most are never asked.
    """
    if array.files is None or array.fill is None or not stored.size:
        return None
    starts = [np.array(axis) for axis in chunk_starts(box, array.files)]
    firsts = [np.maximum(at - part.start, 0) for at, part in zip(starts, box, strict=True)]
    absent = np.asarray(stored[np.ix_(*firsts)] == np.asarray(array.fill).astype(stored.dtype))
    for place in np.argwhere(absent):
        corner = tuple(int(at[k]) for at, k in zip(starts, place, strict=True))
        absent[tuple(place)] = not reader.is_written(array.path, corner)
    if not absent.any():
        return None
    for axis, first in enumerate(firsts):
        absent = np.repeat(absent, np.diff(first, append=stored.shape[axis]), axis=axis)
    return absent


def first_absent_row(masks: list[Any], is_table: list[bool]) -> int | None:
    """One column may well be all zeros for a while. A whole matrix, or every column, is suspect."""
    suspect = [
        mask for mask, whole in zip(masks, is_table, strict=True) if whole and mask is not None
    ]
    if masks and all(mask is not None for mask in masks):
        suspect.append(functools.reduce(np.logical_and, masks))
    rows = [int(mask.argmax()) for mask in suspect if mask.any()]
    return min(rows, default=None)
