"""Zarr, versions 2 and 3, in a folder, in a zip file or at a URL."""

import base64
import contextlib
import functools
import hashlib
import itertools
import logging
import math
import operator
import sys
import warnings
import zipfile
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

import numcodecs
import numpy as np
import zarr
from zarr.codecs import BytesCodec

from lmsstream.errors import DataError
from lmsstream.sources import remote
from lmsstream.sources.location import ZARR_MARKS, place_of
from lmsstream.sources.stored import store
from lmsstream.sources.stored.store import Array, Box, Catalogue, FileStore, path_in
from lmsstream.table.identity import SourceId

_HASHED_CHUNKS = 8


class ZarrStore(FileStore):
    format = "Zarr"

    @contextlib.contextmanager
    def reader(self) -> Iterator["_Reader"]:
        location = self.location
        location.require_present()
        if location.size is None:
            yield self._folder_reader()
            return
        if not location.is_local:
            raise DataError(f"{location.name} is a zipped Zarr store at a URL. Download it first.")
        with (
            zipfile.ZipFile(location.path) as archive,
            zarr.storage.ZipStore(location.path, mode="r") as store,
        ):
            marks = [name for name in archive.namelist() if name.rpartition("/")[2] in ZARR_MARKS]
            top = min(marks, key=lambda name: name.count("/")).rpartition("/")[0]
            root = zarr.open(store, mode="r", path=top, use_consolidated=False)
            yield _Reader.of(root, zipfile.Path(archive))

    def _folder_reader(self) -> "_Reader":
        """Consolidated metadata may be older than the arrays. A web server offers nothing else."""
        path = self.location.path
        if self.location.is_local:
            root = zarr.open(path, mode="r", use_consolidated=False)
            return _Reader.of(root, Path(path))
        files, top = remote.filesystem(path)
        consolidated = None if remote.is_http(path) else False
        options = {"use_consolidated": consolidated, "storage_options": dict(remote.FRESH)}
        root = remote.patiently(zarr.open, path, mode="r", **options)

        def fetch(key: str, count: int) -> bytes:
            return files.cat_file(f"{top.rstrip('/')}/{key}", start=0, end=count)

        def names(key: str) -> list[str]:
            found = files.ls(f"{top.rstrip('/')}/{key}", detail=False)
            return [name.rstrip("/").rpartition("/")[2] for name in found]

        return _Reader(root, fetch, names, remote.patiently)

    def _members(self, reader: "_Reader", named: Sequence[str]) -> dict[str, Any]:
        def listing() -> dict[str, Any]:
            with warnings.catch_warnings():
                warnings.simplefilter("ignore")  # about stray files, such as a desktop leaves
                try:
                    members = list(reader.root.members(max_depth=None))
                except ValueError:  # one array that zarr cannot open spoils its whole listing
                    members = list(self._one_by_one(reader, reader.root, "", named))
            return dict(sorted(members, key=lambda item: item[0]))

        if not remote.is_http(self.location.path):
            return reader.ask(listing)
        try:
            members = reader.ask(listing)
        except Exception as error:
            if remote.status_of(error) not in (401, 403, 404, 405):
                raise
            members = {}
        for path in {name.strip("/") for name in named} - {"", *members}:
            if (node := reader.ask(reader.root.get, path)) is not None:
                members[path] = node
        if not any(isinstance(node, zarr.Array) for node in members.values()):
            raise DataError(
                f"The server lists no array in {self.location.name}. Name each array with "
                "`dataset`, or run zarr.consolidate_metadata on the store."
            )
        return members

    def _one_by_one(
        self, reader: "_Reader", group: Any, above: str, named: Sequence[str]
    ) -> Iterator[tuple[str, Any]]:
        for name in reader.names(group.path):
            path = path_in(above, name)
            try:
                node = None if name.startswith(".") or name in ZARR_MARKS else group.get(name)
            except ValueError as error:
                if path in (own.strip("/") for own in named):
                    raise
                if not named or above in (own.strip("/") for own in named):
                    notice = "Not read from %s, as zarr cannot open it: %r (%.80s)."
                    logging.getLogger("lmsstream").warning(notice, self.name, path, error)
                continue
            if node is not None:
                yield path, node
            if isinstance(node, zarr.Group):
                yield from self._one_by_one(reader, node, path, named)

    def catalogue(self, reader: "_Reader", named: Sequence[str]) -> Catalogue:
        nodes = {"": reader.root}
        if isinstance(reader.root, zarr.Group):
            nodes |= self._members(reader, named)
        arrays = {
            path: _describe(path, node)
            for path, node in nodes.items()
            if isinstance(node, zarr.Array) and node.shape
        }
        groups = {
            path: dict(node.attrs) for path, node in nodes.items() if isinstance(node, zarr.Group)
        }
        return Catalogue(arrays, groups, reader)

    def identity(self, reader: "_Reader", arrays: list[Array]) -> SourceId:
        """A folder has no ends, so the first and last chunks that were written stand for them."""
        digest = hashlib.sha256()
        size = 0
        for array in sorted(arrays, key=lambda array: array.path):
            size += math.prod(array.shape) * array.dtype.itemsize
            digest.update(repr((array.shape, array.dtype.str)).encode())
            steps = array.files or array.shape
            whole = tuple(slice(0, length) for length in array.shape)
            starts = store.chunk_starts(whole, [max(step, 1) for step in steps])
            most = 100 * _HASHED_CHUNKS
            for order in (starts, [axis[::-1] for axis in starts]):
                corners = itertools.islice(itertools.product(*(own[:most] for own in order)), most)
                written = filter(None, (reader.first_bytes(array.path, at) for at in corners))
                for data in itertools.islice(written, max(_HASHED_CHUNKS // len(arrays), 1)):
                    digest.update(data)
        paths = tuple(sorted(array.path for array in arrays))
        place = place_of(self.location.path)
        return SourceId(self.location.name, digest.hexdigest()[:32], size, paths, place=place)


def _describe(path: str, array: Any) -> Array:
    attrs = dict(array.attrs)
    metadata = array.metadata
    missing = store.declared_gaps(array.fill_value)
    if metadata.zarr_format == 2:
        dims = attrs.get("_ARRAY_DIMENSIONS") or ()
        if dims and metadata.fill_value is not None and array.dtype.kind in "iuf":
            missing = (metadata.fill_value,)  # xarray's mark for a gap
    else:
        dims = metadata.dimension_names or ()
        if isinstance(attrs.get("_FillValue"), str) and array.dtype.kind == "f":
            attrs["_FillValue"] = np.frombuffer(base64.b64decode(attrs["_FillValue"]), "<f8")
    fill = 0 if array.fill_value is None else array.fill_value
    files = array.shards or array.chunks
    names = tuple(dims) if all(dims) else ()
    return Array(
        path, array.shape, np.dtype(array.dtype), array.chunks, files, fill, missing, names, attrs
    )


def _compressors(array: Any) -> list[str]:
    return [
        getattr(codec, "codec_id", None) or codec.to_dict()["name"] for codec in array.compressors
    ]


def _is_plain(array: Any) -> bool:
    """Workers decode a plain array's chunks themselves: zarr copies them all on one thread."""
    is_local = isinstance(array.store, zarr.storage.LocalStore)
    if not is_local or array.shards or array.filters or array.dtype.kind not in "iuf":
        return False
    if array.metadata.zarr_format == 2:
        as_in_memory = array.metadata.order == "C"
    else:
        as_in_memory = array.serializer == BytesCodec(endian=sys.byteorder) and array.dtype.isnative
    return as_in_memory and _compressors(array) in ([], ["zstd"], ["blosc"], ["gzip"], ["zlib"])


class _Reader:
    def __init__(
        self,
        root: Any,
        fetch: Callable[[str, int], bytes],
        names: Callable[[str], list[str]],
        ask: Callable[..., Any] = operator.call,
    ) -> None:
        """`fetch` gives a key's first bytes, `names` a folder's, and `ask` calls the store."""
        self.root = root
        self.names = names
        self.ask = ask
        self._fetch = fetch
        self._arrays = {"": root}

    @classmethod
    def of(cls, root: Any, folder: Path | zipfile.Path) -> "_Reader":
        def fetch(key: str, count: int) -> bytes:
            with (folder / key).open("rb") as file:
                return bytes(file.read(count))

        return cls(root, fetch, lambda key: [own.name for own in (folder / key).iterdir()])

    def _array(self, path: str) -> Any:
        if path not in self._arrays:
            self._arrays[path] = self.ask(self.root.__getitem__, path)
        array = self._arrays[path]
        if "pickle" in repr((array.filters, array.serializer, array.compressors)).lower():
            raise DataError(f"The array {path!r} is pickled, and is never opened.")
        return array

    def read(self, path: str, box: Box) -> Any:
        array = self._array(path)
        if not _is_plain(array):
            return self.ask(array.__getitem__, box)
        return store.assemble(array, box, functools.partial(self._decoded, path))

    def _decoded(self, path: str, corner: tuple[int, ...]) -> Any:
        array = self._array(path)
        try:
            data = (array.store.root / self._key(path, corner)).read_bytes()
        except FileNotFoundError:
            return None
        for name in _compressors(array):
            data = numcodecs.get_codec({"id": name}).decode(data)
        return np.frombuffer(data, array.dtype)

    def _key(self, path: str, corner: tuple[int, ...]) -> str:
        array = self._array(path)
        numbers = tuple(
            at // size for at, size in zip(corner, array.shards or array.chunks, strict=True)
        )
        return path_in(array.path, array.metadata.encode_chunk_key(numbers))

    def is_written(self, path: str, corner: tuple[int, ...]) -> bool:
        """The chunk is read, as asking a web server if a file exists takes any failure for a no."""
        return bool(self.first_bytes(path, corner, 1))

    def first_bytes(self, path: str, corner: tuple[int, ...], count: int = 1 << 18) -> bytes:
        try:
            return bytes(self.ask(self._fetch, self._key(path, corner), count))
        except (FileNotFoundError, NotADirectoryError):
            return b""
