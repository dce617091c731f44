"""Some rows and columns of a table, measured from a centre. They are copied only on demand."""

import functools
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from lmsstream.arrays import Floats, Ints
from lmsstream.kernel.bounds import Bounds
from lmsstream.kernel.factor import Factor
from lmsstream.kernel.native import FLOATS, INT, INTS, Kernel
from lmsstream.kernel.reduction import quick_factor
from lmsstream.kernel.selection import Selection

_shift_columns = Kernel(
    "shifting.shift_columns", FLOATS, INT, INTS, INT, INT, INTS, INT, FLOATS, FLOATS
)


def shifted(
    rows: Selection, columns: Sequence[int] | Ints, origin: Floats, remainder: Floats | float = 0.0
) -> Floats:
    """Give those columns of the rows, less an origin and then less a remainder."""
    places = np.arange(rows.width)[np.asarray(columns, np.int64)]
    centre = np.empty((2, len(places)))
    centre[0], centre[1] = origin, remainder
    table, _, width, chosen, is_listed, *_ = rows.for_kernel()
    copy = np.empty((rows.size, len(places)))
    _shift_columns(table, width, chosen, is_listed, rows.size, places, len(places), centre, copy)
    return copy


@dataclass(frozen=True)
class Deviations:
    rows: Selection  # without weights
    columns: Ints
    origin: Floats
    remainder: Floats

    @classmethod
    def as_they_are(cls, table: Floats) -> "Deviations":
        zeros = np.zeros(table.shape[1])
        return cls(Selection(table), np.arange(len(zeros)), zeros, zeros)

    def __len__(self) -> int:
        return self.rows.size

    @functools.cached_property
    def array(self) -> Floats:
        return shifted(self.rows, self.columns, self.origin, self.remainder)

    def of_rows(self, places: Ints) -> "Deviations":
        table, chosen, _ = self.rows
        rows = Selection(table, places if chosen is None else chosen[places])
        return Deviations(rows, self.columns, self.origin, self.remainder)

    def with_ones(self, places: Ints) -> Floats:
        """Give a column of ones, and then those of the deviations."""
        own = np.r_[0, places]
        table = shifted(self.rows, self.columns[own], self.origin[own], self.remainder[own])
        table[:, 0] = 1.0
        return table

    def last(self) -> Floats:
        """Give the last column as it is, as a target's 0 and 1 would be rounded as deviations."""
        table, chosen, _ = self.rows
        column = table[:, self.columns[-1]]
        return np.ascontiguousarray(column if chosen is None else column[chosen])

    def factored(self, weights: Floats) -> tuple[Factor, Floats]:
        """Give their factor, and the greatest size (d,) in each column."""
        if self.rows.width > len(self.columns):
            return Deviations.as_they_are(self.array).factored(weights)
        bounds = Bounds(self.rows.width)
        own = quick_factor(self.rows._replace(weights=weights), bounds).select(self.columns)
        ends = np.array([bounds.low, bounds.high])[:, self.columns]
        moved = Factor(
            own.weight, own.origin - self.origin, own.remainder - self.remainder, own.centred
        )
        return moved, np.abs(ends - self.origin - self.remainder).max(axis=0)
