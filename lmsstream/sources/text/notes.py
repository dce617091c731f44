"""Where the notes under a table begin."""

import dataclasses

import numpy as np

from lmsstream.sources.text import records
from lmsstream.sources.text.layout import records_in, unless_a_row
from lmsstream.sources.text.lines import MOST_NOTES, Record, Shape, count_rows


def shaped_records(data: bytes, delimiter: str, shape: Shape) -> list[Record]:
    found = records_in(data.decode(errors="replace"), delimiter, 0)
    plain = (unless_a_row(record, shape.width, delimiter) for record in found)
    return [dataclasses.replace(record, shape=shape) for record in plain]


def notes_start(data: bytes, delimiter: str, shape: Shape) -> int | None:
    """The data starts with a record. Give the offset of the first note after its last row."""
    end = filled = records.filled_length(data, delimiter)
    for _ in range(MOST_NOTES + 1):
        start = data.rfind(b"\n", 0, max(end - 1, 0)) + 1
        # Each line is judged alone, so that a stray quote cannot hide rows in a note.
        if not end or any(
            own.has_values for own in shaped_records(data[start:end], delimiter, shape)
        ):
            break
        end = start
    else:
        return None
    if end == filled:
        return None
    ends = np.r_[0, records.record_ends(data, records.find_quotes(data, delimiter)), len(data)]
    end = int(ends[np.searchsorted(ends, end)])  # the lines may be those of a row's last field
    tail = shaped_records(data[end:filled], delimiter, shape)
    if (rows := count_rows(tail, 0)) == len(tail):
        return None
    return end + records.after_lines(data[end:], tail[rows].line - 1)
