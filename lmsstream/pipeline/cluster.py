"""Running on Dask's distributed scheduler."""

import contextlib
import pkgutil
import time
from collections.abc import Iterator, Sequence
from concurrent.futures import CancelledError
from typing import Any

import dask
import distributed

from lmsstream.errors import RunError
from lmsstream.pipeline.executors import Executor, Task, all_delayed
from lmsstream.pipeline.memory import Budget, Workload
from lmsstream.version import __version__

_LARGE_GRAPH = "distributed.admin.large-graph-warning-threshold"
_LOST = (OSError, CancelledError, distributed.KilledWorker, distributed.client.ClosedClientError)


def _patience() -> float:
    """Give the seconds to wait for a scheduler or a worker: Dask's own setting for connections."""
    return float(dask.utils.parse_timedelta(dask.config.get("distributed.comm.timeouts.connect")))


@contextlib.contextmanager
def connected(scheduler: Any) -> Iterator[Any]:
    if isinstance(scheduler, distributed.Client):
        yield scheduler
        return
    try:
        client = distributed.Client(scheduler, set_as_default=False)
    except (OSError, ValueError) as error:
        raise RunError(f"Cannot reach a Dask scheduler at {scheduler}: {error}") from None
    with client:
        yield client


class Cluster(Executor):
    scheduling_seconds = 0.2

    def __init__(self, client: Any, workers: int | None, memory: str | int | None) -> None:
        super().__init__(workers, memory)
        self._client = client
        self._most = workers
        self._checked: set[str] = set()
        with _reported():
            self._survey()

    def limit_to(self, work: Workload) -> Budget | None:
        """A cluster's size is its owner's choice, so this refuses only what no worker can do."""
        return None if self.memory is None else Budget(work, 1, self.memory)

    def _survey(self) -> None:
        """Wait for a worker, and check the version of each new one."""
        deadline = time.monotonic() + _patience()
        while not (threads := self._client.nthreads()):
            if time.monotonic() > deadline:
                raise RunError(f"The cluster has had no worker for {_patience():g} seconds.")
            time.sleep(0.1)
        self.workers = min(sum(threads.values()), self._most or 1 << 30)
        if new := list(threads.keys() - self._checked):
            # A function of the standard library, as ours may be missing there.
            found = self._client.run(
                pkgutil.resolve_name, "lmsstream:__version__", workers=new, on_error="return"
            )
            for address, version in found.items():
                if isinstance(version, OSError):  # it has just gone
                    continue
                if version != __version__:
                    has = f"cannot import lmsstream ({version})"
                    has = f"runs lmsstream {version}" if isinstance(version, str) else has
                    raise RunError(
                        f"The worker at {address} {has}, but this is {__version__}. Install the "
                        "same version everywhere."
                    )
                self._checked.add(address)

    def compute(self, tasks: Sequence[Task]) -> list[Any]:
        if not tasks:
            return []
        with _reported():
            with dask.config.set({_LARGE_GRAPH: "1PB"}):  # the effects must travel, and do so once
                futures = self._client.compute(all_delayed(tasks))
            while not all(future.done() for future in futures):
                with contextlib.suppress(TimeoutError), self._client.as_current():
                    distributed.wait(futures, timeout=1)
                self._survey()
            self._survey()  # a worker may have joined, and worked, since the last look
            return list(self._client.gather(futures))


@contextlib.contextmanager
def _reported() -> Iterator[None]:
    try:
        yield
    except _LOST as error:
        raise RunError(f"The cluster was lost, or its workers keep dying: {error}") from error
