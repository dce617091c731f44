"""Identifiers: columns of labels that may have millions of levels, such as firms or customers.

They are spelt as labels are, but a level is a key (`kernel/keys.py`) and never a Python string.
"""

from collections.abc import Collection, Sequence
from typing import Any, NamedTuple

import numpy as np

from lmsstream.arrays import Ints, Mask
from lmsstream.kernel.keys import NO_KEY, OWN_KEYS, keys_of_texts
from lmsstream.table.chunks import arrow_of, arrow_of_texts, as_arrow, filled, is_text, letters_of
from lmsstream.table.labels import Codebook, Labels, to_labels
from lmsstream.table.spelling import FALSE, TRUE, Spelling
from lmsstream.table.tokens import numeric_tokens

_WHOLE_FLOATS = 1e16  # from here on they are written with an exponent
_RESPELT = (*TRUE, *FALSE)


class Glossary(NamedTuple):
    keys: Ints
    texts: Any  # an Arrow array, with the level that each key stands for


class Identifiers(NamedTuple):
    keys: Ints  # (n,), with `NO_KEY` for a gap
    glossaries: tuple[Glossary, ...] = ()  # which spell every key that is a digest

    def of_rows(self, rows: Any) -> "Identifiers":
        return Identifiers(self.keys[rows], self.glossaries)


def chained(pieces: Sequence[Identifiers]) -> Identifiers:
    glossaries = tuple(own for piece in pieces for own in piece.glossaries)
    return Identifiers(np.concatenate([piece.keys for piece in pieces]), glossaries)


def keyed(texts: Any) -> tuple[Ints, Mask]:
    """Give the keys of an Arrow array of text, and say which are numbers with a fraction."""
    return keys_of_texts(*letters_of(texts))


def from_labels(labels: Labels) -> Identifiers:
    texts = arrow_of_texts(labels.levels)
    keys = keyed(texts)[0]
    return Identifiers(np.append(keys, NO_KEY).take(labels.codes), (Glossary(keys, texts),))


def to_identifiers(
    column: Any,
    name: str,
    spelling: Spelling,
    gaps: Collection[str],
    kept: Collection[str],
    book: Codebook,
    rows: Mask | None = None,
) -> tuple[Identifiers, Codebook]:
    """The arguments are those of `to_labels`, which is left the odd values, such as `7.50`."""
    from pyarrow import types

    if hasattr(column, "dictionary") and not hasattr(column.dictionary, "storage"):
        column = as_arrow(column.dictionary_decode())
    kind = column.type
    is_odd: Any = None
    if types.is_integer(kind) and (keys := _small_integers(column)) is not None:
        found = Identifiers(keys)
    elif types.is_float64(kind) or types.is_float32(kind):
        found, is_odd = _whole_floats(filled(column, np.nan).astype(np.float64, copy=False))
    elif is_text(kind) or types.is_integer(kind) or types.is_decimal(kind) or types.is_date32(kind):
        found, is_odd = _texts(column.cast("large_string"))
    else:
        labels, book = to_labels(column, name, spelling, gaps, kept, book, rows)
        return from_labels(labels), book
    keys, glossaries = found
    marks = [int(own) for own in numeric_tokens(gaps) if own.is_integer() and abs(own) < OWN_KEYS]
    if glossaries:
        marks += keyed(arrow_of_texts(["", *(own for own in gaps if own not in kept)]))[0].tolist()
    if marks:
        keys = np.where(np.isin(keys, marks, kind="sort"), NO_KEY, keys)
    if is_odd is not None and (is_odd := is_odd if rows is None else is_odd & rows).any():
        labels, book = to_labels(column, name, spelling, gaps, kept, book, is_odd)
        odd = from_labels(labels)
        keys, glossaries = np.where(is_odd, odd.keys, keys), glossaries + odd.glossaries
    return Identifiers(keys, glossaries), book


def _small_integers(column: Any) -> Ints | None:
    from pyarrow import compute

    ends = compute.min_max(column).as_py().values()
    if any(abs(end or 0) >= OWN_KEYS for end in ends):
        return None
    return np.array(filled(column.cast("int64"), NO_KEY))  # a chunk's memory may be used again


def _whole_floats(numbers: Any) -> tuple[Identifiers, Mask]:
    is_whole = (np.abs(numbers) < _WHOLE_FLOATS) & (numbers == np.rint(numbers))
    keys = np.where(is_whole, numbers, NO_KEY).astype(np.int64)
    return Identifiers(keys), ~is_whole & ~np.isnan(numbers)


def _texts(column: Any) -> tuple[Identifiers, Mask]:
    from pyarrow import compute

    texts = compute.utf8_trim_whitespace(column)
    keys, is_odd = keyed(texts)
    is_odd |= np.isin(keys, keyed(arrow_of_texts(_RESPELT))[0], kind="sort")
    is_odd |= filled(compute.ends_with(texts, " 00:00:00").cast("int8"), 0) != 0
    if texts.null_count:
        keys[np.from_dlpack(texts.is_null().cast("int8")) != 0] = NO_KEY
    return Identifiers(keys, (Glossary(keys, texts),)), is_odd


def numbers_as_texts(keys: Ints) -> Any:
    return arrow_of(np.ascontiguousarray(keys)).cast("large_string")
