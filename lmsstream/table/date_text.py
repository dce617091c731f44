"""A day or a time of day, as text writes it."""

import functools
import re
from collections.abc import Iterable
from typing import NamedTuple

ORDERS = ("dmy", "mdy", "ymd")
CLOCK = "hms"  # `18.30.00` has the shape of a date
Orders = frozenset[str]

_NAMES = "january february march april may june july august september october november december"
_MONTHS = {
    name[:length]: number
    for number, name in enumerate(_NAMES.split(), 1)
    for length in range(3, len(name) + 1)
}
_DAY = (
    r"(?:\d{1,4}[-/.]\d{1,2}[-/.]\d{1,4}|\d{4}-\d\d|\d{8}"
    r"|\d{1,4}[-/ ]?[A-Za-z]{3,9}[-/ ]?\d{1,4}|[A-Za-z]{3,9}\.? \d{1,2},? \d{4})"
)
# Python's `re` and Arrow's RE2 both read this.
HALVES = rf"^\s*(?:[A-Za-z]{{3,9}}, )?(?P<day>{_DAY}?)[T ,_]*(?P<time>.*?)\s*$"
_UNORDERED = re.compile(r"(\d\d?)([-/.])(\d\d?)\2(\d\d|\d{4})")
_UNORDERED_START = re.compile(rf"(?<![-/.\d]){_UNORDERED.pattern}(?!\d)")
_TIME = re.compile(
    r":?(?P<hour>\d\d?)(?:[:.]?(?P<minute>\d\d)(?:[:.]?(?P<second>\d\d)(?:[.,](?P<part>\d+))?)?)?"
    r" ?(?P<half>[AaPp])?(?(half)[Mm]) ?(?:Z|UTC|GMT)?"
    r"(?:(?P<sign>[-+])(?P<hours>\d\d):?(?P<minutes>\d\d)?)?"
)
_FIRST_SHORT_YEAR = 1969  # as strptime reads a year of two digits


class Day(NamedTuple):
    year: int
    month: int
    day: int


class Time(NamedTuple):
    microseconds: int
    offset: int | None  # of the clock from UTC, in microseconds, if the text gives one


class AmbiguousError(ValueError):
    """The text can be read as more than one day."""


def halves(text: str) -> tuple[str, str]:
    """Give the text's day and its time. Either may be empty."""
    found = re.match(HALVES, text)
    return (found["day"], found["time"]) if found else ("", text)


def _readings(text: str) -> dict[str, Day] | None:
    """Read a day such as `3/4/2020` in each order that it allows. None is for any other shape."""
    found = _UNORDERED.fullmatch(text)
    if not found:
        return None
    first, mark, second, third = found.groups()
    days = {
        "dmy": Day(_year(third), int(second), int(first)),
        "mdy": Day(_year(third), int(first), int(second)),
    }
    if len(first) == len(third) == 2:
        days["ymd"] = Day(_year(first), int(second), int(third))
    days = {order: own for order, own in days.items() if 1 <= own.month <= 12 and 1 <= own.day < 32}
    if mark == "." and len(second) == len(third) == 2 and time_of(text):
        days[CLOCK] = Day(0, 0, 0)
    return days


def _year(digits: str) -> int:
    short = _FIRST_SHORT_YEAR + (int(digits) - _FIRST_SHORT_YEAR) % 100
    return short if len(digits) <= 2 else int(digits)


def orders_of(texts: Iterable[str]) -> Orders | None:
    """Give the orders that all the texts allow, or None if none of them needs an order."""
    found = (_readings(own[0]) for text in texts if (own := _UNORDERED_START.search(text[:40])))
    allowed = [frozenset(own) for own in found if own]
    return frozenset.intersection(*allowed) if allowed else None


@functools.lru_cache(maxsize=1 << 16)
def day_of(text: str, order: str | None) -> Day | None:
    """Give None for what is no day. The calendar has the last word on a month's length."""
    if (days := _readings(text)) is not None:
        if order is None and len(set(days.values())) > 1:
            raise AmbiguousError
        order = order or next(iter(days), None)
        return None if order in (None, CLOCK) else days.get(order or "")
    parts = re.findall(r"\d+|[A-Za-z]+", text)
    if len(text) == 8 and text.isdigit():
        parts = [text[:4], text[4:6], text[6:]] if text[0] in "12" else []
    elif len(parts) == 2:
        parts.append("1")
    elif parts and parts[0].isalpha():
        parts = [parts[2], parts[0], parts[1]]
    elif parts and parts[1].isalpha() and len(parts[0]) <= 2:
        parts = parts if order == "ymd" and len(parts[2]) <= 2 else parts[::-1]
    elif parts and len(parts[0]) != 4:
        return None
    if not parts or len(parts[0]) not in (2, 4):
        return None
    month = int(parts[1]) if parts[1].isdigit() else _MONTHS.get(parts[1].lower(), 0)
    return Day(_year(parts[0]), month, int(parts[2])) if 1 <= month <= 12 else None


def time_of(text: str) -> Time | None:
    found = _TIME.fullmatch(text)
    if not found or not (found["minute"] or found["half"] or len(found["hour"]) == 2):
        return None
    numbers = (int(found[key] or 0) for key in ("hour", "minute", "second", "hours", "minutes"))
    hour, minute, second, hours, minutes = numbers
    if found["half"]:
        if hour > 12:
            return None
        hour = hour % 12 + 12 * (found["half"] in "Pp")
    seconds = 3600 * hour + 60 * minute + min(second, 59)  # a leap second stays in its minute
    if minute > 59 or second > 60 or seconds > 86_400 or hours > 14 or minutes > 59:
        return None
    part = int((found["part"] or "").ljust(6, "0")[:6])
    offset = (3600 * hours + 60 * minutes) * (-(10**6) if found["sign"] == "-" else 10**6)
    has_zone = found["sign"] or text.endswith(("Z", "UTC", "GMT"))
    return Time(seconds * 10**6 + part, offset if has_zone else None)
