"""A run's tree, saved beside its output, from which the same command carries on."""

import contextlib
import hashlib
import json
import logging
import os
from typing import Any

from lmsstream.coreset.file import pack, read_npz, unpack, write_npz
from lmsstream.coreset.recipe import Recipe
from lmsstream.coreset.summary import Summary
from lmsstream.coreset.tree import Tree
from lmsstream.errors import DataError
from lmsstream.files import PathLike, sweep
from lmsstream.version import __version__

_log = logging.getLogger("lmsstream")


class Checkpoint:
    def __init__(self, out: PathLike, recipe: Recipe, facts: Any) -> None:
        """`facts` is whatever else must be the same for the saved tree to be this run's."""
        self.path, self._recipe = f"{os.fspath(out)}.checkpoint", recipe
        described = json.dumps([__version__, repr(recipe), recipe.leaf_rows, facts])
        self._fingerprint = hashlib.sha256(described.encode()).hexdigest()

    def load(self) -> Tree[Summary]:
        """The saved tree, or an empty one if there is none that may be trusted."""
        if not os.path.exists(self.path):
            return Tree()
        try:
            with read_npz(self.path) as (meta, arrays):
                if meta["fingerprint"] != self._fingerprint:
                    raise DataError(f"{self.path} is from other data, options or version.")
                nodes = tuple(
                    unpack(
                        node,
                        {
                            key.partition("/")[2]: value
                            for key, value in arrays.items()
                            if key.startswith(f"{k}/")
                        },
                        self._recipe,
                    )
                    for k, node in enumerate(meta["nodes"])
                )
                tree = Tree(int(meta["leaves"]), nodes)
        except DataError as error:
            _log.warning("%s Starting afresh.", error)
            return Tree()
        _log.warning("Resuming from %s, after %s rows.", self.path, f"{tree.n_read:,}")
        return tree

    def save(self, tree: Tree[Summary]) -> None:
        packed = [pack(node) for node in tree.nodes]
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
