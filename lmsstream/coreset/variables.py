"""The columns that a model uses, and the reasons for which a coreset cannot serve them."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from lmsstream.arrays import Floats
from lmsstream.coreset.summary import Summary
from lmsstream.errors import NotExactError, UsageError, listed, unknown
from lmsstream.kernel.factor import Factor, distortion_bound, principal_axes
from lmsstream.kernel.selection import Selection
from lmsstream.table.labels import indicator_name
from lmsstream.table.options import as_names


class Variables(NamedTuple):
    features: tuple[str, ...]
    targets: tuple[str, ...]
    places: list[int]  # of the features and then the targets, among the coreset's columns
    indicators: dict[str, tuple[str, str]]  # the column and level behind each indicator among them
    categories: tuple[str, ...]  # the columns behind the features that are not numbers


def choose_variables(
    summary: Summary,
    target: str | Sequence[str],
    features: Sequence[str] | None,
    complete_cases: bool,
    intercept: bool,
) -> Variables:
    """With an intercept, a category that is named whole loses its first level."""
    schema, places = summary.recipe.schema, {name: j for j, name in enumerate(summary.columns)}
    indicators = {
        indicator_name(name, level): (name, level)
        for name, levels in summary.levels.items()
        for level in levels
    }

    def origin(name: str) -> str:
        return indicators[name][0] if name in indicators else name

    targets = as_names(target)
    asked = as_names(features) if features is not None else None
    for name in (*targets, *(asked or ())):
        if name in schema.left_out:
            raise UsageError(
                f"Column {name!r} was left out of the coreset, as {schema.left_out[name]}."
            )
        if name not in places and name not in schema.categorical:
            raise unknown("column", name, schema.columns)
    for name in set(targets) & set(schema.categorical):
        raise UsageError(
            f"{name!r} is a category. Name one indicator, such as "
            f"{indicator_name(name, summary.levels[name][0])!r}."
        )
    if asked is None:
        taken = set(map(origin, targets))
        if taken.intersection(schema.targets):  # one column of Y is no feature for another
            taken.update(schema.targets)
        asked = tuple(name for name in schema.columns if name not in taken)
    chosen: list[str] = []
    for name in asked:
        levels = (
            present_levels(summary, name)[int(intercept) :] if name in schema.categorical else None
        )
        chosen += [name] if levels is None else [indicator_name(name, level) for level in levels]
    names = (*chosen, *targets)
    if len(set(names)) < len(names):
        repeated = dict.fromkeys(name for name in names if names.count(name) > 1)
        raise UsageError(f"{listed(repeated)} is named twice among the features and the target.")
    if not complete_cases:
        _require_all_rows(summary, {origin(name) for name in (*asked, *targets)})
    used = {name: indicators[name] for name in names if name in indicators}
    categories = tuple(name for name in schema.categorical if name in map(origin, asked))
    return Variables(tuple(chosen), targets, [places[name] for name in names], used, categories)


def present_levels(summary: Summary, name: str) -> list[str]:
    """A selection of groups has a column for every level, but may have no row of some."""
    seen = np.any([part.rows.any(axis=0) for part in summary.parts.values()], axis=0)
    columns = {column for column, flag in zip(summary.columns, seen, strict=True) if flag}
    return [level for level in summary.levels[name] if indicator_name(name, level) in columns]


def _require_all_rows(summary: Summary, used: set[str]) -> None:
    schema = summary.recipe.schema
    roles = {name for name in (schema.weights, schema.by, schema.fold_by) if name}
    lost, columns = summary.gaps.lost_to_others(used | roles)
    if columns:
        raise NotExactError(
            f"{'Rows may have been' if lost is None else f'{lost:,} rows were'} dropped only for "
            "gaps in "
            f"{listed(columns)}, which this model does not use. Compress again without those "
            "columns "
            "(--columns or --exclude), or accept the loss with --complete-cases."
        )


def require_exact_rows(summary: Summary, places: Sequence[int]) -> None:
    """A sketch's rows are rounded at the size of the means, which a small spread cannot bear."""
    if summary.recipe.method == "sketch":
        for part in summary.parts.values():
            require_faithful(part.rows[:, places], part.weights, part.factor.select(places))


def require_faithful(rows: Floats, weights: Floats, factor: Factor) -> None:
    """Refuse made-up rows whose distortion is past the bound."""
    _, singular, right, scales = principal_axes(factor.centred)
    if not len(singular):
        return
    rounded = Factor.of(Selection(np.ascontiguousarray(rows), None, weights))
    whitener = right.T / singular / scales[:, None]
    white, shift = (
        rounded.centred @ whitener,
        np.sqrt(factor.weight) * rounded.mean_from(factor) @ whitener,
    )
    error = np.linalg.norm(white.T @ white - np.eye(len(singular)), 2) + np.linalg.norm(shift)
    if error > distortion_bound(singular[0] / singular[-1]):
        raise NotExactError(
            f"Made-up rows would lose digits here (a distortion of {error:.1e}), because a "
            "column's "
            "mean is far larger than its spread. Use lmsstream.fit, which needs no rows, or "
            "subtract a constant from that column."
        )
