"""The effects in a coreset's file. docs/file-format.md describes the arrays."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from lmsstream.coreset.absorbed import BY_COLUMN, Absorbed, Effects
from lmsstream.coreset.node import Node
from lmsstream.coreset.parts import Arrays
from lmsstream.errors import require
from lmsstream.table.chunks import letters_of, texts_between
from lmsstream.table.rosters import Roster

_NAMES = {name: f"effect_{name}" for name in BY_COLUMN} | {"values": "effects"}


def pack_effects(effects: Effects) -> tuple[dict[str, Any], Arrays]:
    import pyarrow as pa

    absorbed = effects.absorbed
    letters, edges = letters_of(pa.concat_arrays([own.names for own in absorbed.rosters.values()]))
    arrays = {stored: getattr(effects, name) for name, stored in _NAMES.items()}
    arrays |= {"level_letters": letters, "level_edges": edges}
    arrays |= {"level_is_kept": absorbed.is_kept, "level_ties": absorbed.ties}
    return absorbed.to_json() | {"n_listed": list(map(len, absorbed.rosters.values()))}, arrays


def unpack_effects(meta: Mapping[str, Any], arrays: Arrays, node: Node) -> Effects:
    names = texts_between(arrays["level_letters"], arrays["level_edges"])
    rosters, start = {}, 0
    for factor, count in zip(node.spec.absorb, meta["n_listed"], strict=True):
        columns = len(node.spec.expressions.factors(factor))
        rosters[factor], order = Roster.of_names(names[start : start + count], columns)
        require(np.array_equal(order, np.arange(count)), "its levels are out of order")
        start += count
    is_kept, ties = arrays["level_is_kept"], arrays["level_ties"]
    require((is_kept.dtype, ties.dtype) == (bool, np.int64), "an array has the wrong type")
    absorbed = Absorbed.from_json(meta, rosters, is_kept, ties)
    own = {name: arrays[stored] for name, stored in _NAMES.items()}
    for name, array in own.items():
        shape = (start, len(node.columns))[name != "values" :]
        kind = bool if name == "is_explained" else np.float64
        require(array.shape == shape and array.dtype == kind, "its effects are not of its columns")
    return Effects(absorbed, node.columns, **own)
