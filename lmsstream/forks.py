"""Locks that stay usable in a forked child, which lacks the thread that may have held one."""

import os
import threading
import weakref
from typing import Any

_locks: "weakref.WeakSet[Lock]" = weakref.WeakSet()


class Lock:
    """Use `with lock.held:`. A pickled or copied one is a new, free lock."""

    def __init__(self) -> None:
        self.held = threading.Lock()
        _locks.add(self)

    def __reduce__(self) -> tuple[Any, ...]:
        return Lock, ()


def _renew() -> None:
    for lock in list(_locks):
        lock.held = threading.Lock()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_renew)
