"""Whole records of UTF-8 to columns. pyarrow reads bare numbers, and the rest goes as text."""

import contextlib
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Iterator
from typing import Any

import numpy as np
import pyarrow as pa
from pyarrow import csv

from lmsstream.errors import RowError
from lmsstream.sources.text import notes, records
from lmsstream.sources.text.layout import FOOTER_LINES, TOTAL, Layout
from lmsstream.table.chunks import ColumnChunk, as_numpy
from lmsstream.table.expressions.checking import LONG
from lmsstream.table.spec import Spec
from lmsstream.table.spelling import MISSING_NUMBERS

OTHER_ENCODING = "it is not in the encoding that the file began in. Pass `encoding`."
_TOTALS = "it looks like a row of totals, which is no observation."


class Parser(ABC):
    delimiter: str
    every_row: bool

    @abstractmethod
    def parse(self, data: bytes, is_last: bool = False) -> Iterator[ColumnChunk]:
        """Yield the rows before the first fault, and then raise a `RowError` for it."""

    @abstractmethod
    def notes_start(self, data: bytes) -> int | None:
        """The data starts with a record. Give the offset of any notes after its last row."""

    def may_follow_a_table(self, record: bytes) -> bool:
        """Say whether a faulty record may be no damaged row, but the start of something else."""
        return False

    def rows_length(self, data: bytes) -> int:
        """Measure the data without what may lie under the table."""
        start = self.notes_start(data)
        if start is not None:
            data = data[:start]
        return len(data) if self.every_row else records.filled_length(data, self.delimiter)


class DelimitedParser(Parser):
    def __init__(self, layout: Layout, delimiter: str, spec: Spec, every_row: bool) -> None:
        self.delimiter = delimiter
        self.every_row = every_row
        self._names = layout.names
        self._shape = layout.shape
        self._refuse_totals = not (layout.has_totals or every_row)
        self._needed = [name for name in spec.needed if name in layout.kinds]
        self._spellings = {name: layout.spellings[name] for name in self._needed}
        self._empty = set(spec.empty)
        self._gaps = [*MISSING_NUMBERS, *spec.na_values]
        self._met_gaps = bool(spec.na_values)
        self._exact = spec.plan.read_by_digits.intersection(self._needed)
        bare = {
            name: spelling
            for name, spelling in self._spellings.items()
            if spelling.plain
            and not spelling.unit
            and name not in (*spec.read_as_text, *spec.empty)
        }
        marks = Counter(spelling.decimal for spelling in bare.values() if spelling.decimal)
        self._decimal = marks.most_common(1)[0][0] if marks else "."
        self._bare = {
            name for name, spelling in bare.items() if (spelling.decimal or ".") == self._decimal
        }
        # `1.234` may be a thousand and more in these, so a point sends them the careful way.
        self._undecided = {
            name for name in self._bare if not (bare[name].decimal or bare[name].point_is_decimal)
        }

    def notes_start(self, data: bytes) -> int | None:
        return notes.notes_start(data, self.delimiter, self._shape)

    def may_follow_a_table(self, record: bytes) -> bool:
        return any(
            not (own.is_full and own.has_values) or any(map(TOTAL.fullmatch, own.cells[:3]))
            for own in notes.shaped_records(record, self.delimiter, self._shape)[:1]
        )

    def parse(self, data: bytes, is_last: bool = False) -> Iterator[ColumnChunk]:
        fault = records.first_fault(data, self.delimiter)
        fault = fault or (self._total(data) if is_last else None)
        if fault is None and len(self._names) > 1 and (chunk := self._read_typed(data)) is not None:
            yield chunk
            return
        yield from self._parse_carefully(data, fault)

    def _read_typed(self, data: bytes) -> ColumnChunk | None:
        """Looking each cell up among the marks for missing is put off until a file has a gap."""
        for gaps in (self._gaps,) if self._met_gaps else ([], self._gaps):
            with contextlib.suppress(pa.ArrowInvalid):
                chunk = self._read(data, gaps)
                if rounded := {name for name in self._exact if _is_rounded(chunk.columns[name])}:
                    self._bare = self._bare - rounded
                    return None
                return chunk
            self._met_gaps = True
        return None

    def _total(self, data: bytes) -> tuple[int, str] | None:
        """Find a label among the last lines that is no ordinary value of the table."""
        end = records.filled_length(data, self.delimiter)
        above, *footer = (b"\n" + data[:end].rstrip()).rsplit(b"\n", FOOTER_LINES)
        start = len(above)
        for line in footer if self._refuse_totals else ():
            for cell in line.split(self.delimiter.encode())[:3]:
                label = cell.strip(b' "\r')
                if TOTAL.fullmatch(label.decode("latin-1")) and above.count(label) < 2:
                    return start, _TOTALS
            start += len(line) + 1
        return None

    def _parse_carefully(self, data: bytes, fault: tuple[int, str] | None) -> Iterator[ColumnChunk]:
        starts, ends = records.row_spans(data, self.delimiter)
        good, cause = len(starts), None
        if fault:
            good, cause = int(np.searchsorted(ends, fault[0], "right")), fault[1]
        counts = records.field_counts(data, self.delimiter, starts, ends)
        width = len(self._names)
        spans = zip(starts[:good].tolist(), ends[:good].tolist(), strict=True)
        lines = [data[start:end] for start, end in spans]
        for row in np.flatnonzero(counts[:good] != width).tolist():
            if records.filled_length(lines[row], self.delimiter):
                good, cause = row, f"it has {counts[row]} fields, but the table has {width}."
                break
            lines[row] = self.delimiter.encode() * (width - 1) + b"\n"
        if good:
            chunk = self._read(b"".join(lines[:good]), None)
            if (bad := _first_undecodable(chunk)) is not None:
                chunk = chunk[:bad]
                good = bad
                cause = OTHER_ENCODING
            yield chunk
        if cause:
            raise RowError(good, None, cause)

    def _read(self, data: bytes, gaps: list[str] | None) -> ColumnChunk:
        """Without `gaps`, every column is read as text."""
        typed = gaps is not None
        types = dict.fromkeys(self._needed, pa.string())
        if typed:
            bare = self._bare - self._undecided if self._undecided and b"." in data else self._bare
            types |= dict.fromkeys(bare, pa.float64())
            types |= dict.fromkeys(self._empty & types.keys(), pa.null())
        table = csv.read_csv(
            pa.BufferReader(data),
            csv.ReadOptions(use_threads=False, block_size=len(data) + 1, column_names=self._names),
            csv.ParseOptions(delimiter=self.delimiter, newlines_in_values=b'"' in data),
            csv.ConvertOptions(
                check_utf8=typed,
                column_types=types,
                include_columns=self._needed,
                null_values=gaps,
                decimal_point=self._decimal,
            ),
        )
        columns = dict(zip(self._needed, table.columns, strict=False))
        return ColumnChunk(columns, table.num_rows, self._spellings, from_text=True)


def _is_rounded(column: Any) -> bool:
    """Say whether reading a column as float64 may have cost an integer its last digits."""
    return bool(column.type == pa.float64() and (np.abs(as_numpy(column)) >= LONG).any())


def _first_undecodable(chunk: ColumnChunk) -> int | None:
    rows = []
    for column in chunk.columns.values():
        try:
            column.validate(full=True)
        except pa.ArrowInvalid:
            cells: Any = column.cast(pa.binary()).to_pylist()
            is_whole = (cell.decode(errors="ignore").encode() == cell for cell in cells)
            rows.append(list(is_whole).index(False))
    return min(rows, default=None)
