"""Which coresets a command may replace unasked: those that can be made again."""

import functools
import os
from collections import defaultdict
from collections.abc import Sequence

from lmsstream.coreset.merging import runs_of
from lmsstream.coreset.packing import begins_like_ours
from lmsstream.coreset.provenance import Run
from lmsstream.coreset.value import load
from lmsstream.errors import DataError, UsageError
from lmsstream.files import PathLike, holds_something, is_url, require_own_kind
from lmsstream.sources.location import Location, place_of
from lmsstream.table.identity import CHUNKS_NAME, SourceId


def require_replaceable(
    path: PathLike, advice: str, inputs: Sequence[Location] | None, carried: Sequence[Run] = ()
) -> None:
    """`inputs` are this command's files, or None for a Python object; `carried`, what it merges."""
    require_own_kind(path, "a coreset", begins_like_ours)
    if not holds_something(path):
        return
    try:
        runs = runs_of(load(path))
    except DataError as error:
        raise UsageError(f"{error} Pass --overwrite to replace it.") from None
    if why := _why_irreplaceable(runs, _Reach(path, inputs, carried)):
        raise UsageError(f"{path} {why}, so it could not be made again. {advice}")


def _why_irreplaceable(runs: Sequence[Run], reach: "_Reach") -> str | None:
    lost = [run for run in runs if not reach.carries(run)]
    if lost and any(run.appended for run in runs):
        return "holds a history of appends"
    for source in (source for run in lost for source in run.sources):
        if source.is_gone:
            return "holds rows from a pipe or a stream"
        if not reach.finds(source):
            return f"holds rows of {source.name}, which is not here"
    return None


class _Reach:
    """The sources that this command has, or that still lie where a coreset found them."""

    def __init__(
        self, out: PathLike, inputs: Sequence[Location] | None, carried: Sequence[Run]
    ) -> None:
        self._folder, self._is_from_python = os.path.dirname(out), inputs is None
        self._carried: dict[object, list[Run]] = defaultdict(list)
        for run in carried:
            self._carried[_keys(run)].append(run)
        self._paths = {place_of(location.path).path for location in inputs or ()}
        self._paths |= {s.place.path for run in carried for s in run.sources if s.place}
        self._inputs = inputs or ()

    def carries(self, old: Run) -> bool:
        return any(
            run.n_read >= old.n_read
            and (run.groups is None or set(old.groups or [None]) <= set(run.groups))
            for run in self._carried.get(_keys(old), ())
        )

    def finds(self, source: SourceId) -> bool:
        if source.size is None:  # a program can pass its table again, but perhaps not its chunks
            return self._is_from_python or source.name != CHUNKS_NAME
        if is_url(source.name) or (source.place and source.place.path in self._paths):
            return True
        for path in filter(os.path.exists, (source.name, os.path.join(self._folder, source.name))):
            is_in_place = source.place is None or source.place.path == place_of(path).path
            if is_in_place or os.path.isdir(path) or os.path.getsize(path) == source.size:
                return True
        return source.digest in self._input_digests

    @functools.cached_property
    def _input_digests(self) -> set[str]:
        """For a file that has been renamed."""
        return {location.identity().digest for location in self._inputs if location.size}


def _keys(run: Run) -> tuple[object, ...]:
    return tuple(source.key for source in run.sources)
