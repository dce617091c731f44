"""What netCDF means by its arrays, beyond their attributes."""

import dataclasses
from collections.abc import Iterable, Mapping

from lmsstream.sources.stored.store import Array, Attributes, text_of

_ONLY_A_DIMENSION = "This is a netCDF dimension but not a netCDF variable"
_OWN_ATTRIBUTES = {"_NCProperties", "_Netcdf4Dimid", "_Netcdf4Coordinates", "_nc3_strict"}
_DEFAULT_FILLS: dict[str, float] = {"i1": -127, "i2": -32767, "i4": 1 - 2**31, "i8": 2 - 2**63}
_DEFAULT_FILLS |= {"u1": 255, "u2": 65535, "u4": 2**32 - 1, "u8": 2**64 - 2}
_DEFAULT_FILLS |= dict.fromkeys(("f4", "f8"), 9.969209968386869e36)


def is_only_a_dimension(attrs: Attributes) -> bool:
    return text_of(attrs.get("NAME", "")).startswith(_ONLY_A_DIMENSION)


def is_netcdf(attributes: Iterable[Attributes]) -> bool:
    """Files from before 2016 lack `_NCProperties`."""
    return any(_OWN_ATTRIBUTES & attrs.keys() or is_only_a_dimension(attrs) for attrs in attributes)


def as_variables(
    arrays: Mapping[str, Array], unlimited: Mapping[str, Mapping[int, str]]
) -> dict[str, Array]:
    """Give the arrays their default fills, and the longest's length on an `unlimited` dimension."""
    lengths: dict[str, int] = {}
    for path, array in arrays.items():
        for axis, dim in unlimited[path].items():
            lengths[dim] = max(lengths.get(dim, 0), array.shape[axis])
    variables = {}
    for path, array in arrays.items():
        shape = tuple(
            lengths[unlimited[path][axis]] if axis in unlimited[path] else size
            for axis, size in enumerate(array.shape)
        )
        is_short = shape != array.shape
        if is_short:
            array = dataclasses.replace(array, shape=shape, stored_shape=array.shape, files=None)
        default = _DEFAULT_FILLS.get(array.dtype.str[1:])
        # The user guide gives bytes no default, as they have no value to spare.
        has_default = "_FillValue" not in array.attrs and (array.dtype.itemsize > 1 or is_short)
        missing = (array.dtype.type(default),) if default is not None and has_default else ()
        variables[path] = dataclasses.replace(array, missing=missing)
    return variables
