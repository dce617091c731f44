"""What the start of a text file shows: its dialect and its table, and how to tell the user."""

import codecs
import itertools
import re
from collections.abc import Iterator

from lmsstream.errors import DataError, keyword
from lmsstream.sources.text import records
from lmsstream.sources.text.dialect import (
    NOT_TEXT,
    Dialect,
    detect_dialect,
    detect_encoding,
    has_bare_returns,
)
from lmsstream.sources.text.json_keys import JsonLayout, find_keys, is_json_lines
from lmsstream.sources.text.layout import Layout, find_table
from lmsstream.table.limits import MAX_LINE_BYTES
from lmsstream.table.options import Options

_MOST_NOTICES = 10
_DELIMITER_NAMES = {",": "commas", ";": "semicolons", "\t": "tabs", " ": "spaces"}


def understand(
    head: bytes, options: Options, is_whole: bool
) -> tuple[Dialect, Layout | JsonLayout]:
    encoding = codecs.lookup(options.encoding or detect_encoding(head)).name
    text = codecs.getincrementaldecoder(encoding)("replace").decode(head).removeprefix("\ufeff")
    if text.count("\0") > 1 + len(text) // 500:
        raise DataError(NOT_TEXT)
    for number, line in enumerate(re.split("\r\n|\r|\n", text), 1):
        if len(line) > MAX_LINE_BYTES:
            raise DataError(f"line {number}: {records.TOO_LONG}")
    if not is_whole:
        text = text[: max(text.rfind("\n"), text.rfind("\r")) + 1]
    bare_returns = has_bare_returns(text)
    lines = text.split("\r" if bare_returns else "\n")
    if not options.delimiter and is_json_lines(lines[options.skip_rows :]):
        dialect = Dialect(encoding, records.WHOLE_LINES, bare_returns)
        return dialect, find_keys(lines, options, is_whole)
    dialect = detect_dialect(text, encoding, options)
    tidy = dialect.tidy("\n".join(lines).encode()).decode()
    return dialect, find_table(tidy, dialect.delimiter, options, is_whole)


def describe(dialect: Dialect, table: Layout | JsonLayout) -> str:
    if isinstance(table, JsonLayout):
        return f"JSON Lines, {dialect.encoding}"
    facts = ["text", dialect.encoding]
    facts.append(_DELIMITER_NAMES.get(dialect.delimiter, repr(dialect.delimiter)))
    if any(spelling.decimal == "," for spelling in table.spellings.values()):
        facts.append("decimal commas")
    lines = " and ".join(map(str, table.header_lines))
    facts.append(f"header on line{'s' * ('and' in lines)} {lines}" if lines else "no header")
    if table.skipped_lines != max(table.header_lines, default=0):
        facts.append(f"rows from line {table.skipped_lines + 1}")
    return ", ".join(facts)


def notices(table: Layout, name: str) -> Iterator[str]:
    for line, what in itertools.islice(table.passed.items(), _MOST_NOTICES):
        notice = f"Line {line} of {name} holds {what}, not an observation, and is passed over."
        if what == "labels" and line == table.header_lines[0] + 1:
            notice += f" If it is the header, pass {keyword('skip_rows', line - 1)}"
        yield notice
