"""The column that `time` names, as one number for each row, in the units of the spans."""

import time

import numpy as np

from lmsstream.arrays import Floats, Mask
from lmsstream.errors import refuse_rows
from lmsstream.table.dates import DAY, SECOND, Dates

# Counts since 1970 in seconds, milli-, micro- and nanoseconds: the least and the greatest that are
# taken for each, and its length in microseconds. The ranges leave out 20240131 and 202401311830.
_UNIX = ((1e8, 1e10, SECOND), (3e11, 1e13, 1e3), (3e14, 1e16, 1.0), (3e17, 1e19, 1e-3))
_MOST_STEPS = 2.0**52  # from zero, for a step's number to be exact
_OWN_UNITS = "Give the spans as plain numbers in the column's own units, such as `window=3600`."


def of_dates(dates: Dates, name: str, rows: Mask | None) -> Floats:
    """Give the instants in microseconds since 1970."""
    lacks_day = np.isnan(dates.day) & ~np.isnan(dates.time)
    cause = (
        "this is a time without a day. For a day and a time in two columns, pass "
        "`derive='when=days(DAY) + days(TIME)'`, and spans as plain numbers of days."
    )
    refuse_rows(lacks_day, name, cause, rows)
    return dates.day * DAY + dates.utc_time


def are_days(numbers: Floats) -> bool:
    """Say whether they are written as 20240131."""
    return bool(((numbers >= 1e7) & (numbers < 1e8)).sum() * 2 > np.isfinite(numbers).sum())


def of_unix_times(numbers: Floats, name: str, rows: Mask | None) -> Floats:
    """Give microseconds. Each number's size shows its unit, and a few wild ones are seconds."""
    low, high = np.fmin.reduce(numbers), np.fmax.reduce(numbers)
    if low > time.time() and _are_hours(numbers):
        cause = "these may be seconds since 1970, or hours written as 2024013118. Write dates."
        refuse_rows(np.isfinite(numbers), name, cause, rows)
    for least, greatest, length in _UNIX:
        if least <= low and high < greatest:
            return np.rint(numbers * length)
    ranges = [(least <= numbers) & (numbers < greatest) for least, greatest, _ in _UNIX]
    is_known = np.logical_or.reduce(ranges)
    is_other = ~is_known & ~np.isnan(numbers) & (True if rows is None else rows)
    if is_other.sum() > is_known.sum():
        cause = f"{numbers[is_other][0]:g} is no date, and no time since 1970 in a known unit."
        refuse_rows(is_other, name, f"{cause} {_OWN_UNITS}")
    with np.errstate(over="ignore"):
        return np.rint(numbers * np.select(ranges, [length for *_, length in _UNIX], SECOND))


def _are_hours(numbers: Floats) -> bool:
    own = numbers[~np.isnan(numbers)]
    month, day, hour = own // 10**4 % 100, own // 100 % 100, own % 100
    is_day = (own < 3e9) & (month >= 1) & (month <= 12) & (day >= 1) & (day <= 31)
    return bool((is_day & (hour <= 24) & (own % 1 == 0)).all())


def require_countable(times: Floats, step: float, name: str) -> None:
    most = _MOST_STEPS * step
    if not -most < times.min() <= times.max() < most:
        cause = "this time is too many steps from zero. If it marks a gap, pass it to `na_values`."
        refuse_rows(np.abs(times) > most, name, cause)
