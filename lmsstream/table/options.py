"""A call's keyword arguments: how the sources are read, and the `Spec` of what is kept."""

import codecs
import dataclasses
import numbers
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from lmsstream.errors import UsageError, require_choice, unknown
from lmsstream.table.columns import as_names, require_names
from lmsstream.table.date_text import ORDERS
from lmsstream.table.expressions.plan import as_definitions
from lmsstream.table.forgetting import SPANS
from lmsstream.table.spans import Span
from lmsstream.table.spec import FOUND, STATED, Spec
from lmsstream.table.tokens import as_tokens
from lmsstream.table.wanted import Wanted

_DELIMITER_NAMES = {"tab": "\t", "\\t": "\t", "space": " "}


@dataclass(frozen=True)
class Options:
    spec: Spec = field(default_factory=Spec)
    every_row: bool = False  # even the empty cells under a spreadsheet's last row; for `predict`
    wanted: Wanted = field(default_factory=Wanted)
    # These carry the keywords' names.
    dataset: tuple[str, ...] = ()
    delimiter: str | None = None
    decimal: str | None = None
    date_order: str | None = None
    encoding: str | None = None
    header: bool | None = None
    skip_rows: int = 0
    max_rows: int | None = None
    names: tuple[str, ...] = ()
    allow_absent: bool = False

    @classmethod
    def of(cls, given: Mapping[str, Any]) -> "Options":
        """Sort keyword arguments into their two kinds, and check them. None means the default."""
        for name in given.keys() - _DEFAULTS.keys():
            raise unknown("option", name, _DEFAULTS)
        values = {name: _tidied(name, value) for name, value in given.items() if value is not None}
        if "freq_weights" in values:
            values.setdefault("weights", values["freq_weights"])
        spec = Spec(**{name: value for name, value in values.items() if name in _KEEPING})
        spec.check()
        if spec.step and spec.forgetting:
            spec.forgetting.require_whole_steps()
        return cls(spec, **{name: value for name, value in values.items() if name in READING})

    def __post_init__(self) -> None:
        require_choice("decimal", self.decimal, (None, ".", ","))
        require_choice("date_order", self.date_order, (None, *ORDERS))
        mark = self.delimiter
        if mark is not None and (len(mark.encode()) != 1 or mark in '"\r\n'):
            raise UsageError("`delimiter` takes one ASCII character, or 'tab' or 'space'.")
        if self.skip_rows < 0:
            raise UsageError("`skip_rows` cannot be negative.")
        if self.max_rows is not None and not (type(self.max_rows) is int and self.max_rows > 0):
            raise UsageError("`max_rows` takes a whole number, from 1 up.")
        try:
            codecs.lookup(self.encoding or "utf-8")
        except LookupError:
            raise UsageError(f"There is no encoding {self.encoding!r}.") from None

    def changed(self) -> dict[str, Any]:
        """Give the keyword arguments that are not at their defaults, and not stored elsewhere."""
        values = {name: vars(self if name in READING else self.spec)[name] for name in _DEFAULTS}
        changed = (name for name in values if values[name] != _DEFAULTS[name])
        return {name: values[name] for name in changed if name not in STATED}


def _keywords(kind: type, others: tuple[str, ...]) -> dict[str, Any]:
    return {own.name: own.default for own in dataclasses.fields(kind) if own.name not in others}


READING = _keywords(Options, ("spec", "every_row", "wanted"))
_KEEPING = _keywords(Spec, FOUND)
_DEFAULTS = READING | _KEEPING


def _tidied(name: str, value: Any) -> Any:
    if name in ("na_values", "keep_values"):
        return as_tokens(value)
    if name == "derive":
        return as_definitions(value)
    if name in SPANS:
        return str(Span.of(name, value))
    if name == "absorb":
        require_names(name, value)
    if _DEFAULTS[name] == ():
        return as_names(value)
    if name == "delimiter":
        return _DELIMITER_NAMES.get(value, value)
    is_count = isinstance(value, numbers.Integral) and not isinstance(value, bool)
    return int(value) if is_count else value
