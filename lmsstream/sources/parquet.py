"""Parquet, cut between row groups and read a batch at a time."""

import contextlib
import functools
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from lmsstream.errors import plural
from lmsstream.sources.location import Location
from lmsstream.sources.protocol import CHUNK_BYTES, Partition, Source, reading
from lmsstream.sources.sampling import judge_samples, spread
from lmsstream.table.chunks import SAMPLE_ROWS, Chunk, ColumnChunk, kind_of_arrow
from lmsstream.table.columns import Kind, check_count, own_names
from lmsstream.table.expressions.checking import Type
from lmsstream.table.options import Options
from lmsstream.table.spec import Spec

_BUFFER_BYTES = 1 << 14  # without one, a column's whole row group is read at once
_COLUMN_BYTES = 4 << 20  # a page and a dictionary, packed and unpacked, as writers size them


class ParquetSource(Source):
    def __init__(self, location: Location, options: Options) -> None:
        self.name = location.name
        self._location = location
        self.identity = location.identity()
        metadata = _metadata(location, self.identity.digest)
        fields = metadata.schema.to_arrow_schema()
        check_count(len(fields))
        self._sizes = [metadata.row_group(k).num_rows for k in range(metadata.num_row_groups)]
        self.n_rows = sum(self._sizes)
        self.layout = f"Parquet, {plural(len(self._sizes), 'row group')}"
        names = own_names(fields.names, len(fields), options.names)
        self._stored = dict(zip(names, fields.names, strict=True))
        kinds = _declared_kinds(fields)
        declared = {name: kinds[stored] for name, stored in self._stored.items()}
        self.spellings = {}
        judged = [name for name, kind in declared.items() if kind in (Kind.NUMBER, Kind.TEXT)]
        samples = (
            next(self._partition([k], 0, judged, SAMPLE_ROWS).chunks())
            for k in spread(len(self._sizes))
            if self._sizes[k] and judged
        )
        self.kinds, self.spellings = judge_samples(declared, samples, options)
        pa.default_memory_pool().release_unused()  # the workers could not reuse this thread's pages

    def _partition(
        self,
        groups: list[int],
        start: int,
        names: Sequence[str],
        batch_rows: int,
        labels: Sequence[str] = (),
    ) -> Partition:
        columns = {name: self._stored[name] for name in names if name in self._stored}
        coded = [columns[name] for name in labels if name in columns]
        file = self._location, self.identity.digest, self.spellings
        n_rows = sum(self._sizes[k] for k in groups)
        partition = _RowGroups(*file, groups, columns, coded, batch_rows)
        return partition.at(self.name, start, n_rows, n_rows / (self.n_rows or 1))

    def partitions(self, spec: Spec, leaf_rows: int) -> Iterator[Partition]:
        batch_rows = max(CHUNK_BYTES // (8 * len(spec.needed) or 1), 1024)
        coded = (*spec.labels, *spec.plan.inputs_of(Type.TEXT))  # times seldom repeat
        groups: list[int] = []
        start = rows = 0
        for k, size in enumerate(self._sizes):
            if rows and rows + size > leaf_rows:
                yield self._partition(groups, start, spec.needed, batch_rows, coded)
                groups = []
                start += rows
                rows = 0
            groups.append(k)
            rows += size
        if rows:
            yield self._partition(groups, start, spec.needed, batch_rows, coded)

    def reading_bytes(self, spec: Spec, leaf_rows: int) -> int:
        column = min(_COLUMN_BYTES, 40 * max(self._sizes, default=0)) + 32 * 1024
        return 6 * CHUNK_BYTES + len(spec.needed) * column

    def stamp(self) -> str | None:
        return self._location.stamp()


def _declared_kinds(fields: Any) -> dict[str, Kind]:
    """pandas stores periods and numeric categories as numbers, and says so only in metadata."""
    pandas = fields.pandas_metadata or {}
    columns = pandas.get("columns", ())
    categories = {c.get("field_name") for c in columns if c.get("pandas_type") == "categorical"}
    kinds = {}
    for field in fields:
        kind = kind_of_arrow(field.type)
        is_period = (field.metadata or {}).get(b"ARROW:extension:name") == b"pandas.period"
        if is_period or (kind == Kind.NUMBER and field.name in categories):
            kind = Kind.CODES
        kinds[field.name] = Kind.INDEX if field.name in pandas.get("index_columns", ()) else kind
    return kinds


@dataclass
class _RowGroups(Partition):
    location: Location
    digest: str
    spellings: Any
    groups: Sequence[int]
    columns: Mapping[str, str]  # the stored name behind each of ours
    coded: Sequence[str]  # text is read as codes, as the file has it, and not spelt out
    batch_rows: int

    def chunks(self) -> Iterator[Chunk]:
        with reading(self.name), _opened(self.location) as file:
            table = pq.ParquetFile(
                file,
                metadata=_metadata(self.location, self.digest),
                read_dictionary=self.coded,
                buffer_size=_BUFFER_BYTES,
                pre_buffer=False,
                page_checksum_verification=True,
            )
            stored = list(self.columns.values())
            batches = table.iter_batches(self.batch_rows, self.groups, stored, use_threads=False)
            for batch in batches:
                columns = {name: batch.column(own) for name, own in self.columns.items()}
                yield ColumnChunk(columns, batch.num_rows, self.spellings)


def _opened(location: Location) -> contextlib.AbstractContextManager[Any]:
    location.require_present()
    return pa.OSFile(location.path) if location.is_local else location.open()


@functools.lru_cache(maxsize=4)
def _metadata(location: Location, digest: str) -> Any:
    """The footer is cached, as it grows with the file and every partition needs it."""
    with _opened(location) as file:
        return pq.read_metadata(file)
