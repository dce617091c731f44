"""SciPy's BLAS and LAPACK, reached without the GIL and held to one thread."""

import contextlib
import ctypes
import functools
from collections.abc import Iterator
from typing import Any

from scipy import LowLevelCallable
from scipy.linalg import cython_blas, cython_lapack
from threadpoolctl import ThreadpoolController

from lmsstream.forks import Lock

_capsule_name = ctypes.PYFUNCTYPE(ctypes.c_char_p, ctypes.py_object)(
    ("PyCapsule_GetName", ctypes.pythonapi)
)
_capsule_pointer = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)


def routine_address(name: str) -> int:
    module = cython_blas if name in ("dgemm", "dtrsm") else cython_lapack
    capsule = LowLevelCallable.from_cython(module, name).function
    return int(_capsule_pointer(capsule, _capsule_name(capsule)))


@functools.cache
def _libraries() -> list[Any]:
    return list(ThreadpoolController().select(user_api="blas").lib_controllers)


def _set_threads(library: Any, count: int) -> None:
    """From 3.8, threadpoolctl's public call silently ignores every thread but its first caller.

    The private name is why pyproject.toml caps its version, and a test pins what it does.
    """
    getattr(library, "_real_set_num_threads", library.set_num_threads)(count)


class _SingleThread:
    """The limit may be process-wide, so only the last caller out lifts it."""

    def __init__(self) -> None:
        self._lock = Lock()
        self._callers = 0
        self._before: list[int] = []

    @contextlib.contextmanager
    def __call__(self) -> Iterator[None]:
        with self._lock.held:
            counts = [library.get_num_threads() for library in _libraries()]
            self._before = self._before if self._callers else counts
            self._callers += 1
            for library, count in zip(_libraries(), counts, strict=True):
                if count != 1:
                    _set_threads(library, 1)
        try:
            yield
        finally:
            with self._lock.held:
                self._callers -= 1
                if not self._callers:
                    for library, count in zip(_libraries(), self._before, strict=True):
                        _set_threads(library, count)


# Threaded BLAS rounds differently for each thread count, and fights the workers for cores.
single_thread = _SingleThread()
