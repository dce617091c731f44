"""A chunk's columns as numbers and labels, whether they are read or derived."""

from typing import Any

import numpy as np

from lmsstream.arrays import Floats, Mask
from lmsstream.errors import DataError, listed, refuse_rows
from lmsstream.table import times
from lmsstream.table.chunks import LONG, Chunk, arrow_of
from lmsstream.table.expressions.checking import Type
from lmsstream.table.expressions.evaluation import Evaluator
from lmsstream.table.expressions.operations import Value, holds
from lmsstream.table.forgetting import Forgetting
from lmsstream.table.identifiers import Identifiers, from_labels, to_identifiers
from lmsstream.table.labels import Codebook, Labels, recoded, to_labels
from lmsstream.table.reading import CellReader
from lmsstream.table.spec import Spec
from lmsstream.table.spelling import Spelling
from lmsstream.table.vectors import spread

_ADVICE = " Leave such rows out with `where`."


class Converter:
    """The filter is applied first. After that, nothing in a row that it leaves out is an error."""

    def __init__(self, chunk: Chunk, spec: Spec) -> None:
        self._spec = spec
        self.cells = CellReader(spread(chunk, spec.vectors), spec)
        if absent := [name for name in spec.required if name not in self.cells.columns]:
            raise DataError(f"The chunk lacks the columns {listed(absent)}.")
        self._evaluator = Evaluator(len(chunk), self.cells, _ADVICE if spec.filters else "")
        self.unmet: Mask | None = None  # the rows that fail a filter which leaves out none
        if spec.expressions:
            self._derive()

    def _derive(self) -> None:
        plan, evaluator, cells = self._spec.plan, self._evaluator, self.cells
        for name in filter(plan.for_condition.__contains__, plan.derived):
            evaluator.derived[name] = evaluator.value_of(plan.derived[name])
        if plan.condition:
            condition = evaluator.value_of(plan.condition)
            if self._spec.filters:
                evaluator.require_no_fault(condition, None, None)
                kept = evaluator.for_each_row(holds(condition))
                cells.kept = cells.judged = None if kept.all() else kept
            else:
                cells.judged = evaluator.for_each_row(holds(condition))
                self.unmet = ~cells.judged
        for name, expression in plan.derived.items():
            if name not in plan.for_condition:
                evaluator.derived[name] = evaluator.value_of(expression)

    def _computed(self, name: str) -> Value:
        evaluator = self._evaluator
        value = evaluator.derived.get(name) or evaluator.product(self._spec.plan.products[name])
        evaluator.require_no_fault(value, name, self.cells.judged)
        return value

    def numbers(self, name: str) -> Floats:
        """A column that is read may still hold the numbers that mark its gaps."""
        if name not in self._spec.computed:
            return self.cells.numbers(name)
        data, gaps, *_ = self._computed(name)
        data = np.asarray(self._evaluator.for_each_row(data), np.float64)
        return data if gaps is None else np.where(gaps, np.nan, data)

    def labels(self, name: str, book: Codebook) -> tuple[Labels, Codebook]:
        if name not in self._spec.computed:
            return self.cells.labels(name, book)
        each = self._evaluator.for_each_row
        data, gaps, *_ = self._computed(name)
        rows = self.cells.kept
        if gaps is not None:
            rows = each(~gaps) if rows is None else rows & ~gaps
        kind = self._spec.plan.type_of(name)
        if kind == Type.NUMBER:
            _require_distinguishable(each(data), name, rows)
            return to_labels(_as_arrow(each(data), rows), name, Spelling(), (), (), book, rows)
        if kind == Type.TRUTH:
            data = Labels(np.asarray(data, np.int32), ("False", "True"))
        elif kind == Type.DATE:
            data = Labels(*data.distinct_texts())
        codes = each(data.codes) if rows is None else np.where(rows, data.codes, -1)
        return recoded(Labels(codes, data.levels), book)

    def identifiers(self, name: str, book: Codebook) -> tuple[Identifiers, Codebook]:
        """The book takes only those levels that must be spelt one by one."""
        if name not in self._spec.computed:
            return self.cells.identifiers(name, book)
        if self._spec.plan.type_of(name) == Type.NUMBER:
            _require_distinguishable(values := self.numbers(name), name, self.cells.kept)
            numbers = arrow_of(np.ascontiguousarray(values))
            return to_identifiers(numbers, name, Spelling(), (), (), book, self.cells.kept)
        labels, book = self.labels(name, book)
        return from_labels(labels), book

    def timed(self, name: str, forgetting: Forgetting) -> times.Times:
        """They are in the spans' units."""
        cells, is_computed = self.cells, name in self._spec.computed
        if self._spec.time_is_number:
            found = self.numbers(name) if is_computed else cells.measurements(name)
            found = times.of_numbers(found) if forgetting.is_duration else found
        elif is_computed:
            dates, gaps, *_ = self._computed(name)
            found = self._evaluator.for_each_row(times.of_dates(dates, name, cells.kept))
            found = found if gaps is None else np.where(gaps, np.nan, found)
        else:
            found = cells.instants(name)
        found = found if cells.kept is None else np.where(cells.kept, found, np.nan)
        return times.checked(found, forgetting.step, name)

    def inputs(self) -> dict[str, Floats]:
        """Give the columns of numbers that only the expressions have read."""
        return {name: self._evaluator.column(name, Type.NUMBER).data for name in self._spec.watched}


def _require_distinguishable(numbers: Floats, name: str, rows: Mask | None) -> None:
    cause = "a computed level past 2⁵³ has lost its last digits. Name the source's own column."
    refuse_rows(np.abs(numbers) >= LONG, name, cause, rows)


def _as_arrow(numbers: Floats, rows: Mask | None) -> Any:
    """Whole numbers go as integers, which spares the import of pandas."""
    numbers = (numbers if rows is None else np.where(rows, numbers, 0.0)) + 0.0  # which undoes -0
    whole = numbers.clip(-LONG, LONG).astype(np.int64)
    return arrow_of(whole if (whole == numbers).all() else numbers)
