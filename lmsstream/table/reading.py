"""A chunk's own columns, read as numbers, labels or dates."""

import contextlib
from collections.abc import Callable, Collection
from typing import Any, TypeVar

import numpy as np

from lmsstream.arrays import Floats, Mask
from lmsstream.errors import DataError, RowError
from lmsstream.table import chunks
from lmsstream.table.chunks import Chunk, Column, as_arrow
from lmsstream.table.columns import Kind
from lmsstream.table.date_columns import plain_instants, to_dates
from lmsstream.table.dates import Dates
from lmsstream.table.identifiers import Identifiers, from_labels, to_identifiers
from lmsstream.table.labels import Codebook, Labels, label_text, places_of, to_labels
from lmsstream.table.spec import Spec
from lmsstream.table.spelling import MISSING_LABELS, MISSING_NUMBERS, Spelling
from lmsstream.table.times import of_dates
from lmsstream.table.tokens import numbers_for, tokens_for

T = TypeVar("T")
_PLAIN = Spelling()


class CellReader:
    """Each method raises `RowError` for a cell that cannot be read, if its row matters."""

    def __init__(self, chunk: Chunk, spec: Spec) -> None:
        self._chunk = chunk
        self._spec = spec
        self._numbers: dict[str, Floats] = {}
        self.columns = chunk.columns
        self.kept: Mask | None = None  # the rows that pass the filter; None for all
        self.judged: Mask | None = None  # the rows in which a fault is an error; None for all

    def numbers(self, name: str) -> Floats:
        """They may be of any real type, and still hold the numbers that mark gaps."""
        if name not in self._numbers:
            spelling, gaps = self._spelling(name), self._gaps(name)
            self._numbers[name] = self._read(name, lambda own: _numbers(own, name, spelling, gaps))
        return self._numbers[name]

    def measurements(self, name: str) -> Floats:
        """They are float64, with NaN for every gap."""
        # NumPy's functions may round otherwise on an array that has a stride.
        numbers = np.ascontiguousarray(self.numbers(name), np.float64)
        if self._spec.na_values and (marks := numbers_for(self._spec.na_values, name)):
            numbers = np.where(np.isin(numbers, marks), np.nan, numbers)
        return numbers

    def is_float32(self, name: str) -> bool:
        return chunks.is_float32(self.columns[name])

    def integers(self, name: str, rows: Any) -> list[int | None]:
        """Give the cells of these rows unrounded, with None for any that is held as no integer."""
        from pyarrow import compute, types

        cells = as_arrow(self.columns[name]).take(rows)
        if types.is_floating(cells.type):
            return [None] * len(rows)
        if types.is_integer(cells.type):
            return list(cells.to_pylist())
        digits = compute.replace_substring_regex(cells.cast("string"), r"\.0$|\D", "").to_pylist()
        return [
            (int(own) if number > 0 else -int(own)) if own and float(own) == abs(number) else None
            for own, number in zip(digits, self.numbers(name)[rows].tolist(), strict=True)
        ]

    def dates(self, name: str) -> Dates:
        gaps = {*self._gaps(name), *MISSING_NUMBERS}
        order = self._spec.expressions.date_orders.get(name)
        kept = tokens_for(self._spec.keep_values, name)
        return self._read(name, lambda own: to_dates(own, name, order, gaps, kept))

    def instants(self, name: str) -> Floats:
        """They are microseconds since 1970, with NaN for a gap."""
        found = None if self._gaps(name) else plain_instants(self.columns[name])
        return of_dates(self.dates(name), name, self.judged) if found is None else found

    def labels(self, name: str, book: Codebook) -> tuple[Labels, Codebook]:
        """A row that is left out has no label, so its level counts towards no limit."""
        return to_labels(*self._for_levels(name), book, self.kept)

    def identifiers(self, name: str, book: Codebook) -> tuple[Identifiers, Codebook]:
        """They are too many to look through, so gaps and dates must not pass for new levels."""
        column, _, spelling, gaps, as_written = self._for_levels(name)
        if spelling.date_orders:
            dates = self.dates(name)
            codes, levels = dates.distinct_texts()
            return from_labels(Labels(np.where(np.isnan(dates.time), -1, codes), levels)), book
        gaps |= set(MISSING_NUMBERS if spelling.is_numeric else ())
        return to_identifiers(column, name, spelling, gaps, as_written, book, self.kept)

    def _for_levels(self, name: str) -> tuple[Any, str, Spelling, set[str], list[str]]:
        is_from_text = self._chunk.from_text and name in self._chunk.spellings  # not a folder's
        gaps = {*self._gaps(name), *(MISSING_LABELS if is_from_text else ())}
        as_written = tokens_for(self._spec.keep_values, name)
        return as_arrow(self.columns[name]), name, self._spelling(name), gaps, as_written

    def spelt(self, text: str, beside: Collection[str]) -> str:
        """Give the label that a cell with this text has, in those columns or in their sources."""
        spec = self._spec
        columns = ("", *spec.expressions.reached_from(beside)) if spec.keep_values else ()
        is_kept = any(text in tokens_for(spec.keep_values, name) for name in columns)
        return text if is_kept else label_text(text)

    def require_blank(self, name: str) -> None:
        from lmsstream.table.text import present

        cells = as_arrow(self.columns[name])
        cells = cells.dictionary_decode() if hasattr(cells, "dictionary") else cells
        if chunks.is_text(cells.type):
            cells = present(cells, self._gaps(name))
        filled = ~np.asarray(cells.is_null(nan_is_null=True))
        if filled.any():
            row = int(filled.argmax())
            cause = (
                f"the column was empty in the first rows, but holds {cells[row].as_py()!r} here."
            )
            advice = "Name it in `columns` to use it, or in `exclude` to leave it out."
            raise RowError(row, name, f"{cause} {advice}")

    def _spelling(self, name: str) -> Spelling:
        return self._chunk.spellings.get(name, _PLAIN)

    def _gaps(self, name: str) -> list[str]:
        return tokens_for(self._spec.na_values, name)

    def _read(self, name: str, convert: Callable[[Column], T]) -> T:
        try:
            return convert(self.columns[name])
        except RowError as error:
            if self.judged is None or self.judged[error.row]:
                raise
        rows = np.ma.masked_array(np.arange(len(self._chunk)), ~self.judged)
        return convert(as_arrow(self.columns[name]).take(rows))


def _numbers(column: Column, name: str, spelling: Spelling, gaps: list[str]) -> Floats:
    if isinstance(column, np.ndarray) and column.ndim > 1:
        raise DataError(f"Column {name!r} should hold numbers, but has shape {column.shape}.")
    if chunks.is_real(column):
        return column
    if isinstance(column, np.ndarray) and (kind := chunks.kind_of_dtype(column.dtype)) != Kind.TEXT:
        raise DataError(f"Column {name!r} should hold real numbers, but its kind is: {kind}.")
    column = as_arrow(column)
    if chunks.is_plain(column):
        return chunks.filled(column, np.nan)
    if (kind := chunks.kind_of_arrow(column.type)) == Kind.TEXT:
        from lmsstream.table.text import parse_numbers

        if hasattr(column, "dictionary"):
            with contextlib.suppress(RowError):  # a bad value matters only if a row has it
                values = parse_numbers(column.dictionary.cast("string"), name, spelling, gaps)
                return np.append(values, np.nan)[places_of(column.indices)]
        return parse_numbers(column.cast("string"), name, spelling, gaps)
    if kind not in (Kind.NUMBER, Kind.EMPTY):
        raise DataError(f"Column {name!r} should hold real numbers, but its kind is: {kind}.")
    return chunks.arrow_numbers(column)
