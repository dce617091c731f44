"""The least and greatest values of each row group, as a Parquet file's footer has them."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np
import pyarrow as pa

from lmsstream.table.chunks import arrow_of, arrow_of_texts
from lmsstream.table.columns import Kind, Kinds
from lmsstream.table.sieve import Ends
from lmsstream.table.spelling import MISSING_NUMBERS, as_number, clean, is_date

_UNITS = {"ms": "milliseconds", "us": "microseconds", "ns": "nanoseconds"}


def ends_of(metadata: Any, columns: Mapping[str, str], kinds: Kinds) -> dict[str, Ends]:
    """`columns` has the stored name behind each of ours."""
    if not columns:
        return {}
    schema = metadata.schema.to_arrow_schema()
    paths = [metadata.schema.column(j).path for j in range(metadata.num_columns)]
    groups = [metadata.row_group(k) for k in range(metadata.num_row_groups)]
    found = {}
    for name, stored in columns.items():
        if paths.count(stored) == 1:
            place = paths.index(stored)
            each = [group.column(place).statistics for group in groups]
            known = [own if own is not None and own.has_min_max else None for own in each]
            field = schema.field(stored).type
            is_ordered = any(own is not None for own in known) and not (
                pa.types.is_float16(field) or hasattr(field, "storage_type")
            )
            if is_ordered and (ends := _ends(known, field, kinds[name])):
                found[name] = ends
    return found


def _ends(statistics: list[Any], stored: Any, kind: Kind) -> Ends | None:
    if kind == Kind.TEXT:
        words = _with_nulls([own and _only_word(own) for own in statistics], arrow_of_texts)
        return Ends(kind, words, words)
    if kind == Kind.NUMBER:
        is_whole = pa.types.is_integer(stored)
        dtype = "f4" if stored == pa.float32() else str(stored) if is_whole else "f8"
        names, viewed = ("min", "max"), pa.from_numpy_dtype(np.dtype(dtype))
    elif all(_counts_time(own, stored) for own in statistics if own) and kind != Kind.CODES:
        names, viewed, kind = ("min_raw", "max_raw"), stored, Kind.DATE
        dtype = f"int{stored.bit_width}"
    else:
        return None

    def wrapped(values: list[Any]) -> Any:
        return arrow_of(np.array(values, dtype)).view(viewed)

    ends = ([own and getattr(own, name) for own in statistics] for name in names)
    return Ends(kind, *(_with_nulls(own, wrapped) for own in ends))


def _counts_time(statistics: Any, stored: Any) -> bool:
    """Where clocks are put back, a later instant can show an earlier time, so zones are left."""
    if pa.types.is_timestamp(stored) and stored.tz in (None, "UTC"):
        return f"timeUnit={_UNITS.get(stored.unit)}" in str(statistics.logical_type)
    return bool(pa.types.is_date32(stored))


def _with_nulls(values: list[Any], wrapped: Callable[[list[Any]], Any]) -> Any:
    """`pyarrow.array` would import pandas."""
    known = wrapped([value for value in values if value is not None])
    is_known = np.array([value is not None for value in values])
    places = np.where(is_known, np.cumsum(is_known) - 1, len(known))
    return pa.concat_arrays([known, pa.nulls(1, known.type)]).take(arrow_of(places))


def _only_word(statistics: Any) -> str | None:
    """Text that may spell a number or a date is compared in another way."""
    word = statistics.min
    if word != statistics.max or not isinstance(word, str) or clean(word) in MISSING_NUMBERS:
        return None
    return None if as_number(clean(word)) or is_date(clean(word)) else word
