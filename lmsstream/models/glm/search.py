"""Newton's method, which under a canonical link is iteratively reweighted least squares.

Each trial is one pass. Its weighted factor R and its gradient g give the step (RᵀR)⁻¹g. A step
corrects the rounding of those before it, so the answer is as good as the last gradient.

Both likelihoods have a third derivative in η that is no larger than their second. So a step that
moves no η by more than m leaves an error of about m²/2, and log(1 + m)/m of any step gains.

A direction that moves each η only to its row's gain proves that no finite point is the best.
Under such separation Newton's steps become one, so each step is watched in the next pass.
"""

import dataclasses
import math

import numpy as np

from lmsstream.arrays import Floats
from lmsstream.errors import DataError, NumericalError
from lmsstream.kernel.factor import Factor
from lmsstream.models.glm.families import Family
from lmsstream.models.glm.separation import separation
from lmsstream.models.glm.steps import Constants, Totals, Trial
from lmsstream.models.least_squares import Solver
from lmsstream.models.problem import Problem
from lmsstream.models.results import Design
from lmsstream.table.splitting import PartKey

MOST_TRIALS = 60
_SETTLED = 5e-8  # the error in any η at the last trial, which is about that of the variances
_NEAR = 1e-3  # the same, for a rough search
_SAFE = 0.5  # a step that moves no η by more always gains
_ONE_SIDED = 1e-10  # the share of its largest move by which a direction may go against a row


class Search:
    def __init__(
        self,
        problem: Problem,
        design: Design,
        family: Family,
        start: Floats,
        suspects: Floats,
        is_rough: bool = False,
    ) -> None:
        """`suspects` (any, 1 + k) are directions in which the rows may be separated.

        A rough search is for a place to start from, on rows that may lack some levels.
        """
        self._design, self._is_rough = design, is_rough
        self.problem, self._family = problem, family
        self._plain = Solver.of(problem.X)
        self.trial = Trial(family, start, suspects, null_of(problem, family))
        self.n_trials = 0
        self.is_done = False
        self._best: tuple[Floats, float] | None = None  # the point, and its misfit
        self._is_full_step = False
        # These are of the last trial.
        self.point = start
        self.weighted, self.centre, self._rank = problem, np.zeros(len(start)), 0
        self.misfit = self.pearson = math.nan
        self.constants = Constants(math.nan, math.nan, math.nan)

    def advance(self, totals: Totals) -> None:
        """Take the totals of the `trial`, and end or make the next."""
        self.n_trials += 1
        point, (misfit, self.pearson, *constants) = self.trial.point, totals.sums.tolist()
        self.constants = Constants(*constants) if constants else self.constants
        for direction, (most, against) in zip(self.trial.directions, totals.moves, strict=True):
            if most > _SAFE / 2 and against <= _ONE_SIDED * most:
                shortest = np.append(direction[0], self._plain.least_norm(direction[1:]))
                raise separation(self.problem, self._design, shortest, totals.reach)
        moved = float(totals.moves[0, 0]) if self._best else math.inf
        if self._best and moved > _SAFE and not misfit <= self._best[1]:
            self._try(self._best[0], (point - self._best[0]) * min(math.log1p(moved) / moved, 0.5))
            self._is_full_step = False
            return
        if not self._best and misfit > self.constants.null_misfit and self._has_slopes(point):
            self.trial = Trial(
                self._family, null_point(self.problem, self._family), self.trial.directions[:0]
            )
            return  # the sample has misled
        self._best = point, misfit
        step, gain = self.step(totals)
        bound = abs(step[0]) + np.abs(step[1:]) @ totals.reach
        error = min(bound, moved**2 / 2) if self._is_full_step else bound
        if error <= (_NEAR if self._is_rough else _SETTLED):
            self._end(point + step, misfit - gain)
        else:
            self._try(point, step)
            self._is_full_step = True

    def _has_slopes(self, point: Floats) -> bool:
        return self.problem.intercept and bool(point[1:].any())

    def _try(self, point: Floats, step: Floats) -> None:
        if self.n_trials >= MOST_TRIALS or not np.isfinite(step).all():
            raise NumericalError(
                f"The fit has not converged after {self.n_trials} passes. The features may nearly "
                f"separate {self.problem.targets[0]!r}, or one may have a few very large values. "
                "Use fewer terms, or take logarithms."
            )
        self.trial = Trial(self._family, point + step, step[None])

    def step(self, totals: Totals) -> tuple[Floats, float]:
        """Give Newton's step, and what it gains."""
        own, problem, k = totals.factor, self.problem, len(self.problem.terms)
        mean, centred = own.mean, own.centred.copy()
        if self._plain.null.size:  # what was only rounding without the weights is so with them
            exact = self._plain.whitener @ self._plain.reduced
            mean[:k], centred[:, :k] = mean[:k] @ exact, centred[:, :k] @ exact
        factor = Factor(own.weight, own.origin, mean - own.origin, centred)
        if problem.intercept:
            factor = Factor(
                own.weight, problem.total.origin, problem.total.remainder + mean, centred
            )
        self.weighted = dataclasses.replace(problem, factors={PartKey(): factor})
        solver = Solver.of(self.weighted.X)
        total, gradient = totals.gradient[0] * problem.intercept, totals.gradient[1:]
        white = (gradient - total * mean[:k]) @ solver.whitener
        slopes = solver.whitener @ white
        value = (total / own.weight - mean[:k] @ slopes) * problem.intercept
        self.centre, self._rank = mean * problem.intercept, solver.rank
        return np.append(value, slopes), float(white @ white + total**2 / own.weight) / 2

    def _end(self, point: Floats, misfit: float) -> None:
        if self._rank != self._plain.rank and not self._is_rough:
            raise NumericalError(
                "The fit has not converged: the rows that it is unsure of do not tell its terms "
                f"apart. The features may nearly separate {self.problem.targets[0]!r}."
            )
        self.point = np.append(point[0], self._plain.least_norm(point[1:]))
        self.misfit, self.is_done = misfit, True


def null_of(problem: Problem, family: Family) -> float:
    """Give η of the mean alone. If that is out of range, a pass will name the row at fault."""
    mean, spread = float(problem.total.mean[-1]), problem.total.norms()[-1]
    if mean in (0, family.highest) and not spread:
        raise DataError(
            f"{problem.targets[0]!r} is {mean:g} in every row, so there is nothing to fit."
        )
    return family.link(mean) if 0 < mean < family.highest else 0.0


def null_point(problem: Problem, family: Family) -> Floats:
    return np.append(null_of(problem, family) * problem.intercept, np.zeros(len(problem.terms)))
