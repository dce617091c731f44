"""Keeps Python's garbage collector from hanging a read of HDF5 at a URL.

h5py holds its one lock while it waits for bytes, which fsspec fetches on a thread of its own. A
collection that begins on that thread and frees any h5py object would wait for the lock for ever.
So while such a file is open, only the threads that read collect.
"""

import contextlib
import gc
import os
from collections.abc import Iterator

from lmsstream.forks import Lock

_lock = Lock()
_pauses: set[object] = set()  # empty too where the program has turned the collector off itself


@contextlib.contextmanager
def collector_paused() -> Iterator[None]:
    import asyncio

    import fsspec.asyn

    pause = object()
    with _lock.held:
        if _pauses or gc.isenabled():
            gc.disable()
            _pauses.add(pause)
    try:
        # A collection that is under way on fsspec's thread ends before h5py takes its lock.
        fsspec.asyn.sync(fsspec.asyn.get_loop(), asyncio.sleep, 0)
        yield
    finally:
        with _lock.held:
            if _pauses == {pause}:
                gc.enable()
            _pauses.discard(pause)
        if _pauses:  # the workers' pauses overlap, and may last the whole run
            gc.collect(_generation_due())


def _generation_due() -> int:
    """Choose as Python would: a full collection costs as much as reading a leaf."""
    counts, thresholds = gc.get_count(), gc.get_threshold()
    return max(age for age in range(3) if age == 0 or counts[age] > thresholds[age])


def _resume_in_child() -> None:
    """A forked child lacks the threads that would end the pauses."""
    if _pauses:
        _pauses.clear()
        gc.enable()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_resume_in_child)
