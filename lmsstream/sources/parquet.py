"""Parquet, cut between row groups and read a batch at a time."""

import functools
import itertools
import math
import secrets
import sys
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import pyarrow.parquet as pq

from lmsstream.errors import plural
from lmsstream.sources.columnar import ColumnarSource, opened
from lmsstream.sources.keys import Keys
from lmsstream.sources.location import Location
from lmsstream.sources.parquet_statistics import ends_of
from lmsstream.sources.protocol import CHUNK_BYTES, Partition, RuledOut, reading
from lmsstream.table.chunks import SAMPLE_ROWS, Chunk, ColumnChunk
from lmsstream.table.expressions.checking import Type
from lmsstream.table.options import Options
from lmsstream.table.sieve import may_pass
from lmsstream.table.spec import Spec

_BUFFER_BYTES = 1 << 14  # without one, a column's whole row group is read at once
_COLUMN_BYTES = 4 << 20  # a page and a dictionary, packed and unpacked, as writers size them
# So wide a row costs several times more to reduce than to decode. A file of one row group is then
# shared between two workers, although the second must decode the first one's rows to reach its own.
_DEAR_WIDTH, _DEAR_NUMBERS = 128, 1 << 23
_FIRST_SHARE = 0.54


class ParquetSource(ColumnarSource):
    def __init__(self, location: Location, options: Options, keys: Keys) -> None:
        self._visit = secrets.token_hex(8)
        metadata = _metadata(location, self._visit)
        super().__init__(location, metadata.schema.to_arrow_schema(), options)
        self._sizes = [metadata.row_group(k).num_rows for k in range(metadata.num_row_groups)]
        self.n_rows = sum(self._sizes)
        count = len(self._sizes)
        ends = ends_of(metadata, self._columns(options.wanted.filter.tested), self.kinds)
        constants = keys.without(self.kinds).constants(options, count)
        self._may_pass = may_pass(options, count, constants, ends)
        self.is_ruled_out = bool(self.n_rows) and not self._may_pass.any()
        self.identity = location.identity_unread() if self.is_ruled_out else location.identity()
        skipped = count - int(self._may_pass.sum())
        self.layout = f"Parquet, {plural(count, 'row group')}"
        self.layout += f", of which the filter skips {skipped:,}" if skipped else ""
        groups = [k for k, size in enumerate(self._sizes) if size and self._may_pass[k]]
        self._judge(groups, lambda k, names: self._partition([k], names, SAMPLE_ROWS), options)

    def _partition(
        self, groups: list[int], names: Sequence[str], batch_rows: int, labels: Sequence[str] = ()
    ) -> "_RowGroups":
        file = self._location, self._visit, self.spellings
        coded = list(self._columns(labels).values())
        partition = _RowGroups(*file, groups, self._columns(names), coded, batch_rows)
        partition.name = self.name
        return partition

    def _runs(self, leaf_rows: int) -> Iterator[list[int]]:
        """Yield row groups that fill a leaf together, or that are all skipped."""
        groups: list[int] = []
        rows = 0
        for k, size in enumerate(self._sizes):
            is_read = self._may_pass[k]
            if rows and (
                is_read != self._may_pass[groups[-1]] or is_read * rows + size > leaf_rows
            ):
                yield groups
                groups, rows = [], 0
            groups += [k] if size else []
            rows += size
        if rows:
            yield groups

    def partitions(self, spec: Spec, leaf_rows: int) -> Iterator[Partition]:
        coded = (*spec.labels, *spec.plan.inputs_of(Type.TEXT))  # times seldom repeat
        total = self.n_rows or 1
        is_dear = len(spec.columns) >= _DEAR_WIDTH and total * len(spec.columns) > _DEAR_NUMBERS
        if is_dear:  # an even count of long, equal partitions, so that no worker waits
            leaf_rows = math.ceil(total / (2 * math.ceil(total / (4 * leaf_rows))))
        is_halved = is_dear and len(self._sizes) == 1 and self._location.is_local
        start = 0
        for groups in self._runs(leaf_rows):
            rows = sum(self._sizes[k] for k in groups)
            cuts = (0, round(_FIRST_SHARE * rows), rows) if is_halved else (0, rows)
            for first, end in itertools.pairwise(cuts):
                partition: Partition = RuledOut()
                if self._may_pass[groups[0]]:
                    whole = self._partition(groups, spec.fetched, self._batch_rows(spec), coded)
                    partition = replace(whole, first=first, end=end)
                yield partition.at(self.name, start + first, end - first, (end - first) / total)
            start += rows

    def _width(self, spec: Spec) -> int:
        """A vector is read whole, however few of its elements are used."""
        return sum(len(self.vectors.get(name, [name])) for name in self._columns(spec.fetched))

    def _batch_rows(self, spec: Spec) -> int:
        return max(CHUNK_BYTES // (8 * self._width(spec) or 1), 1024)

    def reading_bytes(self, spec: Spec, leaf_rows: int) -> int:
        column = min(_COLUMN_BYTES, 40 * max(self._sizes, default=0)) + 32 * 1024
        batch = max(
            CHUNK_BYTES, 8 * self._width(spec) * self._batch_rows(spec) * bool(self.vectors)
        )
        return 6 * batch + len(self._columns(spec.fetched)) * column


@dataclass
class _RowGroups(Partition):
    location: Location
    visit: str
    spellings: Any
    groups: Sequence[int]
    columns: Mapping[str, str]  # the stored name behind each of ours
    coded: Sequence[str]  # text is read as codes, as the file has it, and not spelt out
    batch_rows: int
    first: int = 0  # of their rows, the ones before which are decoded and dropped
    end: int = sys.maxsize

    def chunks(self) -> Iterator[Chunk]:
        with reading(self.name), opened(self.location) as file:
            table = pq.ParquetFile(
                file,
                metadata=_metadata(self.location, self.visit),
                read_dictionary=self.coded,
                buffer_size=_BUFFER_BYTES,
                pre_buffer=False,
                page_checksum_verification=True,
            )
            stored = list(self.columns.values())
            batches = table.iter_batches(self.batch_rows, self.groups, stored, use_threads=False)
            done = 0
            while done < self.end and (whole := next(batches, None)) is not None:
                if batch := whole[max(self.first - done, 0) : self.end - done]:
                    columns = {name: batch.column(own) for name, own in self.columns.items()}
                    yield ColumnChunk(columns, batch.num_rows, self.spellings)
                done += whole.num_rows


@functools.lru_cache(maxsize=4)
def _metadata(location: Location, visit: str) -> Any:
    """The footer is cached for a `visit`, as it grows with the file and each partition needs it."""
    with opened(location) as file:
        return pq.read_metadata(file)
