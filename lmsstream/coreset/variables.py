"""The columns that a model uses, and the reasons for which a coreset cannot serve them."""

from typing import NamedTuple

import numpy as np

from lmsstream.coreset.node import Node
from lmsstream.errors import NotExactError, UsageError, listed, unknown
from lmsstream.table.columns import Names, as_names, indicator_name


class Variables(NamedTuple):
    features: tuple[str, ...]
    targets: tuple[str, ...]
    places: list[int]  # of the features and then the targets, among the coreset's columns
    indicators: dict[str, tuple[str, str]]  # the column and level behind each indicator among them
    categories: tuple[str, ...]  # the columns behind the features that are not numbers


def choose_variables(
    node: Node, target: Names, features: Names | None, complete_cases: bool, intercept: bool
) -> Variables:
    """With an intercept, a category that is named whole loses its first level."""
    spec = node.spec
    places = {name: j for j, name in enumerate(node.columns)}
    indicators = {
        indicator_name(name, level): (name, level)
        for name, levels in node.levels.items()
        for level in levels
    }

    def origin(name: str) -> str:
        return indicators[name][0] if name in indicators else name

    targets = as_names(target)
    asked = as_names(features) if features is not None else None
    for name in (*targets, *(asked or ())):
        if name in spec.left_out:
            raise UsageError(f"Column {name!r} was left out, as {spec.left_out[name]}.")
        if name not in places and name not in spec.categorical:
            raise unknown("column", name, spec.columns)
    for name in set(targets) & set(spec.categorical):
        first = indicator_name(name, node.levels[name][0])
        raise UsageError(f"{name!r} is a category. Name one indicator, such as {first!r}.")
    if asked is None:
        taken = set(map(origin, targets))
        if taken.intersection(spec.targets):  # one column of Y is no feature for another
            taken.update(spec.targets)
        asked = tuple(name for name in spec.columns if name not in taken)
    chosen: list[str] = []
    for name in asked:
        if name in spec.categorical:
            levels = present_levels(node, name)
            chosen += [indicator_name(name, level) for level in levels[1 if intercept else 0 :]]
        else:
            chosen.append(name)
    names = (*chosen, *targets)
    if len(set(names)) < len(names):
        repeated = dict.fromkeys(name for name in names if names.count(name) > 1)
        raise UsageError(f"{listed(repeated)} is named twice among the features and the target.")
    if not complete_cases:
        _require_all_rows(node, {origin(name) for name in (*asked, *targets)})
    used = {name: indicators[name] for name in names if name in indicators}
    categories = tuple(name for name in spec.categorical if name in map(origin, asked))
    return Variables(tuple(chosen), targets, [places[name] for name in names], used, categories)


def present_levels(node: Node, name: str) -> tuple[str, ...]:
    """A selection of groups has a column for every level, but may have no row of some."""
    seen = dict(zip(node.columns, np.any(node.parts.rows, axis=0), strict=True))
    return tuple(level for level in node.levels[name] if seen[indicator_name(name, level)])


def _require_all_rows(node: Node, used: set[str]) -> None:
    lost, columns = node.dropped.lost_to_others({*used, *node.spec.roles.values()})
    if columns:
        rows = "Rows may have been" if lost is None else f"{lost:,} rows were"
        raise NotExactError(
            f"{rows} dropped only for gaps in {listed(columns)}, which this model does not use. "
            "Compress again without those columns (`columns` or `exclude`), or accept the loss "
            "with `complete_cases=True`."
        )
