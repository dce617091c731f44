"""Which of a folder's files a coreset holds already, so that an append reads only the others.

A file whose size and time of change are as they were is not read. Every look-up is by key.
"""

import dataclasses
import logging
from collections.abc import Sequence
from typing import NamedTuple

from lmsstream.coreset.compressor import rows_per_leaf
from lmsstream.coreset.provenance import Run
from lmsstream.coreset.reducer import Reducer
from lmsstream.coreset.value import Coreset
from lmsstream.errors import DataError, plural
from lmsstream.pipeline.executors import Executor
from lmsstream.pipeline.inputs import Inputs
from lmsstream.pipeline.memory import Workload
from lmsstream.pipeline.replaying import replay_of
from lmsstream.pipeline.scan import scan
from lmsstream.sources.location import END_BYTES, Location, place_of
from lmsstream.table.identity import SourceId, Trace
from lmsstream.table.prepare import Batch
from lmsstream.table.spec import Spec


class _Held(NamedTuple):
    source: SourceId
    run: Run


def lacking(
    coreset: Coreset, files: Sequence[Location], dataset: Sequence[str], executor: Executor
) -> tuple[list[Location], Coreset]:
    """Give the files to read, and the coreset with new stamps for any that were only touched."""
    by_place, by_name = {}, {}
    for run in coreset.runs if not coreset.selected else ():
        is_alike = run.groups is None and tuple(run.options.get("dataset", ())) == tuple(dataset)
        for source in run.sources[: -1 if run.is_cut else None] if is_alike else ():
            by_place[source.place] = by_name[source.name] = _Held(source, run)
    new = []
    restamped: dict[SourceId, SourceId] = {}
    for file in files:
        here = None if file.is_pipe else by_place.get(place_of(file.path))
        # The folder may have moved, or the host have a new name, as a container does.
        held = None if file.is_pipe else here or by_name.get(file.name)
        found = held and _as_it_is(held, file, coreset, executor)
        if here and not found:
            raise DataError(
                f"{file.name} was read before, and has since grown or changed, so rows would be "
                "counted twice. Leave it out, or compress all the files again with "
                "`overwrite=True`. If its rows are all new, name it alone with "
                "`allow_repeats=True`."
            )
        if not (held and found):
            new.append(file)
        elif found != held.source:
            restamped[held.source] = found
    if passed := len(files) - len(new):
        notice = "Passed over %s that the coreset holds already."
        logging.getLogger("lmsstream").warning(notice, plural(passed, "file"))
    if not restamped:
        return new, coreset
    sources = (tuple(restamped.get(own, own) for own in run.sources) for run in coreset.runs)
    runs = map(lambda run, own: dataclasses.replace(run, sources=own), coreset.runs, sources)
    return new, dataclasses.replace(coreset, runs=tuple(runs))


def _as_it_is(held: _Held, file: Location, coreset: Coreset, executor: Executor) -> SourceId | None:
    """Give the source as it should be recorded now, or None if the file has other rows."""
    old = held.source
    if file.size is not None and file.size != old.size:
        return None
    stamp, place = file.stamp(), place_of(file.path)
    if stamp and (stamp, place) == (old.stamp, old.place):
        return old
    is_small = file.size is not None and file.size <= 2 * END_BYTES and not old.dataset
    if (is_small or not old.trace) and file.size and file.identity().digest == old.digest:
        # Those ends are all of it, or all that release 0.1 kept.
        return dataclasses.replace(old, stamp=stamp, place=place) if old.trace else old
    inputs = replay_of(coreset, held.run, [file], {"max_rows": None})
    (now,) = inputs.identities({})
    if (now.size, now.dataset) != (old.size, old.dataset):
        return None
    if old.stamp and now.stamp == old.stamp and now.key == old.key:
        return old
    if inputs.sources[0].is_ruled_out:  # it has no row that the coreset would take, then or now
        return old if not (old.trace and old.trace.checksum) else None
    keeps_incomplete = held.run.options.get("missing", "keep") == "keep" and coreset.node.incomplete
    if now.key != old.key:
        return None
    if old.trace and not _has_the_rows(inputs, old.trace, bool(keeps_incomplete), executor):
        return None
    return dataclasses.replace(now, trace=old.trace) if old.trace else old


def _has_the_rows(inputs: Inputs, old: Trace, keeps_incomplete: bool, executor: Executor) -> bool:
    """It was written again or copied, and only its rows can show that its middle is the same."""
    spec = dataclasses.replace(inputs.spec, fold_rule="interleave", missing="keep")
    executor.limit_to(Workload.of(inputs))
    found = scan(inputs, _Tracer(spec), executor)
    has_others = not keeps_incomplete or found.incomplete == old.incomplete
    return has_others and (found.n_read, found.checksum) == (old.n_read, old.checksum)


class _Tracer(Reducer[Trace]):
    empty = Trace()

    def __init__(self, spec: Spec) -> None:
        self.spec = spec
        self.leaf_rows = self.partition_rows = rows_per_leaf(spec, len(spec.columns))

    def leaf(self, batch: Batch) -> Trace:
        return batch.trace()
