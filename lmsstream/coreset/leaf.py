"""One block of rows to its summary."""

import contextlib
from typing import Any

import numpy as np

from lmsstream.arrays import Floats, Ints
from lmsstream.coreset.parts import PartKey, kind_of_part
from lmsstream.coreset.recipe import Levels, Recipe
from lmsstream.coreset.summary import Summary
from lmsstream.coreset.tree import Tree
from lmsstream.kernel.bounds import Bounds
from lmsstream.kernel.selection import NotFiniteError, Selection
from lmsstream.kernel.sizes import node_size
from lmsstream.table import folds
from lmsstream.table.blocks import Block
from lmsstream.table.gaps import Gaps, screen
from lmsstream.table.identity import Trace, checksum_of
from lmsstream.table.labels import Labels, in_order
from lmsstream.table.marks import extents_of
from lmsstream.table.schema import WEIGHT_ARGUMENT

_PINNING_WEIGHT = 1e20  # it forces the fit through a row, and marks no gap
_SEARCH_STEPS = 20  # of a binary search; with many parts, one look at every row is cheaper


def summarise(block: Block, recipe: Recipe, start: int) -> Summary:
    """`start` is the position of the first row, which decides its fold."""
    if block.weights is None and not block.labels:
        with contextlib.suppress(NotFiniteError):  # clean rows need no pass to look for gaps
            return _summarised(block, recipe, start, None, {}, Gaps())
    used, gaps = screen(block, recipe.schema, recipe.missing == "error")
    levels = {name: levels_in(block.labels[name], used) for name in recipe.schema.categorical}
    recipe.check_levels(levels)
    width = recipe.width(levels)
    recipe.require_room(width=width)
    step = recipe.rows_per_leaf(width)
    if len(block) > step:  # its indicators would take more memory than a leaf may
        tree: Tree[Summary] = Tree()
        for first in range(0, len(block), step):
            tree = tree.push(summarise(block[first : first + step], recipe, start + first))
        return tree.root(Summary(recipe))
    return _summarised(block, recipe.for_width(width), start, used, levels, gaps)


def _summarised(
    block: Block, recipe: Recipe, start: int, used: Ints | None, levels: Levels, gaps: Gaps
) -> Summary:
    schema = recipe.schema
    keys, rows, edges = split(block, recipe, start, used)
    if not keys:
        return Summary(recipe, len(block), {}, levels, gaps, traces={0: Trace(len(block))})
    table, bounds = expand(block, recipe, levels), Bounds(len(schema.numbers))
    if schema.categorical:
        bounds.include(Selection(block.values, used))
    parts = kind_of_part(recipe.method).of_runs(
        Selection(table, rows, _weights(block, rows)),
        edges,
        recipe.degree,
        node_size(table.shape[1], recipe.degree, len(keys)),
        None if schema.categorical else bounds,
    )
    extents = extents_of(schema.numbers, block.values, used, bounds.low, bounds.high)
    weights = _weights(block, used)
    if weights is not None and schema.weights not in (None, WEIGHT_ARGUMENT):
        ends = weights.min(keepdims=True), weights.max(keepdims=True)
        if ends[1] < _PINNING_WEIGHT:
            extents |= extents_of([str(schema.weights)], weights[:, None], None, *ends)
    return Summary(
        recipe,
        len(block),
        dict(zip(keys, parts, strict=True)),
        levels,
        gaps,
        weights is not None and bool((weights != 1).any()),
        extents,
        block.float32,
        {0: Trace(len(block), checksum_of(block, schema, used, bounds.bits))},
    )


def _weights(block: Block, rows: Ints | None) -> Floats | None:
    return block.weights if block.weights is None or rows is None else block.weights[rows]


def levels_in(labels: Labels, rows: Ints | None) -> tuple[str, ...]:
    counts = np.bincount(labels.codes if rows is None else labels.codes[rows])
    return in_order(labels.levels[code] for code in np.flatnonzero(counts))


def expand(block: Block, recipe: Recipe, levels: Levels) -> Floats:
    """The block in the coreset's columns. A level that is not in `levels` sets no indicator."""
    schema = recipe.schema
    if not schema.categorical:
        return block.values
    table = np.zeros((len(block), len(recipe.columns(levels))))
    place, numeric = 0, []
    for name in schema.columns:
        if name in schema.categorical:
            codes, seen = block.labels[name]
            known = {level: place + j for j, level in enumerate(levels[name])}
            columns = np.array([*(known.get(level, -1) for level in seen), -1])[codes]
            rows = np.flatnonzero(columns >= 0)
            table[rows, columns[rows]] = 1.0
            place += len(known)
        else:
            numeric.append(place)
            place += 1
    table[:, numeric] = block.values
    return table


def split(
    block: Block, recipe: Recipe, start: int, used: Ints | None
) -> tuple[list[PartKey], Ints | None, Ints]:
    """The parts that have rows, their rows in that order (None for all), and the edges between."""
    schema = recipe.schema
    if not (schema.by or schema.fold_by or recipe.folds):
        count = len(block if used is None else used)
        return [PartKey()] * bool(count), used, np.unique([0, count])
    codes, fold_names = _folds(block, recipe, start)
    groups: tuple[str, ...] = ("",)
    if schema.by:
        group_codes, groups = block.labels[schema.by]
        codes = group_codes * len(fold_names) + codes
    codes = (codes if used is None else codes[used]).astype(
        np.min_scalar_type(len(groups) * len(fold_names))
    )
    order = np.argsort(codes, kind="stable")
    if len(groups) * len(fold_names) * _SEARCH_STEPS < len(codes):
        possible = np.arange(len(groups) * len(fold_names), dtype=codes.dtype)
        starts = np.searchsorted(codes, possible, sorter=order)
    else:
        starts = np.r_[0, np.flatnonzero(np.diff(codes[order])) + 1]
    edges = np.unique(np.r_[starts, len(codes)])
    recipe.require_room(parts=len(edges) - 1)
    pairs = (divmod(code, len(fold_names)) for code in codes[order[edges[:-1]]].tolist())
    keys = [PartKey(groups[group], fold_names[fold]) for group, fold in pairs]
    return keys, order if used is None else used[order], edges


def _folds(block: Block, recipe: Recipe, start: int) -> tuple[Any, tuple[str, ...]]:
    if recipe.schema.fold_by:
        return block.labels[recipe.schema.fold_by]
    if not recipe.folds:
        return 0, ("",)
    names = tuple(map(str, range(recipe.folds)))
    if recipe.total_rows is None:
        return folds.interleaved(start, len(block), recipe.folds), names
    return folds.in_blocks(start, len(block), recipe.folds, recipe.total_rows), names
