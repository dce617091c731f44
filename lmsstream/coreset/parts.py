"""Parts: the summary of one fold of one group, as real rows or as a sketch."""

import dataclasses
import functools
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from lmsstream.arrays import Floats, Ints
from lmsstream.kernel.bounds import Bounds
from lmsstream.kernel.factor import Factor
from lmsstream.kernel.reduction import reduce_segments
from lmsstream.kernel.selection import Selection


def reduce_runs(rows: Selection, edges: Ints, *more: Any) -> list[Selection]:
    kept, edges = reduce_segments(rows, edges, *more)
    return kept.segments(edges)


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
    def of_runs(
        cls, rows: Selection, edges: Ints, degree: int, limit: int, bounds: Bounds | None
    ) -> list["RowsPart"]:
        """One for each run of the rows between two edges. The rows are added to `bounds`."""
        parts = []
        for run, kept in zip(
            rows.segments(edges), reduce_runs(rows, edges, degree, limit, bounds), strict=True
        ):
            index, weights = kept.explicit()
            parts.append(
                cls(run.size, _log_weight(run), rows.table[index], weights.copy(), index.copy())
            )
        return parts

    @functools.cached_property
    def factor(self) -> Factor:
        return Factor.of(Selection(self.rows, None, self.weights))

    def as_sketch(self) -> "SketchPart":
        return SketchPart(self.n_rows, self.log_weight, self.factor)

    def moved(self, positions: int) -> "RowsPart":
        return RowsPart(
            self.n_rows, self.log_weight, self.rows, self.weights, self.index + positions
        )

    def with_columns(self, columns: Ints) -> "RowsPart":
        rows = np.ascontiguousarray(np.where(columns >= 0, self.rows[:, columns], 0.0))
        return dataclasses.replace(self, rows=rows)

    @classmethod
    def joined(
        cls, families: Sequence[Sequence["RowsPart"]], degree: int, limit: int
    ) -> list["RowsPart"]:
        """One for each family of parts."""
        rows, weights, index = (
            np.concatenate([getattr(part, name) for parts in families for part in parts])
            for name in ("rows", "weights", "index")
        )
        edges = np.cumsum([0, *(sum(len(part.weights) for part in parts) for parts in families)])
        kept = map(
            Selection.explicit, reduce_runs(Selection(rows, None, weights), edges, degree, limit)
        )
        return [
            cls(*_totals(parts), rows[places], masses.copy(), index[places])
            for parts, (places, masses) in zip(families, kept, strict=True)
        ]


@dataclass(frozen=True, eq=False)
class SketchPart:
    n_rows: int
    log_weight: float
    factor: Factor
    stored_size: int | None = None  # format 1 has d + 1 made-up rows even for fewer real ones

    @classmethod
    def of_runs(
        cls, rows: Selection, edges: Ints, degree: int, limit: int, bounds: Bounds | None
    ) -> list["SketchPart"]:
        parts = [cls(run.size, _log_weight(run), Factor.of(run)) for run in rows.segments(edges)]
        if bounds:
            bounds.include(rows)
        return parts

    @property
    def size(self) -> int:
        """Its made-up rows, which never outnumber the rows that they stand for."""
        needed = max(self.n_rows, len(self.factor.centred) + 1)
        return self.stored_size or min(len(self.factor.origin) + 1, needed)

    @functools.cached_property
    def rows(self) -> Floats:
        return self.factor.stand_ins(self.size)

    @property
    def weights(self) -> Floats:
        return np.full(self.size, self.factor.weight / self.size)

    @property
    def index(self) -> Ints:
        return np.full(self.size, -1, np.int64)

    def as_sketch(self) -> "SketchPart":
        return self

    def moved(self, positions: int) -> "SketchPart":
        return self

    def with_columns(self, columns: Ints) -> "SketchPart":
        return SketchPart(self.n_rows, self.log_weight, self.factor.select(columns))

    @classmethod
    def joined(
        cls, families: Sequence[Sequence["SketchPart"]], degree: int, limit: int
    ) -> list["SketchPart"]:
        return [
            cls(*_totals(parts), Factor.merged([part.factor for part in parts]))
            for parts in families
        ]


Part = RowsPart | SketchPart


def kind_of_part(method: str) -> Any:
    return RowsPart if method == "rows" else SketchPart


def _log_weight(rows: Selection) -> float:
    return 0.0 if rows.weights is None else float(np.log(rows.weights).sum())


def _totals(parts: Sequence[Part]) -> tuple[int, float]:
    return sum(part.n_rows for part in parts), sum(part.log_weight for part in parts)
