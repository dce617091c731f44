"""Short blocks, gathered into one long one."""

import copy
import dataclasses
from typing import Any

import numpy as np

from lmsstream.arrays import Floats
from lmsstream.table.blocks import Block
from lmsstream.table.labels import Fractions, Labels, joined_fractions
from lmsstream.table.spec import Spec


class Buffer:
    """A shallow copy is a snapshot: the arrays are only appended to, and replaced when full."""

    def __init__(self, spec: Spec, capacity: int) -> None:
        self._spec = spec
        self._capacity = capacity
        self._levels: dict[str, dict[str, int]] = {name: {} for name in spec.labels}
        self._fractions: Fractions = {}
        self.clear()

    def clear(self) -> None:
        self.filled = 0
        self._float32: frozenset[str] = frozenset()
        self._values = np.empty((0, len(self._spec.numbers)))
        self._weights: Floats | None = None
        self._codes = {name: np.empty(0, np.int32) for name in self._levels}

    def recoded(self, block: Block) -> Block:
        """Code the block's labels as in the blocks before it, and hold them to the limits."""
        if not block.labels:
            return block
        levels, labels = {}, {}
        for name, (codes, seen) in block.labels.items():
            known = levels[name] = dict(self._levels[name])
            recode = np.full(len(seen) + 1, -1, np.int32)
            for code in np.flatnonzero(np.bincount(codes + 1)[1:]):
                recode[code] = known.setdefault(seen[code], len(known))
            labels[name] = Labels(recode[codes], tuple(known))
        self._spec.check_levels(levels)
        self._fractions = joined_fractions(self._fractions, block.fractions)
        self._levels = levels
        return dataclasses.replace(block, labels=labels, fractions=self._fractions)

    def add(self, block: Block) -> None:
        """Copy in a block that is recoded, and that fits."""
        if self.filled + len(block) > len(self._values):
            self._values = self._grown(self._values)
            self._weights = None if self._weights is None else self._grown(self._weights)
            self._codes = {name: self._grown(codes) for name, codes in self._codes.items()}
        rows = slice(self.filled, self.filled + len(block))
        self._values[rows] = block.values
        if block.weights is not None and self._weights is None:
            self._weights = np.ones(len(self._values))
        if self._weights is not None:
            self._weights[rows] = 1.0 if block.weights is None else block.weights
        for name, labels in block.labels.items():
            self._codes[name][rows] = labels.codes
        self.filled = rows.stop
        self._float32 |= block.float32

    def add_clean(self, values: Floats) -> bool:
        """Take finite, unweighted rows (n, numbers) by a short cut, if they simply fit."""
        end = self.filled + len(values)
        if end >= len(self._values) or self._weights is not None:
            return False
        self._values[self.filled : end] = values
        self.filled = end
        return True

    def _grown(self, array: Any) -> Any:
        larger = np.empty((self._capacity, *array.shape[1:]), array.dtype)
        larger[: self.filled] = array[: self.filled]
        return larger

    def block(self) -> Block:
        labels = {name: Labels(own, tuple(self._levels[name])) for name, own in self._codes.items()}
        rows = Block(self._values, self._weights, labels, self._float32)[: self.filled]
        return dataclasses.replace(rows, fractions=self._fractions)

    def trimmed(self) -> "Buffer":
        """Give a copy whose arrays end with its rows, so that it moves them before it adds any."""
        twin = copy.copy(self)
        block = self.block()
        twin._values, twin._weights = block.values, block.weights
        twin._codes = {name: labels.codes for name, labels in block.labels.items()}
        return twin
