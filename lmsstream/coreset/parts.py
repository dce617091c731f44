"""Parts: the summary of one fold of one group, as real rows or as a sketch."""

import dataclasses
import functools
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from lmsstream.arrays import Floats, Ints
from lmsstream.kernel.factor import Factor
from lmsstream.kernel.reduction import reduce_rows
from lmsstream.kernel.selection import Selection


class PartKey(NamedTuple):
    group: str = ""  # empty where there are no groups; an empty label is a missing one
    fold: str = ""


@dataclass(frozen=True, eq=False)
class RowsPart:
    n_rows: int
    log_weight: float  # the sum of the logarithms of the input weights, for the likelihood
    rows: Floats
    weights: Floats
    index: Ints

    @classmethod
    def of(cls, rows: Selection, degree: int, limit: int) -> "RowsPart":
        kept = reduce_rows(rows, degree, limit)
        index, weights = kept.explicit()
        return cls(rows.size, _log_weight(rows), rows.table[index], weights.copy(), index.copy())

    @functools.cached_property
    def factor(self) -> Factor:
        return Factor.of(Selection(self.rows, None, self.weights))

    def moved(self, positions: int) -> "RowsPart":
        return RowsPart(
            self.n_rows, self.log_weight, self.rows, self.weights, self.index + positions
        )

    def with_columns(self, columns: Ints) -> "RowsPart":
        rows = np.ascontiguousarray(np.where(columns >= 0, self.rows[:, columns], 0.0))
        return dataclasses.replace(self, rows=rows)

    @classmethod
    def joined(cls, parts: Sequence["RowsPart"], degree: int, limit: int) -> "RowsPart":
        rows = np.concatenate([part.rows for part in parts])
        weights = np.concatenate([part.weights for part in parts])
        kept, weights = reduce_rows(Selection(rows, None, weights), degree, limit).explicit()
        index = np.concatenate([part.index for part in parts])[kept]
        return cls(*_totals(parts), rows[kept], weights, index)


@dataclass(frozen=True, eq=False)
class SketchPart:
    n_rows: int
    log_weight: float
    factor: Factor

    @classmethod
    def of(cls, rows: Selection, degree: int, limit: int) -> "SketchPart":
        return cls(rows.size, _log_weight(rows), Factor.of(rows))

    @functools.cached_property
    def rows(self) -> Floats:
        return self.factor.stand_ins()

    @property
    def weights(self) -> Floats:
        count = len(self.factor.origin) + 1
        return np.full(count, self.factor.weight / count)

    @property
    def index(self) -> Ints:
        return np.full(len(self.factor.origin) + 1, -1, np.int64)

    def moved(self, positions: int) -> "SketchPart":
        return self

    def with_columns(self, columns: Ints) -> "SketchPart":
        return dataclasses.replace(self, factor=self.factor.select(columns))

    @classmethod
    def joined(cls, parts: Sequence["SketchPart"], degree: int, limit: int) -> "SketchPart":
        return cls(*_totals(parts), Factor.merged([part.factor for part in parts]))


Part = RowsPart | SketchPart


def _log_weight(rows: Selection) -> float:
    return 0.0 if rows.weights is None else float(np.log(rows.weights).sum())


def _totals(parts: Sequence[Part]) -> tuple[int, float]:
    return sum(part.n_rows for part in parts), sum(part.log_weight for part in parts)
