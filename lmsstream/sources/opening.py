"""From what the user names to sources. A file's format is told by its first bytes."""

import contextlib
import dataclasses
import logging
import os
import re
import threading
import zipfile
from typing import Any

from lmsstream.errors import DataError, NoRowsError, UsageError
from lmsstream.sources import foreign
from lmsstream.sources.feed import (
    ARROW_STREAM,
    FEATHER,
    NEED_A_FILE,
    ZIP,
    PipeFeed,
    compression_of,
    unpacked,
)
from lmsstream.sources.keys import Keys, values_in
from lmsstream.sources.listing import locations_of
from lmsstream.sources.location import ZARR_MARKS, Location, is_delta
from lmsstream.sources.protocol import Source, reading
from lmsstream.table.frames import is_frame
from lmsstream.table.options import Options

_log = logging.getLogger("lmsstream")
_HEAD_BYTES = 8192
_HDF5 = b"\x89HDF\r\n\x1a\n"
_STARTS = {
    rb"PAR1[\x00-\x1f]": "parquet",
    rb"\x93NUMPY": "npy",
    rb"CDF[\x01\x02\x05]": "netcdf3",
    FEATHER + rb"\0": "feather",
}
_STORES = ("hdf5", "zarr", "npy", "netcdf3")


def open_sources(given: Any, options: Options, stop: threading.Event | None = None) -> list[Source]:
    """Setting `stop` ends a pipe with the rows that have arrived."""
    if _is_readable_hdf5(given):
        dataset = options.dataset or (() if given.name == "/" else (given.name,))
        return open_sources(given.file.filename, dataclasses.replace(options, dataset=dataset))
    locations = locations_of(given)
    if locations is None:
        return [_open_object(given, options)]
    sources: list[Source] = []
    each = Keys.for_each([values_in(location.name) for location in locations])
    for location, keys in zip(locations, each, strict=True):
        try:
            with reading(location.name):
                own = dataclasses.replace(options, wanted=options.wanted.besides(keys.values))
                source = _open_location(location, own, keys, stop or threading.Event())
        except DataError as error:
            is_empty = isinstance(error, NoRowsError)
            if (location is locations[-1] and not sources) or not (
                is_empty or keys.rule_out(options)
            ):
                raise
            said = "has no rows" if is_empty else "cannot be read, but the filter leaves it out"
            _log.warning("%s %s.", location.name, said)
        else:
            source.take_keys(keys, options)
            sources.append(source)
    return sources


def _is_readable_hdf5(given: Any) -> bool:
    """A handle does not pickle, so workers open the file by its path."""
    if not (type(given).__module__.startswith("h5py") and hasattr(type(given), "file")):
        return False
    if not given:
        raise UsageError("The HDF5 file has been closed.")
    return given.file.mode == "r" and os.path.isfile(given.file.filename)


def _open_object(given: Any, options: Options) -> Source:
    from lmsstream.sources.arrow_streams import open_arrow_object
    from lmsstream.sources.dask_collections import DaskSource
    from lmsstream.sources.objects import open_object
    from lmsstream.sources.pairs import split

    if type(given).__module__.startswith("xarray") and getattr(given, "ndim", None) != 2:
        from lmsstream.sources.stored.source import StoredSource
        from lmsstream.sources.stored.xarray_store import XarrayStore

        return StoredSource(XarrayStore.of(given), options)
    table, target = split(given)
    if hasattr(type(table), "to_delayed"):
        return DaskSource(table, target, options)
    streamed = None if is_frame(given) else open_arrow_object(given, options)
    return streamed or open_object(given, options)


def _open_location(
    location: Location, options: Options, keys: Keys, stop: threading.Event
) -> Source:
    pipe = PipeFeed(location, stop) if location.is_pipe else None
    form = _format(location) if pipe is None else "arrow" if pipe.holds_batches() else "text"
    if form in _STORES:
        from lmsstream.sources.stored.source import StoredSource

        return StoredSource(_store(form, location), options)
    if options.dataset:
        raise UsageError(f"`dataset` chooses among arrays, but {location.name} is one table.")
    if form == "parquet":
        from lmsstream.sources.parquet import ParquetSource

        return ParquetSource(location, options, keys)
    if form == "delta":
        from lmsstream.sources.delta import open_delta

        return open_delta(location, options)
    if form == "feather":
        from lmsstream.sources.feather import FeatherSource

        return FeatherSource(location, options)
    if form == "arrow":
        from lmsstream.sources.arrow_streams import ArrowStreamSource

        return ArrowStreamSource(location, options, pipe)

    from lmsstream.sources.text.source import TextSource

    return TextSource(location, options, pipe)


def _store(form: str, location: Location) -> Any:
    if form == "hdf5":
        from lmsstream.sources.stored.hdf5 import Hdf5Store

        return Hdf5Store(location)
    if form == "zarr":
        from lmsstream.sources.stored.zarr_store import ZarrStore

        return ZarrStore(location)
    if form == "netcdf3":
        from lmsstream.sources.stored.netcdf3 import Netcdf3Store

        return Netcdf3Store(location)

    from lmsstream.sources.stored.npy import NpyStore

    return NpyStore(location)


def _format(location: Location) -> str:
    if location.size is None:
        return "delta" if is_delta(location.path) else "zarr"
    if not location.size:
        raise NoRowsError(f"There are no rows in {location.name}: it is empty.")
    head = location.read(0, _HEAD_BYTES)
    for start, form in _STARTS.items():
        if re.match(start, head):
            return form
    if _is_hdf5(location, head):
        return "hdf5"
    if head.startswith(ZIP) and _is_zipped_zarr(location):
        return "zarr"
    if compression_of(head):
        # The reader of text says where the damage is, after the rows before it.
        with contextlib.suppress(Exception), contextlib.ExitStack() as stack:
            head = unpacked(stack.enter_context(location.open()), stack).read(_HEAD_BYTES)
        if head.startswith(NEED_A_FILE):
            raise DataError(f"{location.name} holds a binary file in an archive. Unpack it first.")
    foreign.refuse_foreign(location.name, head)
    return "arrow" if head.startswith((ARROW_STREAM, FEATHER + b"\0")) else "text"


def _is_hdf5(location: Location, head: bytes) -> bool:
    """MATLAB and others put a block of their own first, of 512 bytes times a power of two."""
    starts = [0, *(1 << power for power in range(9, (location.size or 0).bit_length()))]
    if any(head.startswith(_HDF5, start) for start in starts):
        return True
    may_be = head.endswith(bytes(8)) or re.search(r"\.(h5|hdf5?)$", location.name)
    far = (start for start in starts if may_be and start >= len(head))
    return any(location.read(start, len(_HDF5)) == _HDF5 for start in far)


def _is_zipped_zarr(location: Location) -> bool:
    with location.open() as file, zipfile.ZipFile(file) as archive:
        names = archive.namelist()
    if "[Content_Types].xml" in names or "content.xml" in names:
        raise foreign.workbook(location.name)
    if any(name.endswith(".npy") for name in names):
        raise DataError(
            f"{location.name} is an .npz archive. If it is a coreset, use fit or merge; "
            "if it holds a table, save that as .npy."
        )
    return any(name.rpartition("/")[2] in ZARR_MARKS for name in names)
