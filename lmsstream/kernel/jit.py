"""How kernels are compiled: once for all widths, cached on disk, and free of the GIL.

Entry points take arrays and arenas, and hand raw pointers to the inner functions, which keeps them
quick to run and quick to compile.
"""

import contextlib
import logging
import zlib
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numba
from numba import types
from numba.core import event
from numba.extending import register_jitable

Pointer = Any  # a raw pointer; it exists only in compiled code

MATRIX_IN = types.Array(types.float64, 2, "C", readonly=True)
FLOATS_IN = types.Array(types.float64, 1, "C", readonly=True)
INTS_IN = types.Array(types.int64, 1, "C", readonly=True)
MATRIX, FLOATS, INTS = types.float64[:, ::1], types.float64[::1], types.int64[::1]
FLOAT, FLAG = types.float64, types.boolean

_OPTIONS: dict[str, Any] = {"nogil": True, "error_model": "numpy", "no_cfunc_wrapper": True}
# Numba's cache watches only an entry point's own file, not the files that it calls into.
_SOURCES = zlib.crc32(b"".join(p.read_bytes() for p in sorted(Path(__file__).parent.glob("*.py"))))


@contextlib.contextmanager
def _always_compiled() -> Iterator[None]:
    """`NUMBA_DISABLE_JIT` is meant for the user's own code: pointers cannot run as Python."""
    disabled = numba.config.DISABLE_JIT
    numba.config.DISABLE_JIT = 0
    try:
        yield
    finally:
        numba.config.DISABLE_JIT = disabled


def inner(function: Callable[..., Any]) -> Any:
    """Let compiled functions call this one. It is compiled once, whatever constants they pass."""
    return register_jitable(**_OPTIONS)(function)


@_always_compiled()
def inlined(function: Callable[..., Any]) -> Any:
    """Compile a large function into its one caller, so that it is optimised only once."""
    return numba.njit(inline="always", **_OPTIONS)(function)


def entry(*argument_types: Any) -> Callable[[Callable[..., Any]], Any]:
    """Compile a function that Python calls, or load it from the cache."""

    @_always_compiled()
    def build(function: Callable[..., Any]) -> Any:
        function.__qualname__ += f"_{_SOURCES:08x}"
        try:
            dispatcher: Any = numba.njit(cache=True, **_OPTIONS)(function)
        except RuntimeError:  # no writable folder: compile in each process
            dispatcher = numba.njit(**_OPTIONS)(function)
        with event.install_listener("numba:compile", _Notice()), contextlib.suppress(OSError):
            dispatcher.compile(argument_types)  # a full disk loses the cached copy alone
        dispatcher.disable_compile()
        return dispatcher

    return build


class _Notice(event.Listener):
    is_given = False

    def on_start(self, event: Any) -> None:
        if not _Notice.is_given:
            _Notice.is_given = True
            notice = "Compiling the kernels for this machine; this is done once."
            logging.getLogger("lmsstream").warning(notice)

    def on_end(self, event: Any) -> None:
        pass
