"""A run of several passes, which share their workers, their progress and one checkpoint."""

import contextlib
from collections.abc import Iterator
from typing import Any

from lmsstream.coreset.reducer import Reducer
from lmsstream.coreset.tree import N
from lmsstream.pipeline.executors import Executor
from lmsstream.pipeline.inputs import Inputs
from lmsstream.pipeline.keeping import Saver
from lmsstream.pipeline.memory import Budget, Workload
from lmsstream.pipeline.progress import Progress, Report, showing
from lmsstream.pipeline.scan import say_if_cut, scan


class Passes:
    def __init__(self, executor: Executor, report: Report | None, keeper: Saver[Any]) -> None:
        self._executor, self._report, self._keeper = executor, report, keeper
        self.count = 0

    def limit_to(self, work: Workload) -> Budget | None:
        """Hold the memory of the next pass."""
        return self._executor.limit_to(work)

    def run(self, inputs: Inputs, reducer: Reducer[N]) -> N:
        """A pass that a checkpoint holds whole is not made again."""
        _ = inputs.stamps  # taken before the first pass
        root = self._keeper.begin(reducer)
        if root is None:
            root = scan(inputs, reducer, self._executor, self._report, self._keeper)
            inputs.require_unchanged()
        self._keeper.end(root)
        if not self.count:
            say_if_cut(inputs, root.n_read)
        self.count += 1
        return root


@contextlib.contextmanager
def open_passes(executor: Executor, progress: Progress, keeper: Saver[Any]) -> Iterator[Passes]:
    """If the run is cut short, the keeper saves what it can."""
    with keeper.rescuing(), showing(progress) as report:
        yield Passes(executor, report, keeper)
