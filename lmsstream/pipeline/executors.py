"""Where tasks run: on this machine's threads, or on a Dask cluster."""

import contextlib
import sys
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from lmsstream.errors import UsageError
from lmsstream.pipeline.memory import (
    Workload,
    core_count,
    default_budget,
    parse_size,
    workers_that_fit,
)


@dataclass(frozen=True)
class Task:
    """`function(*needs)`, where each need is a task, a Dask `Delayed` or None."""

    function: Callable[..., Any]
    needs: Sequence[Any] = ()

    def run(self) -> Any:
        return self.function(
            *(need.run() if isinstance(need, Task) else need for need in self.needs)
        )

    @property
    def is_self_contained(self) -> bool:
        return all(
            need is None or (isinstance(need, Task) and need.is_self_contained)
            for need in self.needs
        )

    def add_to(self, graph: dict[str, Any]) -> str:
        needs = [need and need.add_to(graph) for need in self.needs]
        graph[key := f"task-{len(graph):06}"] = (_Sealed(self.function), *needs)
        return key

    def delayed(self) -> Any:
        import dask

        needs = (need.delayed() if isinstance(need, Task) else need for need in self.needs)
        return dask.delayed(_Sealed(self.function), name="lmsstream", traverse=False)(*needs)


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
            raise UsageError("--workers must be at least 1.")
        self.workers = workers or core_count()
        self.budget = None if memory is None else parse_size(memory)

    def fit(self, work: Workload) -> None:
        """Use no more workers than the memory allows."""
        self.budget = default_budget() if self.budget is None else self.budget
        self.workers = workers_that_fit(work, self.workers, self.budget)

    def run(self, tasks: Sequence[Task]) -> list[Any]:
        alone = len(tasks) == 1 and all(need is None for need in tasks[0].needs)
        contained = all(task.is_self_contained for task in tasks)
        if contained and (self.workers == 1 or alone):
            return [task.run() for task in tasks]
        import dask.threaded

        if not contained:
            return list(
                dask.compute(
                    *(task.delayed() for task in tasks),
                    scheduler="threads",
                    num_workers=self.workers,
                )
            )
        graph: dict[str, Any] = {}  # by hand, as `dask.compute` would import `distributed`
        keys = [task.add_to(graph) for task in tasks]
        return list(dask.threaded.get(graph, keys, num_workers=self.workers))


@contextlib.contextmanager
def open_executor(
    workers: int | None, memory: str | int | None, scheduler: Any
) -> Iterator[Executor]:
    client = scheduler or _active_client()
    if client is None:
        yield Executor(workers, memory)
        return

    from lmsstream.pipeline.cluster import Cluster, connected

    with connected(client) as own:
        yield Cluster(own, workers, memory)


def _active_client() -> Any:
    if "distributed" in sys.modules:
        with contextlib.suppress(ValueError):
            return sys.modules["distributed"].default_client()
    return None
