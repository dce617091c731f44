"""A model's own rows: all that are complete in its columns, whatever else they lack."""

import dataclasses
import sys
from collections import Counter
from collections.abc import Collection, Sequence

from lmsstream.adding import added
from lmsstream.coreset.incomplete import Incomplete
from lmsstream.coreset.node import Node
from lmsstream.errors import DataError, NoRowsError, NotExactError, keyword, listed
from lmsstream.table.splitting import PartKey
from lmsstream.table.terms import joined_levels


def own_rows(node: Node, terms: Sequence[str], complete_cases: bool) -> Node:
    """Give the node to fit these terms on. Its `parts` are all that it has."""
    if not complete_cases and node.dropped.incomplete:
        needed = node.spec.only_for(terms).with_gaps
        if node.incomplete is None:
            _require_none_lost(node, {*needed, *node.spec.indispensable})
        elif node.incomplete.having(needed).parts:
            return complete_in(node, terms)
    if not node.parts:
        columns = {*node.spec.only_for(terms).with_gaps, *node.spec.indispensable}
        raise no_rows(node, None if complete_cases else columns)
    has_others = node.incomplete and node.incomplete.parts
    return dataclasses.replace(node, incomplete=None) if has_others else node


def rows_for(step: Node, terms: Sequence[str], complete_cases: bool) -> Node:
    """Give one step's share of a model's own rows, which may be none."""
    needed = step.spec.only_for(terms).with_gaps if step.dropped.incomplete else ()
    has_more = not complete_cases and step.incomplete and step.incomplete.having(needed).parts
    return complete_in(step, terms) if has_more else step


def complete_in(node: Node, terms: Sequence[str]) -> Node:
    """Give the node that a pass over these terms alone would stand for."""
    spec = dataclasses.replace(node.spec.only_for(terms), model=None)
    columns = {*spec.with_gaps, *spec.indispensable}
    if node.incomplete is None:
        _require_none_lost(node, columns)
    more = (node.incomplete or Incomplete()).having(columns)
    if not (node.parts or more.parts):
        raise no_rows(node, columns)
    levels = joined_levels(spec.categorical, node.levels, more.levels_met())
    names = spec.expanded(levels)
    is_sketch = not all(own.has_real_rows for own in (node.parts, more.parts) if own)
    others = more.parts_with(node.spec, names, is_sketch)
    others = others.changed(order=tuple(PartKey(key.group, key.fold) for key in others))
    regained: Counter[PartKey] = Counter()
    for key, count in zip(others, others.counts.tolist(), strict=True):
        regained[key] += count
    parts = (
        node.parts.with_names(node.columns, names, is_sketch) if node.parts else others.select([])
    ).followed_by(others, 0)
    dropped = node.dropped.within(columns, regained)
    extents = added(node.extents, more.extents) if others else node.extents
    read = {*columns, *spec.needed}
    return dataclasses.replace(
        node,
        spec=spec,
        parts=parts.in_order(spec.degree, sys.maxsize),  # they are few, and need no elimination
        levels=levels,
        dropped=dropped,
        weighted=node.weighted or (more.weighted and bool(others)),
        extents={name: own for name, own in extents.items() if name in read},
        has_wider_extents=node.has_wider_extents or bool(others),
        incomplete=None if dropped.incomplete else Incomplete(),
    )


def _require_none_lost(node: Node, columns: Collection[str]) -> None:
    lost, blamed = node.dropped.lost_to_others(columns)
    if blamed:
        rows = "Rows may have been" if lost is None else f"{lost:,} rows were"
        why = (
            "The absorbed effects are those of the complete rows."
            if node.spec.absorb
            else "The coreset has no patterns of gaps: there were too many, or it was made without "
            "them."
        )
        raise NotExactError(
            f"{rows} dropped only for gaps in {listed(blamed)}, which this model does not use. "
            f"{why} Use `fit SOURCE`, which reads only the model's columns; or compress again "
            "without the others (`columns` or `exclude`); or accept the loss with "
            "`complete_cases=True`."
        )


def no_rows(node: Node, columns: Collection[str] | None = None) -> DataError:
    """Say why no row is complete, in some `columns` or in all."""
    gaps = node.dropped
    if not node.n_read:
        return DataError("There are no rows in the input.")
    if node.stretch and not gaps.incomplete:
        return NoRowsError("There are no rows left: each recent one is filtered, or has no weight.")
    passed = node.n_read - gaps.filtered
    if not passed:
        where = keyword("where", node.spec.expressions.where)
        return DataError(f"There are no rows left: none of the {node.n_read:,} meets {where}")
    if not gaps.incomplete:
        return DataError(f"There are no rows left: all {passed:,} have a weight of zero.")
    counts = {name: n for name, n in gaps.by_column.items() if columns is None or name in columns}
    worst = sorted(counts, key=lambda name: -counts[name])[:5]
    advice = "`features`" if node.every_key else "`exclude`"
    each = ", ".join(f"{name!r} {counts[name]:,}" for name in worst)
    recent = "recent ones " if node.stretch else ""
    return NoRowsError(
        f"There are no rows left: {gaps.incomplete:,} of {gaps.incomplete + gaps.zero_weight:,} "
        f"{recent}have missing values ({each}). "
        f"Leave out the emptiest columns with {advice}."
    )
