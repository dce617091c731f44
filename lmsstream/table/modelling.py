"""Settling `derive`, `where` and `formula` against a source's columns."""

import dataclasses
import itertools
import re
from collections.abc import Collection, Iterable, Sequence
from typing import Any

from lmsstream.errors import UsageError, keyword, unknown
from lmsstream.table.columns import LABELLED, Kind, Kinds, Vectors
from lmsstream.table.expressions.formula import Factor, Formula, Written, parse_formula
from lmsstream.table.expressions.plan import Expressions, definitions
from lmsstream.table.expressions.syntax import mistake, quoted
from lmsstream.table.spec import Spec
from lmsstream.table.terms import Term, codings, distinct, require_few_factors


def asked_expressions(spec: Spec, kinds: Kinds) -> Expressions:
    derive = definitions(spec.derive)
    for name in derive.keys() & kinds.keys():
        raise UsageError(f"There is a column {name!r} already. Give the derived one another name.")
    return Expressions(derive, spec.where, {}, dict(kinds), spec.expressions.date_orders)


def kinds_with(expressions: Expressions) -> Kinds:
    """Check the expressions, and give the kinds of the read columns and then the derived ones."""
    plan = expressions.plan()
    return {**expressions.inputs, **{name: plan.type_of(name).kind for name in expressions.derive}}


def reasons_to_leave_out(
    offered: Sequence[str], used: Collection[str], kinds: Kinds, vectors: Vectors
) -> dict[str, str]:
    """Give the kind of each column that is not used. A vector speaks for its elements."""
    used = set(used)
    unused = (name for name in offered if name not in used and kinds[name] != Kind.ELEMENT)
    return {name: str(kinds[name]) for name in unused if used.isdisjoint(vectors.get(name, ()))}


def asks_for_effects(spec: Spec) -> bool:
    """Say so before the specification is settled."""
    return bool(spec.absorb or (spec.formula is not None and parse_formula(spec.formula).absorbed))


def columns_in(factor: str, known: Collection[str] = ()) -> Term:
    """`a:b` or `a^b` is a combination of columns, unless one is named so."""
    return (factor,) if factor in known else tuple(map(str.strip, re.split("[:^]", factor)))


def only_levels(spec: Spec, kinds: Kinds) -> set[str]:
    """Among `columns`, these are named to be read for their levels, and not to be kept."""
    plain = set(spec.identifiers).difference(spec.categorical)
    return {*spec.absorb, *(name for name in plain if kinds[name] in (*LABELLED, Kind.DATE))}


def with_factors(spec: Spec, option: str, factors: Iterable[Term]) -> Spec:
    """Add factors to `absorb` or to `cluster_by`, each once."""
    earlier = map(spec.expressions.factors, getattr(spec, option))
    found = distinct(tuple(dict.fromkeys(own)) for own in (*earlier, *factors))
    require_few_factors(found)
    crossed = {":".join(own): own for own in found if len(own) > 1}
    interactions = {**spec.expressions.interactions, **crossed}
    expressions = dataclasses.replace(spec.expressions, interactions=interactions)
    names: Any = {option: tuple(map(":".join, found))}
    return dataclasses.replace(spec, expressions=expressions, **names)


def with_named_factors(spec: Spec, option: str, names: Sequence[str], kinds: Kinds) -> Spec:
    """Settle the factors that an option names, against the columns that there are."""
    factors = [columns_in(name, kinds) for name in names]
    for name in itertools.chain(*factors):
        if name not in kinds:
            raise _unknown_factor(option, name, kinds)
    unset: Any = {option: ()}
    return with_factors(dataclasses.replace(spec, **unset), option, factors)


def _unknown_factor(option: str, name: str, kinds: Kinds) -> UsageError:
    """The nearest name would be one of several that were meant, and so lose the others."""
    pieces = re.split(r"\s*[+,#* ]\s*", name)
    if len(pieces) > 1 and all(own in kinds for own in pieces):
        return UsageError(
            f"There is no column {name!r}. For each of them, pass {keyword(option, pieces)}, and "
            f"for their combinations {keyword(option, ':'.join(pieces))}."
        )
    if name.endswith(")"):
        return UsageError(
            f"There is no column {name!r}. `{option}` takes names, so pass "
            f"{keyword('derive', f'level={name}')} and {keyword(option, 'level')}."
        )
    return unknown("column", name, kinds)


def with_formula(spec: Spec, kinds: Kinds, coded: Collection[str]) -> Spec:
    """Keep what the formula needs, and any `columns` beside it.

    The `coded` columns are text that spells numbers, such as zip codes. Here they are categories.
    """
    taken = {*spec.exclude, *spec.roles.values()}
    offered = [name for name in spec.columns or kinds if name not in (*taken, *spec.identifiers)]
    usable = {*spec.columns, *spec.categorical}
    usable |= {name for name in offered if kinds[name] in (Kind.NUMBER, Kind.TEXT, Kind.CODES)}
    vectors = {
        name: tuple(column for column in own if column not in taken)
        for name, own in spec.vectors.items()
    }
    written = parse_formula(spec.formula or "", [own for own in offered if own in usable], vectors)
    codes = [name for name in coded if name not in (own.name for own in written.targets)]
    spec = dataclasses.replace(spec, categorical=(*spec.categorical, *codes))
    expressions, names = _with_derived(spec, written, kinds)
    kinds = kinds_with(expressions)
    labelled = {*spec.categorical, *(name for name in kinds if kinds[name] in LABELLED)}
    recast = {name: None for own, name in names.items() if own.is_category and name not in labelled}
    categorical = {*labelled, *recast}
    spec = dataclasses.replace(spec, expressions=expressions)
    spec = with_factors(
        spec, "absorb", (tuple(map(names.__getitem__, own)) for own in written.absorbed)
    )
    spec.check()
    intercept = written.intercept or bool(spec.absorb)  # which the effects hold in any case
    model = dataclasses.replace(written.named(names), recast=tuple(recast), intercept=intercept)
    beside = [(name,) for name in spec.columns if name not in (*taken, *only_levels(spec, kinds))]
    terms = _needed(model, beside, categorical)
    interactions = {":".join(term): term for term in terms if len(term) > 1}
    for name in interactions.keys() & kinds.keys():
        raise UsageError(f"There is a column {name!r} already, so no interaction can be named so.")
    used = dict.fromkeys(name for term in terms for name in term)
    if not used:
        raise UsageError("The formula names no column.")
    interactions = {**spec.expressions.interactions, **interactions}
    expressions = dataclasses.replace(expressions, interactions=interactions)
    read = expressions.reached_from((*used, *spec.identifiers))
    left_out = reasons_to_leave_out(offered, {*usable, *read}, kinds, spec.vectors)
    return dataclasses.replace(
        spec,
        columns=tuple(map(":".join, terms)),
        categorical=tuple(name for name in used if name in categorical),
        left_out=left_out if written.has_dot else {},
        expressions=expressions,
        model=model,
    )


def _with_derived(
    spec: Spec, written: Written, kinds: Kinds
) -> tuple[Expressions, dict[Factor, str]]:
    """Derive a column for each factor that is computed, and give every factor's name."""
    derive = dict(spec.expressions.derive)
    uses = {name: role for role, name in spec.roles.items() if role != "time"}
    uses |= dict.fromkeys(spec.exclude, "exclude")
    plain = {factor.name for factor in written.factors if not factor.is_category}
    names = {}
    for factor in (*written.factors, *written.absorbed_factors):
        name, expression = factor.name, factor.expression
        cause: object = None
        if expression is None and name not in kinds:
            cause = unknown("column", name, kinds)
        elif expression is not None and name in kinds:
            cause = f"There is a column {name!r} already. To use it, write {quoted(name)}."
        elif name in uses:
            cause = f"{name!r} is given to `{uses[name]}`, so it cannot have another use."
        if cause:
            raise mistake(written.text, factor.span, cause)
        is_labelled = name in spec.categorical or kinds.get(name) in LABELLED
        if factor.is_category and name in plain and not is_labelled:  # as in `x + C(x)`
            name, expression = f"C({name})", expression or quoted(name)
        if expression is not None:
            derive[name] = expression
        names[factor] = name
    return dataclasses.replace(spec.expressions, derive=derive), names


def _needed(model: Formula, beside: Sequence[Term], categorical: set[str]) -> list[Term]:
    """`a:b` of two categories is fitted with the levels of `b` too, unless it has no intercept."""
    terms = [*((name,) for name in model.targets), *itertools.chain(*model.sides)]
    for intercept, last in itertools.product((model.intercept, False), model.sides[1:]):
        for own in codings((*model.terms, *last), categorical, intercept).values():
            terms += [tuple(coding) for coding in own]
    return distinct(filter(None, (*terms, *beside)))
