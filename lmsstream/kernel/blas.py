"""SciPy's BLAS and LAPACK, reached without the GIL and held to one thread."""

import contextlib
import ctypes
import functools
import threading
from collections.abc import Iterator
from typing import Any

from scipy.linalg import cython_blas, cython_lapack
from threadpoolctl import ThreadpoolController

_capsule_name = ctypes.PYFUNCTYPE(ctypes.c_char_p, ctypes.py_object)(
    ("PyCapsule_GetName", ctypes.pythonapi)
)
_capsule_pointer = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)


def routine_address(name: str) -> int:
    capsule = (cython_blas.__pyx_capi__ | cython_lapack.__pyx_capi__)[name]
    return int(_capsule_pointer(capsule, _capsule_name(capsule)))


@functools.cache
def _controller() -> Any:
    return ThreadpoolController().select(user_api="blas")


class _SingleThread:
    """The limit is process-wide, so the first caller in sets it and the last one out lifts it."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._callers = 0
        self._limit: Any = None

    @contextlib.contextmanager
    def __call__(self) -> Iterator[None]:
        with self._lock:
            if not self._callers:
                self._limit = _controller().limit(limits=1)
            self._callers += 1
        try:
            yield
        finally:
            with self._lock:
                self._callers -= 1
                if not self._callers:
                    self._limit.restore_original_limits()


# Threaded BLAS rounds differently for each thread count, and fights the workers for cores.
single_thread = _SingleThread()
