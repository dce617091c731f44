"""What fourth moments tell of a linear fit's residuals: robust errors, and two tests."""

import dataclasses
import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from scipy import special

from lmsstream.arrays import Floats
from lmsstream.coreset.parts import Part, PartKey
from lmsstream.kernel.factor import DEPENDENT, Factor
from lmsstream.kernel.selection import Selection
from lmsstream.models.least_squares import norm
from lmsstream.models.ols import Ols


class Residuals:
    """The kept rows' residuals. Up to their fourth power they add up as all the rows' would."""

    def __init__(self, fit: Ols, parts: Mapping[PartKey, Part], places: Sequence[int]) -> None:
        self._fit, self._parts, problem = fit, parts, fit.problem
        self._deviations, self._places = {}, places
        for key, part in parts.items():
            own = problem.factors[key]
            self._deviations[key] = (
                (part.rows[:, places] - own.origin)
                - own.remainder
                + problem.offset_of(own, key.group)
            )
        self._direction = np.r_[-fit.slopes, 1.0]
        self._weights = np.concatenate([part.weights for part in parts.values()])
        self._stacked = np.concatenate(list(self._deviations.values()))

    def hc1_scores(self) -> Floats:
        fit = self._fit
        scaled = (
            self._stacked
            @ self._direction
            * np.sqrt(self._weights * fit.problem.n_rows / max(fit.freedom, 1))
        )
        return fit.scores(self._stacked, scaled)

    def tests(self) -> dict[str, Any]:
        """None where the fit is perfect, as the residuals are then rounding error."""
        fit = self._fit
        if fit.residual <= DEPENDENT * norm(fit.problem.matrix[:, -1]):
            return {"breusch_pagan": None, "jarque_bera": None}
        return {"breusch_pagan": self._breusch_pagan(), "jarque_bera": self._jarque_bera()}

    def _breusch_pagan(self) -> dict[str, Any] | None:
        """Koenker's form: n times the R² of the squared residuals on the features."""
        problem, factors = self._fit.problem, {}
        for key, part in self._parts.items():
            squares = (self._deviations[key] @ self._direction / self._fit.residual) ** 2
            table = np.column_stack([part.rows[:, self._places[:-1]], squares])
            factors[key] = Factor.of(Selection(np.ascontiguousarray(table), None, part.weights))
        auxiliary = Ols(dataclasses.replace(problem, factors=factors, intercept=True))
        spread, freedom = auxiliary.problem.total.norms()[-1], auxiliary.rank - 1
        if not freedom or spread <= DEPENDENT / math.sqrt(problem.n_rows):
            return None
        between = norm(auxiliary.problem.matrix[:, -1]) / spread
        explained = (norm(auxiliary.effects) / spread) ** 2 + (
            1 - between**2
        ) * problem.fixed_effects
        statistic = problem.n_rows * explained
        return {
            "statistic": statistic,
            "df": freedom,
            "p_value": special.chdtrc(freedom, statistic),
        }

    def _jarque_bera(self) -> dict[str, Any]:
        skewness, kurtosis = shape_of(self._stacked @ self._direction, self._weights)
        statistic = self._fit.problem.n_rows / 6 * (skewness**2 + kurtosis**2 / 4)
        return {
            "statistic": statistic,
            "df": 2,
            "p_value": special.chdtrc(2, statistic),
            "skewness": skewness,
            "excess_kurtosis": kurtosis,
        }


def shape_of(values: Floats, weights: Floats) -> tuple[float, float]:
    """Skewness and excess kurtosis, as plain moment ratios."""
    shares = weights / weights.sum()
    deviations = values - values[shares.argmax()]
    deviations -= shares @ deviations
    spread = norm(deviations * np.sqrt(shares))
    if not spread:
        return math.nan, math.nan
    return float(shares @ (deviations / spread) ** 3), float(
        shares @ (deviations / spread) ** 4 - 3
    )
