"""Calling the compiled kernels, without the GIL.

Numba takes half a second to import, so it is needed only to compile. Each kernel's machine code is
kept in a cache, from which LLVM's linker loads it in a few milliseconds.
"""

import contextlib
import ctypes
import functools
import hashlib
import logging
import os
import subprocess
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from lmsstream.errors import LmsstreamError, RunError
from lmsstream.files import replacing
from lmsstream.forks import Lock

INT, FLOAT = ctypes.c_int64, ctypes.c_double
INTS, FLOATS = (np.ctypeslib.ndpointer(kind, flags=("C", "A")) for kind in (np.int64, np.float64))
ROWS = (FLOATS, INT, INT, INTS, INT, FLOATS, INT)  # as `Selection.for_kernel` gives them

FEW_ROWS = 2048  # NumPy copies or sorts so many sooner than machine code is loaded

_KINDS = {INT: "int64", FLOAT: "float64", INTS: "CPointer(int64)", FLOATS: "CPointer(float64)"}
_FOLDER = Path(__file__).parent
KERNELS: list["Kernel"] = []
_loading = Lock()


class Processor(NamedTuple):
    name: str
    features: str
    lanes: int  # numbers in one vector


@functools.cache
def processor() -> Processor:
    """It is this machine's, unless Numba's settings name another."""
    from llvmlite import binding

    name = os.environ.get("NUMBA_CPU_NAME", binding.get_host_cpu_name())
    features = os.environ.get("NUMBA_CPU_FEATURES")
    if features is None:
        features = "" if name == "generic" else binding.get_host_cpu_features().flatten()
    lanes = os.environ.get("LMSSTREAM_LANES", 8 if "+avx512f" in features else 4)  # for the tests
    return Processor(name, features, int(lanes))


def target_machine() -> Any:
    from llvmlite import binding

    binding.initialize_native_target()
    binding.initialize_native_asmprinter()
    target = binding.Target.from_triple(binding.get_process_triple())
    return target.create_target_machine(processor().name, processor().features, opt=3, jit=True)


class Kernel:
    """The function `module.function` of `kernel.compiled`, which returns a whole number."""

    def __init__(self, name: str, *arguments: Any) -> None:
        self.name = name
        self._arguments = arguments
        self._kinds = [_KINDS[argument] for argument in arguments]
        self._function: Any = None
        KERNELS.append(self)

    def __call__(self, *arguments: Any) -> int:
        if self._function is None:
            self.load()
        return int(self._function(*arguments))

    def load(self) -> None:
        from llvmlite import binding

        with _loading.held:
            if self._function is None:
                code = binding.ObjectFileRef.from_data(self._cached() or self._compiled())
                engine = binding.create_mcjit_compiler(binding.parse_assembly(""), target_machine())
                engine.add_object_file(code)
                engine.finalize_object()
                address = engine.get_function_address("entry")
                engine.detach()  # the code must outlive any thread that is in it at exit
                self._function = ctypes.CFUNCTYPE(INT, *self._arguments)(address)

    def _paths(self) -> Iterator[Path]:
        shared = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")
        chosen = os.environ.get("NUMBA_CACHE_DIR")
        for folder in (chosen or _FOLDER / "__pycache__", Path(shared, "lmsstream")):
            yield Path(folder, f"{self.name}-{_version(*self._kinds)}.bin")

    def _cached(self) -> bytes | None:
        """A damaged file would crash the process, so each begins with its digest."""
        for path in self._paths():
            with contextlib.suppress(OSError):
                stored = path.read_bytes()
                if hashlib.sha256(stored[32:]).digest() == stored[:32]:
                    return stored[32:]
            if os.access(path.parent, os.W_OK | os.X_OK):
                break  # it would have been written here
        return None

    def _compiled(self) -> bytes:
        code = _compile(self.name, self._kinds)
        for path in self._paths():
            with contextlib.suppress(OSError, LmsstreamError):  # then each process compiles
                path.parent.mkdir(parents=True, exist_ok=True)
                with replacing(path) as file:
                    file.write(hashlib.sha256(code).digest() + code)
                break
        return code


def _compile(name: str, kinds: Sequence[str]) -> bytes:
    """A process of its own gives its memory back, and leaves the caller's Numba as it was set."""
    _give_notice()
    paths = [path for path in sys.path if isinstance(path, str) and os.path.isabs(path)]
    home = [] if str(_FOLDER.parents[1]) in paths else [str(_FOLDER.parents[1])]
    settings = {key: value for key, value in os.environ.items() if not key.startswith("NUMBA_")}
    settings["PYTHONPATH"] = os.pathsep.join([*home, *paths])
    settings["NUMBA_CPU_NAME"], settings["NUMBA_CPU_FEATURES"], _ = processor()
    settings["NUMBA_OPT"] = "0"
    command = [sys.executable, "-P", "-m", "lmsstream.kernel.compiled", name, *kinds]
    try:
        # In its own session it is spared the Ctrl-C that ends a pipe, whose rows still need it.
        pipes: dict[str, Any] = {"input": b"", "capture_output": True, "start_new_session": True}
        printed = subprocess.run(command, env=settings, check=True, **pipes).stdout
        return bytes.fromhex(printed.split()[-1].decode())
    except (OSError, subprocess.CalledProcessError) as error:
        said = (getattr(error, "stderr", None) or b"").decode(errors="replace").strip() or str(
            error
        )
        raise RunError(
            f"The kernels could not be compiled: {said.splitlines()[-1].rstrip('.')}. If this "
            "program cannot start Python, first run: python -m lmsstream.kernel.precompile"
        ) from error


@functools.cache
def _version(*kinds: str) -> str:
    """Give a digest of all that the machine code depends on."""
    import llvmlite
    from llvmlite import binding

    facts = repr((kinds, processor(), binding.get_process_triple(), llvmlite.__version__)).encode()
    paths = sorted(_FOLDER.glob("compiled/*.py"))
    paths += [_FOLDER / name for name in ("arena.py", "layouts.py", "native.py")]
    return hashlib.sha256(b"".join([facts, *map(Path.read_bytes, paths)])).hexdigest()[:16]


@functools.cache
def _give_notice() -> None:
    notice = "Compiling the kernels that this needs, once for this machine."
    logging.getLogger("lmsstream").warning(notice)
