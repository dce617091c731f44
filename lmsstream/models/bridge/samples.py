"""A coreset's rows as scikit-learn takes them, in pieces that splits are made of."""

import dataclasses
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from lmsstream.arrays import Floats
from lmsstream.coreset.request import Request
from lmsstream.coreset.value import Coreset
from lmsstream.coreset.variables import choose_variables
from lmsstream.kernel.factor import Factor, column_norms
from lmsstream.kernel.selection import Selection
from lmsstream.models.rounding import Rounding, noise_of

Split = tuple[Sequence[str], Sequence[str]]  # the pieces to train on, and to test on


@dataclass(frozen=True)
class Xy:
    features: Floats
    target: Floats
    weights: Floats
    noise: Floats  # the root mean square that rounding may have in each feature

    @classmethod
    def of(cls, coreset: Coreset, request: Request) -> "Xy":
        """Take the coreset's `parts`, whatever other rows it has."""
        X, y, weights = coreset.xy(request.target, request.features, complete_cases=True)
        places = choose_variables(coreset.node, request).places
        return cls(X, y, weights, noise_of(coreset, places[: X.shape[1]])).without_rounding()

    def _factored(self, *columns: Floats) -> tuple[Floats, Factor, Rounding | None]:
        table = np.ascontiguousarray(np.column_stack(columns), np.float64)
        factor = Factor.of(Selection(table, None, self.weights))
        noise = np.pad(self.noise, (0, table.shape[1] - len(self.noise)))
        found = Rounding.among({"": factor}, factor, noise, len(self.noise), lambda: [("", table)])
        return table, factor, found

    def factor(self) -> Factor:
        """Factor the features and then the targets, without what is only their rounding."""
        _, factor, rounding = self._factored(self.features, self.target)
        return rounding.factor(factor) if rounding else factor

    def without_rounding(self) -> "Xy":
        """Take the rounding out of the features, as a scaler would make a column of it."""
        table, _, rounding = self._factored(self.features)
        if not rounding:
            return self
        return dataclasses.replace(self, features=rounding.rows(table, np.zeros(len(self.noise))))

    def transformed(self, transformer: Any) -> "Xy":
        """The noise is carried through by trying the transformer on rows that are shaken by it."""
        shake = np.random.default_rng(0).choice([-1, 1], self.features.shape) * self.noise
        plain, shaken = (np.asarray(transformer.transform(self.features + by)) for by in (0, shake))
        noise = column_norms(shaken - plain) / np.sqrt(len(plain))
        return dataclasses.replace(self, features=plain, noise=noise).without_rounding()

    def __getitem__(self, places: Any) -> "Xy":
        return Xy(self.features[places], self.target[places], self.weights[places], self.noise)

    def reduced(self, intercept: bool) -> tuple[Floats, Floats, Floats]:
        """Give unweighted features and targets with the same slopes, and a point on every fit."""
        factor = self.factor()
        count = self.features.shape[1]
        matrix = np.pad(factor.centred, ((0, 1), (0, 0))) if intercept else factor.uncentred()
        return matrix[:, :count], matrix[:, count:], factor.mean * intercept


@dataclass(frozen=True)
class Samples:
    pieces: Mapping[str, Xy]
    splits: Callable[[Any], Sequence[Split]]  # for a `cv`; it refuses what is not exact
    spare_degree: bool  # the features may still be squared

    @classmethod
    def of(cls, coreset: Coreset, rows: Xy, splits: Callable[[Any], Sequence[Split]]) -> "Samples":
        parts = coreset.parts
        folds = np.repeat([key.fold for key in parts], np.diff(parts.edges))
        pieces = {fold: rows[folds == fold] for fold in dict.fromkeys(key.fold for key in parts)}
        return cls(pieces, splits, coreset.degree == 4)

    @property
    def rows(self) -> Xy:
        pieces = list(self.pieces.values())
        features = np.concatenate([own.features for own in pieces])
        target = np.concatenate([own.target for own in pieces])
        weights = np.concatenate([own.weights for own in pieces])
        return Xy(features, target, weights, pieces[0].noise)

    def only(self, names: Sequence[str]) -> "Samples":
        pieces = {name: rows for name, rows in self.pieces.items() if name in names}
        return dataclasses.replace(self, pieces=pieces)

    def places(self, names: Sequence[str]) -> Any:
        """Give the places of those pieces in `rows`."""
        sizes = [len(piece.weights) for piece in self.pieces.values()]
        return np.flatnonzero(np.repeat([name in names for name in self.pieces], sizes))

    def transformed(self, transformer: Any) -> "Samples":
        rows = self.rows.transformed(transformer)
        pieces = {name: rows[self.places([name])] for name in self.pieces}
        return dataclasses.replace(self, pieces=pieces)


def leaving_each_out(folds: Sequence[str]) -> list[Split]:
    return [([other for other in folds if other != fold], [fold]) for fold in folds]
