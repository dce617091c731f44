"""A pass's tree, saved beside its output, from which the same command carries on."""

import contextlib
import dataclasses
import logging
import os
from typing import Any

from lmsstream.coreset.compressor import Compressor
from lmsstream.coreset.node import Node
from lmsstream.coreset.packing import pack, read_npz, unpack, write_npz
from lmsstream.coreset.parts import Arrays
from lmsstream.coreset.tree import Tree
from lmsstream.errors import DataError
from lmsstream.files import PathLike, is_our_archive, sweep
from lmsstream.pipeline.inputs import Inputs
from lmsstream.pipeline.keeping import Saver
from lmsstream.table.identity import Trace, digest_of
from lmsstream.table.marks import only_settles_a_mark
from lmsstream.table.options import Options
from lmsstream.version import __version__

_log = logging.getLogger("lmsstream")


class Checkpoint(Saver):
    def __init__(
        self, interval: float, compressor: Compressor, out: PathLike, inputs: Inputs, read: Options
    ) -> None:
        super().__init__(interval)
        self._empty = compressor.empty
        self._path = f"{os.path.expanduser(out)}.checkpoint"
        # Settling a gap mark as data changes no row, so the pass need not start again for it.
        kept = [token for token in inputs.spec.keep_values if not only_settles_a_mark(token)]
        spec = dataclasses.replace(inputs.spec, keep_values=tuple(kept))
        keys = [source.identity.key for source in inputs.sources]
        facts = dataclasses.replace(read, spec=spec), compressor.leaf_rows, keys, inputs.stamps
        self._fingerprint = digest_of(__version__, facts)
        self._is_ours = not os.path.lexists(self._path) or is_our_archive(self._path)
        if not self._is_ours:
            notice = "%s is not a checkpoint. It is left alone, and this run saves none."
            _log.warning(notice, self._path)
        elif os.path.exists(self._path):
            self._resume()
        self._saved_leaves = self.tree.leaves

    def _resume(self) -> None:
        try:
            with read_npz(self._path) as (meta, arrays):
                if meta["fingerprint"] != self._fingerprint:
                    raise DataError(f"{self._path} is from other data, options or version.")
                nodes = [self._node(own, arrays, f"{k}/") for k, own in enumerate(meta["nodes"])]
                self.tree = Tree(int(meta["leaves"]), tuple(nodes))
        except DataError as error:
            _log.warning("%s Starting afresh.", error)
        else:
            _log.warning("Resuming from %s, after %s rows.", self._path, f"{self.tree.n_read:,}")

    def _node(self, meta: dict[str, Any], arrays: Arrays, prefix: str) -> Node:
        own = {key.removeprefix(prefix): arrays[key] for key in arrays if key.startswith(prefix)}
        traces = {int(source): Trace.from_json(trace) for source, trace in meta["traces"].items()}
        fractions = {
            int(source): {tuple(key): text for key, text in items}
            for source, items in meta["fractions"].items()
        }
        node = unpack(meta, own, self._empty.spec)
        return dataclasses.replace(node, traces=traces, fractions=fractions, room=self._empty.room)

    def save(self) -> None:
        if not self._is_ours or self.tree.leaves == self._saved_leaves:
            return
        entries = []
        arrays: Arrays = {}
        for number, node in enumerate(self.tree.nodes):
            entry, own = pack(node)
            entry["traces"] = {k: dataclasses.asdict(trace) for k, trace in node.traces.items()}
            entry["fractions"] = {k: list(seen.items()) for k, seen in node.fractions.items()}
            entries.append(entry)
            arrays |= {f"{number}/{key}": array for key, array in own.items()}
        self._saved_leaves = self.tree.leaves
        meta = {"fingerprint": self._fingerprint, "leaves": self.tree.leaves, "nodes": entries}
        write_npz(self._path, meta, arrays)

    def rescue(self, error: BaseException) -> None:
        """Bad data in a file must be mended, which makes a checkpoint useless."""
        if not isinstance(error, DataError):
            self._try_to_save()

    def finish(self) -> None:
        if self._is_ours:
            with contextlib.suppress(FileNotFoundError):
                os.remove(self._path)
            sweep(self._path)
