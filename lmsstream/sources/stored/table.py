"""A table laid over stored arrays: which values make each column, and how they are decoded."""

import contextlib
import datetime
import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from lmsstream.sources.stored.store import Array, Attributes, text_of
from lmsstream.table.schema import Kind

_SECONDS = {
    "days": 86400,
    "hours": 3600,
    "minutes": 60,
    "seconds": 1,
    "milliseconds": 1e-3,
    "microseconds": 1e-6,
}
ACROSS = -1  # the axis of an array that runs across the table's columns


@dataclass(frozen=True)
class Coding:
    """The CF conventions' packing and gaps, or the names behind a category's codes."""

    missing: tuple[Any, ...] = ()
    scale: float = 1.0
    offset: float = 0.0
    unsigned: bool = False
    levels: Mapping[int, str] | None = None
    clock: tuple[np.datetime64, float] | None = None  # its epoch, and the seconds in its unit
    viewed_as: str | None = None  # booleans and dates that are stored as integers

    @classmethod
    def of(cls, array: Array) -> "Coding":
        attrs = array.attrs
        if array.dtype.kind not in "iuf":
            return cls()
        marks = [
            *array.missing,
            *(
                mark
                for key in ("_FillValue", "missing_value")
                for mark in np.ravel(attrs.get(key, ()))
            ),
        ]
        marks = [float(mark) if isinstance(mark, str | bytes) else mark for mark in marks]
        if array.dtype.kind == "f":  # -999.9 is another number in float32
            marks = [array.dtype.type(mark) for mark in marks]
        return cls(
            tuple(mark for mark in marks if not math.isnan(mark)),
            float(np.ravel(attrs.get("scale_factor", 1.0))[0]),
            float(np.ravel(attrs.get("add_offset", 0.0))[0]),
            text_of(attrs.get("_Unsigned", "")).lower() == "true" and array.dtype.kind == "i",
            attrs.get("levels") if isinstance(attrs.get("levels"), dict) else None,
            _clock(attrs),
            "bool" if text_of(attrs.get("dtype", "")) == "bool" else None,
        )

    def decode(self, stored: Any) -> Any:
        if self == _PLAIN:
            return stored
        if self.viewed_as:
            return stored.astype(self.viewed_as)
        if self.levels is not None:
            codes, places = np.unique(stored, return_inverse=True)
            return np.array([self.levels.get(code, "") for code in codes.tolist()], object)[places]
        bare = stored.view(stored.dtype.str.replace("i", "u")) if self.unsigned else stored
        values = bare.astype(np.float64) * self.scale + self.offset
        for mark in self.missing:
            values[(stored == mark) | (bare == mark)] = np.nan
        if self.clock:
            return self.clock[0] + np.round(values * self.clock[1] * 1e6).astype("m8[us]")
        return values


def _clock(attrs: Attributes) -> tuple[np.datetime64, float] | None:
    unit, _, epoch = text_of(attrs.get("units", "")).partition(" since ")
    usual = text_of(attrs.get("calendar", "standard")).endswith(("standard", "gregorian"))
    with contextlib.suppress(ValueError, KeyError):
        start = datetime.datetime.fromisoformat(epoch.removesuffix(" UTC"))
        return (np.datetime64(start.replace(tzinfo=None), "us"), _SECONDS[unit]) if usual else None
    return None


_PLAIN = Coding()


@dataclass(frozen=True)
class Variable:
    name: str | None  # None where the file gives none
    kind: Kind
    path: str
    field: str | None = None  # of a compound array
    place: int | None = None  # along the axis that runs across
    coding: Coding = _PLAIN


@dataclass(frozen=True)
class Table:
    datasets: tuple[str, ...]  # what --dataset takes to choose it
    description: str
    shape: tuple[int, ...]  # flattened in C order, it gives the rows
    axes: Mapping[
        str, tuple[int, ...]
    ]  # for each axis of each array: one of the table's, or ACROSS
    variables: tuple[Variable, ...]

    @property
    def n_rows(self) -> int:
        return math.prod(self.shape)

    def __str__(self) -> str:
        flags = " ".join(f"--dataset {name or '/'}" for name in self.datasets)
        return f"{flags}  ({self.description}, {self.n_rows:,} × {len(self.variables):,})"
