"""HDF5, and so netCDF-4, MATLAB v7.3 and PyTables.

h5py reads under one lock for the whole process. So contiguous data is read from the file itself,
and gzip chunks are inflated here, where threads run side by side.
"""

import contextlib
import functools
import math
import os
import zlib
from collections.abc import Iterator, Sequence
from typing import Any

import h5py
import numpy as np

from lmsstream.errors import DataError
from lmsstream.sources.stored import netcdf, store
from lmsstream.sources.stored.garbage import collector_paused
from lmsstream.sources.stored.store import Array, Box, Catalogue, FileStore, extent, path_in

_DEFLATE, _SHUFFLE = h5py.h5z.FILTER_DEFLATE, h5py.h5z.FILTER_SHUFFLE
_SMALLEST_DIRECT_CHUNK = 1 << 14
_PRIVATE = ("#", "_i_")  # MATLAB's and PyTables' own
_DEEPEST = 8  # virtual arrays within virtual arrays


class Hdf5Store(FileStore):
    format = "HDF5"

    @contextlib.contextmanager
    def reader(self) -> Iterator["_Reader"]:
        location = self.location
        is_on_disk = location.is_local or location.copy
        with (
            contextlib.nullcontext() if is_on_disk else collector_paused(),
            location.open() as raw,
            _opened(location.path if location.is_local else raw) as file,
        ):
            yield _Reader(file, raw)

    def catalogue(self, reader: "_Reader", named: Sequence[str]) -> Catalogue:
        unreachable: dict[str, str] = {}
        followed = [f"{own.strip('/')}/" for own in named]
        nodes = dict(self._walk(reader.file, "", (), followed, unreachable))
        attrs = {path: _attributes(node) for path, node in nodes.items()}
        groups = {path: attrs[path] for path, node in nodes.items() if isinstance(node, h5py.Group)}
        arrays = {
            path: _describe(path, node, attrs[path])
            for path, node in nodes.items()
            if path not in groups and node.shape and not netcdf.is_only_a_dimension(attrs[path])
        }
        if netcdf.is_netcdf(attrs.values()):
            arrays = netcdf.as_variables(arrays, {path: _unlimited(nodes[path]) for path in arrays})
        return Catalogue(arrays, groups, reader, unreachable)

    def _walk(
        self,
        group: Any,
        path: str,
        above: tuple[Any, ...],
        followed: Sequence[str],
        unreachable: dict[str, str],
    ) -> Iterator[tuple[str, Any]]:
        """A soft link would make one table two, so it is `followed` only where it is named."""
        yield path, group
        for name in group:
            link = group.get(name, getlink=True)
            inner = path_in(path, name)
            is_soft = isinstance(link, h5py.SoftLink)
            is_named = any(own.startswith(f"{inner}/") for own in followed)
            if (is_soft and not is_named) or name.startswith(_PRIVATE):
                continue
            if isinstance(link, h5py.ExternalLink) and not self.location.is_local:
                # h5py would look for the other file's path in this one.
                unreachable[inner] = self._beyond_a_url(inner, link.filename)
            elif (node := group.get(name)) is None:
                target = link.path if is_soft else link.filename
                unreachable[inner] = f"{inner} in {self.name} links to {target}, which is missing."
            elif is_soft and not self.location.is_local and node.id.fileno != group.id.fileno:
                unreachable[inner] = self._beyond_a_url(inner, link.path)
            elif isinstance(node, h5py.Dataset):
                yield inner, node
            elif isinstance(node, h5py.Group) and node not in (group, *above):
                yield from self._walk(node, inner, (group, *above), followed, unreachable)

    def _beyond_a_url(self, path: str, other: str) -> str:
        return (
            f"{path} in {self.location.name} lies in {other}, which cannot be followed from a "
            "URL. Download both files, or name that one."
        )

    def linked_files(self, reader: "_Reader", array: Array) -> list[str]:
        dataset = reader.file[array.path]
        if self.location.is_local:
            return sorted(set(self._files_of(dataset, 0)) - {self.location.path})
        others = [name for name, _, _ in dataset.external or ()]
        others += [s.file_name for s in _virtual_sources(dataset) if s.file_name != "."]
        if others:
            raise DataError(self._beyond_a_url(array.path, others[0]))
        return []

    def _files_of(self, dataset: Any, depth: int) -> Iterator[str]:
        own = os.path.abspath(dataset.file.filename)
        yield own
        yield from (os.path.abspath(name) for name, _, _ in dataset.external or ())
        named = {(source.file_name, source.dset_name) for source in _virtual_sources(dataset)}
        for name, inner in sorted(named) if depth < _DEEPEST else ():
            beside = [os.path.join(os.path.dirname(own), n) for n in (name, os.path.basename(name))]
            places = [own] if name == "." else [*beside, name]
            place = next((place for place in places if _holds(place, inner)), None)
            if place is None:
                raise DataError(
                    f"{dataset.name.lstrip('/')} in {self.location.name} is virtual, and its "
                    f"source {inner} in {name} is missing."
                )
            with h5py.File(place, "r") as file:
                yield from self._files_of(file[inner], depth + 1)


def _opened(file: Any) -> Any:
    """A file that a writer holds open for live readers can be opened only as such."""
    try:
        return h5py.File(file, "r")
    except OSError as error:
        if "already open for write" not in str(error):
            raise
        return h5py.File(file, "r", swmr=True)


def _virtual_sources(dataset: Any) -> list[Any]:
    return list(dataset.virtual_sources()) if dataset.is_virtual else []


def _holds(path: str, dataset: str) -> bool:
    with contextlib.suppress(OSError), h5py.File(path, "r") as file:
        return dataset in file
    return False


def _attributes(node: Any) -> dict[str, Any]:
    attrs = {}
    for name in node.attrs:
        if not name.endswith("_LIST"):  # references between dimensions, which do not pickle
            with contextlib.suppress(OSError, TypeError):  # types that h5py cannot convert
                attrs[name] = node.attrs[name]
    return attrs


def _describe(path: str, dataset: Any, attrs: dict[str, Any]) -> Array:
    fill = None
    if dataset.dtype.kind in "iuf" or dataset.dtype.names:
        with contextlib.suppress(RuntimeError):  # it may be undefined
            fill = dataset.fillvalue
    files = dataset.chunks
    if not files and not dataset.is_virtual and not dataset.id.get_storage_size():
        files = dataset.shape
    if dataset.id.get_type().get_class() == h5py.h5t.BITFIELD and dataset.dtype.itemsize == 1:
        attrs["dtype"] = "bool"
    return Array(
        path,
        dataset.shape,
        dataset.dtype,
        dataset.chunks,
        files,
        fill,
        store.declared_gaps(fill),
        tuple(dim.rpartition("/")[2] for dim in _dimensions(dataset)),
        attrs,
        is_packed=bool(dataset.id.get_create_plist().get_nfilters()),
        is_partly_mapped=dataset.is_virtual and _mapped_cells(dataset) < dataset.size,
    )


def _dimensions(dataset: Any) -> tuple[str, ...]:
    """Give the paths of the dataset's dimensions."""
    if dataset.ndim == 1 and dataset.is_scale:
        return (dataset.name,)
    if "DIMENSION_LIST" in dataset.attrs and all(len(dim) for dim in dataset.dims):
        return tuple(dim[0].name for dim in dataset.dims)
    return ()


def _unlimited(dataset: Any) -> dict[int, str]:
    """Give the dimension of each axis that can grow."""
    return {
        axis: dim for axis, dim in enumerate(_dimensions(dataset)) if dataset.maxshape[axis] is None
    }


def _mapped_cells(dataset: Any) -> float:
    try:
        counts = [source.vspace.get_select_npoints() for source in dataset.virtual_sources()]
    except (RuntimeError, ValueError):  # a mapping without end
        return math.inf
    return sum(counts) if min(counts, default=0) >= 0 else math.inf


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
                inflate = functools.partial(_inflated, dataset, _SHUFFLE in filters)
                return store.assemble(dataset, box, inflate)
        elif extent(box)[1:] == dataset.shape[1:] and (offset := self._offset(dataset)) is not None:
            offset += box[0].start * math.prod(dataset.shape[1:]) * dtype.itemsize
            return store.read_into(self._raw, offset, np.empty(extent(box), dtype))
        return dataset[box]

    def _offset(self, dataset: Any) -> int | None:
        whole = not dataset.chunks and dataset.id.get_storage_size() == dataset.nbytes
        is_here = dataset.id.fileno == self.file.id.fileno
        return dataset.id.get_offset() if whole and is_here else None

    def is_written(self, path: str, corner: tuple[int, ...]) -> bool:
        dataset, _ = self._dataset(path)
        return bool(dataset.chunks) and _stored_chunk(dataset, corner) is not None


def _has_bitfield(stored: Any) -> bool:
    """Bitfields are PyTables' booleans, which h5py names as bytes but does not always convert."""
    return bool(stored.detect_class(h5py.h5t.BITFIELD))


def _unconverted(dataset: Any, box: Box) -> Any:
    values = np.empty(extent(box), dataset.dtype)
    chosen = dataset.id.get_space()
    chosen.select_hyperslab(tuple(part.start for part in box), values.shape)
    dataset.id.read(h5py.h5s.create_simple(values.shape), chosen, values, dataset.id.get_type())
    return values


def _stored_chunk(dataset: Any, corner: tuple[int, ...]) -> tuple[int, bytes] | None:
    """Asking where a chunk lies walks the whole index; reading it does not."""
    try:
        return dataset.id.read_direct_chunk(corner)
    except (RuntimeError, OSError, ValueError):
        return None
    except MemoryError:  # h5py makes up a size where no chunk at all was written
        if dataset.id.get_num_chunks():
            raise
        return None


def _inflated(dataset: Any, shuffled: bool, corner: tuple[int, ...]) -> Any:
    stored = _stored_chunk(dataset, corner)
    dtype = dataset.dtype
    if stored is None or stored[0]:  # absent, or written with a filter skipped
        return None
    size = math.prod(dataset.chunks) * dtype.itemsize
    data = np.frombuffer(zlib.decompress(stored[1], bufsize=size + 1), np.uint8)
    if shuffled:
        data = np.stack(list(data.reshape(dtype.itemsize, -1)), axis=1)
    return data.view(dtype)
