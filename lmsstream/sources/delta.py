"""A Delta table. deltalake reads its log, which says which of its Parquet files are live."""

import re
from collections.abc import Iterator
from typing import Any
from urllib.parse import unquote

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
    added = pa.table(table.get_add_actions(flatten=True))
    if not len(added):
        raise NoRowsError(f"There are no rows in {location.name}.")
    paths = [_within(location, path) for path in added["path"].to_pylist()]
    features = set(table.protocol().reader_features or ())
    is_mapped = table.metadata().configuration.get("delta.columnMapping.mode", "none") != "none"
    source: Source
    if features <= _HARMLESS_FEATURES and not is_mapped:
        source = _LiveFiles(location, paths, _keys(table, added), options)
    else:
        source = _scanned(location, table, options)
    source.layout = f"Delta, version {table.version()}, {plural(len(paths), 'file')}"
    size = sum(added["size_bytes"].to_pylist())
    digest = digest_of(table.metadata().id, table.version(), added["path"].to_pylist())
    source.identity = SourceId(location.name, digest, size, place=place_of(location.path))
    return source


def _within(location: Location, logged: str) -> str:
    """A path that a file holds is opened only where it lies within the table."""
    path = unquote(logged)
    if re.match(r"/|[a-z][a-z0-9+]*:/", path) or ".." in re.split(r"[/\\]", path) or "::" in path:
        raise DataError(f"The log of {location.name} names {shown(path)}, which is not within it.")
    return f"{location.path.rstrip('/')}/{path}"


def _keys(table: Any, added: Any) -> list[Keys]:
    """The log has each file's keys. A column that was added after a file is null in it."""
    nulls = dict.fromkeys(field.name for field in table.schema().fields)
    names = table.metadata().partition_columns
    columns = {name: added[f"partition.{name}"].cast(pa.string()).to_pylist() for name in names}
    return Keys.for_each(
        [nulls | {own: columns[own][k] for own in names} for k in range(len(added))]
    )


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

    def __init__(
        self, location: Location, paths: list[str], each: list[Keys], options: Options
    ) -> None:
        self.name = location.name
        self._files: list[Source] = []
        for path, keys in zip(paths, each, strict=True):
            with reading(shown(path)):
                file = ParquetSource(Location.of(path), options, keys)
            file.take_keys(keys, options)
            self._files.append(file)
        self._read = [file for file in self._files if not file.is_ruled_out] or self._files
        self.is_ruled_out = self._read[0].is_ruled_out
        self.n_rows = sum(file.n_rows or 0 for file in self._files)
        self.vectors = {name: own for file in self._read for name, own in file.vectors.items()}
        self.spellings = {name: own for file in self._read for name, own in file.spellings.items()}
        kinds = merged_kinds(file.kinds for file in self._read)
        self.kinds = {name: kinds[name] for name in each[0].values} | dict(kinds)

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
