"""An xarray Dataset, in memory or lazy, described as its file would be."""

import contextlib
import dataclasses
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from lmsstream.sources.stored import netcdf
from lmsstream.sources.stored.store import Array, Box, Catalogue, Store, relative
from lmsstream.sources.stored.table import Coding

_MICROSECONDS = "microseconds since 1970-01-01"
_RANGES = ("valid_range", "valid_min", "valid_max")


@dataclasses.dataclass(frozen=True)
class XarrayStore(Store):
    variables: Mapping[str, Any]
    coordinates: Sequence[str] = ()
    corners: Mapping[str, Sequence[int]] = dataclasses.field(default_factory=dict)  # in a part
    format = "xarray"
    name = "The Dataset"

    @classmethod
    def of(cls, given: Any) -> "XarrayStore":
        if not hasattr(type(given), "data_vars"):
            given = given.to_dataset(name=given.name or "values")
        elif not hasattr(type(given), "to_dataarray"):  # a node of a tree
            given = given.to_dataset()
        variables = {
            str(name): own.to_base_variable() for name, own in given.variables.items() if own.ndim
        }
        return cls(variables, list(map(str, given.coords)))

    @contextlib.contextmanager
    def reader(self) -> Iterator["XarrayStore"]:
        yield self

    def catalogue(self, reader: "XarrayStore", named: Sequence[str]) -> Catalogue:
        arrays = {name: _describe(name, own) for name, own in self.variables.items()}
        return Catalogue(arrays, {"": {"coordinates": " ".join(self.coordinates)}}, self)

    def part(self, boxes: Mapping[str, Box]) -> Store:
        corners = {name: [own.start for own in box] for name, box in boxes.items()}
        parts = {name: self.variables[name][box] for name, box in boxes.items()}
        return XarrayStore(parts, corners=corners)

    def read(self, path: str, box: Box) -> Any:
        box = relative(box, self.corners.get(path, [0] * len(box)))
        values = self.variables[path][box].compute(scheduler="synchronous").to_numpy()
        if _calendar_of(values):
            import cftime

            return np.asarray(cftime.date2num(values, _MICROSECONDS), np.float64)
        return values

    def is_written(self, path: str, corner: tuple[int, ...]) -> bool:
        return True


def _calendar_of(values: Any) -> str | None:
    first = values.flat[0] if values.dtype.hasobject and values.size else None
    return getattr(first, "calendar", None)


def _describe(name: str, variable: Any) -> Array:
    encoding = variable.encoding
    attrs = dict(variable.attrs) | {key: encoding[key] for key in ("bounds",) if key in encoding}
    dtype = variable.dtype if isinstance(variable.dtype, np.dtype) else np.dtype(object)
    if dtype.hasobject:
        first = variable[(slice(0, 1),) * variable.ndim].to_numpy()
        dtype = np.dtype(object, metadata={"vlen": str})
        if calendar := _calendar_of(first):
            dtype, attrs = np.dtype(float), attrs | {"units": _MICROSECONDS, "calendar": calendar}
    chunks = tuple(map(max, variable.chunks)) if variable.chunks else None
    if chunks is None and (stored := encoding.get("preferred_chunks", {})).keys() >= {
        *variable.dims
    }:
        chunks = tuple(min(stored[dim], size) for dim, size in variable.sizes.items())
    dims = tuple(map(str, variable.dims))
    array = Array(name, variable.shape, dtype, chunks, dims=dims, attrs=attrs)
    return _with_unmasked_gaps(array, encoding) if dtype.kind in "iuf" else array


def _with_unmasked_gaps(array: Array, encoding: Mapping[str, Any]) -> Array:
    """xarray masks neither netCDF's default fill nor a valid range. Both are of packed values."""
    packing = {key: encoding[key] for key in ("scale_factor", "add_offset") if key in encoding}
    attrs = {**array.attrs, **packing, "_Unsigned": encoding.get("_Unsigned", "")}
    packed = dataclasses.replace(
        array, dtype=np.dtype(encoding.get("dtype", array.dtype)), attrs=attrs
    )
    missing = ()
    is_from_netcdf = "dtype" in encoding and "compressors" not in encoding  # which are Zarr's
    if is_from_netcdf and "_FillValue" not in encoding:
        (stored,) = netcdf.as_variables({"": packed}, {"": {}}).values()
        fills = np.array(stored.missing).astype(array.dtype)
        if packing:  # in place, as xarray rounds
            fills *= packing.get("scale_factor", 1)
            fills += packing.get("add_offset", 0)
        missing = tuple(fills)
    attrs = dict(array.attrs)
    if packing and packed.dtype.kind in "iu" and not attrs.keys().isdisjoint(_RANGES):
        coding = Coding.of(packed)
        low, high = coding.valid
        # Half a step of slack, so that a value on the limit is not lost to rounding.
        ends = sorted(end * coding.scale + coding.offset for end in (low - 0.5, high + 0.5))
        limits = max(ends[0], coding.valid_unpacked[0]), min(ends[1], coding.valid_unpacked[1])
        attrs["valid_range"] = np.array(limits)
    return dataclasses.replace(array, missing=missing, attrs=attrs)
