"""Importing or running this compiles every kernel into Numba's cache, ahead of the first table."""

from lmsstream.kernel import booster, recombination, survey

__all__ = ["booster", "recombination", "survey"]
