"""A table laid over stored arrays: which values make each column, and how they are decoded."""

import dataclasses
import math
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from lmsstream.errors import keyword
from lmsstream.sources.stored.store import Array, Attributes, text_of
from lmsstream.table.chunks import is_float32, kind_of_dtype, with_long_integers
from lmsstream.table.columns import Kind
from lmsstream.table.dates import CfTimes
from lmsstream.table.tokens import numeric_tokens

Limits = tuple[float, float]
_ANY = (-math.inf, math.inf)
ACROSS = -1  # the axis of an array that runs across the table's columns


@dataclass(frozen=True)
class Coding:
    """The CF conventions' packing and gaps, or the names behind a category's codes."""

    missing: tuple[Any, ...] = ()
    scale: float = 1.0
    offset: float = 0.0
    unsigned: bool = False
    levels: Mapping[int, str] | None = None
    clock: tuple[str, str] | None = None  # CF's units of time, and the calendar
    viewed_as: str | None = None  # booleans and dates that are stored as integers
    valid: Limits = _ANY  # of the stored values
    valid_unpacked: Limits = _ANY
    hides_zone: bool = False  # times in UTC, whose own zone is pickled beside them

    @classmethod
    def of(cls, array: Array) -> "Coding":
        attrs = array.attrs
        if array.dtype.kind not in "iuf":
            return cls()
        marks = [*array.missing, *_numbers(attrs, "_FillValue"), *_numbers(attrs, "missing_value")]
        if array.dtype.kind == "f":  # -999.9 is another number in float32
            with np.errstate(over="ignore"):
                marks = [array.dtype.type(mark) for mark in marks]
        unsigned = text_of(attrs.get("_Unsigned", "")).lower() == "true" and array.dtype.kind == "i"
        # The older way to mark bytes as unsigned is a range that reaches 255.
        highest = max([*_numbers(attrs, "valid_range"), *_numbers(attrs, "valid_max")], default=0)
        unsigned |= bool(array.dtype == np.int8 and highest == 255)
        metadata: Any = array.dtype.metadata or {}
        names = metadata.get("enum")  # where h5py keeps them
        units = text_of(attrs.get("units", ""))
        return cls(
            tuple(mark for mark in marks if not math.isnan(mark)),
            float(np.ravel(attrs.get("scale_factor", 1.0))[0]),
            float(np.ravel(attrs.get("add_offset", 0.0))[0]),
            unsigned,
            {code: name for name, code in names.items()} if names else None,
            (units, text_of(attrs.get("calendar", "standard"))) if " since " in units else None,
            "bool" if text_of(attrs.get("dtype", "")) == "bool" else None,
            *_valid_ranges(array, unsigned),
        )

    def keeping(self, values: Collection[float]) -> "Coding":
        return dataclasses.replace(
            self, missing=tuple(m for m in self.missing if float(m) not in values)
        )

    def is_gap(self, stored: Any) -> bool:
        if self.levels is not None or self.viewed_as:
            return False
        return bool(np.isnan(self._unpacked(np.array([stored]))[0]))

    def decode(self, stored: Any) -> Any:
        if self == _PLAIN:
            return stored
        if self.viewed_as:
            return stored.astype(self.viewed_as)
        if self.levels is not None:
            codes, places = np.unique(stored, return_inverse=True)
            return np.array([self.levels.get(code, "") for code in codes.tolist()], object)[places]
        values = self._unpacked(stored)
        if self.clock:
            return CfTimes(values.astype(np.float64), *self.clock)
        is_whole = (self.scale, self.offset) == (1, 0)
        return with_long_integers(self._bare(stored), values) if is_whole else values

    def _bare(self, stored: Any) -> Any:
        return stored.view(stored.dtype.str.replace("i", "u")) if self.unsigned else stored

    def _unpacked(self, stored: Any) -> Any:
        bare = self._bare(stored)
        if (self.scale, self.offset) == (1, 0) and is_float32(stored):
            values = stored.copy()
        else:
            values = bare.astype(np.float64) * self.scale + self.offset
        for mark in self.missing:
            values[(stored == mark) | (bare == mark)] = np.nan
        for judged, (low, high) in ((bare, self.valid), (values, self.valid_unpacked)):
            if (low, high) != _ANY:
                values[(judged < low) | (judged > high)] = np.nan
        return values


def _numbers(attrs: Attributes, key: str) -> list[Any]:
    """Give an attribute's numbers. Some writers store them as text, and `N/A` is none."""
    found: list[Any] = []
    for value in np.ravel(attrs.get(key, ())):
        if isinstance(value, str | bytes):
            found += numeric_tokens([text_of(value)])
        elif isinstance(value, np.number):
            found.append(value)
    return found


def _valid_ranges(array: Array, unsigned: bool) -> tuple[Limits, Limits]:
    """CF puts the range on the stored values. Floats beside packed integers are unpacked ones."""
    attrs = array.attrs
    dtype = array.dtype
    ends = _numbers(attrs, "valid_range")
    if len(ends) != 2:
        ends = [next(iter(_numbers(attrs, key)), None) for key in ("valid_min", "valid_max")]
    is_packed = dtype.kind != "f" and not {"scale_factor", "add_offset"}.isdisjoint(attrs)
    is_unpacked = is_packed and any(isinstance(end, float | np.floating) for end in ends)
    # Half a step of slack, so that a value on the limit is not lost to rounding.
    slack = abs(float(np.ravel(attrs.get("scale_factor", 1.0))[0])) / 2 if is_unpacked else 0
    limits = list(_ANY)
    for side, end in enumerate(ends):
        if end is None:
            continue
        if unsigned and not is_unpacked and end < 0:
            end = int(end) + 256**dtype.itemsize
        with np.errstate(over="ignore"):
            limits[side] = float(dtype.type(end) if dtype.kind == "f" else end)
    found = (limits[0] - slack, limits[1] + slack) if limits[0] <= limits[1] else _ANY
    return (_ANY, found) if is_unpacked else (found, _ANY)


_PLAIN = Coding()


@dataclass(frozen=True)
class Variable:
    name: str | None  # None where the file gives none
    kind: Kind
    path: str
    field: str | None = None  # of a compound array
    place: int | None = None  # along the axis that runs across
    coding: Coding = _PLAIN
    whole: str = dataclasses.field(default="", compare=False)  # the matrix that it is a column of

    @classmethod
    def of(cls, array: Array, name: str | None) -> "Variable":
        return cls(name, kind_of(array), array.path, coding=Coding.of(array))


def kind_of(array: Array) -> Kind:
    if " since " in text_of(array.attrs.get("units", "")):
        return Kind.DATE
    if Coding.of(array).levels is not None:
        return Kind.TEXT
    metadata: Any = array.dtype.metadata or {}  # where h5py marks variable-length text
    if array.dtype.kind == "O" and metadata.get("vlen") not in (str, bytes):
        return Kind.OTHER
    return kind_of_dtype(array.dtype)


@dataclass(frozen=True)
class Table:
    datasets: tuple[str, ...]  # what `dataset` takes to choose it
    description: str
    shape: tuple[int, ...]  # flattened in C order, it gives the rows
    axes: Mapping[str, tuple[int, ...]]  # for each array's axes: one of the table's, or ACROSS
    variables: tuple[Variable, ...]
    targets: tuple[str, ...] = ()  # the paths of the arrays that are its `Y`
    # From each array of data that is broadcast to the dimensions that it is repeated along.
    repeated: Mapping[str, tuple[str, ...]] = dataclasses.field(default_factory=dict)

    @property
    def n_rows(self) -> int:
        return math.prod(self.shape)

    def __str__(self) -> str:
        choice = keyword("dataset", [name or "/" for name in self.datasets])
        return f"{choice}  ({self.description}, {self.n_rows:,} × {len(self.variables):,})"
