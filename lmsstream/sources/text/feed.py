"""Bytes that can only be read in order: a pipe, or a compressed file."""

import bz2
import contextlib
import gzip
import io
import lzma
import queue
import threading
import time
import zipfile
from collections.abc import Iterator
from typing import Any

from lmsstream.errors import DataError
from lmsstream.sources.location import Location

TICK = 0.2  # seconds
_READ_BYTES = 1 << 18
_AHEAD = 64  # reads
_MAGIC = {
    b"\x1f\x8b": "gzip",
    b"BZh": "bzip2",
    b"\xfd7zXZ": "xz",
    b"\x28\xb5\x2f\xfd": "zstd",
    b"PK\x03\x04": "zip",
}


def compression_of(head: bytes) -> str | None:
    return next((name for magic, name in _MAGIC.items() if head.startswith(magic)), None)


def _unpacked(file: Any, compression: str | None, stack: contextlib.ExitStack) -> Any:
    if compression == "zstd":
        import pyarrow as pa

        return pa.CompressedInputStream(file, "zstd")
    if compression == "zip":
        archive = stack.enter_context(zipfile.ZipFile(file))
        files = [name for name in archive.namelist() if not name.endswith("/")]
        names = [name for name in files if not name.startswith(("__MACOSX", "."))]
        if len(names) != 1:
            raise ValueError(f"the archive holds {len(names)} files. Unpack it to a folder")
        return archive.open(names[0])
    openers: dict[str | None, Any] = {"gzip": gzip.open, "bzip2": bz2.open, "xz": lzma.open}
    return openers[compression](file) if compression else file


class FileFeed:
    """The unpacked bytes of a file. `share` is how much of the file they came from."""

    def __init__(self, location: Location) -> None:
        self._location = location
        self.share = 0.0

    def __iter__(self) -> Iterator[bytes]:
        with contextlib.ExitStack() as stack:
            file = stack.enter_context(self._location.open())
            compression = compression_of(self._location.read(0, 8))
            stream = _unpacked(file, compression, stack)
            while data := getattr(stream, "read1", stream.read)(_READ_BYTES):
                self.share = file.tell() / (self._location.size or 1)
                yield data


class PipeFeed:
    """The bytes of a pipe as they arrive, and an empty string whenever it has been idle."""

    share = 0.0

    def __init__(self, location: Location, stop: threading.Event) -> None:
        self._arrived: queue.Queue[bytes | Exception | None] = queue.Queue(_AHEAD)
        self._stop = stop
        self.was_cut = False
        threading.Thread(target=self._pump, args=(location.path,), daemon=True).start()

    def _pump(self, path: str) -> None:
        try:
            # Not sys.stdin: a thread that waits on that one stops Python from exiting.
            raw = io.FileIO(0, closefd=False) if path == "-" else io.FileIO(path)
            with io.BufferedReader(raw) as file:
                head = file.peek(8)
                if head.startswith((b"PAR1\x15", b"\x89HDF", b"\x93NUMPY", b"PK\x03\x04")):
                    raise DataError("A pipe can carry text only. Name the file instead.")
                stream = _unpacked(file, compression_of(head), contextlib.ExitStack())
                while data := getattr(stream, "read1", stream.read)(_READ_BYTES):
                    self._arrived.put(data)
            self._arrived.put(None)
        except Exception as error:
            self._arrived.put(error)

    def __iter__(self) -> Iterator[bytes]:
        owed = _AHEAD + 8  # after a stop, what the producer had written by then is still taken
        ends_a_line = True
        while owed:
            ending = self._stop.is_set()
            asked = time.monotonic()
            try:
                data = self._arrived.get(timeout=TICK)
            except queue.Empty:
                data = b""
            if data is None or isinstance(data, Exception):
                # Ctrl-C kills the producer too, and its end may be seen before the signal is.
                is_whole = data is None and ends_a_line
                self.was_cut = not is_whole and self._stop.wait(TICK)
                if data is None or self.was_cut:
                    return
                raise data
            ends_a_line = data.endswith(b"\n") if data else ends_a_line
            waited = time.monotonic() - asked > TICK / 20
            yield data
            if ending:
                owed = owed - 1 if data and not waited else 0
        self.was_cut = True
