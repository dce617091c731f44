"""The two families, each with its canonical link. η is a row's linear predictor, and μ its mean."""

import math
from abc import ABC, abstractmethod
from typing import NamedTuple

import numpy as np

from lmsstream.arrays import Floats, Ints, Mask
from lmsstream.errors import RowError

_FARTHEST = 300.0  # of η, so that no weight vanishes, and no sum of them overflows


class Local(NamedTuple):
    """The likelihood about some rows' η."""

    residuals: Floats  # y - μ
    variances: Floats  # dμ/dη
    misfits: Floats  # half the deviance, but for `Family.floors`


class Family(ABC):
    takes: str  # its targets, in words
    highest: float

    @abstractmethod
    def link(self, mean: float) -> float: ...

    @abstractmethod
    def mean(self, eta: Floats) -> Floats: ...

    @abstractmethod
    def local(self, y: Floats, eta: Floats) -> Local: ...

    @abstractmethod
    def floors(self, y: Floats) -> tuple[Floats, Floats]:
        """Give each row's misfit and log-likelihood where μ is y."""

    def deviances(self, y: Floats, eta: Floats) -> Floats:
        return 2 * (self.local(y, eta).misfits - self.floors(y)[0])

    def is_inside(self, y: Floats) -> tuple[Mask, Mask]:
        """Say which rows lose if η falls far, and which if it rises far."""
        return y > 0, y < self.highest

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

    def local(self, y: Floats, eta: Floats) -> Local:
        """It works with the less likely outcome, whose chance keeps its digits."""
        odds = np.exp(-np.minimum(np.abs(eta), _FARTHEST))
        likelier = 1 / (1 + odds)
        rarer = odds * likelier
        surprise = y - ~np.signbit(eta)
        misfits = -np.log(likelier) - surprise * eta
        return Local(surprise + np.copysign(rarer, eta), rarer * likelier, misfits)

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

    def local(self, y: Floats, eta: Floats) -> Local:
        means = np.exp(eta.clip(-_FARTHEST, _FARTHEST))
        residuals = y - means
        return Local(residuals, means, y * (_log(y) - eta) - residuals)

    def floors(self, y: Floats) -> tuple[Floats, Floats]:
        from scipy import special

        return np.zeros(len(y)), y * (_log(y) - 1) - special.gammaln(y + 1)


def _log(y: Floats) -> Floats:
    """It is finite at zero, where it is multiplied by that."""
    return np.log(np.maximum(y, 1e-300))


FAMILIES: dict[str, Family] = {"logistic": Logistic(), "poisson": Poisson()}
