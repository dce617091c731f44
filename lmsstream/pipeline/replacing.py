"""Which coresets a command may replace unasked: those that can be made again."""

import functools
import os
from collections import defaultdict
from collections.abc import Sequence

from lmsstream.coreset.file import read_runs
from lmsstream.coreset.provenance import Run
from lmsstream.errors import DataError, UsageError
from lmsstream.files import PathLike, holds_something, is_our_archive, is_url, require_own_kind
from lmsstream.sources.location import Location, place_of
from lmsstream.table.identity import CHUNKS_NAME, SourceId


class Reach:
    """What a command has in hand: its files, the runs that it merges, or an iterator of chunks."""

    def __init__(
        self, files: Sequence[Location] = (), runs: Sequence[Run] = (), has_iterator: bool = False
    ) -> None:
        self.files = files
        self._has_iterator = has_iterator
        self._runs: dict[object, list[Run]] = defaultdict(list)
        for run in runs:
            self._runs[_keys(run)].append(run)
        self._paths = {place_of(location.path).path for location in files}
        self._paths |= {source.place.path for run in runs for source in run.sources if source.place}

    def carries(self, old: Run) -> bool:
        return any(
            run.n_read >= old.n_read
            and (run.groups is None or set(old.groups or [None]) <= set(run.groups))
            for run in self._runs.get(_keys(old), ())
        )

    def repeats(self, source: SourceId) -> bool:
        """Say whether this is the same command again, on what the source holds today."""
        if source.name == CHUNKS_NAME:
            return self._has_iterator
        return source.place is not None and source.place.path in self._paths

    def finds(self, source: SourceId, folder: str) -> bool:
        """A stored name is relative to where its run began, which may be the output's `folder`."""
        if source.size is None or is_url(source.name):  # a program's own table, or out of sight
            return True
        for path in (source.name, os.path.join(folder, source.name)):
            if os.path.isdir(path) or (os.path.isfile(path) and self._still_holds(path, source)):
                return True
        return source.digest in self._digests

    def _still_holds(self, path: str, source: SourceId) -> bool:
        if source.place is None and place_of(path).path in self._paths:
            return True
        is_long_enough = os.path.getsize(path) >= (source.size or 0)
        return (
            is_long_enough and Location.of(path).identity(size=source.size).digest == source.digest
        )

    @functools.cached_property
    def _digests(self) -> set[str]:
        """These find a file that has been renamed."""
        return {location.identity().digest for location in self.files if location.size}


def require_replaceable(path: PathLike, reach: Reach, advice: str) -> None:
    require_own_kind(path, "a coreset", is_our_archive)
    if not holds_something(path):
        return
    try:
        runs = read_runs(path)
    except DataError as error:
        raise UsageError(f"{error} Pass `overwrite=True` to replace it.") from None
    if why := _why_irreplaceable(runs, reach, os.path.dirname(path)):
        raise UsageError(f"{path} {why}, so it could not be made again. {advice}")


def _why_irreplaceable(runs: Sequence[Run], reach: Reach, folder: str) -> str | None:
    lost = [run for run in runs if not reach.carries(run)]
    if lost and any(run.appended for run in runs):
        return "holds a history of appends"
    for source in (source for run in lost for source in run.sources if not reach.repeats(source)):
        if source.is_gone:
            return "holds rows from a pipe or a stream"
        if not reach.finds(source, folder):
            return f"holds rows of {source.name}, which is not here or has changed"
    return None


def _keys(run: Run) -> tuple[object, ...]:
    return tuple(source.key for source in run.sources)
