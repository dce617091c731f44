"""The choice between this machine's threads and a Dask cluster."""

import contextlib
import os
import sys
from collections.abc import Iterator
from typing import Any

from lmsstream.pipeline.executors import Executor


@contextlib.contextmanager
def open_executor(
    workers: int | None, memory: str | int | None, scheduler: Any
) -> Iterator[Executor]:
    client = scheduler or _active_client()
    if not scheduler and any(client is inherited for inherited in _inherited):
        client = None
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


_inherited: list[Any] = []  # a parent's client has no thread to serve it in a forked child
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=lambda: _inherited.append(_active_client()))
