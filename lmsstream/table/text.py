"""Text to numbers, a column at a time. Whatever does not fit the column's spelling is an error."""

import re
from collections.abc import Collection
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from lmsstream.arrays import Floats
from lmsstream.errors import RowError
from lmsstream.table.schema import SCALING_UNITS
from lmsstream.table.spelling import (
    FALSE,
    FULL_WIDTH,
    GROUPERS,
    MISSING_NUMBERS,
    SPACES,
    TRUE,
    Spelling,
    as_number,
    pattern,
)

_GAP = f"[{SPACES}]*"


def present(cells: Any, na_values: Collection[str]) -> Any:
    """The cells without their padding, and null where they are missing."""
    cells = pc.utf8_trim(cells, SPACES + "\t\r\n")
    cells = pc.utf8_trim(pc.replace_substring_regex(cells, '^="', ""), SPACES + "\"'")
    wide = pc.match_substring_regex(cells, f"^{FULL_WIDTH}$")
    if pc.any(wide).as_py():
        cells = pc.if_else(wide, pc.utf8_normalize(cells, "NFKC"), cells)
    missing = pc.is_in(cells, pa.array([*MISSING_NUMBERS, *na_values], cells.type))
    return pc.if_else(missing, None, cells)


def parse_numbers(cells: Any, name: str, spelling: Spelling, na_values: Collection[str]) -> Floats:
    signed_marks = [f"{mark}{gap}{spelling.sign}" for mark in na_values for gap in ("", " ")]
    original = present(cells, [*na_values, *signed_marks])
    text, signed = _undress(original, spelling)
    point, comma = (_matches(text, f"[-+]?{pattern(mark)}") for mark in ".,")
    if spelling.decimal is None:
        either = (
            point & comma & _matches(text, ".*,.*" if spelling.point_is_decimal else ".*[.,].*")
        )
        point, comma = point & ~either, comma & ~point
    else:
        point, comma = point & (spelling.decimal == "."), comma & (spelling.decimal == ",")
    infinite = _matches(text, "(?i:[-+]?inf(inity)?)")
    bad = ~((point | comma) & signed | infinite) & np.asarray(pc.is_valid(text))
    if bad.any():
        row = int(bad.argmax())
        raise RowError(row, name, _why_not(original[row].as_py(), spelling))
    text = pc.if_else(
        comma,
        pc.replace_substring(pc.replace_substring_regex(text, f"[.{GROUPERS}]", ""), ",", "."),
        pc.replace_substring_regex(text, f"[,{GROUPERS}]", ""),
    )
    text = pc.replace_substring_regex(text, "[dD]", "e")
    if exponent := SCALING_UNITS.get(spelling.sign):  # in the text, so that it is rounded once
        text = pc.replace_substring_regex(text, "^([-+0-9.]+)$", rf"\1e{exponent}")
    values: Floats = pc.cast(text, pa.float64()).to_numpy(zero_copy_only=False)
    return values


def _matches(text: Any, expression: str) -> Any:
    return np.asarray(pc.fill_null(pc.match_substring_regex(text, f"^(?:{expression})$"), False))


def _undress(text: Any, spelling: Spelling) -> tuple[Any, Any]:
    """Bare numbers, and which of them carried the sign that they had to."""
    for words, digit in ((TRUE, "1"), (FALSE, "0")):
        text = pc.if_else(pc.is_in(text, pa.array(words, text.type)), digit, text)
    signed: Any = True
    if spelling.sign:
        sign = re.escape(spelling.sign).replace("\\ ", " ")
        # An accountant writes zero as a dash.
        text = pc.replace_substring_regex(text, f"^{sign}{_GAP}-$|^-{_GAP}{sign}$", "0")
        signed = spelling.sign_is_optional or _matches(text, f"[-+−(0-9.,{GROUPERS}]+{sign}\\)?")
        text = pc.replace_substring_regex(
            text, f"^([-+−(]?){_GAP}{sign}{_GAP}|{_GAP}{sign}(\\)?)$", r"\1\2"
        )
    text = pc.replace_substring(text, "−", "-")
    return pc.replace_substring_regex(text, r"^\((.*)\)$|^(.*[0-9])-$", r"-\1\2"), signed


def _why_not(cell: str, spelling: Spelling) -> str:
    number, shown = as_number(cell), repr(cell[:40])
    if number is None:
        return (
            f"{shown} is not a number. If it marks a gap, pass it to --na-values; if the column "
            "is not numeric, use --exclude or --categorical."
        )
    if (
        spelling.sign
        and number.sign == spelling.sign
        and spelling.sign not in cell.replace(number.digits, "\0")
    ):
        return f"{shown} has both a currency and a unit. Remove one, or use --exclude."
    if number.sign != spelling.sign and (number.sign or not spelling.sign_is_optional):
        others = f"are in {spelling.sign!r}" if spelling.sign else "are bare numbers"
        return (
            f"{shown} does not match the column's other values, which {others}. "
            "Bring them to one unit, or use --exclude or --categorical."
        )
    if spelling.decimal is None:
        return (
            f"{shown} may have a decimal mark or a thousands separator. Pass --decimal . or "
            "--decimal ,"
        )
    return (
        f"{shown} is not a number with {spelling.decimal!r} as its decimal mark. Check --decimal."
    )
