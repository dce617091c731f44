"""What HDF5, Zarr and NumPy files have in common: named arrays with attributes."""

import contextlib
import itertools
import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Protocol

import numpy as np

from lmsstream.sources.location import Location
from lmsstream.table.identity import SourceId
from lmsstream.table.marks import is_mark

Box = tuple[slice, ...]
Attributes = Mapping[str, Any]


@dataclass(frozen=True)
class Array:
    path: str
    shape: tuple[int, ...]
    dtype: np.dtype[Any]
    chunks: tuple[int, ...] | None = None  # what is decoded at once
    files: tuple[int, ...] | None = None  # what is present or absent as one
    fill: Any = None  # what an absent chunk reads as
    missing: tuple[Any, ...] = ()  # values that the format itself marks as gaps
    dims: tuple[str, ...] = ()
    attrs: Attributes = field(default_factory=dict)
    is_packed: bool = True  # a chunk must be decoded whole to read any of it
    is_partly_mapped: bool = False  # a virtual array with cells that no source gives
    stored_shape: tuple[int, ...] | None = None  # where it ends before its dimension does

    @property
    def name(self) -> str:
        return self.path.rpartition("/")[2]

    @property
    def group(self) -> str:
        return self.path.rpartition("/")[0]

    @property
    def chunk_bytes(self) -> int:
        return math.prod(self.chunks or (0,)) * self.dtype.itemsize


class Reader(Protocol):
    def read(self, path: str, box: Box) -> Any: ...

    def is_written(self, path: str, corner: tuple[int, ...]) -> bool: ...


@dataclass(frozen=True)
class Catalogue:
    arrays: Mapping[str, Array]
    groups: Mapping[str, Attributes]
    reader: Reader
    unreachable: Mapping[str, str] = field(default_factory=dict)  # links, each with its fault

    def values(self, path: str) -> Any:
        """Read the whole of a small array, such as a list of names."""
        return self.reader.read(path, tuple(slice(0, size) for size in self.arrays[path].shape))


class Store(ABC):
    format: str
    name: str

    @abstractmethod
    def reader(self) -> contextlib.AbstractContextManager[Any]:
        """Open a `Reader`."""

    @abstractmethod
    def catalogue(self, reader: Any, named: Sequence[str]) -> Catalogue:
        """`named` are the paths that the user asked for, in case a listing does not show them."""

    def linked_files(self, reader: Any, array: Array) -> list[str]:
        """List the other files that hold an array's values. One out of reach is refused."""
        return []

    def part(self, boxes: Mapping[str, Box]) -> "Store":
        """Give a store that holds at least these boxes of these arrays, to be sent to a worker."""
        return self

    def identity(self, reader: Any, arrays: list[Array]) -> SourceId:
        return SourceId.random(self.name)

    def stamp(self, linked: Sequence[str]) -> str | None:
        return None


class FileStore(Store):
    def __init__(self, location: Location) -> None:
        self.location = location
        self.name = location.name

    def identity(self, reader: Any, arrays: list[Array]) -> SourceId:
        return self.location.identity(tuple(sorted(array.path for array in arrays)))

    def stamp(self, linked: Sequence[str]) -> str | None:
        return self.location.stamp(linked)


def declared_gaps(fill: Any) -> tuple[Any, ...]:
    """A fill value such as -1 or 9999 was chosen to mean missing. Zero or one may well be data."""
    if not isinstance(fill, np.integer | np.floating):
        return ()
    is_largest = isinstance(fill, np.integer) and fill == np.iinfo(fill.dtype).max
    is_gap = fill < 0 or is_largest or abs(float(fill)) >= 1e20 or is_mark(float(fill))
    return (fill,) if is_gap else ()


def text_of(value: Any) -> str:
    if isinstance(value, np.ndarray) and value.size == 1:
        value = value.item()
    return value.decode(errors="backslashreplace") if isinstance(value, bytes) else str(value)


def read_into(file: Any, offset: int, array: Any) -> Any:
    """Fill a contiguous array from a file, without the GIL and without a second copy."""
    file.seek(offset)
    if array.size and file.readinto(array.reshape(-1).view(np.uint8)) != array.nbytes:
        raise EOFError("the file is cut off")
    return array


def assemble(array: Any, box: Box, decode: Callable[[tuple[int, ...]], Any]) -> Any:
    """Read a box of a chunked array. `decode` gives the chunk at a corner, or None to decline."""
    values = np.empty(extent(box), array.dtype)
    chunks = array.chunks
    for corner in itertools.product(*chunk_starts(box, chunks)):
        shared = tuple(
            slice(max(at, part.start), min(at + size, part.stop))
            for at, size, part in zip(corner, chunks, box, strict=True)
        )
        decoded = decode(corner)
        within = relative(shared, corner)
        found = array[shared] if decoded is None else decoded.reshape(chunks)[within]
        if shared == box:
            return found
        values[relative(shared, [part.start for part in box])] = found
    return values


def chunk_starts(box: Box, chunks: Sequence[int]) -> list[range]:
    axes = zip(box, chunks, strict=True)
    return [range(part.start - part.start % size, part.stop, size) for part, size in axes]


def path_in(group: str, name: str) -> str:
    return f"{group}/{name}".lstrip("/")


def relative(box: Box, origin: Sequence[int]) -> Box:
    return tuple(slice(own.start - at, own.stop - at) for own, at in zip(box, origin, strict=True))


def extent(box: Box) -> tuple[int, ...]:
    return tuple(part.stop - part.start for part in box)
