"""The job of one pass: the rows' factor under the weights that a trial gives them, and its slope.

A point is η at the problem's centre, and then the slopes.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from lmsstream.arrays import Floats
from lmsstream.frozen import Frozen
from lmsstream.kernel.deviations import Deviations
from lmsstream.kernel.factor import Factor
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

    def totals(self, deviations: Deviations, weights: Floats | None) -> Totals:
        local = self.family.local(np.vstack([self.point, self.directions]), deviations, weights)
        sums = [local.misfit, local.pearson]
        if self.null is not None:
            y = deviations.last()
            constants = self.family.misfits(y, np.array([self.null])), *self.family.floors(y)
            sums += [float(own.sum() if weights is None else own @ weights) for own in constants]
        factor, reach = deviations.factored(local.curvatures)
        return Totals(factor, local.gradient, np.array(sums), reach[:-1], local.moves)


@dataclass(frozen=True)
class Stepper:
    trial: Trial
    target: str

    def __call__(self, taken: Taken) -> Totals:
        if self.trial.null is not None:  # the first trial
            self.trial.family.require_in_range(taken.deviations.last(), taken.rows, self.target)
        return self.trial.totals(taken.deviations, taken.weights)


@dataclass(frozen=True)
class GlmMisses:
    point: Floats
    family: Family

    def __call__(self, taken: Taken) -> tuple[Floats, Floats]:
        local = self.family.local(self.point[None], taken.deviations, None)
        return local.scores[:, None], local.curvatures
