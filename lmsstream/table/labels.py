"""Columns whose values are names: categories, groups and folds."""

import re
from collections.abc import Collection, Iterable, Mapping
from decimal import Decimal
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from lmsstream.errors import DataError, RowError, keyword
from lmsstream.table.spelling import FALSE, MISSING_LABELS, TRUE, Spelling
from lmsstream.table.tokens import numeric_tokens

_NUMBER = re.compile(r"-?[0-9]+(\.[0-9]+)?")
_WHOLE = re.compile(r"-?[0-9]+\.0")
_FRACTION = re.compile(r"(-?(?:0|[1-9][0-9]*))([.,])([0-9]+)")
_MAYBE_THOUSANDS = re.compile(r"-?[1-9][0-9]{0,2}[.,][0-9]{3}")
_PLAIN = Spelling()
_TRUTH = dict.fromkeys(TRUE, "True") | dict.fromkeys(FALSE, "False")


# How a source wrote each level that has a fraction, by its column and the level.
Fractions = Mapping[tuple[str, str], str]


class Labels(NamedTuple):
    codes: NDArray[np.int32]  # -1 where missing
    levels: tuple[str, ...]


def label_text(value: Any, spelling: Spelling = _PLAIN) -> str:
    """Give one spelling for a value, whichever format held it: 7, 7.00 and "7,0" are one level."""
    text = _written(value)
    found = _FRACTION.fullmatch(text)
    if not found:
        return text
    whole, mark, fraction = found.groups()
    is_decimal = mark == spelling.decimal
    if not _MAYBE_THOUSANDS.fullmatch(text):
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


def in_order(labels: Iterable[str]) -> tuple[str, ...]:
    return tuple(sorted(set(labels), key=sort_key))


def to_labels(
    column: Any, name: str, spelling: Spelling, gaps: Collection[str], kept: Collection[str]
) -> tuple[Labels, Fractions]:
    """`column` is an Arrow array. A label among `kept` stays as it is written."""
    import pyarrow as pa

    encoded = column if pa.types.is_dictionary(column.type) else column.dictionary_encode()
    values, indices = encoded.dictionary, encoded.indices.cast(pa.int32()).fill_null(-1).to_numpy()
    is_float = pa.types.is_floating(values.type)
    listed = values.to_numpy(zero_copy_only=False) if is_float else values.to_pylist()
    missing = {"", *gaps, *(MISSING_LABELS if is_float else ())}
    numbers = numeric_tokens(gaps)
    levels: dict[str, int] = {}
    fractions: dict[tuple[str, str], str] = {}
    recode = np.full(len(values) + 1, -1, np.int32)
    for code, value in enumerate(listed):
        text = level = "" if value is None else _written(value)
        if not text or text not in kept:
            level = label_text(text, spelling)
            is_marked = numbers and _NUMBER.fullmatch(level) and float(level) in numbers
            if text in missing or is_marked:
                continue
        first = fractions.setdefault((name, level), text) if "." in level else text
        if clash := _clash(name, first, text):
            raise RowError(int((indices == code).argmax()), name, clash)
        recode[code] = levels.setdefault(level, len(levels))
    return Labels(recode[indices], tuple(levels)), fractions


def joined_fractions(first: Fractions, later: Fractions) -> Fractions:
    """Join two stretches of one source's rows. A sorted file has `3.1` and `3.10` far apart."""
    for (name, level), text in later.items():
        if clash := _clash(name, first.get((name, level), text), text):
            raise DataError(f"Column {name!r}: {clash}")
    return first if later.keys() <= first.keys() else {**later, **first}


def _clash(name: str, text: str, other: str) -> str | None:
    """One source pads a number alike each time, so a zero that comes and goes is suspect."""
    if len(text) == len(other):
        return None
    return (
        f"{text!r} and {other!r} may be one number or two codes. Spell them alike, or "
        f"keep them apart with {keyword('keep_values', f'{name}={max(text, other)}')}"
    )
