"""The columns that folders named `key=value` give to the files under them."""

import os
import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from urllib.parse import unquote

import numpy as np

from lmsstream.table.chunks import Column, arrow_of, arrow_of_texts
from lmsstream.table.columns import Kind, Kinds, merged_kinds
from lmsstream.table.options import Options
from lmsstream.table.sieve import Constant, may_pass
from lmsstream.table.spelling import FALSE, MISSING_NUMBERS, TRUE, is_date

_NULL = "__HIVE_DEFAULT_PARTITION__"
_NUMBER = re.compile(r"-?[0-9]+(\.[0-9]+)?(e[-+][0-9]+|E-?[0-9]+)?")
_WHOLE = re.compile(r"0|-?[1-9][0-9]{0,17}")
Values = Mapping[str, str | None]


@dataclass(frozen=True)
class Keys:
    values: Values = field(default_factory=dict)
    kinds: Kinds = field(default_factory=dict)  # as all the files of the run show them

    @classmethod
    def for_each(cls, files: Sequence[Values]) -> list["Keys"]:
        kinds = merged_kinds({name: _kind(own[name]) for name in own} for own in files)
        return [cls(own, {name: kinds[name] for name in own}) for own in files]

    def __or__(self, inner: "Keys") -> "Keys":
        return Keys({**self.values, **inner.values}, {**self.kinds, **inner.kinds})

    def without(self, names: Collection[str]) -> "Keys":
        """A file's own column comes before a key of its name."""
        return self.only([name for name in self.values if name not in names])

    def only(self, names: Collection[str]) -> "Keys":
        kinds = {name: kind for name, kind in self.kinds.items() if name in names}
        return Keys({name: self.values[name] for name in kinds}, kinds)

    def columns(self, rows: int) -> dict[str, Column]:
        return {name: _repeated(value, rows) for name, value in self.values.items()}

    def constants(self, options: Options, count: int) -> dict[str, Constant]:
        """Give those that the filter needs, for so many runs of rows."""
        columns = self.only(options.wanted.filter.tested).columns(count)
        return {name: Constant(self.kinds[name], own) for name, own in columns.items()}

    def rule_out(self, options: Options) -> bool:
        return not may_pass(options, 1, self.constants(options, 1), {})[0]


def values_in(path: str) -> Values:
    """Hive escapes keys and values as a URL does. Of two keys with one name, the inner holds."""
    folders = os.path.normpath(path).split(os.sep)[:-1]
    pairs = (folder.split("=", 1) for folder in folders if folder.find("=") > 0)
    return {unquote(key): None if value in ("", _NULL) else unquote(value) for key, value in pairs}


def _kind(value: str | None) -> Kind:
    if value is None or value in MISSING_NUMBERS:
        return Kind.EMPTY
    if _NUMBER.fullmatch(value) or value in (*TRUE, *FALSE):
        return Kind.FOLDER_NUMBER
    return Kind.DATE if is_date(value) else Kind.FOLDER_NAME


def _repeated(value: str | None, rows: int) -> Column:
    import pyarrow as pa

    if value is None:
        return pa.nulls(rows, pa.string())
    if _WHOLE.fullmatch(value):
        return arrow_of(np.full(rows, int(value)))
    return pa.DictionaryArray.from_arrays(
        arrow_of(np.zeros(rows, np.int32)), arrow_of_texts([value])
    )
