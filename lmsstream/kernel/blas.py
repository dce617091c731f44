"""SciPy's BLAS and LAPACK, reached without the GIL and held to one thread."""

import contextlib
import ctypes
import functools
import sys
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from threadpoolctl import ThreadpoolController

from lmsstream.forks import Lock

_capsule_name = ctypes.PYFUNCTYPE(ctypes.c_char_p, ctypes.py_object)(
    ("PyCapsule_GetName", ctypes.pythonapi)
)
_capsule_pointer = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)


def routine_address(name: str) -> int:
    """SciPy is slow to import, so it waits until now. Enter `single_thread` after this call."""
    from scipy import LowLevelCallable
    from scipy.linalg import cython_blas, cython_lapack

    module = cython_blas if name in ("dsyrk", "dtrmm") else cython_lapack
    capsule = LowLevelCallable.from_cython(module, name).function
    return int(_capsule_pointer(capsule, _capsule_name(capsule)))


@functools.cache
def routine(name: str) -> Callable[..., None]:
    """Give a function of the routine's plain arguments. ctypes lets go of the GIL."""
    address = routine_address(name)

    def call(*arguments: Any) -> None:
        function = ctypes.CFUNCTYPE(None, *[ctypes.c_void_p] * len(arguments))(address)
        function(*map(_by_reference, arguments))

    return call


def _by_reference(value: Any) -> Any:
    if isinstance(value, np.ndarray):
        return value.ctypes
    if isinstance(value, str):
        return value.encode()
    return ctypes.byref(ctypes.c_double(value) if isinstance(value, float) else ctypes.c_int(value))


def _libraries() -> list[Any]:
    """SciPy may bring a BLAS of its own, so the search is repeated once it is loaded."""
    return _search(hasattr(sys.modules.get("scipy.linalg"), "cython_lapack"))


@functools.cache
def _search(has_scipy: bool) -> list[Any]:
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
        self._before: dict[str, int] = {}

    @contextlib.contextmanager
    def __call__(self) -> Iterator[None]:
        with self._lock.held:
            self._callers += 1
            for library in _libraries():
                count = library.get_num_threads()
                self._before.setdefault(library.filepath, count)
                if count != 1:
                    _set_threads(library, 1)
        try:
            yield
        finally:
            with self._lock.held:
                self._callers -= 1
                if not self._callers:
                    for library in _libraries():
                        if library.filepath in self._before:
                            _set_threads(library, self._before.pop(library.filepath))


# Threaded BLAS rounds differently for each thread count, and fights the workers for cores.
single_thread = _SingleThread()
