"""Dates and times as numbers, and their parts."""

import datetime
import math
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from lmsstream.arrays import Floats
from lmsstream.table.date_text import Day

GREGORIAN = "proleptic_gregorian"
SECOND = 10**6  # in microseconds
HOUR = 3_600 * SECOND
DAY = 24 * HOUR
_OTHER_NAMES = dict.fromkeys(("standard", "gregorian", "tai", "utc"), GREGORIAN)
_OTHER_NAMES |= {"365_day": "noleap", "366_day": "all_leap"}
CALENDARS = (GREGORIAN, "julian", "noleap", "all_leap", "360_day")
_SINCE = "since 1970-01-01"
_REFORM = -141_427  # 15 October 1582, before which CF's standard calendar is Julian


class Dates(NamedTuple):
    """Each is as its own clock shows it. A time of day or a duration has no day."""

    day: Floats  # since 1970, in the calendar; NaN where there is none
    time: Floats  # microseconds into the day; NaN for a gap
    offset: Any = None  # microseconds by which each clock is ahead of UTC, if that is known
    calendar: str = GREGORIAN

    @classmethod
    def of_microseconds(
        cls, counts: Any, gaps: Any = None, offset: Any = None, calendar: str = GREGORIAN
    ) -> "Dates":
        """`counts` are whole numbers, since 1970."""
        days = counts // DAY
        day, time = days.astype(np.float64), (counts - days * DAY).astype(np.float64)
        if gaps is not None:
            day[gaps] = time[gaps] = np.nan
        return cls(day, time, offset, calendar)

    @property
    def utc_time(self) -> Floats:
        """A time without a zone counts as UTC. It may lie outside its own day."""
        return self.time if self.offset is None else self.time - self.offset

    def part(self, name: str) -> Floats:
        """Give each one's year, month, day or weekday, or NaN where it has no day."""
        is_known = ~np.isnan(self.day)
        if not is_known.any():
            return self.day
        low, high = (int(end(np.ravel(self.day))) for end in (np.fmin.reduce, np.fmax.reduce))
        days = np.where(is_known, self.day, low).astype(np.int64)
        if high - low < days.size:  # each day is worked out once
            found = _parts(np.arange(low, high + 1), name, self.calendar)[days - low]
        else:
            found = _parts(days, name, self.calendar)
        return np.where(is_known, found, np.nan)

    def distinct_texts(self) -> tuple[Any, tuple[str, ...]]:
        """Give each one's place among the distinct ones, and those as ISO text."""
        moments = np.nan_to_num(self.day) * DAY + np.nan_to_num(self.time)
        _, firsts, places = np.unique(moments, return_index=True, return_inverse=True)
        known = ~np.isnan(np.ravel(self.time))
        firsts[np.ravel(places)[known]] = np.flatnonzero(known)  # a gap stands for no other
        own = Dates(np.ravel(self.day)[firsts], np.ravel(self.time)[firsts], None, self.calendar)
        parts = (own.part(name).tolist() for name in ("year", "month", "day"))
        return places.astype(np.int32), tuple(map(_text, *parts, own.time.tolist()))


def _text(year: float, month: float, day: float, time: float) -> str:
    clock = "" if math.isnan(time) else str(datetime.timedelta(microseconds=time)).zfill(8)
    if math.isnan(year):
        return clock
    return f"{year:04.0f}-{month:02.0f}-{day:02.0f} {clock}".removesuffix(" 00:00:00")


def _parts(days: Any, name: str, calendar: str) -> Any:
    if not (calendar == GREGORIAN or (calendar == "standard" and days.min() >= _REFORM)):
        import cftime

        dates = cftime.num2date(days, f"days {_SINCE}", calendar)
        return np.array([getattr(own, "dayofwk" if name == "weekday" else name) for own in dates])
    if name == "weekday":
        return (days + 3) % 7  # 1970 began on a Thursday
    months = days.astype("M8[D]").astype("M8[M]")
    if name == "day":
        return days - months.astype("M8[D]").astype(np.int64) + 1
    count = months.astype(np.int64)
    return count // 12 + 1970 if name == "year" else count % 12 + 1


def usual_name(calendar: str) -> str:
    """CF has two names for most. Its standard one counts the days from 1970 as ours does."""
    name = calendar.lower()
    return _OTHER_NAMES.get(name, name)


def day_number(day: Day | None, calendar: str = GREGORIAN) -> float:
    """Count the days since 1970, or give NaN for a day that the calendar lacks."""
    try:
        if day is None:
            return np.nan
        if calendar == GREGORIAN:
            return float(np.datetime64("{:04}-{:02}-{:02}".format(*day), "D").astype(np.int64))
        import cftime

        return float(cftime.date2num(cftime.datetime(*day, calendar=calendar), f"days {_SINCE}"))
    except ValueError:
        return np.nan


@dataclass(frozen=True)
class CfTimes:
    """A column of numbers under the CF conventions, which is decoded when its use is known."""

    values: Floats  # NaN for a gap
    units: str  # such as "hours since 2000-01-01"
    calendar: str

    def __len__(self) -> int:
        return len(self.values)

    def __getitem__(self, rows: slice) -> "CfTimes":
        return CfTimes(self.values[rows], self.units, self.calendar)

    def texts(self) -> Any:
        """Text holds the dates of any calendar."""
        import cftime

        times, places = np.unique(self.values, return_inverse=True)
        texts = np.full(len(times), None, object)
        if (known := ~np.isnan(times)).any():
            texts[known] = list(map(str, cftime.num2date(times[known], self.units, self.calendar)))
        return texts[places]

    def dates(self) -> Dates:
        import cftime

        origin, later = cftime.num2date([0, 1], self.units, self.calendar)
        step = round((later - origin).total_seconds() * 1e6)
        start = int(cftime.date2num(origin, f"microseconds {_SINCE}"))
        gaps = ~(np.abs(self.values) < 2.0**62 / step)
        # A fraction of a day such as 1/24 is inexact, and must not fall short of its hour.
        grain = 1000 if step > 10**6 else 1
        counts = np.rint(np.where(gaps, 0, self.values) * (step // grain)).astype(np.int64)
        return Dates.of_microseconds(start + counts * grain, gaps, None, origin.calendar)
