"""Results to JSON and back. docs/file-format.md describes the keys."""

import dataclasses
import math
import operator
from collections.abc import Collection, Iterator, Mapping
from typing import Any

import numpy as np

from lmsstream.arrays import Floats
from lmsstream.errors import require
from lmsstream.models import covariance_json, results
from lmsstream.models.results import Design, Ols, Pca, Penalised, Regression, Result, Root
from lmsstream.models.settings import CRITERIA, TITLES
from lmsstream.plain import to_plain
from lmsstream.table.columns import texts
from lmsstream.table.expressions.plan import JSON_KEYS, Expressions
from lmsstream.table.limits import MAX_COLUMNS
from lmsstream.table.terms import Terms

FORMAT_VERSION = 2
Json = Mapping[str, Any]
Entries = Iterator[tuple[str, Any]]
# Members do not repeat these.
_OUTERMOST = {"format_version", "na_values", "keep_values", "units", "formula", "vectors"}
_OUTERMOST.update(JSON_KEYS, ("weights", "freq_weights", "outcomes", "is_signed"))
_MOST_COVARIANCES = 1_000_000  # entries in a file that also has the matrices written out
_INFERENCE = ("std_error", "t_value", "p_value", "confidence_interval")
_RESIDUAL_TESTS = ("breusch_pagan", "jarque_bera")
_TESTED = ("statistic", "df", "p_value")
_OLS_FIGURES = [own.name for own in dataclasses.fields(Ols) if own.type is float]
_PCA_ARRAYS = ("mean", "scale", "components", "explained_variance", "explained_variance_ratio")


def to_json(result: Result) -> dict[str, Any]:
    sizes = (len(own.terms) ** 2 for own in result.singles() if isinstance(own, Ols))
    return _to_json(result, (), sum(sizes) <= _MOST_COVARIANCES)


def _to_json(
    result: Result, left_out: Collection[str], with_matrix: bool, shared: Root | None = None
) -> dict[str, Any]:
    found = {key: to_plain(value) for key, value in entries(result) if key not in left_out}
    if isinstance(result, Ols):
        found |= covariance_json.to_json(result, with_matrix, shared)
    members = {}
    for name, own in result.members.items():
        members[name] = _to_json(own, _OUTERMOST, with_matrix, shared)
        if isinstance(result, results.ByTarget) and isinstance(own, Ols):
            shared = shared or own.covariance.root
    if members:
        found["groups" if isinstance(result, results.ByGroup) else "targets"] = members
    return found


def entries(result: Result) -> Entries:
    """Yield each key and value but the members and the covariance. The dearest come last."""
    design = result.design
    yield from _named(result, "model", "target", "n_rows")
    yield from _named(design, "features", "poly", "indicators", "levels", "na_values", "units")
    optional = [
        *_named(design, "keep_values", "formula", "weights", "freq_weights"),
        ("outcomes", design.outcomes or None),
        ("is_signed", design.is_signed or None),
        *_named(result, "by", "n_dropped", "n_filtered"),
        ("vectors", design.vectors or None),
    ]
    yield from ((key, value) for key, value in optional if value is not None)
    yield from design.expressions.to_json().items()
    yield "format_version", _format_version(result)
    if isinstance(result, results.Unfitted):
        yield from dict.fromkeys(("intercept", "coefficients", "r2")).items()
        yield "problem", result.problem
    if isinstance(result, Pca):
        yield from _named(result, "terms", "standardize", *_PCA_ARRAYS)
    if isinstance(result, Regression):
        yield from _regression_entries(result)
    if result.model == "classifier":
        yield "classes", results.classes_of(result)
    if isinstance(result, results.WithPenalty):
        yield from _named(result, "standardize", "alpha", "alpha_chosen_by")
        if result.l1_ratio is not None:
            yield "l1_ratio", result.l1_ratio
        if result.path:
            yield "path", {key: own for key, own in vars(result.path).items() if own is not None}
    if isinstance(result, Ols):
        yield from _ols_entries(result)


def _named(owner: object, *names: str) -> Entries:
    return ((name, getattr(owner, name)) for name in names)


def _format_version(result: Result) -> int:
    """Format 1 has neither of two models, and a quadratic one has every square and product."""
    if result.model in ("iv", "classifier"):
        return 2
    for own in result.singles() if result.design.poly == 2 else ():
        if isinstance(own, Regression | Pca) and len(own.terms) < len(own.design.every_term):
            return 2
    return result.design.format_version


def _regression_entries(result: Regression) -> Entries:
    yield from _named(result, "intercept", "r2", "has_intercept", "origin")
    yield "coefficients", dict(zip(result.terms, result.slopes.tolist(), strict=True))
    if result.by is None:
        yield "value_at_origin", result.values_at_origin[0]
        return
    yield "r2_within", result.r2_within
    yield "fixed_effects", dict(zip(result.groups, result.intercepts, strict=True))
    yield "value_at_origin", dict(zip(result.groups, result.values_at_origin, strict=True))


def _ols_entries(result: Ols) -> Entries:
    figures = (name for name in _OLS_FIGURES if name not in ("r2", "r2_within"))
    yield from _named(result, "rank", "df_residual", *figures)
    yield "errors", result.covariance.kind
    yield "df_tests", result.covariance.freedom
    yield "dependencies", [own._asdict() for own in result.dependencies]
    yield from result.residual_tests.items()
    if result.vif is not None:
        yield "vif", dict(zip(result.terms, result.vif.tolist(), strict=True))
    if result.tests:
        yield "tests", list(map(vars, result.tests))
    if result.stages:
        yield "endog", list(result.stages.first_stage)
        yield from vars(result.stages).items()
    yield from _by_term(result, "std_error", result.covariance.errors.tolist())
    inference = result.inference
    yield from _by_term(result, "t_value", inference.t_values.tolist())
    yield from _by_term(result, "p_value", inference.p_values.tolist())
    intervals = [ends if ends[0] <= ends[1] else None for ends in inference.intervals.tolist()]
    yield from _by_term(result, "confidence_interval", intervals)


def _by_term(result: Ols, key: str, values: list[Any]) -> Entries:
    yield f"intercept_{key}", values[0]
    yield f"{key}s", dict(zip(result.terms, values[1:], strict=True))


def from_json(stored: Json, outer: Result | None = None, shared: Root | None = None) -> Result:
    """Whatever is amiss raises one of `errors.MALFORMED`."""
    require(stored["model"] in TITLES and stored["poly"] in (1, 2), "its kind is unknown")
    target = stored["target"]
    heading = Result(
        model=stored["model"],
        target=target if isinstance(target, str | None) else texts(target),
        n_rows=operator.index(stored["n_rows"]),
        design=_design(stored, outer),
        by=_text(stored.get("by")),
        n_dropped=_count(stored.get("n_dropped")),
        n_filtered=_count(stored.get("n_filtered")),
    )
    common = vars(heading)
    if "groups" in stored:
        groups = {name: from_json(own, heading) for name, own in stored["groups"].items()}
        require(groups and heading.by and not outer, "it has no groups")
        return dataclasses.replace(results.ByGroup(**common), members=groups)
    if "problem" in stored:
        return results.Unfitted(**common, problem=str(stored["problem"]))
    if heading.model == "pca":
        return _pca(stored, heading)
    if heading.model == "classifier":
        classes = _members(stored, texts(stored["classes"]), heading)
        named = ((own.target, (target, name)) for name, own in classes.items())
        is_whole = all(heading.design.outcomes[str(column)] == own for column, own in named)
        require(is_whole and len(classes) > 1, "its classes are not its targets")
        return dataclasses.replace(
            results.Classifier(**common, **_penalty(stored)), members=classes
        )
    if "targets" in stored:
        targets = _members(stored, texts(target), heading)
        return dataclasses.replace(results.ByTarget(**common), members=targets)
    require(isinstance(target, str), "it names no target")
    line = common | _line(stored, heading)
    if heading.model in ("ols", "iv"):
        return _ols(stored, line, shared)
    penalised = Penalised(**line, **_penalty(stored))
    require(not penalised.path or penalised.path.coefficients is not None, "its path is not whole")
    return penalised


def _members(stored: Json, names: tuple[str, ...], heading: Result) -> dict[str, Result]:
    members: dict[str, Result] = {}
    shared = None
    for name in names:
        own = members[name] = from_json(stored["targets"][name], heading, shared)
        require(isinstance(own, Regression) and own.by == heading.by, "its targets differ")
        require(vars(own)["groups"] == vars(members[names[0]])["groups"], "its targets differ")
        shared = shared or (own.covariance.root if isinstance(own, Ols) else None)
    require(members, "it has no targets")
    return members


def _design(stored: Json, outer: Result | None) -> Design:
    features = texts(stored["features"])
    levels = {name: texts(own) for name, own in stored["levels"].items()}
    indicators = {name: texts(own) for name, own in stored["indicators"].items()}
    expressions = outer.design.expressions if outer else Expressions.from_json(stored)
    terms = Terms((), levels, expressions.interactions)
    for name, (term, *combination) in indicators.items():
        is_whole = 0 < len(combination) == len(terms.categories(term))
        require(is_whole and name == terms.column(term, combination), f"{name!r} is no indicator")
    own = {"features": features, "poly": stored["poly"], "indicators": indicators, "levels": levels}
    if outer:
        is_within = {*features} <= {*outer.design.features} and {*levels} <= {*outer.design.levels}
        require(is_within, "its members have other features")
        return dataclasses.replace(outer.design, **own)
    texts(list(stored["units"].values()))
    lengths = {name: operator.index(own) for name, own in stored.get("vectors", {}).items()}
    is_held = (
        all(own > 0 for own in lengths.values()) and sum(lengths.values()) <= 100 * MAX_COLUMNS
    )
    require(is_held, "a vector has no such length")
    design = Design(
        **own,
        na_values=texts(stored["na_values"]),
        keep_values=texts(stored["keep_values"]) if "keep_values" in stored else None,
        units=stored["units"],
        format_version=stored["format_version"],
        expressions=expressions,
        formula=_text(stored.get("formula")),
        vectors=lengths,
        weights=_text(stored.get("weights")),
        freq_weights=_text(stored.get("freq_weights")),
        outcomes={name: texts(own) for name, own in stored.get("outcomes", {}).items()},
        is_signed=bool(stored.get("is_signed")) or stored["model"] == "classifier",
    )
    scored = design.with_targets(list(design.outcomes))
    columns = scored.spec(None).terms.indicators(scored.used_levels) if design.outcomes else {}
    require(
        all(columns[name] == own for name, own in design.outcomes.items()),
        "a target is no indicator",
    )
    spec = design.spec(None)
    spec.require_computable()
    require(spec.width(design.used_levels) <= 2 * MAX_COLUMNS, "it has too many columns")
    require({*features} <= {*spec.expanded(design.used_levels)}, "a feature lacks its levels")
    return design


def _terms(names: Any, design: Design) -> tuple[str, ...]:
    """Put the names in the design's order, which sorting a file's keys would have lost."""
    terms = tuple(name for name in design.every_term if name in names)
    is_whole = len(terms) == len(names) and {*design.features} <= {*terms}
    require(is_whole, "its coefficients do not match its features")
    return terms


def _array(values: Any, *shape: int, finite: bool = True) -> Floats:
    array = np.array(values, float)
    require(array.shape == shape, "its coefficients do not match its features")
    require(not finite or np.isfinite(array).all(), "it lacks a coefficient")
    return array


def _text(value: Any) -> str | None:
    return None if value is None else texts([value])[0]


def _count(value: Any) -> int | None:
    return None if value is None else operator.index(value)


def _figure(value: Any) -> float:
    return math.nan if value is None else float(value)


def _line(stored: Json, heading: Result) -> dict[str, Any]:
    terms = _terms(stored["coefficients"], heading.design)
    intercepts = stored["fixed_effects"] if heading.by else {"": stored["intercept"]}
    values = stored["value_at_origin"] if heading.by else {"": stored["value_at_origin"]}
    groups = tuple(intercepts)
    return {
        "terms": terms,
        "slopes": _array([stored["coefficients"][name] for name in terms], len(terms)),
        "has_intercept": bool(stored["has_intercept"]),
        "groups": groups,
        "intercepts": _array(list(intercepts.values()), len(groups)),
        "origin": _array(stored["origin"], len(heading.design.features)),
        "values_at_origin": _array([values[group] for group in groups], len(groups)),
        "r2": _figure(stored["r2"]),
        "r2_within": _figure(stored.get("r2_within")),
    }


def _ols(stored: Json, line: dict[str, Any], shared: Root | None) -> Ols:
    *columns, ends = (
        [stored[f"intercept_{key}"], *(stored[f"{key}s"][name] for name in line["terms"])]
        for key in _INFERENCE
    )
    errors, t_values, p_values = (_array(own, len(own), finite=False) for own in columns)
    intervals = _array([own or [None, None] for own in ends], len(ends), 2, finite=False)
    tests = {key: _figures(stored[key], *_TESTED) for key in _RESIDUAL_TESTS if key in stored}
    vif = None
    if "vif" in stored:
        vif = np.array([float(stored["vif"][name] or math.inf) for name in line["terms"]])
    found = stored["dependencies"]
    line.update({name: _figure(stored.get(name)) for name in _OLS_FIGURES})
    return Ols(
        **line,
        covariance=results.Covariance(
            str(stored["errors"]),
            operator.index(stored["df_tests"]),
            errors,
            *covariance_json.from_json(stored, line["terms"], line["groups"], shared),
        ),
        rank=operator.index(stored["rank"]),
        df_residual=operator.index(stored["df_residual"]),
        dependencies=tuple(
            results.Dependency(texts(own["columns"]), own["intercept"]) for own in found
        ),
        residual_tests=tests,
        vif=vif,
        tests=tuple(map(_test, stored.get("tests", ()))),
        stages=_stages(stored) if stored["model"] == "iv" else None,
        stored_inference=results.Inference(t_values, p_values, intervals),
    )


def _figures(stored: Json | None, *needed: str) -> results.Figures | None:
    if stored is None:
        return None
    figures = {key: own if type(own) is int else _figure(own) for key, own in stored.items()}
    require(figures.keys() >= set(needed), "a test is not whole")
    return figures


def _test(stored: Json) -> results.WaldTest:
    figures = (_figure(stored[key]) for key in ("statistic", "p_value", "estimate", "std_error"))
    statistic, p_value, *single = figures
    freedom = (operator.index(stored[key]) for key in ("df", "df_denominator"))
    values: Any = statistic, p_value, *freedom, *single, _text(stored["problem"])
    return results.WaldTest(str(stored["hypothesis"]), *values)


def _stages(stored: Json) -> results.Stages:
    needed = "f_statistic", "f_p_value", "partial_r2"
    first: Any = {
        name: _figures(dict(stored["first_stage"][name]), *needed)
        for name in texts(stored["endog"])
    }
    tests = (_figures(stored[key], *_TESTED) for key in ("sargan", "basmann"))
    return results.Stages(
        texts(stored["instruments"]), first, _figure(stored["cragg_donald"]), *tests
    )


def _penalty(stored: Json) -> dict[str, Any]:
    path = None
    if "path" in stored:
        arrays = {key: np.array(own, float) for key, own in stored["path"].items()}
        path = results.Path(**arrays)
        is_aligned = {own.shape[:1] for own in arrays.values()} == {path.alphas.shape}
        require(is_aligned and stored["alpha_chosen_by"] in CRITERIA, "its path is not whole")
        require(path.fold_errors is None or path.fold_errors.ndim == 2, "its path is not whole")
    return {
        "standardize": bool(stored["standardize"]),
        "alpha": float(stored["alpha"]),
        "l1_ratio": float(stored["l1_ratio"]) if "l1_ratio" in stored else None,
        "alpha_chosen_by": stored["alpha_chosen_by"],
        "path": path,
    }


def _pca(stored: Json, heading: Result) -> Pca:
    terms = texts(stored["terms"])
    require(terms == _terms(terms, heading.design), "its terms are out of order")
    k = len(terms)
    count = len(stored["components"])
    return Pca(
        **vars(heading),
        terms=terms,
        standardize=bool(stored["standardize"]),
        mean=_array(stored["mean"], k),
        scale=_array(stored["scale"], k),
        components=_array(stored["components"], count, k),
        explained_variance=_array(stored["explained_variance"], count, finite=False),
        explained_variance_ratio=_array(stored["explained_variance_ratio"], count),
    )
