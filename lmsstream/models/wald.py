"""Wald's test of linear restrictions, under whichever errors a model has."""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from scipy import special

from lmsstream.arrays import Floats
from lmsstream.errors import NotExactError, UsageError, keyword, listed, plural
from lmsstream.kernel.factor import DEPENDENT
from lmsstream.models.covariance import whitener_of
from lmsstream.models.hypotheses import restrictions
from lmsstream.models.least_squares import norm
from lmsstream.models.results import INTERCEPT, Estimated, Result, Root, WaldTest
from lmsstream.models.settings import NO_ERRORS


def with_tests(result: Result, hypotheses: Sequence[str]) -> Result:
    """Give each of its lines the tests. A line that cannot have one is flagged, unless all are."""
    if not hypotheses:
        return result
    refusals: dict[str, list[UsageError]] = {text: [] for text in hypotheses}

    def tried(line: Estimated, text: str) -> WaldTest:
        try:
            return wald_test(line, text)
        except UsageError as error:
            refusals[text].append(error)
            return WaldTest(text, problem=str(error).partition("\n")[0])

    def tested(own: Result) -> Result:
        if isinstance(own, Estimated):
            return replace(own, tests=tuple(tried(own, text) for text in refusals))
        return replace(own, members={name: tested(member) for name, member in own.members.items()})

    whole = tested(result)
    lines = sum(isinstance(own, Estimated) for own in result.singles())
    for errors in refusals.values():
        if errors and len(errors) == lines:
            raise errors[0]
    return whole


def root_of(result: Result, what: str) -> Root:
    """Give the root of a model's covariance, or refuse `what` needs it."""
    if not isinstance(result, Estimated):
        raise NotExactError(
            f"{what} need standard errors, which only `model` ols, logistic and poisson have: a "
            "penalty biases the coefficients, and a component has none."
        )
    if not result.covariance.is_given:
        raise NotExactError(f"{what} need standard errors. {NO_ERRORS}")
    if result.covariance.root is None:
        raise NotExactError(
            f"{what} need the covariance, which this file lacks. Fit the model again."
        )
    return result.covariance.root


def wald_test(result: Estimated, text: str) -> WaldTest:
    root = root_of(result, "Tests")
    covariance = result.covariance
    stated = restrictions(text, result)
    rows = _independent(stated, root.origin, text)
    _require_determined(result, root, stated, text)
    misses = rows @ np.r_[result.values_at_origin[0], result.slopes, 1.0]
    spreads = covariance.scale * root.rows @ rows[:, :-1].T
    if not np.isfinite(spreads).all():
        raise NotExactError(f"{keyword('test', text)} cannot be made, as the model has no errors.")
    less = None if root.less is None else root.less @ rows[:, :-1].T
    count, freedom = len(rows), covariance.freedom
    if (whitener := whitener_of(spreads, less)) is None:
        cause = "the fit is perfect"
        clusters = min((covariance.clusters or {"": (freedom or 0) + 1}).values())
        if covariance.kind == "clustered" and count >= clusters:
            cause = f"{clusters:,} clusters can test at most {clusters - 1:,}"
        elif less is not None:
            cause = "clustered in two ways, their covariance is not positive"
        raise NotExactError(
            f"{keyword('test', text)} has {plural(count, 'restriction')}, but {cause}."
        )
    statistic = norm(misses @ whitener) ** 2 / count
    p_value = (
        special.chdtrc(count, count * statistic)
        if freedom is None
        else special.fdtrc(count, freedom, statistic)
    )
    single = (float(misses[0]), 1 / abs(whitener[0, 0])) if len(stated) == 1 else (math.nan,) * 2
    return WaldTest(text, statistic, float(p_value), count, freedom, *single)


def _independent(stated: Floats, origin: Floats, text: str) -> Floats:
    """Drop the restrictions that follow from others, and put the intercept's about the origin.

    It is done by elimination, which is exact for the small whole numbers of most hypotheses. So
    a large offset cancels before any estimate is multiplied by it.
    """
    rows = stated.copy()
    pivots = {}
    for k, row in enumerate(rows):
        if not row[:-1].any():
            if row[-1]:
                raise UsageError(
                    f"The restrictions in {keyword('test', text)} contradict each other."
                )
            continue
        pivots[k] = 0 if row[0] else int(np.abs(row[:-1]).argmax())
        _eliminate(rows, k, pivots[k])
    rows[:, 1:-1] -= np.outer(rows[:, 0], origin)
    for k, pivot in pivots.items() if rows[:, 0].any() else ():
        _eliminate(rows, k, pivot)
    return rows[list(pivots)]


def _eliminate(rows: Floats, k: int, pivot: int) -> None:
    others = np.setdiff1d(np.flatnonzero(rows[:, pivot]), [k])
    taken = np.outer(rows[others, pivot] / rows[k, pivot], rows[k])
    left = rows[others] - taken
    rows[others] = np.where(np.abs(left) > DEPENDENT * np.abs(taken), left, 0.0)


def _require_determined(result: Estimated, root: Root, stated: Floats, text: str) -> None:
    """Dependent columns have no errors of their own, but their sum may have one."""
    is_lacking = stated[:, :-1].any(axis=0) & np.isnan(result.covariance.errors)
    lacking = [(INTERCEPT, *result.terms)[j] for j in np.flatnonzero(is_lacking)]
    if not lacking:
        return
    dependent = {name for own in result.dependencies for name in own.columns}
    dependent |= {INTERCEPT for own in result.dependencies if own.intercept}
    cause = "the rows do not determine"
    if result.df_residual <= 0 or not dependent.issuperset(lacking):
        cause = "no error can be estimated for"
    else:
        intercepts, slopes, null = stated[:, :1], stated[:, 1:-1], root.undetermined[:, 1:].T
        misses = slopes @ null + intercepts * (root.undetermined[:, 0] - root.origin @ null)
        if (np.abs(misses) <= 1e-9 * np.abs(slopes) @ np.abs(null) + np.abs(intercepts)).all():
            return
    raise NotExactError(f"{keyword('test', text)} cannot be made, as {cause} {listed(lacking)}.")
