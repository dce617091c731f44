"""Two reducers in one pass."""

from contextlib import AbstractContextManager
from dataclasses import dataclass
from typing import Generic, TypeVar

from lmsstream.coreset.reducer import Reducer
from lmsstream.coreset.tree import Joinable, N
from lmsstream.frozen import Frozen
from lmsstream.table.prepare import Batch, Position

M = TypeVar("M", bound=Joinable)


@dataclass(frozen=True, eq=False)
class Both(Frozen, Generic[N, M]):
    first: N
    second: M

    @property
    def n_read(self) -> int:
        return self.first.n_read

    def join(self, later: "Both[N, M]") -> "Both[N, M]":
        return Both(self.first.join(later.first), self.second.join(later.second))


class Together(Reducer[Both[N, M]]):
    """The first says how the rows are read and cut, and the second is given the same batches."""

    def __init__(self, first: Reducer[N], second: Reducer[M]) -> None:
        self._first, self._second = first, second
        self.spec, self.gathers = first.spec, first.gathers
        self.leaf_rows, self.partition_rows = first.leaf_rows, first.partition_rows
        self.needs_positions = first.needs_positions
        self.empty = Both(first.empty, second.empty)

    def leaf(self, batch: Batch) -> Both[N, M]:
        return Both(self._first.leaf(batch), self._second.leaf(batch))

    def for_partition(self) -> "Together[N, M]":
        first = self._first.for_partition()
        return self if first is self._first else Together(first, self._second)

    def finished(self, root: Both[N, M]) -> Both[N, M]:
        return Both(self._first.finished(root.first), root.second)

    def filtered_out(self, rows: int, position: Position) -> Both[N, M]:
        first, second = self._first, self._second
        return Both(first.filtered_out(rows, position), second.filtered_out(rows, position))

    def working(self) -> AbstractContextManager[None]:
        return self._first.working()
