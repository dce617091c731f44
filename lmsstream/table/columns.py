"""Columns: their kinds and their names."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from enum import StrEnum
from typing import Any

from lmsstream.errors import DataError, UsageError, listed, require
from lmsstream.table.limits import MAX_COLUMNS, MAX_NAMED_COLUMNS


class Kind(StrEnum):
    """Where sources differ on a column, the first of their kinds in this order holds."""

    COMPLEX = "complex"
    NUMBER = "number"
    VECTOR = "vector"  # a list of numbers, of one length in every row
    OTHER = "nested or pickled"
    BYTES = "bytes"  # such as a UUID
    TEXT = "text"
    DATE = "date"
    CODES = "codes"  # of periods or categories
    FOLDER_NAME = "folder name"  # from `key=value` in a file's path
    FOLDER_NUMBER = "folder number"
    ELEMENT = "element"  # of a vector
    NESTED = "nested number"  # in an object within a line of JSON
    BROADCAST = "on fewer dimensions"
    COORDINATE = "coordinate"
    INDEX = "row index"
    EMPTY = "empty"


Kinds = Mapping[str, Kind]  # a source's columns, in order
Vectors = Mapping[str, tuple[str, ...]]  # from a vector's or a matrix's name to its columns'
LABELLED = (Kind.TEXT, Kind.CODES, Kind.FOLDER_NAME)
# These hold numbers, but are left out unless they are named.
ON_REQUEST = (
    Kind.FOLDER_NUMBER,
    Kind.ELEMENT,
    Kind.NESTED,
    Kind.BROADCAST,
    Kind.COORDINATE,
    Kind.INDEX,
)
Names = str | Sequence[str]  # one column or several
SAVED_INDEX_NAMES = ("Unnamed: 0", "__index_level_0__", "__null_dask_index__")


def merged_kinds(tables: Iterable[Kinds]) -> Kinds:
    """Match the columns of several tables by name, in the order of the first."""
    ranks = {kind: rank for rank, kind in enumerate(Kind)}
    merged: dict[str, Kind] = {}
    for kinds in tables:
        for name, kind in kinds.items():
            merged[name] = min(merged.get(name, kind), kind, key=ranks.__getitem__)
    return merged


def with_saved_index(kinds: Kinds) -> Kinds:
    return {**kinds, **{name: Kind.INDEX for name in SAVED_INDEX_NAMES if name in kinds}}


def as_names(value: Any) -> tuple[str, ...]:
    """A caller may give one name or several."""
    several = isinstance(value, Iterable) and not isinstance(value, str)
    return tuple(map(str, value if several else [value]))


def texts(values: Any) -> tuple[str, ...]:
    """Take a list of names from a file's JSON."""
    is_texts = isinstance(values, list) and all(isinstance(value, str) for value in values)
    require(is_texts, f"{values!r:.80} is no list of names")
    return tuple(values)


def element_names(vector: str, length: int) -> tuple[str, ...]:
    return tuple(f"{vector}_{j}" for j in range(length))


def in_full(names: Sequence[str], vectors: Vectors, beside: Iterable[str] = ()) -> tuple[str, ...]:
    """Put a vector's columns for its name, but for those that are named here or `beside`."""
    named = {*names, *beside}
    return tuple(
        column
        for name in names
        for column in vectors.get(name, (name,))
        if name not in vectors or column not in named
    )


def indicator_name(column: str, level: str) -> str:
    return f"{column}={level}"


def default_names(count: int) -> tuple[str, ...]:
    check_count(count)
    return tuple(f"x{j}" for j in range(count))


def check_count(count: int) -> None:
    if count > MAX_NAMED_COLUMNS:
        raise DataError(
            f"The table has {count:,} columns, and the limit is {MAX_COLUMNS:,}. Store it with "
            "fewer, or transpose it if each of its columns is an observation."
        )


def too_many_columns(count: int) -> DataError:
    return DataError(
        f"The table has {count:,} columns, and the limit is {MAX_COLUMNS:,}. Choose some with "
        "`columns`, or transpose the table if each of its columns is an observation."
    )


def check_unique(names: Sequence[str]) -> None:
    if repeated := [name for name, count in Counter(names).items() if count > 1]:
        raise DataError(f"More than one column is named {listed(repeated)}. Rename them.")


def own_names(found: Sequence[str] | None, count: int, given: tuple[str, ...]) -> tuple[str, ...]:
    """Name a table's columns: as the user has given them, else as found, else `x0`, `x1`, ..."""
    if given and len(given) != count:
        raise UsageError(f"`names` gives {len(given)} names, but there are {count} columns.")
    names = given or tuple(found or default_names(count))
    check_unique(names)
    return names


def require_names(option: str, value: Any) -> None:
    """A column itself would be taken for as many names as it has rows."""
    if (
        hasattr(value, "value_counts")
        and hasattr(value, "to_frame")
        and not hasattr(value, "nlevels")
    ):
        raise UsageError(f"`{option}` takes the names of the source's columns, not their values.")
