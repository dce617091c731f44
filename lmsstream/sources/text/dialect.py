"""A text file's encoding and delimiter, and the habits that are undone before it is parsed."""

import re
from collections import Counter
from dataclasses import dataclass

import numpy as np

from lmsstream.errors import DataError
from lmsstream.sources.text.lines import MOST_NOTES
from lmsstream.table.options import Options
from lmsstream.table.spelling import MISSING_NUMBERS, as_number, clean, is_date

COMMENT = re.compile(r'\s*"?(#(?![A-Z/0]+[!?]|N/A)|%|//)')  # `#DIV/0!` is a value
NOT_TEXT = (
    "it is not text, HDF5, netCDF, Zarr, Parquet, Arrow or .npy. If it is text, pass `encoding`."
)
_ENCODINGS = ["ascii", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "cp1252"]
# A delimiter such as Hive's 0x01, or DOS's closing 0x1A, would pass for a sign of binary data.
_WITHOUT_CONTROLS = bytes.maketrans(bytes(range(1, 32)), b" " * 31)
_DELIMITERS = "\t;|, "  # the less a mark is used within a field, the earlier it comes
_QUOTED_FIELD = re.compile(r'(?<![^,;\t| \n])"(?:[^"\\]|""|\\.)*+"(?![^,;\t| \r\n])')
_HAS_NUMBER_CELL = re.compile(r"([,;\t|]|[0-9] )-?[0-9][0-9.]*($|[,;\t|]| -?[0-9])")
_QUOTED = "\0"  # stands for a quoted field, which the right mark leaves alone in its cell
_FIRST_LINES, _LAST_LINES = 5, 40  # a header may be in the first, and the last are past any title
_JUDGED_CELLS = 2000
Merit = tuple[bool, bool, int]


@dataclass(frozen=True)
class Dialect:
    encoding: str
    delimiter: str
    bare_returns: bool = False  # lines end in a carriage return alone
    padded_quotes: bool = False
    escaped_quotes: bool = False  # `\"`

    @property
    def is_plain(self) -> bool:
        """Its bytes can be parsed as they lie."""
        untidy = self.bare_returns or self.padded_quotes or self.escaped_quotes
        return self.encoding in ("utf-8", "utf-8-sig") and self.delimiter != " " and not untidy

    def tidy(self, lines: bytes) -> bytes:
        """Make whole lines of UTF-8 fit for the parser. No line is added or removed."""
        if self.escaped_quotes:
            lines = re.sub(
                rb'\\([\\"])', lambda found: b'""' if found[1] == b'"' else found[0], lines
            )
        if self.padded_quotes:
            lines = re.sub(
                rb"(?m)(^|" + re.escape(self.delimiter.encode()) + rb') +"', rb'\1"', lines
            )
        return _single_spaced(lines) if self.delimiter == " " and lines else lines


def _single_spaced(lines: bytes) -> bytes:
    codes = np.frombuffer(lines.replace(b"\t", b" "), np.uint8)
    for neighbour, breaks in ((np.s_[:-1], b" \n"), (np.s_[1:], b"\r\n")):
        beside = np.pad(codes, 1, constant_values=10)[neighbour][neighbour]
        codes = codes[(codes != 32) | ~np.isin(beside, list(breaks))]
    return codes.tobytes()


def detect_encoding(head: bytes) -> str:
    """A file that begins in ASCII is read as UTF-8, which may follow."""
    import chardet

    sample = head.translate(_WITHOUT_CONTROLS)
    found = chardet.detect(sample, include_encodings=_ENCODINGS, max_bytes=len(head) + 1)
    if found["encoding"] is None:
        raise DataError(NOT_TEXT)
    return "utf-8" if found["encoding"] == "ascii" else found["encoding"]


def has_bare_returns(text: str) -> bool:
    returns, feeds = text.count("\r"), text.count("\n")
    return returns > 2 * feeds + 1 or (returns > 0 and not feeds)


def detect_dialect(text: str, encoding: str, options: Options) -> Dialect:
    """`text` is the start of the file."""
    bare_returns = has_bare_returns(text)
    lines = re.split("\r" if bare_returns else "\n", text)[options.skip_rows :]
    stated = re.fullmatch(r'"?sep=(.)"?\s*', lines[0]) if lines else None
    delimiter = options.delimiter or (stated[1] if stated else _detect_delimiter(lines))
    mark = re.escape(delimiter)
    padded = delimiter != " " and re.search(rf'(?m)(^|{mark}) +"[^"\n]*"\s*({mark}|$)', text)
    escaped = re.search(rf'[^\\]\\"(?!{mark}|"(?!{mark}|\s*$)|\s*$)', text, re.MULTILINE)
    return Dialect(encoding, delimiter, bare_returns, bool(padded), bool(escaped))


def _detect_delimiter(lines: list[str]) -> str:
    """Cut some rows at each mark, and take the first of most merit. One column gets a comma."""
    filled = [line for line in lines if line.strip(_DELIMITERS + "\r")]
    text = "\n".join([line for line in filled if not COMMENT.match(line)] or filled)
    rows = _QUOTED_FIELD.sub(_QUOTED, text).split("\n")
    merits = _merits(rows)
    judged = min(len(rows), _FIRST_LINES + _LAST_LINES)
    if not any(has_values and 2 * count > judged for has_values, _, count in merits.values()):
        # Notes may outnumber the rows above them.
        ends = [k for k, row in enumerate(rows) if _HAS_NUMBER_CELL.search(row)]
        if len(ends) > 2 and not _is_value(rows[-1]) and len(rows) - ends[-1] <= MOST_NOTES:
            merits = _merits(rows[: ends[-1] + 1])
    return _best_of(merits)


def _merits(rows: list[str]) -> dict[str, Merit]:
    rows = rows[:_FIRST_LINES] + rows[_FIRST_LINES:][-_LAST_LINES:]
    rows = [re.sub(" ?([,;\t|]) ?", r"\1", re.sub(" +", " ", row.strip(" \r"))) for row in rows]
    return {
        mark: _merit([row.split(None if mark == " " else mark) for row in rows])
        for mark in _DELIMITERS
        if 2 * sum(mark in row for row in rows) > len(rows)
    }


def _best_of(merits: dict[str, Merit]) -> str:
    best = max(merits, key=merits.__getitem__, default=",")
    for rival, (any_values, _, count) in merits.items() if best == "|" else ():
        # Bars also make lists within a field: `1.5,7,1|2|3` holds numbers by either mark.
        is_tied = rival == "," and merits[rival] == merits[best]
        if any_values and (is_tied or count > merits[best][2]):
            raise _either(best, rival)
    # Spaces also group digits, and commas mark decimals: `1,5 200,5` is all values by either.
    if best == "," and merits.get(" ") == merits.get(best, ()) and merits[best][1]:
        raise _either(best, " ")
    return best


def _either(first: str, second: str) -> DataError:
    return DataError(f"its delimiter may be {first!r} or {second!r}. Pass `delimiter`.")


def _merit(rows: list[list[str]]) -> Merit:
    """Say whether any column holds values, whether all do, and how many rows share one width."""
    width, count = Counter(map(len, rows)).most_common(1)[0]
    judged = [row for row in rows if len(row) == width][-max(_JUDGED_CELLS // width, 3) :]
    columns = [2 * sum(map(_is_value, own)) >= len(own) for own in zip(*judged, strict=True)]
    is_miscut = all(any(_QUOTED in cell and cell != _QUOTED for cell in row) for row in judged)
    return any(columns) and not is_miscut, all(columns), count


def _is_value(cell: str) -> bool:
    cell = clean(cell.replace(_QUOTED, "0"))
    if re.search("[;\t|]|,(?![0-9])", cell):  # `1,5;2,5`, wrongly cut at commas, has `5;2`
        return False
    return cell in MISSING_NUMBERS or bool(as_number(cell)) or (is_date(cell) and "," not in cell)
