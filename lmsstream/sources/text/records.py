"""Where the records of delimited text begin and end, by the rules of the parser that reads them.

A run of quotes of even length changes nothing. An odd run at the start of a field opens or closes
a quotation, and any other odd run leaves the text outside one. So the state is known from any
such other run onwards, and a large file can be cut without reading it from its start.
"""

import re
from typing import NamedTuple

import numpy as np

from lmsstream.arrays import Ints, Mask
from lmsstream.table.limits import MAX_LINE_BYTES

_QUOTE, _NEWLINE = ord('"'), ord("\n")
_NONE = np.empty(0, np.int64)
_TAIL_BYTES = 1 << 14
TOO_LONG = (
    f"the line is longer than the limit of {MAX_LINE_BYTES:,} bytes. Check `delimiter` and "
    "`encoding`."
)
WHOLE_LINES = "\0"  # as a delimiter: each line is a record, whatever quotes it holds
UNCLOSED = "a quote is opened and never closed."


class Quotes(NamedTuple):
    opens: Ints
    closes: Ints  # just past each quotation; one fewer than `opens` if the last is left open
    known_from: int  # whatever came before the data, the state is right from here

    def hide(self, places: Ints) -> Mask:
        return np.searchsorted(self.opens, places) > np.searchsorted(self.closes, places, "right")


def find_quotes(data: bytes, delimiter: str) -> Quotes:
    if delimiter == WHOLE_LINES or b'"' not in data:
        return Quotes(_NONE, _NONE, 0)
    codes = np.frombuffer(data, np.uint8)
    places = np.flatnonzero(codes == _QUOTE)
    starts, ends = places, places + 1
    if not (are_apart := np.diff(places) > 1).all():
        breaks = np.flatnonzero(are_apart)
        starts, ends = places[np.r_[0, breaks + 1]], places[np.r_[breaks, -1]] + 1
        odd = (ends - starts) & 1 == 1
        starts, ends = starts[odd], ends[odd]
    before = codes[starts - 1]
    toggles = (before == ord(delimiter)) | (before == _NEWLINE) | (starts == 0)
    if len(toggles) > 1 and toggles[::2].all() and not toggles[1::2].any():  # as most files have it
        return Quotes(starts[::2], ends[1::2], int(ends[1]))
    counts = np.cumsum(toggles)
    inside = (counts - np.maximum.accumulate(np.where(toggles, 0, counts))) & 1 == 1
    was_inside = np.r_[False, inside[:-1]][: len(inside)]
    known_from = 0 if toggles.all() else int(ends[toggles.argmin()])
    return Quotes(starts[inside], ends[was_inside], known_from)


def record_ends(data: bytes, quotes: Quotes) -> Ints:
    """Give the offsets just past each line break that is outside quotes."""
    breaks = np.flatnonzero(np.frombuffer(data, np.uint8) == _NEWLINE)
    return (breaks[~quotes.hide(breaks)] if len(quotes.opens) else breaks) + 1


def last_record_end(data: bytes, delimiter: str) -> int:
    """The data starts with a record. The end is 0 if none is complete."""
    if len(data) > _TAIL_BYTES:  # its last lines nearly always settle the state by themselves
        start = data.find(b"\n", len(data) - _TAIL_BYTES) + 1
        quotes = find_quotes(data[start:], delimiter)
        ends = record_ends(data[start:], quotes)
        if quotes.known_from and len(ends) and ends[-1] > quotes.known_from:
            return start + int(ends[-1])
    quotes = find_quotes(data, delimiter)
    end = len(data)
    while (end := data.rfind(b"\n", 0, end)) >= 0 and quotes.hide(np.array([end]))[0]:
        end = int(quotes.opens[np.searchsorted(quotes.opens, end) - 1])
    return end + 1


def some_record_start(window: bytes, delimiter: str) -> int | None:
    """Find one in data from the middle of a file. Parsing the records before it proves it right."""
    skipped = window.find(b"\n") + 1
    data = window[skipped:]
    quotes = find_quotes(data, delimiter)
    ends = record_ends(data, quotes)
    ends = ends[ends > quotes.known_from]
    return skipped + int(ends[0]) if skipped and len(ends) else None


def row_spans(data: bytes, delimiter: str) -> tuple[Ints, Ints]:
    """Give the start and end of each record that is not a blank line."""
    edges = np.r_[0, record_ends(data, find_quotes(data, delimiter))]
    if edges[-1] < len(data):
        edges = np.r_[edges, len(data)]
    starts, ends = edges[:-1], edges[1:]
    blanks = bytes(set(b" \t\r\n\x1a") - {ord(delimiter)})
    codes = np.frombuffer(data, np.uint8)
    filled = np.ones(len(starts), bool)
    doubtful = np.isin(codes[starts], list(blanks)) & np.isin(
        codes[np.maximum(ends - 3, starts)], list(blanks)
    )
    for k in np.flatnonzero(doubtful):
        filled[k] = bool(data[starts[k] : ends[k]].strip(blanks))
    return starts[filled], ends[filled]


def first_fault(data: bytes, delimiter: str) -> tuple[int, str] | None:
    """Give the offset of the first overlong line or runaway quote, with what is wrong."""
    faults = []
    for probe in range(0, len(data), MAX_LINE_BYTES):
        start, end = data.rfind(b"\n", 0, probe) + 1, data.find(b"\n", probe)
        if (len(data) if end < 0 else end) - start > MAX_LINE_BYTES:
            faults.append((start, TOO_LONG))
            break
    opens, closes, _ = find_quotes(data, delimiter)
    if len(opens) > len(closes):
        faults.append((int(opens[-1]), UNCLOSED))
    if len(closes):
        # A quote that some later field's opening quote seems to close has swallowed the lines
        # between.
        after = np.frombuffer(data, np.uint8)[closes[closes < len(data)]]
        is_odd = np.ones(256, bool)
        is_odd[list(b"\r\n " + delimiter.encode())] = False
        for k in np.flatnonzero(is_odd[after]):
            if data.find(b"\n", opens[k], closes[k]) >= 0:
                faults.append((int(opens[k]), UNCLOSED))
                break
    return min(faults, default=None)


def field_counts(data: bytes, delimiter: str, starts: Ints, ends: Ints) -> Ints:
    places = np.flatnonzero(np.frombuffer(data, np.uint8) == ord(delimiter))
    places = places[~find_quotes(data, delimiter).hide(places)]
    return np.searchsorted(places, ends) - np.searchsorted(places, starts) + 1


def filled_length(data: bytes, delimiter: str) -> int:
    """Measure the data without blank lines, or the empty cells under a spreadsheet's table."""
    empty = re.compile(rb'(?:[\s\x1a]|""|%b)*' % re.escape(delimiter.encode()))
    end = len(data)
    while end:
        start = data.rfind(b"\n", 0, end - 1) + 1
        if not empty.fullmatch(data, start, end):
            break
        end = start
    return end


def after_lines(data: bytes, count: int) -> int:
    end = 0
    for _ in range(count):
        end = data.find(b"\n", end) + 1
        if not end:
            return len(data)
    return end
