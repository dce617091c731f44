"""Columns whose every cell is a vector. A chunk holds them whole, until they are converted."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from lmsstream.errors import DataError, RowError
from lmsstream.table import chunks
from lmsstream.table.chunks import SAMPLE_ROWS, Chunk, Column, ColumnChunk
from lmsstream.table.columns import Kind, Kinds, Vectors, element_names
from lmsstream.table.limits import MAX_NAMED_COLUMNS


def length_of(column: Column) -> int | None:
    """Give the length of a column's first vectors: 0 where they have several, None for no value."""
    if isinstance(column, np.ndarray):
        return int(column.shape[1])
    if size := getattr(chunks.as_arrow(column[:1]).type, "list_size", None):
        return int(size)
    every = _lengths(column)
    lengths = set(every[every > 0][:SAMPLE_ROWS].tolist())
    return 0 if len(lengths) > 1 else next(iter(lengths), None)


def with_elements(kinds: Kinds, lengths: Mapping[str, int | None]) -> tuple[Kinds, Vectors]:
    """Add each vector's elements after the other columns. A list that is no vector is nested."""
    found = dict(kinds)
    vectors = {}
    for name in (name for name, kind in kinds.items() if kind == Kind.VECTOR):
        length = lengths.get(name) or 0
        elements = element_names(name, length) if length <= MAX_NAMED_COLUMNS else ()
        if elements and found.keys().isdisjoint(elements):
            vectors[name] = elements
            found |= dict.fromkeys(elements, Kind.ELEMENT)
        else:
            found[name] = Kind.OTHER
    return found, vectors


def spread(chunk: Chunk, vectors: Vectors) -> Chunk:
    """Give the chunk with each of the `vectors` that it holds as a matrix, and as its columns."""
    if not isinstance(chunk, ColumnChunk):
        return chunk
    more: dict[str, Column] = {}
    for name, own in vectors.items():
        if name in chunk.columns and own[0] not in chunk.columns:
            more[name] = _matrix(chunk.columns[name], name, len(own))
            more |= zip(own, more[name].T, strict=True)
    return chunk.with_columns(more)


def _lengths(lists: Any) -> Any:
    from pyarrow import compute

    return chunks.filled(chunks.as_arrow(compute.list_value_length(lists)), 0)


def _matrix(column: Column, name: str, length: int) -> Any:
    """A null or an empty list is a row of gaps."""
    if isinstance(column, np.ndarray):
        if not chunks.is_real(column) or column.shape[1:] != (length,):
            raise DataError(
                f"Column {name!r} should hold vectors of {length:,} numbers, but is an array of "
                f"{column.dtype} with shape {column.shape}."
            )
        return column
    lists = chunks.as_arrow(column)
    if lists.null_count == len(lists):
        return np.full((len(lists), length), np.nan)
    if not chunks.is_list(lists.type):
        raise DataError(f"Column {name!r} should hold vectors, but its type is {lists.type}.")
    lengths = _lengths(lists)
    if (wrong := (lengths != length) & (lengths != 0)).any():
        row = int(wrong.argmax())
        raise RowError(row, name, f"its length is {lengths[row]:,}, and the others' {length:,}.")
    values = chunks.arrow_numbers(lists.flatten()).reshape(-1, length)
    if len(values) == len(lists):
        return values
    matrix = np.full((len(lists), length), np.nan, "f4" if chunks.is_float32(values) else "f8")
    matrix[lengths > 0] = values
    return matrix
