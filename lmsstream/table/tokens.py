"""What `na_values` and `keep_values` hold: `TOKEN` for every column, or `COLUMN=TOKEN`."""

import re
from collections.abc import Collection, Iterable, Mapping
from typing import Any

import numpy as np

from lmsstream.errors import unknown
from lmsstream.table.columns import Vectors, as_names

MAYBE_THOUSANDS = re.compile(r"-?[1-9][0-9]{0,2}[.,][0-9]{3}")


def as_tokens(value: Any) -> tuple[str, ...]:
    """A caller may give no token, one, several, or a mapping from columns to theirs."""
    if not isinstance(value, Mapping):
        return () if value is None else as_names(value)
    return tuple(f"{column}={token}" for column, own in value.items() for token in as_names(own))


def tokens_for(tokens: Iterable[str], column: str) -> list[str]:
    return [token.removeprefix(f"{column}=") for token in tokens]


def for_each_column(tokens: Iterable[str], vectors: Vectors) -> tuple[str, ...]:
    """`VECTOR=TOKEN` stands for that token in each of the vector's columns."""
    found: list[str] = []
    for token in tokens:
        name, sign, mark = token.partition("=")
        found += [f"{own}={mark}" for own in vectors[name]] if sign and name in vectors else [token]
    return tuple(found)


def names_a_column(token: str) -> bool:
    """A spreadsheet's `=NA()` names none."""
    return "=" in token[1:]


def require_known_columns(tokens: Iterable[str], columns: Collection[str]) -> None:
    for token in filter(names_a_column, tokens):
        if not any(token.startswith(f"{column}=") for column in columns):
            raise unknown("column", token.rpartition("=")[0], columns)


def numeric_tokens(tokens: Iterable[str]) -> list[float]:
    """Give the tokens that are numbers, which match by value. `1,000` may be two, so it is text."""
    values = []
    for token in (own for own in tokens if not ("," in own and MAYBE_THOUSANDS.fullmatch(own))):
        try:
            values.append(float(token.replace(",", ".")))
        except ValueError:
            continue
    return values


def as_stored(numbers: Iterable[float]) -> list[float]:
    """Give the numbers, and each as a float32 column holds it: there -999.9 is another number."""
    exact = list(numbers)
    with np.errstate(over="ignore"):
        single = np.array(exact, np.float32)
    return [*exact, *single[np.isfinite(single) & (single != 0)].tolist()]


def numbers_for(tokens: Iterable[str], column: str) -> list[float]:
    return as_stored(numeric_tokens(tokens_for(tokens, column)))
