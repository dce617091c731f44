"""Each column's least and greatest value, and a checksum of its values.

A pass of their own would cost half as much again as the booster, so the compiled passes watch for
them on their way. Other rows come through `include`.
"""

import numpy as np
from numpy.typing import NDArray

from lmsstream.arrays import Floats
from lmsstream.kernel.selection import Selection

_CACHED_NUMBERS = 1 << 16
_LONG_ROW = 512  # NumPy reduces short rows slowly, so several are laid end to end


class Bounds:
    def __init__(self, width: int) -> None:
        self.low, self.high = np.full(width, np.inf), np.full(width, -np.inf)
        self.bits = np.zeros(width, np.uint64)  # the sum of the values' bit patterns, wrapped

    def widen(self, low: Floats, high: Floats, bits: NDArray[np.uint64]) -> None:
        """Take in more bounds. Each argument has the shape (any, width)."""
        np.minimum(self.low, low.min(axis=0), out=self.low)
        np.maximum(self.high, high.max(axis=0), out=self.high)
        self.bits += bits.sum(axis=0)

    def add(self, other: "Bounds") -> None:
        self.widen(other.low[None], other.high[None], other.bits[None])

    def include(self, rows: Selection) -> None:
        width = rows.width
        if not width:
            return
        if rows.size == len(rows.table):  # in their own order they are quicker to read
            rows = Selection(rows.table)
        folded = max(_LONG_ROW // width, 1)
        step = max(_CACHED_NUMBERS // (folded * width), 16) * folded
        for start in range(0, rows.size, step):
            places = slice(start, start + step)
            chosen = rows.chosen
            tile = rows.table[places] if chosen is None else rows.table.take(chosen[places], axis=0)
            if len(tile) % folded:
                self.widen(tile, tile, tile.view(np.uint64))
                continue
            long = tile.reshape(-1, folded * width)
            ends = long.min(axis=0), long.max(axis=0), long.view(np.uint64).sum(axis=0)
            self.widen(*(own.reshape(folded, width) for own in ends))
