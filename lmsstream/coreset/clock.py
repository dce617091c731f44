"""Where a feed has got to, from the count of rows in each step and the order of the last ones.

The newest row alone cannot say, as its time may be wild. So a step is past only when a hundred rows
bear that out: rows that lie together in time, or that came one after another. The step that they
vouch for is the *anchor*, which never goes back. Whether the few rows beyond it are believed is
decided anew each time that a coreset is asked for.
"""

import dataclasses
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from lmsstream.arrays import Floats, Ints, Mask
from lmsstream.coreset.stretch import Stretch
from lmsstream.frozen import Frozen
from lmsstream.kernel.selection import edges_of
from lmsstream.table.forgetting import Forgetting

WITNESSES = 100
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
    arrivals: Ints = field(default_factory=_none)  # the steps of the rows that came last
    anchor: int = _NEVER
    n_late: int = 0
    n_given_up: int = 0  # rows beyond the anchor, in steps that were too many to hold
    # Rows that were in time among these, but may be late for those before: steps, and counts.
    unjudged: Ints = field(default_factory=lambda: np.empty((2, 0), np.int64))

    @classmethod
    def of(cls, steps: Ints, counts: Ints, latest: Floats) -> "Clock":
        """The rows have come in order."""
        last = slice(-WITNESSES, None)
        arrivals = np.repeat(steps[last], np.minimum(counts[last], WITNESSES))[last].copy()
        return cls(steps, counts, latest, arrivals, unjudged=np.array([steps, counts]))

    def in_order_of(self, arrived: Ints, forgetting: Forgetting) -> "Clock":
        """Count the late ones, where its rows have `arrived` with these steps."""
        own = dataclasses.replace(self, arrivals=arrived[-WITNESSES:].copy())
        if self.steps[-1] - self.steps[0] < forgetting.n_steps:
            return own
        beside = np.maximum(np.r_[_NEVER, arrived[:-1]], np.r_[arrived[1:], _NEVER])
        is_wild = arrived - beside >= forgetting.jump
        is_wild |= arrived > own.pruned(forgetting)._reached(forgetting)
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
        if self.unjudged[0].min() > earlier.steps[-1] - forgetting.n_steps:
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
        return Clock(
            steps,
            counts,
            latest,
            np.concatenate([self.arrivals, later.arrivals])[-WITNESSES:],
            max(self.anchor, later.anchor),
            self.n_late + later.n_late,
            self.n_given_up + later.n_given_up,
            np.hstack([self.unjudged, later.unjudged]),
        ).pruned(forgetting)

    def pruned(self, forgetting: Forgetting) -> "Clock":
        """Move the anchor on. Keep its window, the steps just beyond, and the newest of all.

        Those between are wild times, or rows of a shuffled table whose newest are yet to be seen.
        """
        if not len(self.steps):
            return self
        steps, anchor = self.steps, max(self.anchor, self._vouched_for(forgetting))
        is_kept = steps > anchor - forgetting.n_steps
        first = int(np.searchsorted(steps, anchor, "right")) + 2 * WITNESSES
        first = 0 if anchor == _NEVER else first
        end = 0
        if first < len(steps):
            newer = np.searchsorted(np.cumsum(self.counts[::-1][:WITNESSES]), WITNESSES)
            newest = steps[max(len(steps) - 1 - int(newer), 0)]
            end = int(np.searchsorted(steps, newest - forgetting.n_steps, "right"))
        is_kept[first:end] = False
        given_up = self.n_given_up + (int(self.counts[first:end].sum()) if first else 0)
        return dataclasses.replace(self.only(is_kept), anchor=anchor, n_given_up=given_up)

    def only(self, is_kept: Mask) -> "Clock":
        if is_kept.all():
            return self
        kept: Any = {name: vars(self)[name][is_kept] for name in ("steps", "counts", "latest")}
        return dataclasses.replace(self, **kept)

    def _vouched_for(self, forgetting: Forgetting) -> int:
        """Rows lie together if no jump parts them. Those of one step may share one wrong time."""
        steps = self.steps
        if forgetting.time is None:
            return int(steps[-1])
        found = int(self.arrivals.min()) if len(self.arrivals) == WITNESSES else _NEVER
        jumps = np.flatnonzero(np.diff(steps) >= forgetting.jump) + 1
        runs, totals = np.concatenate([[0], jumps, [len(steps)]]), edges_of(self.counts)
        ends = runs[1:][(np.diff(runs) > 1) & (np.diff(totals[runs]) >= WITNESSES)]
        if not len(ends):
            return found
        place = np.searchsorted(totals, totals[ends[-1]] - WITNESSES, "right") - 1
        return max(found, int(steps[place]))

    @property
    def anchored_at(self) -> float | None:
        """Give a time that a hundred rows vouch for."""
        place = np.searchsorted(self.steps, self.anchor)
        return None if self.anchor == _NEVER or place == len(self.steps) else self.latest[place]

    def _reached(self, forgetting: Forgetting) -> int:
        """Give the step by which later rows are judged. One row alone makes no other late."""
        head = self._head(forgetting, is_final=False).place
        is_near = self.steps[: head + 1] > self.steps[head] - forgetting.jump
        is_backed = self.counts[: head + 1][is_near].sum() > 1
        return int(self.steps[head]) if is_backed else _NEVER

    def _head(self, forgetting: Forgetting, is_final: bool) -> Head:
        """Rows beyond a jump count if they are not much fewer, or if the feed has stayed there."""
        head = min(int(np.searchsorted(self.steps, self.anchor)), len(self.steps) - 1)
        if head == len(self.steps) - 1:
            return Head(head, 0)
        jump, totals = forgetting.jump, edges_of(self.counts)
        starts = np.searchsorted(self.steps, self.steps - jump, "right")
        steps, near = self.steps.tolist(), (totals[1:] - totals[starts]).tolist()

        def is_believed(place: int) -> bool:
            is_there = np.abs(self.arrivals - steps[place]) < jump
            if is_final and len(is_there) > 1 and is_there[-2:].all():
                return True
            here = self.arrivals[np.abs(self.arrivals - steps[head]) < jump]
            backing = totals[place + 1] - totals[head + 1]
            if 2 * len(here) > len(self.arrivals) and here[0] <= here[-1]:
                # The feed goes on here, so scattered times are wild, and so is one that recurs.
                backing = near[place] if starts[place] < place else 0
            return bool(_FEWER * (backing - 1) >= near[head] - 1)

        left = None  # the head from which it last leapt
        for place in range(head + 1, len(steps)):
            gap = steps[place] - steps[head]
            if gap < jump or is_believed(place):
                left = head if gap >= max(jump // 2, 2) else left
                head = place
        leading = 0 if left is None else int(totals[head + 1] - totals[left + 1])
        return Head(head, leading if left is not None and _FEWER * leading < near[left] else 0)

    def stretch(self, forgetting: Forgetting) -> Stretch:
        place, n_leading = self._head(forgetting, is_final=True)
        last, n_ahead = int(self.steps[place]), int(self.counts[place + 1 :].sum())
        if len(self.steps) - place > WITNESSES:  # else it has come past those that it gave up
            n_ahead += self.n_given_up
        ends = last - forgetting.n_steps + 1, last, float(self.latest[place])
        return Stretch(*ends, n_late=self.n_late, n_ahead=n_ahead, n_leading=n_leading)
