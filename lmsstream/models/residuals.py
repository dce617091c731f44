"""What fourth moments tell of a linear fit's residuals: robust errors, and two tests."""

import dataclasses
import math

import numpy as np

from lmsstream.arrays import Floats
from lmsstream.coreset.parts import Parts
from lmsstream.kernel.factor import DEPENDENT, Factor
from lmsstream.kernel.selection import Selection
from lmsstream.models.covariance import Scores, chi_squared, hc1_scale
from lmsstream.models.least_squares import Projection, norm

Tests = dict[str, dict[str, float] | None]
_NONE: Tests = {"breusch_pagan": None, "jarque_bera": None}


class Residuals:
    """The kept rows' residuals for one target. Up to fourth powers they add up as all rows' do."""

    def __init__(self, fit: Projection, target: int, parts: Parts) -> None:
        self._fit = fit
        self._target = target
        self._parts = parts
        problem = fit.problem
        self._rows = parts.rows[:, problem.places]
        deviations = []
        for key, rows in zip(parts, np.split(self._rows, parts.edges[1:-1]), strict=True):
            own = problem.factors[key]
            offset = problem.offset_of(own, key.group)
            deviations.append((rows - own.origin) - own.remainder + offset)
        self._deviations = np.concatenate(deviations)
        self._values = fit.residuals_of(self._deviations, target)

    def hc1_scores(self) -> Scores:
        fit = self._fit
        roots = np.sqrt(self._parts.weights) * hc1_scale(fit)
        design = fit.in_basis(self._deviations, fit.problem.total.weight**-0.5)
        return Scores("HC1", fit.freedom, design * (self._values * roots)[:, None], design[:0])

    def tests(self) -> Tests:
        """Absorbed effects would take part in Breusch-Pagan's regression, so they leave it out."""
        if _is_perfect(self._fit, self._target):
            return _NONE
        shape = shape_of(self._values, self._parts.weights)
        return {
            "breusch_pagan": None if self._fit.problem.effects else self._breusch_pagan(),
            "jarque_bera": _jarque_bera(self._fit.problem.n_rows, *shape),
        }

    def _breusch_pagan(self) -> dict[str, float] | None:
        """Koenker's form is n times the R² of the squared residuals on the features."""
        problem = self._fit.problem
        parts = self._parts
        squares = (self._values / self._fit.residuals[self._target]) ** 2
        table = np.array(np.column_stack([self._rows[:, : len(problem.terms)], squares]), order="C")
        segments = Selection(table, None, parts.weights).segments(parts.edges)
        factors = dict(zip(parts, map(Factor.of, segments), strict=True))
        problem = dataclasses.replace(problem, targets=("",), factors=factors, intercept=True)
        auxiliary = Projection(problem)
        spread = problem.total.norms()[-1]
        freedom = auxiliary.rank - 1
        if not freedom or spread <= DEPENDENT / math.sqrt(problem.n_rows):
            return None
        explained = (norm(auxiliary.effects[:, 0]) / spread) ** 2
        if problem.fixed_effects:  # which explain what does not lie within the groups
            explained += 1 - (norm(problem.Y[:, 0]) / spread) ** 2
        return chi_squared(problem.n_rows * explained, freedom)


def _is_perfect(fit: Projection, target: int) -> bool:
    """Its residuals are then rounding error."""
    return bool(fit.residuals[target] <= DEPENDENT * norm(fit.problem.Y[:, target]))


def _jarque_bera(n: int, skewness: float, kurtosis: float) -> dict[str, float]:
    statistic = n / 6 * (skewness**2 + kurtosis**2 / 4)
    return chi_squared(statistic, 2) | {"skewness": skewness, "excess_kurtosis": kurtosis}


def tests_from_powers(fit: Projection, target: int, powers: Floats) -> Tests:
    """For a fit with one intercept, `powers` has the sums of e², e³, e⁴ and e²·z over all rows."""
    if _is_perfect(fit, target):
        return _NONE
    n, rank = fit.problem.n_rows, fit.solver.rank
    second, third, fourth = (powers[:3] / n).tolist()
    spread = fourth - second**2
    is_tested = rank and spread > 1e-9 * fourth
    return {
        "breusch_pagan": chi_squared(norm(powers[4:]) ** 2 / spread, rank) if is_tested else None,
        "jarque_bera": _jarque_bera(n, third / second**1.5, fourth / second**2 - 3),
    }


def shape_of(values: Floats, weights: Floats) -> tuple[float, float]:
    """Give the skewness and excess kurtosis of `values` (n,), as plain moment ratios."""
    shares = weights / weights.sum()
    deviations = values - values[shares.argmax()]
    deviations -= shares @ deviations
    spread = norm(deviations * np.sqrt(shares))
    if not spread:
        return math.nan, math.nan
    deviations /= spread
    return float(shares @ deviations**3), float(shares @ deviations**4 - 3)
