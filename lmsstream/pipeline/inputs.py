"""Several sources as one table."""

import dataclasses
import functools
import threading
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from lmsstream.coreset.compressor import Leaves
from lmsstream.errors import DataError, NoRowsError, UsageError, keyword, listed
from lmsstream.sources.opening import open_sources
from lmsstream.sources.protocol import Partition, Source
from lmsstream.table.choosing import choose_columns, common_kinds
from lmsstream.table.columns import Kind, Kinds, Vectors, merged_kinds
from lmsstream.table.date_orders import Evidence, with_date_orders
from lmsstream.table.dates import GREGORIAN, usual_name
from lmsstream.table.identity import SourceId, Trace
from lmsstream.table.options import READING, Options
from lmsstream.table.spec import STATED, Spec
from lmsstream.table.spelling import units_of
from lmsstream.table.units import require_same_units
from lmsstream.table.wanted import Wanted


@dataclass(frozen=True)
class Inputs:
    sources: Sequence[Source]
    spec: Spec
    reading: Mapping[str, Any]  # the options by which they are read

    @property
    def max_rows(self) -> int | None:
        """It is of all the sources together."""
        return self.reading["max_rows"]

    @classmethod
    def open(
        cls,
        given: Any,
        options: Options,
        stop: threading.Event | None = None,
        numbers: Collection[str] = (),
    ) -> "Inputs":
        """Open the sources, and settle the specification against them.

        The columns among `numbers` have held those before, and may be empty here.
        """
        options = dataclasses.replace(options, wanted=Wanted.by_options(options.spec))
        sources = open_sources(given, options, stop)
        read = _to_be_read(sources)
        if not read:
            counts = [source.n_rows for source in sources]
            rows = "" if None in counts else f" of the {sum(filter(None, counts)):,}"
            where = keyword("where", options.spec.where)
            raise NoRowsError(f"There are no rows left: none{rows} meets {where}")
        spec = options.spec.with_vectors(_vectors_of(read))
        kinds = common_kinds([(own.name, _as_before(own.kinds, numbers)) for own in read], spec)
        spellings = (source.spellings for source in read)
        spec = choose_columns(read[0].with_targets(spec), kinds, spellings)
        needed = set(spec.needed)
        repeated = {
            name: own for each in read for name, own in each.repeated.items() if name in needed
        }
        spec = dataclasses.replace(spec, targets=read[0].targets, repeated=repeated)
        if spec.time:
            spec = dataclasses.replace(spec, calendar=_calendar_of(spec.time, read))
        return cls._settled(sources, spec, options)

    @classmethod
    def replaying(
        cls,
        spec: Spec,
        given: Any,
        options: Options,
        targets: Iterable[str] = (),
        adapted: Callable[[Spec, Kinds], Spec] | None = None,
    ) -> "Inputs":
        """Open the sources for a stored specification. The options may add tokens to it.

        Where it is to be `adapted` to the columns that they all have, that is done first.
        """
        spec = spec.with_tokens(options.spec.na_values, options.spec.keep_values)
        asked = options.spec.with_tokens(spec.na_values, spec.keep_values)
        for name in filter(lambda name: getattr(asked, name), STATED):
            raise UsageError(f"The stored expressions are used, so give no `{name}`.")
        wanted = Wanted.by_stored(spec, targets)
        sources = open_sources(given, dataclasses.replace(options, spec=asked, wanted=wanted))
        if adapted:
            read = _to_be_read(sources)
            kinds = merged_kinds(source.kinds for source in read)
            common = (name for name in kinds if all(name in source.kinds for source in read))
            spec = adapted(spec, {name: kinds[name] for name in common})
        found = _vectors_of(sources)
        named = {name: own for name, own in found.items() if name not in spec.needed}
        spec = dataclasses.replace(spec.with_vectors(named), vectors={**found, **spec.vectors})
        return cls._settled(sources, spec.with_used_vectors(), options)

    @classmethod
    def _settled(cls, sources: Sequence[Source], spec: Spec, options: Options) -> "Inputs":
        """Settle the units and the orders of dates, in which all the sources must agree."""
        units = dict(spec.units)
        read = _to_be_read(sources)
        for source in read:
            _require_columns(source, spec)
            written = units_of(source.spellings, source.kinds, spec.read_as_numbers)
            require_same_units(units, written, source.name)
            units |= {name: unit for name, unit in written.items() if not units.get(name)}

        def evidence(name: str) -> list[Evidence]:
            return [
                Evidence(own.kinds[name], own.spellings.get(name), own.ahead(name)) for own in read
            ]

        spec = with_date_orders(spec, evidence, options.date_order)
        reading = {name: getattr(options, name) for name in READING}
        return cls(sources, dataclasses.replace(spec, units=units), reading)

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
        """Give each source's identity, with the trace of its rows if it can be met again.

        A source that `max_rows` never reached is not among them.
        """
        reached = self.sources[: max(traces, default=0) + 1] if self.max_rows else self.sources
        return tuple(
            dataclasses.replace(
                source.identity, trace=traces.get(number), stamp=self.stamps[number]
            )
            if self._can_recur(source)
            else source.identity
            for number, source in enumerate(reached)
        )

    def _can_recur(self, source: Source) -> bool:
        """A file can be met again. So can a pipe, where times tell its rows from others."""
        return source.identity.place is not None or (source.live and self.spec.time is not None)

    def estimated_rows(self) -> int | None:
        """It is exact where the sources are counted."""
        counts = [source.estimated_rows() for source in self.sources]
        if None in counts:
            return self.max_rows
        total = sum(filter(None, counts))
        return min(total, self.max_rows or total)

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

    @property
    def allows_passes(self) -> bool:
        """Several passes need the same rows, in any order."""
        return all(source.repeatable or source.can_restart for source in self.sources)

    def require_passes(self, why: str) -> None:
        if not self.allows_passes:
            raise UsageError(
                f"{why}, but a pipe, an iterator or a cursor can be read only once. Save its rows "
                "to a file first."
            )

    def partitions(self, leaf_rows: int) -> Iterator[Partition]:
        """Yield each source's partitions, with their shares of all the sources together."""
        partitions = self._all_partitions(min(leaf_rows, self.max_rows or leaf_rows))
        return _first_rows(partitions, self.max_rows) if self.max_rows else partitions

    def _all_partitions(self, leaf_rows: int) -> Iterator[Partition]:
        sizes = [source.identity.size or 1 for source in self.sources]
        total = sum(sizes)
        for number, (source, size) in enumerate(zip(self.sources, sizes, strict=True)):
            is_opening = self._can_recur(source)
            for partition in source.keyed_partitions(self.spec, leaf_rows):
                partition.share *= size / total
                partition.source = number
                partition.is_opening = is_opening
                is_opening &= partition.is_ruled_out or partition.provisional
                yield partition


def _first_rows(partitions: Iterator[Partition], most: int) -> Iterator[Partition]:
    left = most
    for partition in partitions:
        count = partition.count()
        partition.share = max(partition.share, min(count, left) / most)
        if count >= left:
            partition.n_rows, partition.is_cut, partition.provisional = left, True, False
            yield partition
            return
        left -= 0 if partition.provisional else count
        yield partition


def _to_be_read(sources: Sequence[Source]) -> list[Source]:
    return [source for source in sources if not source.is_ruled_out]


def _as_before(kinds: Kinds, numbers: Collection[str]) -> Kinds:
    empty = (name for name, kind in kinds.items() if kind == Kind.EMPTY and name in numbers)
    return {**kinds, **dict.fromkeys(empty, Kind.NUMBER)}


def _calendar_of(name: str, sources: Sequence[Source]) -> str:
    found = {usual_name(source.calendars.get(name, GREGORIAN)) for source in sources}
    if len(found) > 1:
        raise DataError(f"The times in {name!r} are in several calendars: {listed(sorted(found))}.")
    return found.pop()


def _vectors_of(sources: Sequence[Source]) -> Vectors:
    return {name: own for source in sources[::-1] for name, own in source.vectors.items()}


def _require_columns(source: Source, spec: Spec) -> None:
    for name, wanted in spec.vectors.items():
        found = source.vectors.get(name, wanted)
        if source.kinds.get(name) == Kind.VECTOR and len(found) != len(wanted):
            raise DataError(
                f"The vectors in column {name!r} of {source.name} have length {len(found):,}, "
                f"not {len(wanted):,}."
            )
    if absent := [name for name in spec.required if name not in source.kinds]:
        has = listed(source.kinds)
        raise DataError(f"{source.name} lacks the columns {listed(absent)}. It has {has}.")
