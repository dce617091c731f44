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
_MOST_HEADING = 8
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
_MARKED = re.compile(r"[<>≤≥~] ?[-+]?[0-9.,]+|[-+]?[0-9.,]+\*+")  # a number with a reservation
_RULE = re.compile(r"[-=+_|:, ]*(---|===|--,-,|,-,--)[-=+_|:, ]*")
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
    is_padded: bool = False  # a space after a delimiter is then no sign of a sentence
    is_cut_at_spaces: bool = False

    @classmethod
    def of(cls, rows: Sequence[list[str]], delimiter: str, tokens: Sequence[str]) -> "Shape":
        """The last rows are judged, as they are past any heading."""
        # The columns have no names yet, so here one column's token counts in all.
        gaps = {*MISSING_NUMBERS, *tokens, *(token.rpartition("=")[2] for token in tokens)}
        width = len(rows[0])
        starts = (k for k, row in enumerate(rows[:_MOST_HEADING]) if any(map(is_bare_number, row)))
        last = rows[next(starts, 0) :][-min(SHAPE_ROWS, 20_000 // width + 4) :]
        samples = [Sample(column, gaps) for column in zip(*last, strict=True)]
        numeric = {j: own.unit for j, own in enumerate(samples) if own.kind == Kind.NUMBER}
        dated = [j for j, own in enumerate(samples) if own.kind == Kind.DATE]
        padded = sum(any(cell.startswith(" ") for cell in row[1:]) for row in last)
        return cls(width, numeric, dated, gaps, 2 * padded > len(last), delimiter == " ")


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
    def is_marked(self) -> bool:
        """Its numbers are written as `<0.5` or `12.5*`."""
        return any(map(_MARKED.fullmatch, self.words))

    @property
    def is_label(self) -> bool:
        """It has something like `Multiplier:` where a date belongs."""
        return self.has_word_for_date and self.cells[0].strip().endswith(":")

    @property
    def _has_fields(self) -> bool:
        """Its delimiters part cells, where those of a sentence are followed by a space."""
        later = [cell for cell in self.cells[1:] if cell.strip()]
        is_tight = self.shape.is_padded or not all(cell.startswith(" ") for cell in later)
        return bool(later) and is_tight and not self.shape.is_cut_at_spaces

    @property
    def _is_prose(self) -> bool:
        """A sentence may have a number after a comma, as in `Prepared by the office, 2021`."""
        first = self.cells[0]
        if self._has_fields or len(self.numbers) > 1:
            return False
        if self.shape.is_cut_at_spaces:
            return bool(_LABEL.match(first) and (self.words or not self.is_full))
        is_phrase = re.search(r"[^\W\d]{2,} +[^\W\d]{2,}", first) and not as_number(clean(first))
        is_misplaced = not self.is_full or 0 in self.shape.numeric or self.has_word_for_date
        return bool(_LABEL.match(first) or (is_phrase and is_misplaced))

    @property
    def has_values(self) -> bool:
        """It is a row for certain, even if it was cut short or has another delimiter."""
        numbers, words = self.numbers, self.words
        if self.is_comment:  # as `% female,51%` is not
            return self.is_full and bool(numbers or words) and all(map(as_number, words))
        if self._is_prose:
            return False
        if self.is_marked or (numbers and (self.is_full or len(numbers) > len(words))):
            return True
        dates = self._in(self.shape.dated).values()
        if any(is_date(cell) or re.fullmatch(r"[0-9][0-9/.: -]*", cell) for cell in dates):
            return True
        if self._has_fields and any(map(is_bare_number, self.cells[1:])):
            return True
        text = " ".join(self.cells)
        tokens = re.findall(r"[^,;|\s\"]+", text)
        count = sum(bool(_DIGITS.fullmatch(token)) for token in tokens)
        starts_as_one = count and _DIGITS.fullmatch(tokens[0]) and 2 * count >= len(tokens)
        is_miscut = count >= max(len(self.shape.numeric), 2) and 2 * count > len(tokens)
        return bool(starts_as_one or is_miscut or _CONTROLS.search(text))

    @property
    def is_heading(self) -> bool:
        """Just under a header, say whether it holds units or the like, and is no spoilt row."""
        if self.is_units or self.is_label or _RULE.fullmatch(",".join(self.cells)):
            return True
        if self.has_values or self.is_comment:
            return not self.has_values
        if len(self.cells) < self.shape.width - 1:
            return False
        words = self.words
        filled = self._in(range(self.shape.width)).values()
        has_amounts = any(map(as_number, words)) and not all(map(as_number, filled))
        # Such are `Bob,absent,absent` and `Bob,12kg,130cm`.
        is_named_row = len(filled) > len(words) and (len(set(words)) == 1 or has_amounts)
        return self.has_word_for_date or not (is_named_row or all(map(_SPOILT.fullmatch, words)))

    def is_note(self, is_apart: bool) -> bool:
        """Say the same of a line with no values after the last row, or `is_apart` from it."""
        if self.is_comment or _LABEL.match(self.cells[0]) or _RULE.fullmatch(",".join(self.cells)):
            return True
        if self._is_prose or self.has_word_for_date:
            return True
        if not self.is_full:
            return is_apart or not self._has_fields
        is_title = self.n_filled == 1 and len(self.cells) > 1 and bool(self.cells[0].strip())
        if all(map(_SPOILT.fullmatch, self.words)):
            return is_title and is_apart
        is_sentence = not self._has_fields and any(" " in cell for cell in self.cells)
        return is_title or is_apart or is_sentence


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
