"""A sample of the whole table, taken in its first pass, and the point that fits it.

Rows whose target is zero are sampled apart from the others, so that rare events are well shown.
"""

import contextlib
import dataclasses
from dataclasses import dataclass

import numpy as np

from lmsstream.arrays import Floats, column_places, with_columns
from lmsstream.coreset.reducer import Reducer
from lmsstream.errors import NumericalError
from lmsstream.frozen import Frozen
from lmsstream.kernel.blas import single_thread
from lmsstream.kernel.deviations import Deviations
from lmsstream.kernel.selection import Selection
from lmsstream.models.glm.families import Family
from lmsstream.models.glm.search import Search, null_point
from lmsstream.models.glm.separation import SeparationError
from lmsstream.models.glm.steps import Totals
from lmsstream.models.least_squares import Projection
from lmsstream.models.problem import Problem
from lmsstream.models.rereading.rows import Measure
from lmsstream.models.results import Design
from lmsstream.table.prepare import Batch
from lmsstream.table.spec import Spec

SAMPLE_NUMBERS = 1 << 20  # at most, of each kind of rows
SAMPLE_BYTES = 8 * 2 * 5 * SAMPLE_NUMBERS  # for both, in the tree and as they are fitted
_ROWS_PER_TERM = 10  # at least, or the sample is not fitted
_ROUGH_ROWS_PER_TERM = 2000  # of it, for the first steps
_SMOOTHING = 1e-3


@dataclass(frozen=True, eq=False)
class Sample(Frozen):
    n_read: int = 0
    columns: tuple[str, ...] = ()
    kinds: tuple[Floats, ...] = (np.empty((0, 1)),) * 2  # each row is its columns and its weight

    def join(self, later: "Sample") -> "Sample":
        columns = tuple(dict.fromkeys((*self.columns, *later.columns)))
        kinds = map(np.vstack, zip(self.within(columns), later.within(columns), strict=True))
        return Sample(self.n_read + later.n_read, columns, tuple(map(_thinned, kinds)))

    def within(self, columns: tuple[str, ...]) -> tuple[Floats, ...]:
        """A level that these rows never had is a column of zeros."""
        if columns == self.columns:
            return self.kinds
        places = np.append(column_places(columns, self.columns), len(self.columns))
        return tuple(with_columns(own, places) for own in self.kinds)


def _thinned(rows: Floats) -> Floats:
    if rows.size <= SAMPLE_NUMBERS:
        return rows
    chosen, factor = _some(len(rows), 3 * SAMPLE_NUMBERS // (4 * rows.shape[1]))
    kept = rows[chosen]
    kept[:, -1] *= factor
    return kept


def _some(count: int, most: int) -> tuple[np.ndarray, float]:
    """Choose one row at random from each of so many stretches, which no period can fall in with."""
    if count <= most:
        return np.arange(count), 1.0
    places = (np.arange(most) + np.random.default_rng(count).random(most)) * (count / most)
    return places.astype(np.int64), count / most


class Sampler(Reducer[Sample]):
    """It is the second reducer in a pass, and also finds a target that is out of range."""

    empty = Sample()
    leaf_rows = partition_rows = 0  # as the first reducer has them

    def __init__(self, spec: Spec, target: str, family: Family, n_rows: int | None) -> None:
        self.spec, self._target, self._family, self._n_rows = spec, target, family, n_rows or 0

    @staticmethod
    def suits(spec: Spec, target: str) -> bool:
        return target in spec.numbers and not spec.by

    def leaf(self, batch: Batch) -> Sample:
        batch = batch.under(self.spec)
        used, levels = batch.used, batch.levels()
        y = batch.block.values[:, self.spec.numbers.index(self._target)]
        y = np.ascontiguousarray(y if used is None else y[used])
        self._family.require_in_range(y, used, self._target)
        columns = self.spec.expanded(levels)
        most = SAMPLE_NUMBERS // (len(columns) + 1) * len(batch) // max(self._n_rows, len(batch))
        kinds = []
        for rows in map(np.flatnonzero, (y == 0, y > 0)):
            chosen, factor = _some(len(rows), max(most, 1))
            rows = rows[chosen] if used is None else used[rows[chosen]]
            weights = np.ones(len(rows)) if (own := batch.weights(rows)) is None else own
            kinds.append(np.column_stack([batch.expanded(levels, rows), factor * weights]))
        return Sample(len(batch), columns, tuple(kinds))


def start_from(
    sample: Sample | None,
    columns: tuple[str, ...],
    problem: Problem,
    design: Design,
    family: Family,
) -> tuple[Floats, Floats]:
    """Give a point to start from, and any direction (any, 1 + k) in which the sample is separated.

    For the first, the target is moved a little towards its mean. A sample may be separated where
    the table is not, and its fit would then be far out.
    """
    start = null_point(problem, family)
    suspects = np.empty((0, len(start)))
    rows = np.vstack((sample or Sample()).within(columns))
    if len(rows) < _ROWS_PER_TERM * len(start):
        return start, suspects
    measure, weights = Measure(problem), rows[:, -1].copy()
    rows = np.ascontiguousarray(rows[:, :-1])
    step = max(len(rows) // (_ROUGH_ROWS_PER_TERM * len(start)), 1)
    smoothed = rows[::step].copy()
    smoothed[:, problem.places[-1]] *= 1 - _SMOOTHING
    smoothed[:, problem.places[-1]] += _SMOOTHING * problem.total.mean[-1]

    def searched(start: Floats, rows: Floats, weights: Floats) -> tuple[Search, Totals]:
        search, deviations = (
            Search(problem, design, family, start, suspects, True),
            measure(Selection(rows)),
        )
        while not search.is_done:
            search.advance(totals := search.trial.totals(deviations, weights))
        return search, totals

    with single_thread(), contextlib.suppress(NumericalError):
        try:
            start = searched(start, smoothed, weights[::step].copy())[0].point
            search, totals = searched(start, rows, weights)
        except SeparationError as error:
            return start, error.direction[None]
        luck = _luck(problem, family, search.point, measure(Selection(rows)), weights)
        start = search.point - search.step(dataclasses.replace(totals, gradient=luck))[0]
    return start, suspects


def _luck(
    problem: Problem, family: Family, point: Floats, deviations: Deviations, weights: Floats
) -> Floats:
    """Estimate how far the sample's gradient is from the table's.

    The gradient of least squares is zero in the table, at the slopes that its coreset gives. What
    it is in the sample is the luck of the draw, and the model's residuals have shared in that.
    """
    linear = deviations.array @ np.append(-Projection(problem).slopes[:, 0], 1.0)
    own = family.local(point[None], deviations, None).scores
    weighted = weights * linear
    share = weighted @ own / (weighted @ linear or 1.0)
    return share * np.append(weighted.sum(), (weighted @ deviations.array)[:-1])
