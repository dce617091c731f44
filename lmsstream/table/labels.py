"""Columns whose values are names: categories, groups and folds."""

import contextlib
import dataclasses
import re
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from decimal import Decimal
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from lmsstream.arrays import Mask
from lmsstream.errors import DataError, RowError, keyword
from lmsstream.table.chunks import arrow_of, as_arrow, filled, is_text
from lmsstream.table.spelling import FALSE, MISSING_LABELS, TRUE, Spelling
from lmsstream.table.tokens import MAYBE_THOUSANDS, numeric_tokens

_NUMBER = re.compile(r"-?[0-9]+(\.[0-9]+)?")
_WHOLE = re.compile(r"-?[0-9]+\.0")
_FRACTION = re.compile(r"(-?(?:0|[1-9][0-9]*))([.,])([0-9]+)")
_UNMET = -2
_PLAIN = Spelling()
_TRUTH = dict.fromkeys(TRUE, "True") | dict.fromkeys(FALSE, "False")


# How a source wrote each level that has a fraction, by its column and the level.
Fractions = Mapping[tuple[str, str], str]


class Labels(NamedTuple):
    codes: NDArray[np.int32]  # -1 where missing
    levels: tuple[str, ...]

    def of_rows(self, rows: Any) -> "Labels":
        return Labels(self.codes[rows], self.levels)


def label_text(value: Any, spelling: Spelling = _PLAIN) -> str:
    """Give one spelling for a value, whichever format held it: 7, 7.00 and "7,0" are one level."""
    text = _written(value)
    found = _FRACTION.fullmatch(text)
    if not found:
        return text
    whole, mark, fraction = found.groups()
    is_decimal = mark == spelling.decimal
    if not MAYBE_THOUSANDS.fullmatch(text):
        is_decimal |= mark == "." or not fraction.strip("0")
    elif spelling.decimal is None:
        is_decimal = mark == "." and spelling.point_is_decimal
    elif not is_decimal:
        return whole + fraction
    return f"{whole}.{fraction}".rstrip("0").removesuffix(".") if is_decimal else text


def _written(value: Any) -> str:
    text = value.decode(errors="backslashreplace") if isinstance(value, bytes) else str(value)
    text = text.strip()
    return text[:-2] if _WHOLE.fullmatch(text) else _TRUTH.get(text, text.removesuffix(" 00:00:00"))


def respelt(label: str) -> str:
    """Give what a stored label may be read as, unless it is kept as written."""
    return label_text(label, Spelling(",") if "," in label else _PLAIN)


def spellings_to_keep(column: str, labels: Iterable[str]) -> list[str]:
    """Give tokens for `keep_values`, under which rows match stored labels such as `7.00`."""
    return [f"{column}={label}" for label in labels if respelt(label) != label]


def sort_key(label: str) -> tuple[bool, Decimal, str]:
    """Numbers sort by value, and words after them."""
    numeric = _NUMBER.fullmatch(label) is not None
    return not numeric, Decimal(label if numeric else 0), label


def typed_labels(labels: Sequence[str]) -> list[Any]:
    """Give labels as booleans, integers or floats, where all of them are such and lose nothing."""
    if set(labels) <= {"False", "True"}:
        return [label == "True" for label in labels]
    for kind in (int, float) if all(map(_NUMBER.fullmatch, labels)) else ():
        with contextlib.suppress(ValueError):
            values = list(map(kind, labels))
            if list(map(label_text, values)) == list(labels) and max(map(abs, values)) < 2**63:
                return values
    return list(labels)


def in_order(labels: Iterable[str]) -> tuple[str, ...]:
    return tuple(sorted(set(labels), key=sort_key))


@dataclass(frozen=True)
class Codebook:
    """A column's levels so far. A value is spelt out once, however many chunks hold it."""

    levels: tuple[str, ...] = ()
    fractions: Fractions = field(default_factory=dict)
    values: Any = None  # an Arrow array of those that have been met
    codes: NDArray[np.int32] = field(default_factory=lambda: np.empty(0, np.int32))  # of each

    def recall(self, values: Any) -> NDArray[np.int32]:
        """Give the code of each value in an Arrow array, or `_UNMET`."""
        from pyarrow import compute

        if self.values is None or self.values.type != values.type:
            return np.full(len(values), _UNMET, np.int32)
        return np.append(self.codes, np.int32(_UNMET))[
            places_of(compute.index_in(values, self.values))
        ]

    def remembering(self, values: Any, codes: NDArray[np.int32]) -> "Codebook":
        import pyarrow as pa

        if not (pa.types.is_primitive(values.type) or is_text(values.type)):
            return self  # Arrow cannot look these up
        if self.values is not None and self.values.type == values.type:
            values, codes = pa.concat_arrays([self.values, values]), np.r_[self.codes, codes]
        return dataclasses.replace(self, values=values, codes=codes)


def places_of(indices: Any) -> NDArray[Any]:
    """Give Arrow's indices, with -1 for a null."""
    return filled(indices if str(indices.type) == "int32" else indices.cast("int32"), -1)


def to_labels(
    column: Any,
    name: str,
    spelling: Spelling,
    gaps: Collection[str],
    kept: Collection[str],
    book: Codebook,
    rows: Mask | None = None,
) -> tuple[Labels, Codebook]:
    """`column` is an Arrow array, of which only the `rows` count.

    A label among `kept` stays as it is written.
    """
    import pyarrow as pa

    encoded = column if pa.types.is_dictionary(column.type) else column.dictionary_encode()
    values, indices = as_arrow(encoded.dictionary), places_of(encoded.indices)
    indices = indices if rows is None else np.where(rows, indices, np.int32(-1))
    recode = np.append(book.recall(values), np.int32(-1))
    is_new = recode == _UNMET
    if is_new.any():  # a category that no row has is no level
        is_used = np.zeros(len(recode), bool)
        is_used[indices] = True
        is_new &= is_used
    if not is_new.any():
        return Labels(recode.take(indices), book.levels), book
    places = np.flatnonzero(is_new)
    new = values.take(arrow_of(places))
    is_float = pa.types.is_floating(values.type)
    listed = new.to_numpy(zero_copy_only=False) if is_float else new.to_pylist()
    missing = {"", *gaps, *(MISSING_LABELS if is_float else ())}
    numbers = numeric_tokens(gaps)
    levels = {level: code for code, level in enumerate(book.levels)}
    fractions = dict(book.fractions)
    recode[places] = -1
    for place, value in zip(places.tolist(), listed, strict=True):
        text = level = "" if value is None else _written(value)
        if not text or text not in kept:
            level = label_text(text, spelling)
            is_marked = numbers and _NUMBER.fullmatch(level) and float(level) in numbers
            if text in missing or is_marked:
                continue
        if "." in level and (
            clash := _clash(name, fractions.setdefault((name, level), text), text)
        ):
            raise RowError(int((indices == place).argmax()), name, clash)
        recode[place] = levels.setdefault(level, len(levels))
    book = dataclasses.replace(book, levels=tuple(levels), fractions=fractions)
    return Labels(recode.take(indices), book.levels), book.remembering(new, recode[places])


def recoded(labels: Labels, book: Codebook) -> tuple[Labels, Codebook]:
    """Code labels, which are spelt already, as the book has them. "" is a gap."""
    levels = {level: code for code, level in enumerate(book.levels)}
    recode = np.full(len(labels.levels) + 1, -1, np.int32)
    is_used = np.zeros(len(recode), bool)
    is_used[labels.codes] = True
    for place in np.flatnonzero(is_used[:-1]).tolist():
        if level := labels.levels[place]:
            recode[place] = levels.setdefault(level, len(levels))
    book = dataclasses.replace(book, levels=tuple(levels))
    return Labels(recode.take(labels.codes), book.levels), book


def joined_fractions(first: Fractions, later: Fractions) -> Fractions:
    """Join two stretches of one source's rows. A sorted file has `3.1` and `3.10` far apart."""
    for (name, level), text in later.items():
        if clash := _clash(name, first.get((name, level), text), text):
            raise DataError(f"Column {name!r}: {clash}")
    return first if later.keys() <= first.keys() else {**later, **first}


def joined_by_source(
    first: Mapping[int, Fractions], later: Mapping[int, Fractions]
) -> dict[int, Fractions]:
    """Only the first and last sources are kept, as those between them are complete."""
    sources = sorted({*first, *later})
    both = {k: joined_fractions(first.get(k, {}), later.get(k, {})) for k in sources}
    return {k: both[k] for k in sources[:1] + sources[-1:]}


def _clash(name: str, text: str, other: str) -> str | None:
    """One source pads a number alike each time, so a zero that comes and goes is suspect."""
    if len(text) == len(other):
        return None
    return (
        f"{text!r} and {other!r} may be one number or two codes. Spell them alike, or "
        f"keep them apart with {keyword('keep_values', f'{name}={max(text, other)}')}"
    )
