"""The columns of JSON Lines, judged on its first lines."""

import contextlib
import itertools
import json
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from lmsstream.errors import DataError
from lmsstream.sources.text.dialect import COMMENT
from lmsstream.table.chunks import SAMPLE_ROWS
from lmsstream.table.columns import (
    Kind,
    Kinds,
    Vectors,
    check_count,
    own_names,
    with_saved_index,
)
from lmsstream.table.options import Options
from lmsstream.table.spelling import Spelling, judge_columns
from lmsstream.table.vectors import with_elements

Path = tuple[str, ...]  # of keys, from a line's object inwards
_DEEPEST = 8
_JUDGED_LINES = 20
_START = re.compile(r"""\{\s*(\}$|["']?\w*["']?\s*:|"(?:[^"\\]|\\.)*"\s*:)""")  # not `{A1},5,{B1}`


@dataclass(frozen=True)
class JsonLayout:
    paths: Mapping[str, Path]
    types: Mapping[str, frozenset[type]]  # of each column's values, but for null
    kinds: Kinds
    spellings: Mapping[str, Spelling]
    vectors: Vectors
    skipped_lines: int


def is_remark(line: str) -> bool:
    return not line.strip(" \t\r\n\x1a") or line.startswith("```") or bool(COMMENT.match(line))


def is_json_lines(lines: list[str]) -> bool:
    """A table of text may have a line of JSON as its title, or JSON in its first column."""
    first = [line.strip() for line in lines[: 50 * _JUDGED_LINES] if not is_remark(line)]
    first = first[:_JUDGED_LINES]
    starts = [line for line in first if _START.match(line)]
    return 2 * len(starts) > len(first) and any(line.rstrip(",").endswith("}") for line in starts)


def object_in(line: str | bytes) -> dict[str, Any]:
    """Raises `ValueError` with the cause."""
    try:
        found = json.loads(line, object_pairs_hook=_without_repeats)
    except json.JSONDecodeError as error:
        said = error.msg.removesuffix(" at")
        raise ValueError(
            f"it is not one JSON object: {said}, at character {error.pos + 1}."
        ) from None
    except RecursionError:
        raise ValueError("it is nested too deeply.") from None
    if not isinstance(found, dict):
        raise ValueError("it is JSON, but no object.")
    return found


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    found = dict(pairs)
    if len(found) < len(pairs):
        keys = [key for key, _ in pairs]
        repeated = next(
            key for key, other in zip(keys, [*found, None], strict=False) if key != other
        )
        raise ValueError(f"it has the key {repeated!r} twice.")
    return found


def find_keys(lines: list[str], options: Options, is_whole: bool = False) -> JsonLayout:
    """A line that is damaged is left for the pass to report, after the rows before it."""
    skipped = next(
        k for k, own in enumerate(lines) if k >= options.skip_rows and not is_remark(own)
    )
    values: dict[Path, list[Any]] = defaultdict(list)
    first_fault = ""
    for number, line in enumerate(lines[skipped:], skipped + 1):
        try:
            for path, value in _leaves(object_in(line), ()):
                values[path] += [] if value is None else [value]
        except ValueError as error:
            first_fault = first_fault or f"line {number}: {error}"
    if not values:
        raise DataError(first_fault or "its objects have no keys.")
    if (
        is_whole
        and all(map(is_remark, lines[skipped + 1 :]))
        and _is_document(object_in(lines[skipped]))
    ):
        raise DataError(
            "it is one JSON document, where JSON Lines has an object on each line. Write such "
            "lines, as jq -c '.rows[]' does, or load its table in Python and pass that."
        )
    check_count(len(values))
    joined: dict[str, Path] = {}
    for path in sorted(values, key=len):  # a key with a point in it comes before a nested one
        joined.setdefault(".".join(path).encode(errors="replace").decode() or "(unnamed)", path)
    names = own_names(list(joined), len(joined), options.names)
    paths = dict(zip(names, joined.values(), strict=True))
    return _judged({name: values[path] for name, path in paths.items()}, paths, skipped, options)


def _is_document(only: dict[str, Any]) -> bool:
    """A file's only line holds a table if it has a list of objects or lists, or no single value."""
    values = only.values()
    has_rows = any(
        isinstance(own, list) and own and isinstance(own[0], dict | list) for own in values
    )
    return has_rows or all(isinstance(own, dict | list) for own in values)


def lines_with_keys(block: bytes, names: Iterable[str]) -> list[str]:
    """Give a few of the lines that have each of these columns."""
    lines: list[bytes] = []
    for name in sorted(names):
        keys = {name, name.rpartition(".")[2]}
        spelt = {
            json.dumps(key, ensure_ascii=own).encode() for key in keys for own in (True, False)
        }
        if any(own in block for own in spelt):
            likely = (line for line in block.split(b"\n") if any(own in line for own in spelt))
            lines += itertools.islice((own for own in likely if _has(own, name)), _JUDGED_LINES)
    return [line.decode(errors="replace") for line in lines]


def _has(line: bytes, name: str) -> bool:
    with contextlib.suppress(ValueError):
        return any(".".join(path) == name for path, _ in _leaves(object_in(line), ()))
    return False


def _leaves(found: dict[str, Any], above: Path) -> Iterator[tuple[Path, Any]]:
    for key, value in found.items():
        yield (*above, key), value
        if isinstance(value, dict) and len(above) < _DEEPEST:
            yield from _leaves(value, (*above, key))


def _judged(
    values: Mapping[str, list[Any]], paths: Mapping[str, Path], skipped: int, options: Options
) -> JsonLayout:
    types = {name: frozenset(map(type, own)) for name, own in values.items()}
    kinds = {name: _kind(own) for name, own in values.items()}
    texts = {
        name: [own for own in values[name][:SAMPLE_ROWS] if isinstance(own, str)]
        + ["1"] * sum(not isinstance(own, str) for own in values[name][:SAMPLE_ROWS])
        for name in values
        if kinds[name] == Kind.TEXT
    }
    judged, spellings = judge_columns(texts, options.spec.na_values, options.decimal)
    for name, kind in judged.items():
        has_numbers = not types[name].isdisjoint((int, float))
        is_stray = len(set(texts[name])) <= 4  # words that mark gaps, which will be errors
        kinds[name] = Kind.NUMBER if has_numbers and is_stray else kind
    inner = (name for name, path in paths.items() if len(path) > 1)
    kinds |= {name: Kind.NESTED for name in inner if kinds[name] in (Kind.NUMBER, Kind.EMPTY)}
    lengths = {name: _length(values[name]) for name in kinds if kinds[name] == Kind.VECTOR}
    found, vectors = with_elements(with_saved_index(kinds), lengths)
    return JsonLayout(paths, types, found, spellings, vectors, skipped)


def _kind(values: list[Any]) -> Kind:
    """A few lists or objects among single values are strays, and will be errors."""
    if 2 * sum(isinstance(own, list | dict) for own in values) > len(values):
        return Kind.VECTOR if all(map(is_vector, values)) else Kind.OTHER
    has_text = any(isinstance(own, str) for own in values)
    return Kind.TEXT if has_text else Kind.NUMBER if values else Kind.EMPTY


def is_vector(value: Any) -> bool:
    return isinstance(value, list) and set(map(type, value)) <= {int, float, bool, type(None)}


def _length(lists: list[list[Any]]) -> int:
    lengths = set(map(len, lists[:SAMPLE_ROWS])) - {0}
    return lengths.pop() if len(lengths) == 1 else 0
