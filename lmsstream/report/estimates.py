"""A regression's table of coefficients, and what is said beneath it."""

from collections.abc import Iterator, Sequence

import numpy as np

from lmsstream.errors import listed
from lmsstream.models import results
from lmsstream.models.results import (
    Estimated,
    Glm,
    Ols,
    Regression,
    Result,
)
from lmsstream.report.display import figure

_MOST_SHOWN = 12
_TESTS = {"breusch_pagan": "Breusch-Pagan (Koenker)", "jarque_bera": "Jarque-Bera"}
_OVERDISPERSED = 1.25
_WEAK = 10  # a first-stage F under this is the usual sign of weak instruments
Table = list[Sequence[str]]  # its first row and column are headings
Blocks = Iterator[str | Table]


def coefficient_table(result: Regression, cells: dict[str, list[str]]) -> Blocks:
    """`cells` has the columns after the coefficients, each with the intercept first."""
    estimates = [figure(value, 8) for value in result.estimates.tolist()]
    names = (results.INTERCEPT, *result.terms)
    estimates = [
        "-" if name in result.explained else own for name, own in zip(names, estimates, strict=True)
    ]
    rows = list(zip(names, estimates, *cells.values(), strict=True))
    yield [("", "coefficient", *cells), *rows[result.shown]]
    yield ""
    yield from reference_lines(result)
    if others := [name for name in result.explained if name != result.target]:
        yield f"Not fitted, as the effects explain each wholly: {listed(others)}"
    if result.target in result.explained:
        yield f"The effects explain {result.target} wholly, and leave nothing to fit."


def reference_lines(result: Result) -> Iterator[str]:
    design = result.design
    omitted = {
        name: set(own) - set(design.used_levels[name]) for name, own in design.levels.items()
    }
    if references := [f"{name}={min(own)}" for name, own in omitted.items() if len(own) == 1]:
        yield f"Reference: {', '.join(references)}"


def _p(value: float) -> str:
    return "<1e-300" if value < 1e-300 else figure(value, 3)


def _with_errors(result: Estimated) -> Blocks:
    inference = result.inference
    cells = {
        "std error": list(map(figure, result.covariance.errors.tolist())),
        result.covariance.ratio_name: [figure(value, 4) for value in inference.t_values.tolist()],
        "p": list(map(_p, inference.p_values.tolist())),
        "2.5%": list(map(figure, inference.intervals[:, 0].tolist())),
        "97.5%": list(map(figure, inference.intervals[:, 1].tolist())),
    }
    yield from coefficient_table(result, cells)


def glm_table(result: Glm) -> Blocks:
    yield from _with_errors(result)
    ratio = f"   LR χ² {figure(result.lr_statistic)} (p {_p(result.lr_p_value)})"
    yield (
        f"Deviance {figure(result.deviance, 9)}   null deviance {figure(result.null_deviance, 9)}"
        f"   pseudo R² {figure(result.r2)}{'' if np.isnan(result.lr_statistic) else ratio}"
    )
    yield (
        f"Log-likelihood {figure(result.log_likelihood, 9)}   AIC {figure(result.aic, 9)}   "
        f"BIC {figure(result.bic, 9)}   rank {result.rank:,}   iterations {result.n_iterations}"
    )
    dispersion = result.pearson_chi2 / result.df_residual if result.df_residual > 0 else np.nan
    is_assumed = result.model == "poisson" and result.covariance.kind == "classical"
    if is_assumed and dispersion > _OVERDISPERSED:
        yield (
            f"The variance is {figure(dispersion, 3)} times the mean, so these errors are too "
            "small. Robust or clustered ones allow for that."
        )
    yield from _kind_of_errors(result)
    yield from _dependencies(result)
    yield from map(_wald, result.tests)


def ols_table(result: Ols) -> Blocks:
    has_effects = result.by or result.design.absorbed
    within = f"   within R² {figure(result.r2_within)}" if has_effects else ""
    if not result.covariance.is_given:
        yield from _faded_table(result, within)
        return
    yield from _with_errors(result)
    yield (
        f"R² {figure(result.r2)}   adjusted R² {figure(result.adjusted_r2)}{within}   "
        f"F {figure(result.f_statistic)} (p {_p(result.f_p_value)})"
    )
    if result.stages:
        yield from _stages(result, result.stages)
    else:
        yield f"AIC {figure(result.aic, 9)}   BIC {figure(result.bic, 9)}   {_rank(result)}"
    yield from _inflation(result)
    yield from _kind_of_errors(result)
    for key, test in result.residual_tests.items():
        if test:
            yield f"{_TESTS[key]} {figure(test['statistic'])} (p {_p(test['p_value'])})"
    yield from _dependencies(result)
    yield from map(_wald, result.tests)


def _faded_table(result: Ols, within: str) -> Blocks:
    yield from coefficient_table(result, {})
    yield f"R² {figure(result.r2)}{within}   {_rank(result)}"
    for name, own in result.stages.first_stage.items() if result.stages else ():
        yield f"First stage of {name}: partial R² {figure(own['partial_r2'])}"
    yield from _inflation(result)
    yield from _dependencies(result)
    yield "There are no standard errors: the weights say how old a row is, and not how precise."


def _rank(result: Ols) -> str:
    return f"rank {result.rank:,}   condition number {figure(result.condition_number, 3)}"


def _inflation(result: Ols) -> Iterator[str]:
    factors = dict(
        zip(result.terms, () if result.vif is None else result.vif.tolist(), strict=False)
    )
    finite = sorted(
        (name for name in factors if factors[name] < np.inf), key=lambda name: -factors[name]
    )
    if len(factors) > 1 and finite:
        some = ", the largest" if len(finite) > 5 else ""
        shown = ", ".join(f"{name} {figure(factors[name], 3)}" for name in finite[:5])
        yield f"Variance inflation (VIF){some}: {shown}"


def _wald(test: results.WaldTest) -> str:
    if test.problem:
        return f"Test {test.hypothesis}: not made. {test.problem}"
    difference = f"   difference {figure(test.estimate)} (std error {figure(test.std_error)})"
    statistic = f"F({test.df:,}, {test.df_denominator}) {figure(test.statistic)}"
    if test.df_denominator is None:
        statistic = f"χ²({test.df:,}) {figure(test.df * test.statistic)}"
    return (
        f"Test {test.hypothesis}: {statistic} "
        f"(p {_p(test.p_value)}){'' if np.isnan(test.estimate) else difference}"
    )


def _stages(result: Ols, stages: results.Stages) -> Iterator[str]:
    yield f"Instruments: {listed(stages.instruments)}"
    strengths = [own["f_statistic"] for own in stages.first_stage.values()]
    for name, own in stages.first_stage.items():
        yield (
            f"First stage of {name}: F {figure(own['f_statistic'])} (p {_p(own['f_p_value'])})   "
            f"partial R² {figure(own['partial_r2'])}"
        )
    if len(strengths) > 1:
        strengths.append(stages.cragg_donald)
        yield f"Cragg-Donald F {figure(stages.cragg_donald)}"
    if any(own < _WEAK for own in strengths):
        yield f"An F under {_WEAK} is a sign of weak instruments, which bias the fit."
    if stages.sargan and stages.basmann:
        sargan, basmann = (
            f"{figure(own['statistic'])} (p {_p(own['p_value'])})"
            for own in (stages.sargan, stages.basmann)
        )
        yield f"Overidentification on {stages.sargan['df']} df: Sargan {sargan}   Basmann {basmann}"
        if result.by or result.design.absorbed:
            yield "Of those two, only Basmann's test allows for the fixed effects."
        if result.covariance.kind != "classical":
            yield "Both assume independent errors of equal variance."


def _kind_of_errors(result: Estimated) -> Iterator[str]:
    covariance = result.covariance
    if covariance.kind.startswith("HC"):
        yield f"Standard errors are robust ({covariance.kind})."
    if covariance.kind != "clustered":
        return
    if covariance.clusters:
        each = (f"{name} ({count:,} clusters)" for name, count in covariance.clusters.items())
        yield f"Standard errors are clustered by {' and '.join(each)}."
    else:
        yield f"Standard errors are clustered in {(covariance.freedom or 0) + 1:,} groups."
    is_net = covariance.root is not None and covariance.root.less is not None
    dependent = {name for found in result.dependencies for name in found.columns}
    undefined = (result.terms[j] for j in np.flatnonzero(np.isnan(covariance.errors[1:])))
    if lacking := [name for name in undefined if name not in dependent]:
        why = ", or has a negative variance" if is_net else ""
        yield f"The clusters give no error for {listed(lacking)}: each rests on a single one{why}."
    if is_net:
        yield "Clustered in two ways, the covariance is not positive, so some tests cannot be made."


def _dependencies(result: Estimated) -> Iterator[str]:
    found = [own for own in result.dependencies if not set(own.columns) <= set(result.explained)]
    besides = ", given the effects" if result.design.absorbed else ", with the intercept"
    for dependency in found[:_MOST_SHOWN]:
        also = besides if dependency.intercept else ""
        yield f"Dependent columns: {listed(dependency.columns)}{also}."
    if len(found) > _MOST_SHOWN:
        yield f"There are {len(found) - _MOST_SHOWN:,} more dependencies."
    if found:
        yield "Their coefficients are undetermined: those of least norm are shown, without errors."
    indicators = result.design.indicators
    if result.design.absorbed and any(set(own.columns) <= indicators.keys() for own in found):
        yield "To leave out a reference level of a:C(b), write a + a:C(b)."
    if result.df_residual <= 0 and isinstance(result, Ols):
        yield "The fit passes through every row, so no error can be estimated."
