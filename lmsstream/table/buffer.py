"""Short blocks, gathered into one long one."""

import copy
import dataclasses
import weakref
from collections.abc import Mapping
from typing import Any

import numpy as np

from lmsstream.adding import added
from lmsstream.arrays import Floats, Mask
from lmsstream.kernel.interleaving import copy_matrix
from lmsstream.table.blocks import Block, Codebooks
from lmsstream.table.identifiers import Identifiers, chained
from lmsstream.table.labels import Labels
from lmsstream.table.marks import Extents
from lmsstream.table.spec import Spec
from lmsstream.table.times import Times


class Spares:
    """Memory for leaves, lent again once nothing refers to it. Fresh pages cost as much as a copy.

    A pickled or copied one holds none.
    """

    def __init__(self) -> None:
        self._free: list[Floats] = []

    def lend(self, rows: int, width: int) -> Floats:
        """Give an array. Every loan must be of one size."""
        try:
            memory = self._free.pop()
        except IndexError:
            memory = np.empty(rows * width)
        lent = np.frombuffer(memory.data)  # every view of this keeps it alive, and not `memory`
        weakref.finalize(lent, self._free.append, memory).atexit = False
        return lent.reshape(rows, width)

    def __reduce__(self) -> tuple[Any, ...]:
        return Spares, ()


class Buffer:
    """A shallow copy is a snapshot: the arrays are only appended to, and replaced when full."""

    def __init__(self, spec: Spec, capacity: int, spares: Spares) -> None:
        self._spec = spec
        self._capacity = capacity
        self._spares = spares
        self.codebooks: Codebooks = {}
        self.clear()
        self.release()

    def clear(self) -> None:
        self.filled = 0
        self._follows_a_leaf = True
        self._is_finite = True
        self._float32: frozenset[str] = frozenset()
        self._values = np.empty((0, len(self._spec.numbers)))
        self._weights: Floats | None = None
        self._kept: Mask | None = None
        self._times: Floats | None = None
        self._is_timed = True
        self._extents: Extents = {}
        self._codes = {name: np.empty(0, np.int32) for name in self._spec.labels}
        self._identifiers: tuple[Mapping[str, Identifiers], ...] = ()  # of each block

    def release(self) -> None:
        """No snapshot holds the last leaf any more."""
        self._follows_a_leaf = False

    def room(self, count: int) -> Floats:
        """Give the place (count, numbers) for the next rows' values, which must fit."""
        end = self.filled + count
        if end > len(self._values):
            width = self._values.shape[1]
            # A snapshot may hold the last leaf until its chunk is taken whole. A second loan now
            # would double the memory for good.
            waits = self._follows_a_leaf and end < self._capacity
            larger = np.empty((end, width)) if waits else self._spares.lend(self._capacity, width)
            larger[: self.filled] = self._values[: self.filled]
            self._values, self._follows_a_leaf = larger, False
            self._weights = None if self._weights is None else self._grown(self._weights)
            self._kept = None if self._kept is None else self._grown(self._kept)
            self._times = None if self._times is None else self._grown(self._times)
            self._codes = {name: self._grown(codes) for name, codes in self._codes.items()}
        return self._values[self.filled : end]

    def add(self, block: Block) -> None:
        """Take in a block whose values were written to `room`."""
        rows = slice(self.filled, self.filled + len(block))
        self._weights = self._with(self._weights, rows, block.weights)
        self._kept = self._with(self._kept, rows, block.kept)
        if block.times:
            self._times = self._with(self._times, rows, block.times.values)
            self._is_timed &= block.times.is_whole
        if block.extents:
            self._extents = added(self._extents, block.extents)
        for name, labels in block.labels.items():
            self._codes[name][rows] = labels.codes
        if block.identifiers:
            self._identifiers += (block.identifiers,)
        self.filled = rows.stop
        self._float32 |= block.float32
        self._is_finite &= bool(block.is_finite)

    def _with(self, held: Any, rows: slice, given: Any) -> Any:
        """Write the next rows' weights, times or truths, where None stands for ones."""
        if given is not None and held is None:
            held = np.empty(len(self._values), given.dtype)
            held[: rows.start] = 1
        if held is not None:
            held[rows] = 1 if given is None else given
        return held

    def add_clean(self, values: Floats) -> bool:
        """Take unweighted rows (n, numbers) by a short cut, if they fit and are finite."""
        end = self.filled + len(values)
        if end >= len(self._values) or self._weights is not None:
            return False
        if is_finite := copy_matrix(values, self._values[self.filled : end]):
            self.filled = end
        return is_finite

    def _grown(self, array: Any) -> Any:
        larger = np.empty(len(self._values), array.dtype)
        larger[: self.filled] = array[: self.filled]
        return larger

    def block(self) -> Block:
        books = self.codebooks
        labels = {name: Labels(own, books[name].levels) for name, own in self._codes.items()}
        whole = Block(
            self._values, self._weights, labels, self._float32, {}, self._is_finite, self._kept
        )
        keys = {
            name: chained([own[name] for own in self._identifiers])
            for name in self._spec.identifiers
        }
        times = None if self._times is None else Times(self._times, self._is_timed)
        own = dataclasses.replace(whole, times=times)[: self.filled]
        return dataclasses.replace(own, codebooks=books, extents=self._extents, identifiers=keys)

    def trimmed(self) -> "Buffer":
        """Give a copy whose arrays end with its rows, so that it moves them before it adds any."""
        twin = copy.copy(self)
        twin._values = self._values[: self.filled]
        twin._weights = None if self._weights is None else self._weights[: self.filled]
        twin._kept = None if self._kept is None else self._kept[: self.filled]
        twin._times = None if self._times is None else self._times[: self.filled]
        twin._codes = {name: codes[: self.filled] for name, codes in self._codes.items()}
        return twin
