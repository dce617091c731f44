"""Tasks, and the executors that compute them on this machine."""

import contextlib
import functools
import gc
import uuid
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import Any

from lmsstream.errors import UsageError
from lmsstream.pipeline.memory import Budget, CrowdedError, Workload, core_count, limit_of


@dataclass(frozen=True)
class Task:
    """`function(*needs)`, where each need is a task, a Dask `Delayed` or None.

    A `shared` value goes before the needs. It may be large, so it travels once for all the tasks.
    """

    function: Callable[..., Any]
    needs: Sequence[Any] = ()
    shared: Any = None

    @property
    def _local(self) -> Callable[..., Any]:
        return (
            self.function if self.shared is None else functools.partial(self.function, self.shared)
        )

    def compute(self) -> Any:
        """Compute it in this thread. A `Delayed` is left for its partition to compute."""
        needs = [need.compute() if isinstance(need, Task) else None for need in self.needs]
        return self._local(*needs)

    @property
    def is_self_contained(self) -> bool:
        needs = [need for need in self.needs if need is not None]
        return all(isinstance(need, Task) and need.is_self_contained for need in needs)

    def add_to(self, graph: dict[str, Any]) -> str:
        needs = [need and need.add_to(graph) for need in self.needs]
        graph[key := f"task-{len(graph):06}"] = (_Sealed(self._local), *needs)
        return key

    def delayed(self, sent: dict[int, Any]) -> Any:
        """`sent` gathers the graph's shared values, by their ids."""
        needs = [need.delayed(sent) if isinstance(need, Task) else need for need in self.needs]
        if self.shared is None:
            return _delayed(self.function, needs)
        if id(self.shared) not in sent:
            sent[id(self.shared)] = _delayed(functools.partial(_same, self.shared), [])
        return _delayed(self.function, [sent[id(self.shared)], *needs])


def _same(value: Any) -> Any:
    return value


def _delayed(function: Callable[..., Any], needs: Sequence[Any]) -> Any:
    import dask

    # Under Dask's `delayed_pure` setting, tasks of one name would be taken for one task.
    name = f"lmsstream-{uuid.uuid4().hex}"
    return dask.delayed(_Sealed(function), name, traverse=False)(*needs, pure=False)


def all_delayed(tasks: Sequence[Task]) -> list[Any]:
    sent: dict[int, Any] = {}
    return [task.delayed(sent) for task in tasks]


class _Sealed:
    """Dask neither looks inside this nor hashes the rows that it may hold."""

    __name__ = "lmsstream"

    def __init__(self, function: Callable[..., Any]) -> None:
        self._function = function

    def __call__(self, *needs: Any) -> Any:
        return self._function(*needs)


class Executor:
    """Dask's threads, which run side by side because the kernels and readers let go of the GIL."""

    scheduling_seconds = 0.0  # for each worker's share of a wave, which must outlast it

    def __init__(self, workers: int | None, memory: str | int | None) -> None:
        if workers is not None and workers < 1:
            raise UsageError("`workers` must be at least 1.")
        self.workers = self._offered = workers or core_count()
        self.memory = None if memory is None else limit_of(memory)
        self._budget: Budget | None = None

    def limit_to(self, work: Workload) -> Budget | None:
        """Use no more workers than the memory allows, now and as the budget is told of growth."""
        self._budget = Budget(work, self._offered, limit_of(self.memory))
        self.workers = self._budget.workers
        return self._budget

    def compute(self, tasks: Sequence[Task]) -> list[Any]:
        """Tasks that outgrow the memory of so many workers are computed again on fewer."""
        budget = self._budget
        while budget:
            self.workers = budget.running = budget.workers
            try:
                with contextlib.suppress(CrowdedError):
                    return self._compute(tasks)
            finally:
                budget.running = 0
            gc.collect()  # the exception's frames hold what those tasks had made
        return self._compute(tasks)

    def _compute(self, tasks: Sequence[Task]) -> list[Any]:
        alone = len(tasks) <= 1 and all(need is None for task in tasks for need in task.needs)
        contained = all(task.is_self_contained for task in tasks)
        if contained and (self.workers == 1 or alone):
            return [task.compute() for task in tasks]
        import dask.threaded

        # Dask keeps its own pool between calls, and a forked child would lack its threads.
        pool = ThreadPoolExecutor(self.workers)
        is_interrupted = False
        try:
            if not contained:
                return list(dask.compute(*all_delayed(tasks), scheduler="threads", pool=pool))
            graph: dict[str, Any] = {}  # by hand, as `dask.compute` would import `distributed`
            keys = [task.add_to(graph) for task in tasks]
            return list(dask.threaded.get(graph, keys, pool=pool))
        except KeyboardInterrupt:
            is_interrupted = True
            raise
        finally:
            pool.shutdown(wait=not is_interrupted, cancel_futures=True)


class InOrder(Executor):
    """It computes one task after another, in the caller's thread."""

    def __init__(self) -> None:
        super().__init__(workers=1, memory=None)

    def compute(self, tasks: Sequence[Task]) -> list[Any]:
        return [task.compute() for task in tasks]
