"""The columns that a model uses, and the reasons for which a coreset cannot serve them."""

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from lmsstream.coreset.node import Node
from lmsstream.errors import DataError, NotExactError, UsageError, listed, unknown
from lmsstream.table.columns import ON_REQUEST, Kind, Names, as_names, indicator_name
from lmsstream.table.spec import Spec
from lmsstream.table.terms import Levels, codings


class Contrasts(NamedTuple):
    """Which levels a model leaves out, so that its columns do not add up to one another."""

    intercept: bool
    reference: Mapping[str, str]  # by default each category's first level


class Variables(NamedTuple):
    features: tuple[str, ...]
    targets: tuple[str, ...]
    places: list[int]  # of the features and then the targets, among the coreset's columns
    indicators: dict[str, tuple[str, ...]]  # the term and the levels behind those that have levels
    levels: Levels  # that the rows have, of each category behind the features
    terms: tuple[str, ...]  # behind the features and the targets


def choose_variables(
    node: Node,
    target: Names,
    features: Names | None,
    complete_cases: bool,
    contrasts: Contrasts | None = None,
) -> Variables:
    """A term that is named whole has all its levels, but for those that the `contrasts` omit."""
    spec = node.spec
    places = {name: j for j, name in enumerate(node.columns)}
    indicators = spec.terms.indicators(node.levels)

    def origin(name: str) -> str:
        return indicators[name][0] if name in indicators else name

    targets = as_names(target)
    asked = as_names(features) if features is not None else None
    require_kept(spec, [name for name in (*targets, *(asked or ())) if name not in places])
    for name in set(targets) - places.keys():
        first = next(iter(spec.terms.columns(name, node.levels)))
        raise UsageError(f"{name!r} is a category. Name one indicator, such as {first!r}.")
    require_observed_once(spec, targets)
    if asked is None:
        taken = set(map(origin, targets))
        if taken.intersection(spec.targets):  # one column of Y is no feature for another
            taken.update(spec.targets)
        asked = tuple(name for name in spec.columns if name not in taken)
    categories = {own for name in asked for own in spec.terms.categories(origin(name))}
    levels = _present_levels(node, indicators, [c for c in spec.categorical if c in categories])
    chosen = _columns_of(spec, asked, levels, contrasts) if levels else asked
    names = (*chosen, *targets)
    if repeated := [name for name, count in Counter(names).items() if count > 1]:
        raise UsageError(f"{listed(repeated)} is named twice among the features and the target.")
    terms = tuple(dict.fromkeys(map(origin, (*asked, *names))))
    if not complete_cases:
        _require_all_rows(node, terms)
    used = {name: indicators[name] for name in names if name in indicators}
    return Variables(chosen, targets, [places[name] for name in names], used, levels, terms)


def require_kept(spec: Spec, terms: Sequence[str]) -> None:
    for name in terms:
        if name in spec.left_out:
            why = spec.left_out[name]
            advice = (
                " To read it, name it in `columns`." if why in (Kind.VECTOR, *ON_REQUEST) else ""
            )
            raise UsageError(f"Column {name!r} was left out, as {why}.{advice}")
        if name not in spec.columns:
            raise unknown("column", name, spec.columns)


def require_observed_once(spec: Spec, targets: Sequence[str]) -> None:
    """A target that was broadcast would pass for many times its observations."""
    for target in targets if spec.repeated else ():
        read = set(spec.expressions.reached_from([target])).difference(spec.expressions.derive)
        lacking = [set(spec.repeated.get(name, ())) for name in read]
        if dims := set.intersection(*lacking) if lacking else None:
            raise NotExactError(
                f"{target!r} lacks the dimension {listed(sorted(dims))}, which another column or "
                "the filter has, so each of its values would count many times. Fit from the "
                "source, and name nothing on that dimension; or, for a matrix beside its target, "
                "give both to `dataset`."
            )


def _present_levels(
    node: Node, indicators: Mapping[str, tuple[str, ...]], categories: Sequence[str]
) -> Levels:
    """A selection of groups has a column for every level, but may have no row of some."""
    if not categories:
        return {}
    terms = node.spec.terms
    seen: set[tuple[str, str]] = set()
    for name, is_seen in zip(node.columns, np.any(node.parts.rows, axis=0), strict=True):
        if name in indicators and (is_seen or not node.spec.by):
            term, *own = indicators[name]
            seen.update(zip(terms.categories(term), own, strict=True))
    return {c: tuple(own for own in node.levels[c] if (c, own) in seen) for c in categories}


def _columns_of(
    spec: Spec, asked: Sequence[str], levels: Levels, contrasts: Contrasts | None
) -> tuple[str, ...]:
    terms = spec.terms
    if contrasts is None:
        return tuple(column for name in asked for column in terms.columns(name, levels))
    fewer = {}
    for name, own in levels.items():
        omitted = contrasts.reference.get(name, own[0] if own else "")
        if own and omitted not in own:
            raise DataError(f"No row has the reference level {indicator_name(name, omitted)!r}.")
        fewer[name] = tuple(level for level in own if level != omitted)
    in_order = sorted(map(terms.factors, dict.fromkeys(asked)), key=len)
    coded = codings(in_order, levels, contrasts.intercept)
    kept = {frozenset(terms.factors(name)): name for name in (*spec.columns, *asked)}
    columns: list[str] = []
    for name in asked:
        for coding in coded[terms.factors(name)]:
            if frozenset(coding) not in kept:
                raise NotExactError(
                    f"A model with {name!r} needs {':'.join(coding)!r} too, which the coreset does "
                    "not keep. Compress with this model as `formula`."
                )
            own_levels = {c: fewer[c] if coding.get(c) else levels[c] for c in levels}
            columns += terms.columns(kept[frozenset(coding)], own_levels)
    return tuple(columns)


def _require_all_rows(node: Node, terms: Sequence[str]) -> None:
    spec = node.spec
    used = {own for name in terms for own in (spec.terms.number(name), *spec.terms.factors(name))}
    lost, columns = node.dropped.lost_to_others({*used, *spec.roles.values()})
    if columns:
        rows = "Rows may have been" if lost is None else f"{lost:,} rows were"
        raise NotExactError(
            f"{rows} dropped only for gaps in {listed(columns)}, which this model does not use. "
            "Compress again without those columns (`columns` or `exclude`), or accept the loss "
            "with `complete_cases=True`."
        )
