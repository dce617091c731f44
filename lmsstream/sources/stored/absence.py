"""Chunks that were never written: a run of the fill value, or the hole in a half-copied store?

Zarr writes no chunk that holds only the fill value, so a rare flag has many holes. The written
chunks of the same columns tell which it is.
"""

import functools
import math
from collections.abc import Sequence
from enum import IntEnum
from typing import Any

import numpy as np

from lmsstream.arrays import Mask
from lmsstream.sources.sampling import spread
from lmsstream.sources.stored.store import Array, Box, Reader, chunk_starts
from lmsstream.sources.stored.table import ACROSS

_COMMON = 0.2  # the share of a column that its fill value must have, for a hole to be natural
_CHANCE = 1e-3  # or its chance of filling a short chunk
_PROBED, _SAMPLED = 256, 7  # chunks that are asked for, and that are read
_RUN = 4  # fill values at a written chunk's edge, which carry on into the hole

Corner = tuple[int, ...]


class Hole(IntEnum):
    NONE = 0
    NATURAL = 1  # the fill value is common in these columns
    UNKNOWN = 2  # no chunk of them was written
    RUN = 3  # the columns rest at the fill value for a while, as a flag before it is set
    DAMAGE = 4


class Holes:
    """One array's holes. What it learns of the written chunks is kept for later partitions."""

    def __init__(self, array: Array, axes: tuple[int, ...]) -> None:
        assert array.files is not None
        self._array = array
        self._files = array.files
        self._along = [k for k, axis in enumerate(axes) if axis != ACROSS]
        self._counts = [-(-array.shape[k] // array.files[k]) for k in self._along]
        self._surveys: dict[Corner, tuple[list[int], Any]] = {}
        self._edges: dict[tuple[Corner, bool, bool, bool], Mask] = {}

    def find(self, reader: Reader, box: Box, stored: Any) -> Any:
        """Give the `Hole` that each of the box's values came from, or None where there is none.

        The store is asked only about chunks whose first value is the fill, so most are never asked.
        """
        if not stored.size:
            return None
        starts = [np.array(axis) for axis in chunk_starts(box, self._files)]
        firsts = [np.maximum(at - part.start, 0) for at, part in zip(starts, box, strict=True)]
        is_written = functools.cache(functools.partial(reader.is_written, self._array.path))
        suspects = self._is_fill(stored[np.ix_(*firsts)])
        holes = np.zeros(suspects.shape, np.int8)
        for place in np.argwhere(suspects):
            corner = tuple(int(at[k]) for at, k in zip(starts, place, strict=True))
            if not is_written(corner):
                holes[tuple(place)] = self._judge(reader, is_written, corner)
        if not holes.any():
            return None
        for axis, first in enumerate(firsts):
            holes = np.repeat(holes, np.diff(first, append=stored.shape[axis]), axis=axis)
        return holes

    def _is_fill(self, values: Any) -> Mask:
        return np.asarray(values == np.asarray(self._array.fill).astype(values.dtype))

    def _corner(self, like: Corner, number: int) -> Corner:
        """Give the corner of the chunk with this number, among those that hold the same columns."""
        corner = list(like)
        for k, place in zip(self._along, np.unravel_index(number, self._counts), strict=True):
            corner[k] = int(place) * self._files[k]
        return tuple(corner)

    def _values(self, reader: Reader, corner: Corner, at_end: bool = False) -> Any:
        """Read rows from one end of a written chunk, of shape (rows, columns)."""
        array = self._array
        first = self._along[0]
        box = [
            slice(at, min(at + size, length))
            for at, size, length in zip(corner, self._files, array.shape, strict=True)
        ]
        rows = range(box[first].start, box[first].stop)
        height = (array.chunks or array.shape)[first]
        rows = rows[-height:] if at_end else rows[:height]
        box[first] = slice(rows.start, rows.stop)
        values = reader.read(array.path, tuple(box))
        values = np.moveaxis(values, self._along, range(len(self._along)))
        return values.reshape(math.prod(values.shape[: len(self._along)]), -1)

    def _survey(self, reader: Reader, is_written: Any, hole: Corner) -> tuple[list[int], Any]:
        """Give the numbers of some written chunks, and the fill value's share in each column."""
        key = self._corner(hole, 0)
        if key not in self._surveys:
            probes = _spread(range(math.prod(self._counts)), _PROBED)
            written = [number for number in probes if is_written(self._corner(hole, number))]
            shares = [
                self._is_fill(self._values(reader, self._corner(hole, number))).mean(axis=0)
                for number in _spread(written, _SAMPLED)
            ]
            # The median, as the last chunk before a hole may have been written in part.
            share = np.sort(shares, axis=0)[(len(shares) - 1) // 2] if shares else None
            self._surveys[key] = written, share
        return self._surveys[key]

    def _judge(self, reader: Reader, is_written: Any, hole: Corner) -> Hole:
        written, share = self._survey(reader, is_written, hole)
        if not written:
            return Hole.UNKNOWN
        shape = self._array.shape
        cells = math.prod(min(self._files[k], shape[k] - hole[k]) for k in self._along)
        rare = (share < _COMMON) & (share**cells < _CHANCE)
        if not rare.any():
            return Hole.NATURAL
        places = [hole[k] // self._files[k] for k in self._along]
        number = int(np.ravel_multi_index(places, self._counts))
        before, after = [n for n in written if n < number], [n for n in written if n > number]
        for known in (*before[-1:], *after[:1]):
            absent = number
            while abs(known - absent) > 1:  # to the edge of the hole
                middle = (known + absent) // 2
                if is_written(self._corner(hole, middle)):
                    known = middle
                else:
                    absent = middle
            edge = self._corner(hole, known)
            if self._runs_on(reader, edge, known < number, not before, not after)[rare].all():
                return Hole.RUN
        return Hole.DAMAGE

    def _runs_on(
        self, reader: Reader, corner: Corner, at_end: bool, is_first: bool, is_last: bool
    ) -> Mask:
        """Say for each column whether a written chunk's edge leads into the hole beside it.

        A last hole may be room that was never filled, so there only whole numbers may.
        """
        key = corner, at_end, is_first, is_last
        if key not in self._edges:
            values = self._values(reader, corner, at_end)
            edge = values[-_RUN:] if at_end else values[:_RUN]
            runs: Any = self._is_fill(edge).all(axis=0)
            is_number = values.dtype.kind in "biuf"
            if is_last:
                runs &= is_number and (values % 1 == 0).all(axis=0)
            elif is_first and is_number:  # sorted codes, or a flag, that step up on a chunk's edge
                runs |= (edge == self._array.fill + 1).all(axis=0)
            self._edges[key] = runs
        return self._edges[key]


def _spread(numbers: Sequence[int], most: int) -> list[int]:
    return [numbers[place] for place in spread(len(numbers), most)]


def damaged_rows(holes: Sequence[Any], is_every_column: bool) -> Mask:
    """`holes` has each column's `Hole` by row.

    Where no column has a chunk, the table may have been made longer than it was filled. That is
    natural only if the fill value is common in them all.
    """
    least, most = np.minimum.reduce(holes), np.maximum.reduce(holes)
    is_unfilled = (least > Hole.NATURAL) | ((least > Hole.NONE) & (most == Hole.RUN))
    return np.asarray((most == Hole.DAMAGE) | (is_unfilled & is_every_column))
