"""The operations, on values that may have gaps and faults."""

import functools
import unicodedata
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from lmsstream.errors import DataError
from lmsstream.table.chunks import LONG
from lmsstream.table.date_columns import one_date
from lmsstream.table.dates import DAY, GREGORIAN, Dates
from lmsstream.table.expressions.checking import ORDERINGS
from lmsstream.table.labels import Labels


class Value(NamedTuple):
    """Its arrays have the shape (n,), or () for a constant."""

    data: Any  # numbers, truths, `Labels` or `Dates`; anything where there is a gap
    gaps: Any = None  # a mask; None where there are none
    faults: Any = None  # the number of each row's fault, from 1; 0 for none
    is_float32: bool = False  # as the source holds it


def _remainder(dividend: Any, divisor: Any) -> Any:
    """Past 2⁵³ the last digits have been rounded away, and the remainder with them."""
    return np.remainder(dividend, np.where(np.abs(dividend) < LONG, divisor, 0.0))


def product_of(*factors: Any) -> Any:
    return functools.reduce(np.multiply, factors)


ARITHMETIC: dict[str, Callable[..., Any]] = {
    "+": np.add,
    "-": np.subtract,
    "*": np.multiply,
    "/": np.divide,
    "//": np.floor_divide,
    "%": _remainder,
    "**": np.power,
    "negative": np.negative,
    "positive": np.positive,
    "log": np.log,
    "log1p": np.log1p,
    "log10": np.log10,
    "exp": np.exp,
    "sqrt": np.sqrt,
    "abs": np.abs,
    "sin": np.sin,
    "cos": np.cos,
    "radians": np.radians,
    "floor": np.floor,
    "round": lambda values, digits=0: np.round(values, int(digits)),
    "minimum": lambda *values: functools.reduce(np.minimum, values),
    "maximum": lambda *values: functools.reduce(np.maximum, values),
}
_COMPARISONS = {"<": np.less, "<=": np.less_equal, ">": np.greater, ">=": np.greater_equal}


def joined(data: Any, arguments: Sequence[Value]) -> Value:
    """A gap or a fault in any argument is one in the result."""
    gaps = [own.gaps for own in arguments if own.gaps is not None]
    faults = [own.faults for own in arguments if own.faults is not None]
    return Value(
        data,
        functools.reduce(np.logical_or, gaps) if gaps else None,
        functools.reduce(np.maximum, faults) if faults else None,
    )


def holds(condition: Value, truth: bool = True) -> Any:
    """Say where a condition is known to be true, or known to be false."""
    found = np.asarray(condition.data, bool)
    found = found if truth else ~found
    return found if condition.gaps is None else found & ~condition.gaps


def logical(operation: str, arguments: Sequence[Value]) -> Value:
    """As in R and SQL, one true side settles `or` and one false side `and`, whatever the others."""
    if operation == "not":
        return joined(holds(arguments[0], False), arguments)
    is_or = operation == "or"
    settled = functools.reduce(np.logical_or, (holds(own, is_or) for own in arguments))
    return _within(joined(settled if is_or else ~settled, arguments), ~settled)


def _within(value: Value, rows: Any) -> Value:
    """Keep the gaps and the faults of these rows alone."""
    gaps, faults = (None if own is None else own * rows for own in (value.gaps, value.faults))
    return Value(value.data, gaps, faults)


def chosen(condition: Value, first: Value, second: Value) -> Value:
    is_first, is_second = holds(condition), holds(condition, False)
    if isinstance(first.data, Labels):
        codes, levels = codes_of([first, second])
        data: Any = Labels(np.where(is_first, *codes), levels)
    else:
        data = np.where(is_first, first.data, second.data)
    return joined(data, [condition, _within(first, is_first), _within(second, is_second)])


def codes_of(texts: Sequence[Value]) -> tuple[list[Any], tuple[str, ...]]:
    """Number the levels of all the texts alike. An accent matches however Unicode composes it."""
    numbers: dict[str, int] = {}
    codes = []
    for text in texts:
        levels = (unicodedata.normalize("NFC", level) for level in text.data.levels)
        recode = [numbers.setdefault(level, len(numbers)) for level in levels]
        codes.append(np.array([*recode, -1], np.int32)[text.data.codes])
    return codes, tuple(numbers)


def comparable(numbers: Sequence[Value]) -> list[Any]:
    """A float32 column holds 0.1 as another number, so a constant beside it is rounded alike."""
    if not any(own.is_float32 for own in numbers):
        return [own.data for own in numbers]
    return [own.data if np.ndim(own.data) else np.float32(own.data) for own in numbers]


def compared(operation: str, operands: Sequence[Any]) -> Any:
    first, *others = operands
    if operation in ORDERINGS:
        return _COMPARISONS[operation](first, others[0])
    is_equal = np.equal(first, others[0]) if len(others) == 1 else np.isin(first, others)
    return is_equal if operation in ("==", "in") else ~is_equal


def in_one_calendar(text: str, given: Sequence[Dates | str]) -> list[Dates]:
    calendars = {own.calendar for own in given if isinstance(own, Dates)}
    if len(calendars) > 1 and calendars != {GREGORIAN, "standard"}:
        raise DataError(f"{text} compares dates of two calendars: {', '.join(sorted(calendars))}.")
    calendar = min(calendars, default=GREGORIAN)
    try:
        return [one_date(own, None, calendar) if isinstance(own, str) else own for own in given]
    except ValueError:
        raise DataError(f"{text} names a day that the {calendar} calendar lacks.") from None


def moments_of(first: Dates, second: Dates) -> list[Any]:
    """Give numbers that compare as two dates do: by their clocks, unless both have a zone.

    A constant time of day, such as '09:30', is compared with the other's time of day.
    """
    pair = first, second
    if any(not np.ndim(own.day) and np.isnan(own.day) for own in pair):
        return [own.time for own in pair]
    no_days = np.isnan(first.day) & np.isnan(second.day)
    are_zoned = first.offset is not None and second.offset is not None
    return [
        np.where(no_days, 0, own.day) * DAY + (own.utc_time if are_zoned else own.time)
        for own in pair
    ]
