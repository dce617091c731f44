"""A coreset to a result: one model, or one for each group and target."""

import functools
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

from lmsstream.coreset.request import Request, references_in
from lmsstream.coreset.value import Coreset
from lmsstream.coreset.variables import Contrasts, Variables, choose_variables
from lmsstream.errors import DataError, UsageError
from lmsstream.models.attempts import Attempts
from lmsstream.models.least_squares import Projection
from lmsstream.models.ols import fit_ols, projection_of
from lmsstream.models.pca import fit_pca
from lmsstream.models.problem import Problem
from lmsstream.models.results import ByGroup, ByTarget, Design, Regression, Result, Unfitted
from lmsstream.models.settings import GLMS, Settings, require_folds
from lmsstream.models.wald import with_tests
from lmsstream.table.columns import check_unique, element_names
from lmsstream.table.spec import WEIGHT_ARGUMENT

if TYPE_CHECKING:
    from lmsstream.models.rereading.table import Table


def fit_coreset(
    coreset: Coreset,
    request: Request,
    reference: Any,
    accepts_loss: bool,
    settings: Settings,
    table: "Table | None" = None,
) -> Result:
    """The `table` is read again only if the model needs its rows."""
    formula = request.formula
    if formula and not formula.intercept and settings.model != "pca":
        settings = replace(settings, intercept=False)
    if coreset.absorption:  # whose effects hold the constant in any case
        settings = replace(settings, intercept=True)
    settings.require_fit_for(request)
    request = request._replace(classifies=settings.classifies)
    coreset = coreset.serving(request, accepts_loss, settings.pooling)
    settings.require_served_by(coreset, table is not None)
    if not settings.why_rows_are_needed(coreset.degree, coreset.node.weighted):
        table = None
    variables = choose_variables(coreset.node, request)
    references = references_in(reference, variables.every_level)
    contrasts = None
    if variables.every_level and (settings.intercept or formula) and settings.model != "pca":
        contrasts = Contrasts(settings.intercept, references)
        variables = choose_variables(coreset.node, request, contrasts)
    if not variables.features and (settings.model not in ("ols", *GLMS) or not settings.intercept):
        raise UsageError("There is no feature to fit.")
    design = _design(coreset, variables, settings, (formula.text or None) if formula else None)
    filtered = coreset.n_filtered if design.expressions.where else None
    counts: dict[str, Any] = {"n_dropped": coreset.n_dropped, "n_filtered": filtered}
    is_grouped = bool(coreset.groups) and not settings.is_joint
    coresets = coreset.by_group() if is_grouped else {"": coreset}
    headings: dict[str, Result] = {}

    def problem_of(group: str, own: Coreset) -> Problem:
        chosen = variables
        headings[group] = _heading(own, chosen, settings, design)
        if group and (variables.every_level or settings.classifies):  # each group has its own
            chosen = choose_variables(own.node, request, contrasts)
            headings[group] = _heading(own, chosen, settings, design)
        if group:
            _require_enough_rows(own, chosen, settings)
        problem = Problem.of(own, chosen, settings)
        check_unique(problem.terms)
        return problem

    attempts = Attempts()
    problems = attempts.each(coresets, problem_of)
    fitted = _Fitter(settings, coreset, coresets, headings, attempts).fitted(problems, table)
    if not is_grouped:
        return replace(with_tests(fitted[""], settings.tests), **counts)
    groups = {
        group: fitted.get(group) or Unfitted(**vars(own), problem=attempts.failures[group])
        for group, own in headings.items()
    }
    heading = _heading(coreset, variables, settings, design)
    whole = replace(ByGroup(**vars(heading)), members=groups, by=coreset.node.spec.by, **counts)
    return with_tests(whole, settings.tests)


def _design(
    coreset: Coreset, variables: Variables, settings: Settings, formula: str | None
) -> Design:
    """Give how rows are read. Each result adds its own features and levels."""
    spec = coreset.node.spec
    roles = (name for role, name in spec.roles.items() if role != "time")
    expressions = spec.expressions.only_for({*variables.terms, *roles, *spec.absorb})
    plain: Any = dict.fromkeys(("model", "freq_weights", "time", "window", "step"))
    version = (
        2 if spec.half_life else replace(spec, expressions=expressions, **plain).format_version
    )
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
        absorbed=coreset.absorption.absorbed if coreset.absorption else None,
        forgetting=coreset.forgetting,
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
        weight_sum=float(coreset.weights.sum()) if coreset.node.spec.half_life else None,
        design=replace(design, features=features, indicators=indicators, levels=variables.levels),
        by=coreset.node.spec.by if settings.fixed_effects else None,
    )


def _require_enough_rows(coreset: Coreset, variables: Variables, settings: Settings) -> None:
    terms = math.comb(len(variables.features) + settings.poly, settings.poly)  # with an intercept
    terms = terms if settings.intercept else terms - 1
    if coreset.n_rows <= (terms if settings.model in ("ols", *GLMS) else 1):
        raise DataError(f"There are too few rows: {coreset.n_rows} for {terms} coefficients.")


@dataclass(frozen=True)
class _Fitter:
    """It takes each problem to its solver. They are by group, or else there is one under ""."""

    settings: Settings
    whole: Coreset
    coresets: Mapping[str, Coreset]
    headings: Mapping[str, Result]
    attempts: Attempts

    @functools.cached_property
    def folds(self) -> tuple[str, ...]:
        return self.whole.node.fold_labels

    def fitted(
        self, problems: Mapping[str, Problem], table: "Table | None"
    ) -> Mapping[str, Result]:
        if self.settings.is_glm and table:
            from lmsstream.models.glm.fitting import fit_glms

            return fit_glms(
                self.headings, problems, self.settings, self.whole, table, self.attempts
            )
        if self.settings.model == "ols":
            return self._least_squares(problems, table)
        return self.attempts.each(problems, self._other)

    def _least_squares(
        self, problems: Mapping[str, Problem], table: "Table | None"
    ) -> Mapping[str, Result]:
        settings, attempts = self.settings, self.attempts
        fits = attempts.each(problems, lambda _, problem: projection_of(problem))
        read = {}
        if table:
            from lmsstream.models.rereading.errors import read_linear_errors

            read = read_linear_errors(table, self.whole, fits, attempts)
            fits = {group: fits[group] for group in read}

        def result(group: str, fit: Projection) -> Result:
            heading = self.headings[group]
            return _of_lines(
                heading, fit_ols(heading, fit, settings, self.coresets[group], read.get(group))
            )

        return attempts.each(fits, result)

    def _other(self, group: str, problem: Problem) -> Result:
        settings, heading, folds = self.settings, self.headings[group], self.folds
        if settings.model == "pca":
            return fit_pca(heading, problem, settings)
        from lmsstream.models.penalised import fit_classifier, fit_penalised

        if len(settings.alphas) != 1:
            require_folds(self.coresets[group], folds)
        if settings.classifies:
            return fit_classifier(heading, problem, settings, folds)
        return _of_lines(heading, fit_penalised(heading, problem, settings, folds))


def _of_lines(heading: Result, lines: Sequence[Regression]) -> Result:
    if len(lines) == 1:
        return lines[0]
    return replace(ByTarget(**vars(heading)), members={str(own.target): own for own in lines})
