"""`fit`: a model, or one for each group and target, from a coreset."""

import math
from collections import Counter
from collections.abc import Sequence
from typing import Any

import numpy as np

from lmsstream.arrays import Floats
from lmsstream.coreset.file import reads_as_format_1
from lmsstream.coreset.value import Coreset, as_coreset
from lmsstream.coreset.variables import Variables, present_levels
from lmsstream.errors import DataError, NumericalError, UsageError
from lmsstream.files import PathLike
from lmsstream.models.clusters import Clusters
from lmsstream.models.least_squares import norm
from lmsstream.models.model import Model
from lmsstream.models.ols import Ols
from lmsstream.models.pca import fit_pca
from lmsstream.models.problem import Problem
from lmsstream.models.quadratic import quadratic_names
from lmsstream.models.residuals import Residuals
from lmsstream.models.settings import Settings
from lmsstream.table.schema import check_unique

Report = dict[str, Any]


def fit(
    coreset: Coreset | PathLike,
    target: str | Sequence[str] | None = None,
    features: Sequence[str] | None = None,
    *,
    model: str = "ols",
    alpha: float | Sequence[float] | None = None,
    l1_ratio: float | None = None,
    components: int | None = None,
    intercept: bool = True,
    no_intercept: bool = False,
    standardize: bool = False,
    robust: bool = False,
    poly: int = 1,
    complete_cases: bool = False,
    pooled: bool = False,
    fixed_effects: bool = False,
    cluster: bool = False,
) -> Model:
    """The model that all the rows would give. The arguments carry the names of the command's flags.

    `features` defaults to every other column. Without `alpha`, or with several, the best is chosen:
    over the coreset's folds if it has any, and otherwise by GCV for ridge and by AIC for the rest.
    """
    if isinstance(alpha, str):
        raise UsageError("alpha takes a number or several. Leave it out to have it chosen.")
    alphas = () if alpha is None else tuple(map(float, np.ravel(alpha)))
    intercept = intercept and not no_intercept
    settings = Settings(
        model,
        alphas,
        l1_ratio,
        components,
        intercept,
        standardize,
        robust,
        poly,
        pooled,
        fixed_effects,
        cluster,
    )
    coreset = as_coreset(coreset)
    settings.require_served_by(coreset)

    def variables_of(own: Coreset) -> Variables:
        return own.variables(
            () if target is None else target, features, complete_cases, intercept and model != "pca"
        )

    variables = variables_of(coreset)
    if not variables.targets and model != "pca":
        raise UsageError("Name the column to predict with --target.")
    if not variables.features and (model != "ols" or not intercept):
        raise UsageError("There is no feature to fit.")
    schema = coreset.summary.recipe.schema
    described = {
        "format_version": 1 if reads_as_format_1(schema) else 2,
        "na_values": schema.na_values,
        "keep_values": schema.keep_values,
        "units": schema.units,
        "n_dropped": coreset.n_dropped,
    }
    folds = coreset.summary.fold_labels
    if settings.is_joint or not coreset.groups:
        return _model(_fit_one(coreset, variables, settings, folds) | described)
    groups = {
        group: _fit_group(
            own, variables_of(own) if variables.categories else variables, settings, folds
        )
        for group, own in coreset.by_group().items()
    }
    return _model(
        _heading(coreset, variables, settings) | {"by": schema.by, "groups": groups} | described
    )


def _model(report: Report) -> Model:
    return Model(report | {"format_version": 2} if _lacks_terms(report) else report)


def _lacks_terms(report: Report) -> bool:
    """In format 1 a quadratic model has every square and product."""
    if report["poly"] != 2:
        return False
    if inner := report.get("groups") or report.get("targets"):
        return any(map(_lacks_terms, inner.values()))
    terms = report.get("terms") or report["coefficients"]
    return terms is not None and len(terms) < len(quadratic_names(report["features"]))


def _heading(coreset: Coreset, variables: Variables, settings: Settings) -> Report:
    targets = variables.targets
    used = {name: pair for name, pair in variables.indicators.items() if name in variables.features}
    return {
        "model": settings.model,
        "target": targets[0] if len(targets) == 1 else list(targets) or None,
        "n_rows": coreset.n_rows,
        "features": variables.features,
        "poly": settings.poly,
        "indicators": used,
        "levels": {name: present_levels(coreset.summary, name) for name in variables.categories},
    }


def _fit_group(
    coreset: Coreset, variables: Variables, settings: Settings, folds: Sequence[str]
) -> Report:
    """A group that cannot be fitted is flagged, and the others go on."""
    terms = (
        math.comb(len(variables.features) + settings.poly, settings.poly) - 1 + settings.intercept
    )
    try:
        if coreset.n_rows <= (terms if settings.model == "ols" else 1):
            raise DataError(f"There are too few rows: {coreset.n_rows} for {terms} coefficients.")
        return _fit_one(coreset, variables, settings, folds)
    except (DataError, NumericalError) as error:
        return (
            _heading(coreset, variables, settings)
            | dict.fromkeys(("intercept", "coefficients", "r2"))
            | {"problem": str(error)}
        )


def _fit_one(
    coreset: Coreset, variables: Variables, settings: Settings, folds: Sequence[str]
) -> Report:
    heading = _heading(coreset, variables, settings)
    problem = Problem.of(
        coreset, variables, settings.poly, settings.intercept, settings.fixed_effects
    )
    check_unique(problem.terms)
    if settings.model == "pca":
        return heading | {"target": None, "terms": problem.terms} | fit_pca(problem, settings)
    if settings.fixed_effects:
        heading["by"] = coreset.summary.recipe.schema.by
    reports, count = {}, len(variables.features)
    for number, target in enumerate(variables.targets):
        own = problem.for_target(number)
        if settings.model == "ols":
            slopes, report = _ols(
                coreset,
                own,
                settings,
                [*variables.places[:count], variables.places[count + number]],
            )
        else:
            from lmsstream.models.penalised import fit_penalised

            if len(settings.alphas) != 1:
                coreset.summary.require_folds(folds)
            slopes, report = fit_penalised(own, settings, folds)
        reports[target] = (
            heading | {"target": target} | _line(own, slopes, report.get("df_residual")) | report
        )
    return reports[variables.targets[0]] if len(reports) == 1 else heading | {"targets": reports}


def _ols(
    coreset: Coreset, problem: Problem, settings: Settings, places: list[int]
) -> tuple[Floats, Report]:
    ols, log_weight = Ols(problem), sum(part.log_weight for part in coreset.parts.values())
    residuals = (
        None if settings.why_no_residual_moments(coreset) else Residuals(ols, coreset.parts, places)
    )
    if settings.cluster:
        sizes: Counter[str] = Counter()
        for key, part in coreset.parts.items():
            sizes[key.group] += part.n_rows
        table = ols.table(log_weight, clusters=Clusters.of(problem, ols.solver, ols.slopes, sizes))
    elif settings.robust and residuals:
        table = ols.table(log_weight, residuals.hc1_scores())
    else:
        table = ols.table(log_weight)
    return ols.slopes, table | (residuals.tests() if residuals else {})


def _line(problem: Problem, slopes: Floats, freedom: int | None) -> Report:
    """The coefficients, how well they fit, and the point from which `predict` measures."""
    if not np.isfinite(slopes).all():
        raise NumericalError("The coefficients overflow float64. Rescale the columns.")
    total, direction = problem.total, np.r_[-slopes, 1.0]
    residual = norm(problem.matrix @ direction)
    spread = norm((total.centred if problem.has_constant else problem.matrix)[:, -1])
    unexplained = (residual / spread) ** 2 if spread else math.nan
    report: Report = {
        "intercept": 0.0,
        "coefficients": dict(zip(problem.terms, slopes, strict=True)),
        "r2": 1 - unexplained,
    }
    if freedom is not None:
        report["adjusted_r2"] = (
            1 - unexplained * (problem.n_rows - problem.has_constant) / freedom
            if freedom > 0
            else None
        )
    if not problem.intercept:
        return report | {
            "has_intercept": False,
            "origin": 0 * problem.origin,
            "value_at_origin": 0.0,
        }
    intercepts = {group: factor.mean @ direction for group, factor in problem.by_intercept.items()}
    values = {
        group: problem.value_at_origin(factor, slopes)
        for group, factor in problem.by_intercept.items()
    }
    report |= {"has_intercept": True, "origin": problem.origin}
    if not problem.fixed_effects:
        return report | {"intercept": intercepts[""], "value_at_origin": values[""]}
    within = norm(problem.matrix[:, -1])
    r2_within = 1 - (residual / within) ** 2 if within else None
    return report | {
        "intercept": None,
        "fixed_effects": intercepts,
        "r2_within": r2_within,
        "value_at_origin": values,
    }
