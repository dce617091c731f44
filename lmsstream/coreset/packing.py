"""A node as plain arrays and JSON in an `.npz`, which coresets and checkpoints share."""

import contextlib
import json
import os
import re
import zipfile
import zlib
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from lmsstream.coreset.node import Node
from lmsstream.coreset.parts import METHODS, Arrays
from lmsstream.errors import MALFORMED, DataError, require
from lmsstream.files import PathLike, is_our_archive, replacing, require_local
from lmsstream.table.columns import texts
from lmsstream.table.dropped import Dropped
from lmsstream.table.labels import in_order
from lmsstream.table.marks import Extent
from lmsstream.table.spec import Spec


def public_arrays(node: Node) -> Arrays:
    """Give the arrays that any reader of the file sees."""
    parts = node.parts
    sizes = np.diff(parts.edges)
    arrays: Arrays = {"rows": parts.rows, "weights": parts.weights, "index": parts.index}
    arrays["columns"] = np.array(node.columns, str)
    if node.spec.by:
        arrays["group"] = np.repeat(np.array([key.group for key in parts], str), sizes)
    if node.spec.folds or node.spec.fold_by:
        numbers = _fold_numbers(in_order(key.fold for key in parts))
        arrays["fold"] = np.repeat(np.array([numbers[key.fold] for key in parts], np.int64), sizes)
    return arrays


def _fold_numbers(labels: Sequence[str]) -> dict[str, int]:
    """Folds that are named by whole numbers keep them; others are counted in order."""
    whole = all(re.fullmatch("0|[1-9][0-9]{0,17}", label) for label in labels)
    return {label: int(label) if whole else place for place, label in enumerate(labels)}


def pack(node: Node) -> tuple[dict[str, Any], Arrays]:
    """Give JSON and arrays that, with the specification, restore the node bit for bit."""
    entries, arrays = node.parts.pack()
    meta = {
        "method": node.parts.method,
        "n_rows": node.parts.n_rows,
        "n_read": node.n_read,
        **node.dropped.to_json(),
        "weighted": node.weighted,
        "levels": node.levels,
        "parts": entries,
        "extents": {name: extent.to_json() for name, extent in node.extents.items()},
        "float32": sorted(node.float32),
    }
    return meta, public_arrays(node) | arrays


def unpack(meta: Mapping[str, Any], arrays: Arrays, spec: Spec) -> Node:
    require(meta["method"] in METHODS, "its method is unknown")
    return Node(
        spec,
        METHODS[meta["method"]].unpack(meta["parts"], arrays),
        int(meta["n_read"]),
        {name: texts(found) for name, found in meta["levels"].items()},
        Dropped.from_json(meta),
        bool(meta["weighted"]),
        {name: Extent.from_json(*entry) for name, entry in meta.get("extents", {}).items()},
        frozenset(texts(meta.get("float32", []))),
    )


def write_npz(path: PathLike, meta: Mapping[str, Any], arrays: Arrays) -> None:
    text = json.dumps(meta, separators=(",", ":"), default=dict)
    with replacing(path) as file:
        np.savez(file, meta=np.array(text), **arrays)


@contextlib.contextmanager
def read_npz(path: PathLike, only_meta: bool = False) -> Iterator[tuple[dict[str, Any], Arrays]]:
    """Whatever goes wrong in making sense of the contents is reported as damage."""
    require_local(path)
    try:
        with open(os.path.expanduser(path), "rb") as file:
            if file.read(2) != b"PK":
                raise DataError(f"{path} is not a coreset. Make one with lmsstream compress.")
            file.seek(0)
            with np.load(file, allow_pickle=False) as archive:
                arrays = {"meta": archive["meta"]} if only_meta else dict(archive)
        yield json.loads(str(arrays.pop("meta"))), arrays
    except DataError:
        raise
    except OSError as error:
        raise DataError(f"Cannot read {path}: {error.strerror or error}.") from error
    except (*MALFORMED, EOFError, MemoryError, zipfile.BadZipFile, zlib.error) as error:
        cause = f"it lacks {error}" if isinstance(error, KeyError) else str(error)
        raise DataError(f"{path} is damaged or is not a coreset: {cause.rstrip('.')}.") from error


def looks_like_coreset(path: PathLike) -> bool:
    """Its name is enough, so that a damaged one is reported as such."""
    return os.path.isfile(path) and (os.fspath(path).endswith(".npz") or is_our_archive(path))
