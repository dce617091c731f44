"""From what the user names to sources. A file's format is told by its first bytes."""

import dataclasses
import logging
import os
import threading
import zipfile
from typing import Any

from lmsstream.errors import DataError, NoRowsError, UsageError
from lmsstream.sources.listing import locations_of
from lmsstream.sources.location import ZARR_MARKS, Location
from lmsstream.sources.protocol import Source, reading
from lmsstream.table.options import Options

_log = logging.getLogger("lmsstream")
_HDF5 = b"\x89HDF\r\n\x1a\n"
_HDF5_STARTS = (0, 512, 1024, 2048, 4096)  # MATLAB and others put a block of their own first
_UNREAD = {
    b"CDF\x01": "netCDF-3. Convert it with: nccopy -k nc4",
    b"CDF\x02": "netCDF-3. Convert it with: nccopy -k nc4",
    b"CDF\x05": "netCDF-3. Convert it with: nccopy -k nc4",
    b"MATLAB 5.0": "a MATLAB file from before v7.3. Save it with -v7.3",
    b"\xd0\xcf\x11\xe0": "an Excel workbook. Save the sheet as CSV",
    b"ARROW1": "Arrow or Feather. Save it as Parquet",
    b"SQLite format": "an SQLite database. Export the table as CSV or Parquet",
    b"\x80\x04\x95": "a pickle, which is never opened",
    b"\x80\x05\x95": "a pickle, which is never opened",
}


def open_sources(given: Any, options: Options, stop: threading.Event | None = None) -> list[Source]:
    """Setting `stop` ends a pipe with the rows that have arrived."""
    if _is_readable_hdf5(given):
        dataset = options.dataset or (() if given.name == "/" else (given.name,))
        return open_sources(given.file.filename, dataclasses.replace(options, dataset=dataset))
    locations = locations_of(given)
    if locations is None:
        from lmsstream.sources.dask_collections import DaskSource
        from lmsstream.sources.objects import open_object
        from lmsstream.sources.pairs import split

        table, target = split(given)
        is_dask = hasattr(table, "to_delayed")
        return [DaskSource(table, target, options) if is_dask else open_object(given, options)]
    sources = []
    for location in locations:
        try:
            sources.append(_open_location(location, options, stop))
        except NoRowsError:
            if location is locations[-1] and not sources:
                raise
            _log.warning("%s has no rows.", location.name)
    return sources


def _is_readable_hdf5(given: Any) -> bool:
    """A handle does not pickle, so workers open the file by its path."""
    if not (type(given).__module__.startswith("h5py") and hasattr(type(given), "file")):
        return False
    if not given:
        raise UsageError("The HDF5 file has been closed.")
    return given.file.mode == "r" and os.path.isfile(given.file.filename)


def _open_location(location: Location, options: Options, stop: threading.Event | None) -> Source:
    with reading(location.name):
        form = _format(location)
        if options.dataset and form in ("text", "parquet"):
            raise UsageError(f"`dataset` chooses among arrays, but {location.name} is one table.")
        if form == "text":
            from lmsstream.sources.text.source import TextSource

            return TextSource(location, options, stop or threading.Event())
        if form == "parquet":
            from lmsstream.sources.parquet import ParquetSource

            return ParquetSource(location, options)

        from lmsstream.sources.stored.source import StoredSource

        return StoredSource(_store(form, location), options)


def _store(form: str, location: Location) -> Any:
    if form == "hdf5":
        from lmsstream.sources.stored.hdf5 import Hdf5Store

        return Hdf5Store(location)
    if form == "zarr":
        from lmsstream.sources.stored.zarr_store import ZarrStore

        return ZarrStore(location)

    from lmsstream.sources.stored.npy import NpyStore

    return NpyStore(location)


def _format(location: Location) -> str:
    if location.size is None:
        return "text" if location.is_pipe else "zarr"
    if not location.size:
        raise NoRowsError(f"There are no rows in {location.name}: it is empty.")
    head = location.read(0, 8192)
    if any(head.startswith(_HDF5, start) for start in _HDF5_STARTS):
        return "hdf5"
    for magic, what in _UNREAD.items():
        if head.startswith(magic):
            raise DataError(f"{location.name} is {what}.")
    if head.startswith(b"PK\x03\x04"):
        return _zipped_format(location)
    if head.startswith(b"PAR1") and not head[4:5].decode("latin-1").isprintable():
        return "parquet"
    return "npy" if head.startswith(b"\x93NUMPY") else "text"


def _zipped_format(location: Location) -> str:
    with location.open() as file, zipfile.ZipFile(file) as archive:
        names = archive.namelist()
    if any(name.rpartition("/")[2] in ZARR_MARKS for name in names):
        return "zarr"
    if "[Content_Types].xml" in names or "content.xml" in names:
        raise DataError(f"{location.name} is a workbook. Save the sheet as CSV.")
    if any(name.endswith(".npy") for name in names):
        raise DataError(
            f"{location.name} is an .npz archive. If it is a coreset, use fit or merge; "
            "if it holds a table, save that as .npy."
        )
    return "text"
