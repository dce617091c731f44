"""pandas' two HDF5 layouts. Their pickles are scanned for names, and never run."""

import pickletools
import re
from typing import Any

from lmsstream.errors import DataError
from lmsstream.sources.stored.store import Array, Catalogue, text_of
from lmsstream.sources.stored.table import ACROSS, Coding, Table, Variable
from lmsstream.table.chunks import kind_of_dtype
from lmsstream.table.columns import SAVED_INDEX_NAMES, Kind

_LITERALS = ("UNICODE", "STRING", "INT", "LONG", "FLOAT")


def pandas_table(catalogue: Catalogue, group: str) -> Table | None:
    form = text_of(catalogue.groups[group].get("pandas_type", ""))
    if form == "frame":
        return _fixed(catalogue, group)
    if form == "series":
        array = catalogue.arrays[f"{group}/values"]
        name = text_of(catalogue.groups[group].get("name", "N."))  # a pickled None
        declared = array.attrs.get("value_type", "")
        name = "values" if name == "N." else name
        kind = _kind(array.dtype, declared)
        variable = Variable(name, kind, array.path, coding=_viewed(declared, "tz" in array.attrs))
        return Table((group,), "pandas series", array.shape, {array.path: (0,)}, (variable,))
    if form in ("frame_table", "series_table"):
        return _appendable(catalogue, group)
    return None


def _fixed(catalogue: Catalogue, group: str) -> Table:
    def names(leaf: str) -> list[str]:
        if text_of(catalogue.groups[group].get(f"{leaf}_variety", "")) == "multi":
            levels = range(int(catalogue.groups[group][f"{leaf}_nlevels"]))
            return [str(name) for name in zip(*(level(leaf, k) for k in levels), strict=True)]
        return [str(name) for name in values(leaf)]

    def level(leaf: str, number: int) -> list[Any]:
        known = values(f"{leaf}_level{number}")
        return [known[code] for code in values(f"{leaf}_label{number}")]

    def values(leaf: str) -> list[Any]:
        array = catalogue.arrays.get(f"{group}/{leaf}")
        if array is None or array.dtype.hasobject:
            raise _unreadable_names(group)
        found = catalogue.values(f"{group}/{leaf}").tolist()
        return [text_of(name) if isinstance(name, bytes) else name for name in found]

    variables = {}
    axes = {}
    n_rows = 0
    for number in range(int(catalogue.groups[group]["nblocks"])):
        block = catalogue.arrays[f"{group}/block{number}_values"]
        if "shape" in block.attrs:  # a stand-in for an empty block
            raise DataError(f"There are no rows in the frame {group}.")
        declared = block.attrs.get("value_type", "")
        kind = Kind.OTHER if block.dtype.hasobject else _kind(block.dtype, declared)
        coding = _viewed(declared or block.attrs.get("dtype", ""), "tz" in block.attrs)
        across = len(block.shape) == 2
        if kind != Kind.OTHER:
            axes[block.path] = (0, ACROSS) if across else (0,)
            n_rows = block.shape[0]
        for place, name in enumerate(names(f"block{number}_items")):
            own = place if across else None
            variables[name] = Variable(name, kind, block.path, None, own, coding)
    ordered = tuple(variables[name] for name in names("axis0"))
    return Table((group,), "pandas fixed frame", (n_rows,), axes, ordered)


def _appendable(catalogue: Catalogue, group: str) -> Table:
    array = catalogue.arrays[f"{group}/table"]
    attrs = catalogue.groups[group]
    order = {name: place for place, name in enumerate(_literals(attrs["non_index_axes"])[1:])}
    levels = _literals(attrs.get("levels", b""))
    variables = []
    for field in array.dtype.names or ():
        dtype = array.dtype[field]
        coding = _coding(catalogue, array, field)
        declared = array.attrs.get(f"{field}_dtype", "")
        kind = Kind.TEXT if coding.levels is not None else _kind(dtype.base, declared)
        names = _literals(array.attrs[f"{field}_kind"]) if dtype.shape else [field]
        if dtype.shape and len(names) != dtype.shape[0]:
            raise _unreadable_names(group)
        for place, name in enumerate(names):
            own = Kind.INDEX if field == "index" or name in levels else kind
            name = SAVED_INDEX_NAMES[1] if field == "index" and name in order else name
            variables.append(
                Variable(name, own, array.path, field, place if dtype.shape else None, coding)
            )
    variables.sort(key=lambda variable: order.get(str(variable.name), -1))
    return Table((group,), "pandas table", array.shape, {array.path: (0,)}, tuple(variables))


def _unreadable_names(group: str) -> DataError:
    return DataError(f"The column names of {group} are pickled or nested. Give them plain names.")


def _kind(dtype: Any, declared: Any) -> Kind:
    is_date = text_of(declared).startswith(("date", "timedelta", "period"))
    return Kind.DATE if is_date else kind_of_dtype(dtype)


def _viewed(declared: Any, has_zone: bool) -> Coding:
    known = re.fullmatch(r"bool|(datetime|timedelta)64\[\w+\]", text_of(declared))
    if not known:
        return Coding()
    return Coding(viewed_as=known[0], hides_zone=has_zone and known[1] == "datetime")


def _coding(catalogue: Catalogue, array: Array, field: str) -> Coding:
    if text_of(array.attrs.get(f"{field}_meta", "")) != "category":
        has_zone = "tz" in _literals(catalogue.groups[array.group].get("info"))
        return _viewed(array.attrs.get(f"{field}_dtype", ""), has_zone)
    path = f"{array.group}/meta/{field}/meta/table"
    levels = catalogue.values(path)["values"] if path in catalogue.arrays else ()
    return Coding(levels=dict(enumerate(map(text_of, levels))))


def _literals(pickled: Any) -> list[str]:
    data = bytes(pickled) if isinstance(pickled, bytes) else b""
    steps = pickletools.genops(data) if data.endswith(b".") else ()
    return [str(value) for step, value, _ in steps if any(word in step.name for word in _LITERALS)]
