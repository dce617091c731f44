"""A source's own columns, to be written beside what was computed from its rows."""

from typing import Any

import pyarrow as pa
from pyarrow import compute, types

from lmsstream.errors import RowError, UsageError
from lmsstream.table.chunks import Chunk, as_arrow, is_text
from lmsstream.table.columns import Kind, Kinds
from lmsstream.table.spec import Spec
from lmsstream.table.spelling import MISSING_NUMBERS
from lmsstream.table.vectors import spread

# Cells that lose nothing as numbers. `007` and `92343E102` are codes, and so is a long integer.
_INTEGER = r"^(0|-?[1-9][0-9]{0,17}|-?[1-8][0-9]{18})$"
_WHOLE = r"(0|[1-9][0-9]{0,14})([eE][-+][0-9]+)?"
_FRACTION = r"((0|[1-9][0-9]*)M[0-9]*|M[0-9]+)([eE][-+]?[0-9]+)?"  # with the decimal mark for M
_FLOAT = rf"^-?({_WHOLE}|{_FRACTION}|(?i:inf))$"
_OTHERWISE = "A .csv output takes any text."


class Carrier:
    """A typed column keeps its type. Text stays as it is written, unless it is plainly numbers.

    An output that `has_types` gets those as numbers, of the type that the first rows settle. CSV
    gets them with a point for a decimal comma.
    """

    def __init__(self, spec: Spec, kinds: Kinds, has_types: bool) -> None:
        for name in spec.carried:
            if kinds[name] in (Kind.VECTOR, Kind.OTHER, Kind.COMPLEX):
                raise _refusal(name, kinds[name])
        self._spec = spec
        self._kinds = kinds
        self._has_types = has_types
        self._types: dict[str, Any] = {}

    def __call__(self, chunk: Chunk) -> dict[str, Any]:
        chunk = spread(chunk, self._spec.vectors)
        return {name: self._column(chunk, name) for name in self._spec.carried}

    def _column(self, chunk: Chunk, name: str) -> Any:
        cells = self._plain(chunk.columns[name], name)
        if chunk.from_text and is_text(cells.type):
            cells = self._from_text(chunk, name, cells)
        if not self._has_types:
            return _for_csv(cells)
        wanted = self._types.setdefault(
            name, pa.string() if types.is_null(cells.type) else cells.type
        )
        try:
            return cells.cast(wanted)
        except pa.ArrowException:
            cause = f"its type is {cells.type} here, and {wanted} in the first rows. {_OTHERWISE}"
            raise RowError(0, name, cause) from None

    def _plain(self, column: Any, name: str) -> Any:
        """Give one array of single values that mean what they show."""
        cells = as_arrow(column)
        cells = cells.dictionary_decode() if types.is_dictionary(cells.type) else cells
        if self._kinds[name] == Kind.CODES and not is_text(cells.type):
            raise _refusal(name, "codes of periods or categories")
        inner = getattr(cells.type, "storage_type", cells.type)  # as a category's values may be
        if types.is_nested(inner) or types.is_interval(inner):
            raise _refusal(name, inner)
        is_uuid = getattr(getattr(column, "type", None), "extension_name", "") == "arrow.uuid"
        return pa.ExtensionArray.from_storage(column.type, cells) if is_uuid else cells

    def _from_text(self, chunk: Chunk, name: str, cells: Any) -> Any:
        spelling = chunk.spellings.get(name)
        if self._kinds[name] != Kind.NUMBER or not spelling:
            return cells
        mark = "," if spelling.decimal == "," else r"\."
        patterns = {pa.int64(): _INTEGER, pa.float64(): _FLOAT.replace("M", mark)}
        if not self._has_types:
            is_number = compute.match_substring_regex(cells, patterns[pa.float64()])
            return compute.if_else(is_number, compute.replace_substring(cells, ",", "."), cells)
        present = compute.utf8_trim_whitespace(cells)
        is_gap = compute.is_in(present, pa.array([*MISSING_NUMBERS, ""], cells.type))
        present = compute.if_else(is_gap, None, present)

        def first_misfit(kind: Any) -> int:
            return compute.index(
                compute.match_substring_regex(present, patterns[kind]), False
            ).as_py()

        if name not in self._types:
            self._types[name] = next(
                (own for own in patterns if first_misfit(own) < 0), pa.string()
            )
        if (wanted := self._types[name]) not in patterns:
            return cells
        if (row := first_misfit(wanted)) >= 0:
            cause = f"{cells[row].as_py()!r} is no plain {wanted}, as the first rows' are."
            raise RowError(row, name, f"{cause} {_OTHERWISE}")
        return compute.replace_substring(present, ",", ".").cast(wanted)


def _for_csv(cells: Any) -> Any:
    """Arrow would write a duration without its unit, and no bytes but UTF-8."""
    if types.is_duration(cells.type):
        return compute.binary_join_element_wise(cells.cast("string"), cells.type.unit, " ")
    if "binary" in str(cells.type) or isinstance(cells, pa.ExtensionArray):
        values = (own.hex() if isinstance(own, bytes) else own for own in cells.to_pylist())
        return pa.array([None if own is None else str(own) for own in values], pa.string())
    return cells


def _refusal(name: str, kind: object) -> UsageError:
    return UsageError(f"`keep` takes plain columns, and {name!r} holds: {kind}. Store it as text.")
