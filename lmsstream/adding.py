"""Sums that are kept under names."""

from collections.abc import Mapping
from typing import Protocol, Self, TypeVar


class _Adds(Protocol):
    def __add__(self, other: Self, /) -> Self: ...


Key = TypeVar("Key")
Sum = TypeVar("Sum", bound=_Adds)


def added(first: Mapping[Key, Sum], second: Mapping[Key, Sum]) -> dict[Key, Sum]:
    both = {name: first[name] + second[name] for name in first if name in second}
    return {**first, **second, **both}
