"""The job that adds up the scores of each row or cluster, for `covariance`'s sandwich.

A row's score is its weight, times its residual, times its place z in the basis in which the design
is orthonormal.
"""

import operator
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from lmsstream.arrays import Floats, Ints, Mask
from lmsstream.errors import RowError
from lmsstream.frozen import Frozen
from lmsstream.kernel.factor import Factor
from lmsstream.kernel.keys import NO_KEY, combined
from lmsstream.kernel.reduction import quick_factor
from lmsstream.kernel.selection import Selection
from lmsstream.kernel.sums import Crosstab
from lmsstream.models.rereading.marking import Marked
from lmsstream.models.rereading.nesting import Nesting
from lmsstream.models.rereading.rows import Taken
from lmsstream.table.spec import Spec

# It gives the residuals (n, targets), and any factor on the rows' weights in the design.
Misses = Callable[[Taken], tuple[Floats, Floats | None]]


class Stage(NamedTuple):
    """One design, with one target or several."""

    basis: Floats  # (columns, q): `deviations @ basis + shift` is z
    shift: Floats  # (q,)
    misses: Misses
    targets: int
    has_constant: bool  # else the first column of z is zero

    @property
    def used(self) -> Ints:
        """These are the places of the columns that the design is made from."""
        return np.flatnonzero(self.basis.any(axis=1))

    @property
    def width(self) -> int:
        return self.targets * len(self.shift)


@dataclass(frozen=True)
class LinearMisses:
    mapping: Floats  # (columns, targets)

    def __call__(self, taken: Taken) -> tuple[Floats, None]:
        return taken.deviations.array @ self.mapping, None


@dataclass(frozen=True, eq=False)
class RowScores(Frozen):
    factors: tuple[Factor, ...]  # of the scores of each stage's each target
    powers: Floats  # (the first stage's targets, 3 + q): the sums of e², e³, e⁴ and e²·z

    def __add__(self, other: "RowScores") -> "RowScores":
        factors = map(Factor.merged, zip(self.factors, other.factors, strict=True))
        return RowScores(tuple(factors), self.powers + other.powers)


@dataclass(frozen=True)
class RowScorer:
    stages: Sequence[Stage]
    has_powers: bool

    def __call__(self, taken: Taken) -> RowScores:
        """The rows are factored as they are, and only their factor is taken to the basis."""
        weights, are_counts = taken.weights, bool(taken.batch.spec.freq_weights)
        factors, powers = [], []
        for stage in self.stages:
            used = stage.used
            to_basis = np.vstack([stage.shift, stage.basis[used]])
            rows = taken.deviations.with_ones(used)
            for misses in stage.misses(taken)[0].T:
                own = misses if weights is None or are_counts else misses * weights
                scores = Selection(rows * own[:, None], None, weights if are_counts else None)
                found = quick_factor(scores)
                mean = found.mean @ to_basis
                factors.append(Factor(found.weight, mean, 0 * mean, found.centred @ to_basis))
                if self.has_powers:
                    squares = misses * (own if weights is None else misses * weights)
                    sums = squares.sum(), squares @ misses, squares @ (misses * misses)
                    powers.append([*sums, *(squares @ rows @ to_basis)])
        return RowScores(tuple(factors), np.array(powers))


@dataclass(frozen=True, eq=False)
class ClusterScores(Frozen):
    n_rows: int
    table: Crosstab  # each total is the scores of each stage's each target, side by side
    marked: tuple[Marked, ...]  # for each stage and cluster column: its design
    marked_whole: tuple[Marked, ...]  # and, under effects, its columns with those left in
    nestings: tuple[Nesting, ...]  # of each factor of effects, in each cluster column

    @property
    def level_bytes(self) -> int:
        return self.table.level_bytes + sum(2 * own.levels.nbytes for own in self.nestings)

    @property
    def pair_bytes(self) -> int:
        return self.table.pair_bytes

    def __add__(self, other: "ClusterScores") -> "ClusterScores":
        return ClusterScores(
            self.n_rows + other.n_rows,
            self.table + other.table,
            tuple(map(operator.add, self.marked, other.marked)),
            tuple(map(operator.add, self.marked_whole, other.marked_whole)),
            tuple(map(operator.add, self.nestings, other.nestings)),
        )


@dataclass(frozen=True)
class ClusterScorer:
    stages: Sequence[Stage]
    spec: Spec  # which has the clusters
    effects: Sequence[str]  # the factors that have some
    is_alone: Mask | None  # for each group under fixed effects: its one row is in no cluster
    spreads: Floats  # (columns,): their lengths before any effects were taken

    def __call__(self, taken: Taken) -> ClusterScores:
        if self.is_alone is not None:
            taken = _without(taken, self.is_alone[taken.levels[0]])
        keys = [self._keys(taken, name) for name in self.spec.cluster_by]
        scores = np.empty((len(taken.deviations), sum(own.width for own in self.stages)))
        start, marked, marked_whole = 0, [], []
        for stage in self.stages:
            design = taken.deviations.array @ stage.basis + stage.shift
            misses, curvature = stage.misses(taken)
            for own in misses.T:
                np.multiply(design, own[:, None], scores[:, start : start + len(stage.shift)])
                start += len(stage.shift)
            weights = taken.weights
            if curvature is not None:
                weights = curvature if weights is None else curvature * weights
            marked += [Marked.of(design[:, 1 - stage.has_constant :], weights, own) for own in keys]
            if taken.whole is not None:
                whole = taken.whole.with_ones(stage.used)
                whole /= np.append(1.0, self.spreads[stage.used])
                marked_whole += [Marked.of(whole, weights, own) for own in keys]
        rows = Selection(scores, None, taken.weights)
        nestings = (
            Nesting.settled(True) if name == cluster else Nesting.of(levels, own)
            for name, levels in zip(self.effects, taken.levels, strict=True)
            for cluster, own in zip(self.spec.cluster_by, keys, strict=True)
        )
        table = Crosstab.of(keys, [rows], rows)
        found = tuple(marked), tuple(marked_whole), tuple(nestings)
        return ClusterScores(taken.batch.count(taken.rows), table, *found)

    def _keys(self, taken: Taken, factor: str) -> Ints:
        columns = []
        for name in self.spec.expressions.factors(factor):
            keys = taken.batch.block.identifiers[name].keys
            columns.append(keys if taken.rows is None else keys[taken.rows])
            if columns[-1].min(initial=0) == NO_KEY:
                row = int(columns[-1].argmin())
                raise RowError(
                    row if taken.rows is None else int(taken.rows[row]),
                    name,
                    "the cluster is missing, but the coreset holds this row. Fit from the source, "
                    "which drops such rows.",
                )
        return combined(columns)


def _without(taken: Taken, is_left_out: Mask) -> Taken:
    assert taken.rows is not None and taken.whole is not None  # as under any fixed effects
    kept = np.flatnonzero(~is_left_out)
    rows = taken.rows[kept]
    deviations, whole = taken.deviations.of_rows(kept), taken.whole.of_rows(kept)
    levels = [own[kept] for own in taken.levels]
    return Taken(taken.batch, rows, deviations, taken.batch.weights(rows), levels, whole)
