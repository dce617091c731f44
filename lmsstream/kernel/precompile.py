"""Running this compiles every kernel into the cache, ahead of the first table."""

from lmsstream.kernel import booster, factors, interleaving, native, recombination, survey

__all__ = ["booster", "factors", "interleaving", "recombination", "survey"]

for kernel in native.KERNELS:
    kernel.load()
