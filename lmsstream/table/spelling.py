"""How a column of text spells its numbers, judged on a sample of it."""

import re
import unicodedata
from collections import Counter
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from lmsstream.table.columns import Kind, Kinds
from lmsstream.table.date_text import Orders, orders_of
from lmsstream.table.tokens import tokens_for
from lmsstream.table.units import SCALING_UNITS

MISSING_LABELS = ("", "NA", "NaN", "nan", "?", "<NA>", "\\N")
_ONLY_IN_NUMBERS = ("N/A", "n/a", "#N/A", "na", "NAN", "-nan", "null", "NULL", "None", ".")
MISSING_NUMBERS = MISSING_LABELS + _ONLY_IN_NUMBERS
TRUE, FALSE = ("true", "True", "TRUE"), ("false", "False", "FALSE")

SPACES = " \u00a0\u202f\u2009"
FULL_WIDTH = "[０-９．，－＋]+"
GROUPERS = SPACES + "'’"
_EXPONENT = r"(?:[eEdD][+-]?[0-9]+)?"
_CODES = (
    "USD EUR GBP JPY CHF CAD AUD NZD CNY RMB HKD SGD TWD KRW INR IDR THB MYR PHP VND PKR SEK NOK "
    "DKK PLN CZK HUF RON RUB UAH TRY ILS AED SAR EGP ZAR NGN KES BRL MXN ARS CLP COP"
)
_SYMBOLS = "£¥¢฿֏₠-₿"
_CURRENCY = rf"[A-Z]{{0,2}}\$|[{_SYMBOLS}]|{_CODES.replace(' ', '|')}|Rs\.?|Rp|kr\.?|zł|Kč"
_WORD = rf"(?:[^\W\d_]|[°/·²³${_SYMBOLS}])+(?:\^?-?[23])?\.?"
_UNIT = rf"[{''.join(SCALING_UNITS)}]|{_WORD}(?: {_WORD})?"
_STREET = re.compile(
    r".+ (st|street|rd|road|ave?|avenue|blvd|boulevard|dr|drive|ln|lane|way|ct|court|pl|place|hwy"
    r"|highway|pkwy|parkway|terrace|close|crescent|square|circle|str|straße)\.?",
    re.IGNORECASE,
)
_DRESSED = re.compile(
    rf"[-+−(]?\s*(?P<prefix>{_CURRENCY})?\s*[-+−(]?"
    rf"(?P<digits>[.,]?[0-9](?:[0-9.,{GROUPERS}]*[0-9])?[.,]?{_EXPONENT})\)?"
    rf"\s*(?P<suffix>{_CURRENCY}|{_UNIT})?[)-]?"
)
_POINTED = re.compile(r"-?[0-9]+\.(?:[0-9]{1,2}|[0-9]{4,})")  # the usual case, and beyond doubt
_ZERO = re.compile(rf"(?:{_CURRENCY})\s*-|-\s*(?:{_CURRENCY})")  # as accountants write it
_INFINITY = re.compile(r"[-+]?inf(inity)?", re.IGNORECASE)
_DATE = re.compile(
    r"(\d{1,4}([-/.])(\d{1,2}|[A-Za-z]{3})\2\d{1,4}|\d{4}-\d\d|\d{8}T\d+|\d{1,2}:\d\d)([T :.].*|Z)?"
    r"|[12]\d{3}[ -]?[QqMmWwH]\d\d?|\d\d?[ -](Jan|Feb|Mar|Apr|May|Jun|Jul|Aug|Sep|Oct|Nov|Dec)\w*"
)
_OCTET = "(?:25[0-5]|2[0-4][0-9]|1[0-9][0-9]|[1-9]?[0-9])"
_IP_ADDRESS = re.compile(rf"{_OCTET}(?:\.{_OCTET}){{3}}")
_NO_UNITS = {"st", "nd", "rd", "th", "am", "pm", "AM", "PM"}


def pattern(decimal: str) -> str:
    """Give the pattern of an unsigned number with this decimal mark, grouped or not."""
    mark, other = ("\\.", ",") if decimal == "." else (",", "\\.")
    grouped = rf"[1-9][0-9]{{0,2}}(?:[{other}{GROUPERS}][0-9]{{3}})+"
    lakhs = r"|[1-9][0-9]?(?:,[0-9]{2})+,[0-9]{3}" if decimal == "." else ""
    return rf"(?:(?:[0-9]+|{grouped}{lakhs})(?:{mark}[0-9]*)?|{mark}[0-9]+){_EXPONENT}"


_PATTERNS = {decimal: re.compile(pattern(decimal)) for decimal in ".,"}
_PLAIN = {
    decimal: re.compile(rf"[-+]?[0-9]*[{decimal}]?[0-9]*([eE][-+]?[0-9]+)?") for decimal in ".,"
}


@dataclass(frozen=True)
class Spelling:
    """`decimal` is None where nothing has shown which mark it is: `1,234` is then refused."""

    decimal: str | None = None
    unit: str = ""  # a unit or "%", which every value must carry, or a currency, which it may
    point_is_decimal: bool = True  # `1.234` needs no more evidence
    plain: bool = True  # a parser of bare numbers reads the sample
    date_orders: Orders | None = None  # that the sample allows, if it has dates such as 3/4/2020
    is_coded: bool = False  # its source has types, and stores these whole numbers as text
    is_numeric: bool = False  # the sample holds numbers

    @property
    def unit_is_optional(self) -> bool:
        return not self.unit or _is_currency(self.unit)


def _is_currency(unit: str) -> bool:
    return re.fullmatch(_CURRENCY, unit) is not None


class Number(NamedTuple):
    digits: str
    unit: str
    decimals: str  # the marks under which it is a number


def as_number(text: str) -> Number | None:
    if text.isascii() and text.isdigit():
        return Number(text, "", ".,")
    if _POINTED.fullmatch(text):
        return Number(text.lstrip("-"), "", ".")
    if text in TRUE or text in FALSE or _INFINITY.fullmatch(text) or _ZERO.fullmatch(text):
        return Number("", "", ".,")
    found = _DRESSED.fullmatch(text) if len(text) < 400 else None
    if not found or is_date(text) or re.fullmatch(r"\d+[dD]\d+", text):
        return None
    if found["suffix"] in _NO_UNITS or _STREET.fullmatch(found["suffix"] or ""):
        return None
    decimals = "".join(
        mark for mark, number in _PATTERNS.items() if number.fullmatch(found["digits"])
    )
    unit = (found["prefix"] or "") + (found["suffix"] or "")
    return Number(found["digits"], unit, decimals) if decimals else None


def is_date(text: str) -> bool:
    return _DATE.fullmatch(text) is not None


def clean(cell: str) -> str:
    """Strip padding, and the quotes and marks that keep a cell as text in a spreadsheet."""
    text = cell.strip().removeprefix("=").strip("\"'").strip()
    is_wide = not text.isascii() and re.fullmatch(FULL_WIDTH, text)
    return unicodedata.normalize("NFKC", text) if is_wide else text


def _are_codes(units: set[str]) -> bool:
    """Seats such as `12A`, and addresses such as `12 High Street`, have no unit."""
    lettered = {unit for unit in units if len(unit) == 1 and unit in "ABCDEF"}
    return len(lettered) > 1 or sum(" " in unit for unit in units) > 2 or len(units) > 12


class Sample:
    """What the first cells of one column show."""

    def __init__(self, cells: Iterable[str], na_values: Collection[str] = ()) -> None:
        counts = Counter(map(clean, cells))
        for token in (*MISSING_NUMBERS, *na_values):
            counts.pop(token, None)
        self.numbers = {text: number for text in counts if (number := as_number(text))}
        if _are_codes({number.unit for number in self.numbers.values()}):
            self.numbers = {
                text: number for text, number in self.numbers.items() if not number.unit
            }
        if 2 * sum(_IP_ADDRESS.fullmatch(text) is not None for text in counts) > len(counts):
            self.numbers = {}  # `192.168.100.101` would pass for thousands
        words = [text for text in counts if text not in self.numbers]
        numeric = sum(counts[text] for text in self.numbers)
        marks_only = not any(letter.isalnum() for word in words for letter in word)
        are_strays = (len(words) <= 3 and len(self.numbers) > 3) or (numeric and marks_only)
        self._words = words
        if not counts:
            self.kind = Kind.EMPTY
        elif 2 * numeric >= counts.total() or are_strays:
            self.kind = Kind.NUMBER  # the words are strays, and will be errors
        else:
            dates = sum(map(is_date, words))
            self.kind = Kind.DATE if 2 * dates > len(words) else Kind.TEXT

    def evidence(self) -> str | None:
        """Give the decimal mark, where some value can be read in one way only."""
        marks = Counter(n.decimals for n in self.numbers.values() if len(n.decimals) == 1)
        if marks:
            return marks.most_common(1)[0][0]
        return "." if self._grouped_by(",") else None

    def _grouped_by(self, mark: str) -> bool:
        """`950` beside `1,200` shows it: what drops one's decimals would drop the other's zeros."""
        digits = [number.digits for number in self.numbers.values()]
        short = any(text.isdigit() and len(text) <= 3 for text in digits)
        return short and any(mark in text and text.endswith("0") for text in digits)

    @property
    def unit(self) -> str:
        """A currency is the column's unit if any value has it. Otherwise the commonest is."""
        units = Counter(number.unit for number in self.numbers.values())
        return max(units, key=lambda unit: (_is_currency(unit), units[unit]), default="")

    def spelling(self, decimal: str | None, point_is_decimal: bool) -> Spelling:
        plain = all(_PLAIN[decimal or "."].fullmatch(text) for text in self.numbers)
        point_is_decimal = point_is_decimal and not self._grouped_by(".")
        orders, is_numeric = orders_of(self._words), self.kind == Kind.NUMBER
        return Spelling(decimal, self.unit, point_is_decimal, plain, orders, is_numeric=is_numeric)


def judge_columns(
    cells: Mapping[str, Sequence[str]],
    na_values: Collection[str],
    decimal: str | None = None,
    delimiter: str = ",",
) -> tuple[dict[str, Kind], dict[str, Spelling]]:
    """Give each column's kind and spelling. One with no sure decimal mark follows the others."""
    samples = {name: Sample(column, tokens_for(na_values, name)) for name, column in cells.items()}
    shown = {
        name: sample.evidence() for name, sample in samples.items() if sample.kind == Kind.NUMBER
    }
    marks = set(shown.values()) - {None}
    common = next(iter(marks)) if len(marks) == 1 else None
    point_is_decimal = delimiter == "," or (delimiter != ";" and not marks)
    spellings = {
        name: sample.spelling(decimal or shown.get(name) or common, point_is_decimal)
        for name, sample in samples.items()
    }
    return {name: sample.kind for name, sample in samples.items()}, spellings


def units_of(
    spellings: Mapping[str, Spelling], kinds: Kinds, names: Iterable[str | None]
) -> dict[str, str]:
    """Give the unit of each named column that holds numbers written as text."""
    written = (name for name in names if name is not None and name in spellings)
    return {name: spellings[name].unit for name in written if kinds[name] == Kind.NUMBER}
