"""Saving a pass's work between its waves, and when it is cut short."""

import contextlib
import functools
import logging
import time
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from lmsstream.adding import added
from lmsstream.coreset.reducer import Reducer
from lmsstream.coreset.timeline import Kept
from lmsstream.coreset.tree import N, Tree
from lmsstream.errors import LmsstreamError, NoRowsError, RowError, RunError, UsageError
from lmsstream.pipeline.scan import WAVE_SECONDS, Keeper, Wave, reduce_partition
from lmsstream.sources.protocol import Partition
from lmsstream.table.marks import Extents, GapMarkError, standing_apart
from lmsstream.table.prepare import Batch

_SECONDS = 30.0  # between saves, by default


class Saver(Keeper[N]):
    """It calls `save` every so many seconds. This one has nowhere to save."""

    def __init__(self, interval: float | None) -> None:
        interval = _SECONDS if interval is None else interval
        if not interval >= 0:
            raise UsageError("`checkpoint_every` takes a number of seconds.")
        self.seconds = min(WAVE_SECONDS, interval)
        self._interval = interval
        self._saved_at = time.monotonic()

    def begin(self, reducer: Reducer[N]) -> N | None:
        """Start a pass, or give its root if that was saved."""
        return None

    def end(self, root: N) -> None:
        self.tree = Tree()

    def keep(self, tree: Tree[N], wave: Wave) -> None:
        if wave.error:
            return  # a pass can carry on only after whole partitions
        self.tree = tree
        if time.monotonic() - self._saved_at >= self._interval:
            self._try_to_save()

    def _try_to_save(self) -> None:
        """A full disk is no reason to lose the rows in hand: there may be room later."""
        try:
            self.save()
        except RunError as error:
            logging.getLogger("lmsstream").warning("%s", error)
        self._saved_at = time.monotonic()

    @contextlib.contextmanager
    def rescuing(self) -> Iterator[None]:
        try:
            yield
        except BaseException as error:
            with contextlib.suppress(LmsstreamError):
                self.rescue(error)
            raise
        self.finish()

    def save(self) -> None:
        pass

    def rescue(self, error: BaseException) -> None:
        pass

    def finish(self) -> None:
        pass


class Publisher(Saver[Any]):
    """A pipe cannot be read again, so what is saved is the coreset of its rows up to any fault."""

    def __init__(
        self, interval: float | None, reducer: Reducer[Any], publish: Callable[[Kept], object]
    ) -> None:
        super().__init__(interval)
        self._reducer = reducer
        self._publish = publish
        self._provisional: Partition | None = None
        self._saved_size = (0, 0)
        self._published_rows = 0
        # The last tree in which no gap mark stood apart, and the partitions that followed it.
        self._unmarked: tuple[Tree[Any], Sequence[Partition]] = (self.tree, ())
        self._is_marked = False

    def end(self, root: Kept) -> None:
        """The tree stays, as the rows before a gap mark may yet have to be published."""

    def keep(self, tree: Tree[Any], wave: Wave) -> None:
        self.tree = tree
        self._provisional = None if wave.error else wave.provisional
        extents: Extents = functools.reduce(added, (node.every_extent for node in tree.nodes), {})
        was_marked = self._is_marked
        self._is_marked = any(standing_apart(extents, self._reducer.spec.keep_values))
        if not self._is_marked:
            self._unmarked = tree, [wave.provisional] if wave.provisional else []
        elif not was_marked:
            self._unmarked = self._unmarked[0], wave.partitions
        super().keep(tree, wave)

    def save(self) -> None:
        pending = [self._provisional] if self._provisional else []
        size = self.tree.leaves, sum(partition.held_bytes for partition in pending)
        if size != self._saved_size:
            fault = self._publish_with(self.tree, pending, self._reducer)
            self._saved_size = size
            if fault:
                raise fault

    def rescue(self, error: BaseException) -> None:
        try:
            self._try_to_save()
        except GapMarkError as refusal:
            error = refusal
        except LmsstreamError:
            pass
        if isinstance(error, GapMarkError):
            self._publish_with(*self._unmarked, _UntilMark(self._reducer, error.marks))

    def _publish_with(
        self, tree: Tree[Any], partitions: Sequence[Partition], reducer: Reducer[Any]
    ) -> LmsstreamError | None:
        """Publish the tree with the partitions' rows up to their first fault, and give that."""
        fault = None
        for partition in partitions:
            outcome = reduce_partition(reducer, partition, tree.n_read)
            tree = tree.push(outcome.node)
            if fault := outcome.error:
                break
        has_begun = self._published_rows or any(node.every_key for node in tree.nodes)
        if has_begun and tree.n_read > self._published_rows:
            try:
                self._publish(tree.root(reducer.empty))
            except NoRowsError as error:  # in a window, which may fill again
                logging.getLogger("lmsstream").warning("%s The output stays as it was.", error)
            self._published_rows = tree.n_read
        return fault


class _UntilMark(Reducer[N]):
    """It takes the first row that holds one of the marks for a fault."""

    def __init__(self, inner: Reducer[N], marks: Sequence[tuple[str, float]]) -> None:
        self.spec, self.empty, self.leaf_rows = inner.spec, inner.empty, inner.leaf_rows
        self._inner, self._marks = inner, marks

    def leaf(self, batch: Batch) -> N:
        columns = dict(zip(self.spec.numbers, batch.block.values.T, strict=True))
        columns |= batch.block.inputs
        masks = [columns.get(name, batch.block.weights) == mark for name, mark in self._marks]
        kept = True if batch.block.kept is None else batch.block.kept
        if (marked := np.logical_or.reduce(masks) & kept).any():
            raise RowError(int(marked.argmax()), None, "it holds a gap mark.")
        return self._inner.leaf(batch)
