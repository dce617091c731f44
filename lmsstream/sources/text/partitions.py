"""Partitions of text: a range of a plain file, or bytes that were read in order."""

from abc import abstractmethod
from collections.abc import Iterable, Iterator

from lmsstream.errors import DataError, RowError
from lmsstream.sources.location import Location
from lmsstream.sources.protocol import Partition, TableBreakError, reading
from lmsstream.sources.text import records
from lmsstream.sources.text.parsing import Parser
from lmsstream.table.chunks import Chunk
from lmsstream.table.limits import MAX_LINE_BYTES

BLOCK_BYTES = 2 << 20
HELD_BYTES = 8 << 20
_LOOK_AHEAD = 4096


class _Text(Partition):
    parser: Parser
    is_last = False

    @abstractmethod
    def _reads(self) -> Iterable[bytes]: ...

    @abstractmethod
    def _lines_before(self) -> int: ...

    def _blocks(self) -> Iterator[tuple[bytes, bool]]:
        """Yield whole records, and whether they are the last. An overlong one is the parser's."""
        rest = ahead = b""
        with reading(self.name):
            for data in self._reads():
                if ahead:
                    end = records.last_record_end(ahead, self.parser.delimiter)
                    end = end if len(ahead) - end <= MAX_LINE_BYTES else len(ahead)
                    if end:
                        yield ahead[:end], False
                    rest = ahead[end:]
                ahead = rest + data
        if ahead:
            yield ahead, True

    def chunks(self) -> Iterator[Chunk]:
        done = 0
        for block, last in self._blocks():
            before = done
            try:
                for chunk in self.parser.parse(block, last and self.is_last):
                    done += len(chunk)
                    yield chunk
            except RowError as error:
                raise error.moved(before) from None

    def count(self) -> int:
        return sum(
            len(records.row_spans(block, self.parser.delimiter)[0]) for block, _ in self._blocks()
        )

    def placed(self, error: RowError) -> DataError:
        line, row = self._lines_before() + 1, error.row
        record = b""
        for block, _ in self._blocks():
            starts, ends = records.row_spans(block, self.parser.delimiter)
            if row < len(starts):
                line += block.count(b"\n", 0, starts[row])
                record = block[starts[row] : ends[row]]
                break
            row = row - len(starts)
            line = line + block.count(b"\n")
        placed = error.at(f"{self.name}, line {line}")
        is_readable = len(record) <= MAX_LINE_BYTES and error.cause != records.UNCLOSED
        is_break = is_readable and self.parser.may_follow_a_table(record)
        return TableBreakError(str(placed)) if is_break else placed


class FileRange(_Text):
    def __init__(
        self, location: Location, parser: Parser, first: int, end: int, is_last: bool
    ) -> None:
        self.name = location.name
        self.parser = parser
        self.is_last = is_last
        self.share = (end - first) / (location.size or 1)
        self._location = location
        self._first = first
        self._end = end

    def _between(self, first: int, end: int) -> Iterator[bytes]:
        with self._location.open() as file:
            while first < end:
                # A read that ends with a line is nearly always whole records, and needs no copy.
                file.seek(stop := min(first + BLOCK_BYTES, end))
                stop = min(stop + file.read(_LOOK_AHEAD).find(b"\n") + 1, end)
                file.seek(first)
                yield file.read(stop - first)
                first = stop

    def _reads(self) -> Iterator[bytes]:
        return self._between(self._first, self._end)

    def _lines_before(self) -> int:
        """Counted only when there is a fault to place."""
        return sum(data.count(b"\n") for data in self._between(0, self._first))


class HeldText(_Text):
    def __init__(self, name: str, parser: Parser, data: bytes, lines_before: int) -> None:
        self.name = name
        self.parser = parser
        self.held_bytes = len(data)
        self._data, self._lines = data, lines_before

    def _reads(self) -> Iterator[bytes]:
        return (self._data[at : at + BLOCK_BYTES] for at in range(0, len(self._data), BLOCK_BYTES))

    def _lines_before(self) -> int:
        return self._lines


class Backlog:
    """It holds the lines that have arrived, and cuts partitions from their front."""

    def __init__(self, name: str, parser: Parser, lines_before: int) -> None:
        self._name = name
        self._parser = parser
        self._lines_before = lines_before
        self._held = bytearray()

    @property
    def next_line(self) -> int:
        return self._lines_before + self._held.count(b"\n") + 1

    def add(self, lines: bytes) -> Iterator[HeldText]:
        """Take in the lines, and yield each full partition that they complete."""
        self._held += lines
        while len(self._held) >= HELD_BYTES:
            front = bytes(self._held[:HELD_BYTES])
            # Where it has no whole row, it has empty ones only, or a fault for the parser to name.
            front = self._rows_in(front) or front[: front.rfind(b"\n") + 1] or front
            yield HeldText(self._name, self._parser, front, self._lines_before)
            self._lines_before += front.count(b"\n")
            del self._held[: len(front)]

    def rest(self, has_ended: bool = False) -> HeldText:
        """Give all that is held. Until the input has ended, that is only its whole records."""
        rows = self._rows_in(bytes(self._held), has_ended)
        return HeldText(self._name, self._parser, rows, self._lines_before)

    def after(self, rest: HeldText) -> bytes:
        return bytes(self._held[rest.held_bytes :])

    def _rows_in(self, data: bytes, has_ended: bool = False) -> bytes:
        """What may be notes waits here. If a row follows, they go to the parser as faults."""
        data = data if has_ended else data[: records.last_record_end(data, self._parser.delimiter)]
        return data[: self._parser.rows_length(data)]
