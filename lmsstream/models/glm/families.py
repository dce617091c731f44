"""The two families, each with its canonical link. η is a row's linear predictor, and μ its mean."""

import math
from abc import ABC, abstractmethod

import numpy as np

from lmsstream.arrays import Floats, Ints
from lmsstream.errors import RowError
from lmsstream.kernel.deviations import Deviations
from lmsstream.kernel.likelihood import Local, finite_log, likelihood_at

_STIRLING = 2000.0  # from this count on, the series keeps the digits that the formula cancels


class Family(ABC):
    takes: str  # its targets, in words
    highest: float

    @abstractmethod
    def link(self, mean: float) -> float: ...

    @abstractmethod
    def mean(self, eta: Floats) -> Floats: ...

    @abstractmethod
    def misfits(self, y: Floats, eta: Floats) -> Floats:
        """Give half of each row's deviance, but for its floor."""

    @abstractmethod
    def floors(self, y: Floats) -> tuple[Floats, Floats]:
        """Give each row's misfit and log-likelihood where μ is y."""

    def deviances(self, y: Floats, eta: Floats) -> Floats:
        return 2 * (self.misfits(y, eta) - self.floors(y)[0])

    def local(self, points: Floats, deviations: Deviations, weights: Floats | None) -> Local:
        return likelihood_at(points, deviations, weights, isinstance(self, Poisson))

    def require_in_range(self, y: Floats, rows: Ints | None, column: str) -> None:
        """`y` is of those `rows` of a batch."""
        if y.min(initial=0) < 0 or y.max(initial=0) > self.highest:
            place = int(((y < 0) | (y > self.highest)).argmax())
            cause = f"{y[place]:g} is out of range. {self.takes}"
            raise RowError(place if rows is None else int(rows[place]), column, cause)


class Logistic(Family):
    takes = (
        "A logistic model's target is 0 or 1, or a share between them. Make one in the formula, "
        "as in I(y == 2) ~ x."
    )
    highest = 1.0

    def link(self, mean: float) -> float:
        return math.log(mean / (1 - mean))

    def mean(self, eta: Floats) -> Floats:
        odds = np.exp(-np.abs(eta))
        return np.where(eta < 0, odds, 1.0) / (1 + odds)

    def misfits(self, y: Floats, eta: Floats) -> Floats:
        return np.logaddexp(0, -np.abs(eta)) + ((eta > 0) - y) * eta

    def floors(self, y: Floats) -> tuple[Floats, Floats]:
        misfits, likelihoods = np.zeros((2, len(y)))
        if (is_share := (y > 0) & (y < 1)).any():
            from scipy import special

            own = y[is_share]
            misfits[is_share] = special.entr(own) + special.entr(1 - own)
            ways = special.gammaln(1 + own) + special.gammaln(2 - own)
            likelihoods[is_share] = -misfits[is_share] - ways
        return misfits, likelihoods


class Poisson(Family):
    takes = "A Poisson model's target is a count or an amount, which is never negative."
    highest = math.inf

    def link(self, mean: float) -> float:
        return math.log(mean)

    def mean(self, eta: Floats) -> Floats:
        with np.errstate(over="ignore"):
            return np.exp(eta)

    def misfits(self, y: Floats, eta: Floats) -> Floats:
        excess = eta - finite_log(y)
        near = np.minimum(excess, 1.0)  # where the plain formula's terms cancel
        return np.where(excess < 1, y * (np.expm1(near) - near), self.mean(eta) - y * (1 + excess))

    def floors(self, y: Floats) -> tuple[Floats, Floats]:
        from scipy import special

        logs, large = finite_log(y), np.maximum(y, _STIRLING)
        series = -(logs + math.log(2 * math.pi)) / 2 - 1 / (12 * large)
        exact = y * (logs - 1) - special.gammaln(y + 1)
        return np.zeros(len(y)), np.where(y < _STIRLING, exact, series)


FAMILIES: dict[str, Family] = {"logistic": Logistic(), "poisson": Poisson()}
