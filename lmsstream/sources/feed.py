"""What can only be read in order: a pipe, or a compressed file."""

import bz2
import contextlib
import functools
import gzip
import io
import itertools
import lzma
import queue
import tempfile
import threading
import time
import zipfile
from collections.abc import Iterator
from typing import Any

from lmsstream.errors import DataError
from lmsstream.sources.foreign import refuse_foreign
from lmsstream.sources.location import Location

TICK = 0.2  # seconds
_READ_BYTES = 1 << 18
IDLE = b""
ARROW_STREAM, FEATHER = b"\xff\xff\xff\xff", b"ARROW1"
_AHEAD, _BATCHES_AHEAD = 64, 2  # reads, and record batches
NEED_A_FILE = (b"PAR1\x15", b"\x89HDF", b"\x93NUMPY", b"CDF\x01", b"CDF\x02")  # to seek in
ZIP = b"PK\x03\x04"
_MAGIC = {
    b"\x1f\x8b": "gzip",
    b"BZh": "bzip2",
    b"\xfd7zXZ": "xz",
    b"\x28\xb5\x2f\xfd": "zstd",
    ZIP: "zip",
}


def compression_of(head: bytes) -> str | None:
    return next((name for magic, name in _MAGIC.items() if head.startswith(magic)), None)


def unpacked(file: Any, stack: contextlib.ExitStack) -> Any:
    """Give a file that has `peek` and `read1`."""
    file = file if hasattr(file, "peek") else io.BufferedReader(file)
    compression = compression_of(file.peek(8))
    if compression == "zstd":
        import pyarrow as pa

        return io.BufferedReader(pa.CompressedInputStream(file, "zstd"))
    if compression == "zip":
        archive = stack.enter_context(zipfile.ZipFile(file))
        files = [name for name in archive.namelist() if not name.endswith("/")]
        names = [name for name in files if not name.startswith(("__MACOSX", "."))]
        if len(names) != 1:
            raise ValueError(f"the archive holds {len(names)} files. Unpack it to a folder")
        return archive.open(names[0])
    openers: dict[str | None, Any] = {"gzip": gzip.open, "bzip2": bz2.open, "xz": lzma.open}
    return openers[compression](file) if compression else file


def checked(batch: Any) -> Any:
    batch.validate(full=True)  # Arrow trusts a file's offsets, and would read past them
    return batch


def batches_in(file: Any) -> Iterator[Any]:
    """Yield the record batches of a Feather file, or of one Arrow stream after another."""
    import pyarrow as pa

    if not file.peek(8).startswith(FEATHER):
        while file.peek(1):
            yield from map(checked, pa.ipc.open_stream(file))
        return
    with tempfile.TemporaryFile(prefix="lmsstream-") as copy:  # its index is at its end
        seam = b""
        while data := file.read(_READ_BYTES):
            if 2 * FEATHER in (seam := seam[-12:] + data):
                raise ValueError("it holds several Feather files. Name them, or send streams")
            copy.write(data)
        table = pa.ipc.open_file(copy)
        yield from (checked(table.get_batch(k)) for k in range(table.num_record_batches))


class FileFeed:
    """The unpacked bytes of a file. `share` is how much of the file they came from."""

    def __init__(self, location: Location) -> None:
        self._location = location
        self.share = 0.0

    def __iter__(self) -> Iterator[bytes]:
        with contextlib.ExitStack() as stack:
            file = stack.enter_context(self._location.open())
            stream = unpacked(file, stack)
            while data := stream.read1(_READ_BYTES):
                self.share = file.tell() / (self._location.size or 1)
                yield data


class PipeFeed:
    """A pipe's bytes or record batches as they arrive, and `IDLE` whenever it has been so."""

    share = 0.0

    def __init__(self, location: Location, stop: threading.Event) -> None:
        self._arrived: queue.Queue[Any] = queue.Queue(_AHEAD)
        self._stop = stop
        self.was_cut = False
        threading.Thread(target=self._pump, args=(location,), daemon=True).start()
        self._items = self._arrivals()

    def _pump(self, location: Location) -> None:
        try:
            # Not sys.stdin: a thread that waits on that one stops Python from exiting.
            raw = io.FileIO(0, closefd=False) if location.path == "-" else io.FileIO(location.path)
            with io.BufferedReader(raw) as file:
                if file.peek(8).startswith((*NEED_A_FILE, ZIP)):
                    raise DataError("A pipe can carry text and Arrow only. Name the file instead.")
                stream = unpacked(file, contextlib.ExitStack())
                refuse_foreign(location.name, head := stream.peek(8))
                items: Iterator[Any] = iter(functools.partial(stream.read1, _READ_BYTES), b"")
                if head.startswith((ARROW_STREAM, FEATHER)):
                    self._arrived.maxsize = _BATCHES_AHEAD
                    items = filter(len, batches_in(stream))
                for item in items:
                    self._arrived.put(item)
            self._arrived.put(None)
        except Exception as error:
            self._arrived.put(error)

    def holds_batches(self) -> bool:
        """Wait for what comes first, which stays to be read."""
        first = next(filter(None, self._items), IDLE)
        self._items = itertools.chain([first], self._items)
        return not isinstance(first, bytes)

    def __iter__(self) -> Iterator[Any]:
        return self._items

    def _arrivals(self) -> Iterator[Any]:
        owed = _AHEAD + 8  # after a stop, what the producer had written by then is still taken
        ends_a_line = True
        while owed:
            ending = self._stop.is_set()
            asked = time.monotonic()
            try:
                data = self._arrived.get(timeout=TICK)
            except queue.Empty:
                data = IDLE
            if data is None or isinstance(data, Exception):
                # Ctrl-C kills the producer too, and its end may be seen before the signal is.
                is_whole = data is None and ends_a_line
                self.was_cut = not is_whole and self._stop.wait(TICK)
                if data is None or self.was_cut:
                    return
                raise data
            ends_a_line = data.endswith(b"\n") if data and isinstance(data, bytes) else ends_a_line
            waited = time.monotonic() - asked > TICK / 20
            yield data
            if ending:
                owed = owed - 1 if data and not waited else 0
        self.was_cut = True
