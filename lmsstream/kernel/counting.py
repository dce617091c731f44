"""Counting and sorting small whole numbers, without the widened copies that NumPy makes."""

from typing import Any

import numpy as np

from lmsstream.arrays import Ints
from lmsstream.kernel.native import FEW_ROWS, INT, INTS, Kernel

_count_codes = Kernel("counting.count_codes", INT, INT, INT, INTS, INT, INTS)


def counts_of(codes: Any, possible: int) -> Ints:
    """Count each of the codes from 0 to `possible` - 1."""
    if len(codes) < FEW_ROWS:
        return np.bincount(codes, minlength=possible)
    return _counted(codes, possible, None)


def order_of(codes: Any, possible: int) -> tuple[Ints, Ints]:
    """Give the places of the codes in a stable order, and the edges between runs of equal ones."""
    if len(codes) < max(FEW_ROWS, possible):
        order = np.argsort(codes, kind="stable")
        ends = np.flatnonzero(np.diff(codes[order], append=-1)) + 1
    else:
        order = np.empty(len(codes), np.int64)
        ends = _counted(codes, possible, order)
    edges = np.r_[0, ends]
    return order, edges[np.diff(edges, prepend=-1) > 0]


def _counted(codes: Any, possible: int, order: Ints | None) -> Ints:
    codes, counts = np.ascontiguousarray(codes, np.int32), np.zeros(possible, np.int64)
    sorting = (False, counts) if order is None else (True, order)
    if not _count_codes(codes.ctypes.data, len(codes), possible, counts, *sorting):
        raise ValueError("a code is out of range")
    return counts
