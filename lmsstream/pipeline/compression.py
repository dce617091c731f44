"""`compress`: one pass over the sources, to a coreset."""

import dataclasses
import logging
import os
import threading
from collections.abc import Callable, Iterator
from typing import Any

from lmsstream.coreset.compressor import Compressor
from lmsstream.coreset.node import Node
from lmsstream.coreset.provenance import Run
from lmsstream.coreset.value import Coreset
from lmsstream.errors import UsageError
from lmsstream.files import PathLike, holds_something, sweep
from lmsstream.pipeline.checkpoint import Checkpoint
from lmsstream.pipeline.inputs import Inputs
from lmsstream.pipeline.keeping import Publisher, Saver
from lmsstream.pipeline.memory import Workload, require_room_to_load
from lmsstream.pipeline.output import Output, open_output
from lmsstream.pipeline.preview import say_sketch
from lmsstream.pipeline.progress import Progress
from lmsstream.pipeline.replacing import Reach
from lmsstream.pipeline.scan import scan
from lmsstream.pipeline.scheduler import open_executor
from lmsstream.sources.listing import locations_of
from lmsstream.table.options import Options
from lmsstream.table.spec import Spec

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
    checkpoint_every: float = 30.0,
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
    and a run that is cut short resumes. Setting `stop` ends a pipe with the rows so far.
    """
    chosen = Options.of(options)
    if not checkpoint_every >= 0:
        raise UsageError("`checkpoint_every` takes a number of seconds.")
    locations = locations_of(source, allow_repeats)
    reach = Reach(locations or (), has_iterator=isinstance(source, Iterator))
    if append and out is not None and holds_something(out):
        require_room_to_load(os.path.getsize(os.path.expanduser(out)), memory)
    with (
        open_output(out, reach, append, overwrite, allow_repeats) as output,
        open_executor(workers, memory, scheduler) as executor,
    ):
        method = chosen.spec.method
        chosen = dataclasses.replace(chosen, spec=output.inherited(chosen.spec))
        inputs = Inputs.open(locations or source, chosen, stop)
        # A method that was only inherited is not recorded as asked for.
        chosen = dataclasses.replace(chosen, spec=dataclasses.replace(chosen.spec, method=method))
        output.require_compatible(inputs.spec, [source.identity for source in inputs.sources])
        work = Workload.of(inputs, inputs.leaves, len(output.base or ()))
        compressor = Compressor(inputs.spec, inputs.leaves, executor.limit_to(work))
        output.require_room(compressor.empty)
        can_resume = None not in inputs.stamps

        def publish(node: Node) -> Coreset:
            output.require_room(node)
            run = Run(inputs.identities(node.traces), node.n_read, chosen.changed())
            return output.publish(Coreset.of(node, [run]))

        keeper = Saver(checkpoint_every)
        if out is not None and inputs.live:
            keeper = Publisher(checkpoint_every, compressor, publish)
        elif out is not None and can_resume:
            keeper = Checkpoint(checkpoint_every, compressor, out, inputs, chosen)
        with keeper.rescuing():
            root = scan(inputs, compressor, executor, progress, keeper)
            inputs.require_unchanged()
            coreset = publish(root)
        if out is not None:
            sweep(out)
    if chosen.spec.method == "auto" and coreset.method == "sketch":
        say_sketch(len(coreset.columns), len(coreset.parts))
    if chosen.spec.missing == "keep" and coreset.node.incomplete is None:
        logging.getLogger("lmsstream").warning(_GIVEN_UP)
    return coreset


def compress_in_memory(
    source: Any,
    options: Options,
    narrowed: Callable[[Spec], Spec],
    workers: int | None = None,
    memory: str | int | None = None,
    scheduler: Any = None,
    progress: Progress = None,
    allow_repeats: bool = False,
) -> Coreset:
    """Make a coreset that is never saved. `narrowed` has the last word on what is read."""
    with open_executor(workers, memory, scheduler) as executor:
        inputs = Inputs.open(locations_of(source, allow_repeats) or source, options)
        inputs = dataclasses.replace(inputs, spec=narrowed(inputs.spec))
        budget = executor.limit_to(Workload.of(inputs, inputs.leaves))
        _ = inputs.stamps  # taken before the pass
        root = scan(inputs, Compressor(inputs.spec, inputs.leaves, budget), executor, progress)
        inputs.require_unchanged()
    run = Run(inputs.identities(root.traces), root.n_read, options.changed())
    return Output(None, None, allow_repeats).publish(Coreset.of(root, [run]))
