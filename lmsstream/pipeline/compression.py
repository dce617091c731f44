"""`compress`: one pass over the sources, to a coreset."""

import dataclasses
import logging
import os
import threading
from collections.abc import Iterator
from typing import Any

from lmsstream.coreset.absorbed import Effects
from lmsstream.coreset.forgetter import reducer_for
from lmsstream.coreset.provenance import Run
from lmsstream.coreset.reducer import Reducer
from lmsstream.coreset.timeline import Kept
from lmsstream.coreset.value import Coreset, load
from lmsstream.errors import NoRowsError, NotExactError
from lmsstream.files import PathLike, holds_something, sweep
from lmsstream.pipeline.absorption import absorb
from lmsstream.pipeline.checkpoint import keeper_for
from lmsstream.pipeline.executors import Executor
from lmsstream.pipeline.inputs import Inputs
from lmsstream.pipeline.keeping import Publisher
from lmsstream.pipeline.memory import Workload, require_room_to_load
from lmsstream.pipeline.output import Output, open_output
from lmsstream.pipeline.passes import open_passes
from lmsstream.pipeline.preview import say_sketch
from lmsstream.pipeline.progress import Progress
from lmsstream.pipeline.replacing import Reach
from lmsstream.pipeline.scheduler import open_executor
from lmsstream.sources.listing import locations_of
from lmsstream.table.modelling import asks_for_effects
from lmsstream.table.options import Options

_GIVEN_UP = (
    "The incomplete rows are dropped: they have too many patterns of gaps, or the earlier ones "
    "were not kept. A model on fewer columns needs `fit SOURCE`, or `complete_cases=True`."
)


def compress(
    source: Any,
    out: PathLike | None = None,
    *,
    workers: int | None = None,
    memory: str | int | None = None,
    scheduler: Any = None,
    checkpoint_every: float | None = None,
    append: bool = False,
    overwrite: bool = False,
    allow_repeats: bool = False,
    progress: Progress = None,
    stop: threading.Event | None = None,
    **options: Any,
) -> Coreset:
    """Make the coreset of a table, in one pass and bounded memory.

    `source` is a path, glob, folder or URL, or a list of them; an array, a frame or `(X, y)`; a
    Dask collection, an xarray Dataset or anything that gives Arrow; or an iterable of chunks. The
    keyword arguments carry the names of the command's flags. With `out`, the result is saved there,
    and a run that is cut short resumes. Setting `stop` ends a pipe with the rows so far. With
    `append`, only those files of a folder or a glob are read that `out` lacks.
    """
    chosen = Options.of(options)
    if append and asks_for_effects(chosen.spec):
        raise NotExactError(
            "`append` cannot go with absorbed effects: they depend on all the rows, and more rows "
            "would change every one that is kept. Compress all the sources in one run."
        )
    goes_on = append and out is not None and holds_something(out)
    try:
        locations = locations_of(source, allow_repeats)
    except NoRowsError as error:  # an inbox that has been emptied
        if not (goes_on and out):
            raise
        return _as_it_was(load(out), out, error)
    reach = Reach(locations or (), has_iterator=isinstance(source, Iterator))
    if goes_on and out:
        require_room_to_load(os.path.getsize(os.path.expanduser(out)), memory)
    with (
        open_output(out, reach, append, overwrite, allow_repeats) as output,
        open_executor(workers, memory, scheduler) as executor,
    ):
        catches_up = output.catches_up_with(locations or ())
        files, output = output.lacking(locations or (), chosen, executor)
        try:
            if catches_up and not files:
                raise NoRowsError("There is no new file.")
            inherited = dataclasses.replace(chosen, spec=output.inherited(chosen.spec))
            inputs = _opened(list(files) or source, inherited, output, stop)
        except NoRowsError as error:
            if not (catches_up and output.base is not None):
                raise
            return _as_it_was(output.base, out, error)
        # A method that was only inherited is not recorded as asked for.
        spec = dataclasses.replace(inherited.spec, method=chosen.spec.method)
        recorded = dataclasses.replace(inherited, spec=spec)
        coreset = _compressed(inputs, recorded, output, executor, progress, checkpoint_every)
        if out is not None:
            sweep(out)
    if chosen.spec.method == "auto" and coreset.method == "sketch":
        say_sketch(len(coreset.columns), len(coreset.parts))
    if inputs.spec.missing == "keep" and coreset.node.incomplete is None:
        logging.getLogger("lmsstream").warning(_GIVEN_UP)
    return coreset


def _as_it_was(coreset: Coreset, out: PathLike | None, why: NoRowsError) -> Coreset:
    logging.getLogger("lmsstream").warning("%s %s is as it was.", why, out)
    return coreset


def _opened(source: Any, options: Options, output: Output, stop: threading.Event | None) -> Inputs:
    numbers = () if output.base is None else output.base.node.spec.read_as_numbers
    inputs = Inputs.open(source, options, stop, numbers)
    output.require_compatible(inputs.spec, [source.identity for source in inputs.sources])
    return inputs


def _compressed(
    inputs: Inputs,
    options: Options,
    output: Output,
    executor: Executor,
    progress: Progress,
    checkpoint_every: float | None,
) -> Coreset:
    earlier = None if output.base is None else output.base.timeline
    work = Workload.of(inputs, inputs.leaves, len(output.base or ()))
    reducer: Reducer[Any] = reducer_for(
        inputs.spec, inputs.leaves, executor.limit_to(work), earlier
    )
    output.require_room(reducer.empty)

    def publish(kept: Kept, effects: Effects | None = None) -> Coreset:
        output.require_room(kept)
        return output.publish(coreset_of(kept, inputs, options, effects))

    keeper = keeper_for(output.path, checkpoint_every, [inputs], earlier and earlier.n_read)
    if output.path is not None and inputs.live:
        keeper = Publisher(checkpoint_every, reducer, publish)
    with open_passes(executor, progress, keeper) as passes:
        if inputs.spec.absorb:
            return publish(*absorb(inputs, passes))
        return publish(passes.run(inputs, reducer))


def coreset_of(kept: Kept, inputs: Inputs, options: Options, effects: Effects | None) -> Coreset:
    run = Run(inputs.identities(kept.traces), kept.n_read, options.changed())
    return Coreset.of(kept, [run], effects)
