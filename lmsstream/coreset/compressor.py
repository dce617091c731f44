"""The reducer that makes coresets."""

import contextlib
import copy
import dataclasses
import enum
import functools

import numpy as np

from lmsstream.adding import added
from lmsstream.coreset.cells import Survivors, thinned
from lmsstream.coreset.incomplete import Incomplete, is_within_limit
from lmsstream.coreset.node import Needs, Node, Room
from lmsstream.coreset.parts import METHODS
from lmsstream.coreset.recorder import Recorder
from lmsstream.coreset.summing import StandingSum
from lmsstream.coreset.tree import Tree
from lmsstream.kernel.bounds import Bounds
from lmsstream.kernel.cholesky import least_rows
from lmsstream.kernel.selection import NotFiniteError, Selection
from lmsstream.kernel.sizes import MAX_BOOSTED_WIDTH, feature_count, row_numbers
from lmsstream.table.identity import Trace
from lmsstream.table.limits import AUTO_ROWS_COLUMNS, MAX_GAP_PATTERNS
from lmsstream.table.prepare import Batch
from lmsstream.table.spec import Levels, Spec
from lmsstream.table.splitting import PartKey

LEAF_ROWS = 7 << 16  # under 32 MiB at nine columns, which is the most that `malloc` uses again
LEAF_BYTES = 256 << 20
_NARROW_LEAF_BYTES = 44 << 20  # so that two workers stay under 500 MB
_GROUPED_LEAF_BYTES = 104 << 20  # each group or level pays for its own eliminations in each leaf
_SUMMED_LEAF_BYTES = 31 << 20  # where a leaf costs little but its rows
_EXPANDED_LEAF_BYTES = 64 << 20  # where a copy with the indicators stands beside it
_DOUBLED_WIDTH = 12  # up to which two workers with leaves twice as long stay under 500 MB


class Leaves(enum.Enum):
    """Where the rows wait. Longer leaves need fewer eliminations, and more memory."""

    READ = enum.auto()  # each worker holds a leaf
    STREAMED = enum.auto()  # there is only one
    IN_MEMORY = enum.auto()  # the whole table is there already


def _is_wide_sketch(spec: Spec) -> bool:
    width = len(spec.columns)
    return width > AUTO_ROWS_COLUMNS and spec.method_for(width) == "sketch"


def rows_per_leaf(spec: Spec, width: int, leaves: Leaves = Leaves.READ) -> int:
    row_bytes = 8 * feature_count(width, spec.degree)
    is_grouped = spec.by or spec.categorical
    rows = max(LEAF_ROWS, _GROUPED_LEAF_BYTES // (row_bytes + 32) if is_grouped else 0)
    most = LEAF_BYTES // row_bytes
    if spec.categorical and not spec.by and _is_wide_sketch(spec):
        # A level then costs no elimination.
        most = min(
            most, max(_EXPANDED_LEAF_BYTES // row_bytes, (spec.folds or 1) * least_rows(width))
        )
    if leaves == Leaves.IN_MEMORY:
        return 4 * min(rows, most)
    if leaves == Leaves.READ and not is_grouped and spec.degree == 2 and width <= MAX_BOOSTED_WIDTH:
        rows = min(rows, _NARROW_LEAF_BYTES // row_bytes)
    # Each fold pays for its own eliminations.
    has_room = leaves == Leaves.STREAMED or (spec.folds and width <= _DOUBLED_WIDTH)
    return min(2 * rows if has_room and not is_grouped and spec.degree == 2 else rows, most)


class Compressor(Recorder):
    def __init__(self, spec: Spec, leaves: Leaves = Leaves.READ, room: Room | None = None) -> None:
        super().__init__(spec, rows_per_leaf(spec, len(spec.columns), leaves), room)
        self.needs_positions = spec.has_positional_folds
        self.is_traced = leaves != Leaves.STREAMED  # no stream's rows are met again
        self._leaves = leaves
        self._standing: StandingSum | None = None

    def for_partition(self) -> "Compressor":
        spec, width = self.spec, len(self.spec.columns)
        is_one_part = not (spec.labels or spec.folds) and self._leaves == Leaves.READ
        if not (is_one_part and _is_wide_sketch(spec)):
            return self
        own = copy.copy(self)
        own.leaf_rows = min(
            self.leaf_rows, max(_SUMMED_LEAF_BYTES // (8 * width), least_rows(width))
        )
        own._standing = StandingSum(spec.freq_weights is not None)
        return own

    def finished(self, root: Node) -> Node:
        sketch = self._standing and self._standing.sketch((PartKey(),))
        return dataclasses.replace(root, parts=sketch) if sketch else root

    def node_of(self, batch: Batch) -> Node:
        block = batch.block
        if block.weights is None and not block.labels and block.may_be_finite:
            with contextlib.suppress(NotFiniteError):  # clean rows need no pass to look for gaps
                return self._reduced(dataclasses.replace(batch, is_trusted=True), {}, None)
        node = self._complete(batch)
        if not len(batch.patterns):
            return node
        return self._with_incomplete(node, batch) or dataclasses.replace(node, incomplete=None)

    def _with_incomplete(self, complete: Node, batch: Batch) -> Node | None:
        """Reduce the rows that have gaps as a table of their own, by the complete rows' method."""
        spec, method = self.spec, complete.parts.method
        if spec.missing != "keep" or len(batch.patterns) > MAX_GAP_PATTERNS:
            return None
        rows, own = batch.incomplete()
        levels = own.levels()
        width = spec.width(levels)
        is_sketch = "sketch" in (method, spec.method_for(width))
        keys, _, edges = own.split()
        if not is_within_limit(spec, levels, keys, np.diff(edges), is_sketch):
            return None
        kept = width + 1 if is_sketch else spec.node_size(width, len(keys))
        numbers = int(np.minimum(np.diff(edges), kept).sum()) * row_numbers(width)
        self.empty.require_room(Needs(width, 0, len(keys), numbers, len(rows) * (width + 8)))
        node = (self._as_sketch if is_sketch else self._as_rows)._complete(own)
        extents = {**node.extents, **own.block.extents}
        incomplete = Incomplete(
            node.parts.found_at(rows), node.levels, extents, node.weighted, own.levels_met()
        )
        trace = Trace(incomplete=node.traces[own.position.source].checksum)
        traces = added(complete.traces, {batch.position.source: trace})
        return dataclasses.replace(complete, incomplete=incomplete, traces=traces)

    @functools.cached_property
    def _as_sketch(self) -> "Compressor":
        return Compressor(dataclasses.replace(self.spec, method="sketch"), self._leaves)

    @functools.cached_property
    def _as_rows(self) -> "Compressor":
        return Compressor(dataclasses.replace(self.spec, method="rows"), self._leaves)

    def _complete(self, batch: Batch) -> Node:
        batch.check()
        levels = batch.levels()
        self.spec.check_levels(levels)
        width = self.spec.width(levels)
        self.empty.require_room(Needs(width))
        step = rows_per_leaf(self.spec, width, self._leaves)
        survivors = thinned(batch, width, step) if self.spec.categorical else None
        if survivors or len(batch) <= step:
            return self._reduced(batch, levels, survivors)
        tree: Tree[Node] = Tree()  # its indicators would take more memory than a leaf may
        for piece in batch.pieces(step):
            tree = tree.push(self._complete(piece))
        return tree.root(self.empty)

    def _reduced(self, batch: Batch, levels: Levels, survivors: Survivors | None) -> Node:
        spec = self.spec
        block = batch.block
        keys, rows, edges = batch.split()
        bounds = survivors.bounds if survivors else Bounds(len(spec.numbers))
        if not keys:
            return self._recorded(batch, levels, self.empty.parts, bounds)
        self.empty.require_room(Needs(parts=len(keys)))
        width = len(spec.expanded(levels))
        kind = METHODS[spec.method_for(width, len(keys))]
        sizes = spec.degree, spec.node_size(width, len(keys))
        given = Selection(block.values, rows, batch.faded_weights(rows))
        if survivors:
            _, kept, kept_edges = batch.split(survivors.rows)
            assert kept is not None
            few = Selection(batch.expanded(levels, kept), None, survivors.weights_of(kept))
            parts = kind.of(keys, few, kept_edges, *sizes, None).found_at(kept)
        elif spec.categorical:
            bounds.include(given)
            parts = kind.of(keys, given._replace(table=batch.expanded(levels)), edges, *sizes, None)
        elif self._standing:
            self._standing.add(given, bounds)
            parts = self.empty.parts
        else:
            parts = kind.of(keys, given, edges, *sizes, bounds)
        if parts and (survivors or block.weights is not None):
            parts = parts.standing_for(batch.weights(rows), edges, spec.freq_weights is not None)
        return self._recorded(batch, levels, parts, bounds)
