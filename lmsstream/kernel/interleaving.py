"""Copying numbers of any type and order into rows of float64, and seeing if they are finite."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from lmsstream.arrays import Floats
from lmsstream.kernel.arena import Arena
from lmsstream.kernel.layouts import Tray
from lmsstream.kernel.native import FEW_ROWS, FLOATS, INT, INTS, Kernel
from lmsstream.kernel.selection import are_finite

_interleave = Kernel("interleaving.interleave", INTS, INT, INTS, FLOATS)
_KINDS = {np.dtype(kind): number for number, kind in enumerate((np.float64, np.float32, np.int64))}


def copy_columns(columns: Sequence[Any], rows: Floats) -> bool:
    """Fill `rows` (n, d) from d arrays (n,), and say whether all their values are finite."""
    if len(rows) < FEW_ROWS or not columns:
        for j, column in enumerate(columns):
            rows[:, j] = column
        return are_finite(rows)
    ready = [
        own if own.dtype in _KINDS and own.flags.aligned else own.astype(np.float64)
        for own in columns
    ]
    if any(own.shape != rows.shape[:1] for own in ready):
        raise ValueError("a column has another length than the rows")
    table = [(own.ctypes.data, own.strides[0] // own.itemsize, _KINDS[own.dtype]) for own in ready]
    tray = Arena(Tray(len(ready), 256 if len(ready) == 1 else 64))
    return bool(_interleave(np.array(table, np.int64).T.copy(), len(rows), tray.table, rows))


def copy_matrix(matrix: Any, rows: Floats) -> bool:
    """Do the same from one array (n, d)."""
    if len(rows) < FEW_ROWS:
        rows[:] = matrix
        return are_finite(rows)
    if matrix.flags.c_contiguous:
        return copy_columns([matrix.reshape(-1)], rows.reshape(-1, 1))
    return copy_columns(list(matrix.T), rows)


def copy_pieces(pieces: Sequence[Any], rows: Floats) -> bool:
    """Do the same from columns (n,) and matrices (n, any), side by side."""
    if all(own.ndim == 1 for own in pieces):
        return copy_columns(pieces, rows)
    start = 0
    for piece in pieces:
        matrix = piece.reshape(len(rows), -1)
        rows[:, start : start + matrix.shape[1]] = matrix
        start += matrix.shape[1]
    return are_finite(rows)
