"""Under a half-life: the faded rows that a model must do without.

A level may have stopped long ago, a column be stuck, or two columns have become one. Some direction
is then known only from rows of almost no weight, and its coefficient would be made of the other
rows' rounding. So a model leaves out the faded rows that lie off the span of the others. The level
is then gone, and the rest is an ordinary dependency. What is lost weighs under 1e-12 of its rows.
"""

import dataclasses
import enum
from collections.abc import Callable, Sequence

import numpy as np

from lmsstream.arrays import Floats, Ints, Mask
from lmsstream.coreset.node import Node
from lmsstream.coreset.parts import Parts, RealRows
from lmsstream.coreset.steps import Step
from lmsstream.kernel.factor import DEPENDENT
from lmsstream.kernel.selection import edges_of

_FADED = 2.0**-40  # a row's share of the weight
_ROUNDING = 2.0**-48
_OFF = 1e-8  # of a column's range


class Pooling(enum.Enum):
    """How a model takes the groups."""

    APART = enum.auto()
    POOLED = enum.auto()
    FIXED_EFFECTS = enum.auto()


def without_faded(
    node: Node, columns: Sequence[str], pooling: Pooling, steps: Callable[[], Sequence[Step]]
) -> Node:
    """`node` has the model's own rows. A sketch cannot tell them apart, and needs their `steps`."""
    parts = node.parts
    if not isinstance(parts, RealRows):
        return _without_steps(node, columns, pooling, steps())
    is_kept = ~_stranded(parts.with_names(node.columns, columns, False), pooling)
    if is_kept.all():
        return node
    sizes = np.add.reduceat(is_kept, parts.edges[:-1], dtype=np.int64)
    own = {name: getattr(parts, name)[is_kept] for name in ("rows", "weights", "index")}
    parts = parts.changed(**own, edges=edges_of(sizes)).select(np.flatnonzero(sizes).tolist())
    return dataclasses.replace(node, parts=parts, has_wider_extents=True)


def _without_steps(
    node: Node, columns: Sequence[str], pooling: Pooling, steps: Sequence[Step]
) -> Node:
    if len(steps) < 2:
        return node
    assert node.stretch
    nodes = (own.seen_from(node.stretch.latest) for own in steps)
    each = [own.parts.with_names(own.columns, node.columns, True) for own in nodes]
    parts = each[0].stacked(each, [0] * len(each))
    is_stranded = _stranded(parts.with_names(node.columns, columns, True), pooling)
    if not is_stranded.any():
        return node
    kept = np.flatnonzero(~np.logical_or.reduceat(is_stranded, parts.edges[:-1]))
    parts = parts.select(kept.tolist()).in_order(node.spec.degree, 0)
    return dataclasses.replace(node, parts=parts, has_wider_extents=True)


def _stranded(parts: Parts, pooling: Pooling) -> Mask:
    """Mark the rows to leave out. A quiet group that has one in a joint model goes whole."""
    rows, weights = parts.rows, parts.weights
    numbers = {group: number for number, group in enumerate(parts.by_group)}
    groups = np.repeat([numbers[key.group] for key in parts], np.diff(parts.edges))
    order = np.lexsort((-weights, groups))  # in a group, the heaviest row comes first
    starts = edges_of(np.bincount(groups))
    totals = np.bincount(groups, weights)[groups] if pooling == Pooling.APART else weights.sum()
    is_faded = weights < _FADED * totals
    heaviest = weights.argmax() if pooling == Pooling.POOLED else order[starts[:-1]][groups]
    deviations = rows - rows[heaviest]
    deviations[np.abs(deviations) <= _ROUNDING * np.abs(rows)] = 0.0
    found = np.zeros(len(rows), bool)
    members: list[Ints] = np.split(order, starts[1:-1]) if pooling == Pooling.APART else [order]
    for own in (own for own in members if is_faded[own].any()):
        faded, others = own[is_faded[own]], own[~is_faded[own]]
        sizes = np.abs(rows[others]).max(axis=0)
        found[faded] = _are_off(deviations[faded], deviations[others], sizes)
    is_quiet = np.bincount(groups, ~is_faded) == 0
    return found | (is_quiet & (np.bincount(groups, found) > 0))[groups]


def _are_off(faded: Floats, others: Floats, sizes: Floats) -> Mask:
    """Say which rows lie off the span of the others, whose values are at most of these sizes."""
    ranges = np.abs(others).max(axis=0)
    varies = ranges > 0
    is_off = (faded[:, ~varies] != 0).any(axis=1)
    if not varies.any():
        return np.asarray(is_off)
    faded, others = faded[:, varies] / ranges[varies], others[:, varies] / ranges[varies]
    _, singular, right = np.linalg.svd(others, full_matrices=len(others) < others.shape[1])
    noise = DEPENDENT + _ROUNDING * np.abs(right) @ (sizes[varies] / ranges[varies])
    is_null = np.pad(singular, (0, len(right) - len(singular))) <= noise * singular[0]
    slack = np.outer(1 + np.abs(faded).max(axis=1), _OFF + 100 * noise[is_null])
    return np.asarray(is_off | (np.abs(faded @ right[is_null].T) > slack).any(axis=1))
