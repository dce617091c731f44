"""Arrow's record batches in order: from a file, a pipe, or a Python object such as a query."""

import contextlib
import dataclasses
from collections.abc import Iterable, Iterator
from typing import Any

from lmsstream.sources.feed import PipeFeed, batches_in, unpacked
from lmsstream.sources.location import Location
from lmsstream.sources.objects import ChunkSource
from lmsstream.sources.protocol import Source, reading
from lmsstream.table.identity import CHUNKS_NAME, SourceId
from lmsstream.table.options import Options

_BATCH_ROWS = 1 << 16
_OF_RECIPES = ("scanner", "sql_query")  # a dataset and a DuckDB relation, which are not used up


class ArrowStreamSource(ChunkSource):
    def __init__(self, location: Location, options: Options, pipe: PipeFeed | None = None) -> None:
        self._location = location
        batches = _reported(location.name, pipe) if pipe else _StreamFile(location)
        super().__init__(batches, options, location.name)
        self.layout = "Arrow stream"
        self.live = bool(pipe)
        self.identity = SourceId.random(self.name, piped=True) if pipe else location.identity()

    def stamp(self) -> str | None:
        return None if self.live else self._location.stamp()


@dataclasses.dataclass
class _StreamFile:
    location: Location

    def __iter__(self) -> Iterator[Any]:
        with reading(self.location.name), contextlib.ExitStack() as stack:
            yield from batches_in(unpacked(stack.enter_context(self.location.open()), stack))


def _reported(name: str, batches: Iterable[Any]) -> Iterator[Any]:
    with reading(name):
        yield from batches


def open_arrow_object(given: Any, options: Options) -> Source | None:
    """Open a query, a cursor or a dataset. Its order may not recur, so nothing is read ahead."""
    name = f"the {type(given).__name__}"
    with reading(name):
        batches = _batches_of(given)
    if batches is None:
        return None
    source = ChunkSource(_reported(name, batches), options, CHUNKS_NAME)
    source.identity = dataclasses.replace(source.identity, piped=isinstance(given, Iterator))
    if any(hasattr(type(given), method) for method in _OF_RECIPES):
        source.restarted_by(lambda: _run_again(name, given))
    return source


def _run_again(name: str, given: Any) -> Iterator[Any]:
    with reading(name):
        yield from _batches_of(given) or ()


def _batches_of(given: Any) -> Iterable[Any] | None:
    kind = type(given)  # a relation would take any other name for a column's
    if hasattr(kind, "scanner") and hasattr(kind, "to_batches"):
        return _of_dataset(given)
    if hasattr(kind, "to_arrow_reader"):  # DuckDB, whose own batches have a million rows
        return given.to_arrow_reader(_BATCH_ROWS)
    is_array = hasattr(kind, "__array__")  # whose stream would be flattened
    if hasattr(kind, "__arrow_c_stream__") and not is_array:
        import pyarrow as pa

        return pa.RecordBatchReader.from_stream(given)
    for method in ("fetch_record_batch", "to_reader"):  # an ADBC cursor, and a dataset's scanner
        if hasattr(kind, method):
            return getattr(given, method)()
    return None


def _of_dataset(dataset: Any) -> Iterable[Any]:
    """By default pyarrow reads far ahead, and keeps all that it has read of a Parquet file."""
    from pyarrow.dataset import ParquetFileFormat, ParquetFragmentScanOptions

    is_parquet = isinstance(getattr(dataset, "format", None), ParquetFileFormat)
    return dataset.to_batches(
        batch_size=_BATCH_ROWS,
        batch_readahead=0,
        fragment_readahead=0,
        fragment_scan_options=ParquetFragmentScanOptions(pre_buffer=False) if is_parquet else None,
        use_threads=False,
    )
