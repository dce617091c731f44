"""The job of one pass: the rows' factor under the weights that a trial gives them, and its slope.

A point is η at the problem's centre, and then the slopes.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from lmsstream.arrays import Floats
from lmsstream.frozen import Frozen
from lmsstream.kernel.bounds import Bounds
from lmsstream.kernel.cholesky import factor_of
from lmsstream.kernel.factor import Factor
from lmsstream.kernel.selection import Selection
from lmsstream.models.glm.families import Family
from lmsstream.models.rereading.rows import Taken


@dataclass(frozen=True, eq=False)
class Totals(Frozen):
    factor: Factor  # of the deviations, with each weight times the row's variance
    gradient: Floats  # (1 + k,), of the log-likelihood
    sums: Floats  # the misfit and Pearson's statistic; and of a first trial, `Constants`
    reach: Floats  # (k,): the largest deviation of each term
    moves: Floats  # (directions, 2): the most that each moves any η, and any to a row's loss

    def __add__(self, other: "Totals") -> "Totals":
        return Totals(
            Factor.merged([self.factor, other.factor]),
            self.gradient + other.gradient,
            self.sums + other.sums,
            np.maximum(self.reach, other.reach),
            np.maximum(self.moves, other.moves),
        )


class Constants(NamedTuple):
    null_misfit: float  # of the mean alone
    least_misfit: float  # these two are of a fit through every row
    most_likelihood: float


@dataclass(frozen=True)
class Trial:
    family: Family
    point: Floats  # (1 + k,)
    directions: Floats  # (any, 1 + k), which are watched
    null: float | None = None  # η of the mean alone, if the constants are wanted

    def totals(self, deviations: Floats, y: Floats, weights: Floats | None) -> Totals:
        """The terms are the first columns of the `deviations`."""
        family, k = self.family, len(self.point) - 1
        eta, *changes = predictors(np.vstack([self.point, self.directions]), deviations)
        residuals, variances, misfits = family.local(y, eta)
        summed = [misfits, residuals * residuals / variances]
        if self.null is not None:
            summed += [family.local(y, np.full(len(y), self.null)).misfits, *family.floors(y)]
        if weights is not None:
            residuals *= weights
            variances = np.maximum(variances * weights, np.finfo(float).tiny)
        sums = [own.sum() if weights is None else own @ weights for own in summed]
        bounds = Bounds(deviations.shape[1])
        factor = factor_of(Selection(deviations, None, variances), bounds)
        gradient = np.append(residuals.sum(), (residuals @ deviations)[:k])
        fears_a_fall, fears_a_rise = family.is_inside(y)
        moves = [
            (
                max(own.max(), -own.min()),
                max((own * fears_a_rise).max(), -(own * fears_a_fall).min()),
            )
            for own in changes
        ]
        reach = np.maximum(-bounds.low, bounds.high)[:k]
        return Totals(factor, gradient, np.array(sums), reach, np.reshape(moves, (-1, 2)))


def predictors(points: Floats, deviations: Floats) -> Floats:
    """Give η (points, n). The target, which is the last column, has no slope."""
    eta = np.pad(points[:, 1:], ((0, 0), (0, 1))) @ deviations.T
    eta += points[:, :1]
    return eta


@dataclass(frozen=True)
class Response:
    """It reads the target as it is, since 0 and 1 would be rounded as deviations."""

    family: Family
    name: str
    place: int | None  # among the numbers of a block. An indicator has none
    mean: float

    def __call__(self, taken: Taken) -> Floats:
        if self.place is None:
            return np.rint(taken.deviations[:, -1] + self.mean)
        column = taken.batch.block.values[:, self.place]
        y = np.ascontiguousarray(column if taken.rows is None else column[taken.rows])
        self.family.require_in_range(y, taken.rows, self.name)
        return y


@dataclass(frozen=True)
class Stepper:
    trial: Trial
    response: Response

    def __call__(self, taken: Taken) -> Totals:
        return self.trial.totals(taken.deviations, self.response(taken), taken.weights)


@dataclass(frozen=True)
class GlmMisses:
    point: Floats
    response: Response

    def __call__(self, taken: Taken) -> tuple[Floats, Floats]:
        eta = predictors(self.point[None], taken.deviations)[0]
        residuals, variances, _ = self.response.family.local(self.response(taken), eta)
        return residuals[:, None], variances
