"""Chunks of any size, gathered into leaves and pushed into a tree."""

import copy
import dataclasses
from typing import Any

import numpy as np

from lmsstream.arrays import Floats
from lmsstream.coreset.leaf import summarise
from lmsstream.coreset.recipe import Recipe
from lmsstream.coreset.summary import Summary
from lmsstream.coreset.tree import Tree
from lmsstream.errors import RowError
from lmsstream.table.blocks import Block, to_block
from lmsstream.table.chunks import Chunk
from lmsstream.table.gaps import check_block
from lmsstream.table.identity import Trace, opening_of
from lmsstream.table.labels import Fractions, Labels, joined_fractions


class Accumulator:
    """A shallow copy is a snapshot: the arrays are only appended to, and replaced when full."""

    _opens_source = False
    _float32: frozenset[str] = frozenset()

    def __init__(self, recipe: Recipe, start: int = 0, opens_source: bool = False) -> None:
        self.recipe, self._start, self._opens_source = recipe, start, opens_source
        self._tree: Tree[Summary] = Tree()
        self._levels: dict[str, dict[str, int]] = {name: {} for name in recipe.schema.labels}
        self._fractions: Fractions = {}
        self._start_leaf()

    def _start_leaf(self) -> None:
        self._filled = 0
        self._float32 = frozenset()
        self._values = np.empty((0, len(self.recipe.schema.numbers)))
        self._weights: Floats | None = None
        self._codes = {name: np.empty(0, np.int32) for name in self._levels}

    @property
    def n_read(self) -> int:
        return self._tree.n_read + self._filled

    def add(self, chunk: Chunk, last: bool = False) -> None:
        """Take the rows, or those before the first bad one and raise `RowError` for it."""
        done = 0
        while done < len(chunk):
            piece = chunk[done : done + self.recipe.leaf_rows - self._filled]
            try:
                self._add_block(to_block(piece, self.recipe.schema), last)
            except RowError as error:
                try:
                    self.add(piece[: error.row])
                except RowError as earlier:
                    error = earlier
                raise error.moved(done) from None
            done += len(piece)

    def add_clean(self, values: Floats) -> bool:
        """A short cut for finite, unweighted rows. Declines those that do not simply fit."""
        end = self._filled + len(values)
        if end >= len(self._values) or self._weights is not None:
            return False
        self._values[self._filled : end] = values
        self._filled = end
        return True

    def _add_block(self, block: Block, last: bool) -> None:
        block = self._recoded(block)
        if not self._filled and (last or len(block) == self.recipe.leaf_rows):
            self._push(block)
            return
        check_block(block, self.recipe.schema, self.recipe.missing == "error")
        if self._filled + len(block) > len(self._values):
            self._make_room()
        rows = slice(self._filled, self._filled + len(block))
        self._values[rows] = block.values
        if block.weights is not None and self._weights is None:
            self._weights = np.ones(len(self._values))
        if self._weights is not None:
            self._weights[rows] = 1.0 if block.weights is None else block.weights
        for name, labels in block.labels.items():
            self._codes[name][rows] = labels.codes
        self._filled = rows.stop
        self._float32 |= block.float32
        if self._filled == self.recipe.leaf_rows:
            self._push(self._pending())
            self._start_leaf()

    def _recoded(self, block: Block) -> Block:
        """With labels coded as in the blocks before it."""
        if not block.labels:
            return block
        levels, labels = {}, {}
        for name, (codes, seen) in block.labels.items():
            known = levels[name] = dict(self._levels[name])
            recode = np.full(len(seen) + 1, -1, np.int32)
            for code in np.flatnonzero(np.bincount(codes + 1)[1:]):
                recode[code] = known.setdefault(seen[code], len(known))
            labels[name] = Labels(recode[codes], tuple(known))
        self.recipe.check_levels(levels)
        self._fractions = joined_fractions(self._fractions, block.fractions)
        self._levels = levels
        return dataclasses.replace(block, labels=labels)

    def _make_room(self) -> None:
        def grown(array: Any) -> Any:
            larger = np.empty((self.recipe.leaf_rows, *array.shape[1:]), array.dtype)
            larger[: self._filled] = array[: self._filled]
            return larger

        self._values = grown(self._values)
        self._weights = None if self._weights is None else grown(self._weights)
        self._codes = {name: grown(codes) for name, codes in self._codes.items()}

    def _pending(self) -> Block:
        labels = {
            name: Labels(codes, tuple(self._levels[name])) for name, codes in self._codes.items()
        }
        return Block(self._values, self._weights, labels, self._float32)[: self._filled]

    def _pushed(self, block: Block) -> Tree[Summary]:
        leaf = summarise(block, self.recipe, self._start + self._tree.n_read)
        if self._opens_source and not self._tree.leaves:
            opening = Trace(opening=opening_of(block, self.recipe.schema))
            leaf = dataclasses.replace(leaf, traces={0: opening + leaf.traces[0]})
        return self._tree.push(leaf)

    def _push(self, block: Block) -> None:
        self._tree = self._pushed(block)

    def summary(self) -> Summary:
        """Of every row so far. Asking changes nothing."""
        tree = self._pushed(self._pending()) if self._filled else self._tree
        return dataclasses.replace(tree.root(Summary(self.recipe)), fractions={0: self._fractions})

    def trimmed(self) -> "Accumulator":
        """A copy whose arrays end with its rows, so that it moves them before it adds any."""
        twin, pending = copy.copy(self), self._pending()
        twin._values, twin._weights = pending.values, pending.weights
        twin._codes = {name: labels.codes for name, labels in pending.labels.items()}
        return twin
