"""NumPy's `.npy`: a store of one array."""

import contextlib
import math
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from lmsstream.errors import DataError
from lmsstream.sources.stored.store import Array, Box, Catalogue, FileStore, extent, read_into


class NpyStore(FileStore):
    format = "NumPy"

    @contextlib.contextmanager
    def reader(self) -> Iterator["_Reader"]:
        with self.location.open() as file:
            yield _Reader(file)

    def catalogue(self, reader: "_Reader", named: Sequence[str]) -> Catalogue:
        name = self.location.name
        if reader.dtype.hasobject:
            raise DataError(f"{name} holds pickled objects, which are never opened.")
        if len(reader.shape) not in (1, 2):
            raise DataError(f"{name} has shape {reader.shape}. A table has one or two dimensions.")
        size = reader.offset + math.prod(reader.shape) * reader.dtype.itemsize
        if size < (self.location.size or 0):
            raise DataError(f"{name} holds more than its first array. Save each to its own file.")
        if size > (self.location.size or 0):
            raise DataError(f"{name} is cut off: it is too short for its shape, {reader.shape}.")
        return Catalogue({"": Array("", reader.shape, reader.dtype)}, {}, reader)


class _Reader:
    def __init__(self, file: Any) -> None:
        formats = np.lib.format
        version = formats.read_magic(file)[0]
        header = formats.read_array_header_1_0 if version == 1 else formats.read_array_header_2_0
        self.shape, self._by_column, self.dtype = header(file)
        if version == 3 and self.dtype.names:  # it differs from 2 only in being UTF-8
            self.dtype.names = tuple(name.encode("latin-1").decode() for name in self.dtype.names)
        self._file = file
        self.offset = file.tell()

    def read(self, path: str, box: Box) -> Any:
        size = self.dtype.itemsize
        if not self._by_column or len(box) == 1:
            offset = self.offset + box[0].start * math.prod(self.shape[1:]) * size
            return read_into(self._file, offset, np.empty(extent(box), self.dtype))
        columns = np.empty(extent(box)[::-1], self.dtype)
        for j, column in enumerate(columns):
            read_into(self._file, self.offset + (j * self.shape[0] + box[0].start) * size, column)
        return columns.T

    def is_written(self, path: str, corner: tuple[int, ...]) -> bool:
        return True
