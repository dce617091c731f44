"""A coreset to a result: one model, or one for each group and target."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from lmsstream.coreset.request import Request, references_in
from lmsstream.coreset.value import Coreset
from lmsstream.coreset.variables import Contrasts, Variables, choose_variables
from lmsstream.errors import DataError, NumericalError, UsageError
from lmsstream.models.ols import fit_ols
from lmsstream.models.pca import fit_pca
from lmsstream.models.problem import Problem
from lmsstream.models.results import ByGroup, ByTarget, Design, Regression, Result, Unfitted
from lmsstream.models.settings import NO_TARGET, Settings
from lmsstream.models.wald import with_tests
from lmsstream.table.columns import check_unique, element_names
from lmsstream.table.spec import WEIGHT_ARGUMENT


def fit_coreset(
    coreset: Coreset, request: Request, reference: Any, accepts_loss: bool, settings: Settings
) -> Result:
    formula = request.formula
    if formula and not formula.intercept and settings.model != "pca":
        settings = replace(settings, intercept=False)
    if request.instruments:
        settings.require_fit_for_instruments()
    if not len(request.target) and settings.model != "pca":
        raise UsageError(NO_TARGET)
    request = request._replace(classifies=settings.classifies)
    coreset = coreset.serving(request, accepts_loss)
    settings.require_served_by(coreset)
    variables = choose_variables(coreset.node, request)
    references = references_in(reference, variables.every_level)
    contrasts = None
    if variables.every_level and (settings.intercept or formula) and settings.model != "pca":
        contrasts = Contrasts(settings.intercept, references)
        variables = choose_variables(coreset.node, request, contrasts)
    if not variables.features and (settings.model != "ols" or not settings.intercept):
        raise UsageError("There is no feature to fit.")
    design = _design(coreset, variables, settings, (formula.text or None) if formula else None)
    folds = coreset.node.fold_labels
    filtered = coreset.n_filtered if design.expressions.where else None
    counts: dict[str, Any] = {"n_dropped": coreset.n_dropped, "n_filtered": filtered}
    heading = _heading(coreset, variables, settings, design)
    if settings.is_joint or not coreset.groups:
        whole = _fit_one(heading, coreset, variables, settings, folds)
        return replace(with_tests(whole, settings.tests), **counts)
    groups: dict[str, Result] = {}
    for group, own in coreset.by_group().items():
        chosen = variables
        try:
            if variables.every_level or settings.classifies:  # each group has its own
                chosen = choose_variables(own.node, request, contrasts)
            own_heading = _heading(own, chosen, settings, design)
            groups[group] = _fit_group(own_heading, own, chosen, settings, folds)
        except (DataError, NumericalError) as error:  # it is flagged, and the others go on
            own_heading = _heading(own, chosen, settings, design)
            groups[group] = Unfitted(**vars(own_heading), problem=str(error))
    whole = replace(ByGroup(**vars(heading)), members=groups, by=coreset.node.spec.by, **counts)
    return with_tests(whole, settings.tests)


def _design(
    coreset: Coreset, variables: Variables, settings: Settings, formula: str | None
) -> Design:
    """Give how rows are read. Each result adds its own features and levels."""
    spec = coreset.node.spec
    expressions = spec.expressions.only_for({*variables.terms, *spec.roles.values()})
    version = replace(spec, expressions=expressions, model=None, freq_weights=None).format_version
    lists = (name for name, own in spec.vectors.items() if own == element_names(name, len(own)))
    lengths = {name: len(spec.vectors[name]) for name in lists}
    has_weights = coreset.node.weighted or spec.weights not in (spec.freq_weights, WEIGHT_ARGUMENT)
    outcomes = {name: own for name in variables.targets if (own := variables.indicators.get(name))}
    return Design(
        features=(),
        poly=settings.poly,
        indicators={},
        levels={},
        na_values=spec.na_values,
        keep_values=spec.keep_values,
        units=spec.units,
        format_version=version,
        expressions=expressions,
        formula=formula,
        vectors=lengths,
        weights=spec.weights if has_weights else None,
        freq_weights=spec.freq_weights,
        outcomes=outcomes,
        is_signed=settings.classifies,
    )


def _heading(coreset: Coreset, variables: Variables, settings: Settings, design: Design) -> Result:
    """Give what every result on these variables has in common."""
    targets = variables.targets
    features = variables.features
    indicators = {name: own for name in features if (own := variables.indicators.get(name))}
    if settings.classifies:
        targets = design.outcomes[targets[0]][:1]
    return Result(
        model="iv" if variables.instruments else settings.model,
        target=targets[0] if len(targets) == 1 else targets or None,
        n_rows=coreset.n_rows,
        design=replace(design, features=features, indicators=indicators, levels=variables.levels),
        by=coreset.node.spec.by if settings.fixed_effects else None,
    )


def _fit_group(
    heading: Result,
    coreset: Coreset,
    variables: Variables,
    settings: Settings,
    folds: Sequence[str],
) -> Result:
    terms = math.comb(len(variables.features) + settings.poly, settings.poly)  # with an intercept
    terms = terms if settings.intercept else terms - 1
    if coreset.n_rows <= (terms if settings.model == "ols" else 1):
        raise DataError(f"There are too few rows: {coreset.n_rows} for {terms} coefficients.")
    return _fit_one(heading, coreset, variables, settings, folds)


def _fit_one(
    heading: Result,
    coreset: Coreset,
    variables: Variables,
    settings: Settings,
    folds: Sequence[str],
) -> Result:
    problem = Problem.of(coreset, variables, settings)
    check_unique(problem.terms)
    if settings.model == "pca":
        return fit_pca(heading, problem, settings)
    lines: Sequence[Regression]
    if settings.model == "ols":
        lines = fit_ols(heading, problem, settings, coreset, variables.places)
    else:
        from lmsstream.models.penalised import fit_classifier, fit_penalised

        if len(settings.alphas) != 1:
            coreset.node.require_folds(folds)
        if settings.classifies:
            return fit_classifier(heading, problem, settings, folds)
        lines = fit_penalised(heading, problem, settings, folds)
    if len(lines) == 1:
        return lines[0]
    members = dict(zip(problem.targets, lines, strict=True))
    return replace(ByTarget(**vars(heading)), members=members)
