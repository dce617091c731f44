"""Steps, and the node of several of them."""

import itertools
import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from lmsstream.coreset.node import Node
from lmsstream.frozen import Frozen


@dataclass(frozen=True, eq=False)
class Step(Frozen):
    """The rows of one step. Under a half-life, their weights are those at its end."""

    number: int
    start: int  # the position from which its node's count
    node: Node

    @classmethod
    def joined(cls, steps: Sequence["Step"]) -> "Step":
        """Take their rows for those of the last one, which is the newest."""
        if len(steps) == 1:
            return steps[0]
        last, forgetting = steps[-1].number, steps[-1].node.spec.forgetting
        assert forgetting
        nodes = [own.seen_from(forgetting.end_of(last)) for own in steps]
        first = steps[0].start
        return cls(last, first, Node.joined(nodes, [own.start - first for own in steps]))

    def seen_from(self, now: float) -> Node:
        """Give its node the weights that it has at that time."""
        forgetting = self.node.spec.forgetting
        if not (forgetting and forgetting.half_life):
            return self.node
        return self.node.scaled(forgetting.share(now - forgetting.end_of(self.number)))


class Joiner:
    """It joins steps in bands, and remembers those, as a stream's next window has most of them.

    The bands depend on the steps' numbers alone. A pickled or copied one remembers nothing.
    """

    def __init__(self) -> None:
        self._known: dict[tuple[Node, ...], Step] = {}

    def __call__(self, steps: Sequence[Step], n_steps: int) -> Step:
        """The newest is joined last, as it changes with each chunk."""
        earlier, known = self._known, {}

        def joined(some: Sequence[Step]) -> Step:
            key = tuple(own.node for own in some)
            known[key] = earlier.get(key) or Step.joined(some)
            return known[key]

        size = math.isqrt(n_steps) + 1
        bands = itertools.groupby(steps[:-1], lambda own: own.number // size)
        older = [joined([joined(list(own)) for _, own in bands])] if len(steps) > 1 else []
        self._known = known
        return Step.joined([*older, steps[-1]])

    def __reduce__(self) -> tuple[Any, ...]:
        return Joiner, ()
