"""A result as text for people."""

from collections.abc import Iterator

import numpy as np

from lmsstream.errors import listed, plural
from lmsstream.models import results
from lmsstream.models.results import Ols, Pca, Penalised, Regression, Result
from lmsstream.models.settings import CRITERIA, MODELS
from lmsstream.report.display import columns, expression_lines, figure, printable

_TESTS = {"breusch_pagan": "Breusch-Pagan (Koenker)", "jarque_bera": "Jarque-Bera"}
_MOST_SHOWN = 12


def summarise(result: Result) -> str:
    notes = list(_notes(result))
    gap = [""] if notes and (result.members or result.by) else []
    return "\n".join(map(printable, [*_lines(result), *gap, *notes]))


def _notes(result: Result) -> Iterator[str]:
    """Say what the table does not: how columns were derived, and which rows are not in it."""
    expressions = result.design.expressions
    yield from expression_lines(expressions.derive, expressions.where, result.n_filtered or 0)
    if result.n_dropped:
        yield f"Dropped: {plural(result.n_dropped, 'row')} with a gap or no weight"


def _lines(result: Result, prefix: str = "") -> Iterator[str]:
    for number, (name, member) in enumerate(result.members.items()):
        if number:
            yield ""
        is_group = isinstance(result, results.ByGroup)
        yield from _lines(member, f"{result.by} = {name}: " if is_group else prefix)
    if isinstance(result, results.Unfitted):
        yield f"{prefix}not fitted. {result.problem}"
    if isinstance(result, Regression | Pca):
        of = f" of {result.target}" if result.target else ""
        yield f"{prefix}{MODELS[result.model]}{of} on {result.n_rows:,} rows"
        yield ""
    if isinstance(result, Ols):
        yield from _ols(result)
    if isinstance(result, Penalised):
        yield from _penalised(result)
    if isinstance(result, Pca):
        yield from _pca(result)
    if isinstance(result, Regression) and result.by:
        rows = zip(result.groups, map(figure, result.intercepts.tolist()), strict=True)
        yield ""
        yield from columns([(result.by, "intercept"), *rows])


def _table(result: Regression, cells: dict[str, list[str]]) -> Iterator[str]:
    """`cells` has the columns after the coefficients, each with the intercept first."""
    estimates = [figure(value, 8) for value in result.estimates.tolist()]
    rows = list(zip((results.INTERCEPT, *result.terms), estimates, *cells.values(), strict=True))
    yield from columns([("", "coefficient", *cells), *rows[0 if result.has_one_intercept else 1 :]])
    yield ""
    design = result.design
    omitted = {
        name: set(own) - set(design.used_levels[name]) for name, own in design.levels.items()
    }
    if references := [f"{name}={min(own)}" for name, own in omitted.items() if len(own) == 1]:
        yield f"Reference: {', '.join(references)}"


def _p(value: float) -> str:
    return "<1e-300" if value < 1e-300 else figure(value, 3)


def _ols(result: Ols) -> Iterator[str]:
    inference = result.inference
    cells = {
        "std error": list(map(figure, result.covariance.errors.tolist())),
        "t": [figure(value, 4) for value in inference.t_values.tolist()],
        "p": list(map(_p, inference.p_values.tolist())),
        "2.5%": list(map(figure, inference.intervals[:, 0].tolist())),
        "97.5%": list(map(figure, inference.intervals[:, 1].tolist())),
    }
    yield from _table(result, cells)
    within = f"   within R² {figure(result.r2_within)}" if result.by else ""
    yield (
        f"R² {figure(result.r2)}   adjusted R² {figure(result.adjusted_r2)}{within}   "
        f"F {figure(result.f_statistic)} (p {_p(result.f_p_value)})"
    )
    yield (
        f"AIC {figure(result.aic, 9)}   BIC {figure(result.bic, 9)}   rank {result.rank:,}   "
        f"condition number {figure(result.condition_number, 3)}"
    )
    yield from _kind_of_errors(result)
    for key, test in result.residual_tests.items():
        if test:
            yield f"{_TESTS[key]} {figure(test['statistic'])} (p {_p(test['p_value'])})"
    yield from _dependencies(result)


def _kind_of_errors(result: Ols) -> Iterator[str]:
    covariance = result.covariance
    if covariance.kind == "HC1":
        yield "Standard errors are robust (HC1)."
    if covariance.kind == "clustered":
        yield f"Standard errors are clustered in {covariance.freedom + 1:,} groups."
        dependent = {name for found in result.dependencies for name in found.columns}
        undefined = (result.terms[j] for j in np.flatnonzero(np.isnan(covariance.errors[1:])))
        if lacking := [name for name in undefined if name not in dependent]:
            yield f"The clusters give no error for {listed(lacking)}: each rests on a single one."


def _dependencies(result: Ols) -> Iterator[str]:
    found = result.dependencies
    for dependency in found[:_MOST_SHOWN]:
        also = ", with the intercept" if dependency.intercept else ""
        yield f"Dependent columns: {listed(dependency.columns)}{also}."
    if len(found) > _MOST_SHOWN:
        yield f"There are {len(found) - _MOST_SHOWN:,} more dependencies."
    if found:
        yield "Their coefficients are undetermined: those of least norm are shown, without errors."
    if result.df_residual <= 0:
        yield "The fit passes through every row, so no error can be estimated."


def _penalised(result: Penalised) -> Iterator[str]:
    yield from _table(result, {})
    ratio = "" if result.l1_ratio is None else f"   l1 ratio {figure(result.l1_ratio)}"
    yield f"R² {figure(result.r2)}   alpha {figure(result.alpha)}{ratio}"
    if path := result.path:
        folds = "" if path.fold_errors is None else f" over {path.fold_errors.shape[1]} folds"
        criterion = CRITERIA[str(result.alpha_chosen_by)]
        yield f"Alpha was chosen among {len(path.alphas)} by {criterion}{folds}."
        if len(path.alphas) > 1 and result.alpha == path.alphas[-1]:
            yield "It is the smallest on the path, so less of a penalty may fit better still."
    if result.standardize:
        yield "The penalty is on standardized columns; the coefficients are in the original units."


def _pca(result: Pca) -> Iterator[str]:
    shown = result.components[:_MOST_SHOWN]
    rows = [
        ("", *(f"pc{k + 1}" for k in range(len(shown)))),
        ("(variance)", *(figure(value, 5) for value in result.explained_variance[:_MOST_SHOWN])),
        ("(share)", *(f"{value:.2%}" for value in result.explained_variance_ratio[:_MOST_SHOWN])),
    ]
    for name, loadings in zip(result.terms, shown.T, strict=True):
        rows.append((name, *(f"{value:.4f}" for value in loadings)))
    yield from columns(rows)
    if len(result.components) > _MOST_SHOWN:
        yield f"The model's JSON has all {len(result.components)} components."
