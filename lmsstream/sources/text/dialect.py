"""A text file's encoding and delimiter, and the habits that are undone before it is parsed."""

import codecs
import re
from dataclasses import dataclass

import numpy as np

from lmsstream.errors import DataError
from lmsstream.table.options import Options

COMMENT = re.compile(r'\s*"?(#(?![A-Z/0]+[!?]|N/A)|%|//)')  # `#DIV/0!` is a value
_ENCODINGS = ("utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "cp1252")
_SPACED_DECIMAL_COMMAS = re.compile(r"(?=.*,.*,)(?:(?:-?\d+(?:,\d+)?|\"[^\"]*\"|NA)(?: |$))+")
_DELIMITERS = ",;\t| "
_JUDGED_LINES, _JUDGED_CHARACTERS = 40, 8000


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
        """Whole lines of UTF-8, as the parser needs them. No line is added or removed."""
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


def detect_encoding(head: bytes, options: Options) -> str:
    if options.encoding:
        found = options.encoding
    elif head.isascii() and b"\0" not in head[:64]:  # spares most files the detector's start-up
        found = "utf-8"
    else:
        import chardet

        found = (
            chardet.detect(head, include_encodings=_ENCODINGS, max_bytes=len(head))["encoding"]
            or ""
        )
    if not found:
        raise DataError(
            "it is not text, HDF5, Zarr, Parquet or .npy. If it is text, pass --encoding."
        )
    return codecs.lookup(found).name


def detect_dialect(text: str, encoding: str, options: Options) -> Dialect:
    """`text` is the start of the file."""
    bare_returns = text.count("\r") > 2 * text.count("\n") + 1 or (
        "\r" in text and "\n" not in text
    )
    lines = re.split("\r" if bare_returns else "\n", text)[options.skip_rows :]
    stated = re.fullmatch(r'"?sep=(.)"?\s*', lines[0]) if lines else None
    delimiter = options.delimiter or (stated[1] if stated else _detect_delimiter(lines))
    mark = re.escape(delimiter)
    padded = delimiter != " " and re.search(rf'(?m)(^|{mark}) +"[^"\n]*"\s*({mark}|$)', text)
    escaped = re.search(rf'[^\\]\\"(?!{mark}|"(?!{mark}|\s*$)|\s*$)', text, re.MULTILINE)
    return Dialect(encoding, delimiter, bare_returns, bool(padded), bool(escaped))


def _detect_delimiter(lines: list[str]) -> str:
    """Judged on the last lines, which are past any title, and without their padding."""
    filled = [line for line in lines if line.strip(_DELIMITERS + "\r")]
    filled = [line for line in filled if not COMMENT.match(line)] or filled
    longest = max(map(len, filled[-_JUDGED_LINES:]), default=1)
    judged = filled[-min(max(_JUDGED_CHARACTERS // longest, 3), _JUDGED_LINES) :]
    text = "\n".join(
        re.sub(" +", " ", line.strip(" \r")[: 8 * _JUDGED_CHARACTERS]) for line in judged
    )
    text = re.sub(" ?([,;\t|]) ?", r"\1", text)
    offered = [
        mark
        for mark in _DELIMITERS
        if 2 * sum(mark in line for line in text.split("\n")) > len(judged)
    ]
    if len(offered) == 1 and offered != [" "]:
        return offered[0]
    if not offered:
        return ","
    if offered == [",", " "] and _SPACED_DECIMAL_COMMAS.fullmatch(text.rpartition("\n")[2]):
        return " "

    from clevercsv import Detector

    found = Detector().detect(text, delimiters=offered)
    if found is None:
        raise DataError("its delimiter is unclear. Pass --delimiter.")
    return found.delimiter or next((mark for mark in offered if mark != " "), ",")
