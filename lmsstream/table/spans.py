"""Spans as users write them: a plain number, or a duration such as `90s`, `6h` or `1h30m`."""

import datetime
import math
import numbers
import re
from decimal import Decimal
from typing import Any, NamedTuple

import numpy as np

from lmsstream.errors import UsageError
from lmsstream.table.dates import DAY, HOUR, SECOND

_UNITS = {"d": DAY, "h": HOUR, "m": 60 * SECOND, "s": SECOND, "ms": 1_000, "us": 1}
_WORDS = {"w": "w wk week", "d": "d day", "h": "h hr hour", "m": "m min minute"}
_WORDS |= {"s": "s sec second", "ms": "ms", "us": "us"}
_LENGTHS = {
    word + end: _UNITS.get(unit, 7 * DAY)
    for unit, words in _WORDS.items()
    for word in words.split()
    for end in (["", "s"] if word not in _WORDS else [""])
}
_PLAIN = re.compile(r"[\d_]*\.?\d+(e[-+]?\d{1,2})?", re.IGNORECASE)
_TERM = re.compile(r"(\d*\.?\d+) ?([A-Za-z]+) ?")
_LONGEST = 2**62
_ROUND_NUMBERS = [float(f"{digit}e{power}") for power in range(-12, 18) for digit in (1, 2, 5)]
_ROUND_DURATIONS = [
    *(own for own in _ROUND_NUMBERS if 1 <= own <= 10 * SECOND),
    *(count * _UNITS[unit] for unit in "sm" for count in (1, 2, 5, 10, 15, 30)),
    *(count * HOUR for count in (1, 2, 3, 6, 12)),
    *(count * DAY for count in _ROUND_NUMBERS if count >= 1),
]


class Span(NamedTuple):
    length: float  # rows, a column's own units, or microseconds
    is_duration: bool

    @classmethod
    def of(cls, option: str, given: Any) -> "Span":
        length, is_duration = _measured(given)
        if not 0 < length <= _LONGEST or (is_duration and length < 1):
            raise UsageError(
                f"`{option}` takes a count of rows, or with `time` a duration such as 90s, 15m, 6h "
                f"or 7d, not {given!r}. Give months and years in days."
            )
        return cls(float(round(length) if is_duration else length), is_duration)

    def __str__(self) -> str:
        """It is the same for equal spans, and is read back exactly."""
        if not self.is_duration:
            return str(int(self.length)) if self.length.is_integer() else repr(self.length)
        unit = next(unit for unit, length in _UNITS.items() if not self.length % length)
        return f"{int(self.length) // _UNITS[unit]}{unit}"


def _measured(given: Any) -> tuple[float, bool]:
    """Give NaN for what is no span."""
    if isinstance(given, np.timedelta64):
        given = given if np.datetime_data(given.dtype)[0] in "YM" else given.astype("m8[us]").item()
    if isinstance(given, datetime.timedelta):
        return given / datetime.timedelta(microseconds=1), True
    if isinstance(given, numbers.Real) and not isinstance(given, bool | np.timedelta64):
        return float(given), False
    text = given.strip() if isinstance(given, str) else ""
    if _PLAIN.fullmatch(text):
        return float(text.replace("_", "")), False
    terms = _TERM.findall(text)
    # A capital M is a month or a million as often as a minute.
    if _TERM.sub("", text) or any(u == "M" or u.lower() not in _LENGTHS for _, u in terms):
        return math.nan, False
    return float(sum(Decimal(count) * _LENGTHS[unit.lower()] for count, unit in terms)), True


def times_in(whole: float, piece: float) -> float:
    """Divide as the decimals were written, so that 0.3 holds 0.1 just three times."""
    return float(Decimal(repr(whole)) / Decimal(repr(piece)))


def round_lengths(is_duration: bool) -> list[float]:
    """Give those that a person would choose for a step, from the longest."""
    return sorted(set(map(float, _ROUND_DURATIONS if is_duration else _ROUND_NUMBERS)))[::-1]
