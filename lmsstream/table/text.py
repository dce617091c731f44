"""Text to numbers, a column at a time. Whatever does not fit the column's spelling is an error."""

import re
from collections.abc import Collection
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from lmsstream.arrays import Floats
from lmsstream.errors import RowError
from lmsstream.table import spelling as rules
from lmsstream.table.spelling import GROUPERS, SPACES, Spelling, as_number
from lmsstream.table.units import SCALING_UNITS

_EITHER_MARK = "`decimal='.'` or `decimal=','`"
_GAP = f"[{SPACES}]*"


def present(cells: Any, na_values: Collection[str]) -> Any:
    """Strip the cells of their padding, and make them null where they are missing."""
    cells = pc.utf8_trim(cells, SPACES + "\t\r\n")
    cells = pc.utf8_trim(pc.replace_substring_regex(cells, '^="', ""), SPACES + "\"'")
    wide = pc.match_substring_regex(cells, f"^{rules.FULL_WIDTH}$")
    if pc.any(wide).as_py():
        cells = pc.if_else(wide, pc.utf8_normalize(cells, "NFKC"), cells)
    missing = pc.is_in(cells, pa.array([*rules.MISSING_NUMBERS, *na_values], cells.type))
    return pc.if_else(missing, None, cells)


def parse_numbers(cells: Any, name: str, spelling: Spelling, na_values: Collection[str]) -> Floats:
    marks_with_unit = [f"{mark}{gap}{spelling.unit}" for mark in na_values for gap in ("", " ")]
    original = present(cells, [*na_values, *marks_with_unit])
    text, has_unit = _undress(original, spelling)
    point, comma = (_matches(text, f"[-+]?{rules.pattern(mark)}") for mark in ".,")
    if spelling.decimal is None:
        doubtful = ".*,.*" if spelling.point_is_decimal else ".*[.,].*"
        either = point & comma & _matches(text, doubtful)
        point, comma = point & ~either, comma & ~point
    else:
        point, comma = point & (spelling.decimal == "."), comma & (spelling.decimal == ",")
    infinite = _matches(text, "(?i:[-+]?inf(inity)?)")
    bad = ~((point | comma) & has_unit | infinite) & np.asarray(pc.is_valid(text))
    if bad.any():
        row = int(bad.argmax())
        raise RowError(row, name, _why_not(original[row].as_py(), spelling))
    pointed = pc.replace_substring(pc.replace_substring_regex(text, f"[.{GROUPERS}]", ""), ",", ".")
    text = pc.if_else(comma, pointed, pc.replace_substring_regex(text, f"[,{GROUPERS}]", ""))
    text = pc.replace_substring_regex(text, "[dD]", "e")
    if exponent := SCALING_UNITS.get(spelling.unit):  # in the text, so that it is rounded once
        text = pc.replace_substring_regex(text, "^([-+0-9.]+)$", rf"\1e{exponent}")
    values: Floats = pc.cast(text, pa.float64()).to_numpy(zero_copy_only=False)
    return values


def _matches(text: Any, expression: str) -> Any:
    return np.asarray(pc.fill_null(pc.match_substring_regex(text, f"^(?:{expression})$"), False))


def _undress(text: Any, spelling: Spelling) -> tuple[Any, Any]:
    """Give bare numbers, and which of them carried the unit that they had to."""
    for words, digit in ((rules.TRUE, "1"), (rules.FALSE, "0")):
        text = pc.if_else(pc.is_in(text, pa.array(words, text.type)), digit, text)
    has_unit: Any = True
    if spelling.unit:
        unit = re.escape(spelling.unit).replace("\\ ", " ")
        # An accountant writes zero as a dash.
        text = pc.replace_substring_regex(text, f"^{unit}{_GAP}-$|^-{_GAP}{unit}$", "0")
        has_unit = spelling.unit_is_optional or _matches(text, f"[-+−(0-9.,{GROUPERS}]+{unit}\\)?")
        text = pc.replace_substring_regex(
            text, f"^([-+−(]?){_GAP}{unit}{_GAP}|{_GAP}{unit}(\\)?)$", r"\1\2"
        )
    text = pc.replace_substring(text, "−", "-")
    return pc.replace_substring_regex(text, r"^\((.*)\)$|^(.*[0-9])-$", r"-\1\2"), has_unit


def _why_not(cell: str, spelling: Spelling) -> str:
    number = as_number(cell)
    shown = repr(cell[:40])
    if number is None:
        return (
            f"{shown} is not a number. If it marks a gap, pass it to `na_values`; if the column "
            "is not numeric, use `exclude` or `categorical`."
        )
    is_two_units = spelling.unit not in cell.replace(number.digits, "\0")
    if number.unit == spelling.unit and is_two_units:
        return f"{shown} has both a currency and a unit. Remove one, or use `exclude`."
    if number.unit != spelling.unit and (number.unit or not spelling.unit_is_optional):
        others = f"are in {spelling.unit!r}" if spelling.unit else "are bare numbers"
        return (
            f"{shown} does not match the column's other values, which {others}. "
            "Bring them to one unit, or use `exclude` or `categorical`."
        )
    if spelling.decimal is None:
        return f"{shown} may have a decimal mark or a thousands separator. Pass {_EITHER_MARK}"
    return f"{shown} is not a number with {spelling.decimal!r} as decimal mark. Check `decimal`."
