"""Steps that are taken for each group's model, where one group's failure must not stop the rest."""

from collections.abc import Callable, Mapping
from typing import TypeVar

from lmsstream.errors import DataError, NumericalError

A = TypeVar("A")
B = TypeVar("B")


class Attempts:
    """A single model, under the name "", fails as any call does."""

    def __init__(self) -> None:
        self.failures: dict[str, str] = {}  # with each one's cause

    def each(self, items: Mapping[str, A], step: Callable[[str, A], B]) -> dict[str, B]:
        done = {}
        for group, item in items.items():
            try:
                done[group] = step(group, item)
            except (DataError, NumericalError) as error:
                if not group:
                    raise
                self.failures[group] = str(error)
        return done
