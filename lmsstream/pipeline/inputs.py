"""Several sources as one table."""

import dataclasses
import threading
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from lmsstream.errors import DataError, UsageError, listed
from lmsstream.sources.opening import open_sources
from lmsstream.sources.protocol import Partition, Source
from lmsstream.table.options import Options
from lmsstream.table.schema import Schema, choose_schema, common_kinds, require_same_units
from lmsstream.table.spelling import units_of


@dataclass(frozen=True)
class Inputs:
    sources: Sequence[Source]
    schema: Schema

    @classmethod
    def open(cls, given: Any, options: Options, stop: threading.Event | None = None) -> "Inputs":
        sources = open_sources(given, options, stop)
        kinds = common_kinds([(source.name, source.kinds) for source in sources], options)
        schema = choose_schema(kinds, sources[0].with_targets(options))
        return cls.holding(sources, dataclasses.replace(schema, targets=sources[0].targets))

    @classmethod
    def holding(cls, sources: Sequence[Source], schema: Schema) -> "Inputs":
        """With the units that the sources write, which must be those that the schema has."""
        units, needed = (
            dict(schema.units),
            [name for name in schema.needed if name not in schema.empty],
        )
        for source in sources:
            if absent := [name for name in needed if name not in source.kinds]:
                raise DataError(
                    f"{source.name} lacks the columns {listed(absent)}. It has "
                    f"{listed(source.kinds)}."
                )
            written = units_of(source.spellings, source.kinds, schema)
            require_same_units(units, written, source.name)
            units |= {name: unit for name, unit in written.items() if not units.get(name)}
        return cls(sources, dataclasses.replace(schema, units=units))

    @property
    def live(self) -> bool:
        return any(source.live for source in self.sources)

    @property
    def is_counted(self) -> bool:
        return all(source.n_rows is not None for source in self.sources)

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
        for number, (source, size) in enumerate(zip(self.sources, sizes, strict=True)):
            is_opening = source.identity.place is not None  # no other can be met again
            for partition in source.partitions(self.schema, leaf_rows):
                partition.share *= size / total
                partition.source, partition.is_opening = number, is_opening
                is_opening = False
                yield partition
