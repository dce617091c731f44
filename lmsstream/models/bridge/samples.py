"""A coreset's rows as scikit-learn takes them, in pieces that splits are made of."""

import dataclasses
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from lmsstream.arrays import Floats
from lmsstream.coreset.value import Coreset
from lmsstream.kernel.factor import Factor
from lmsstream.kernel.selection import Selection
from lmsstream.models.rounding import FLOAT64_NOISE, Rounding

Split = tuple[Sequence[str], Sequence[str]]  # the pieces to train on, and to test on


class Rows(NamedTuple):
    features: Floats
    target: Floats
    weights: Floats

    def factor(self) -> Factor:
        """Of the features and then the targets, without what is only their rounding."""
        table = np.ascontiguousarray(np.column_stack([self.features, self.target]), np.float64)
        factor = Factor.of(Selection(table, None, self.weights))
        rounding = Rounding.among(
            {"": factor},
            factor,
            np.full(table.shape[1], FLOAT64_NOISE),
            self.features.shape[1],
            True,
            lambda _: (table - factor.origin) - factor.remainder,
        )
        return rounding.factor(factor) if rounding else factor

    @classmethod
    def of(
        cls,
        coreset: Coreset,
        target: str | Sequence[str],
        features: Sequence[str] | None = None,
        complete_cases: bool = False,
    ) -> "Rows":
        """As `coreset.xy`, but without rounding, which a scaler would make a column of."""
        X, y, weights = coreset.xy(target, features, complete_cases=complete_cases)
        places = coreset.variables(target, features, complete_cases, False).places[: X.shape[1]]
        rounding = Rounding.of(coreset, places, len(places))
        return cls(rounding.rows(X, np.zeros(len(places))) if rounding else X, y, weights)

    def reduced(self, intercept: bool) -> tuple[Floats, Floats, Floats]:
        """Unweighted features and targets with the same slopes, and a point on every fit."""
        factor, count = self.factor(), self.features.shape[1]
        matrix = np.pad(factor.centred, ((0, 1), (0, 0))) if intercept else factor.uncentred()
        return matrix[:, :count], matrix[:, count:], factor.mean * intercept


@dataclass(frozen=True)
class Samples:
    pieces: Mapping[str, Rows]
    splits: Callable[
        [Any], Sequence[Split]
    ]  # for an estimator's `cv`; it refuses what is not exact
    spare_degree: bool  # the features may still be squared

    @classmethod
    def of(
        cls, coreset: Coreset, rows: Rows, splits: Callable[[Any], Sequence[Split]]
    ) -> "Samples":
        places: dict[str, list[int]] = defaultdict(list)
        start = 0
        for key, part in coreset.parts.items():
            places[key.fold] += range(start, start := start + len(part.weights))
        pieces = {fold: Rows(*(array[own] for array in rows)) for fold, own in places.items()}
        return cls(pieces, splits, coreset.degree == 4)

    @property
    def rows(self) -> Rows:
        return Rows(*map(np.concatenate, zip(*self.pieces.values(), strict=True)))

    def only(self, names: Sequence[str]) -> "Samples":
        return dataclasses.replace(
            self, pieces={name: rows for name, rows in self.pieces.items() if name in names}
        )

    def places(self, names: Sequence[str]) -> Any:
        """Where those pieces lie in `rows`."""
        sizes = [len(piece.weights) for piece in self.pieces.values()]
        return np.flatnonzero(np.repeat([name in names for name in self.pieces], sizes))

    def transformed(self, transformer: Any) -> "Samples":
        pieces = {
            name: rows._replace(features=np.asarray(transformer.transform(rows.features.copy())))
            for name, rows in self.pieces.items()
        }
        return dataclasses.replace(self, pieces=pieces)


def leaving_each_out(folds: Sequence[str]) -> list[Split]:
    return [([other for other in folds if other != fold], [fold]) for fold in folds]
