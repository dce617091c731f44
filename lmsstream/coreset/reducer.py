"""Reducers, which say what a pass makes of the rows, and the loop that feeds chunks to one."""

import copy
import dataclasses
import functools
from abc import ABC, abstractmethod
from contextlib import AbstractContextManager
from dataclasses import dataclass
from typing import Generic

from lmsstream.coreset.tree import N, Tree
from lmsstream.errors import DataError, RowError
from lmsstream.kernel.blas import single_thread
from lmsstream.table.blocks import Codebooks, lies_ready
from lmsstream.table.buffer import Buffer, Spares
from lmsstream.table.chunks import Chunk
from lmsstream.table.prepare import Batch, Position, prepare
from lmsstream.table.spec import Spec

EXPRESSION_BYTES = 16 << 20  # for the steps of all the expressions, in each worker
_MOST_STEP_ROWS = 1 << 17


class GatheredError(Exception):
    """A leaf has refused a row that was taken in earlier. The rows before it are lost with it."""

    def __init__(self, error: RowError) -> None:
        self.error = error  # which counts from the accumulator's first row


class Reducer(ABC, Generic[N]):
    """It turns a batch into a leaf, and leaves `join` up a tree. It pickles, to reach workers."""

    spec: Spec
    empty: N  # the node of no rows
    leaf_rows: int  # the most in one batch
    partition_rows: int  # about as many go to one task
    gathers = False  # short chunks wait for one another, as each leaf has a price
    needs_positions = False  # else a batch's position counts from anywhere
    outlives_levels = False  # they come and go, so only a leaf can say whether they are too many

    @functools.cached_property
    def spares(self) -> Spares:
        return Spares()

    @functools.cached_property
    def step_rows(self) -> int:
        """Expressions are computed on so few rows at once that their steps take little memory."""
        if not self.spec.expressions:
            return self.leaf_rows
        return min(max(EXPRESSION_BYTES // (8 * self.spec.plan.size + 1), 256), _MOST_STEP_ROWS)

    @abstractmethod
    def leaf(self, batch: Batch) -> N:
        """Reduce the batch, or raise `RowError` for a row of it."""

    def for_partition(self) -> "Reducer[N]":
        """Give the reducer for one partition, which may carry something from leaf to leaf."""
        return self

    def finished(self, root: N) -> N:
        """Add what it has carried to the root of its partition's leaves."""
        return root

    def filtered_out(self, rows: int, position: Position) -> N:
        """Give the node of so many rows that were not read, as the filter keeps none of them."""
        return dataclasses.replace(self.empty, n_read=rows)  # type: ignore[type-var]

    def settled(self, tree: Tree[N]) -> Tree[N]:
        """The tree has every row so far, and no other will come before them."""
        return tree

    def working(self) -> AbstractContextManager[None]:
        """Give the context in which a task runs. By default it holds BLAS to one thread."""
        return single_thread()


@dataclass
class Accumulator(Generic[N]):
    """It prepares the chunks of one partition or one stream, and pushes their leaves on a tree."""

    reducer: Reducer[N]
    start: Position
    buffer: Buffer
    tree: Tree[N]

    @classmethod
    def of(cls, reducer: Reducer[N], start: Position) -> "Accumulator[N]":
        return cls(reducer, start, Buffer(reducer.spec, reducer.leaf_rows, reducer.spares), Tree())

    @property
    def n_read(self) -> int:
        return self.tree.n_read + self.buffer.filled

    def add(self, chunk: Chunk, is_last: bool = False) -> None:
        """Take the rows, or those before a bad one. Its `RowError` counts from our first row."""
        done = 0
        while done < len(chunk):
            room = self.reducer.leaf_rows - self.buffer.filled
            rows = chunk[done : done + min(room, self.reducer.step_rows)]
            try:
                self._add(rows, is_last)
            except RowError as error:
                self.add(rows[: error.row])  # which may hold a fault of another column
                raise RowError(self.n_read, error.column, error.cause) from None
            done += len(rows)

    def _add(self, rows: Chunk, is_last: bool) -> None:
        reducer = self.reducer
        buffer = self.buffer
        spec, position = reducer.spec, self._next_position()
        is_whole = not buffer.filled and (is_last or len(rows) == reducer.leaf_rows)
        if not reducer.gathers or (is_whole and lies_ready(rows, spec)):
            self.tree = self.tree.push(reducer.leaf(prepare(rows, spec, position)))
            return
        batch = prepare(rows, spec, position, buffer.room(len(rows)), buffer.codebooks)
        is_crowded = self._is_crowded(batch.block.codebooks)
        batch.check()  # now, while a bad row can still be refused
        buffer.codebooks = batch.block.codebooks
        buffer.add(batch.block)
        if is_crowded or buffer.filled == reducer.leaf_rows:
            self.close_leaf()

    def _is_crowded(self, books: Codebooks) -> bool:
        """Say whether the levels that have been met are past a limit, or refuse them."""
        try:
            if books:
                self.reducer.spec.check_levels({name: own.levels for name, own in books.items()})
        except DataError:
            if not self.reducer.outlives_levels:
                raise
            return True
        return False

    def close_leaf(self) -> None:
        if self.buffer.filled:
            self.tree = self._with_buffer()
            self.buffer.clear()
            if self.reducer.outlives_levels:
                self.buffer.codebooks = {}

    def close_tree(self) -> None:
        """Join its nodes for good. It must hold every row from the first."""
        self.tree = self.reducer.settled(Tree(0, (self.tree.root(self.reducer.empty),)))

    def _next_position(self) -> Position:
        return self.start.after(self.tree.n_read)

    def _with_buffer(self) -> Tree[N]:
        batch = Batch(self.buffer.block(), self.reducer.spec, self._next_position())
        try:
            return self.tree.push(self.reducer.leaf(batch))
        except RowError as error:
            raise GatheredError(error.moved(self.tree.n_read)) from None

    def root(self) -> N:
        """Give the node of every row so far. Asking changes nothing."""
        return (self._with_buffer() if self.buffer.filled else self.tree).root(self.reducer.empty)

    def snapshot(self) -> "Accumulator[N]":
        return dataclasses.replace(self, buffer=copy.copy(self.buffer))
