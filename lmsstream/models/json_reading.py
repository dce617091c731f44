"""A model's JSON back to its result, with a check of everything that it will be trusted for."""

import dataclasses
import math
import operator
from collections.abc import Mapping
from typing import Any

import numpy as np

from lmsstream.arrays import Floats
from lmsstream.errors import require
from lmsstream.models import covariance_json, effects_json, results
from lmsstream.models.json_form import FIGURES
from lmsstream.models.results import Design, Glm, Ols, Pca, Penalised, Regression, Result, Root
from lmsstream.models.settings import CRITERIA, GLMS, TITLES
from lmsstream.table.columns import texts
from lmsstream.table.expressions.plan import Expressions
from lmsstream.table.limits import MAX_COLUMNS
from lmsstream.table.terms import Terms

Json = Mapping[str, Any]
_INFERENCE = ("std_error", "t_value", "p_value", "confidence_interval")
_RESIDUAL_TESTS = ("breusch_pagan", "jarque_bera")
_TESTED = ("statistic", "df", "p_value")


def from_json(stored: Json, outer: Result | None = None, shared: Root | None = None) -> Result:
    """Whatever is amiss raises one of `errors.MALFORMED`."""
    require(stored["model"] in TITLES and stored["poly"] in (1, 2), "its kind is unknown")
    target = stored["target"]
    heading = Result(
        model=stored["model"],
        target=target if isinstance(target, str | None) else texts(target),
        n_rows=operator.index(stored["n_rows"]),
        design=_design(stored, outer),
        weight_sum=float(stored["weight_sum"]) if "weight_sum" in stored else None,
        by=_text(stored.get("by")),
        n_dropped=_count(stored.get("n_dropped")),
        n_filtered=_count(stored.get("n_filtered")),
    )
    common = vars(heading)
    if "groups" in stored:
        groups = {name: from_json(own, heading) for name, own in stored["groups"].items()}
        require(
            groups and heading.by and not (outer or heading.design.absorbed), "it has no groups"
        )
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
        return _ols(stored, _estimated(stored, line, shared, Ols))
    if heading.model in GLMS:
        own = _estimated(stored, line, shared, Glm)
        return Glm(**own, n_iterations=operator.index(stored["n_iterations"]))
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
        absorbed=effects_json.absorbed_from(stored, expressions),
        forgetting=_forgetting(stored.get("forgetting", {})),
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


def _forgetting(stored: Json) -> Json:
    counts = {key: operator.index(stored[key]) for key in ("n_late", "n_ahead") if key in stored}
    needed = ["latest", *(("step", "start") if "window" in stored else ("half_life",))]
    require(not stored or stored.keys() >= set(needed), "it lacks its stretch of time")
    return {**stored, **counts}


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
    groups, design = tuple(intercepts), heading.design
    effects = None
    if design.absorbed:
        effects = effects_json.effects_from(stored, design.absorbed, design.expressions)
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
        "effects": effects,
        "explained": texts(stored.get("explained", [])),
    }


def _estimated(
    stored: Json, line: dict[str, Any], shared: Root | None, kind: type[Ols | Glm]
) -> dict[str, Any]:
    *columns, ends = (
        [stored[f"intercept_{key}"], *(stored[f"{key}s"][name] for name in line["terms"])]
        for key in _INFERENCE
    )
    errors, t_values, p_values = (_array(own, len(own), finite=False) for own in columns)
    intervals = _array([own or [None, None] for own in ends], len(ends), 2, finite=False)
    freedom = (
        None if kind is Glm or stored["errors"] == "none" else operator.index(stored["df_tests"])
    )
    root = covariance_json.from_json(stored, line["terms"], line["groups"], shared)
    named = texts(stored.get("cluster_by", []))
    clusters = {name: operator.index(stored["n_clusters"][name]) for name in named} or None
    return {
        **line,
        **{name: _figure(stored.get(name)) for name in FIGURES[kind]},
        "covariance": results.Covariance(str(stored["errors"]), freedom, errors, *root, clusters),
        "rank": operator.index(stored["rank"]),
        "df_residual": operator.index(stored["df_residual"]),
        "dependencies": tuple(
            results.Dependency(texts(own["columns"]), own["intercept"])
            for own in stored["dependencies"]
        ),
        "tests": tuple(map(_test, stored.get("tests", ()))),
        "stored_inference": results.Inference(t_values, p_values, intervals),
    }


def _ols(stored: Json, estimated: dict[str, Any]) -> Ols:
    tests = {key: _figures(stored[key], *_TESTED) for key in _RESIDUAL_TESTS if key in stored}
    vif = None
    if "vif" in stored:
        vif = np.array([float(stored["vif"][name] or math.inf) for name in estimated["terms"]])
    stages = _stages(stored) if stored["model"] == "iv" else None
    return Ols(**estimated, residual_tests=tests, vif=vif, stages=stages)


def _figures(stored: Json | None, *needed: str) -> results.Figures | None:
    if stored is None:
        return None
    figures = {key: own if type(own) is int else _figure(own) for key, own in stored.items()}
    require(figures.keys() >= set(needed), "a test is not whole")
    return figures


def _test(stored: Json) -> results.WaldTest:
    figures = (_figure(stored[key]) for key in ("statistic", "p_value", "estimate", "std_error"))
    statistic, p_value, *single = figures
    freedom = operator.index(stored["df"]), _count(stored["df_denominator"])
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
