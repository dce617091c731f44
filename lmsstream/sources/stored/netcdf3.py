"""netCDF-3, in its classic, 64-bit offset and 64-bit data forms: a header, and then bare arrays.

SciPy's reader refuses the third form, and loads a file whole unless it can map it from a disk.
"""

import contextlib
import math
from collections.abc import Callable, Iterator, Sequence
from typing import Any, TypeVar

import numpy as np

from lmsstream.errors import DataError
from lmsstream.sources.stored import netcdf
from lmsstream.sources.stored.store import Array, Box, Catalogue, FileStore, extent, read_into

T = TypeVar("T")
_TYPES = dict(enumerate(("i1", "S1", "i2", "i4", "f4", "f8", "u1", "u2", "u4", "i8", "u8"), 1))
_SPARE_BYTES = 1 << 20  # that one read may take in between the values that it is for


class Netcdf3Store(FileStore):
    format = "netCDF-3"

    @contextlib.contextmanager
    def reader(self) -> Iterator["_Reader"]:
        with self.location.open() as file:
            yield _Reader(file, self.location.size or 0)

    def catalogue(self, reader: "_Reader", named: Sequence[str]) -> Catalogue:
        for path, array in reader.arrays.items():
            start, strides = reader.places[path]
            end = start + _span(array.shape, strides, array.dtype.itemsize)
            if all(array.shape) and end > (self.location.size or 0):
                raise DataError(f"{self.name} is cut off: it ends within {path}.")
        arrays = netcdf.as_variables(reader.arrays, {path: {} for path in reader.arrays})
        return Catalogue(arrays, {"": reader.attrs}, reader)


class _Header:
    """It reads the items of a header in their order. Each is big-endian, and padded to 4 bytes."""

    def __init__(self, file: Any, size: int) -> None:
        self._file, self._size = file, size
        version = self._bytes(4)[3]
        self._count_bytes = 8 if version == 5 else 4
        self._offset_bytes = 4 if version == 1 else 8

    def _bytes(self, count: int) -> bytes:
        if not 0 <= count <= self._size - self._file.tell():
            raise EOFError("its header is cut off or damaged")
        return bytes(self._file.read(count + -count % 4)[:count])

    def count(self) -> int:
        return int.from_bytes(self._bytes(self._count_bytes), signed=True)

    def tagged(self, item: Callable[[], T]) -> dict[str, T]:
        self._bytes(4)
        return {self._bytes(self.count()).decode(): item() for _ in range(self.count())}

    def _type(self) -> np.dtype[Any]:
        return np.dtype(">" + _TYPES[int.from_bytes(self._bytes(4))])

    def attribute(self) -> Any:
        dtype = self._type()
        data = self._bytes(self.count() * dtype.itemsize)
        return data.rstrip(b"\0") if dtype.kind == "S" else np.frombuffer(data, dtype)

    def variable(self) -> tuple[list[int], dict[str, Any], np.dtype[Any], int]:
        axes = [self.count() for _ in range(self.count())]
        attrs, dtype = self.tagged(self.attribute), self._type()
        self.count()  # its size, which overflows in a large file
        return axes, attrs, dtype, int.from_bytes(self._bytes(self._offset_bytes))


class _Reader:
    def __init__(self, file: Any, size: int) -> None:
        self._file = file
        header = _Header(file, size)
        records = header.count()
        lengths = header.tagged(header.count)  # the dimension of the records has 0
        self.attrs = header.tagged(header.attribute)
        self.arrays: dict[str, Array] = {}
        self.places: dict[str, tuple[int, tuple[int, ...]]] = {}  # each one's offset and strides
        found = [
            (name, tuple(list(lengths)[axis] for axis in axes), attrs, dtype, start)
            for name, (axes, attrs, dtype, start) in header.tagged(header.variable).items()
        ]
        # A record holds a slab of each such variable in turn. One alone is not padded.
        slabs = {
            start: dtype.itemsize * math.prod(lengths[dim] for dim in dims[1:])
            for _, dims, _, dtype, start in found
            if dims and not lengths[dims[0]]
        }
        record = sum(slab + (-slab % 4 if len(slabs) > 1 else 0) for slab in slabs.values())
        if records < 0 and record:  # its writer was streaming, and could not go back to count
            records = (size - min(slabs)) // record
        for name, dims, attrs, dtype, start in found:
            shape = tuple(lengths[dim] or records for dim in dims)
            strides = [dtype.itemsize * math.prod(shape[k + 1 :]) for k in range(len(shape))]
            if dims and not lengths[dims[0]]:
                strides[0] = record
            if dtype.kind == "S" and dims and lengths[dims[-1]]:  # letters along the last dimension
                dtype, shape, dims = np.dtype(f"S{shape[-1]}"), shape[:-1], dims[:-1]
            if shape:
                self.arrays[name] = Array(name, shape, dtype, dims=dims, attrs=attrs)
                self.places[name] = start, tuple(strides[: len(shape)])

    def read(self, path: str, box: Box) -> Any:
        start, strides = self.places[path]
        values = np.empty(extent(box), self.arrays[path].dtype.newbyteorder("="))
        start += sum(part.start * stride for part, stride in zip(box, strides, strict=True))
        if values.size:
            self._fill(values, start, strides)
        return values

    def _fill(self, values: Any, start: int, strides: tuple[int, ...]) -> None:
        span = _span(values.shape, strides, values.itemsize)
        if span <= values.nbytes + _SPARE_BYTES:
            data = read_into(self._file, start, np.empty(span, np.uint8))
            values[...] = np.ndarray(values.shape, values.dtype.newbyteorder(">"), data, 0, strides)
            return
        axis = next(k for k, size in enumerate(values.shape) if size > 1)
        half = values.shape[axis] // 2
        first, second = np.split(values, [half], axis)
        self._fill(first, start, strides)
        self._fill(second, start + half * strides[axis], strides)

    def is_written(self, path: str, corner: tuple[int, ...]) -> bool:
        return True


def _span(shape: Sequence[int], strides: Sequence[int], itemsize: int) -> int:
    return itemsize + sum((size - 1) * step for size, step in zip(shape, strides, strict=True))
