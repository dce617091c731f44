"""Whole lines of JSON to columns. pyarrow reads those whose types are as in the first lines."""

import contextlib
import itertools
from collections import defaultdict
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
import pyarrow as pa
from pyarrow import json

from lmsstream.arrays import Ints
from lmsstream.errors import RowError
from lmsstream.sources.text import records
from lmsstream.sources.text.json_keys import JsonLayout, Path, is_remark, is_vector, object_in
from lmsstream.sources.text.parsing import OTHER_ENCODING, Parser
from lmsstream.table.chunks import ColumnChunk, kind_of_arrow
from lmsstream.table.columns import Kind
from lmsstream.table.spec import Spec
from lmsstream.table.spelling import Spelling

_INFERRED_ROWS, _INFERRED_BYTES = 1000, 1 << 17
_MOST_BRACKETS = 2000
_LISTS = pa.list_(pa.float64())


class JsonParser(Parser):
    delimiter = records.WHOLE_LINES
    every_row = False

    def __init__(self, layout: JsonLayout, spec: Spec, takes_every_number: bool) -> None:
        """Where the run `takes_every_number`, a key that the first lines lack is an error."""
        self._paths = {name: layout.paths[name] for name in spec.fetched if name in layout.paths}
        self._spellings = layout.spellings
        self._known = {path[0] for path in layout.paths.values()} if takes_every_number else None
        exact = {*spec.read_as_text, *spec.plan.read_by_digits}
        self._types = {name: _type(layout.types[name], name in exact) for name in self._paths}

    def notes_start(self, data: bytes) -> int | None:
        end = filled = records.filled_length(data, self.delimiter)
        while end and is_remark(
            data[(start := data.rfind(b"\n", 0, end - 1) + 1) : end].decode("latin-1")
        ):
            end = start
        return end if end < filled else None

    def parse(self, data: bytes, is_last: bool = False) -> Iterator[ColumnChunk]:
        starts, ends = records.row_spans(data, self.delimiter)
        is_plain = (np.frombuffer(data, np.uint8)[starts] == ord("{")).all() and len(starts)
        is_plain = is_plain and not _may_nest_deeply(data, starts, ends)
        if is_plain and not records.first_fault(data, self.delimiter):
            with contextlib.suppress(pa.ArrowException):
                if (chunk := self._read_typed(data, starts)) is not None:
                    yield chunk
                    return
        rows: list[list[Any]] = []
        try:
            for start, end in zip(starts.tolist(), ends.tolist(), strict=True):
                rows.append(self._row(data[start:end], len(rows)))
        except RowError:
            yield self._as_text(rows)
            raise
        yield self._as_text(rows)

    def _read_typed(self, data: bytes, starts: Ints) -> ColumnChunk | None:
        schema = pa.schema(_fields({self._paths[name]: own for name, own in self._types.items()}))
        others = "infer" if self._known else "ignore"
        cuts = [0]
        if self._known:
            # A key that is inferred has a cell in every row, and each row may bring new keys.
            crosses = np.diff(starts // _INFERRED_BYTES, prepend=0) > 0
            cuts = starts[crosses | (np.arange(len(starts)) % _INFERRED_ROWS == 0)].tolist()
        tables = []
        for start, end in itertools.pairwise([*cuts, len(data)]):
            table = json.read_json(
                pa.BufferReader(memoryview(data)[start:end]),
                json.ReadOptions(use_threads=False, block_size=end - start + 1),
                json.ParseOptions(explicit_schema=schema, unexpected_field_behavior=others),
            )
            new = (own for own in table.schema if self._known and own.name not in self._known)
            if any(kind_of_arrow(own.type) == Kind.NUMBER for own in new):
                return None
            tables.append((table.num_rows, self._needed(table)))
        if sum(count for count, _ in tables) != len(starts):
            return None
        columns = {
            name: pa.concat_arrays([piece for _, own in tables for piece in own[name].chunks])
            for name in self._paths
        }
        return ColumnChunk(columns, len(starts), self._spellings)

    def _needed(self, table: Any) -> dict[str, Any]:
        columns = {}
        for name, (key, *inner) in self._paths.items():
            column = table[key]
            for field in inner:
                column = column.flatten()[column.type.get_field_index(field)]
            column.validate(full=True)
            columns[name] = column
        return columns

    def _row(self, line: bytes, row: int) -> list[Any]:
        if records.first_fault(line, self.delimiter):
            raise RowError(row, None, records.TOO_LONG)
        try:
            found = object_in(line.rstrip(b"\x1a").decode())
        except ValueError as error:
            cause = OTHER_ENCODING if isinstance(error, UnicodeError) else str(error)
            raise RowError(row, None, cause) from None
        for key in found.keys() - self._known if self._known else ():
            if isinstance(found[key], int | float):
                advice = "Name the columns to read, with it or without, in `columns`."
                raise RowError(row, key, f"the first lines lack this key. {advice}")
        return [self._cell(found, name, row) for name in self._paths]

    def _cell(self, value: Any, name: str, row: int) -> Any:
        for key in self._paths[name]:
            if not isinstance(value, dict | None):
                raise RowError(row, name, f"{value!r:.40} stands where an object belongs.")
            value = None if value is None else value.get(key)
        if value is None or value != value:
            return None
        if self._types[name] == _LISTS:
            if not is_vector(value):
                raise RowError(row, name, f"{value!r:.40} is not a list of numbers.")
            return [None if own is None else float(str(own * 1)) for own in value]
        if isinstance(value, list | dict):
            raise RowError(row, name, f"{value!r:.40} is not a single value.")
        if isinstance(value, str):
            return value.encode(errors="replace").decode()
        return str(value).replace(".", self._spellings.get(name, Spelling()).decimal or ".")

    def _as_text(self, rows: list[list[Any]]) -> ColumnChunk:
        """Numbers go as text, in which their column may have words and other spellings too."""
        columns = {
            name: pa.array([row[j] for row in rows], _LISTS if own == _LISTS else pa.string())
            for j, (name, own) in enumerate(self._types.items())
        }
        return ColumnChunk(columns, len(rows), self._spellings)


def _may_nest_deeply(data: bytes, starts: Ints, ends: Ints) -> bool:
    """On such a line pyarrow 19 overflows its stack."""
    is_long = ends - starts > _MOST_BRACKETS
    spans = zip(starts[is_long].tolist(), ends[is_long].tolist(), strict=True)
    return any(data.count(b"[", *own) + data.count(b"{", *own) > _MOST_BRACKETS for own in spans)


def _type(seen: frozenset[type], is_exact: bool) -> Any:
    """Whole numbers are read as such only where they may need all their digits."""
    if seen == {int} and is_exact:
        return pa.int64()
    if seen and seen <= {int, float}:
        return pa.float64()
    others = {frozenset([bool]): pa.bool_(), frozenset([list]): _LISTS, frozenset(): pa.null()}
    return others.get(seen, pa.string())


def _fields(types: Mapping[Path, Any]) -> list[tuple[str, Any]]:
    within: dict[str, dict[Path, Any]] = defaultdict(dict)
    for (key, *inner), own in types.items():
        within[key][tuple(inner)] = own
    return [(key, own[()] if () in own else pa.struct(_fields(own))) for key, own in within.items()]
