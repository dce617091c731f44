"""Another reducer, on only the rows that a window holds."""

import dataclasses

from lmsstream.coreset.reducer import Reducer
from lmsstream.coreset.stretch import Stretch
from lmsstream.coreset.tree import N
from lmsstream.errors import RowError
from lmsstream.table.prepare import Batch


class Within(Reducer[N]):
    """`start` is the position, among the coreset's rows, of the first that is read."""

    def __init__(self, inner: Reducer[N], stretch: Stretch, start: int) -> None:
        self._inner, self._stretch, self._start = inner, stretch, start
        self.spec, self.empty, self.gathers = inner.spec, inner.empty, inner.gathers
        self.leaf_rows, self.partition_rows = inner.leaf_rows, inner.partition_rows
        self.needs_positions = inner.needs_positions or inner.spec.time is None

    def leaf(self, batch: Batch) -> N:
        rows, own = self._stretch.rows_in(batch, self._start + batch.position.row)
        try:
            node = self._inner.leaf(own) if len(rows) else self.empty
        except RowError as error:
            raise RowError(int(rows[error.row]), error.column, error.cause) from None
        return dataclasses.replace(node, n_read=len(batch))  # type: ignore[type-var]
