"""CSV, its kin and JSON Lines. A plain file is cut into ranges; anything else is read in order."""

import codecs
import itertools
import logging
import time
from collections.abc import Iterable, Iterator

from lmsstream.errors import DataError, LmsstreamError, NoRowsError, plural
from lmsstream.sources.feed import TICK, FileFeed, PipeFeed, compression_of
from lmsstream.sources.location import Location
from lmsstream.sources.protocol import Partition, Source, reading
from lmsstream.sources.text import head, records
from lmsstream.sources.text.dialect import (
    Dialect,
)
from lmsstream.sources.text.json_keys import JsonLayout, find_keys, lines_with_keys
from lmsstream.sources.text.layout import Layout
from lmsstream.sources.text.parsing import OTHER_ENCODING, DelimitedParser, Parser
from lmsstream.sources.text.partitions import BLOCK_BYTES, HELD_BYTES, Backlog, FileRange
from lmsstream.table.columns import Kind
from lmsstream.table.identity import SourceId
from lmsstream.table.limits import MAX_LINE_BYTES
from lmsstream.table.options import Options
from lmsstream.table.spec import Spec

_log = logging.getLogger("lmsstream")
_TAIL_BYTES = 1 << 18
_HEAD_BYTES = 1 << 18
_HEAD_LINES = 50
_MOST_HEAD_BYTES = 4 * MAX_LINE_BYTES
_PATIENCE = 0.5  # seconds for which a slow pipe's first rows are gathered


class TextSource(Source):
    def __init__(self, location: Location, options: Options, pipe: PipeFeed | None = None) -> None:
        self.name = location.name
        self._location = location
        self._options = options
        self.live = location.is_pipe
        self.repeatable = not self.live
        self.identity = SourceId.random(self.name, piped=True) if self.live else location.identity()
        self._pipe = pipe
        self._arriving = iter(self._pipe or FileFeed(location))
        self._head = b""
        try:
            self._dialect, self._table = self._read_head()
        except DataError as error:
            raise type(error)(f"Cannot read {self.name}: {error}") from None
        self._has_told_of_notes = False
        if isinstance(self._table, JsonLayout):
            self._table = self._with_named_keys(self._table)
            self.vectors = self._table.vectors
        else:
            for notice in head.notices(self._table, self.name):
                _log.warning("%s", notice)
        compression = None if self.live else compression_of(location.read(0, 8))
        self.carries_rows = self.live or bool(compression) or not self._dialect.is_plain
        self._row_bytes = max(len(self._head) / max(self._head.count(b"\n"), 1), 1.0)
        self._body_start = records.after_lines(self._head, self._table.skipped_lines)
        if not self._table.skipped_lines and self._head.startswith(codecs.BOM_UTF8):
            self._body_start = len(codecs.BOM_UTF8)
        if not self.live:
            self._head = b""
            self._arriving = iter(())
        self.kinds, self.spellings = self._table.kinds, self._table.spellings
        self.layout = f"{compression or ''} {head.describe(self._dialect, self._table)}".lstrip()

    def _read_head(self) -> tuple[Dialect, Layout | JsonLayout]:
        began = None
        for data in self._arriving:
            self._head += data
            began = began or (time.monotonic() if data else None)
            size = len(self._head)
            lines = max(self._head.count(b"\n"), self._head.count(b"\r")) - self._options.skip_rows
            most = _MOST_HEAD_BYTES if lines >= 0 else 16 * _MOST_HEAD_BYTES  # still skipping
            full = size >= _HEAD_BYTES and (lines > _HEAD_LINES or size >= most)
            if full or (self.live and began and lines > 1 and time.monotonic() > began + _PATIENCE):
                try:
                    dialect, table = head.understand(self._head, self._options, is_whole=False)
                    has_numbers = Kind.NUMBER in table.kinds.values()  # else a banner, so far
                    if full or has_numbers or isinstance(table, JsonLayout):
                        return dialect, table
                except NoRowsError:
                    if size >= _MOST_HEAD_BYTES:
                        raise
        return head.understand(self._head, self._options, is_whole=True)

    def _with_named_keys(self, table: JsonLayout) -> JsonLayout:
        """A key that the run names may first appear far down, so such lines join the sample."""
        absent = {*self._options.wanted.names, *self._options.spec.exclude} - {*table.kinds}
        if self.live or not absent:
            return table
        first = next(self._lines([self._head])).decode(errors="replace")
        lines = [""] * table.skipped_lines + first.split("\n")
        for block in self._lines(FileFeed(self._location)):
            if found := lines_with_keys(block, absent):
                table = find_keys(lines := lines + found, self._options)
                absent -= {*table.kinds}
            if not absent:
                break
        return table

    def partitions(self, spec: Spec, leaf_rows: int) -> Iterator[Partition]:
        table, options = self._table, self._options
        parser: Parser
        if isinstance(table, JsonLayout):
            from lmsstream.sources.text.json_parsing import JsonParser

            parser = JsonParser(table, spec, takes_every_number=not options.wanted.is_complete)
        else:
            parser = DelimitedParser(table, self._dialect.delimiter, spec, options.every_row)
        with reading(self.name):
            cut = self._in_order(parser) if self.carries_rows else self._ranges(parser, leaf_rows)
            yield from cut

    def _tell_of_notes(self, after: bytes) -> None:
        """`after` is what follows the rows."""
        lines = (
            own.strip(f'{self._dialect.delimiter} \t\x1a"')
            for own in after.decode(errors="replace").splitlines()
        )
        if (notes := list(filter(None, lines))) and not self._has_told_of_notes:
            self._has_told_of_notes = True
            notice = "Passed over %s of notes after the last row of %s, from %r."
            _log.warning(notice, plural(len(notes), "line"), self.name, notes[0][:60])

    def _ranges(self, parser: Parser, leaf_rows: int) -> Iterator[Partition]:
        step = max(int(0.9 * leaf_rows * self._row_bytes), 1)
        first = self._body_start
        end = self._rows_end(parser)
        for near in range(first + step, end, step):
            if near > first and (cut := self._record_after(near)) is not None and cut < end:
                yield FileRange(self._location, parser, first, cut, is_last=False)
                first = cut
        yield FileRange(self._location, parser, first, end, is_last=True)

    def _record_after(self, offset: int) -> int | None:
        """A short look is trusted only where its quotes settle whether it began inside one."""
        delimiter = self._dialect.delimiter
        for window in (1 << 12, 2 * MAX_LINE_BYTES):
            data = self._location.read(offset, window)
            is_sure = window > MAX_LINE_BYTES or records.find_quotes(data, delimiter).known_from
            if is_sure and (found := records.some_record_start(data, delimiter)) is not None:
                return offset + found
        return None

    def _rows_end(self, parser: Parser) -> int:
        filled = self._filled_end()
        start = max(filled - _TAIL_BYTES, self._body_start)
        if start > self._body_start:
            start = min(self._record_after(start) or filled, filled)
        tail = self._location.read(start, filled - start)
        if parser.notes_start(tail) is None:
            return (self._location.size or 0) if parser.every_row else filled
        length = parser.rows_length(tail)
        self._tell_of_notes(tail[length:])
        return start + length

    def _filled_end(self) -> int:
        end = self._location.size or 0
        while end > self._body_start:
            start = max(end - BLOCK_BYTES, self._body_start)
            if filled := records.filled_length(
                self._location.read(start, end - start), self._dialect.delimiter
            ):
                return start + filled
            end = start
        return end

    def _lines(self, feed: Iterable[bytes]) -> Iterator[bytes]:
        """Yield whole lines of tidy UTF-8, from the first row on."""
        dialect = self._dialect
        skip = self._table.skipped_lines
        is_utf8 = dialect.encoding == "utf-8"
        decoder = None if is_utf8 else codecs.getincrementaldecoder(dialect.encoding)()
        rest = b""
        for data in feed:
            rest += decoder.decode(data).removeprefix("\ufeff").encode() if decoder else data
            rest = rest.replace(b"\r", b"\n") if dialect.bare_returns else rest
            end = rest.rfind(b"\n") + 1
            end = end if len(rest) - end <= MAX_LINE_BYTES else len(rest)
            lines, rest = rest[:end], rest[end:]
            if skip:
                passed = records.after_lines(lines, skip)
                skip -= lines.count(b"\n", 0, passed)
                lines = lines[passed:]
            yield dialect.tidy(lines)
        if not (self._pipe and self._pipe.was_cut):  # half a line is no row
            yield dialect.tidy(rest + (decoder.decode(b"", True).encode() if decoder else b""))

    def _in_order(self, parser: Parser) -> Iterator[Partition]:
        """Yield full partitions as they arrive. A pipe also shows its rows so far, at each tick."""
        feed = self._pipe or FileFeed(self._location)
        arriving = itertools.chain([self._head], self._arriving) if self.live else feed
        backlog = Backlog(self.name, parser, self._table.skipped_lines)
        share = 0.0
        shown_at = time.monotonic()
        try:
            for lines in self._lines(arriving):
                for full in backlog.add(lines):
                    full.share = feed.share - share
                    share = feed.share
                    yield full
                if self.live and time.monotonic() > shown_at + TICK:
                    so_far = backlog.rest()
                    so_far.provisional = True
                    yield so_far
                    shown_at = time.monotonic()
        except LmsstreamError:
            raise
        except Exception as error:  # each decompressor has errors of its own
            yield backlog.rest()
            cause = f"the data is cut off or damaged ({error})."
            cause = OTHER_ENCODING if isinstance(error, UnicodeError) else cause
            line = backlog.next_line
            raise DataError(f"{self.name}, at or after line {line}: {cause}") from error
        has_ended = not (self._pipe and self._pipe.was_cut)
        last = backlog.rest(has_ended)
        if has_ended:
            self._tell_of_notes(backlog.after(last))
        last.is_last = True
        last.share = 1 - share
        yield last

    def reading_bytes(self, spec: Spec, leaf_rows: int) -> int:
        return 24 * BLOCK_BYTES + (5 * HELD_BYTES if self.carries_rows else 0)

    def estimated_rows(self) -> int | None:
        if self.live or compression_of(self._location.read(0, 8)):
            return None
        return round(((self._location.size or 0) - self._body_start) / self._row_bytes)

    def stamp(self) -> str | None:
        return None if self.live else self._location.stamp()
