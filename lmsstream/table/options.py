"""The options that decide what is read and what is kept. They carry the flags' names."""

import codecs
import dataclasses
import numbers
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

from lmsstream.errors import UsageError, unknown
from lmsstream.table.limits import MAX_FOLDS

_CHOICES: dict[str, tuple[object, ...]] = {
    "missing": ("drop", "error"),
    "fold_rule": ("interleave", "blocks"),
    "method": ("auto", "rows", "sketch"),
    "degree": (2, 4),
    "decimal": (None, ".", ","),
}
_DELIMITER_NAMES = {"tab": "\t", "\\t": "\t", "space": " "}


@dataclass(frozen=True)
class Options:
    dataset: tuple[str, ...] = ()
    delimiter: str | None = None
    decimal: str | None = None
    encoding: str | None = None
    header: bool | None = None
    skip_rows: int = 0
    names: tuple[str, ...] = ()
    allow_absent: bool = False
    na_values: tuple[str, ...] = ()
    keep_values: tuple[str, ...] = ()
    columns: tuple[str, ...] = ()
    exclude: tuple[str, ...] = ()
    categorical: tuple[str, ...] = ()
    weights: str | None = None
    missing: str = "drop"
    folds: int | None = None
    fold_rule: str = "interleave"
    fold_by: str | None = None
    by: str | None = None
    method: str = "auto"
    degree: int = 2

    @classmethod
    def of(cls, given: Mapping[str, Any]) -> "Options":
        """From keyword arguments, where None stands for the default."""
        defaults = dataclasses.asdict(cls())
        for name in given.keys() - defaults.keys():
            raise unknown("option", name, defaults)
        values = {name: value for name, value in given.items() if value is not None}
        for name, value in values.items():
            if name in ("na_values", "keep_values"):
                values[name] = as_tokens(value)
            elif defaults[name] == ():
                values[name] = as_names(value)
            elif isinstance(value, numbers.Integral) and not isinstance(value, bool):
                values[name] = int(value)
        if "delimiter" in values:
            values["delimiter"] = _DELIMITER_NAMES.get(values["delimiter"], values["delimiter"])
        return cls(**values)

    def __post_init__(self) -> None:
        for name, choices in _CHOICES.items():
            if (value := getattr(self, name)) not in choices:
                allowed = " or ".join(repr(choice) for choice in choices if choice)
                raise UsageError(f"{flag(name)} must be {allowed}, not {value!r}.")
        for name in ("weights", "by", "fold_by"):
            if not isinstance(getattr(self, name), str | None):
                raise UsageError(
                    f"{name} takes a column's name. Arrays of weights or folds go to "
                    "StreamingCoreset.update."
                )
        if self.folds is not None and not (
            isinstance(self.folds, int) and 2 <= self.folds <= MAX_FOLDS
        ):
            raise UsageError(f"--folds must be a whole number from 2 to {MAX_FOLDS:,}.")
        if self.folds and self.fold_by:
            raise UsageError("Give --folds or --fold-by, not both.")
        if self.fold_rule == "blocks" and not self.folds:
            raise UsageError("--fold-rule blocks needs --folds.")
        if self.degree == 4 and self.method == "sketch":
            raise UsageError("A sketch holds second moments only: --degree 4 needs real rows.")
        self._check_text_options()

    def _check_text_options(self) -> None:
        if self.delimiter is not None and (
            len(self.delimiter.encode()) != 1 or self.delimiter in '"\r\n'
        ):
            raise UsageError("--delimiter takes one ASCII character, or 'tab' or 'space'.")
        if self.skip_rows < 0:
            raise UsageError("--skip-rows cannot be negative.")
        try:
            codecs.lookup(self.encoding or "utf-8")
        except LookupError:
            raise UsageError(f"There is no encoding {self.encoding!r}.") from None

    def changed(self) -> dict[str, Any]:
        """The options that are not at their defaults, as JSON holds them."""
        defaults = dataclasses.asdict(Options())
        return {
            name: list(value) if isinstance(value, tuple) else value
            for name, value in dataclasses.asdict(self).items()
            if value != defaults[name]
        }


def as_names(value: Any) -> tuple[str, ...]:
    """One name or several."""
    several = isinstance(value, Iterable) and not isinstance(value, str)
    return tuple(map(str, value if several else [value]))


def as_tokens(value: Any) -> tuple[str, ...]:
    """One token or several, or a mapping from columns to theirs."""
    if not isinstance(value, Mapping):
        return as_names(value)
    return tuple(f"{column}={token}" for column, own in value.items() for token in as_names(own))


def flag(name: str) -> str:
    return "--" + name.replace("_", "-")
