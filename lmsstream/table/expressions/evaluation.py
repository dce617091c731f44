"""Computing checked expressions on whole columns.

A row whose value cannot be computed, as in `log(0)`, is a gap that carries a fault. The fault is an
error only if it reaches a result that is used, so `where(x > 0, log(x), 0)` has none.
"""

import contextlib
import functools
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, Protocol

import numpy as np

from lmsstream.arrays import Floats, Mask
from lmsstream.errors import DataError, RowError
from lmsstream.kernel.selection import are_finite
from lmsstream.table.date_columns import one_date
from lmsstream.table.dates import DAY, GREGORIAN, HOUR, Dates
from lmsstream.table.expressions.checking import EQUALITIES, ORDERINGS, Type
from lmsstream.table.expressions.syntax import DATE_FUNCTIONS, Expression, Node
from lmsstream.table.labels import Codebook, Labels


class Value(NamedTuple):
    """Its arrays have the shape (n,), or () for a constant."""

    data: Any  # numbers, truths, `Labels` or `Dates`; anything where there is a gap
    gaps: Any = None  # a mask; None where there are none
    faults: Any = None  # the number of each row's fault, from 1; 0 for none
    is_float32: bool = False  # as the source holds it


def _remainder(dividend: Any, divisor: Any) -> Any:
    """Past 2⁵³ the last digits have been rounded away, and the remainder with them."""
    return np.remainder(dividend, np.where(np.abs(dividend) < 2.0**53, divisor, 0.0))


def _product(*factors: Any) -> Any:
    return functools.reduce(np.multiply, factors)


_ARITHMETIC: dict[str, Callable[..., Any]] = {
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
INFINITE = "the value is infinite. If it marks a gap, pass `na_values='inf'`."
_ADVICE = "Leave such rows out with `where`."


class Cells(Protocol):
    """It gives the columns of a source."""

    def measurements(self, name: str) -> Floats: ...
    def is_float32(self, name: str) -> bool: ...
    def dates(self, name: str) -> Dates: ...
    def labels(self, name: str, book: Codebook) -> tuple[Labels, Codebook]: ...
    def spelt(self, text: str) -> str: ...


class Evaluator:
    """Nothing that it holds refers back to it, so a chunk's memory is freed with it, at once."""

    def __init__(self, length: int, cells: Cells) -> None:
        self._length = length
        self._cells = cells
        self._read: dict[tuple[str, Type], Value] = {}
        self._causes: list[Callable[[int], str]] = []
        self.derived: dict[str, Value] = {}

    def column(self, name: str, kind: Type) -> Value:
        if name in self.derived:
            return self.derived[name]
        if (name, kind) not in self._read:
            self._read[name, kind] = self._as_read(name, kind)
        return self._read[name, kind]

    def _as_read(self, name: str, kind: Type) -> Value:
        if kind == Type.TEXT:
            labels = self._cells.labels(name, Codebook())[0]
            return Value(labels, _if_any(labels.codes < 0))
        if kind == Type.DATE:
            dates = self._cells.dates(name)
            return Value(dates, _if_any(np.isnan(dates.time)))
        numbers = self._cells.measurements(name)
        value = Value(numbers)
        if not are_finite(numbers):
            value = Value(numbers, _if_any(np.isnan(numbers)))
            value = self._with_faults(
                value, np.isinf(numbers), lambda _: f"in {name!r}, {INFINITE}"
            )
        return value._replace(is_float32=self._cells.is_float32(name))

    def value_of(self, expression: Expression) -> Value:
        with np.errstate(all="ignore"):
            return self._value(expression.root, expression)

    def for_each_row(self, array: Any) -> Any:
        return array if np.ndim(array) else np.full(self._length, array)

    def require_no_fault(self, value: Value, column: str | None, rows: Mask | None) -> None:
        """Only the `rows` count."""
        if value.faults is not None:
            faults = self.for_each_row(value.faults) * (True if rows is None else rows)
            if faults.any():
                row = int((faults > 0).argmax())
                raise RowError(row, column, self._causes[faults[row] - 1](row))

    def _with_faults(self, value: Value, rows: Any, cause: Callable[[int], str]) -> Value:
        """Give the value with a fault in those of the `rows` that are no gap."""
        rows = rows if value.gaps is None else rows & ~value.gaps
        if not rows.any():
            return value
        self._causes.append(cause)
        return _joined(value.data, [value, Value(None, rows, rows * np.int32(len(self._causes)))])

    def product(self, factors: Sequence[str]) -> Value:
        values = [self.column(name, Type.NUMBER) for name in factors]
        return self._computed(_product, values, lambda _: f"the product is too large. {_ADVICE}")

    def _computed(
        self, function: Callable[..., Any], arguments: Sequence[Value], cause: Callable[[int], str]
    ) -> Value:
        """The processor's flags say whether any result is not finite, which spares a look."""
        numbers = [np.asarray(own.data, np.float64) for own in arguments]
        with contextlib.suppress(FloatingPointError), np.errstate(all="raise", under="ignore"):
            return _joined(function(*numbers), arguments)
        with np.errstate(all="ignore"):
            value = _joined(function(*numbers), arguments)
        return self._with_faults(value, ~np.isfinite(value.data), cause)

    def _value(self, node: Node, expression: Expression) -> Value:
        operation = node.operation
        if operation == "column":
            return self.column(node.value, Type(node.type))
        if operation == "number":
            return Value(np.float64(node.value))
        if operation == "text" and node.type == Type.TEXT:
            return Value(Labels(np.array(0, np.int32), (self._cells.spelt(node.value),)))
        if operation == "text":
            return Value(node.value)  # a date, which is read in the calendar of the dates it meets
        arguments = [self._value(own, expression) for own in node.arguments]
        if operation in ("and", "or", "not"):
            return _logical(operation, arguments)
        if operation == "where":
            return _chosen(*arguments)
        if operation == "isna":
            gaps, faults = arguments[0].gaps, arguments[0].faults
            return Value(np.False_ if gaps is None else gaps, _mask_of(faults), faults)
        text = expression.text_of(node)
        if node.arguments[0].type == Type.DATE:
            return self._of_dates(operation, text, arguments)
        if operation in ORDERINGS or operation in EQUALITIES:
            is_text = node.arguments[0].type == Type.TEXT
            operands = _codes(arguments) if is_text else _comparable(arguments)
            return _joined(_compared(operation, operands), arguments)

        def cause(row: int) -> str:
            given = (
                f"{expression.text_of(own)} is {np.take(value.data, row, mode='clip'):.6g}"
                for own, value in zip(node.arguments, arguments, strict=True)
                if own.operation != "number"
            )
            why = f", as {shown}" if (shown := " and ".join(given)) else ""
            fault = "cannot be computed" if operation == "%" else "is not finite"
            return f"{text} {fault}{why}. {_ADVICE}"

        return self._computed(_ARITHMETIC[operation], arguments, cause)

    def _of_dates(self, operation: str, text: str, arguments: Sequence[Value]) -> Value:
        dates = _in_one_calendar(text, [own.data for own in arguments])
        first = dates[0]
        lacks_day: Any = np.isnan(first.day)
        data: Any
        if operation not in DATE_FUNCTIONS:
            moments = [_moments(first, other) for other in dates[1:]]
            test = operation if operation in ORDERINGS else "=="
            data = functools.reduce(np.logical_or, (_compared(test, own) for own in moments))
            data = ~data if operation in ("!=", "not in") else data
            lacks_day = functools.reduce(np.logical_or, (np.isnan(a - b) for a, b in moments))
        elif operation == "hour":
            data, lacks_day = first.time // HOUR, np.False_
        elif operation == "days":
            time = first.time if first.offset is None else first.time - first.offset
            data, lacks_day = np.where(lacks_day, 0, first.day) + time / DAY, np.False_
        elif operation == "date":
            data = Dates(first.day, first.time * 0, None, first.calendar)
        else:
            data = first.part(operation)
        cause = f"{text} needs a day, and this is only a time."
        return self._with_faults(_joined(data, arguments), lacks_day, lambda row: cause)


def _if_any(mask: Mask) -> Mask | None:
    return mask if mask.any() else None


def _mask_of(faults: Any) -> Any:
    return None if faults is None else faults > 0


def _joined(data: Any, arguments: Sequence[Value]) -> Value:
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


def _logical(operation: str, arguments: Sequence[Value]) -> Value:
    """As in R and SQL, one true side settles `or` and one false side `and`, whatever the others."""
    if operation == "not":
        return _joined(holds(arguments[0], False), arguments)
    is_or = operation == "or"
    settled = functools.reduce(np.logical_or, (holds(own, is_or) for own in arguments))
    return _within(_joined(settled if is_or else ~settled, arguments), ~settled)


def _within(value: Value, rows: Any) -> Value:
    """Keep the gaps and the faults of these rows alone."""
    gaps, faults = (None if own is None else own * rows for own in (value.gaps, value.faults))
    return Value(value.data, gaps, faults)


def _chosen(condition: Value, first: Value, second: Value) -> Value:
    is_first, is_second = holds(condition), holds(condition, False)
    if isinstance(first.data, Labels):
        levels = tuple(dict.fromkeys((*first.data.levels, *second.data.levels)))
        data: Any = Labels(np.where(is_first, *_codes([first, second])), levels)
    else:
        data = np.where(is_first, first.data, second.data)
    return _joined(data, [condition, _within(first, is_first), _within(second, is_second)])


def _codes(texts: Sequence[Value]) -> list[Any]:
    """Number the levels of all the texts alike, in the order in which they come."""
    numbers: dict[str, int] = {}
    recodes = (
        [numbers.setdefault(own, len(numbers)) for own in text.data.levels] for text in texts
    )
    return [
        np.array([*recode, -1], np.int32)[text.data.codes]
        for recode, text in zip(recodes, texts, strict=True)
    ]


def _comparable(numbers: Sequence[Value]) -> list[Any]:
    """A float32 column holds 0.1 as another number, so a constant beside it is rounded alike."""
    if not any(own.is_float32 for own in numbers):
        return [own.data for own in numbers]
    return [own.data if np.ndim(own.data) else np.float32(own.data) for own in numbers]


def _compared(operation: str, operands: Sequence[Any]) -> Any:
    first, *others = operands
    if operation in ORDERINGS:
        return _COMPARISONS[operation](first, others[0])
    is_equal = np.equal(first, others[0]) if len(others) == 1 else np.isin(first, others)
    return is_equal if operation in ("==", "in") else ~is_equal


def _in_one_calendar(text: str, given: Sequence[Dates | str]) -> list[Dates]:
    calendars = {own.calendar for own in given if isinstance(own, Dates)}
    if len(calendars) > 1 and calendars != {GREGORIAN, "standard"}:
        raise DataError(f"{text} compares dates of two calendars: {', '.join(sorted(calendars))}.")
    calendar = min(calendars, default=GREGORIAN)
    try:
        return [one_date(own, None, calendar) if isinstance(own, str) else own for own in given]
    except ValueError:
        raise DataError(f"{text} names a day that the {calendar} calendar lacks.") from None


def _moments(first: Dates, second: Dates) -> list[Any]:
    """Give numbers that compare as two dates do: by their clocks, unless both have a zone.

    A constant time of day, such as '09:30', is compared with the other's time of day.
    """
    pair = first, second
    if any(not np.ndim(own.day) and np.isnan(own.day) for own in pair):
        return [own.time for own in pair]
    no_days = np.isnan(first.day) & np.isnan(second.day)
    are_zoned = first.offset is not None and second.offset is not None
    return [
        np.where(no_days, 0, own.day) * DAY + (own.time - own.offset if are_zoned else own.time)
        for own in pair
    ]
