"""Running this compiles every kernel into the cache, ahead of the first table."""

import importlib
import pkgutil

import lmsstream.kernel
from lmsstream.kernel import native

for module in pkgutil.iter_modules(lmsstream.kernel.__path__):
    if module.name != "precompile":
        importlib.import_module(f"lmsstream.kernel.{module.name}")
for kernel in native.KERNELS:
    kernel.load()
