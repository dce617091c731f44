"""A chunk's columns as numbers and labels, whether they are read or derived."""

from collections.abc import Callable
from typing import Any, TypeVar

import numpy as np

from lmsstream.arrays import Floats, Mask
from lmsstream.errors import DataError, RowError, listed
from lmsstream.kernel.selection import are_finite
from lmsstream.table import chunks
from lmsstream.table.chunks import Chunk, Column, as_arrow, is_float32
from lmsstream.table.columns import Kind
from lmsstream.table.date_columns import to_dates
from lmsstream.table.dates import Dates
from lmsstream.table.expressions.checking import Type
from lmsstream.table.expressions.evaluation import Evaluator, Value, holds
from lmsstream.table.labels import Codebook, Labels, label_text, recoded, to_labels
from lmsstream.table.spec import Spec
from lmsstream.table.spelling import MISSING_LABELS, MISSING_NUMBERS, Spelling
from lmsstream.table.tokens import numbers_for, tokens_for

T = TypeVar("T")
INFINITE = "the value is infinite. If it marks a gap, pass `na_values='inf'`."


class Converter:
    """The filter is applied first. After that, nothing in a row that it leaves out is an error."""

    def __init__(self, chunk: Chunk, spec: Spec) -> None:
        self._chunk = chunk
        self._columns = chunk.columns
        self._spec = spec
        self._inputs: dict[tuple[str, Type], Value] = {}
        self._evaluator = Evaluator(len(chunk), self._input, self._spelt)
        self.kept: Mask | None = None  # the rows that pass the filter; None for all
        self.unmet: Mask | None = None  # those that fail it, where it leaves out none
        if spec.expressions:
            self._derive()

    def _derive(self) -> None:
        plan, evaluator = self._spec.plan, self._evaluator
        if absent := [name for name, _ in plan.inputs if name not in self._columns]:
            raise DataError(f"The chunk lacks the columns {listed(dict.fromkeys(absent))}.")
        for name in filter(plan.for_condition.__contains__, plan.derived):
            evaluator.derived[name] = evaluator.value_of(plan.derived[name])
        if plan.condition:
            condition = evaluator.value_of(plan.condition)
            if self._spec.filters:
                evaluator.require_no_fault(condition, None, None)
                kept = evaluator.for_each_row(holds(condition))
                self.kept = None if kept.all() else kept
            else:
                self.unmet = evaluator.for_each_row(holds(condition, False))
        for name, expression in plan.derived.items():
            if name not in plan.for_condition:
                evaluator.derived[name] = evaluator.value_of(expression)

    @property
    def _judged(self) -> Mask | None:
        """These are the rows in which a fault is an error."""
        return self.kept if self.unmet is None else ~self.unmet

    def _computed(self, name: str) -> Value:
        evaluator = self._evaluator
        is_derived = name in evaluator.derived
        value = evaluator.derived[name] if is_derived else self._product(name)
        evaluator.require_no_fault(value, name, self._judged)
        return value

    def _product(self, name: str) -> Value:
        derived = self._evaluator.derived
        factors = self._spec.plan.products[name]
        values = [derived.get(own) or self._input(own, Type.NUMBER) for own in factors]
        return self._evaluator.product(name, values)

    def numbers(self, name: str) -> Floats:
        """A column that is read may still hold the numbers that mark its gaps."""
        if (known := self._inputs.get((name, Type.NUMBER))) is not None:
            return known.data
        if not self._spec.plan.computes(name):
            return self._read_numbers(name)
        data, gaps, *_ = self._computed(name)
        data = np.asarray(self._evaluator.for_each_row(data), np.float64)
        return data if gaps is None else np.where(gaps, np.nan, data)

    def labels(self, name: str, book: Codebook) -> tuple[Labels, Codebook]:
        """A row that is left out has no label, so its level counts towards no limit."""
        if name not in self._spec.plan.derived:
            return self._read_labels(name, book)
        each = self._evaluator.for_each_row
        data, gaps, *_ = self._computed(name)
        rows = self.kept
        if gaps is not None:
            rows = each(~gaps) if rows is None else rows & ~gaps
        kind = self._spec.plan.type_of(name)
        if kind == Type.NUMBER:
            column = _as_arrow_labels(each(data), rows)
            return to_labels(column, name, Spelling(), (), (), book, rows)
        if kind == Type.TRUTH:
            data = Labels(np.asarray(data, np.int32), ("False", "True"))
        elif kind == Type.DATE:
            data = Labels(*data.distinct_texts())
        codes = each(data.codes)
        return recoded(
            Labels(codes if rows is None else np.where(rows, codes, -1), data.levels), book
        )

    def inputs(self) -> dict[str, Floats]:
        """Give the columns of numbers that only the expressions have read."""
        return {name: self._input(name, Type.NUMBER).data for name in self._spec.watched}

    def require_blank(self, name: str) -> None:
        from lmsstream.table.text import present

        cells = as_arrow(self._columns[name])
        if chunks.is_text(cells.type):
            cells = present(cells, tokens_for(self._spec.na_values, name))
        filled = ~np.asarray(cells.is_null(nan_is_null=True))
        if filled.any():
            row = int(filled.argmax())
            cause = (
                f"the column was empty in the first rows, but holds {cells[row].as_py()!r} here."
            )
            advice = "Name it in `columns` to use it, or in `exclude` to leave it out."
            raise RowError(row, name, f"{cause} {advice}")

    def _spelling(self, name: str) -> Spelling:
        return self._chunk.spellings.get(name, Spelling())

    def _spelt(self, text: str) -> str:
        is_kept = any(own == text or own.endswith(f"={text}") for own in self._spec.keep_values)
        return text if is_kept else label_text(text)

    def _input(self, name: str, kind: Type) -> Value:
        if (name, kind) not in self._inputs:
            self._inputs[name, kind] = self._as_value(name, kind)
        return self._inputs[name, kind]

    def _as_value(self, name: str, kind: Type) -> Value:
        if kind == Type.TEXT:
            labels = self._read_labels(name, Codebook())[0]
            return Value(labels, _if_any(labels.codes < 0))
        if kind == Type.DATE:
            dates = self._read_dates(name)
            return Value(dates, _if_any(np.isnan(dates.time)))
        # NumPy's functions may round otherwise on an array that has a stride.
        numbers = np.ascontiguousarray(self._read_numbers(name), np.float64)
        if marks := numbers_for(self._spec.na_values, name):
            numbers = np.where(np.isin(numbers, marks), np.nan, numbers)
        value = Value(numbers)
        if not are_finite(numbers):
            value = Value(numbers, _if_any(np.isnan(numbers)))
            cause = f"in {name!r}, {INFINITE}"
            value = self._evaluator.with_faults(value, np.isinf(numbers), lambda row: cause)
        return value._replace(is_float32=is_float32(self._columns[name]))

    def _read_numbers(self, name: str) -> Floats:
        gaps = tokens_for(self._spec.na_values, name)
        return self._read(name, lambda own: _numbers(own, name, self._spelling(name), gaps))

    def _read_dates(self, name: str) -> Dates:
        gaps = {*tokens_for(self._spec.na_values, name), *MISSING_NUMBERS}
        order = self._spec.expressions.date_orders.get(name)
        return self._read(name, lambda own: to_dates(own, name, order, gaps))

    def _read(self, name: str, convert: Callable[[Column], T]) -> T:
        try:
            return convert(self._columns[name])
        except RowError as error:
            if self._judged is None or self._judged[error.row]:
                raise
        rows = np.ma.masked_array(np.arange(len(self._chunk)), ~self._judged)
        return convert(as_arrow(self._columns[name]).take(rows))

    def _read_labels(self, name: str, book: Codebook) -> tuple[Labels, Codebook]:
        spec = self._spec
        gaps = {*tokens_for(spec.na_values, name), *(MISSING_LABELS * self._chunk.from_text)}
        kept = tokens_for(spec.keep_values, name)
        column = as_arrow(self._columns[name])
        return to_labels(column, name, self._spelling(name), gaps, kept, book, self.kept)


def _if_any(mask: Mask) -> Mask | None:
    return mask if mask.any() else None


def _as_arrow_labels(numbers: Floats, rows: Mask | None) -> Any:
    """Whole numbers go as integers, which spares the import of pandas."""
    numbers = (numbers if rows is None else np.where(rows, numbers, 0.0)) + 0.0  # which undoes -0
    whole = numbers.clip(-(2.0**53), 2.0**53).astype(np.int64)
    return chunks.arrow_of(whole if (whole == numbers).all() else numbers)


def _numbers(column: Column, name: str, spelling: Spelling, gaps: list[str]) -> Floats:
    if chunks.is_real(column):
        return column
    if isinstance(column, np.ndarray) and (kind := chunks.kind_of_dtype(column.dtype)) != Kind.TEXT:
        raise DataError(f"Column {name!r} should hold real numbers, but its kind is: {kind}.")
    column = as_arrow(column)
    if chunks.is_plain(column):
        return chunks.filled(column, np.nan)
    if (kind := chunks.kind_of_arrow(column.type)) == Kind.TEXT:
        from lmsstream.table.text import parse_numbers

        return parse_numbers(column.cast("string"), name, spelling, gaps)
    if kind not in (Kind.NUMBER, Kind.EMPTY):
        raise DataError(f"Column {name!r} should hold real numbers, but its kind is: {kind}.")
    if str(column.type).startswith("decimal"):  # by way of text it is rounded once
        column = column.cast("string")
    return chunks.as_numpy(column.cast("float64", safe=False))
