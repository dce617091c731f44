"""Scoring a model on a coreset. Squared error is a second moment, so that is exact."""

import dataclasses
from collections.abc import Sequence

import numpy as np

from lmsstream.arrays import Floats
from lmsstream.coreset.fading import Pooling
from lmsstream.coreset.merging import columns_that_may_hold
from lmsstream.coreset.node import Node
from lmsstream.coreset.parts import Parts
from lmsstream.coreset.request import Request
from lmsstream.coreset.value import Coreset
from lmsstream.coreset.variables import levels_in, require_observed_once
from lmsstream.errors import DataError, NotExactError, keyword, listed
from lmsstream.models.results import ByGroup, Design, Result
from lmsstream.models.scores import Judge, Score, Tally
from lmsstream.table.expressions.syntax import parse
from lmsstream.table.spec import WEIGHT_ARGUMENT, Spec
from lmsstream.table.units import require_same_units

_ADVICE = "Compress the rows with the model's own options, or score their source."


def score_coreset(result: Result, coreset: Coreset, complete_cases: bool) -> Score:
    judge = Judge(result)
    if judge.family:
        raise NotExactError(f"A {result.model} model's error needs every row. Score their source.")
    if result.design.absorbed or coreset.absorption:
        raise NotExactError(
            "With absorbed effects, in the model or the coreset, a row's error needs its levels, "
            "which a coreset does not keep. Score the source."
        )
    wanted = judge.design.spec(result.by)
    kept = _kept_terms(wanted, judge.design, coreset.node.spec)
    _require_same_gaps(wanted, coreset.node)
    if result.design.poly == 2 and coreset.degree < 4:
        raise NotExactError(
            "A quadratic model's error needs fourth moments. Compress with `degree=4`."
        )
    require_observed_once(coreset.node.spec, judge.targets)
    pooling = Pooling.FIXED_EFFECTS if result.by else Pooling.POOLED
    pooling = Pooling.APART if isinstance(result, ByGroup) else pooling
    coreset = coreset.serving(Request((), list(kept.values())), complete_cases, pooling)
    node = coreset.node
    known = {name: j for j, name in enumerate(node.columns)}
    places = {}
    for name in judge.design.features:  # a level that these rows lack is a column of zeros
        term, *levels = judge.design.indicators.get(name, (name,))
        level_of = dict(zip(wanted.terms.categories(term), levels, strict=True))
        own = [level_of[category] for category in node.spec.terms.categories(kept[term])]
        places[name] = known.get(node.spec.terms.column(kept[term], own), -1)
    tallies: dict[str, Tally] = {}
    for group, own_parts in coreset.parts.by_group.items() if result.by else [("", None)]:
        parts = coreset.parts if own_parts is None else coreset.parts.select(own_parts)
        if result.by and group not in judge.members.groups:
            raise DataError(f"In column {result.by!r}, the model has not seen the group {group!r}.")
        if not (member := judge.members.fitted_for(group)):
            continue
        design = member.result.design
        for name, seen in levels_in(parts, node.spec, node.levels, list(design.levels)).items():
            for level in sorted(set(seen) - set(design.levels[name])):
                raise DataError(f"In column {name!r}, the model has not seen the level {level!r}.")
        columns = [places[name] for name in (*design.features, *judge.targets)]
        rows, weights = _rows_about(parts, columns, np.r_[member.surface.origin, judge.centre])
        features, targets = np.hsplit(rows, [len(design.features)])
        tally = judge.tally(member, group, features, targets, weights, parts.n_rows)
        name = judge.members.name_for(group)
        tallies[name] = tallies[name] + tally if name in tallies else tally
    n_dropped = coreset.n_dropped + coreset.n_rows - sum(own.n_rows for own in tallies.values())
    where, weighted_by = node.spec.expressions.where, node.spec.weights
    facts = {"where": where, "n_filtered": coreset.n_filtered} if where else {}
    if node.weighted or weighted_by != WEIGHT_ARGUMENT:
        facts["weights"] = weighted_by
    return judge.score(tallies, False, n_dropped=n_dropped, forgetting=coreset.forgetting, **facts)


def _rows_about(parts: Parts, columns: Sequence[int], origin: Floats) -> tuple[Floats, Floats]:
    """Give rows less the origin, and weights. A sketch's are made up there, and so keep digits."""
    if parts.has_real_rows:
        return parts.with_columns(np.array(columns)).rows - origin, parts.weights
    factor = parts.factor.select(columns)
    rows = dataclasses.replace(factor, origin=factor.origin - origin).stand_ins()
    return rows, np.full(len(rows), factor.weight / len(rows))


def _require_same_gaps(wanted: Spec, node: Node) -> None:
    for token in sorted(set(wanted.na_values) - set(node.spec.na_values)):
        if held := set(columns_that_may_hold(node, token)).intersection(wanted.needed):
            raise NotExactError(
                f"The model has {keyword('na_values', token)}, which the coreset may hold as data "
                f"in column {listed(sorted(held))}. {_ADVICE}"
            )


def _kept_terms(wanted: Spec, design: Design, spec: Spec) -> dict[str, str]:
    """Give the coreset's name for each term that the model takes, if it means the same there."""
    if wanted.by and wanted.by != spec.by:
        raise NotExactError(
            f"The model needs each row's group. Compress with {keyword('by', wanted.by)}."
        )
    held = {frozenset(spec.terms.factors(name)): name for name in spec.columns}
    kept = {}
    fitted = {design.indicators.get(name, (name,))[0] for name in design.features}
    within = {own for name in fitted for own in wanted.terms.factors(name)} - fitted
    for name in (own for own in wanted.columns if own not in within):
        factors = wanted.terms.factors(name)
        if frozenset(factors) not in held:
            raise NotExactError(f"The coreset does not keep {name!r}. {_ADVICE}")
        kept[name] = held[frozenset(factors)]
        for own in factors:
            if (own in wanted.categorical) != (own in spec.categorical):
                kind = "a category" if own in wanted.categorical else "a number"
                raise NotExactError(f"The coreset does not keep {own!r} as {kind}. {_ADVICE}")
    ours, theirs = wanted.expressions.derive, spec.expressions.derive
    factors = tuple(own for name in wanted.columns for own in wanted.terms.factors(name))
    for name in filter(
        ours.__contains__, wanted.expressions.reached_from((*factors, wanted.by or ""))
    ):
        if name not in theirs or parse(ours[name]).root != parse(theirs[name]).root:
            raise NotExactError(
                f"The model derives {name!r} as {ours[name]}, and the coreset does not. {_ADVICE}"
            )
    read = {name: unit for name, unit in spec.units.items() if name in wanted.needed}
    require_same_units(wanted.units, read, "The coreset")
    return kept
