"""Naming what separates a target, from a direction along which the fit gains without end."""

import numpy as np

from lmsstream.arrays import Floats
from lmsstream.errors import DataError, listed
from lmsstream.models.problem import Problem
from lmsstream.models.results import Design
from lmsstream.table.columns import indicator_name

_NEGLIGIBLE = 1e-4  # of the largest share in the direction


class SeparationError(DataError):
    direction: Floats


def separation(
    problem: Problem, design: Design, direction: Floats, reach: Floats
) -> SeparationError:
    """`reach` is each term's largest deviation."""
    slopes = direction[1:]
    shares = dict(zip(problem.terms, np.abs(slopes) * reach, strict=True))
    least = _NEGLIGIBLE * max(shares.values(), default=0.0)
    if problem.intercept:
        constant = direction[0] - problem.total.mean[: len(slopes)] @ slopes
        shares |= _by_level(design, dict(zip(problem.terms, slopes, strict=True)), constant, least)
    names = sorted((name for name in shares if shares[name] > least), key=lambda k: -shares[k])
    error = SeparationError(
        f"There is separation: {listed(names)} can predict {problem.targets[0]!r} perfectly in "
        "some rows, so no finite coefficients fit best. Leave out such a term, join a rare level "
        "to another, or leave its rows out with `where`."
    )
    error.direction = direction
    return error


def _by_level(
    design: Design, slopes: dict[str, float], constant: float, least: float
) -> dict[str, float]:
    """Where a reference level is at fault, the intercept moves and the sound levels move back."""
    for name, levels in design.levels.items() if abs(constant) > least else ():
        columns = (indicator_name(name, level) for level in levels)
        moves = {column: abs(constant + slopes.get(column, 0.0)) for column in columns}
        if min(moves.values()) <= least:
            return moves
    return {}
