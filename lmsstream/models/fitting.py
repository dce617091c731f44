"""A coreset to a result: one model, or one for each group and target."""

import math
from collections.abc import Sequence
from dataclasses import replace

from lmsstream.coreset.value import Coreset
from lmsstream.coreset.variables import Variables, choose_variables, present_levels
from lmsstream.errors import DataError, NumericalError, UsageError
from lmsstream.models.ols import fit_ols
from lmsstream.models.pca import fit_pca
from lmsstream.models.problem import Problem
from lmsstream.models.results import ByGroup, ByTarget, Design, Regression, Result, Unfitted
from lmsstream.models.settings import Settings
from lmsstream.table.columns import Names, check_unique


def fit_coreset(
    coreset: Coreset, target: Names, features: Names | None, accepts_loss: bool, settings: Settings
) -> Result:
    settings.require_served_by(coreset)
    drops_a_level = settings.intercept and settings.model != "pca"
    variables = choose_variables(coreset.node, target, features, accepts_loss, drops_a_level)
    if not variables.targets and settings.model != "pca":
        raise UsageError("Name the column to predict with `target`.")
    if not variables.features and (settings.model != "ols" or not settings.intercept):
        raise UsageError("There is no feature to fit.")
    folds = coreset.node.fold_labels
    if settings.is_joint or not coreset.groups:
        result = _fit_one(coreset, variables, settings, folds)
        return replace(result, n_dropped=coreset.n_dropped)
    groups = {}
    for group, own in coreset.by_group().items():
        chosen = variables
        if variables.categories:  # each group has its own levels
            chosen = choose_variables(own.node, target, features, True, drops_a_level)
        groups[group] = _fit_group(own, chosen, settings, folds)
    whole = ByGroup(**vars(_heading(coreset, variables, settings)))
    return replace(whole, members=groups, by=coreset.node.spec.by, n_dropped=coreset.n_dropped)


def _heading(coreset: Coreset, variables: Variables, settings: Settings) -> Result:
    """Give what every result on these variables has in common."""
    spec = coreset.node.spec
    features, targets = variables.features, variables.targets
    design = Design(
        features,
        settings.poly,
        {name: pair for name, pair in variables.indicators.items() if name not in targets},
        {name: present_levels(coreset.node, name) for name in variables.categories},
        spec.na_values,
        spec.keep_values,
        spec.units,
        spec.format_version,
    )
    return Result(
        model=settings.model,
        target=targets[0] if len(targets) == 1 else targets or None,
        n_rows=coreset.n_rows,
        design=design,
        by=spec.by if settings.fixed_effects else None,
    )


def _fit_group(
    coreset: Coreset, variables: Variables, settings: Settings, folds: Sequence[str]
) -> Result:
    """A group that cannot be fitted is flagged, and the others go on."""
    terms = math.comb(len(variables.features) + settings.poly, settings.poly)  # with an intercept
    terms = terms if settings.intercept else terms - 1
    try:
        if coreset.n_rows <= (terms if settings.model == "ols" else 1):
            raise DataError(f"There are too few rows: {coreset.n_rows} for {terms} coefficients.")
        return _fit_one(coreset, variables, settings, folds)
    except (DataError, NumericalError) as error:
        return Unfitted(**vars(_heading(coreset, variables, settings)), problem=str(error))


def _fit_one(
    coreset: Coreset, variables: Variables, settings: Settings, folds: Sequence[str]
) -> Result:
    heading = _heading(coreset, variables, settings)
    problem = Problem.of(coreset, variables, settings)
    check_unique(problem.terms)
    if settings.model == "pca":
        return fit_pca(heading, problem, settings)
    lines: Sequence[Regression]
    if settings.model == "ols":
        lines = fit_ols(heading, problem, settings, coreset, variables.places)
    else:
        from lmsstream.models.penalised import fit_penalised

        if len(settings.alphas) != 1:
            coreset.node.require_folds(folds)
        lines = fit_penalised(heading, problem, settings, folds)
    if len(lines) == 1:
        return lines[0]
    members = dict(zip(problem.targets, lines, strict=True))
    return replace(ByTarget(**vars(heading)), members=members)
