"""How well a model predicts some rows, and the sums from which that follows."""

import logging
import math
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from lmsstream.arrays import Floats
from lmsstream.errors import DataError, UsageError
from lmsstream.frozen import Frozen
from lmsstream.kernel.factor import column_norms
from lmsstream.models.applying import Member, Members
from lmsstream.models.glm.families import FAMILIES
from lmsstream.models.results import ByGroup, Classifier, Result
from lmsstream.plain import to_plain
from lmsstream.table.columns import as_names


@dataclass(frozen=True)
class Score(Frozen):
    """With several targets, `mse` and `r2` are the means of theirs, as in scikit-learn."""

    n_rows: int
    mse: float
    r2: float  # about these rows' own mean
    accuracy: float | None = None  # of a classifier, on a source, or of a logistic model
    mean_deviance: float | None = None  # of a logistic or Poisson model
    n_dropped: int | None = None
    n_filtered: int | None = None
    where: str | None = None
    weights: str | None = None
    forgetting: Mapping[str, Any] = field(default_factory=dict)  # of the coreset that was scored
    targets: Mapping[str, "Score"] = field(default_factory=dict)
    groups: Mapping[str, "Score"] = field(default_factory=dict)  # of a model for each group

    @property
    def rmse(self) -> float:
        return math.sqrt(self.mse)

    def to_dict(self) -> dict[str, Any]:
        found = {key: own for key, own in vars(self).items() if own is not None and own != {}}
        for key in found.keys() & {"targets", "groups"}:
            found[key] = {name: own.to_dict() for name, own in found[key].items()}
        return dict(to_plain(found | {"rmse": self.rmse}))

    def __repr__(self) -> str:
        accuracy = "" if self.accuracy is None else f"accuracy {self.accuracy:.6g}, "
        return f"<Score on {self.n_rows:,} rows: {accuracy}mse {self.mse:.6g}, r2 {self.r2:.6g}>"


@dataclass(frozen=True)
class Tally:
    """Weighted sums over some rows. The arrays have an entry for each target."""

    n_rows: int
    weight: float
    mean: Floats  # less the judge's centre
    spread: Floats  # the root of the sum of squares about that mean
    error: Floats  # and of the squared errors
    correct: float  # the weight of the rows that a classifier has right
    deviance: float

    def __add__(self, other: "Tally") -> "Tally":
        weight = self.weight + other.weight
        gap = other.mean - self.mean
        between = gap * math.sqrt(self.weight / weight * other.weight)
        return Tally(
            self.n_rows + other.n_rows,
            weight,
            self.mean + gap * (other.weight / weight),
            np.hypot(np.hypot(self.spread, other.spread), between),
            np.hypot(self.error, other.error),
            self.correct + other.correct,
            self.deviance + other.deviance,
        )


Tallies = Mapping[str, Tally]  # by member


class Judge:
    """It tallies rows, whether they are a source's own or stand for them in a coreset."""

    def __init__(self, result: Result) -> None:
        if result.model == "pca":
            raise UsageError("PCA has no target, so it has no score.")
        self._result = result
        self.family = FAMILIES.get(result.model)
        self.classifies = result.model == "classifier"
        self.targets = tuple(result.design.outcomes) if self.classifies else as_names(result.target)
        self.design = result.design.with_targets(self.targets)
        self.members = Members(result)
        if not self.members.first:
            raise UsageError("No group of this model was fitted.")
        # Targets are measured from here, so that an offset in them costs no digits.
        first = next(iter(self.members.first.surface.values.values()))
        self.centre = np.zeros(len(self.targets)) if self.design.is_signed or self.family else first

    def tally(
        self,
        member: Member,
        group: str,
        features: Floats,
        targets: Floats,
        weights: Floats,
        n: int,
        effects: Floats | float = 0.0,
    ) -> Tally:
        """The features are less the member's origin, and the targets less the centre."""
        correct = deviance = math.nan
        if isinstance(member.result, Classifier):
            places = {name: j for j, name in enumerate(self.targets)}
            own = np.array([places[str(line.target)] for line in member.result.singles()])
            decisions = member.surface.about(features, group, 0.0)
            chosen = own[decisions.argmax(axis=1)]
            correct = float(weights @ targets[np.arange(len(targets)), chosen])
            predicted = np.full(targets.shape, -1.0)
            predicted[:, own] = decisions
        else:
            predicted = member.surface.about(features, group, self.centre, effects)
        if self.family:
            y, eta = targets[:, 0], predicted[:, 0]
            deviance, predicted = (
                float(weights @ self.family.deviances(y, eta)),
                self.family.mean(predicted),
            )
            correct = float(weights @ np.where(eta > 0, y, 1 - y))
        targets = 2 * targets - 1 if self.design.is_signed else targets
        weight, roots = float(weights.sum()), np.sqrt(weights)[:, None]
        mean = targets[0] + weights @ (targets - targets[0]) / weight
        spread, error = (column_norms((targets - own) * roots) for own in (mean, predicted))
        return Tally(n, weight, mean, spread, error, correct, deviance)

    def score(self, tallies: Tallies, has_rows: bool, **facts: Any) -> Score:
        """Accuracy needs every row, so only a pass that `has_rows` gives it."""
        if not tallies:
            raise DataError("There is no row to score: each has a gap, or a group with no model.")
        known = (name for name in self.members.results if name in tallies)
        first, *others = (tallies[name] for name in known)
        total = sum(others, first)
        whole = self._score(total, has_rows)
        if self.classifies and (strange := 1 - (total.mean + 1).sum() / 2) > 1e-9:
            notice = "%.3g%% of the rows are of classes that the model has not seen."
            logging.getLogger("lmsstream").warning(notice, 100 * strange)
        if isinstance(self._result, ByGroup):
            own = (name for name in self._result.members if name in tallies)
            facts["groups"] = {name: self._score(tallies[name], has_rows) for name in own}
        return replace(whole, **facts)

    def _score(self, tally: Tally, has_rows: bool) -> Score:
        with np.errstate(over="ignore"):
            errors = (tally.error / math.sqrt(tally.weight)) ** 2
            r2 = 1 - (tally.error / np.where(tally.spread > 0, tally.spread, np.nan)) ** 2
        whole = Score(tally.n_rows, float(errors.mean()), float(r2.mean()))
        if self.classifies:  # a class that these rows lack has no R²
            known = r2[~np.isnan(r2)]
            accuracy = tally.correct / tally.weight if has_rows else None
            return replace(
                whole, r2=float(known.mean()) if len(known) else math.nan, accuracy=accuracy
            )
        if self.family:
            accuracy = tally.correct / tally.weight if self._result.model == "logistic" else None
            return replace(whole, accuracy=accuracy, mean_deviance=tally.deviance / tally.weight)
        each = zip(self.targets, errors.tolist(), r2.tolist(), strict=True)
        scores = {name: Score(tally.n_rows, mse, share) for name, mse, share in each}
        return replace(whole, targets=scores) if len(scores) > 1 else whole
