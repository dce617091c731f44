"""A pipe's rows before a gap mark. They are published, as are the rows before any other fault."""

import functools
from collections.abc import Sequence

import numpy as np

from lmsstream.coreset.accumulator import Accumulator
from lmsstream.coreset.recipe import Recipe
from lmsstream.coreset.summary import Summary
from lmsstream.coreset.tree import Tree
from lmsstream.pipeline.waves import Wave
from lmsstream.sources.protocol import Partition
from lmsstream.table.blocks import to_block
from lmsstream.table.marks import Extents, added, standing_apart


class BeforeMarks:
    """Keeps the last tree in which no mark stood apart, and the partitions that followed it."""

    def __init__(self, recipe: Recipe) -> None:
        self._recipe = recipe
        self._tree: Tree[Summary] = Tree()
        self._following: Sequence[Partition] = ()
        self._is_marked = False

    def note(self, wave: Wave[Summary]) -> None:
        extents: Extents = functools.reduce(added, (node.extents for node in wave.tree.nodes), {})
        was_marked = self._is_marked
        self._is_marked = any(standing_apart(extents, self._recipe.schema.keep_values))
        if not self._is_marked:
            self._tree, self._following = wave.tree, [wave.provisional] if wave.provisional else []
        elif not was_marked:
            self._following = wave.batch

    def rows_before(self, marks: Sequence[tuple[str, float]]) -> Tree[Summary]:
        schema, accumulator = self._recipe.schema, Accumulator(self._recipe, self._tree.n_read)
        for chunk in (chunk for partition in self._following for chunk in partition.chunks()):
            block = to_block(chunk, schema)
            columns = dict(zip(schema.numbers, block.values.T, strict=True))
            marked = np.logical_or.reduce(
                [columns.get(name, block.weights) == mark for name, mark in marks]
            )
            accumulator.add(chunk[: int(marked.argmax())] if marked.any() else chunk)
            if marked.any():
                break
        return self._tree.push(accumulator.summary())
