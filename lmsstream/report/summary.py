"""A result as lines and tables, which make text or HTML."""

import itertools
from collections.abc import Iterator, Sequence

import numpy as np

from lmsstream import markup
from lmsstream.errors import listed, plural
from lmsstream.models import results
from lmsstream.models.results import (
    Classifier,
    Estimated,
    Glm,
    Ols,
    Pca,
    Penalised,
    Regression,
    Result,
)
from lmsstream.models.settings import CRITERIA, TITLES
from lmsstream.report.display import absorbed_lines, columns, expression_lines, figure, printable

_TESTS = {"breusch_pagan": "Breusch-Pagan (Koenker)", "jarque_bera": "Jarque-Bera"}
_MOST_SHOWN = 12
_MOST_INTERCEPTS = 30
_MOST_MEMBERS = 100
_OVERDISPERSED = 1.25
_WEAK = 10  # a first-stage F under this is the usual sign of weak instruments
Table = list[Sequence[str]]  # its first row and column are headings
Blocks = Iterator[str | Table]


def summarise(result: Result) -> str:
    lines = ([own] if isinstance(own, str) else columns(own) for own in _blocks(result))
    return "\n".join(map(printable, itertools.chain(*lines)))


def as_html(result: Result) -> str:
    return markup.page(
        markup.paragraph(printable(own))
        if isinstance(own, str)
        else markup.table([list(map(printable, row)) for row in own])
        for own in filter(None, _blocks(result))
    )


def _blocks(result: Result) -> Blocks:
    yield from _lines(result)
    notes = list(_notes(result))
    yield from [""] if notes and (result.members or result.by) else []
    yield from notes


def _notes(result: Result) -> Iterator[str]:
    """Say what the table does not: how columns were derived, and which rows are not in it."""
    expressions = result.design.expressions
    yield from expression_lines(expressions.derive, expressions.where, result.n_filtered or 0)
    if result.design.freq_weights:
        yield f"Each row of the source counts {result.design.freq_weights} times."
    absorbed = result.design.absorbed
    if absorbed:
        yield from absorbed_lines(absorbed.to_json())
    if (dropped := (result.n_dropped or 0) - (absorbed.n_singletons if absorbed else 0)) > 0:
        yield f"Dropped: {plural(dropped, 'row')} with a gap or no weight"


def _lines(result: Result, prefix: str = "") -> Blocks:
    if isinstance(result, Regression | Pca | Classifier):
        of = f" of {result.target}" if result.target else ""
        yield f"{prefix}{TITLES[result.model]}{of} on {result.n_rows:,} rows"
        yield ""
    if isinstance(result, Classifier):
        yield from _classifier(result)
    else:
        yield from _members(result, prefix)
    if isinstance(result, results.Unfitted):
        yield f"{prefix}not fitted. {result.problem}"
    if isinstance(result, Ols):
        yield from _ols(result)
    if isinstance(result, Glm):
        yield from _glm(result)
    if isinstance(result, Penalised):
        yield from _table(result, {})
        yield from _penalty(result, result.r2)
    if isinstance(result, Pca):
        yield from _pca(result)
    if isinstance(result, Regression) and result.by:
        yield ""
        yield _intercepts(result)


def _members(result: Result, prefix: str) -> Blocks:
    is_group = isinstance(result, results.ByGroup)
    members = list(result.members.items())
    for number, (name, member) in enumerate(members[:_MOST_MEMBERS]):
        if number:
            yield ""
        yield from _lines(member, f"{result.by} = {name}: " if is_group else prefix)
    if rest := members[_MOST_MEMBERS:]:
        unfitted = sum(isinstance(own, results.Unfitted) for _, own in rest)
        flagged = f", {unfitted:,} of them not fitted" if unfitted else ""
        yield ""
        kind = "groups" if is_group else "targets"
        yield f"The model's JSON has {len(rest):,} more {kind}{flagged}."


def _intercepts(result: Regression) -> str | Table:
    if len(result.groups) <= _MOST_INTERCEPTS:
        rows = zip(result.groups, map(figure, result.intercepts.tolist()), strict=True)
        return [(str(result.by), "intercept"), *rows]
    low, median, high = map(figure, np.quantile(result.intercepts, [0, 0.5, 1]).tolist())
    return (
        f"The {len(result.groups):,} intercepts by {result.by} run from {low} to {high}, with the "
        f"median {median}. The model's JSON has them all."
    )


def _table(result: Regression, cells: dict[str, list[str]]) -> Blocks:
    """`cells` has the columns after the coefficients, each with the intercept first."""
    estimates = [figure(value, 8) for value in result.estimates.tolist()]
    names = (results.INTERCEPT, *result.terms)
    estimates = [
        "-" if name in result.explained else own for name, own in zip(names, estimates, strict=True)
    ]
    rows = list(zip(names, estimates, *cells.values(), strict=True))
    yield [("", "coefficient", *cells), *rows[0 if result.has_one_intercept else 1 :]]
    yield ""
    yield from _references(result)
    if others := [name for name in result.explained if name != result.target]:
        yield f"Not fitted, as the effects explain each wholly: {listed(others)}"
    if result.target in result.explained:
        yield f"The effects explain {result.target} wholly, and leave nothing to fit."


def _references(result: Result) -> Iterator[str]:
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
        "z" if result.covariance.freedom is None else "t": [
            figure(value, 4) for value in inference.t_values.tolist()
        ],
        "p": list(map(_p, inference.p_values.tolist())),
        "2.5%": list(map(figure, inference.intervals[:, 0].tolist())),
        "97.5%": list(map(figure, inference.intervals[:, 1].tolist())),
    }
    yield from _table(result, cells)


def _glm(result: Glm) -> Blocks:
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


def _ols(result: Ols) -> Blocks:
    yield from _with_errors(result)
    has_effects = result.by or result.design.absorbed
    within = f"   within R² {figure(result.r2_within)}" if has_effects else ""
    yield (
        f"R² {figure(result.r2)}   adjusted R² {figure(result.adjusted_r2)}{within}   "
        f"F {figure(result.f_statistic)} (p {_p(result.f_p_value)})"
    )
    if result.stages:
        yield from _stages(result, result.stages)
    else:
        yield (
            f"AIC {figure(result.aic, 9)}   BIC {figure(result.bic, 9)}   rank {result.rank:,}   "
            f"condition number {figure(result.condition_number, 3)}"
        )
    yield from _inflation(result)
    yield from _kind_of_errors(result)
    for key, test in result.residual_tests.items():
        if test:
            yield f"{_TESTS[key]} {figure(test['statistic'])} (p {_p(test['p_value'])})"
    yield from _dependencies(result)
    yield from map(_wald, result.tests)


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
    if result.df_residual <= 0 and isinstance(result, Ols):
        yield "The fit passes through every row, so no error can be estimated."


def _classifier(result: Classifier) -> Blocks:
    """Its coefficients are as many as its features times its classes, so they are not listed."""
    lines = {name: own for name, own in result.members.items() if isinstance(own, Regression)}
    rows = [(name, figure(own.intercept), figure(own.r2)) for name, own in lines.items()]
    yield [("class", "intercept", "R²"), *rows[:_MOST_INTERCEPTS]]
    yield ""
    each = plural(len(next(iter(lines.values())).terms), "coefficient")
    yield f"The model's JSON has {each} for each of the {len(rows):,} classes."
    yield from _references(result)
    yield from _penalty(result, float(np.mean([own.r2 for own in lines.values()])))


def _penalty(result: results.WithPenalty, r2: float) -> Iterator[str]:
    ratio = "" if result.l1_ratio is None else f"   l1 ratio {figure(result.l1_ratio)}"
    yield f"R² {figure(r2)}   alpha {figure(result.alpha)}{ratio}"
    if path := result.path:
        folds = "" if path.fold_errors is None else f" over {path.fold_errors.shape[1]} folds"
        criterion = CRITERIA[str(result.alpha_chosen_by)]
        yield f"Alpha was chosen among {len(path.alphas)} by {criterion}{folds}."
        if len(path.alphas) > 1 and result.alpha == path.alphas[-1]:
            yield "It is the smallest on the path, so less of a penalty may fit better still."
    if result.standardize:
        yield "The penalty is on standardized columns; the coefficients are in the original units."


def _pca(result: Pca) -> Blocks:
    shown = result.components[:_MOST_SHOWN]
    rows: Table = [
        ("", *(f"pc{k + 1}" for k in range(len(shown)))),
        ("(variance)", *(figure(value, 5) for value in result.explained_variance[:_MOST_SHOWN])),
        ("(share)", *(f"{value:.2%}" for value in result.explained_variance_ratio[:_MOST_SHOWN])),
    ]
    for name, loadings in zip(result.terms, shown.T, strict=True):
        rows.append((name, *(f"{value:.4f}" for value in loadings)))
    yield rows
    if len(result.components) > _MOST_SHOWN:
        yield f"The model's JSON has all {len(result.components)} components."
