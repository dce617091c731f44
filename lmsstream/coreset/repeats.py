"""Whether a source's rows have been counted already. Every look-up is by key, so time is linear."""

from collections import defaultdict
from collections.abc import Collection, Hashable, Iterable, Iterator

from lmsstream.coreset.provenance import Run
from lmsstream.errors import DataError
from lmsstream.table.identity import SourceId

Groups = Collection[str] | None  # None for all


class Ledger:
    """The sources that have been counted, each with the groups that were kept of it."""

    def __init__(self, runs: Iterable[Run] = ()) -> None:
        self._entries: dict[Hashable, list[tuple[SourceId, Groups]]] = defaultdict(list)
        for run in runs:
            for source in run.sources:
                self.add(source, run.groups)

    def add(self, source: SourceId, groups: Groups = None) -> None:
        for key in _keys(source, asking=False):
            self._entries[key].append((source, groups))

    def matches(self, source: SourceId) -> Iterator[tuple[SourceId, Groups, str]]:
        """Yield each counted source that shares rows with this one, and how that is known."""
        for key in _keys(source, asking=True):
            for counted, groups in self._entries.get(key, ()):
                if relation := _relation(source, counted):
                    yield counted, groups, relation

    def require_new(self, source: SourceId, groups: Groups = None) -> None:
        for _, held, relation in self.matches(source):
            if groups is None or held is None or not set(groups).isdisjoint(held):
                raise DataError(
                    f"{relation}, so rows would be counted twice. If they are new rows, or are "
                    "meant to count again, pass `allow_repeats=True`."
                )


def require_distinct(sources: Iterable[SourceId]) -> None:
    ledger = Ledger()
    for source in sources:
        ledger.require_new(source)
        ledger.add(source)


def _keys(source: SourceId, asking: bool) -> Iterator[Hashable]:
    """A source asks under a key that its relatives were filed under."""
    unplaced = source.is_unplaced_file
    trace = source.trace
    if source.place:
        yield "place", source.place.machine, source.place.path
    if source.size is None:
        yield source.key
    else:
        # An unplaced file is compared with every other by its name and its ends.
        for shelf in ["unplaced", "any"] if unplaced else ["unplaced" if asking else "any"]:
            yield shelf, source.name
            yield shelf, source.key
    if trace and trace.checksum:
        yield "copy", source.key, trace.checksum
    if trace and trace.opening:
        # The shorter of two openings must lie whole within the longer.
        yield ("within" if asking else "longest"), trace.opening[-1]
        yield from ((("longest" if asking else "within"), digest) for digest in trace.opening)


def _relation(new: SourceId, old: SourceId) -> str | None:
    is_same = new.name == old.name
    copy = f"{new.name} was read before" if is_same else f"{new.name} is a copy of {old.name}"
    if new.size is None or old.size is None:
        if new.key == old.key:
            return f"{new.name.capitalize()} was read before"
    elif new.key == old.key and (new.is_unplaced_file or old.is_unplaced_file):
        return copy
    if _has_same_name(new, old):
        changed = "" if new.key == old.key else ", and has since grown or changed"
        return f"{new.name} was read before{changed}"
    if not (new.trace and old.trace):
        return None
    ours, theirs = new.trace, old.trace
    same_rows = (ours.n_read, ours.checksum) == (theirs.n_read, theirs.checksum)
    # A checksum is a sum, so it never decides alone: tables of small counts often share one.
    if same_rows and ours.checksum and new.key == old.key:
        return copy
    shorter = min(len(ours.opening), len(theirs.opening))
    if not shorter or ours.opening[shorter - 1] != theirs.opening[shorter - 1]:
        return None
    if same_rows:
        return copy
    # Files of one length that begin alike and then differ are two tables, unless named alike.
    is_named_otherwise = new.place and old.place and new.place.stem != old.place.stem
    if ours.n_read != theirs.n_read or not is_named_otherwise:
        return f"{new.name} begins with the same rows as {old.name}"
    return None


def _has_same_name(new: SourceId, old: SourceId) -> bool:
    """Other arrays of one file are another table; more or fewer of the same arrays are not."""
    ours, theirs = set(new.dataset), set(old.dataset)
    if not (ours <= theirs or theirs <= ours):
        return False
    if new.place and old.place:
        return (new.place.machine, new.place.path) == (old.place.machine, old.place.path)
    return new.name == old.name and (new.is_unplaced_file or old.is_unplaced_file)
