"""How a coreset forgets: by a window, a half-life or both, in rows or by a column of times.

Either way the rows are kept by *step*, and the oldest steps are dropped. Step k has the times from
k·step up to (k + 1)·step, where a row's time is its position unless a column gives it.
"""

import functools
import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from lmsstream.arrays import Floats, Ints
from lmsstream.errors import UsageError, keyword
from lmsstream.table.limits import MAX_STEPS
from lmsstream.table.spans import Span, round_lengths, times_in

SPANS = ("window", "step", "half_life")
_DEFAULT_STEPS = 24  # at least, so that a day goes by hours
_SHORT_JUMP = 8  # steps; rows that are fewer ahead may only be early
# These are in half-lives.
_FADING_STEP = 4
_FADING_JUMP = 8
QUIET = 256  # a group without a row for so long leaves
HORIZON = QUIET + 64  # so the oldest rows that a group has are nothing beside its newest


@dataclass(frozen=True)
class Forgetting:
    """Lengths are in rows, in the time column's own units, or for durations in microseconds."""

    time: str | None
    is_duration: bool
    window: float | None
    step: float
    half_life: float | None

    @classmethod
    def of(cls, time: str | None, **given: str | None) -> "Forgetting | None":
        """The keywords are the `SPANS`."""
        spans = {name: Span.of(name, text) for name, text in given.items() if text is not None}
        if "step" in spans and "window" not in spans:
            raise UsageError("`step` needs `window`.")
        if not spans:
            if time is not None:
                raise UsageError("`time` needs `window` or `half_life`.")
            return None
        _require_one_kind(spans, time)
        is_duration = next(iter(spans.values())).is_duration
        window, step, half_life = (spans[name].length if name in spans else None for name in SPANS)
        if window and half_life and window > QUIET * half_life:
            raise UsageError("Rows fade long before they would leave that `window`. Leave it out.")
        is_whole = time is None or is_duration
        step = step or _default_step(window, half_life, is_duration, is_whole)
        found = cls(time, is_duration, window, step, half_life)
        if not 1 <= found.n_steps <= MAX_STEPS:
            raise UsageError(f"`window` must be from 1 to {MAX_STEPS:,} times `step`.")
        return found

    def require_whole_steps(self) -> None:
        if self.window and not times_in(self.window, self.step).is_integer():
            window, step = (keyword(name, self.stated()[name]) for name in ("window", "step"))
            raise UsageError(f"{window} is not a whole number of times {step}.")

    def stated(self) -> dict[str, str]:
        """Give the options as a file and a report have them."""
        lengths = {name: getattr(self, name) for name in (SPANS if self.window else SPANS[2:])}
        spans = {name: str(Span(own, self.is_duration)) for name, own in lengths.items() if own}
        return ({"time": self.time} if self.time else {}) | spans

    @functools.cached_property
    def n_steps(self) -> int:
        """So many are kept: the newest, and those before it."""
        return int(times_in(self.window, self.step)) if self.window else self.steps_in(HORIZON)

    @functools.cached_property
    def jump(self) -> int:
        """A row that is so many steps ahead of all others would leave little of them."""
        half = min(max(self.n_steps // 2, _SHORT_JUMP), self.n_steps)
        faded = self.steps_in(_FADING_JUMP) - 1 if self.half_life else half
        return max(min(half, faded), 2)

    def steps_in(self, half_lives: int) -> int:
        """Count the steps that are sure to hold the last so many half-lives."""
        return math.ceil(half_lives * (self.half_life or 0) / self.step) + 1

    def steps_of(self, times: Any) -> Ints:
        ratios = times / self.step
        if not self.step.is_integer():  # 0.3 / 0.1 falls short of 3
            ratios += np.abs(ratios) * 2.0**-51
        return np.floor(ratios, out=ratios).astype(np.int64)

    def end_of(self, step: int) -> float:
        return (step + 1) * self.step

    def weights(self, times: Any, now: float) -> Floats:
        halvings = times - now
        halvings /= self.half_life
        return np.exp2(halvings, out=halvings)

    def share(self, age: float) -> float:
        return float(self.weights(np.zeros(1), age)[0])


def _require_one_kind(spans: dict[str, Span], time: str | None) -> None:
    for name, span in spans.items():
        said = keyword(name, str(span))
        if time is None and span.is_duration:
            raise UsageError(f"{said} is a duration, so name the column of times in `time`.")
        if time is None and (span.length < 1 or (span.length % 1 and name != "half_life")):
            raise UsageError(f"{said} is no count of rows. For times, name their column in `time`.")
    if len({span.is_duration for span in spans.values()}) > 1:
        raise UsageError("Give every span a unit, such as 90s or 6h, or give none of them one.")


def _default_step(
    window: float | None, half_life: float | None, is_duration: bool, is_whole: bool
) -> float:
    """Take the longest round one that is short enough, and if it can be, divides the window."""
    longest = _FADING_STEP * half_life if half_life else math.inf
    if window is None:
        return float(math.floor(longest)) if is_whole else longest
    longest = min(longest, window / _DEFAULT_STEPS)
    short = [own for own in round_lengths(is_duration) if own <= longest]
    short = [own for own in short if own >= 1 or not is_whole] or [1.0 if is_whole else longest]
    counts = {own: times_in(window, own) for own in short}
    even = (own for own, count in counts.items() if count.is_integer() and count <= MAX_STEPS)
    return next(even, short[0])
