"""Gap marks: numbers such as -9999 that stand for a missing value, and would pass for data.

Each column keeps the range of its ordinary values, and a count of the marks that lie outside it.
These add up over any runs of rows, so the verdict is on the whole table, however it was cut.
"""

import dataclasses
import math
from collections import Counter
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from lmsstream.arrays import Floats, Ints, Mask
from lmsstream.errors import DataError, keyword, plural
from lmsstream.frozen import Frozen, frozen
from lmsstream.table.labels import label_text
from lmsstream.table.tokens import as_stored, numbers_for, numeric_tokens

_NINES = [
    float("9" * whole + "." + "9" * part)
    for whole in range(2, 11)
    for part in range(5)
    if not part or whole + part <= 8
]
_LIMITS = [32767.0, 65535.0, 2.0**31 - 1, 2.0**32 - 1, 1e20, 9.9e37]
_LIMITS += [float(f"1e{k}") for k in range(30, 39)]
# netCDF's default fill and the largest numbers of three types, printed to any number of digits.
_LIMITS += [
    float(f"{limit:.{digits}e}")
    for limit in (9.969209968386869e36, 3.4028234663852886e38, 2.0**63, 1.7976931348623157e308)
    for digits in range(1, 17)
]
_SURE = [sign * mark for mark in (*_NINES, *_LIMITS) for sign in (1, -1) if math.isfinite(mark)]
_SURE += [-32768.0, -(2.0**31), -999.25, -998.0, -9998.0, -6999.0]
_SURE += [-float(digit * count) for digit in "678" for count in range(3, 10)]
_ONLY_IF_REPEATED = [-9.0, -9.9, -9.99, -9.999, -0.99, -0.999, -200.0]
# Surveys put 98 or 77 beside 99. These are no marks alone, but they must not hide one.
_CODES = [10**k - less for k in range(1, 9) for less in (2, 3)]  # 8, 7, 98, 97, 998, ...
_CODES += [int(digit * k) for k in range(1, 9) for digit in "78"]
_CODES += [10**k - 10 for k in range(4, 12)]  # 9990, 99990, ...
_SIBLINGS = {-float(code) for code in _CODES} | {float(c) for c in _CODES if c not in (7, 8, 9990)}
# From each number, as float64 or as float32, to the mark as people write it. In float32 a long run
# of nines is a round number, which is no mark.
_MARKS = {
    held: mark
    for mark in (*_ONLY_IF_REPEATED, *_SURE)
    for held in as_stored([mark])
    if held == mark or not held.is_integer() or abs(held) > 1e19
}
_SUSPECTS = _MARKS.keys() | _SIBLINGS
_SUSPECT_VALUES = np.array(sorted(_SUSPECTS))
_NO_MARKS: Mapping[float, int] = frozen({})
_REPEATED = 3
_PRICE_RANGE = 12  # a price is at most so many times the next
_GLANCE = 2048  # rows in which a near neighbour is sought, before the whole column is read


@dataclass(frozen=True)
class Extent(Frozen):
    """The range of one column's values in some rows, and the marks beyond it."""

    low: float = math.inf  # of the ordinary values
    high: float = -math.inf
    marks: Mapping[float, int] = _NO_MARKS
    priced: int = 0  # distinct ordinary values beside the marks that end in 9, less the others
    is_whole: bool = True  # as far as its ends and some of its rows show

    def __post_init__(self) -> None:
        if self.marks is not _NO_MARKS:  # a wide table makes one for each column of each leaf
            super().__post_init__()

    def __add__(self, other: "Extent") -> "Extent":
        low, high = min(self.low, other.low), max(self.high, other.high)
        is_whole = self.is_whole and other.is_whole
        if not self.marks and not other.marks:
            return Extent(low, high, is_whole=is_whole)
        counts = Counter(self.marks) + Counter(other.marks)
        marks = {mark: count for mark, count in counts.items() if not low <= mark <= high}
        return Extent(low, high, marks, self.priced + other.priced, is_whole)

    def to_json(self) -> list[Any]:
        ends = [self.low, self.high] if self.low <= self.high else [None, None]
        return [*ends, sorted(self.marks.items()), self.priced, self.is_whole]

    @classmethod
    def from_json(cls, low: Any, high: Any, marks: Any, priced: Any, is_whole: Any) -> "Extent":
        ends = (math.inf, -math.inf) if low is None else (float(low), float(high))
        counts = {float(mark): int(count) for mark, count in marks}
        return cls(*ends, counts, int(priced), bool(is_whole))

    def may_hold(self, value: float) -> bool:
        return self.low <= value <= self.high or value in self.marks

    def stands_apart(self, held: float, is_met_elsewhere: bool = False) -> bool:
        mark = _MARKS.get(held, held)
        is_repeated = self.marks[held] >= _REPEATED or is_met_elsewhere
        if self.low > self.high and is_met_elsewhere:
            return True
        if self.low > self.high or (mark in _ONLY_IF_REPEATED and not is_repeated):
            return False
        if mark < 0 <= self.low:
            return True
        is_near = self.low / _PRICE_RANGE < mark < self.high * _PRICE_RANGE and self.low < self.high
        if mark > 0 and is_near and self.priced > 0 and _ends_in_nine(np.array([mark]))[0]:
            return False
        gap, span = max(self.low - held, held - self.high), self.high - self.low
        if not is_repeated or mark in _ONLY_IF_REPEATED:
            return gap > max(span, abs(mark) / 3)
        if 0 < mark < 100:  # ages, scores and percentages reach this honestly
            return gap > max(2 * span / 3, mark / 3)
        return gap > max(span / 4, abs(mark) / 10)


Extents = Mapping[str, Extent]


def is_mark(value: float) -> bool:
    return value in _MARKS


def only_settles_a_mark(token: str) -> bool:
    """Say whether a token of `keep_values` leaves every cell to be read as it is without it."""
    text = token.rpartition("=")[2]
    return label_text(text) == text and not _SUSPECTS.isdisjoint(numeric_tokens([text]))


def extents_of(
    names: Sequence[str],
    values: Floats,
    used: Ints | None,
    low: Floats,
    high: Floats,
    computed: Collection[str] = (),
) -> dict[str, Extent]:
    """`low` and `high` are each column's bounds over the `used` rows, which spare most a look.

    A column that was `computed` has no marks, whatever its values.
    """
    step = len(values if used is None else used) // 64 + 1
    some = values[::step] if used is None else values[used[::step]]
    some = np.vstack([some, low, high])
    extents = {}
    are_whole = ((some == np.round(some)) | np.isnan(some)).all(axis=0).tolist()
    for j, (name, least, most) in enumerate(zip(names, low.tolist(), high.tolist(), strict=True)):
        extents[name] = Extent(least, most, is_whole=are_whole[j])
        suspects = [end for end in (least, most) if end in _SUSPECTS]
        if suspects and name not in computed:
            glance = values[:_GLANCE, j] if used is None else values[used[:_GLANCE], j]
            if not all(_has_neighbour(glance, mark) for mark in suspects):
                own = values[:, j] if used is None else values[used, j]
                found = _examined(own[~np.isnan(own)])
                extents[name] = dataclasses.replace(found, is_whole=are_whole[j])
    return extents


def extents_of_inputs(inputs: Mapping[str, Floats], kept: Mask | None) -> dict[str, Extent]:
    """A mark is set against all of a column's values, but counts only in the rows that are kept."""
    extents = {}
    for name, values in inputs.items():
        low, high = float(np.fmin.reduce(values)), float(np.fmax.reduce(values))
        extents[name] = Extent(low, high, is_whole=False)
        if low in _SUSPECTS or high in _SUSPECTS or not math.isfinite(high - low):
            counts = np.isfinite(values)
            if kept is not None:
                counts &= kept | ~np.isin(values, _SUSPECT_VALUES)
            own = values[counts]
            extents[name] = Extent()
            if len(own):
                ends = own.min(keepdims=True), own.max(keepdims=True)
                extents |= extents_of([name], own[:, None], None, *ends)
    return extents


def _has_neighbour(values: Floats, mark: float) -> bool:
    with np.errstate(over="ignore"):
        near = values[np.abs(values / mark - 1) < (0.4 if -10 < mark < -1 else 0.1)]
    return not all(value in _SUSPECTS for value in np.unique(near).tolist())


def _examined(values: Floats) -> Extent:
    """Marks are peeled from both ends, as a column may use several."""
    marks: dict[float, int] = {}
    while len(values):
        low, high = float(values.min()), float(values.max())
        if low not in _SUSPECTS and high not in _SUSPECTS:
            sample = np.setdiff1d(values[:_GLANCE], [0])
            return Extent(low, high, marks, 2 * int(_ends_in_nine(sample).sum()) - len(sample))
        mark = low if low in _SUSPECTS else high
        others = values[values != mark]
        marks[mark] = len(values) - len(others)
        values = others
    return Extent(marks=marks)


def _ends_in_nine(values: Floats) -> Floats:
    """Say which values end in nine, as prices do: 19.99, 4.9 or 249."""
    cents = np.round(np.clip(np.abs(values), 0, 1e12) * 100)
    for _ in range(2):
        cents = np.where(cents % 10 == 0, cents / 10, cents)
    return cents % 10 == 9


def standing_apart(extents: Extents, keep_values: Collection[str]) -> Iterator[tuple[str, float]]:
    """Give each column, with each mark in it that is to be settled."""

    def found(elsewhere: Collection[float]) -> Iterator[tuple[str, float]]:
        for name, extent in extents.items():
            apart = [
                own for own in sorted(extent.marks) if extent.stands_apart(own, own in elsewhere)
            ]
            apart = [held for held in apart if held not in numbers_for(keep_values, name)]
            if any(map(is_mark, apart)):
                yield from ((name, held) for held in apart)

    # A table's columns share a mark, so in the others one row is enough. A positive one may well be
    # an honest maximum.
    return found({held for _, held in found(()) if held < 0})


class GapMarkError(DataError):
    """A number that may mark gaps, and that the user has not settled."""

    marks: Sequence[tuple[str, float]] = ()  # each column and value


def require_no_marks(extents: Extents, keep_values: Collection[str], advice: str = "") -> None:
    """`advice` says how to pass the options, where the call itself does not take them."""
    found = list(standing_apart(extents, keep_values))
    if not found:
        return
    lines = []
    for name, held in found:
        extent = extents[name]
        ends = f"{extent.low:.6g} to {extent.high:.6g}"
        others = f"apart from its other values, which run from {ends}"
        lines.append(
            f"Column {name!r} holds {_as_written(held)} in {plural(extent.marks[held], 'row')}, "
            f"{others if extent.low <= extent.high else 'and no ordinary value'}."
        )
    tokens = [f"{name}={_as_written(held)}" for name, held in found]
    if len(lines) > 20:
        lines[20:] = [f"There are {len(lines) - 20:,} more such columns."]
        tokens = sorted({_as_written(held) for _, held in found})
    lines.append(f"If that marks gaps, pass {keyword('na_values', tokens)}")
    lines.append(f"If it is data, pass {keyword('keep_values', tokens)}")
    error = GapMarkError("\n".join([*lines, advice]).rstrip())
    error.marks = found
    raise error


def _as_written(held: float) -> str:
    return repr(_MARKS.get(held, held)).removesuffix(".0")
