"""Results to JSON. docs/file-format.md describes the keys."""

import dataclasses
import functools
from collections.abc import Collection, Iterator
from typing import Any

from lmsstream.models import covariance_json, results
from lmsstream.models.effects_json import effects_by_level, ties_by_level
from lmsstream.models.results import Estimated, Glm, Ols, Pca, Regression, Result, Root
from lmsstream.models.settings import GLMS
from lmsstream.plain import to_plain
from lmsstream.table.expressions.plan import JSON_KEYS

FORMAT_VERSION = 2
Entries = Iterator[tuple[str, Any]]
# Members do not repeat these.
_OUTERMOST = {"format_version", "na_values", "keep_values", "units", "formula", "vectors"}
_OUTERMOST.update(JSON_KEYS, ("weights", "freq_weights", "outcomes", "is_signed", "forgetting"))
_OUTERMOST.update(("absorb", "n_levels", "connected_sets", "df_absorbed", "n_singletons", "ties"))
_MOST_COVARIANCES = 1_000_000  # entries in a file that also has the matrices written out
FIGURES = {
    kind: [own.name for own in dataclasses.fields(kind) if own.type is float] for kind in (Ols, Glm)
}
_PCA_ARRAYS = ("mean", "scale", "components", "explained_variance", "explained_variance_ratio")


def to_json(result: Result) -> dict[str, Any]:
    sizes = (len(own.terms) ** 2 for own in result.singles() if isinstance(own, Estimated))
    return _to_json(result, (), sum(sizes) <= _MOST_COVARIANCES)


def _to_json(
    result: Result, left_out: Collection[str], with_matrix: bool, shared: Root | None = None
) -> dict[str, Any]:
    found = {key: plain(value) for key, value in entries(result) if key not in left_out}
    if isinstance(result, Estimated):
        found |= covariance_json.to_json(result, with_matrix, shared)
    members = {}
    for name, own in result.members.items():
        members[name] = _to_json(own, _OUTERMOST, with_matrix, shared)
        if isinstance(result, results.ByTarget) and isinstance(own, Estimated):
            shared = shared or own.covariance.root
    if members:
        found["groups" if isinstance(result, results.ByGroup) else "targets"] = members
    return found


def plain(value: Any) -> Any:
    """A value with an entry for each absorbed level is a function, which makes it on demand."""
    return value() if callable(value) else to_plain(value)


def entries(result: Result) -> Entries:
    """Yield each key and value but the members and the covariance. The dearest come last."""
    design = result.design
    yield from _named(result, "model", "target", "n_rows")
    yield from _named(design, "features", "poly", "indicators", "levels", "na_values", "units")
    optional = [
        *_named(design, "keep_values", "formula", "weights", "freq_weights"),
        ("outcomes", design.outcomes or None),
        ("is_signed", design.is_signed or None),
        *_named(result, "by", "n_dropped", "n_filtered", "weight_sum"),
        ("vectors", design.vectors or None),
        ("forgetting", design.forgetting or None),
    ]
    yield from ((key, value) for key, value in optional if value is not None)
    yield from design.expressions.to_json().items()
    yield "format_version", _format_version(result)
    if design.absorbed:
        yield from design.absorbed.to_json().items()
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
    if isinstance(result, Ols | Glm):
        yield from _estimated_entries(result)
    if design.absorbed:
        yield "ties", functools.partial(ties_by_level, design.absorbed)
    if design.absorbed and isinstance(result, Regression) and result.effects is not None:
        yield "effects", functools.partial(effects_by_level, design.absorbed, result.effects)


def _named(owner: object, *names: str) -> Entries:
    return ((name, getattr(owner, name)) for name in names)


def _format_version(result: Result) -> int:
    """Format 1 has none of these models, and a quadratic one has every square and product."""
    if result.model in ("iv", "classifier", *GLMS):
        return 2
    for own in result.singles() if result.design.poly == 2 else ():
        if isinstance(own, Regression | Pca) and len(own.terms) < len(own.design.every_term):
            return 2
    return result.design.format_version


def _regression_entries(result: Regression) -> Entries:
    yield from _named(result, "intercept", "r2", "has_intercept", "origin")
    yield "coefficients", dict(zip(result.terms, result.slopes.tolist(), strict=True))
    if result.design.absorbed:
        yield from _named(result, "r2_within", "explained")
    if result.by is None:
        yield "value_at_origin", result.values_at_origin[0]
        return
    yield "r2_within", result.r2_within
    yield "fixed_effects", dict(zip(result.groups, result.intercepts, strict=True))
    yield "value_at_origin", dict(zip(result.groups, result.values_at_origin, strict=True))


def _estimated_entries(result: Ols | Glm) -> Entries:
    figures = (name for name in FIGURES[type(result)] if name not in ("r2", "r2_within"))
    yield from _named(result, "rank", "df_residual", *figures)
    yield "errors", result.covariance.kind
    yield "df_tests", result.covariance.freedom
    if clusters := result.covariance.clusters:
        yield from {"cluster_by": list(clusters), "n_clusters": clusters}.items()
    yield "dependencies", [own._asdict() for own in result.dependencies]
    if result.tests:
        yield "tests", list(map(vars, result.tests))
    yield from _named(result, "n_iterations") if isinstance(result, Glm) else _ols_entries(result)
    yield from _by_term(result, "std_error", result.covariance.errors.tolist())
    inference = result.inference
    yield from _by_term(result, "t_value", inference.t_values.tolist())
    yield from _by_term(result, "p_value", inference.p_values.tolist())
    intervals = [ends if ends[0] <= ends[1] else None for ends in inference.intervals.tolist()]
    yield from _by_term(result, "confidence_interval", intervals)


def _ols_entries(result: Ols) -> Entries:
    yield from result.residual_tests.items()
    if result.vif is not None:
        yield "vif", dict(zip(result.terms, result.vif.tolist(), strict=True))
    if result.stages:
        yield "endog", list(result.stages.first_stage)
        yield from vars(result.stages).items()


def _by_term(result: Estimated, key: str, values: list[Any]) -> Entries:
    yield f"intercept_{key}", values[0]
    yield f"{key}s", dict(zip(result.terms, values[1:], strict=True))
