"""Several sources as one table."""

import dataclasses
import functools
import threading
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from lmsstream.coreset.compressor import Leaves
from lmsstream.errors import DataError, UsageError, listed
from lmsstream.sources.opening import open_sources
from lmsstream.sources.protocol import Partition, Source
from lmsstream.table.choosing import choose_columns, common_kinds
from lmsstream.table.date_orders import Evidence, with_date_orders
from lmsstream.table.identity import SourceId, Trace
from lmsstream.table.options import Options
from lmsstream.table.spec import STATED, Spec
from lmsstream.table.spelling import units_of
from lmsstream.table.units import require_same_units


@dataclass(frozen=True)
class Inputs:
    sources: Sequence[Source]
    spec: Spec

    @classmethod
    def open(cls, given: Any, options: Options, stop: threading.Event | None = None) -> "Inputs":
        """Open the sources, and settle the specification against them."""
        sources = open_sources(given, options, stop)
        kinds = common_kinds([(source.name, source.kinds) for source in sources], options.spec)
        spellings = (source.spellings for source in sources)
        spec = choose_columns(sources[0].with_targets(options.spec), kinds, spellings)
        return cls._settled(sources, dataclasses.replace(spec, targets=sources[0].targets), options)

    @classmethod
    def replaying(cls, spec: Spec, given: Any, options: Options) -> "Inputs":
        """Open the sources for a stored specification. The options may add tokens to it."""
        spec = spec.with_tokens(options.spec.na_values, options.spec.keep_values)
        asked = options.spec.with_tokens(spec.na_values, spec.keep_values)
        for name in filter(lambda name: getattr(asked, name), STATED):
            raise UsageError(f"The stored expressions are used, so give no `{name}`.")
        sources = open_sources(given, dataclasses.replace(options, spec=asked))
        tested = set(spec.expressions.tested) - spec.computed
        if not spec.filters and any(not tested <= source.kinds.keys() for source in sources):
            spec = spec.without_filter()  # which may test the target
        return cls._settled(sources, spec, options)

    @classmethod
    def _settled(cls, sources: Sequence[Source], spec: Spec, options: Options) -> "Inputs":
        """Settle the units and the orders of dates, in which all the sources must agree."""
        units = dict(spec.units)
        needed = [name for name in spec.needed if name not in spec.empty]
        for source in sources:
            if absent := [name for name in needed if name not in source.kinds]:
                has = listed(source.kinds)
                raise DataError(f"{source.name} lacks the columns {listed(absent)}. It has {has}.")
            written = units_of(source.spellings, source.kinds, spec.read_as_numbers)
            require_same_units(units, written, source.name)
            units |= {name: unit for name, unit in written.items() if not units.get(name)}

        def evidence(name: str) -> list[Evidence]:
            return [
                Evidence(own.kinds[name], own.spellings.get(name), own.ahead(name))
                for own in sources
            ]

        spec = with_date_orders(spec, evidence, options.date_order)
        return cls(sources, dataclasses.replace(spec, units=units))

    @property
    def live(self) -> bool:
        return any(source.live for source in self.sources)

    @property
    def is_counted(self) -> bool:
        return all(source.n_rows is not None for source in self.sources)

    @property
    def is_in_place(self) -> bool:
        """The kernel can take the rows where they lie."""
        spec = self.spec
        return spec.degree == 2 and not spec.folds and self.sources[0].lies_ready(spec)

    @property
    def leaves(self) -> Leaves:
        is_held = self.is_in_place or (self.sources[0].in_memory and self.spec.by is not None)
        return Leaves.IN_MEMORY if is_held else Leaves.READ

    def identities(self, traces: Mapping[int, Trace]) -> tuple[SourceId, ...]:
        """Give each source's identity, with the trace of its rows if it can be met again."""
        return tuple(
            dataclasses.replace(source.identity, trace=traces.get(number))
            if source.identity.place
            else source.identity
            for number, source in enumerate(self.sources)
        )

    def estimated_rows(self) -> int | None:
        counts = [source.estimated_rows() for source in self.sources]
        return None if None in counts else sum(filter(None, counts))

    @functools.cached_property
    def stamps(self) -> list[str | None]:
        """They are taken when they are first asked for."""
        return [source.stamp() for source in self.sources]

    def require_unchanged(self) -> None:
        for source, before in zip(self.sources, self.stamps, strict=True):
            if source.stamp() != before:
                advice = "Run again when it is at rest."
                raise DataError(f"{source.name} changed while it was being read. {advice}")

    def require_repeatable(self, why: str) -> None:
        for source in self.sources:
            if not source.repeatable:
                raise UsageError(f"{why}, but {source.name.lower()} can be read only once.")

    def partitions(self, leaf_rows: int) -> Iterator[Partition]:
        """Yield each source's partitions, with their shares of all the sources together."""
        sizes = [source.identity.size or 1 for source in self.sources]
        total = sum(sizes)
        for number, (source, size) in enumerate(zip(self.sources, sizes, strict=True)):
            is_opening = source.identity.place is not None  # no other can be met again
            for partition in source.partitions(self.spec, leaf_rows):
                partition.share *= size / total
                partition.source = number
                partition.is_opening = is_opening
                is_opening = False
                yield partition
