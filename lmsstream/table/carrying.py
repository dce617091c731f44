"""A source's own columns, to be written beside what was computed from its rows."""

from typing import Any

import pyarrow as pa
from pyarrow import compute

from lmsstream.errors import RowError, UsageError
from lmsstream.table.chunks import Chunk, as_arrow, is_text
from lmsstream.table.columns import Kind, Kinds
from lmsstream.table.reading import CellReader
from lmsstream.table.spec import Spec
from lmsstream.table.spelling import MISSING_NUMBERS
from lmsstream.table.vectors import spread

_DIGITS = r"^[-+]?[0-9]+$"
_INTEGER = r"^(0|-?[1-9][0-9]{0,17}|-?[1-8][0-9]{18})$"  # which loses nothing as an int64
_OTHERWISE = "A .csv output takes any text."


class Carrier:
    """A typed column keeps its type. Text stays as it is written, unless it is plainly numbers.

    An output that `has_types` gets such numbers as numbers, and any gets those with a decimal
    comma. The first rows settle each column's type.
    """

    def __init__(self, spec: Spec, kinds: Kinds, has_types: bool) -> None:
        for name in spec.carried:
            if kinds[name] in (Kind.VECTOR, Kind.OTHER, Kind.COMPLEX):
                raise UsageError(f"`keep` takes plain columns, and {name!r} is: {kinds[name]}.")
        self._spec = spec
        self._kinds = kinds
        self._has_types = has_types
        self._types: dict[str, Any] = {}

    def __call__(self, chunk: Chunk) -> dict[str, Any]:
        chunk = spread(chunk, self._spec.vectors)
        return {name: self._column(chunk, name) for name in self._spec.carried}

    def _column(self, chunk: Chunk, name: str) -> Any:
        cells = as_arrow(chunk.columns[name])
        cells = cells.dictionary_decode() if pa.types.is_dictionary(cells.type) else cells
        is_written = chunk.from_text and is_text(cells.type)
        if name not in self._types:
            own = pa.string() if pa.types.is_null(cells.type) else cells.type
            self._types[name] = self._type_of(chunk, name, cells) if is_written else own
        wanted = self._types[name]
        if is_written and wanted == pa.float64():
            return pa.array(CellReader(chunk, self._spec).numbers(name), from_pandas=True)
        if is_written and wanted == pa.int64():
            cells = self._present(cells)
            is_odd = compute.invert(compute.match_substring_regex(cells, _INTEGER))
            if (row := compute.index(is_odd, True).as_py()) >= 0:
                cause = f"{cells[row].as_py()!r} is no plain integer, as the first rows' are."
                raise RowError(row, name, f"{cause} {_OTHERWISE}")
        return self._cast(cells, name, wanted) if self._has_types else cells

    def _type_of(self, chunk: Chunk, name: str, cells: Any) -> Any:
        spelling = chunk.spellings.get(name)
        if self._kinds[name] != Kind.NUMBER or not spelling or spelling.unit:
            return pa.string()
        present = self._present(cells)
        if not compute.all(compute.match_substring_regex(present, _DIGITS)).as_py():
            return pa.float64() if self._has_types or spelling.decimal == "," else pa.string()
        are_plain = compute.all(compute.match_substring_regex(present, _INTEGER)).as_py()
        return pa.int64() if self._has_types and are_plain else pa.string()

    def _present(self, cells: Any) -> Any:
        cells = compute.utf8_trim_whitespace(cells)
        gaps = pa.array([*MISSING_NUMBERS, ""], cells.type)
        return compute.if_else(compute.is_in(cells, gaps), None, cells)

    def _cast(self, cells: Any, name: str, wanted: Any) -> Any:
        try:
            return cells.cast(wanted)
        except pa.ArrowException:
            cause = f"its type is {cells.type} here, and {wanted} in the first rows. {_OTHERWISE}"
            raise RowError(0, name, cause) from None
