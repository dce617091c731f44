"""Gap marks: numbers such as -9999 that stand for a missing value, and would pass for data.

Each column keeps the range of its ordinary values, and a count of the marks that lie outside it.
These add up over any runs of rows, so the verdict is on the whole table, however it was cut.
"""

import math
import shlex
from collections import Counter
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from lmsstream.arrays import Floats, Ints
from lmsstream.errors import DataError
from lmsstream.table.labels import label_text
from lmsstream.table.tokens import as_stored, numbers_for, numeric_tokens

_NINES = [
    float("9" * whole + "." + "9" * part)
    for whole in range(2, 11)
    for part in range(5)
    if not part or whole + part <= 8
]
_MACHINE_LIMITS = [32767.0, 65535.0, 2.0**31 - 1, 2.0**32 - 1, 1e20, 1e30, 1e35, 1e36, 1e38]
_MACHINE_LIMITS += [9.969209968386869e36, 3.4028234663852886e38, 1.7976931348623157e308]
_SURE = [*_NINES, *_MACHINE_LIMITS, *(-mark for mark in _NINES + _MACHINE_LIMITS)]
_SURE += [-32768.0, -(2.0**31), -999.25, -888.0, -8888.0, -777.0, -7777.0, -998.0, -9998.0]
_ONLY_IF_REPEATED = [-9.0, -9.9, -9.99, -9.999, -0.99, -0.999, -200.0]
# From each number, as float64 or as float32, to the mark as people write it. In float32 a long run
# of nines is a round number, which is no mark.
_MARKS = {
    held: mark
    for mark in (*_ONLY_IF_REPEATED, *_SURE)
    for held in as_stored([mark])
    if held == mark or not held.is_integer() or abs(held) > 1e19
}
_REPEATED = 3
_GLANCE = 2048  # rows in which a near neighbour is sought, before the whole column is read


@dataclass(frozen=True)
class Extent:
    """Of one column's values in a run of rows."""

    low: float = math.inf  # of the ordinary values
    high: float = -math.inf
    marks: Mapping[float, int] = field(default_factory=dict)
    priced: int = 0  # ordinary values beside the marks that end in 9, less those that do not

    def __add__(self, other: "Extent") -> "Extent":
        low, high = min(self.low, other.low), max(self.high, other.high)
        if not self.marks and not other.marks:
            return Extent(low, high)
        counts = Counter(self.marks) + Counter(other.marks)
        marks = {mark: count for mark, count in counts.items() if not low <= mark <= high}
        return Extent(low, high, marks, self.priced + other.priced)

    def may_hold(self, value: float) -> bool:
        return self.low <= value <= self.high or value in self.marks

    def stands_apart(self, held: float) -> bool:
        mark, is_repeated = _MARKS.get(held, held), self.marks[held] >= _REPEATED
        if self.low > self.high or (mark in _ONLY_IF_REPEATED and not is_repeated):
            return False
        if mark < 0 <= self.low:
            return True
        if mark > 0 and self.priced > 0 and _ends_in_nine(np.array([mark]))[0]:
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
    """Whether a token of `keep_values` leaves every cell to be read as it would be without it."""
    text = token.rpartition("=")[2]
    return label_text(text) == text and any(map(is_mark, numeric_tokens([text])))


def extents_of(
    names: Sequence[str], values: Floats, used: Ints | None, low: Floats, high: Floats
) -> dict[str, Extent]:
    """`low` and `high` are each column's bounds over the `used` rows, which spare most a look."""
    extents = {}
    for j, (name, least, most) in enumerate(zip(names, low.tolist(), high.tolist(), strict=True)):
        extents[name] = Extent(least, most)
        if suspects := [end for end in (least, most) if end in _MARKS]:
            glance = values[:_GLANCE, j] if used is None else values[used[:_GLANCE], j]
            if not all(_has_neighbour(glance, mark) for mark in suspects):
                extents[name] = _examined(values[:, j].copy() if used is None else values[used, j])
    return extents


def _has_neighbour(values: Floats, mark: float) -> bool:
    with np.errstate(over="ignore"):
        near = values[np.abs(values / mark - 1) < (0.12 if mark in _ONLY_IF_REPEATED else 0.1)]
    return not all(value in _MARKS for value in np.unique(near).tolist())


def _examined(values: Floats) -> Extent:
    """Marks are peeled from both ends, as a column may use several."""
    marks: dict[float, int] = {}
    while len(values):
        low, high = float(values.min()), float(values.max())
        if low not in _MARKS and high not in _MARKS:
            sample = values[:_GLANCE][values[:_GLANCE] != 0]
            return Extent(low, high, marks, 2 * int(_ends_in_nine(sample).sum()) - len(sample))
        mark = low if low in _MARKS else high
        others = values[values != mark]
        marks[mark], values = len(values) - len(others), others
    return Extent(marks=marks)


def _ends_in_nine(values: Floats) -> Floats:
    """As prices do: 19.99, 4.9 or 249."""
    cents = np.round(np.clip(np.abs(values), 0, 1e12) * 100)
    for _ in range(2):
        cents = np.where(cents % 10 == 0, cents / 10, cents)
    return cents % 10 == 9


def added(first: Extents, second: Extents) -> dict[str, Extent]:
    both = {name: first[name] + second[name] for name in first if name in second}
    return {**first, **second, **both}


def standing_apart(extents: Extents, keep_values: Collection[str]) -> Iterator[tuple[str, float]]:
    """Each column, with each mark in it that is to be settled."""
    for name, extent in extents.items():
        for held in sorted(extent.marks):
            if extent.stands_apart(held) and held not in numbers_for(keep_values, name):
                yield name, held


class GapMarkError(DataError):
    """A number that may mark gaps, and that the user has not settled."""

    marks: Sequence[tuple[str, float]] = ()  # each column and value


def require_no_marks(extents: Extents, keep_values: Collection[str], advice: str = "") -> None:
    """`advice` says how to pass the options, where the call itself does not take them."""
    found = list(standing_apart(extents, keep_values))
    if not found:
        return
    lines, tokens = [], []
    for name, held in found:
        extent, token = extents[name], repr(_MARKS.get(held, held)).removesuffix(".0")
        count = extent.marks[held]
        lines.append(
            f"Column {name!r} holds {token} in {count:,} row{'' if count == 1 else 's'}, apart "
            f"from its other values, which run from {extent.low:.6g} to {extent.high:.6g}."
        )
        tokens.append(shlex.quote(f"{name}={token}"))
    if len(lines) > 20:
        lines[20:] = [f"There are {len(lines) - 20:,} more such columns."]
        tokens = sorted({repr(_MARKS.get(held, held)).removesuffix(".0") for _, held in found})
    error = GapMarkError(
        "\n".join(
            [
                *lines,
                "If that marks gaps, pass " + " ".join(f"--na-values {token}" for token in tokens),
                "If it is data, pass " + " ".join(f"--keep-values {token}" for token in tokens),
                *filter(None, [advice]),
            ]
        )
    )
    error.marks = found
    raise error
