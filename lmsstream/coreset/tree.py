"""The merge-and-reduce tree, kept as a binary counter."""

import functools
from dataclasses import dataclass
from typing import Generic, Protocol, Self, TypeVar


class Joinable(Protocol):
    @property
    def n_read(self) -> int: ...

    def join(self, later: Self) -> Self: ...


N = TypeVar("N", bound=Joinable)


@dataclass(frozen=True)
class Tree(Generic[N]):
    """One node for each set bit of the count of leaves, earliest rows first."""

    leaves: int = 0
    nodes: tuple[N, ...] = ()

    @property
    def n_read(self) -> int:
        return sum(node.n_read for node in self.nodes)

    def push(self, node: N, leaves: int = 1) -> "Tree[N]":
        """Add the root of `leaves` leaves, a power of two that divides the count so far.

        The result is what pushing those leaves one by one gives, so how the work was divided
        leaves no trace.
        """
        nodes = list(self.nodes)
        carry = leaves
        while self.leaves & carry:
            node = nodes.pop().join(node)
            carry = 2 * carry
        return Tree(self.leaves + leaves, (*nodes, node))

    def root(self, empty: N) -> N:
        if not self.nodes:
            return empty
        return functools.reduce(lambda later, node: node.join(later), reversed(self.nodes))
