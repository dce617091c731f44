"""The exceptions. Each message gives the cause and, where there is one, the remedy.

A message names an option as Python does, in backticks: `folds` or `method='sketch'`. The command
line turns those into flags.
"""

import difflib
import re
from collections.abc import Iterable
from typing import Any

_USER = re.compile(
    r"(?<=://)(?:[^\s/?#]*|[^\s/:?#]*:(?![0-9]+/|:)\S*)@"
)  # a password may hold a slash
_QUERY = re.compile(
    r"(https?://[^\s?#]*|[a-z0-9+]+://[^\s?#]*(?=\?\S*=))[?#]\S*?(?=[.,:'\")]*(?:\s|$))",
    re.IGNORECASE,
)
_SESSION = re.compile(r";j?sessionid=[\w.!-]*\w", re.IGNORECASE)

# What making sense of a damaged or edited file may raise.
MALFORMED = (ValueError, TypeError, AttributeError, LookupError, ArithmeticError, RuntimeError)


def without_secrets(text: str) -> str:
    """Any URL in the text loses its user, password and query, which must reach no file or log."""
    if "://" not in text:
        return text
    return _SESSION.sub("", _QUERY.sub(r"\1", _USER.sub("", text)))


class LmsstreamError(Exception):
    """Base of every error that a user can cause."""

    def __init__(self, *details: object) -> None:
        super().__init__(*(without_secrets(d) if isinstance(d, str) else d for d in details))


class UsageError(LmsstreamError, ValueError):
    """A wrong call: an unknown column, or options that do not go together."""


class DataError(LmsstreamError, ValueError):
    """The input cannot be read, or holds something that has no place in a table of numbers."""


class NoRowsError(DataError):
    """A source has no row of data, which for a pipe may be a matter of time."""


class NotExactError(UsageError):
    """The coreset cannot give the answer that the full data would."""


class RunError(LmsstreamError, RuntimeError):
    """A run could not finish: a full disk, too little memory, a lost cluster."""


class NumericalError(RunError):
    """A computation failed its own check, so its result was withheld."""


class RowError(DataError):
    """A fault in one row. Each layer that knows more of where the row lies raises it anew."""

    def __init__(self, row: int, column: str | None, cause: str) -> None:
        super().__init__(row, column, cause)
        self.row, self.column, self.cause = row, column, cause

    def __str__(self) -> str:
        return str(self.at(f"Row {self.row}"))

    def moved(self, rows: int) -> "RowError":
        return RowError(self.row + rows, self.column, self.cause)

    def at(self, place: str) -> DataError:
        column = "" if self.column is None else f", column {self.column!r}"
        return DataError(f"{place}{column}: {self.cause}")


def refuse_rows(faults: Any, column: str, cause: str, among: Any = None) -> None:
    """Raise for the first row that both masks have."""
    faults = faults if among is None else faults & among
    if faults.any():
        raise RowError(int(faults.argmax()), column, cause)


def require(condition: object, fault: str) -> None:
    """Check a file's contents. Its reader reports the fault as damage."""
    if not condition:
        raise ValueError(fault)


def keyword(name: str, value: object) -> str:
    """Spell an option and its value for a message. A list of one is that one."""
    return f"`{name}={value[0] if isinstance(value, list) and len(value) == 1 else value!r}`"


def require_text(option: str, value: object) -> None:
    if not isinstance(value, str | None):
        raise UsageError(f"`{option}` takes text, not a {type(value).__name__}.")


def require_choice(name: str, value: object, choices: tuple[object, ...]) -> None:
    if value not in choices:
        allowed = " or ".join(repr(choice) for choice in choices if choice)
        raise UsageError(f"`{name}` must be {allowed}, not {value!r}.")


def made_otherwise(name: str, found: str, wanted: str) -> DataError:
    advice = "Compress with the same options."
    return DataError(f"{name} was made with {found}, and the first with {wanted}. {advice}")


def plural(count: int, noun: str) -> str:
    return f"{count:,} {noun}" if count == 1 else f"{count:,} {noun}s"


def listed(names: Iterable[object], most: int = 12) -> str:
    """Names for a message, quoted, and cut short where there are many."""
    texts = [repr(str(name)) for name in names]
    more = f" and {len(texts) - most:,} more" if len(texts) > most else ""
    return ", ".join(texts[:most]) + more


def unknown(what: str, name: str, known: Iterable[str]) -> UsageError:
    names = list(known)
    close = difflib.get_close_matches(name, names, n=1)
    hint = f" Did you mean {close[0]!r}?" if close else ""
    return UsageError(f"There is no {what} {name!r}.{hint} The {what}s are {listed(names, 25)}.")
