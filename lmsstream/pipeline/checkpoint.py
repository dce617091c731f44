"""A run's tree, saved beside its output, from which the same command carries on."""

import contextlib
import dataclasses
import hashlib
import json
import logging
import os
from typing import Any

from lmsstream.coreset.packing import (
    Arrays,
    pack,
    read_npz,
    trace_from,
    unpack,
    write_npz,
)
from lmsstream.coreset.recipe import Recipe
from lmsstream.coreset.summary import Summary
from lmsstream.coreset.tree import Tree
from lmsstream.errors import DataError
from lmsstream.files import PathLike, is_our_archive, sweep
from lmsstream.table.marks import only_settles_a_mark
from lmsstream.version import __version__

_log = logging.getLogger("lmsstream")


def path_beside(out: PathLike) -> str | None:
    """None where a file of the user's has that name."""
    path = f"{os.path.expanduser(out)}.checkpoint"
    if os.path.lexists(path) and not is_our_archive(path):
        _log.warning("%s is not a checkpoint. It is left alone, and this run saves none.", path)
        return None
    return path


class Checkpoint:
    def __init__(self, path: str, recipe: Recipe, facts: Any) -> None:
        """`facts` is whatever else must be the same for the saved tree to be this run's."""
        self.path, self._recipe = path, recipe
        # Settling a gap mark as data changes no row, so the run need not start again for it.
        kept = [token for token in recipe.schema.keep_values if not only_settles_a_mark(token)]
        described = json.dumps(
            [
                __version__,
                repr(recipe.with_schema(keep_values=tuple(kept))),
                recipe.leaf_rows,
                facts,
            ]
        )
        self._fingerprint = hashlib.sha256(described.encode()).hexdigest()

    def load(self) -> Tree[Summary]:
        """The saved tree, or an empty one if there is none that may be trusted."""
        if not os.path.exists(self.path):
            return Tree()
        try:
            with read_npz(self.path) as (meta, arrays):
                if meta["fingerprint"] != self._fingerprint:
                    raise DataError(f"{self.path} is from other data, options or version.")
                nodes = tuple(self._node(k, node, arrays) for k, node in enumerate(meta["nodes"]))
                tree = Tree(int(meta["leaves"]), nodes)
        except DataError as error:
            _log.warning("%s Starting afresh.", error)
            return Tree()
        _log.warning("Resuming from %s, after %s rows.", self.path, f"{tree.n_read:,}")
        return tree

    def _node(self, number: int, meta: dict[str, Any], arrays: Arrays) -> Summary:
        prefix = f"{number}/"
        own = {
            key.removeprefix(prefix): array
            for key, array in arrays.items()
            if key.startswith(prefix)
        }
        recipe = self._recipe.for_width(self._recipe.width(meta["levels"]))
        traces = {int(source): trace_from(trace) for source, trace in meta["traces"].items()}
        fractions = {
            int(source): {tuple(key): text for key, text in items}
            for source, items in meta["fractions"].items()
        }
        return dataclasses.replace(unpack(meta, own, recipe), traces=traces, fractions=fractions)

    def save(self, tree: Tree[Summary]) -> None:
        packed = [pack(node) for node in tree.nodes]
        for node, (entry, _) in zip(tree.nodes, packed, strict=True):
            entry["traces"] = {k: dataclasses.asdict(trace) for k, trace in node.traces.items()}
            entry["fractions"] = {k: list(own.items()) for k, own in node.fractions.items()}
        meta = {
            "fingerprint": self._fingerprint,
            "leaves": tree.leaves,
            "nodes": [node for node, _ in packed],
        }
        write_npz(
            self.path,
            meta,
            {
                f"{k}/{key}": value
                for k, (_, arrays) in enumerate(packed)
                for key, value in arrays.items()
            },
        )

    def remove(self) -> None:
        with contextlib.suppress(FileNotFoundError):
            os.remove(self.path)
        sweep(self.path)
