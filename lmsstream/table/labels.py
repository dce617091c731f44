"""Columns whose values are names: categories, groups and folds."""

import re
from collections.abc import Collection, Iterable
from decimal import Decimal
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from lmsstream.table.spelling import FALSE, MISSING_LABELS, TRUE, numeric_tokens

_NUMBER = re.compile(r"-?[0-9]+(\.[0-9]+)?")
_WHOLE = re.compile(r"-?[0-9]+\.0")
_TRUTH = dict.fromkeys(TRUE, "True") | dict.fromkeys(FALSE, "False")


class Labels(NamedTuple):
    codes: NDArray[np.int32]  # -1 where missing
    levels: tuple[str, ...]


def label_text(value: Any) -> str:
    """One spelling for a value, whichever format held it: 7, 7.0 and "7" are one level."""
    text = (
        value.decode(errors="backslashreplace") if isinstance(value, bytes) else str(value)
    ).strip()
    return text[:-2] if _WHOLE.fullmatch(text) else _TRUTH.get(text, text.removesuffix(" 00:00:00"))


def sort_key(label: str) -> tuple[bool, Decimal, str]:
    """Numbers by value, then words."""
    numeric = _NUMBER.fullmatch(label) is not None
    return not numeric, Decimal(label if numeric else 0), label


def in_order(labels: Iterable[str]) -> tuple[str, ...]:
    return tuple(sorted(set(labels), key=sort_key))


def to_labels(column: Any, na_values: Collection[str] = ()) -> Labels:
    """`column` is an Arrow array."""
    import pyarrow as pa

    encoded = column if pa.types.is_dictionary(column.type) else column.dictionary_encode()
    values = encoded.dictionary
    listed = (
        values.to_numpy(zero_copy_only=False)
        if pa.types.is_floating(values.type)
        else values.to_pylist()
    )
    missing, numbers = {*MISSING_LABELS, *na_values}, numeric_tokens(na_values)
    levels: dict[str, int] = {}
    recode = np.full(len(values) + 1, -1, np.int32)
    for code, value in enumerate(listed):
        text = "" if value is None else label_text(value)
        if text not in missing and not (
            numbers and _NUMBER.fullmatch(text) and float(text) in numbers
        ):
            recode[code] = levels.setdefault(text, len(levels))
    return Labels(recode[encoded.indices.cast(pa.int32()).fill_null(-1).to_numpy()], tuple(levels))


def indicator_name(column: str, level: str) -> str:
    return f"{column}={level}"
