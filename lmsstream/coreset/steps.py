"""Steps, and the node of several of them."""

import bisect
import dataclasses
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from lmsstream.coreset.node import Node
from lmsstream.frozen import Frozen


@dataclass(frozen=True, eq=False)
class Step(Frozen):
    """The rows of one step. Under a half-life, their weights are those at its end."""

    number: int
    start: int  # the position from which its node's count
    node: Node

    def join(self, later: "Step") -> "Step":
        """The later one is the same step or a newer one. Its rows may have come first."""
        earlier = dataclasses.replace(self.node, n_read=later.start - self.start)
        forgetting = earlier.spec.forgetting
        if forgetting and forgetting.half_life and later.number > self.number:
            earlier = self.seen_from(forgetting.end_of(later.number), earlier)
        return Step(later.number, self.start, earlier.join(later.node))

    def seen_from(self, now: float, node: Node) -> Node:
        """Give the node, which is this step's, the weights that it has at that time."""
        forgetting = node.spec.forgetting
        assert forgetting
        share = float(forgetting.weights(forgetting.end_of(self.number), now))
        return node.with_each_parts(lambda parts: parts.scaled(share))


class _Union(NamedTuple):
    nodes: tuple[Node, ...]
    whole: Step
    halves: tuple["_Union", ...] = ()

    def walk(self) -> Iterator["_Union"]:
        yield self
        for half in self.halves:
            yield from half.walk()


class Joiner:
    """It joins steps up a tree, and remembers the joins, as a stream's next window needs most.

    The tree depends on the steps' numbers alone. A pickled or copied one remembers nothing.
    """

    def __init__(self) -> None:
        self._older: _Union | None = None

    def __call__(self, steps: Sequence[Step]) -> Step:
        """The newest is joined last, as it changes with each chunk."""
        *older, newest = steps
        if not older:
            return newest
        union = self._older
        if union is None or union.nodes != tuple(step.node for step in older):
            known = {own.nodes: own for own in union.walk()} if union else {}
            union = self._older = _united(older, known)
        return union.whole.join(newest)

    def __reduce__(self) -> tuple[Any, ...]:
        return Joiner, ()


def _united(steps: Sequence[Step], known: Mapping[tuple[Node, ...], _Union]) -> _Union:
    nodes = tuple(step.node for step in steps)
    if len(steps) == 1:
        return _Union(nodes, steps[0])
    if nodes in known:
        return known[nodes]
    # They are cut at the roundest number in binary, where the next window will be cut too.
    first, last = steps[0].number, steps[-1].number
    shift = (first ^ last).bit_length() - 1
    middle = 0 if first < 0 <= last else last >> shift << shift
    cut = bisect.bisect_left(steps, middle, key=lambda step: step.number)
    halves = _united(steps[:cut], known), _united(steps[cut:], known)
    return _Union(nodes, halves[0].whole.join(halves[1].whole), halves)
