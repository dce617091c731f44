"""The output of a run: it is locked while the run lasts, and replaced or appended to."""

import contextlib
import dataclasses
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from lmsstream.coreset.merging import (
    joined,
    merge,
    require_alike,
    require_unaffected,
    runs_of,
    sources_of,
)
from lmsstream.coreset.recipe import Recipe
from lmsstream.coreset.repeats import Ledger, require_distinct
from lmsstream.coreset.value import Coreset, load
from lmsstream.errors import DataError, UsageError
from lmsstream.files import PathLike, check_output, exclusive, holds_something
from lmsstream.pipeline.replacing import Reach, require_replaceable
from lmsstream.sources.location import Location
from lmsstream.table.identity import SourceId
from lmsstream.table.options import Options
from lmsstream.table.tokens import names_a_column

_NEW = "The new data"
_WAYS_ON = "Pass --append to add new sources to it, or --overwrite to replace it."


@contextlib.contextmanager
def open_output(
    path: PathLike | None,
    reach: Reach,
    append: bool,
    overwrite: bool,
    allow_repeats: bool,
) -> Iterator["Output"]:
    """Entered before any source is opened, so that a refusal takes nothing from a pipe."""
    if append and overwrite:
        raise UsageError("Give --append or --overwrite, not both.")
    if path is None:
        if append:
            raise UsageError("append needs out.")
        yield Output(None, None, allow_repeats)
        return
    check_output(path, [location.path for location in reach.files])
    with exclusive(path):
        base = load(path) if append and holds_something(path) else None
        if not (append or overwrite):
            require_replaceable(path, reach, _WAYS_ON)
            if holds_something(path) and any(location.is_pipe for location in reach.files):
                raise UsageError(f"{path} exists, and a pipe cannot be read again. {_WAYS_ON}")
        if base is not None and not allow_repeats:
            _require_not_grown(reach.files, sources_of(base))
        yield Output(path, base, allow_repeats)


def _require_not_grown(inputs: Sequence[Location], counted: Iterable[SourceId]) -> None:
    """Without a trace of its rows, a log that has grown and been renamed is known by its bytes."""
    by_size = {
        (old.size, old.digest): old for old in counted if old.is_unplaced_file and not old.dataset
    }
    for (size, digest), old in by_size.items():
        for location in inputs:
            if (
                size
                and size < (location.size or 0)
                and location.identity(size=size).digest == digest
            ):
                raise DataError(
                    f"{location.name} begins with the same rows as {old.name}, so rows would be "
                    "counted twice. If they are meant to count again, pass --allow-repeats."
                )


@dataclasses.dataclass(frozen=True)
class Output:
    path: PathLike | None
    base: Coreset | None  # that is appended to
    allow_repeats: bool

    def inherited(self, options: Options) -> Options:
        """What was settled for the earlier rows holds for the new ones."""
        if self.base is None:
            return options
        schema = self.base.summary.recipe.schema
        known = (*schema.columns, *schema.labels, str(schema.weights))

        def both(stored: Sequence[str], given: Sequence[str]) -> tuple[str, ...]:
            used = [
                t
                for t in stored
                if not names_a_column(t) or t.startswith(tuple(f"{name}=" for name in known))
            ]
            return tuple(dict.fromkeys((*used, *given)))

        return dataclasses.replace(
            options,
            na_values=both(schema.na_values, options.na_values),
            keep_values=both(schema.keep_values, options.keep_values),
        )

    def require_compatible(self, recipe: Recipe, sources: Sequence[SourceId]) -> None:
        """What can be refused before the rows are read."""
        if self.base is None:
            return
        require_alike(self.base.summary.recipe, recipe, _NEW)
        require_unaffected(self.base.summary, recipe, _NEW)
        if not self.allow_repeats:
            ledger = Ledger(runs_of(self.base))
            for source in sources:
                ledger.require_new(source)

    def publish(self, coreset: Coreset) -> Coreset:
        if not self.allow_repeats:
            require_distinct(sources_of(coreset))
        if self.base is not None:
            runs = tuple(dataclasses.replace(run, appended=True) for run in coreset.runs)
            named = [(str(self.path), self.base), (_NEW, dataclasses.replace(coreset, runs=runs))]
            coreset = joined(named, self.allow_repeats)
        coreset.summary.require_no_marks()
        if self.path is not None:
            coreset.save(self.path)
        return coreset


def merge_into(
    out: PathLike, paths: Sequence[PathLike], overwrite: bool, **options: Any
) -> Coreset:
    """The output may be one of the inputs, so it is locked before they are read."""
    check_output(out)
    with exclusive(out):
        merged = merge(paths, **options)
        if not overwrite:
            advice = "Name it among the inputs to keep its rows, or pass --overwrite."
            require_replaceable(out, Reach(runs=runs_of(merged)), advice)
        merged.save(out)
    return merged
