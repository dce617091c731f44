"""Computing checked expressions on whole columns.

A row whose value cannot be computed, as in `log(0)`, is a gap that carries a fault. The fault is an
error only if it reaches a result that is used, so `where(x > 0, log(x), 0)` has none.
"""

import contextlib
import functools
from collections.abc import Callable, Collection, Sequence
from typing import Any, Protocol

import numpy as np

from lmsstream.arrays import Floats, Mask
from lmsstream.errors import RowError
from lmsstream.kernel.selection import are_finite
from lmsstream.table.chunks import LONG
from lmsstream.table.dates import DAY, HOUR, Dates
from lmsstream.table.expressions.checking import EQUALITIES, ORDERINGS, Type, may_need_digits
from lmsstream.table.expressions.operations import (
    ARITHMETIC,
    Value,
    chosen,
    codes_of,
    comparable,
    compared,
    in_one_calendar,
    joined,
    logical,
    moments_of,
    product_of,
)
from lmsstream.table.expressions.syntax import DATE_FUNCTIONS, Expression, Node
from lmsstream.table.labels import Codebook, Labels

INFINITE = "the value is infinite. If it marks a gap, pass `na_values='inf'`."


class Cells(Protocol):
    """It gives the columns of a source."""

    def measurements(self, name: str) -> Floats: ...
    def is_float32(self, name: str) -> bool: ...
    def integers(self, name: str, rows: Any) -> list[int | None]: ...
    def dates(self, name: str) -> Dates: ...
    def labels(self, name: str, book: Codebook) -> tuple[Labels, Codebook]: ...
    def spelt(self, text: str, beside: Collection[str]) -> str: ...


class Evaluator:
    """Nothing that it holds refers back to it, so a chunk's memory is freed with it, at once."""

    def __init__(self, length: int, cells: Cells, advice: str) -> None:
        self._advice = advice  # that follows the cause of a fault in arithmetic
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
        return joined(value.data, [value, Value(None, rows, rows * np.int32(len(self._causes)))])

    def product(self, factors: Sequence[str]) -> Value:
        values = [self.column(name, Type.NUMBER) for name in factors]
        return self._computed(product_of, values, lambda _: "the product is too large.")

    def _computed(
        self, function: Callable[..., Any], arguments: Sequence[Value], cause: Callable[[int], str]
    ) -> Value:
        """The processor's flags say whether any result is not finite, which spares a look."""
        numbers = [np.asarray(own.data, np.float64) for own in arguments]
        with contextlib.suppress(FloatingPointError), np.errstate(all="raise", under="ignore"):
            return joined(function(*numbers), arguments)
        with np.errstate(all="ignore"):
            value = joined(function(*numbers), arguments)
        advice = self._advice
        return self._with_faults(value, ~np.isfinite(value.data), lambda row: cause(row) + advice)

    def _value(self, node: Node, expression: Expression, scope: Node | None = None) -> Value:
        """A text is spelt as the columns in its `scope` are: its comparison, or else the whole."""
        operation = node.operation
        if operation == "column":
            return self.column(node.value, Type(node.type))
        if operation == "number":
            return Value(np.float64(node.value))
        if operation == "text" and node.type == Type.TEXT:
            nodes = (scope or expression.root).walk()
            beside = [own.value for own in nodes if own.operation == "column"]
            return Value(Labels(np.array(0, np.int32), (self._cells.spelt(node.value, beside),)))
        if operation == "text":
            return Value(node.value)  # a date, which is read in the calendar of the dates it meets
        scope = node if operation in EQUALITIES else scope
        arguments = [self._value(own, expression, scope) for own in node.arguments]
        if operation in ("and", "or", "not"):
            return logical(operation, arguments)
        if operation == "where":
            return chosen(*arguments)
        if operation == "isna":
            gaps, faults = arguments[0].gaps, arguments[0].faults
            return Value(np.False_ if gaps is None else gaps, _mask_of(faults), faults)
        text = expression.text_of(node)
        if node.arguments[0].type == Type.DATE:
            return self._of_dates(operation, text, arguments)
        if operation in ORDERINGS or operation in EQUALITIES:
            is_text = node.arguments[0].type == Type.TEXT
            operands = codes_of(arguments)[0] if is_text else comparable(arguments)
            truths = compared(operation, operands)
            if may_need_digits(node, self.derived):
                are_tied = (operands[0] == operands[1]) & (np.abs(operands[0]) >= LONG)
                truths = self._by_digits(node, truths, are_tied)
            return joined(truths, arguments)

        def cause(row: int) -> str:
            given = (
                f"{expression.text_of(own)} is {np.take(value.data, row, mode='clip'):.6g}"
                for own, value in zip(node.arguments, arguments, strict=True)
                if own.operation != "number"
            )
            why = f", as {shown}" if (shown := " and ".join(given)) else ""
            fault = "cannot be computed" if operation == "%" else "is not finite"
            return f"{text} {fault}{why}."

        result = self._computed(ARITHMETIC[operation], arguments, cause)
        if may_need_digits(node, self.derived):
            first, second = (np.abs(own.data) >= LONG for own in arguments)
            result = result._replace(data=self._by_digits(node, result.data, first | second))
        return result

    def _by_digits(self, node: Node, results: Any, doubtful: Any) -> Any:
        """Compute the `doubtful` rows again on Python's integers, which are never rounded."""
        rows = np.flatnonzero(self.for_each_row(doubtful))
        if not len(rows):
            return results
        exact = np.empty((2, len(rows)), object)
        for side, own in enumerate(node.arguments):
            is_column = own.operation == "column"
            exact[side] = self._cells.integers(own.value, rows) if is_column else own.value
        are_whole = exact.astype(bool).all(axis=0)  # with a zero, the last digits do not matter
        operands = list(exact[:, are_whole])
        function = ARITHMETIC.get(node.operation)
        results = self.for_each_row(results)
        results[rows[are_whole]] = (
            function(*operands) if function else compared(node.operation, operands)
        )
        return results

    def _of_dates(self, operation: str, text: str, arguments: Sequence[Value]) -> Value:
        dates = in_one_calendar(text, [own.data for own in arguments])
        first = dates[0]
        lacks_day: Any = np.isnan(first.day)
        data: Any
        if operation not in DATE_FUNCTIONS:
            moments = [moments_of(first, other) for other in dates[1:]]
            test = operation if operation in ORDERINGS else "=="
            data = functools.reduce(np.logical_or, (compared(test, own) for own in moments))
            data = ~data if operation in ("!=", "not in") else data
            lacks_day = functools.reduce(np.logical_or, (np.isnan(a - b) for a, b in moments))
        elif operation == "hour":
            data, lacks_day = first.time // HOUR, np.False_
        elif operation == "days":
            data, lacks_day = np.where(lacks_day, 0, first.day) + first.utc_time / DAY, np.False_
        elif operation == "date":
            data = Dates(first.day, first.time * 0, None, first.calendar)
        else:
            data = first.part(operation)
        cause = f"{text} needs a day, and this is only a time."
        return self._with_faults(joined(data, arguments), lacks_day, lambda row: cause)


def _if_any(mask: Mask) -> Mask | None:
    return mask if mask.any() else None


def _mask_of(faults: Any) -> Any:
    return None if faults is None else faults > 0
