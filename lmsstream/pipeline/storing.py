"""Any reducer's node as JSON and arrays, for a checkpoint.

A node is made of `Frozen` dataclasses, tuples, mappings, arrays and plain values. What
lasts only as long as a run, its specification and its room, comes from the reducer's empty node.
"""

import dataclasses
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from lmsstream.coreset.node import Node
from lmsstream.coreset.packing import pack, unpack
from lmsstream.coreset.parts import Arrays
from lmsstream.frozen import Frozen
from lmsstream.table.chunks import letters_of, texts_between
from lmsstream.table.identity import Trace


def stored(value: Any, arrays: Arrays) -> Any:
    """Give the JSON. The value's arrays are added to the others, under numbers."""
    if isinstance(value, np.ndarray):
        arrays[name := str(len(arrays))] = value
        return {"array": name}
    if isinstance(value, Node):
        meta, own = pack(value)
        meta["traces"] = {k: dataclasses.asdict(trace) for k, trace in value.traces.items()}
        return {"node": meta, "beside": stored((own, value.fractions), arrays)}
    if isinstance(value, Frozen) and dataclasses.is_dataclass(value):
        names = (own.name for own in dataclasses.fields(value) if own.name != "room")
        fields = {name: stored(getattr(value, name), arrays) for name in names}
        return {"class": type(value).__name__, "fields": fields}
    if isinstance(value, Mapping):
        return {"items": [stored(item, arrays) for item in value.items()]}
    if isinstance(value, tuple):
        return [stored(own, arrays) for own in value]
    if hasattr(value, "buffers"):  # Arrow's text
        return {"texts": stored(letters_of(value), arrays)}
    return value.item() if isinstance(value, np.generic) else value


def restored(entry: Any, arrays: Arrays, empty: Any = None) -> Any:
    match entry:
        case {"array": name}:
            return arrays[name]
        case {"node": meta, "beside": beside}:
            own, fractions = restored(beside, arrays)
            return dataclasses.replace(_node(meta, own, empty), fractions=fractions)
        case {"class": name, "fields": fields}:
            kind = {own.__name__: own for own in _descendants(Frozen)}[name]
            values = {k: restored(own, arrays, _member(empty, k)) for k, own in fields.items()}
            has_room = any(own.name == "room" for own in dataclasses.fields(kind))
            return kind(**values, **({"room": empty.room} if has_room else {}))
        case {"items": items}:
            return dict(restored(items, arrays))
        case {"texts": pieces}:
            return texts_between(*restored(pieces, arrays))
        case list():
            return tuple(restored(own, arrays, empty) for own in entry)
    return entry


def _member(empty: Any, name: str) -> Any:
    """A timeline's steps take after the timeline, which has none while it is empty."""
    member = getattr(empty, name, None)
    return member if dataclasses.is_dataclass(member) else empty


def _descendants(kind: type[Any]) -> Iterator[type[Any]]:
    for own in kind.__subclasses__():
        yield own
        yield from _descendants(own)


def _node(meta: Mapping[str, Any], arrays: Arrays, empty: Node) -> Node:
    traces = {int(source): Trace.from_json(trace) for source, trace in meta["traces"].items()}
    node = unpack(meta, arrays, empty.spec)
    return dataclasses.replace(node, traces=traces, room=empty.room)
