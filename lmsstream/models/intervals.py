"""Prediction intervals: for a new observation, whose own variance adds to that of the fit."""

import numbers

import numpy as np
from scipy import special

from lmsstream.arrays import Floats
from lmsstream.errors import NotExactError, UsageError
from lmsstream.kernel.factor import column_norms
from lmsstream.models.applying import Member
from lmsstream.models.covariance import net_norms
from lmsstream.models.results import Ols, Result, Root, Unfitted
from lmsstream.models.settings import GLMS
from lmsstream.models.wald import root_of
from lmsstream.table.spec import WEIGHT_ARGUMENT


def require_intervals(result: Result, level: object) -> None:
    if not (isinstance(level, numbers.Real) and 0 < float(level) < 1):
        raise UsageError(f"`interval` takes a level between 0 and 1, such as 0.95, not {level!r}.")
    if result.model == "iv":
        raise NotExactError(
            "With instruments a row's error is correlated with its features, so no interval about "
            "the fit would have its level. To predict, fit OLS."
        )
    if result.model in GLMS:
        raise NotExactError(
            f"A {result.model} model predicts a mean, and a new row is a whole outcome that no "
            "interval about it would hold at that level."
        )
    if result.design.absorbed:
        raise NotExactError(
            "An interval needs the errors of the row's absorbed effects, which are not computed."
        )
    if result.design.weights == WEIGHT_ARGUMENT:
        raise NotExactError(
            "An interval needs each new row's weight, and the model's were passed as arguments. "
            "Fit with a column of `weights`."
        )
    for line in (own for own in result.singles() if not isinstance(own, Unfitted)):
        if root_of(line, "Intervals").group_weights is None and line.by:
            raise NotExactError(
                "An interval needs the error of the group's intercept, which robust and clustered "
                "errors do not give. Fit without them: the predictions are the same."
            )


def reaches(
    member: Member, features: Floats, group: str, weights: Floats | None, level: float
) -> Floats:
    """Give how far each row's interval reaches either way (n, targets), or NaN if it has none."""
    lines = [own for own in member.result.singles() if isinstance(own, Ols)]
    every_term = member.result.design.every_term
    terms = member.surface.moved_terms(features)
    if len(lines[0].terms) < len(every_term):
        terms = terms[:, np.isin(every_term, lines[0].terms)]
    shares = np.ones(len(terms))  # of the residual variance
    if weights is not None:
        shares /= np.where(weights > 0, weights, np.nan)
    root = root_of(lines[0], "Intervals")
    if root.group_offsets is not None and root.group_weights is not None:
        place = lines[0].groups.index(group)
        terms, shares = terms - root.group_offsets[place], shares + 1 / root.group_weights[place]
    spreads: dict[Root, Floats] = {}
    found = []
    for line in lines:
        root = root_of(line, "Intervals")
        if root not in spreads:
            spreads[root] = _spreads(root, terms)
        errors = line.covariance.scale * spreads[root], line.residual_std_error * np.sqrt(shares)
        found.append(special.stdtrit(line.df_residual, (1 + level) / 2) * np.hypot(*errors))
    return np.column_stack(found)


def _spreads(root: Root, terms: Floats) -> Floats:
    """A row that breaks a dependency of the model's own rows has no error to go by."""
    with np.errstate(over="ignore", invalid="ignore"):
        misses = terms @ root.undetermined[:, 1:].T + root.undetermined[:, 0]
    spreads = column_norms(root.rows[:, 1:] @ terms.T + root.rows[:, :1])
    if root.less is not None:
        spreads = net_norms(spreads, root.less[:, 1:] @ terms.T + root.less[:, :1])
    return np.where((np.abs(misses) <= 1).all(axis=1), spreads, np.nan)
