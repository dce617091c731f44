"""What a model is to be fitted on, whether a formula says it or a target and features do."""

import dataclasses
import itertools
from collections.abc import Mapping
from typing import Any, NamedTuple

from lmsstream.errors import NotExactError, UsageError, keyword, listed, require_text, unknown
from lmsstream.table.columns import Names, as_names, in_full
from lmsstream.table.expressions.checking import Type
from lmsstream.table.expressions.formula import Factor, Formula, parse_formula
from lmsstream.table.expressions.syntax import mistake, parse
from lmsstream.table.labels import label_text
from lmsstream.table.spec import Spec
from lmsstream.table.terms import Levels
from lmsstream.table.tokens import as_tokens


class Request(NamedTuple):
    target: Names
    features: Names | None  # None for every other column
    formula: Formula | None = None
    endog: tuple[str, ...] = ()  # features that the instruments stand in for
    instruments: tuple[str, ...] = ()
    classifies: bool = False  # the target is a category
    beside: tuple[str, ...] = ()  # columns that are no features unless they are named


class Naming(NamedTuple):
    """A model's columns, as the caller names them."""

    target: Names | None = None
    features: Names | None = None
    formula: str | None = None
    endog: Names | None = None
    instruments: Names | None = None
    clusters: tuple[str, ...] = ()

    def check(self) -> None:
        require_text("formula", self.formula)
        if self.formula is not None and (self.target is not None or self.features is not None):
            raise UsageError("Give `formula`, or `target` and `features`, not both.")
        has_endog, has_instruments = (bool(names_in(own)) for own in self[3:5])
        if self.formula is not None and (has_endog or has_instruments):
            raise UsageError("In a `formula`, write the instruments as in 'y ~ x + [a ~ z1 + z2]'.")
        if has_endog != has_instruments:
            raise UsageError("Give `endog` and `instruments` together.")


def names_in(given: Names | None) -> tuple[str, ...]:
    return () if given is None else as_names(given)


def request_for(spec: Spec, naming: Naming) -> Request:
    """What is not given is taken from the formula that the coreset was made with, if it has one."""
    naming.check()
    target, features, formula, *others = naming[:5]
    vectors = spec.kept_vectors
    if target is not None and vectors.keys() & as_names(target):
        target = in_full(as_names(target), vectors)
    endog, instruments = (in_full(names_in(own), vectors, names_in(target)) for own in others)
    if features is not None:
        features = in_full(as_names(features), vectors, (*names_in(target), *instruments))
    model = spec.model if formula is None else _among_kept(spec, formula, naming.clusters)
    plain = Request(() if target is None else target, features, None, endog, instruments)
    plain = plain._replace(beside=naming.clusters)
    if model is None:
        return plain
    is_same = target is None or not model.targets or set(as_names(target)) == set(model.targets)
    if target is None:
        target = model.targets[0] if len(model.targets) == 1 else model.targets
    if features is not None or not is_same:
        return plain._replace(target=target)
    terms, *own = (tuple(map(":".join, terms)) for terms in model.sides)
    if endog:  # the formula then gives only the features
        features = [name for name in (*terms, *own[0]) if name not in instruments]
        return Request(target, features, dataclasses.replace(model, text=""), endog, instruments)
    return Request(target, terms, model, own[0], own[1])


def plain_request(spec: Spec, target: Names | None, features: Names | None) -> Request:
    """Give that of a solver which knows nothing of instruments."""
    request = request_for(spec, Naming(target, features))
    if request.instruments:
        raise UsageError(
            "The coreset's formula has instruments. Use lmsstream.fit, or name the `features`."
        )
    return request


def _among_kept(spec: Spec, text: str, clusters: tuple[str, ...]) -> Formula:
    """Give the formula in the names under which the coreset keeps its terms."""
    single = [name for name in spec.columns if name not in spec.expressions.interactions]
    written = parse_formula(text, [own for own in single if own not in clusters], spec.kept_vectors)
    advice = f"Compress with {keyword('formula', written.text)}, or fit from the source."
    absorbed = {frozenset(spec.expressions.factors(name)) for name in spec.absorb}
    if written.absorbed and absorbed != {frozenset(f.name for f in t) for t in written.absorbed}:
        held = f"the effects of {listed(spec.absorb)}" if absorbed else "no effects"
        raise NotExactError(f"The coreset has absorbed {held}, and can take no others. {advice}")
    known = {own for name in spec.columns for own in spec.terms.factors(name)}
    names = {}
    for factor in written.factors:
        is_written = written.text[slice(*factor.span)] != "."
        if (name := _kept_as(spec, factor, known) if is_written else factor.name) is None:
            is_known = factor.name in (*known, *spec.expressions.inputs, *spec.left_out)
            if factor.expression is None and not is_known:
                cause = unknown("column", factor.name, single)
                raise mistake(written.text, factor.span, f"{cause} If the source has it: {advice}")
            what = f"{factor.name} as a category" if factor.is_category else factor.name
            if not factor.is_category and _kept_as(spec, factor._replace(is_category=True), known):
                what += " as a number, but only as a category, which C() gives"
            raise NotExactError(f"The coreset does not keep {what}. {advice}")
        names[factor] = name
    model = written.named(names)
    kept = {frozenset(own): own for own in map(spec.terms.factors, spec.columns)}
    for term in (*itertools.chain(*model.sides), *((name,) for name in model.targets)):
        if frozenset(term) not in kept:
            raise NotExactError(f"The coreset does not keep {':'.join(term)}. {advice}")
    terms, endog, instruments = (tuple(kept[frozenset(t)] for t in own) for own in model.sides)
    if written.has_dot:  # a derived column may be kept under another name than it is written
        taken = {*model.targets, *map(":".join, (*endog, *instruments))}
        terms = tuple(term for term in terms if ":".join(term) not in taken)
    return dataclasses.replace(model, terms=terms, endog=endog, instruments=instruments)


def _kept_as(spec: Spec, factor: Factor, known: set[str]) -> str | None:
    """A column that was derived by the same expression serves, whatever its name."""
    names = [factor.name, f"C({factor.name})"][: 1 + factor.is_category]
    if factor.expression is not None:
        root = parse(factor.expression).root
        same = [name for name, text in spec.expressions.derive.items() if parse(text).root == root]
        names = sorted(same, key=lambda name: name != factor.name)
        names += [root.value] if root.operation == "column" else []

    def serves(name: str) -> bool:
        """The formula must mean here what it would mean on the source."""
        if factor.is_category or name not in spec.categorical:
            return factor.is_category == (name in spec.categorical)
        if factor.expression is None:
            return not (spec.model and name in spec.model.recast)
        return name in spec.computed and spec.plan.type_of(name) == Type.TEXT

    return next((name for name in names if name in known and serves(name)), None)


def references_in(given: Any, levels: Levels) -> Mapping[str, str]:
    """Match each `COLUMN=LEVEL` with a level of one of the model's categories."""
    found: dict[str, str] = {}
    for token in as_tokens(given):
        name, level = split_reference(token, tuple(levels))
        level = level if level in levels[name] else label_text(level)
        if level not in levels[name]:
            raise UsageError(f"In {name!r}: {unknown('level', level, levels[name])}")
        if found.setdefault(name, level) != level:
            raise UsageError(f"`reference` gives two levels of {name!r}.")
    return found


def split_reference(token: str, categories: tuple[str, ...]) -> tuple[str, str]:
    """A name and a level may both hold `=`."""
    for name in sorted(categories, key=len, reverse=True):
        for start in (f"{name}=", f"C({name})=", f"{name[2:-1]}=" if name[:2] == "C(" else None):
            if start and token.startswith(start):
                return name, token.removeprefix(start)
    if "=" not in token:
        raise UsageError(f"`reference` takes COLUMN=LEVEL, not {token!r}.")
    name = token.partition("=")[0]
    known = f"Its categories are {', '.join(map(repr, categories))}." if categories else ""
    raise UsageError(
        f"`reference` names {name!r}, which is no category of the model. {known}".strip()
    )
