"""Where a file or a Zarr folder lies, on disk or at a URL, and how it is recognised again."""

import hashlib
import io
import logging
import os
import re
import socket
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any
from urllib.parse import parse_qsl, urlsplit

from lmsstream.errors import DataError
from lmsstream.files import is_url, shown
from lmsstream.sources import remote
from lmsstream.sources.protocol import reading
from lmsstream.table.identity import Place, SourceId, digest_of

ZARR_MARKS = ("zarr.json", ".zarray", ".zgroup")
SUFFIXES = re.compile(
    r"(\.(csv|tsv|tab|txt|dat|jsonl|ndjson|parquet|parq|pq|feather|arrows?|ipc|h5|hdf5?|he5|nc[34]?"
    r"|mat|np[yz]|zarr|gz|bz2|xz|zst|zip))+$",
    re.IGNORECASE,
)
END_BYTES = 1 << 20
# The parameters of a signed URL that change each time that it is signed.
_SIGNING = re.compile(
    r"x-amz-.*|x-goog-.*|(aws|google)access(key)?id|key-pair-id|policy|expires|signature|sig"
    r"|(access_|auth_?)?token|api_?key|jwt|hmac",
    re.IGNORECASE,
)
_BESIDE_SIG = re.compile("s[eprtv]|spr|sk[a-z]{1,3}")  # Azure's


def place_of(path: str) -> Place:
    """A URL is the same on every machine, but its query may choose what the server sends."""
    if is_url(path):
        query = parse_qsl(urlsplit(path).query, keep_blank_values=True)
        if "sig" in dict(query):
            query = [pair for pair in query if not _BESIDE_SIG.fullmatch(pair[0])]
        machine = digest_of(sorted(pair for pair in query if not _SIGNING.fullmatch(pair[0])))
        path = shown(path).rstrip("/")
    else:
        machine, path = digest_of(socket.gethostname()), os.path.realpath(path)
    return Place(machine, digest_of(path), digest_of(SUFFIXES.sub("", path)))


@dataclass(frozen=True)
class Location:
    name: str
    path: str = field(repr=False)  # absolute, as a worker has another working folder
    size: int | None  # None for a folder or a pipe
    copy: remote.WholeCopy | None = None
    was_found: bool = False  # in a folder or by a glob

    @classmethod
    def of(cls, given: str) -> "Location":
        with reading(shown(given)):
            if is_url(given):
                return cls._at_url(given)
            if given == "-":
                return cls("standard input", given, None)
            size = os.stat(given).st_size
            return cls(given, os.path.abspath(given), size if os.path.isfile(given) else None)

    @classmethod
    def _at_url(cls, url: str) -> "Location":
        name = shown(url)
        if is_zarr(url) or is_delta(url):
            return cls(name, url, None)
        files, path = remote.filesystem(url)
        size = remote.patiently(files.size, path)
        if size is None:
            raise DataError(f"The server gives no size for {name}. Download it.")
        if "::" in url:  # a member of an archive, which cannot be read from its middle
            return cls(name, url, size, remote.WholeCopy(url, size))
        if size > 1 and remote.is_http(url) and (copy := remote.WholeCopy(url, size)).is_needed():
            logging.getLogger("lmsstream").warning(
                "The server sends only whole files, so %s is copied to a temporary folder.", name
            )
            return cls(name, url, size, copy)
        return cls(name, url, size)

    @property
    def is_local(self) -> bool:
        return not is_url(self.path)

    @property
    def is_pipe(self) -> bool:
        return self.path == "-" or (
            self.size is None and self.is_local and not os.path.isdir(self.path)
        )

    def require_present(self) -> None:
        """A worker may be on another machine, where this path is nothing or another file."""
        if not self.is_local:
            return
        if not os.path.exists(self.path):
            raise DataError(
                f"A worker on {socket.gethostname()} cannot see {self.path}. Every worker must "
                "find it at that path: mount it there, or use a URL."
            )
        if self.size is not None and os.path.getsize(self.path) != self.size:
            raise DataError(
                f"{self.path} has changed since the run began, or is another file on "
                f"{socket.gethostname()}."
            )

    def open(self) -> Any:
        self.require_present()
        if self.is_local:
            return open(self.path, "rb")
        if self.copy:
            return self.copy.open()
        if remote.is_http(self.path):
            ranged = remote.RangedFile(self.path, self.size or 0)
            return io.BufferedReader(ranged, remote.BLOCK_BYTES)
        files, path = remote.filesystem(self.path)
        return remote.patiently(files.open, path, "rb", block_size=remote.BLOCK_BYTES)

    def read(self, start: int, count: int) -> bytes:
        with self.open() as file:
            file.seek(start)
            return bytes(file.read(count))

    def identity(self, dataset: tuple[str, ...] = (), size: int | None = None) -> SourceId:
        """Give the identity of the file, or of its first `size` bytes."""
        size = size or self.size or 0
        count = min(size, END_BYTES)
        with reading(self.name):
            ends = self.read(0, count) + self.read(size - count, count)
        digest = hashlib.sha256(ends).hexdigest()[:32]
        return SourceId(self.name, digest, size, dataset, place=place_of(self.path))

    def identity_unread(self) -> SourceId:
        """A file whose rows are all passed over is known by its place alone."""
        place = place_of(self.path)
        return SourceId(self.name, place.path, self.size, place=place)

    def stamp(self, linked: Iterable[str] = ()) -> str | None:
        """It changes when the file or a `linked` one does. None where that cannot be seen."""
        if self.size is None and remote.is_http(self.path):
            return None  # a web server does not say when the files of a folder were written
        digest = hashlib.sha256()
        with reading(self.name):
            for fact in self._facts(linked):
                digest.update(repr(fact).encode())
        return digest.hexdigest()

    def _facts(self, linked: Iterable[str]) -> Iterator[tuple[Any, ...]]:
        if self.is_local:
            paths = _files_under(self.path) if self.size is None else [self.path, *linked]
            return ((found.st_size, found.st_mtime_ns) for found in map(os.stat, paths))
        files, path = remote.filesystem(self.path)
        if self.size is None:
            entries = remote.patiently(files.find, path, detail=True)
        else:
            entries = {"": remote.patiently(files.info, path)}
        marks = ("size", "ETag", "mtime", "LastModified", "Last-Modified")
        return ((name, *map(entries[name].get, marks)) for name in sorted(entries))


def _files_under(folder: str) -> Iterator[str]:
    for parent, folders, names in os.walk(folder, followlinks=True):
        folders.sort()
        yield from (os.path.join(parent, name) for name in sorted(names))


def is_zarr(path: str) -> bool:
    if not is_url(path):
        return any(os.path.exists(os.path.join(path, mark)) for mark in ZARR_MARKS)
    if "?" in path or SUFFIXES.search(path.lower().removesuffix(".zarr")):
        return False
    files, inner = remote.filesystem(path)
    return any(remote.exists(files, f"{inner.rstrip('/')}/{mark}") for mark in ZARR_MARKS)


def is_delta(path: str) -> bool:
    if not is_url(path):
        return os.path.isdir(os.path.join(path, "_delta_log"))
    if remote.is_http(path) or "::" in path or "*" in path or SUFFIXES.search(path):
        return False
    files, inner = remote.filesystem(path)
    return bool(remote.exists(files, f"{inner.rstrip('/')}/_delta_log"))
