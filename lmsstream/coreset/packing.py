"""A node as plain arrays and JSON in an `.npz`, which coresets and checkpoints share."""

import contextlib
import json
import os
import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from lmsstream.coreset.incomplete import Incomplete
from lmsstream.coreset.node import Node
from lmsstream.coreset.parts import METHODS, Arrays, Parts
from lmsstream.coreset.stretch import Stretch
from lmsstream.errors import DataError, require
from lmsstream.files import PathLike, replacing, reporting_damage, require_local
from lmsstream.table.columns import texts
from lmsstream.table.dropped import Dropped
from lmsstream.table.labels import in_order
from lmsstream.table.marks import Extent
from lmsstream.table.spec import Spec

_INCOMPLETE = "incomplete_"  # before the names of those rows' arrays


def public_arrays(node: Node) -> Arrays:
    """Give the arrays that any reader of the file sees."""
    parts = node.parts
    sizes = np.diff(parts.edges)
    arrays = _row_arrays(parts)
    arrays["columns"] = np.array(node.columns, str)
    if node.spec.by:
        arrays["group"] = np.repeat(np.array([key.group for key in parts], str), sizes)
    if node.spec.folds or node.spec.fold_by:
        numbers = _fold_numbers(in_order(key.fold for key in parts))
        arrays["fold"] = np.repeat(np.array([numbers[key.fold] for key in parts], np.int64), sizes)
    return arrays


def incomplete_rows(node: Node) -> Arrays:
    parts = node.incomplete and node.incomplete.parts
    return {_INCOMPLETE + name: own for name, own in _row_arrays(parts).items()} if parts else {}


def _row_arrays(parts: Parts) -> Arrays:
    return {"rows": parts.rows, "weights": parts.weights, "index": parts.index}


def _fold_numbers(labels: Sequence[str]) -> dict[str, int]:
    """Folds that are named by whole numbers keep them; others are counted in order."""
    whole = all(re.fullmatch("0|[1-9][0-9]{0,17}", label) for label in labels)
    return {label: int(label) if whole else place for place, label in enumerate(labels)}


def pack(node: Node) -> tuple[dict[str, Any], Arrays]:
    """Give JSON and arrays that, with the specification, restore the node bit for bit."""
    meta, arrays = _pack_rows(node)
    meta |= {"n_rows": node.parts.n_rows, "n_read": node.n_read, **node.dropped.to_json()}
    meta["float32"] = sorted(node.float32)
    if node.has_wider_extents:
        meta["has_wider_extents"] = True
    if node.stretch:
        meta["stretch"] = vars(node.stretch)
    if node.incomplete and node.dropped.incomplete:
        meta["incomplete"], own = _pack_rows(node.incomplete)
        meta["incomplete"]["met"] = sorted(node.incomplete.met)
        own |= _row_arrays(node.incomplete.parts)
        arrays |= {_INCOMPLETE + name: array for name, array in own.items()}
    return meta, public_arrays(node) | arrays


def _pack_rows(kept: Node | Incomplete) -> tuple[dict[str, Any], Arrays]:
    entries, arrays = kept.parts.pack()
    meta = {
        "method": kept.parts.method,
        "weighted": kept.weighted,
        "levels": kept.levels,
        "parts": entries,
        "extents": {name: extent.to_json() for name, extent in kept.extents.items()},
    }
    return meta, arrays


def unpack(meta: Mapping[str, Any], arrays: Arrays, spec: Spec) -> Node:
    dropped = Dropped.from_json(meta)
    incomplete = None if dropped.incomplete else Incomplete()
    if "incomplete" in meta:
        own = meta["incomplete"]
        met = frozenset((texts(gaps), str(name), str(level)) for gaps, name, level in own["met"])
        incomplete = Incomplete(**_unpack_rows(own, incomplete_arrays(arrays)), met=met)
    return Node(
        spec,
        **_unpack_rows(meta, arrays),
        n_read=int(meta["n_read"]),
        dropped=dropped,
        float32=frozenset(texts(meta.get("float32", []))),
        incomplete=incomplete,
        has_wider_extents=bool(meta.get("has_wider_extents")),
        stretch=Stretch.from_json(meta["stretch"]) if "stretch" in meta else None,
    )


def incomplete_arrays(arrays: Arrays) -> Arrays:
    own = (name for name in arrays if name.startswith(_INCOMPLETE))
    return {name.removeprefix(_INCOMPLETE): arrays[name] for name in own}


def _unpack_rows(meta: Mapping[str, Any], arrays: Arrays) -> dict[str, Any]:
    require(meta["method"] in METHODS, "its method is unknown")
    return {
        "parts": METHODS[meta["method"]].unpack(meta["parts"], arrays),
        "levels": {name: texts(found) for name, found in meta["levels"].items()},
        "weighted": bool(meta["weighted"]),
        "extents": {name: Extent.from_json(*own) for name, own in meta.get("extents", {}).items()},
    }


def write_npz(path: PathLike, meta: Mapping[str, Any], arrays: Arrays) -> None:
    text = json.dumps(meta, separators=(",", ":"), default=dict)
    with replacing(path) as file:
        np.savez(file, meta=np.array(text), **arrays)


@contextlib.contextmanager
def read_npz(path: PathLike, only_meta: bool = False) -> Iterator[tuple[dict[str, Any], Arrays]]:
    require_local(path)
    with reporting_damage(path, "a coreset"):
        with open(os.path.expanduser(path), "rb") as file:
            if file.read(2) != b"PK":
                raise DataError(f"{path} is not a coreset. Make one with lmsstream compress.")
            file.seek(0)
            with np.load(file, allow_pickle=False) as archive:
                arrays = {"meta": archive["meta"]} if only_meta else dict(archive)
        yield json.loads(str(arrays.pop("meta"))), arrays
