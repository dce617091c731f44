"""A Delta table. deltalake reads its log, which says which of its Parquet files are live."""

import os
from collections.abc import Iterator
from typing import Any

import pyarrow as pa

from lmsstream.errors import DataError, NoRowsError, UsageError, plural
from lmsstream.files import shown
from lmsstream.sources.keys import Keys
from lmsstream.sources.location import Location, place_of
from lmsstream.sources.objects import ChunkSource
from lmsstream.sources.parquet import ParquetSource
from lmsstream.sources.protocol import Partition, Source, reading
from lmsstream.table.columns import Kind, merged_kinds
from lmsstream.table.identity import SourceId, digest_of
from lmsstream.table.options import Options
from lmsstream.table.spec import Spec

# With any other, such as deletion vectors or renamed columns, a file alone does not give its rows.
_HARMLESS_FEATURES = {"timestampNtz", "v2Checkpoint", "vacuumProtocolCheck"}


def open_delta(location: Location, options: Options) -> Source:
    try:
        import deltalake
    except ImportError:
        advice = "Run: pip install 'lmsstream[delta]', or pip install deltalake"
        raise UsageError(
            f"{location.name} is a Delta table, which needs deltalake. {advice}"
        ) from None
    if options.names:
        raise UsageError(f"{location.name} is a Delta table, whose columns take no `names`.")
    table = deltalake.DeltaTable(location.path)
    uris = table.file_uris()
    if not uris:
        raise NoRowsError(f"There are no rows in {location.name}.")
    root = f"{os.path.realpath(location.path) if location.is_local else location.path}".rstrip("/")
    for uri in uris:
        if not uri.startswith(f"{root}/") or "/../" in uri:
            raise DataError(
                f"The log of {location.name} names {shown(uri)}, which lies outside it."
            )
    features = set(table.protocol().reader_features or ())
    is_mapped = table.metadata().configuration.get("delta.columnMapping.mode", "none") != "none"
    source: Source
    if features <= _HARMLESS_FEATURES and not is_mapped:
        source = _LiveFiles(location, table, options)
    else:
        source = _scanned(location, table, options)
    source.layout = f"Delta, version {table.version()}, {plural(len(uris), 'file')}"
    size = pa.table(table.get_add_actions())["size_bytes"].to_numpy().sum()
    digest = digest_of(table.metadata().id, table.version())
    source.identity = SourceId(location.name, digest, int(size), place=place_of(location.path))
    return source


def _scanned(location: Location, table: Any, options: Options) -> Source:
    """One thread of deltalake's engine keeps the files in order."""

    def batches() -> Iterator[Any]:
        with reading(location.name):
            found = table.scan(session_config={"datafusion.execution.target_partitions": 1})
            yield from pa.RecordBatchReader.from_stream(found)

    source = ChunkSource(batches(), options, location.name)
    keys = (name for name in table.metadata().partition_columns if name in source.kinds)
    as_keys = {Kind.NUMBER: Kind.FOLDER_NUMBER, Kind.TEXT: Kind.FOLDER_NAME}
    kinds = {name: as_keys.get(source.kinds[name], source.kinds[name]) for name in keys}
    source.kinds = {**source.kinds, **kinds}
    return source


class _LiveFiles(Source):
    """The table is one source, as its next version may hold the same rows in other files."""

    def __init__(self, location: Location, table: Any, options: Options) -> None:
        self.name = location.name
        names = [field.name for field in table.schema().fields]
        self._files: list[Source] = []
        uris, values = zip(*sorted(_partition_values(table).items()), strict=True)
        # A file that was written before a column was added has nulls in it.
        for uri, keys in zip(
            uris, Keys.for_each([dict.fromkeys(names) | own for own in values]), strict=True
        ):
            with reading(shown(uri)):
                file = ParquetSource(Location.of(uri), options, keys)
            file.take_keys(keys, options)
            self._files.append(file)
        self._read = [file for file in self._files if not file.is_ruled_out] or self._files
        self.is_ruled_out = self._read[0].is_ruled_out
        self.n_rows = sum(file.n_rows or 0 for file in self._files)
        self.vectors = {name: own for file in self._read for name, own in file.vectors.items()}
        self.spellings = {name: own for file in self._read for name, own in file.spellings.items()}
        kinds = merged_kinds(file.kinds for file in self._read)
        self.kinds = {name: kinds[name] for name in names} | dict(kinds)

    def partitions(self, spec: Spec, leaf_rows: int) -> Iterator[Partition]:
        for file in self._files:
            for partition in file.keyed_partitions(spec, leaf_rows):
                partition.share *= (file.n_rows or 0) / (self.n_rows or 1)
                yield partition

    def reading_bytes(self, spec: Spec, leaf_rows: int) -> int:
        return max(file.reading_bytes(spec, leaf_rows) for file in self._read)

    def stamp(self) -> str | None:
        """A version never changes, whatever is written after it."""
        return self.identity.digest


def _partition_values(table: Any) -> dict[str, dict[str, str | None]]:
    """The log has them for each file, whose folder may be named in any way."""
    added = pa.table(table.get_add_actions(flatten=True))
    names = table.metadata().partition_columns
    columns = [added[f"partition.{name}"].cast(pa.string()).to_pylist() for name in names]
    rows = zip(*columns, strict=True) if names else [()] * len(added)
    return {
        uri: dict(zip(names, row, strict=True))
        for uri, row in zip(table.file_uris(), rows, strict=True)
    }
