"""Feather, which is Arrow's own file format, cut between record batches."""

import contextlib
import functools
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import pyarrow as pa

from lmsstream.errors import DataError, RowError
from lmsstream.sources.columnar import ColumnarSource, opened
from lmsstream.sources.feed import checked
from lmsstream.sources.location import Location
from lmsstream.sources.protocol import CHUNK_BYTES, Partition, reading
from lmsstream.table.chunks import Chunk, ColumnChunk
from lmsstream.table.options import Options
from lmsstream.table.spec import Spec


class FeatherSource(ColumnarSource):
    """The footer counts the batches and not their rows, so the first stands for them all."""

    def __init__(self, location: Location, options: Options) -> None:
        with opened(location) as file, pa.ipc.open_file(file) as table:
            super().__init__(location, table.schema, options)
            self._count = table.num_record_batches
            first = table.get_batch(0) if self._count else None
        self._rows: int = first.num_rows if first else 0
        self._bytes: int = first.nbytes if first else 0
        self._mean_bytes = (location.size or 0) // (self._count or 1)
        self.n_rows = self._rows if self._count <= 1 else None
        self.identity = location.identity()
        self.layout = f"Feather, {self._count:,} record batch{'es' * (self._count != 1)}"
        del first
        self._judge(range(self._count), lambda k, names: self._partition(k, 1, names), options)

    def _partition(self, first: int, count: int, names: Sequence[str]) -> Partition:
        numbers = range(first, min(first + count, self._count))
        partition = _Batches(self._location, self.spellings, numbers, self._columns(names))
        partition.name, partition.share = self.name, len(numbers) / self._count
        return partition

    def partitions(self, spec: Spec, leaf_rows: int) -> Iterator[Partition]:
        step = max(leaf_rows // (self._rows or leaf_rows), 1)
        return (self._partition(k, step, spec.fetched) for k in range(0, self._count, step))

    def reading_bytes(self, spec: Spec, leaf_rows: int) -> int:
        return 2 * CHUNK_BYTES + 3 * max(self._bytes, self._mean_bytes)

    def estimated_rows(self) -> int | None:
        is_typical = 2 * self._bytes >= self._mean_bytes or self._count <= 1
        return self._rows * self._count if is_typical else None


@dataclass
class _Batches(Partition):
    location: Location
    spellings: Any
    numbers: range
    columns: Mapping[str, str]  # the stored name behind each of ours

    @contextlib.contextmanager
    def _table(self) -> Iterator[Any]:
        with reading(self.name), opened(self.location) as file:
            names = pa.ipc.open_file(file).schema.names
            wanted = set(self.columns.values())
            fields = [j for j, name in enumerate(names) if name in wanted] or [0]
            settings = pa.ipc.IpcReadOptions(included_fields=fields, use_threads=False)
            yield pa.ipc.open_file(file, options=settings)

    def chunks(self) -> Iterator[Chunk]:
        with self._table() as table:
            for batch in map(checked, filter(len, map(table.get_batch, self.numbers))):
                columns = {name: batch.column(own) for name, own in self.columns.items()}
                yield ColumnChunk(columns, batch.num_rows, self.spellings)

    @functools.cached_property
    def _rows_before(self) -> int:
        """They are counted only when there is a fault to place."""
        with self._table() as table:
            return sum(len(table.get_batch(k)) for k in range(self.numbers.start))

    def placed(self, error: RowError) -> DataError:
        return super().placed(error.moved(self._rows_before))
