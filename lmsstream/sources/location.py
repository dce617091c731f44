"""Where a file or a Zarr folder lies, on disk or at a URL, and how it is recognised again."""

import glob
import hashlib
import logging
import os
import re
import socket
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from lmsstream.errors import DataError, UsageError, listed
from lmsstream.sources.protocol import reading
from lmsstream.table.identity import SourceId

ZARR_MARKS = ("zarr.json", ".zarray", ".zgroup")
_log = logging.getLogger("lmsstream")
_END_BYTES = 1 << 20
_TABLE_NAME = re.compile(
    r".*\.(csv|tsv|tab|txt|dat|parquet|parq|pq|h5|hdf5?|he5|nc4?|mat|np[yz]|zarr|gz|bz2|xz|zst|zip)",
    re.IGNORECASE,
)
_NOTES = re.compile(r"(readme|licen[cs]e)\b.*", re.IGNORECASE)


def is_url(path: str) -> bool:
    return re.match(r"[a-z][a-z0-9+]+(::|://)", path) is not None


def filesystem(url: str) -> tuple[Any, str]:
    import fsspec

    try:
        return fsspec.core.url_to_fs(url)
    except ImportError as error:
        raise UsageError(f"{error}. For S3: pip install s3fs") from error


def shown(path: str) -> str:
    """Without the password or signed query of a URL, which must reach no file or log."""
    return re.sub(r"(?<=://)[^/]*@|\?.*=.*", "", path) if is_url(path) else path


@dataclass(frozen=True)
class Location:
    name: str
    path: str  # absolute, as a worker has another working folder
    size: int | None  # None for a folder or a pipe

    @classmethod
    def of(cls, given: str) -> "Location":
        with reading(shown(given)):
            if is_url(given):
                if _is_zarr(given):
                    return cls(shown(given), given, None)
                files, path = filesystem(given)
                size = files.size(path)
                if size is None:
                    raise DataError(f"The server gives no size for {shown(given)}. Download it.")
                if size > 1 and len(files.cat_file(path, start=1, end=2)) != 1:
                    _log.warning(
                        "The server sends only whole files, so %s is copied to a temporary folder.",
                        shown(given),
                    )
                    return cls(shown(given), f"simplecache::{given}", size)
                return cls(shown(given), given, size)
            if given == "-":
                return cls("standard input", given, None)
            size = os.stat(given).st_size
            return cls(given, os.path.abspath(given), size if os.path.isfile(given) else None)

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
        files, path = filesystem(self.path)
        return files.open(path, "rb", block_size=1 << 20)

    def read(self, start: int, count: int) -> bytes:
        with self.open() as file:
            file.seek(start)
            return bytes(file.read(count))

    def identity(self, dataset: tuple[str, ...] = (), size: int | None = None) -> SourceId:
        """Of the file, or of its first `size` bytes."""
        size = size or self.size or 0
        count = min(size, _END_BYTES)
        ends = self.read(0, count) + self.read(size - count, count)
        return SourceId(self.name, hashlib.sha256(ends).hexdigest()[:32], size, dataset)

    def stamp(self) -> str:
        if not self.is_local:
            files, path = filesystem(self.path)
            files.invalidate_cache()
            entries = files.find(path, detail=True) if self.size is None else {"": files.info(path)}
            marks = ("size", "ETag", "mtime", "LastModified", "Last-Modified")
            facts: Any = ((name, *map(entries[name].get, marks)) for name in sorted(entries))
        else:
            paths = _files_under(self.path) if self.size is None else [self.path]
            facts = ((found.st_size, found.st_mtime_ns) for found in map(os.stat, paths))
        digest = hashlib.sha256()
        for fact in facts:
            digest.update(repr(fact).encode())
        return digest.hexdigest()


def _files_under(folder: str) -> Iterator[str]:
    for parent, folders, names in os.walk(folder):
        folders.sort()
        yield from (os.path.join(parent, name) for name in sorted(names))


def _is_zarr(path: str) -> bool:
    if not is_url(path):
        return any(os.path.exists(os.path.join(path, mark)) for mark in ZARR_MARKS)
    if "?" in path or _TABLE_NAME.fullmatch(path.lower().removesuffix(".zarr")):
        return False
    files, inner = filesystem(path)
    return any(files.exists(f"{inner.rstrip('/')}/{mark}") for mark in ZARR_MARKS)


def expand(given: str) -> list[Location]:
    """A file or URL, or the tables that a glob or a folder holds, in the order of their names."""
    with reading(shown(given)):
        paths = _remote_paths(given) if is_url(given) else _local_paths(os.path.expanduser(given))
    if not paths:
        raise DataError(f"There is no table file in or matching {shown(given)}.")
    return [Location.of(path) for path in paths]


def _local_paths(given: str) -> list[str]:
    if not os.path.exists(given) and glob.has_magic(given):
        return [
            path
            for match in sorted(glob.glob(given, recursive=True))
            for path in _local_paths(match)
        ]
    if not os.path.isdir(given) or _is_zarr(given):
        return [given]
    found = []
    for parent, folders, names in os.walk(given, followlinks=True):
        stores = [name for name in folders if _is_zarr(os.path.join(parent, name))]
        folders[:] = [name for name in folders if name not in stores and name[0] not in "._"]
        found += [os.path.join(parent, name) for name in (*names, *stores)]
    return _tables_among(found)


def _remote_paths(given: str) -> list[str]:
    files, path = filesystem(given)
    if "::" in given or given.startswith("http") or _is_zarr(given):
        return [given]
    if glob.has_magic(path):
        return [files.unstrip_protocol(match) for match in sorted(files.glob(path))]
    if files.isdir(path):
        return [files.unstrip_protocol(match) for match in _tables_among(files.find(path))]
    return [given]


def _tables_among(paths: list[str]) -> list[str]:
    """Hidden files, and markers such as `_SUCCESS`, are passed over without a word."""
    tables: list[str] = []
    others: list[str] = []
    for path in sorted(paths):
        name = os.path.basename(path)
        if name[:1] not in "._":
            is_table = _TABLE_NAME.fullmatch(name) or name.startswith("part") or os.path.isdir(path)
            (tables if is_table and not _NOTES.fullmatch(name) else others).append(path)
    if others:
        _log.warning("Not read, as not named like tables: %s.", listed(others))
    return tables
