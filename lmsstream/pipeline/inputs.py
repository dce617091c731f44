"""Several sources as one table."""

import threading
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from lmsstream.errors import DataError, UsageError, listed
from lmsstream.sources.opening import open_sources
from lmsstream.sources.protocol import Partition, Source
from lmsstream.table.options import Options
from lmsstream.table.schema import Schema, choose_schema, common_kinds


@dataclass(frozen=True)
class Inputs:
    sources: Sequence[Source]
    schema: Schema

    def __post_init__(self) -> None:
        for name in self.schema.numbers if len(self.sources) > 1 else ():
            units = {
                source.spellings[name].sign for source in self.sources if name in source.spellings
            } - {""}
            if len(units) > 1:
                raise DataError(
                    f"Column {name!r} has other units in other sources: {listed(sorted(units))}. "
                    "Bring them to one."
                )

    @classmethod
    def open(cls, given: Any, options: Options, stop: threading.Event | None = None) -> "Inputs":
        sources = open_sources(given, options, stop)
        kinds = common_kinds([(source.name, source.kinds) for source in sources], options)
        return cls(sources, choose_schema(kinds, sources[0].with_targets(options)))

    @classmethod
    def holding(cls, sources: Sequence[Source], schema: Schema) -> "Inputs":
        """For columns that were settled by an earlier run."""
        for source in sources:
            if absent := [name for name in schema.needed if name not in source.kinds]:
                raise DataError(
                    f"{source.name} lacks the columns {listed(absent)}. It has "
                    f"{listed(source.kinds)}."
                )
        return cls(sources, schema)

    @property
    def live(self) -> bool:
        return any(source.live for source in self.sources)

    def estimated_rows(self) -> int | None:
        counts = [source.estimated_rows() for source in self.sources]
        return None if None in counts else sum(filter(None, counts))

    def stamps(self) -> list[str | None]:
        return [source.stamp() for source in self.sources]

    def require_repeatable(self, why: str) -> None:
        for source in self.sources:
            if not source.repeatable:
                raise UsageError(f"{why}, but {source.name.lower()} can be read only once.")

    def partitions(self, leaf_rows: int) -> Iterator[Partition]:
        """Their shares are of all the sources together."""
        sizes = [source.identity.size or 1 for source in self.sources]
        total = sum(sizes)
        for source, size in zip(self.sources, sizes, strict=True):
            for partition in source.partitions(self.schema, leaf_rows):
                partition.share *= size / total
                yield partition
