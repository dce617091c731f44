"""Robust and clustered errors by one more pass, scaled for small samples as pyfixest scales them.

| errors | the scores' outer products, times |
| HC1 | n/(n - k), where k counts every effect |
| clustered | G/(G - 1) · (n - 1)/(n - k), where k leaves out the effects within the clusters |

With two cluster columns the products are those of each, less those of their combinations, and G is
the smaller count.
"""

import math
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from lmsstream.arrays import Floats
from lmsstream.coreset.value import Coreset
from lmsstream.errors import DataError
from lmsstream.kernel.factor import DEPENDENT, column_norms
from lmsstream.kernel.reduction import quick_factor
from lmsstream.kernel.selection import Selection
from lmsstream.models.attempts import Attempts
from lmsstream.models.covariance import Scores, cluster_scale, hc1_scale
from lmsstream.models.instruments import TwoStage
from lmsstream.models.least_squares import Projection
from lmsstream.models.problem import Problem
from lmsstream.models.rereading.adding_scores import (
    ClusterScorer,
    ClusterScores,
    LinearMisses,
    Misses,
    RowScorer,
    RowScores,
    Stage,
)
from lmsstream.models.rereading.marking import Marked
from lmsstream.models.rereading.table import Cost, Table

_AT_ONCE = 1 << 20  # numbers of the clusters' scores, which are copied to be factored


class Fit(NamedTuple):
    """A design whose scores are wanted."""

    projection: Projection
    misses: Misses
    units: Floats  # (targets,), in which those are given, so that no square overflows
    centre: Floats  # (columns,): the deviations at which the design is centred

    @classmethod
    def linear(cls, projection: Projection) -> "Fit":
        columns = np.eye(projection.problem.matrix.shape[1])
        units = np.where(projection.residuals > 0, projection.residuals, 1.0)
        misses = [projection.residuals_of(columns, j) / unit for j, unit in enumerate(units)]
        return cls(projection, LinearMisses(np.column_stack(misses)), units, np.zeros(len(columns)))

    def stage(self) -> Stage:
        fit, problem = self.projection, self.projection.problem
        basis = fit.in_basis(np.eye(len(self.centre)), 0.0)
        shift = -self.centre @ basis
        shift[0] = problem.has_one_intercept / math.sqrt(problem.total.weight)
        return Stage(basis, shift, self.misses, len(self.units), problem.has_one_intercept)


class Found(NamedTuple):
    scores: Mapping[Projection, list[Scores]]  # for each target
    powers: Floats | None = None  # as `RowScores` has them, where they give the residuals' tests


def read_linear_errors(
    table: Table, served: Coreset, projections: Mapping[str, Projection], attempts: Attempts
) -> dict[str, Found]:
    """A first stage is tested under the same errors. A plain fit has its residuals tested too."""
    problems = {name: own.problem for name, own in projections.items()}
    fits = {
        name: [Fit.linear(own), *([Fit.linear(own.first)] if isinstance(own, TwoStage) else [])]
        for name, own in projections.items()
    }
    is_plain = not served.node.weighted and all(
        own.has_one_intercept and not (own.instruments or own.products) for own in problems.values()
    )
    return read_errors(table, served, problems, fits, attempts, is_plain)


def read_errors(
    table: Table,
    served: Coreset,
    problems: Mapping[str, Problem],
    fits: Mapping[str, Sequence[Fit]],
    attempts: Attempts,
    has_powers: bool = False,
) -> dict[str, Found]:
    """They are clustered if the table is read with clusters."""
    spec = table.spec
    stages = {name: [fit.stage() for fit in own] for name, own in fits.items()}
    if not stages:
        return {}
    cost = Cost(max(sum(s.width for s in own) for own in stages.values()), len(spec.cluster_by))
    problems = {name: problems[name] for name in fits}
    if not spec.cluster_by:
        scorers = {name: RowScorer(own, has_powers) for name, own in stages.items()}
        by_row = table.read(served, problems, scorers, cost)
        return {name: _robust(fits[name], by_row[name]) for name in fits}
    effects, is_alone = spec.absorb, None
    if "" in problems and problems[""].fixed_effects:
        sizes = np.array(list(map(served.parts.group_sizes.__getitem__, problems[""].by_group)))
        effects, is_alone = (str(spec.by),), sizes == 1
    jobs = {
        name: ClusterScorer(own, spec, effects, is_alone, problems[name].spreads)
        for name, own in stages.items()
    }
    totals = table.read(served, problems, jobs, cost)
    return attempts.each(fits, lambda name, own: _clustered(own, totals[name], jobs[name]))


def _robust(fits: Sequence[Fit], totals: RowScores) -> Found:
    factors = iter(totals.factors)
    scores = {}
    for fit in fits:
        own = fit.projection
        # With iterated weights there is no such correction, as in statsmodels.
        is_linear = isinstance(fit.misses, LinearMisses)
        scale = hc1_scale(own) if is_linear else 1.0
        each = (next(factors).uncentred() * (scale * unit) for unit in fit.units)
        kind = "HC1" if is_linear else "HC0"
        scores[own] = [Scores(kind, own.freedom, rows, rows[:0]) for rows in each]
    return Found(scores, totals.powers if totals.powers.size else None)


def _clustered(fits: Sequence[Fit], totals: ClusterScores, job: ClusterScorer) -> Found:
    names, sums = job.spec.cluster_by, (*totals.table.levels, *totals.table.pairs)
    counts = {name: len(own.keys) for name, own in zip(names, sums, strict=False)}
    fewest = min(counts, key=counts.__getitem__)
    if (count := counts[fewest]) < 2:
        raise DataError(f"Clustered errors need at least two clusters, and {fewest!r} has one.")
    n, spent = totals.n_rows, _effects_counted(fits[0].projection.problem, totals, job)
    scores, start = {}, 0
    for number, (fit, stage) in enumerate(zip(fits, job.stages, strict=True)):
        own = fit.projection
        scale = cluster_scale(count, n, n - own.solver.rank - spent)
        ours = slice(number * len(names), (number + 1) * len(names))
        blind = _blind(stage, own.problem, totals.marked[ours], totals.marked_whole[ours])
        found = []
        for unit in fit.units:
            columns = slice(start, start := start + 1 + own.solver.rank)
            rows, less = _net([_root(each.totals[:, columns]) for each in sums])
            rows, less = rows * (scale * unit), None if less is None else less * (scale * unit)
            found.append(Scores("clustered", count - 1, rows, blind, less, counts))
        scores[own] = found
    return Found(scores)


def _effects_counted(problem: Problem, totals: ClusterScores, job: ClusterScorer) -> int:
    """Effects that lie within the clusters count as no more than the constant."""
    holds = np.reshape([own.holds for own in totals.nestings], (-1, len(job.spec.cluster_by)))
    nested = [name for name, own in zip(job.effects, holds, strict=True) if own.any()]
    if problem.effects:
        return problem.effects.absorbed.freedom(without=nested)
    if job.is_alone is not None and not nested:
        return int((~job.is_alone).sum())
    return int(problem.intercept)


def _root(scores: Floats) -> Floats:
    """Give a few rows with the same outer products."""
    step = max(_AT_ONCE // scores.shape[1], 16 * scores.shape[1])
    pieces = (np.ascontiguousarray(scores[k : k + step]) for k in range(0, len(scores), step))
    return np.vstack([quick_factor(Selection(own)).uncentred() for own in pieces])


def _net(roots: Sequence[Floats]) -> tuple[Floats, Floats | None]:
    """Give rows whose outer products, less those of some others, are the clusters' together."""
    if len(roots) == 1:
        return roots[0], None
    norms = column_norms(np.vstack(roots))
    first, second, both = (own / np.where(norms > 0, norms, 1.0) for own in roots)
    values, vectors = np.linalg.eigh(first.T @ first + second.T @ second - both.T @ both)
    rows = np.sqrt(np.abs(values))[:, None] * vectors.T * norms
    is_negative = values < -DEPENDENT
    return rows * (values > 0)[:, None], rows[is_negative] if is_negative.any() else None


def _blind(
    stage: Stage, problem: Problem, designs: Sequence[Marked], wholes: Sequence[Marked]
) -> Floats:
    """Give the directions (any, q) that rest on one cluster.

    Effects that cross the clusters spread such a column over them all, and it rests on one no less.
    """
    skipped = 1 - stage.has_constant
    found = [own.within_one(len(stage.shift) - skipped) for own in designs]
    blind = [np.pad(own, ((0, 0), (skipped, 0))) for own in found]
    for own in wholes:
        slopes = own.within_one(1 + len(stage.used))[:, 1:] / problem.spreads[stage.used]
        left = slopes @ problem.matrix[:, stage.used].T  # of each, once the effects are gone
        lengths, directions = column_norms(left.T), left @ (problem.matrix @ stage.basis)
        is_fitted = (lengths > 1e-6) & (column_norms(directions.T) > (1 - 1e-9) * lengths)
        blind.append(directions[is_fitted] / lengths[is_fitted, None])
    return np.vstack(blind)
