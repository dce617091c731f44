"""The output of a run: it is locked while the run lasts, and replaced or appended to."""

import contextlib
import dataclasses
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from lmsstream.coreset import merging
from lmsstream.coreset.node import Needs, Node, needs_of
from lmsstream.coreset.notices import Notices
from lmsstream.coreset.repeats import Ledger, require_distinct
from lmsstream.coreset.timeline import Kept, Timeline
from lmsstream.coreset.value import Coreset, load
from lmsstream.errors import DataError, UsageError
from lmsstream.files import PathLike, check_output, exclusive, holds_something
from lmsstream.pipeline import known
from lmsstream.pipeline.executors import Executor
from lmsstream.pipeline.replacing import Reach, require_replaceable
from lmsstream.sources.location import Location
from lmsstream.table.expressions.plan import Expressions
from lmsstream.table.identity import SourceId
from lmsstream.table.options import Options
from lmsstream.table.spec import Spec
from lmsstream.table.tokens import names_a_column

_NEW = "The new data"
_WAYS_ON = "Pass `append=True` to add new sources to it, or `overwrite=True` to replace it."


@contextlib.contextmanager
def open_output(
    path: PathLike | None, reach: Reach, append: bool, overwrite: bool, allow_repeats: bool
) -> Iterator["Output"]:
    """The output is opened before any source, so that a refusal takes nothing from a pipe."""
    if append and overwrite:
        raise UsageError("Give `append=True` or `overwrite=True`, not both.")
    if path is None:
        if append:
            raise UsageError("append needs out.")
        yield Output(allow_repeats)
        return
    check_output(path, [location.path for location in reach.files])
    with exclusive(path):
        base = load(path) if append and holds_something(path) else None
        if not (append or overwrite):
            require_replaceable(path, reach, _WAYS_ON)
            if holds_something(path) and any(location.is_pipe for location in reach.files):
                raise UsageError(f"{path} exists, and a pipe cannot be read again. {_WAYS_ON}")
        if base is not None:
            merging.require_steps(base, str(path))
        yield Output(allow_repeats, path, base)


def _require_not_grown(inputs: Sequence[Location], counted: Iterable[SourceId]) -> None:
    """Without a trace of its rows, a log that has grown and been renamed is known by its bytes."""
    unplaced = (old for old in counted if old.is_unplaced_file and not old.dataset)
    by_size = {(old.size, old.digest): old for old in unplaced}
    for (size, digest), old in by_size.items():
        for location in inputs:
            is_longer = size and size < (location.size or 0)
            if is_longer and location.identity(size=size).digest == digest:
                raise DataError(
                    f"{location.name} begins with the same rows as {old.name}, so rows would be "
                    "counted twice. If they are meant to count again, pass `allow_repeats=True`."
                )


@dataclasses.dataclass(frozen=True)
class Output:
    """It checks a run's coreset, and saves it if there is a path."""

    allow_repeats: bool
    path: PathLike | None = None
    base: Coreset | None = None  # that is appended to
    notices: Notices = dataclasses.field(default_factory=Notices)

    def catches_up_with(self, files: Sequence[Location]) -> bool:
        """They are those of a folder or a glob, which a shell may have expanded."""
        are_several = len(files) > 1 or any(own.was_found for own in files)
        return are_several and self.base is not None and not self.allow_repeats

    def lacking(
        self, files: Sequence[Location], options: Options, executor: Executor
    ) -> tuple[Sequence[Location], "Output"]:
        """Give the files that are to be read."""
        base = self.base
        if base is None or self.allow_repeats:
            return files, self
        if self.catches_up_with(files):
            files, base = known.lacking(base, files, options.dataset, executor)
        _require_not_grown(files, base.sources)
        if base is not self.base and self.path is not None:
            base.save(self.path)
        return files, dataclasses.replace(self, base=base)

    def inherited(self, spec: Spec) -> Spec:
        """What was settled for the earlier rows holds for the new ones."""
        if self.base is None:
            return spec
        old = self.base.node.spec
        prefixes = tuple(f"{name}=" for name in (*old.columns, *old.needed))
        na_values, keep_values = (
            tuple(own for own in tokens if not names_a_column(own) or own.startswith(prefixes))
            for tokens in (old.na_values, old.keep_values)
        )
        stored = dataclasses.replace(spec, na_values=na_values, keep_values=keep_values)
        orders = Expressions(date_orders=old.expressions.date_orders)
        stored = dataclasses.replace(stored, expressions=orders)
        parts = self.base.parts
        would_turn = spec.method_for(0, len(parts)) == "sketch"
        if spec.method == "auto" and parts.has_real_rows and (old.method == "rows" or would_turn):
            stored = dataclasses.replace(stored, method="rows")
        return stored.with_tokens(spec.na_values, spec.keep_values)

    def require_room(self, kept: Kept) -> None:
        """The memory must hold the rows together with the coreset that they are appended to."""
        node = kept.rest if isinstance(kept, Timeline) else kept
        if self.base is not None and self.base.timeline:
            node.require_room(Needs(step_bytes=self.base.timeline.nbytes))
        if self.base is not None:
            old = self.base.node
            levels = {name: {*own, *node.levels.get(name, ())} for name, own in old.levels.items()}
            node.require_room(Needs(old.spec.width(levels), len({*old.parts, *node.parts})))
            if old.incomplete:
                node.require_room(needs_of(old.incomplete.parts, old.spec.width(old.every_level)))

    def require_compatible(self, spec: Spec, sources: Sequence[SourceId]) -> None:
        """Refuse what can be refused before the rows are read."""
        if self.base is None:
            return
        merging.spec_of_both(self.base.node, Node.empty(spec), _NEW)
        merging.require_unaffected(self.base.kept, spec, _NEW)
        if not self.allow_repeats:
            ledger = Ledger(self.base.held_runs)
            for source in sources:
                ledger.require_new(source)

    def publish(self, coreset: Coreset) -> Coreset:
        if not self.allow_repeats:
            require_distinct(coreset.sources)
        if self.base is not None:
            runs = tuple(dataclasses.replace(run, appended=True) for run in coreset.runs)
            named = [(str(self.path), self.base), (_NEW, dataclasses.replace(coreset, runs=runs))]
            coreset = merging.joined(named, self.allow_repeats)
        coreset.with_rows().node.require_no_marks()
        self.notices.give(coreset.node)
        if self.path is not None:
            coreset.save(self.path)
        return coreset


def merge_into(
    out: PathLike, paths: Sequence[PathLike], overwrite: bool, **options: Any
) -> Coreset:
    """The output may be one of the inputs, so it is locked before they are read."""
    check_output(out)
    with exclusive(out):
        merged = merging.merge(paths, **options)
        if not overwrite:
            advice = "Name it among the inputs to keep its rows, or pass `overwrite=True`."
            require_replaceable(out, Reach(runs=merged.held_runs), advice)
        merged.save(out)
    return merged
