"""What Parquet and Feather share: an Arrow schema, and batches of the wanted columns."""

import contextlib
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import pyarrow as pa

from lmsstream.sources.location import Location
from lmsstream.sources.protocol import Partition, Source
from lmsstream.sources.sampling import SAMPLED, judge_samples, spread
from lmsstream.table.chunks import SAMPLE_ROWS, Chunk, Column, kind_of_arrow
from lmsstream.table.columns import Kind, check_count, own_names
from lmsstream.table.options import Options


class ColumnarSource(Source):
    def __init__(self, location: Location, schema: Any, options: Options) -> None:
        self.name = location.name
        self._location = location
        check_count(len(schema))
        names = own_names(schema.names, len(schema), options.names)
        self._stored = dict(zip(names, schema.names, strict=True))
        kinds = _declared_kinds(schema)
        self.kinds = {name: kinds[stored] for name, stored in self._stored.items()}

    def _columns(self, names: Sequence[str]) -> dict[str, str]:
        """Give the stored name behind each of those that the file has."""
        return {name: self._stored[name] for name in names if name in self._stored}

    def _judge(
        self, numbers: Sequence[int], one: Callable[[int, list[str]], Partition], options: Options
    ) -> None:
        """`one` makes the partition of some columns of the group or batch with such a number."""
        names = [name for name, kind in self.kinds.items() if kind in SAMPLED]

        def samples() -> Iterator[Chunk]:
            for place in spread(len(numbers)) if names else ():
                if chunk := next(one(numbers[place], names).chunks(), None):
                    yield chunk[:SAMPLE_ROWS]

        def cells(name: str) -> Iterator[Column]:
            return (chunk.columns[name] for k in numbers for chunk in one(k, [name]).chunks())

        judged = judge_samples(self.kinds, samples(), options, cells)
        self.kinds, self.spellings, self.vectors = judged
        pa.default_memory_pool().release_unused()  # the workers could not reuse this thread's pages

    def stamp(self) -> str | None:
        return self._location.stamp()


def opened(location: Location) -> contextlib.AbstractContextManager[Any]:
    location.require_present()
    return pa.OSFile(location.path) if location.is_local else location.open()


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
