"""`compress`: one pass over the sources."""

import contextlib
import dataclasses
import functools
import logging
import os
import threading
import time
from collections.abc import Callable, Iterator
from typing import Any

from lmsstream.coreset.accumulator import Accumulator
from lmsstream.coreset.provenance import Run
from lmsstream.coreset.recipe import Recipe
from lmsstream.coreset.summary import Summary
from lmsstream.coreset.tree import Tree
from lmsstream.coreset.value import Coreset
from lmsstream.errors import DataError, LmsstreamError, RunError, UsageError
from lmsstream.files import PathLike, holds_something, sweep
from lmsstream.pipeline.before_marks import BeforeMarks
from lmsstream.pipeline.checkpoint import Checkpoint, path_beside
from lmsstream.pipeline.executors import Executor, open_executor
from lmsstream.pipeline.inputs import Inputs
from lmsstream.pipeline.memory import require_room_to_load
from lmsstream.pipeline.output import Output, open_output
from lmsstream.pipeline.plan import Plan, choose_recipe, say_sketch
from lmsstream.pipeline.replacing import Reach
from lmsstream.pipeline.waves import WAVE_SECONDS, Outcome, Wave, Waves
from lmsstream.sources.listing import locations_of
from lmsstream.sources.protocol import Partition
from lmsstream.table.marks import GapMarkError
from lmsstream.table.options import Options

Progress = Callable[[int, float], None]  # rows read, and their share of the input (0 if unknown)
_log = logging.getLogger("lmsstream")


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
    progress: Progress | None = None,
    stop: threading.Event | None = None,
    **options: Any,
) -> Coreset:
    """The coreset of a table, in one pass and bounded memory.

    `source` is a path, glob, folder or URL, or a list of them; an array, a frame or `(X, y)`; a
    Dask collection; or an iterable of chunks. The keyword arguments carry the names of the
    command's flags. With `out`, the result is saved there, and a run that is cut short resumes.
    Setting `stop` ends a pipe with the rows that have arrived.
    """
    chosen = Options.of(options)
    if not checkpoint_every >= 0:
        raise UsageError("--checkpoint-every takes a number of seconds.")
    locations = locations_of(source, allow_repeats)
    reach = Reach(locations or (), has_iterator=isinstance(source, Iterator))
    if append and out is not None and holds_something(out):
        require_room_to_load(os.path.getsize(os.path.expanduser(out)), memory)
    with (
        open_output(out, reach, append, overwrite, allow_repeats) as output,
        open_executor(workers, memory, scheduler) as executor,
    ):
        chosen = output.inherited(chosen)
        inputs = Inputs.open(locations or source, chosen, stop)
        recipe = choose_recipe(inputs, chosen)
        plan = Plan.of(inputs, recipe, 0 if output.base is None else len(output.base))
        output.require_compatible(recipe, [source.identity for source in inputs.sources])
        recipe = dataclasses.replace(recipe, room=executor.fit(plan.growth))
        if output.base is not None:
            recipe.require_room(len(output.base.columns), len(output.base.parts))
        if chosen.fold_rule == "blocks":
            recipe = dataclasses.replace(recipe, total_rows=count_rows(inputs, recipe, executor))
        coreset = _Pass(inputs, recipe, chosen, output, checkpoint_every).run(executor, progress)
    if chosen.method == "auto" and coreset.method == "sketch":
        say_sketch()
    return coreset


def count_rows(inputs: Inputs, recipe: Recipe, executor: Executor) -> int:
    inputs.require_repeatable("Folds in blocks need the rows counted first")
    if inputs.is_counted:
        return sum(source.n_rows or 0 for source in inputs.sources)
    waves = Waves(executor, functools.partial(summarise_partition, recipe), positions=False)
    return waves.count(inputs.partitions(recipe.leaf_rows))


def summarise_partition(recipe: Recipe, partition: Partition, start: int) -> Outcome[Summary]:
    accumulator, fault = Accumulator(recipe, start, partition.is_opening), None
    try:
        partition.feed(
            lambda chunk, done: accumulator.add(chunk, done + len(chunk) == partition.n_rows)
        )
    except DataError as error:
        fault = error
    summary = accumulator.summary()
    traces = {partition.source: summary.traces[0]} if summary.traces else {}
    fractions = {partition.source: summary.fractions[0]}
    return Outcome(dataclasses.replace(summary, traces=traces, fractions=fractions), fault)


class _Pass:
    """The waves of one run. Between them it saves a checkpoint, or for a pipe the result."""

    def __init__(
        self, inputs: Inputs, recipe: Recipe, options: Options, output: Output, interval: float
    ) -> None:
        self._options, self._output, self._interval = options, output, interval
        self._inputs, self._recipe, self._stamps = inputs, recipe, inputs.stamps()
        self._checkpoint, self._published = None, 0
        if (
            output.path is not None
            and None not in self._stamps
            and (path := path_beside(output.path))
        ):
            keys = [source.identity.key for source in inputs.sources]
            read_with = dataclasses.replace(options, keep_values=()).changed()
            self._checkpoint = Checkpoint(path, recipe, [keys, self._stamps, read_with])
        self._unmarked = BeforeMarks(recipe) if inputs.live else None
        self._wave = Wave(self._checkpoint.load() if self._checkpoint else Tree(), 0.0)
        self._saved_at, self._saved_size = time.monotonic(), (self._wave.tree.leaves, 0)

    def run(self, executor: Executor, progress: Progress | None) -> Coreset:
        try:
            self._fold(executor, progress)
            self._require_unchanged()
            coreset = self._publish(self._wave.tree)
        except BaseException as error:
            self._rescue(error)
            raise
        if self._checkpoint:
            self._checkpoint.remove()
        if self._output.path is not None:
            sweep(self._output.path)
        return coreset

    def _fold(self, executor: Executor, progress: Progress | None) -> None:
        leaf = functools.partial(summarise_partition, self._recipe)
        waves = Waves(
            executor, leaf, self._recipe.positional_folds, min(WAVE_SECONDS, self._interval)
        )
        for wave in waves.fold(self._inputs.partitions(self._recipe.leaf_rows), self._wave.tree):
            if not wave.error or self._inputs.live:  # only whole partitions can be resumed after
                self._wave = wave
            if self._unmarked:
                self._unmarked.note(wave)
            if wave.error:
                raise wave.error
            if progress:
                progress(wave.tree.n_read, wave.share)
            if time.monotonic() - self._saved_at >= self._interval:
                self._save()

    def _publish(self, tree: Tree[Summary]) -> Coreset:
        summary = tree.root(Summary(self._recipe))
        if base := self._output.base:
            levels = {
                name: {*found, *summary.levels.get(name, ())}
                for name, found in base.summary.levels.items()
            }
            self._recipe.require_room(
                self._recipe.width(levels), len({*base.parts, *summary.parts})
            )
        identities = tuple(
            dataclasses.replace(source.identity, trace=summary.traces.get(number))
            if source.identity.place
            else source.identity
            for number, source in enumerate(self._inputs.sources)
        )
        run = Run(identities, summary.n_read, self._options.changed())
        coreset = self._output.publish(Coreset.of(summary, [run]))
        self._published = tree.n_read
        return coreset

    def _require_unchanged(self) -> None:
        for source, before, after in zip(
            self._inputs.sources, self._stamps, self._inputs.stamps(), strict=True
        ):
            if before != after:
                raise DataError(
                    f"{source.name} changed while it was being read. Run again when it is at rest."
                )

    def _save(self) -> None:
        """A full disk is no reason to lose the rows in hand: there may be room later."""
        tree, pending = self._wave.tree, self._wave.provisional
        size = (tree.leaves, pending.held_bytes if pending else 0)
        if size == self._saved_size or self._output.path is None:
            return
        fault = None
        if pending and not self._wave.error:
            outcome = summarise_partition(self._recipe, pending, tree.n_read)
            tree, fault = tree.push(outcome.node), outcome.error
        try:
            if self._checkpoint:
                self._checkpoint.save(tree)
            elif self._inputs.live:
                self._publish_if_longer(tree)
        except RunError as error:
            _log.warning("%s", error)
        self._saved_at, self._saved_size = time.monotonic(), size
        if fault:
            raise fault

    def _publish_if_longer(self, tree: Tree[Summary]) -> None:
        if tree.n_read > self._published and any(node.parts for node in tree.nodes):
            self._publish(tree)

    def _rescue(self, error: BaseException) -> None:
        """Bad data in a file must be mended, which makes a checkpoint useless."""
        if self._inputs.live or not isinstance(error, DataError):
            with contextlib.suppress(LmsstreamError):
                try:
                    self._save()
                except GapMarkError as refusal:
                    error = refusal
        if self._unmarked and self._output.path is not None and isinstance(error, GapMarkError):
            with contextlib.suppress(LmsstreamError):
                self._publish_if_longer(self._unmarked.rows_before(error.marks))
