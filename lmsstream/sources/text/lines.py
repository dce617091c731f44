"""The one rule for where a table starts and ends: it runs from its first row to its last.

A line with values in the columns of numbers or dates is a row, whole or damaged. Other lines above
the rows are their heading, and those below are notes. Between two rows, any such line is an error.
"""

import functools
import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field

from lmsstream.table.columns import Kind
from lmsstream.table.spelling import MISSING_NUMBERS, Sample, as_number, clean, is_date

SHAPE_ROWS = 200
MOST_NOTES = 1000  # lines
_UNIT = re.compile(
    r"[\[(].*[\])]|\S{0,3}[%°/µ²³$€£]\S{0,3}|-|[kcmh]?(m|g|s|l|V|A|W|Wh|Pa|Hz|N|J)"
    r"|K|min|h|yr|mo|ppm|deg[CFT]?|degrees|USD|EUR|years"
)
# What people and programs write in a row where they have no number.
_SPOILT = re.compile(
    r"#[A-Z/0]+[!?]?|\W{1,2}|\.{3}|\*+|n\.? ?[ad]\.?|err(or)?"
    r"|missing|unknown|pending|nil|tb[acd]|x",
    re.IGNORECASE,
)
_LABEL = re.compile(
    r"\W*((data )?sources?|(foot)?notes?|quelle|fuente|stand|remarks?)\s*:|\s*(©|copyright\b)",
    re.IGNORECASE,
)
_DIGITS = re.compile(r"[-+]?[0-9]*\.?[0-9]+([eE][-+]?[0-9]+)?")
_CONTROLS = re.compile(r"[\x00-\x08\x0e-\x19\x1c-\x1f]")


@dataclass(frozen=True)
class Shape:
    """What a table's rows are like."""

    width: int = 0
    numeric: Mapping[int, str] = field(default_factory=dict)  # such columns' places and units
    dated: Collection[int] = ()
    gaps: Collection[str] = ()
    has_labels: bool = False  # a first cell such as `Note: x` is one of its ordinary values

    @classmethod
    def of(cls, rows: Sequence[list[str]], tokens: Sequence[str]) -> "Shape":
        """The last rows are judged, as they are past any heading."""
        # The columns have no names yet, so here one column's token counts in all.
        gaps = {*MISSING_NUMBERS, *tokens, *(token.rpartition("=")[2] for token in tokens)}
        width = len(rows[0])
        last = rows[-min(SHAPE_ROWS, 20_000 // width + 4) :]
        samples = [Sample(column, gaps) for column in zip(*last, strict=True)]
        numeric = {j: own.unit for j, own in enumerate(samples) if own.kind == Kind.NUMBER}
        dated = [j for j, own in enumerate(samples) if own.kind == Kind.DATE]
        plain = [k for k, row in enumerate(rows) if not _LABEL.match(row[0])]
        return cls(width, numeric, dated, gaps, not plain or plain[-1] - plain[0] >= len(plain))


@dataclass(frozen=True)
class Record:
    line: int  # from 1
    last_line: int
    cells: list[str]
    is_comment: bool = False
    shape: Shape = Shape()

    def _in(self, columns: Collection[int]) -> dict[int, str]:
        cells = {j: clean(self.cells[j]) for j in columns if j < len(self.cells)}
        return {j: cell for j, cell in cells.items() if cell not in self.shape.gaps}

    @functools.cached_property
    def _filled(self) -> list[tuple[str, bool]]:
        """These are its cells in the numeric columns, each with whether it is a number."""
        numbers = ((j, cell, as_number(cell)) for j, cell in self._in(self.shape.numeric).items())
        return [
            (cell, number is not None and number.unit in ("", self.shape.numeric[j]))
            for j, cell, number in numbers
        ]

    @property
    def numbers(self) -> list[str]:
        return [cell for cell, is_number in self._filled if is_number]

    @property
    def words(self) -> list[str]:
        return [cell for cell, is_number in self._filled if not is_number]

    @property
    def n_filled(self) -> int:
        return sum(bool(cell.strip()) for cell in self.cells)

    @property
    def is_full(self) -> bool:
        return len(self.cells) == self.shape.width

    @property
    def is_data(self) -> bool:
        is_title = len(self.cells) > 1 and self.n_filled == 1 and not self.numbers
        return not is_title and (not self.words or len(self.numbers) > len(self.words))

    @property
    def is_units(self) -> bool:
        words = self.words
        units = [word for word in words if _UNIT.fullmatch(word)]
        is_spoilt_row = self.numbers or any(word.startswith("#") for word in words)
        return not is_spoilt_row and 2 * len(units) >= len(words) and bool(set(units) - {"-"})

    @property
    def has_word_for_date(self) -> bool:
        cells = self._in(self.shape.dated).values()
        return any(not is_date(cell) and not _SPOILT.fullmatch(cell) for cell in cells)

    @property
    def has_values(self) -> bool:
        """It is a row for certain, even if it was cut short or has another delimiter."""
        if self.is_comment or self._is_prose:
            return False
        if self.numbers and (self.is_full or len(self.numbers) > len(self.words)):
            return True
        dates = self._in(self.shape.dated).values()
        if any(is_date(cell) or re.fullmatch(r"[0-9][0-9/.: -]*", cell) for cell in dates):
            return True
        text = " ".join(self.cells)
        tokens = re.findall(r"[^,;|\s\"]+", text)
        count = sum(bool(_DIGITS.fullmatch(token)) for token in tokens)
        starts_as_one = count and _DIGITS.fullmatch(tokens[0]) and 2 * count >= len(tokens)
        is_miscut = count >= max(len(self.shape.numeric), 2) and 2 * count > len(tokens)
        return bool(starts_as_one or is_miscut or _CONTROLS.search(text))

    @property
    def _is_prose(self) -> bool:
        """A sentence may have a number after a comma, as in `Prepared by the office, 2021`."""
        first, *rest = self.cells
        if _LABEL.match(first) and not self.shape.has_labels and len(self.numbers) < 2:
            return True
        is_phrase = re.search(r"[^\W\d]{2,} +[^\W\d]{2,}", first) and not as_number(clean(first))
        is_misplaced = not self.is_full or 0 in self.shape.numeric or self.has_word_for_date
        is_spaced = all(cell.startswith(" ") for cell in rest if cell)
        return bool(is_phrase and is_misplaced and is_spaced and len(self.numbers) < 2)

    @property
    def is_heading(self) -> bool:
        """Just under a header, say whether it holds units or the like, and is no spoilt row."""
        if self.is_comment or self.is_units:
            return True
        words = self.words
        if self.has_values or len(self.cells) < self.shape.width - 1:
            return False
        if self.has_word_for_date:
            return True
        has_text = len(self._in(range(self.shape.width))) > len(words)
        is_named_row = has_text and len(set(words)) == 1  # such as `Bob,absent,absent`
        return not is_named_row and not all(map(_SPOILT.fullmatch, words))

    def is_note(self, is_apart: bool) -> bool:
        """Say the same of a line with no values after the last row, or `is_apart` from it."""
        if self.is_comment or self._is_prose or not self.is_full or self.has_word_for_date:
            return True
        words = self.words
        is_title = self.n_filled == 1 and len(self.cells) > 1 and bool(self.cells[0].strip())
        if all(map(_SPOILT.fullmatch, words)):
            return is_title and is_apart
        return is_title or is_apart or any(" " in word or not word.strip("-=_") for word in words)


def is_bare_number(cell: str) -> bool:
    number = as_number(clean(cell))
    return number is not None and not number.unit


def count_rows(tail: Sequence[Record], before: int) -> int:
    """Count the records that are rows, among the last ones, which have no values.

    `before` is the last line of the row above them.
    """
    for count, record in enumerate(tail):
        if record.is_note(is_apart=record.line > before + 1):
            return count
        before = record.last_line
    return len(tail)
