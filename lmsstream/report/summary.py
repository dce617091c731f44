"""A result as lines and tables, which make text or HTML."""

import itertools
from collections.abc import Iterator

import numpy as np

from lmsstream import markup
from lmsstream.errors import plural
from lmsstream.models import results
from lmsstream.models.results import (
    Classifier,
    Glm,
    Ols,
    Pca,
    Penalised,
    Regression,
    Result,
)
from lmsstream.models.settings import CRITERIA, TITLES
from lmsstream.report.display import (
    absorbed_lines,
    columns,
    counted,
    expression_lines,
    figure,
    forgetting_lines,
    printable,
)
from lmsstream.report.estimates import (
    Blocks,
    Table,
    coefficient_table,
    glm_table,
    ols_table,
    reference_lines,
)

_MOST_SHOWN = 12
_MOST_INTERCEPTS = 30
_MOST_MEMBERS = 100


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
    yield from forgetting_lines(result.design.forgetting)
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
        yield f"{prefix}{TITLES[result.model]}{of} on {counted(result.n_rows, result.weight_sum)}"
        yield ""
    if isinstance(result, Classifier):
        yield from _classifier(result)
    else:
        yield from _members(result, prefix)
    if isinstance(result, results.Unfitted):
        yield f"{prefix}not fitted. {result.problem}"
    if isinstance(result, Ols):
        yield from ols_table(result)
    if isinstance(result, Glm):
        yield from glm_table(result)
    if isinstance(result, Penalised):
        yield from coefficient_table(result, {})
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


def _classifier(result: Classifier) -> Blocks:
    """Its coefficients are as many as its features times its classes, so they are not listed."""
    lines = {name: own for name, own in result.members.items() if isinstance(own, Regression)}
    rows = [(name, figure(own.intercept), figure(own.r2)) for name, own in lines.items()]
    yield [("class", "intercept", "R²"), *rows[:_MOST_INTERCEPTS]]
    yield ""
    each = plural(len(next(iter(lines.values())).terms), "coefficient")
    yield f"The model's JSON has {each} for each of the {len(rows):,} classes."
    yield from reference_lines(result)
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
