"""A run's passes, saved beside its output, from which the same command carries on.

It holds the root of each pass that has ended, and the tree of the next. What lies between two
passes is quick, and is computed again.
"""

import contextlib
import dataclasses
import logging
import os
from collections.abc import Sequence
from typing import Any

from lmsstream.coreset.compressor import rows_per_leaf
from lmsstream.coreset.packing import read_npz, write_npz
from lmsstream.coreset.parts import Arrays
from lmsstream.coreset.reducer import Reducer
from lmsstream.coreset.tree import N, Tree
from lmsstream.errors import DataError, NumericalError, UsageError
from lmsstream.files import PathLike, is_our_archive, reporting_damage, sweep
from lmsstream.pipeline.inputs import Inputs
from lmsstream.pipeline.keeping import Saver
from lmsstream.pipeline.storing import restored, stored
from lmsstream.table.identity import digest_of
from lmsstream.table.marks import only_settles_a_mark
from lmsstream.version import __version__

_log = logging.getLogger("lmsstream")


def keeper_for(
    out: PathLike | None, interval: float | None, runs: Sequence[Inputs], purpose: object = None
) -> Saver[Any]:
    """`purpose` is all else that the passes depend on. It is known by its `repr`."""
    if out is None or any(None in inputs.stamps for inputs in runs):
        return Saver(interval)
    return Checkpoint(interval, out, digest_of(__version__, list(map(_facts, runs)), purpose))


def _facts(inputs: Inputs) -> object:
    # Settling a gap mark as data changes no row, so the pass need not start again for it.
    kept = [token for token in inputs.spec.keep_values if not only_settles_a_mark(token)]
    spec = dataclasses.replace(inputs.spec, keep_values=tuple(kept))
    keys = [source.identity.key for source in inputs.sources]
    leaf_rows = rows_per_leaf(spec, len(spec.columns), inputs.leaves)
    return spec, inputs.reading, leaf_rows, keys, inputs.stamps


class Checkpoint(Saver[Any]):
    def __init__(self, interval: float | None, out: PathLike, fingerprint: str) -> None:
        super().__init__(interval)
        self._path = f"{os.path.expanduser(out)}.checkpoint"
        self._fingerprint = fingerprint
        self._roots: list[Any] = []
        self._found: tuple[dict[str, Any], Arrays] | None = None  # until it has been caught up with
        self._saved = (0, 0)  # passes and leaves
        self._is_ours = not os.path.lexists(self._path) or is_our_archive(self._path)
        if not self._is_ours:
            notice = "%s is not a checkpoint. It is left alone, and this run saves none."
            _log.warning(notice, self._path)
        elif os.path.exists(self._path):
            self._resume()

    def _resume(self) -> None:
        try:
            with read_npz(self._path) as (meta, arrays):
                if meta["fingerprint"] != self._fingerprint:
                    raise DataError(f"{self._path} is from other data, options or version.")
                passes, rows = len(meta["roots"]), int(meta["n_read"])
                self._saved = passes, int(meta["leaves"])
        except DataError as error:
            _log.warning("%s Starting afresh.", error)
        else:
            self._found = meta, arrays
            of_pass = f" of pass {passes + 1}" if passes else ""
            _log.warning("Resuming from %s, after %s rows%s.", self._path, f"{rows:,}", of_pass)

    def begin(self, reducer: Reducer[N]) -> N | None:
        if self._found is None:
            return None
        meta, arrays = self._found
        with reporting_damage(self._path, "a checkpoint"):
            if len(self._roots) < len(meta["roots"]):
                return restored(meta["roots"][len(self._roots)], arrays, reducer.empty)
            nodes = tuple(restored(own, arrays, reducer.empty) for own in meta["nodes"])
        self.tree, self._found = Tree(self._saved[1], nodes), None
        return None

    def end(self, root: Any) -> None:
        super().end(root)
        self._roots.append(root)

    def save(self) -> None:
        done = len(self._roots), self.tree.leaves
        if not self._is_ours or done <= self._saved:
            return
        arrays: Arrays = {}
        meta = {
            "fingerprint": self._fingerprint,
            "roots": stored(tuple(self._roots), arrays),
            "leaves": self.tree.leaves,
            "n_read": self.tree.n_read,
            "nodes": stored(self.tree.nodes, arrays),
        }
        self._saved = done
        write_npz(self._path, meta, arrays)

    def rescue(self, error: BaseException) -> None:
        """Bad data or a wrong call must be mended, which makes a checkpoint useless."""
        if not isinstance(error, DataError | UsageError | NumericalError):
            self._try_to_save()

    def finish(self) -> None:
        if self._is_ours:
            with contextlib.suppress(FileNotFoundError):
                os.remove(self._path)
            sweep(self._path)
