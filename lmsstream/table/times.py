"""The column that `time` names, as one number for each row, in the units of the spans."""

import time
from typing import Any, NamedTuple

import numpy as np

from lmsstream.arrays import Floats, Mask
from lmsstream.errors import DataError, refuse_rows
from lmsstream.table.date_text import Day
from lmsstream.table.dates import DAY, SECOND, Dates, day_number
from lmsstream.table.spec import Spec

# Counts since 1970 in seconds, milli-, micro- and nanoseconds: the least and the greatest that are
# taken for each, and its length in microseconds. The ranges leave out 20240131 and 202401311830.
_UNIX = ((1e8, 1e10, SECOND), (3e11, 1e13, 1e3), (3e14, 1e16, 1.0), (3e17, 1e19, 1e-3))
_MOST_STEPS = 2.0**52  # from zero, for a step's number to be exact


class Times(NamedTuple):
    values: Floats  # NaN for a gap, and for a row that is left out
    is_whole: bool  # it is known to have no NaN, which spares each later step a look

    def of_rows(self, rows: Any) -> "Times":
        return Times(self.values[rows], self.is_whole)

    @property
    def gaps(self) -> Mask | None:
        return None if self.is_whole or not np.isnan(self.values.min()) else np.isnan(self.values)


def of_dates(dates: Dates, name: str, rows: Mask | None) -> Floats:
    """Give the instants in microseconds since 1970."""
    lacks_day = np.isnan(dates.day) & ~np.isnan(dates.time)
    cause = (
        "this is a time without a day. For a day and a time in two columns, pass "
        "`derive='when=86400 * days(DAY) + 86400 * days(TIME)'` and `time='when'`."
    )
    refuse_rows(lacks_day, name, cause, rows)
    return dates.day * DAY + dates.utc_time


def of_numbers(numbers: Floats) -> Floats:
    """Give microseconds. Each number's size shows its unit, and one that shows none is seconds."""
    low, high = np.fmin.reduce(numbers), np.fmax.reduce(numbers)
    for least, greatest, length in _UNIX:
        if least <= low and high < greatest:
            return np.rint(numbers * length)
    ranges = [(least <= numbers) & (numbers < greatest) for least, greatest, _ in _UNIX]
    with np.errstate(over="ignore"):
        times = np.rint(numbers * np.select(ranges, [length for *_, length in _UNIX], SECOND))
    may_be_day = (numbers >= 1e7) & (numbers < 3e7)
    written, places = np.unique(numbers[may_be_day], return_inverse=True)
    days = np.array([_day_of(own) for own in written.tolist()])[places]
    times[may_be_day] = np.where(np.isnan(days), times[may_be_day], days * DAY)
    return times


def _day_of(number: float) -> float:
    """Count the days from 1970 to one that is written as 20240131, or give NaN."""
    year, rest = divmod(int(number), 10_000)
    is_day = not number % 1 and 1000 <= year < 3000
    return day_number(Day(year, *divmod(rest, 100))) if is_day else np.nan


def require_unix_time(latest: float, spec: Spec) -> None:
    """A few wild numbers do no harm, so they are judged by the time that the rows have come to."""
    if not (spec.time_is_number and spec.forgetting and spec.forgetting.is_duration):
        return
    seconds = latest / SECOND
    may_be_hour = seconds > time.time() and seconds % 100 <= 24 and _day_of(seconds // 100) >= 0
    is_day = not latest % DAY and 1e8 < abs(seconds) < 3e10
    if not is_day and (may_be_hour or not _UNIX[0][0] <= seconds < _UNIX[0][1]):
        raise DataError(
            f"Column {spec.time!r} has come to {seconds:.15g}, which is no date, and no sure time "
            "since 1970. Write dates; or give the spans as plain numbers, in the column's own unit."
        )


def checked(times: Floats, step: float, name: str) -> Times:
    most = _MOST_STEPS * step
    if -most < times.min() <= times.max() < most:
        return Times(times, is_whole=True)
    cause = "this time is too many steps from zero. If it marks a gap, pass it to `na_values`."
    refuse_rows(np.abs(times) > most, name, cause)
    return Times(times, is_whole=False)
