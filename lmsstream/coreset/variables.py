"""The columns that a model uses, and the reasons for which a coreset cannot serve them."""

import itertools
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from lmsstream.coreset.node import Node
from lmsstream.coreset.parts import Parts
from lmsstream.coreset.request import Request
from lmsstream.errors import DataError, NotExactError, UsageError, listed, unknown
from lmsstream.frozen import frozen
from lmsstream.table.columns import LABELLED, ON_REQUEST, Kind, as_names, indicator_name
from lmsstream.table.expressions.syntax import quoted
from lmsstream.table.spec import Spec
from lmsstream.table.terms import Levels, codings

Indicators = Mapping[str, tuple[str, ...]]


class Contrasts(NamedTuple):
    """Which levels a model leaves out, so that its columns do not add up to one another."""

    intercept: bool
    reference: Mapping[str, str]  # by default each category's first level


class Variables(NamedTuple):
    features: tuple[str, ...]  # the endogenous ones last
    targets: tuple[str, ...]
    places: list[int]  # of the features, instruments and targets, among the coreset's columns
    indicators: dict[str, tuple[str, ...]]  # the term and the levels behind those that have levels
    levels: Levels  # that the rows have, of each category behind the features
    terms: tuple[str, ...]  # behind all the columns
    endogenous: tuple[str, ...] = ()
    instruments: tuple[str, ...] = ()
    every_level: Levels = frozen({})  # with those behind the instruments


class _Asked(NamedTuple):
    """Each name is a term or one of its columns."""

    targets: tuple[str, ...]
    exogenous: tuple[str, ...]
    endogenous: tuple[str, ...]
    instruments: tuple[str, ...]


def _asked(spec: Spec, indicators: Indicators, request: Request) -> _Asked:
    targets = as_names(request.target)
    features = None if request.features is None else as_names(request.features)
    named = (*targets, *(features or ()), *request.endog, *request.instruments)
    require_kept(spec, [name for name in named if name not in indicators])
    require_target(spec, targets, request.classifies)
    if features is None:
        taken = {_origin(name, indicators) for name in named} | set(request.beside)
        if set(spec.targets) & {_origin(name, indicators) for name in targets}:
            taken.update(spec.targets)  # one column of Y is no feature for another
        features = tuple(name for name in spec.columns if name not in taken)
    exogenous = tuple(name for name in features if name not in request.endog)
    return _Asked(targets, exogenous, request.endog, request.instruments)


def _origin(name: str, indicators: Indicators) -> str:
    return indicators[name][0] if name in indicators else name


def terms_asked(node: Node, request: Request) -> list[str]:
    """Give the terms in which a row must be complete to serve the request."""
    indicators = node.spec.terms.indicators(node.every_level)
    names = itertools.chain(*_asked(node.spec, indicators, request))
    return [_origin(name, indicators) for name in names]


def choose_variables(node: Node, request: Request, contrasts: Contrasts | None = None) -> Variables:
    """A term that is named whole has all its levels, but for those that the `contrasts` omit."""
    spec = node.spec
    places = {name: j for j, name in enumerate(node.columns)}
    indicators = spec.terms.indicators(node.levels)
    targets, exogenous, *others = asked = _asked(spec, indicators, request)

    def levels_behind(names: Iterable[str]) -> Levels:
        behind = {c for name in names for c in spec.terms.categories(_origin(name, indicators))}
        categories = [name for name in spec.categorical if name in behind]
        if categories and (spec.by or spec.half_life):  # a level may have a column, but no row
            return levels_in(node.parts, spec, node.levels, categories)
        return {name: node.levels[name] for name in categories}

    if request.classifies:
        targets = tuple(spec.terms.columns(targets[0], levels_behind(targets)))
    levels = levels_behind(itertools.chain(exogenous, *others))
    endogenous, instruments = (
        _columns_of(spec, own, levels, contrasts, exogenous) for own in others
    )
    if asked.instruments and not (endogenous and instruments):
        lacking = asked.instruments if endogenous else asked.endogenous
        raise DataError(f"{listed(lacking)} has one level, or adds nothing to the other features.")
    features = (*_columns_of(spec, exogenous, levels, contrasts), *endogenous)
    names = (*features, *instruments, *targets)
    if repeated := [name for name, count in Counter(names).items() if count > 1]:
        among = "features, the instruments" if instruments else "features"
        raise UsageError(f"{listed(repeated)} is named twice among the {among} and the target.")
    everything = itertools.chain(exogenous, *others, names, asked.targets)
    terms = tuple(dict.fromkeys(_origin(name, indicators) for name in everything))
    used = {name: indicators[name] for name in names if name in indicators}
    own = [places[name] for name in names]
    seen = levels_behind((*exogenous, *asked.endogenous)) if instruments else levels
    return Variables(features, targets, own, used, seen, terms, endogenous, instruments, levels)


def require_target(spec: Spec, targets: Sequence[str], classifies: bool) -> None:
    """A classifier's is one category, and any other model's are numbers."""
    if classifies and len(targets) > 1:
        raise UsageError("A classifier has one target, the column of its labels.")
    for name in targets:
        if classifies and name not in spec.categorical:
            raise UsageError(
                f"A classifier's target is a category, and {name!r} is kept as a number. Compress "
                "with it in `categorical`, or within C() in a formula."
            )
        if not classifies and name in spec.columns and spec.terms.categories(name):
            raise UsageError(
                f"{name!r} is a category. A target is a number, such as I({quoted(name)} == 'a') "
                f"in a formula, or one indicator, such as '{name}=a'. To predict the labels, pass "
                "`model='classifier'`."
            )
    require_observed_once(spec, targets)


def require_kept(spec: Spec, terms: Sequence[str]) -> None:
    kept = set(spec.columns)
    for name in terms:
        if name in spec.left_out:
            why = spec.left_out[name]
            advice = (
                " To read it, name it in `columns`." if why in (Kind.VECTOR, *ON_REQUEST) else ""
            )
            advice += " To use it, name it in `categorical`." if why in LABELLED else ""
            raise UsageError(f"Column {name!r} was left out, as {why}.{advice}")
        if name in spec.absorb and name not in kept:
            raise UsageError(
                f"{name!r} is absorbed, so its effects explain it wholly. Leave it out."
            )
        if name == spec.time and name not in kept:
            raise UsageError(f"{name!r} is given to `time`. To fit on it too, write a `formula`.")
        if name not in kept:
            raise unknown("column", name, spec.columns)


def require_observed_once(spec: Spec, targets: Sequence[str]) -> None:
    """A target that was broadcast would pass for many times its observations."""
    for target in targets if spec.repeated else ():
        read = spec.expressions.read_for([target])
        lacking = [set(spec.repeated.get(name, ())) for name in read]
        if dims := set.intersection(*lacking) if lacking else None:
            raise NotExactError(
                f"{target!r} lacks the dimension {listed(sorted(dims))}, which another column or "
                "the filter has, so each of its values would count many times. Fit from the "
                "source, and name nothing on that dimension; or, for a matrix beside its target, "
                "give both to `dataset`."
            )


def levels_in(parts: Parts, spec: Spec, levels: Levels, categories: Sequence[str]) -> Levels:
    """Give those of the `levels`, for which the parts have columns, that some row has."""
    indicators = spec.terms.indicators(levels)
    seen: set[tuple[str, str]] = set()
    for name, is_seen in zip(spec.expanded(levels), np.any(parts.rows, axis=0), strict=True):
        if is_seen and name in indicators:
            term, *own = indicators[name]
            seen.update(zip(spec.terms.categories(term), own, strict=True))
    return {c: tuple(own for own in levels[c] if (c, own) in seen) for c in categories}


def _columns_of(
    spec: Spec,
    asked: Sequence[str],
    levels: Levels,
    contrasts: Contrasts | None,
    earlier: Sequence[str] = (),
) -> tuple[str, ...]:
    """The terms are coded for what they add to the `earlier` ones."""
    if not (levels and asked):
        return tuple(asked)
    terms = spec.terms
    if contrasts is None:
        return tuple(column for name in asked for column in terms.columns(name, levels))
    fewer = {}
    for name, own in levels.items():
        omitted = contrasts.reference.get(name, own[0] if own else "")
        if own and omitted not in own:
            raise DataError(f"No row has the reference level {indicator_name(name, omitted)!r}.")
        fewer[name] = tuple(level for level in own if level != omitted)
    in_turn = (sorted(map(terms.factors, own), key=len) for own in (earlier, asked))
    coded = codings(dict.fromkeys(itertools.chain(*in_turn)), levels, contrasts.intercept)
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
