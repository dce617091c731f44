"""A column of any type, read as dates."""

import contextlib
import functools
import itertools
import re
from collections.abc import Collection, Iterator
from typing import Any

import numpy as np

from lmsstream.arrays import Floats, Mask
from lmsstream.errors import DataError, RowError, keyword
from lmsstream.table import date_text
from lmsstream.table.chunks import Column, arrow_of, as_arrow, filled, is_text
from lmsstream.table.dates import DAY, GREGORIAN, CfTimes, Dates, day_number
from lmsstream.table.labels import places_of

ORDER_ADVICE = "Pass `date_order='dmy'` or `date_order='mdy'`, or `date_order='ymd'`."
_END_OF_RULES = 24_837 * DAY  # 1 January 2038
_CYCLE = 10_227 * DAY  # 28 years
_TIME_ALONE = re.compile(r"\d\d?(:\d\d.*|\.\d\d\.\d\d| ?[AaPp][Mm])")
_UTC = r"(Z|\+00(:?00)?)$"
_TRIED = 16
_SECONDS = 1 << 17  # a cache of this size holds every second of a day
_PLACEHOLDERS = (-719_162, 2_932_896)  # 0001-01-01 and 9999-12-31, the ends of a database's dates
_GAP = (np.nan,) * 3
_PER_SECOND = {"s": 1, "ms": 10**3, "us": 10**6, "ns": 10**9}


def to_dates(
    column: Column, name: str, order: str | None, gaps: Collection[str], kept: Collection[str]
) -> Dates:
    """Raises `RowError` for a cell that is no date, or a placeholder that is not among `kept`.

    Numbers are read as `20141013`.
    """
    dates = _as_dates(column, name, order, gaps)
    for is_marked in _matches(dates, gaps, order):
        dates.day[is_marked] = dates.time[is_marked] = np.nan
    suspects = np.isin(dates.day, _PLACEHOLDERS)
    if suspects.any() and not isinstance(column, CfTimes):  # a simulation may begin in the year 1
        for is_data in _matches(dates, kept, order):
            suspects &= ~is_data
        if suspects.any():
            raise _placeholder(dates, int(suspects.argmax()), name)
    return dates


def plain_instants(column: Column) -> Floats | None:
    """Give microseconds since 1970 at once, for timestamps without a gap or a placeholder."""
    if isinstance(column, np.ndarray):
        if column.dtype.kind != "M":
            return None
        counts = column.astype("M8[us]", copy=False).view(np.int64)  # NaT is the least
    elif str(getattr(column, "type", "")).startswith("timestamp") and not column.null_count:
        counts = _microseconds(as_arrow(column))
    else:
        return None
    is_plain = (
        _PLACEHOLDERS[0] + 2 < counts.min() // DAY <= counts.max() // DAY < _PLACEHOLDERS[1] - 2
    )
    return counts.astype(np.float64) if is_plain else None


def _matches(dates: Dates, tokens: Collection[str], order: str | None) -> Iterator[Mask]:
    """A token that is a date, such as 1900-01-01, matches it however it is written."""
    for token in tokens:
        with contextlib.suppress(ValueError):
            mark = one_date(token, order, dates.calendar)
            is_same_day = np.isnan(dates.day) if np.isnan(mark.day) else dates.day == mark.day
            yield is_same_day & (dates.time == mark.time)


def _placeholder(dates: Dates, row: int, name: str) -> RowError:
    (text,) = Dates(dates.day[[row]], dates.time[[row]]).distinct_texts()[1]
    gap, data = (keyword(option, f"{name}={text}") for option in ("na_values", "keep_values"))
    cause = f"{text} looks like a placeholder. If it marks a gap, pass {gap}; if it is data, {data}"
    return RowError(row, name, cause)


def _as_dates(column: Column, name: str, order: str | None, gaps: Collection[str]) -> Dates:
    if isinstance(column, CfTimes):
        try:
            return column.dates()
        except ValueError as error:
            raise DataError(f"The dates in column {name!r} cannot be decoded: {error}") from None
    if isinstance(column, np.ndarray) and column.dtype.kind in "Mm":
        counts = column.astype(f"{column.dtype.kind}8[us]").view(np.int64)
        return _typed(counts, np.isnat(column), column.dtype.kind == "M")
    import pyarrow as pa

    column = as_arrow(column)
    if pa.types.is_dictionary(column.type) and pa.types.is_temporal(column.type.value_type):
        column = column.dictionary_decode()
    if pa.types.is_temporal(column.type) and not pa.types.is_interval(column.type):
        return _of_arrow(column)
    if is_text(column.type) and (found := _of_iso(column)) is not None:
        return found
    encoded = column if pa.types.is_dictionary(column.type) else column.dictionary_encode()
    return _of_text(as_arrow(encoded.dictionary), places_of(encoded.indices), name, order, gaps)


def _of_iso(texts: Any) -> Dates | None:
    """Arrow reads ISO text quickly but keeps no offset, so it serves where that is none or zero."""
    import pyarrow as pa
    from pyarrow import compute

    for zone in (None, "UTC"):
        with contextlib.suppress(pa.ArrowInvalid):
            kind = pa.timestamp("us", zone)
            texts[:_TRIED].cast(kind)  # each cell that fails is slow, so a few go first
            if not zone or compute.all(compute.match_substring_regex(texts, _UTC)).as_py():
                return _of_arrow(texts.cast(kind))
    return None


def _typed(counts: Any, gaps: Any, has_day: bool, offset: Any = None) -> Dates:
    if has_day:
        return Dates.of_microseconds(counts, gaps, offset)
    time = counts.astype(np.float64) if gaps is None else np.where(gaps, np.nan, counts)
    return Dates(np.full(len(time), np.nan), time)


def _of_arrow(column: Any) -> Dates:
    import pyarrow as pa

    kind = column.type
    gaps = filled(column.is_null().cast("int8"), 0).view(bool) if column.null_count else None
    counts = _microseconds(column)
    offset = None
    if getattr(kind, "tz", None):
        from pyarrow import compute

        # Arrow knows no summer time after 2037, so later years go by one with the same calendar.
        alike = counts - np.maximum((counts - _END_OF_RULES) // _CYCLE + 1, 0) * _CYCLE
        local = compute.local_timestamp(arrow_of(alike).view(pa.timestamp("us", kind.tz)))
        offset = _microseconds(local) - alike
        counts = counts + offset
    return _typed(counts, gaps, pa.types.is_timestamp(kind) or pa.types.is_date(kind), offset)


def _microseconds(column: Any) -> Any:
    kind = column.type
    counts = filled(column.view(f"int{kind.bit_width}"), 0).astype(np.int64, copy=False)
    if str(kind).startswith("date32"):
        return counts * DAY
    per_second = _PER_SECOND[getattr(kind, "unit", "ms")]
    if per_second == 10**6:
        return counts
    return counts // 1000 if per_second > 10**6 else counts * (10**6 // per_second)


def _of_text(
    values: Any, places: Any, name: str, order: str | None, gaps: Collection[str]
) -> Dates:
    """Each distinct value is cut in two, and each distinct half is read once."""
    from pyarrow import compute

    used = np.flatnonzero(np.bincount(places + 1, minlength=len(values) + 1)[1:])
    values = values if len(used) == len(values) else values.take(arrow_of(used))
    renumbered = np.full(used.max(initial=-1) + 2, -1)
    renumbered[used] = np.arange(len(used))
    places = renumbered[places]
    texts = compute.utf8_trim(values.cast("string"), "\"' \t\r\n")
    texts = compute.replace_substring_regex(texts, r"^(\d{8})\.0+$", r"\1")  # as pandas saves it
    cut = compute.extract_regex(texts, date_text.HALVES)
    encoded = [half.dictionary_encode() for half in cut.flatten()]
    (days, day_codes), (times, time_codes) = (
        ([*own.dictionary.to_pylist(), ""], places_of(own.indices)) for own in encoded
    )
    day = np.array([_day_number(text, order) for text in days])[day_codes]
    clocks = np.fromiter(itertools.chain(*map(_time, times)), float).reshape(-1, 2)
    time, offset = clocks[time_codes].T
    # What is not a day with or without a time is read singly: a gap, a time alone, or a fault.
    rest = np.flatnonzero(np.isnan(day + time))
    for place, text in zip(rest.tolist(), texts.take(arrow_of(rest)).to_pylist(), strict=True):
        try:
            is_gap = not text or text in gaps or text == "NaT"
            day[place], time[place], offset[place] = _GAP if is_gap else _singly(text, order)
        except ValueError as error:
            raise RowError(int((places == place).argmax()), name, _why(text, error)) from None
    carried = np.where(np.isnan(day), 0, time // DAY)  # 24:00 is the next day's midnight
    found = day + carried, time - carried * DAY, offset
    day, time, offset = (np.append(own, np.nan)[places] for own in found)
    return Dates(day, time, None if np.isnan(offset).all() else np.nan_to_num(offset))


@functools.lru_cache(maxsize=_SECONDS)
def _singly(text: str, order: str | None) -> tuple[float, float, float]:
    day, time, offset, _ = one_date(text, order)
    return float(day), float(time), np.nan if offset is None else offset


def _day_number(text: str, order: str | None) -> float:
    with contextlib.suppress(date_text.AmbiguousError):
        return day_number(date_text.day_of(text, order))
    return np.nan


@functools.lru_cache(maxsize=_SECONDS)
def _time(text: str) -> tuple[float, float]:
    found = date_text.time_of(text) if text else date_text.Time(0, None)
    if found is None:
        return np.nan, np.nan
    return found.microseconds, np.nan if found.offset is None else found.offset


def one_date(text: str, order: str | None = None, calendar: str = GREGORIAN) -> Dates:
    """Read a day, a time of day or both, or raise `ValueError`."""
    first, rest = ("", text) if order == date_text.CLOCK else date_text.halves(text)
    day = day_number(date_text.day_of(first, order), calendar) if first else np.nan
    time = date_text.time_of(rest) if rest else date_text.Time(0, None)
    if time is None or (np.isnan(day) and (first or not _TIME_ALONE.fullmatch(rest))):
        raise ValueError(order if date_text.orders_of([text]) else None)
    return Dates(np.array(day), np.array(float(time.microseconds)), time.offset, calendar)


def _why(text: str, error: ValueError) -> str:
    shown = repr(text[:40])
    if isinstance(error, date_text.AmbiguousError):
        return f"{shown} can be read as more than one day. {ORDER_ADVICE}"
    if order := error.args[0]:
        return f"{shown} is no date in the order {order}, in which the column is read."
    if re.fullmatch(r"[-+.\de]+", text) and text.count("-") < 2:
        return (
            f"{shown} is not a date: a number is one only in the form 20141013. If it marks a gap, "
            "pass it to `na_values`; if it counts seconds or days, use it as a number."
        )
    return f"{shown} is not a date or a time. If it marks a gap, pass it to `na_values`."
