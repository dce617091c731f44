"""The job that adds up the scores of each row or cluster, for `covariance`'s sandwich.

A row's score is its weight, times its residual, times its place z in the basis in which the design
is orthonormal.

Clusters give no error along a direction that lies within one of them. To find those, each cluster
has a mark h, at random. Such a direction is an eigenvector of Σ w·h·zzᵀ, and h does not vary
along it, which Σ w·h²·zzᵀ shows.
"""

import operator
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from lmsstream.arrays import Floats, Ints, Mask
from lmsstream.errors import RowError
from lmsstream.frozen import Frozen
from lmsstream.kernel.deviations import Deviations
from lmsstream.kernel.factor import Factor
from lmsstream.kernel.keys import NO_KEY, combined, stirred
from lmsstream.kernel.reduction import quick_factor
from lmsstream.kernel.selection import Selection
from lmsstream.kernel.sums import Crosstab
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
            used = np.flatnonzero(stage.basis.any(axis=1))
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
    marks: tuple[Floats, ...]  # for each stage (cluster columns, 2, q, q), under h and h²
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
            tuple(map(operator.add, self.marks, other.marks)),
            tuple(map(operator.add, self.nestings, other.nestings)),
        )


@dataclass(frozen=True)
class ClusterScorer:
    stages: Sequence[Stage]
    spec: Spec  # which has the clusters
    effects: Sequence[str]  # the factors that have some
    is_alone: Mask | None  # for each group under fixed effects: its one row is in no cluster

    def __call__(self, taken: Taken) -> ClusterScores:
        if self.is_alone is not None:
            taken = _without(taken, self.is_alone[taken.levels[0]])
        keys = [self._keys(taken, name) for name in self.spec.cluster_by]
        marks = [stirred(own) * 2.0**-63 for own in keys]
        scores = np.empty((len(taken.deviations), sum(own.width for own in self.stages)))
        start, marked = 0, []
        for stage in self.stages:
            design = taken.deviations.array @ stage.basis + stage.shift
            misses, curvature = stage.misses(taken)
            for own in misses.T:
                np.multiply(design, own[:, None], scores[:, start : start + len(stage.shift)])
                start += len(stage.shift)
            for factor in (own for own in (taken.weights, curvature) if own is not None):
                design *= np.sqrt(factor)[:, None]
            with_marks = (design * own[:, None] for own in marks)
            marked.append(np.array([(own.T @ design, own.T @ own) for own in with_marks]))
        rows = Selection(scores, None, taken.weights)
        nestings = (
            Nesting.settled(True) if name == cluster else Nesting.of(levels, own)
            for name, levels in zip(self.effects, taken.levels, strict=True)
            for cluster, own in zip(self.spec.cluster_by, keys, strict=True)
        )
        table = Crosstab.of(keys, [rows], rows)
        return ClusterScores(taken.batch.count(taken.rows), table, tuple(marked), tuple(nestings))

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
    assert taken.rows is not None  # as it is wherever there are groups
    kept = np.flatnonzero(~is_left_out)
    rows = taken.rows[kept]
    levels = [own[kept] for own in taken.levels]
    return Taken(
        taken.batch,
        rows,
        Deviations.as_they_are(taken.deviations.array[kept]),
        taken.batch.weights(rows),
        levels,
    )
