"""HDF5, and so netCDF-4, MATLAB v7.3 and PyTables.

h5py reads under one lock for the whole process. So contiguous data is read from the file itself,
and gzip chunks are inflated here, where threads run side by side.
"""

import contextlib
import functools
import math
import os
import zlib
from collections.abc import Iterator
from typing import Any

import h5py
import numpy as np

from lmsstream.errors import DataError
from lmsstream.sources.stored.store import (
    Array,
    Box,
    Catalogue,
    Store,
    assemble,
    extent,
    is_run,
    read_into,
    text_of,
)

_DEFLATE, _SHUFFLE = h5py.h5z.FILTER_DEFLATE, h5py.h5z.FILTER_SHUFFLE
_SMALLEST_DIRECT_CHUNK = 1 << 14
_ONLY_A_DIMENSION = "This is a netCDF dimension but not a netCDF variable"


class Hdf5Store(Store):
    format = "HDF5"

    @contextlib.contextmanager
    def reader(self) -> Iterator["_Reader"]:
        location = self.location
        with (
            location.open() as raw,
            h5py.File(location.path if location.is_local else raw, "r") as file,
        ):
            yield _Reader(file, raw)

    def catalogue(self, reader: "_Reader") -> Catalogue:
        arrays, groups = {}, {}
        netcdf = "_NCProperties" in reader.file.attrs
        for path, node in _walk(reader.file, "", ()):
            attrs = _attributes(node)
            if isinstance(node, h5py.Group):
                groups[path] = attrs
            elif node.shape and not text_of(attrs.get("NAME", "")).startswith(_ONLY_A_DIMENSION):
                arrays[path] = _describe(path, node, attrs, netcdf)
        return Catalogue(arrays, groups, reader)

    def check(self, reader: "_Reader", array: Array) -> None:
        dataset = reader.file[array.path]
        for source in dataset.virtual_sources() if dataset.is_virtual else ():
            own = dataset.file.filename
            beside = (source.file_name, os.path.basename(source.file_name))
            places = (
                [own]
                if source.file_name == "."
                else [os.path.join(os.path.dirname(own), name) for name in beside]
            )
            if not any(_holds(place, source.dset_name) for place in (*places, source.file_name)):
                raise DataError(
                    f"{array.path} in {self.location.name} is virtual, and its source "
                    f"{source.dset_name} in {source.file_name} is missing."
                )


def _holds(path: str, dataset: str) -> bool:
    with contextlib.suppress(OSError), h5py.File(path, "r") as file:
        return dataset in file
    return False


def _walk(group: Any, path: str, above: tuple[Any, ...]) -> Iterator[tuple[str, Any]]:
    """External links are followed. Soft ones are not: they would make one table two."""
    yield path, group
    for name in group:
        link = group.get(name, getlink=True)
        if isinstance(link, h5py.SoftLink) or name.startswith(
            ("#", "_i_")
        ):  # MATLAB's and PyTables' own
            continue
        node, inner = group.get(name), f"{path}/{name}".lstrip("/")
        if node is None:
            raise DataError(
                f"{inner} in {group.file.filename} links to {link.filename}, which is missing."
            )
        if isinstance(node, h5py.Dataset):
            yield inner, node
        elif isinstance(node, h5py.Group) and node not in (group, *above):
            yield from _walk(node, inner, (group, *above))


def _attributes(node: Any) -> dict[str, Any]:
    attrs = {}
    for name in node.attrs:
        if not name.endswith("_LIST"):  # references between dimensions, which do not pickle
            with contextlib.suppress(OSError, TypeError):  # types that h5py cannot convert
                attrs[name] = node.attrs[name]
    return attrs


def _describe(path: str, dataset: Any, attrs: dict[str, Any], netcdf: bool) -> Array:
    real = dataset.dtype.kind in "iuf"
    fill = dataset.fillvalue if real or dataset.dtype.names else None
    default_gap = netcdf and real and dataset.dtype.itemsize > 1 and fill != 0
    files = dataset.chunks
    if not files and not dataset.is_virtual and not dataset.id.get_storage_size():
        files = dataset.shape
    dims: tuple[str, ...] = ()
    if text_of(attrs.get("CLASS", "")) == "DIMENSION_SCALE" and dataset.ndim == 1:
        dims = (path.rpartition("/")[2],)
    elif "DIMENSION_LIST" in dataset.attrs and all(len(dim) for dim in dataset.dims):
        dims = tuple(dim[0].name.rpartition("/")[2] for dim in dataset.dims)
    if dataset.id.get_type().get_class() == h5py.h5t.BITFIELD and dataset.dtype.itemsize == 1:
        attrs["dtype"] = "bool"
    levels = h5py.check_enum_dtype(dataset.dtype)
    if levels:
        attrs["levels"] = {code: name for name, code in levels.items()}
    missing = (fill,) if default_gap else ()
    return Array(
        path, dataset.shape, dataset.dtype, dataset.chunks, files, fill, missing, dims, attrs
    )


class _Reader:
    def __init__(self, file: Any, raw: Any) -> None:
        self.file, self._raw = file, raw
        self._datasets: dict[str, tuple[Any, tuple[int, ...]]] = {}

    def _dataset(self, path: str) -> tuple[Any, tuple[int, ...]]:
        if path not in self._datasets:
            dataset = self.file[path]
            settings = dataset.id.get_create_plist()
            filters = tuple(settings.get_filter(k)[0] for k in range(settings.get_nfilters()))
            if dataset.is_virtual or not all(map(h5py.h5z.filter_avail, filters)):
                import hdf5plugin  # noqa: F401

                dataset = self.file[path]
            self._datasets[path] = dataset, filters
        return self._datasets[path]

    def read(self, path: str, box: Box) -> Any:
        dataset, filters = self._dataset(path)
        dtype = dataset.dtype
        if _has_bitfield(dataset.id.get_type()) and not dtype.hasobject:
            return _unconverted(dataset, box)
        if dtype.kind not in "iuf" or dataset.id.get_type() != h5py.h5t.py_create(dtype):
            return dataset[box]
        if filters in ((_DEFLATE,), (_SHUFFLE, _DEFLATE)):
            if math.prod(dataset.chunks) * dtype.itemsize >= _SMALLEST_DIRECT_CHUNK:
                return assemble(
                    dataset, box, functools.partial(_inflated, dataset, _SHUFFLE in filters)
                )
        elif is_run(box, dataset.shape) and (offset := self._offset(dataset)) is not None:
            offset += box[0].start * math.prod(dataset.shape[1:]) * dtype.itemsize
            return read_into(self._raw, offset, np.empty(extent(box), dtype))
        return dataset[box]

    def _offset(self, dataset: Any) -> int | None:
        whole = not dataset.chunks and dataset.id.get_storage_size() == dataset.nbytes
        return (
            dataset.id.get_offset() if whole and dataset.id.fileno == self.file.id.fileno else None
        )

    def is_written(self, path: str, corner: tuple[int, ...]) -> bool:
        dataset, _ = self._dataset(path)
        return bool(dataset.chunks) and _stored_chunk(dataset, corner) is not None


def _has_bitfield(stored: Any) -> bool:
    """PyTables' booleans, which h5py names as bytes but does not always convert."""
    return bool(stored.detect_class(h5py.h5t.BITFIELD))


def _unconverted(dataset: Any, box: Box) -> Any:
    values, chosen = np.empty(extent(box), dataset.dtype), dataset.id.get_space()
    chosen.select_hyperslab(tuple(part.start for part in box), values.shape)
    dataset.id.read(h5py.h5s.create_simple(values.shape), chosen, values, dataset.id.get_type())
    return values


def _stored_chunk(dataset: Any, corner: tuple[int, ...]) -> tuple[int, bytes] | None:
    """Asking where a chunk lies walks the whole index; reading it does not."""
    try:
        return dataset.id.read_direct_chunk(corner)
    except (RuntimeError, OSError, ValueError):
        return None


def _inflated(dataset: Any, shuffled: bool, corner: tuple[int, ...]) -> Any:
    stored, dtype = _stored_chunk(dataset, corner), dataset.dtype
    if stored is None or stored[0]:  # absent, or written with a filter skipped
        return None
    size = math.prod(dataset.chunks) * dtype.itemsize
    data = np.frombuffer(zlib.decompress(stored[1], bufsize=size + 1), np.uint8)
    if shuffled:
        data = np.stack(list(data.reshape(dtype.itemsize, -1)), axis=1)
    return data.view(dtype)
