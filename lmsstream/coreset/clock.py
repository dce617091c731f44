"""Where a feed has got to, from the count of rows in each step.

The newest row alone cannot say, as its time may be wild. So a step is dropped only when a hundred
rows agree that it is past, which holds however the rows were divided among workers or chunks.
Whether the last few rows are believed is decided anew each time that a coreset is asked for.
"""

import dataclasses
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from lmsstream.arrays import Floats, Ints
from lmsstream.coreset.stretch import Stretch
from lmsstream.frozen import Frozen
from lmsstream.kernel.selection import edges_of
from lmsstream.table.forgetting import Forgetting

_WITNESSES = 100
_FEWER = 10  # rows beyond a jump count if those before it are at most so many times as many
_NEVER = -(2**62)


def _none() -> Any:
    return np.empty(0, np.int64)


class Head(NamedTuple):
    place: int  # of the newest step that is believed
    n_leading: int  # the rows in it and just before it, where those are few and have leapt ahead


@dataclass(frozen=True, eq=False)
class Clock(Frozen):
    steps: Ints = field(default_factory=_none)  # those that have rows, ascending
    counts: Ints = field(default_factory=_none)
    latest: Floats = field(default_factory=lambda: np.empty(0))  # time in each
    last_two: tuple[int, ...] = ()  # the steps of the rows that came last
    n_late: int = 0
    # Rows that were in time among these, but may be late for those before: steps, and counts.
    unjudged: Ints = field(default_factory=lambda: np.empty((2, 0), np.int64))

    @classmethod
    def of(cls, steps: Ints, counts: Ints, latest: Floats) -> "Clock":
        """The rows have come in order."""
        last_two = tuple(np.repeat(steps[-2:], np.minimum(counts[-2:], 2))[-2:].tolist())
        return cls(steps, counts, latest, last_two, 0, np.array([steps, counts]))

    def in_order_of(self, arrived: Ints, forgetting: Forgetting) -> "Clock":
        """Count the late ones, where its rows have `arrived` with these steps."""
        own = dataclasses.replace(self, last_two=tuple(arrived[-2:].tolist()))
        if self.steps[-1] - self.steps[0] < forgetting.n_steps:
            return own
        beside = np.maximum(np.r_[_NEVER, arrived[:-1]], np.r_[arrived[1:], _NEVER])
        is_wild = (arrived - beside >= forgetting.jump) | (arrived > self._reached(forgetting))
        reached = np.maximum.accumulate(np.where(is_wild, _NEVER, arrived))
        late = arrived[arrived <= reached - forgetting.n_steps]
        steps, counts = np.unique(late, return_counts=True)
        unjudged = self.unjudged.copy()
        unjudged[1, np.searchsorted(self.steps, steps)] -= counts
        return dataclasses.replace(own, n_late=len(late), unjudged=unjudged[:, unjudged[1] > 0])

    def after(self, earlier: "Clock", forgetting: Forgetting) -> "Clock":
        """Count the rows that came too late for the earlier ones."""
        if not (len(earlier.steps) and self.unjudged.size):
            return self
        is_late = self.unjudged[0] <= earlier._reached(forgetting) - forgetting.n_steps
        n_late = self.n_late + int(self.unjudged[1, is_late].sum())
        return dataclasses.replace(self, n_late=n_late, unjudged=self.unjudged[:, ~is_late])

    def judged(self) -> "Clock":
        return dataclasses.replace(self, unjudged=self.unjudged[:, :0].copy())

    def join(self, later: "Clock", forgetting: Forgetting) -> "Clock":
        later = later.after(self, forgetting)
        steps, places = np.unique(np.concatenate([self.steps, later.steps]), return_inverse=True)
        counts, latest = np.zeros(len(steps), np.int64), np.full(len(steps), -np.inf)
        np.add.at(counts, places, np.concatenate([self.counts, later.counts]))
        np.maximum.at(latest, places, np.concatenate([self.latest, later.latest]))
        last_two = (*self.last_two, *later.last_two)[-2:]
        unjudged = np.hstack([self.unjudged, later.unjudged])
        both = Clock(steps, counts, latest, last_two, self.n_late + later.n_late, unjudged)
        return both.since(both.oldest_needed(forgetting))

    def since(self, step: int) -> "Clock":
        first = int(np.searchsorted(self.steps, step))
        kept: Any = {
            name: vars(self)[name][first:].copy() for name in ("steps", "counts", "latest")
        }
        return dataclasses.replace(self, **kept) if first else self

    def oldest_needed(self, forgetting: Forgetting) -> int:
        """No later row can bring a step before this one back."""
        if not len(self.steps):
            return _NEVER
        return int(self.steps[self._sure(forgetting)]) - forgetting.n_steps + 1

    def _sure(self, forgetting: Forgetting) -> int:
        """Give the place of the newest step that is beyond doubt, or else of the oldest."""
        newer = np.cumsum(self.counts[::-1][:_WITNESSES])
        doubted = np.searchsorted(newer, _WITNESSES) if forgetting.time else 0
        return max(len(self.steps) - 1 - int(doubted), 0)

    def _reached(self, forgetting: Forgetting) -> int:
        """Give the step by which later rows are judged. One row alone makes no other late."""
        head = self._head(forgetting, ()).place
        is_near = self.steps[: head + 1] > self.steps[head] - forgetting.jump
        is_backed = self.counts[: head + 1][is_near].sum() > 1
        return int(self.steps[head]) if is_backed else _NEVER

    def _head(self, forgetting: Forgetting, last_two: tuple[int, ...]) -> Head:
        """Rows beyond a jump count if they are not much fewer, or if the feed has stayed there."""
        head = sure = self._sure(forgetting)
        if head == len(self.steps) - 1:
            return Head(head, 0)
        jump, totals = forgetting.jump, edges_of(self.counts)
        starts = np.searchsorted(self.steps, self.steps - jump, "right")
        steps, near = self.steps.tolist(), (totals[1:] - totals[starts]).tolist()
        left = None  # the head from which it last leapt
        for place in range(sure + 1, len(steps)):
            gap = steps[place] - steps[head]
            has_stayed = len(last_two) == 2 and all(abs(k - steps[place]) < jump for k in last_two)
            is_backed = _FEWER * (near[place] - 1) >= near[head] - 1
            if gap < jump or is_backed or (has_stayed and near[place] > 1):
                left = head if gap >= max(jump // 2, 2) else left
                head = place
        leading = 0 if left is None else int(totals[head + 1] - totals[left + 1])
        return Head(head, leading if left is not None and _FEWER * leading < near[left] else 0)

    def stretch(self, forgetting: Forgetting) -> Stretch:
        place, n_leading = self._head(forgetting, self.last_two)
        last, n_ahead = int(self.steps[place]), int(self.counts[place + 1 :].sum())
        ends = last - forgetting.n_steps + 1, last, float(self.latest[place])
        return Stretch(*ends, n_late=self.n_late, n_ahead=n_ahead, n_leading=n_leading)
