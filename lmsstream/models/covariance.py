"""The covariance of least-squares estimates: classical, robust or clustered.

Every kind is one sandwich. Take a basis in which the design is orthonormal, with the constant
first, and let L carry it to the intercept and the slopes. The estimates' error there is the sum of
each row's residual times its place in that basis. So their covariance is Lᵀ·SᵀS·L, where the rows
of S are the independent terms of that sum: single rows for HC1, and each group's total for
clusters. Under equal variances SᵀS is σ² times the identity.
"""

import math
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
from scipy import special

from lmsstream.arrays import Floats
from lmsstream.coreset.parts import Parts
from lmsstream.kernel.factor import column_norms, triangle
from lmsstream.kernel.selection import edges_of
from lmsstream.models.least_squares import Projection, Solver, norm
from lmsstream.models.results import Covariance, Root


class Scores(NamedTuple):
    kind: str
    freedom: int
    rows: Floats  # S, of shape (any, 1 + rank), with its correction for small samples
    blind: Floats  # (any, 1 + rank): directions along which S is zero whatever the data
    less: Floats | None = None  # two cluster columns may take the outer products of these from SᵀS
    clusters: Mapping[str, int] | None = None  # the count in each of those columns


class Sandwich:
    def __init__(self, fit: Projection, is_single: bool, has_known_variance: bool = False) -> None:
        """If some of the table `is_single` precision, a new row may miss a dependency by more.

        Where the variance is not estimated, tests are on the normal distribution.
        """
        problem, solver = fit.problem, fit.solver
        mean, weight = problem.total.mean[: len(problem.terms)], problem.total.weight
        self._freedom, self._has_known_variance = fit.freedom, has_known_variance
        self.loadings = np.zeros((1 + solver.rank, 1 + len(mean)))  # L
        self.loadings[0, 0] = weight**-0.5
        self.loadings[1:, 0] = -mean @ solver.whitener
        self.loadings[1:, 1:] = solver.whitener.T
        is_tied = solver.null.size and solver.involves_constant(mean, weight).any()
        has_intercept = problem.has_one_intercept and not is_tied
        self._is_determined = np.append(has_intercept, solver.determined)
        self._is_determined &= fit.freedom > 0 or has_known_variance
        self._norms = self._errors(self.loadings)
        self._root = _about_origin(fit, self.loadings, 1e-6 if is_single else 1e-14)

    def _errors(self, root: Floats) -> Floats:
        return np.where(self._is_determined, column_norms(root), np.nan)

    def classical(self, sigma: float) -> Covariance:
        freedom = None if self._has_known_variance else self._freedom
        return Covariance("classical", freedom, sigma * self._norms, self._root, float(sigma))

    def of_scores(self, scores: Scores) -> Covariance:
        upper = triangle(scores.rows)
        errors = self._errors(upper @ self.loadings)
        is_blind = column_norms(scores.blind @ self.loadings) > 1e-6 * column_norms(self.loadings)
        errors[is_blind | (scores.freedom <= 0)] = np.nan
        less = None
        if scores.less is not None:
            errors = net_norms(errors, scores.less @ self.loadings)
            less = scores.less @ self._root.rows
        root = Root(upper @ self._root.rows, self._root.origin, self._root.undetermined, less=less)
        freedom = None if self._has_known_variance else scores.freedom
        return Covariance(scores.kind, freedom, errors, root, clusters=scores.clusters)


def net_norms(norms: Floats, less: Floats) -> Floats:
    """Take the squares of each column of `less` from its norm's. It is NaN if that is negative."""
    with np.errstate(invalid="ignore", divide="ignore"):
        return norms * np.sqrt(1 - (column_norms(less) / norms) ** 2)


def whitener_of(rows: Floats, less: Floats | None) -> Floats | None:
    """Give W, such that WWᵀ is the inverse of rowsᵀrows - lessᵀless, if that is a covariance."""
    solver = Solver.of(rows)
    if solver.rank < rows.shape[1]:
        return None
    if less is None:
        return solver.whitener
    taken = less @ solver.whitener
    values, vectors = np.linalg.eigh(np.eye(solver.rank) - taken.T @ taken)
    return solver.whitener @ vectors / np.sqrt(values) if values[0] > 1e-9 else None


def _about_origin(fit: Projection, loadings: Floats, precision: float) -> Root:
    """Give L for the fit's value at the origin, in place of the intercept."""
    problem, solver = fit.problem, fit.solver
    k = len(problem.terms)
    origin = problem.term_origin if problem.intercept else np.zeros(k)
    factors = problem.by_intercept.values()
    offsets = problem.term_offsets(origin)
    rows = loadings.copy()
    rows[1:, 0] = -offsets[0] @ solver.whitener
    rows[:, 0] *= problem.has_one_intercept
    undetermined = np.zeros((0, 1 + k))
    if solver.null.size:
        total = problem.total
        spreads = column_norms(problem.X) / math.sqrt(total.weight)
        slack = (1e-6 * spreads + precision * np.abs(total.mean[:k])) @ np.abs(solver.null)
        null = solver.null / np.maximum(slack, 1e-150)
        undetermined = np.vstack([-offsets[0] @ null * problem.has_one_intercept, null]).T
    if not problem.fixed_effects:
        return Root(rows, origin, undetermined)
    return Root(rows, origin, undetermined, offsets, np.array([own.weight for own in factors]))


def wald_f(effects: Floats, scores: Scores, tested: Floats) -> float:
    """Test that the `effects` (rank,) are zero along the orthonormal `tested` (rank, q).

    It is NaN where the scores do not span those directions.
    """
    count = tested.shape[1]
    is_blind = np.abs(scores.blind[:, 1:] @ tested).max(initial=0.0) > 1e-6
    if is_blind or not (np.isfinite(scores.rows).all() and scores.freedom > 0 and count):
        return math.nan
    less = None if scores.less is None else scores.less[:, 1:] @ tested
    whitener = whitener_of(scores.rows[:, 1:] @ tested, less)
    return math.nan if whitener is None else norm(effects @ tested @ whitener) ** 2 / count


def hc1_scale(fit: Projection) -> float:
    """Give the root of n/(n - k), by which robust scores are multiplied."""
    return math.sqrt(fit.problem.n_rows / max(fit.freedom, 1))


def cluster_scale(clusters: int, n: int, freedom: int) -> float:
    """Give the root of G/(G - 1) · (n - 1)/(n - k), for clusters' scores, or NaN."""
    is_enough = clusters > 1 and freedom > 0
    return math.sqrt(clusters / (clusters - 1) * (n - 1) / freedom) if is_enough else math.nan


def chi_squared(statistic: float, freedom: int) -> dict[str, float]:
    return {"statistic": statistic, "df": freedom, "p_value": special.chdtrc(freedom, statistic)}


class Clusters:
    """Scores by group, as pyfixest has them.

    A group's score is Zᵀe, for its rows Z in the orthonormal basis and their residuals e. Both are
    linear in `[1, row]`, so the group's factor, which has its second moments, gives the same.
    Fixed effects lie within the groups, so they count as one in the k of `cluster_scale`;
    and they fit a group of one row exactly, so n and G leave it out.

    The residuals are orthogonal to the design. So along a direction that lies within one group,
    where Z has a singular value of one, every score is zero and no error can be estimated.
    """

    def __init__(self, fit: Projection, parts: Parts) -> None:
        self._fit = fit
        problem, solver = fit.problem, fit.solver
        sizes = parts.group_sizes
        groups = [group for group, size in sizes.items() if size > 1 or not problem.fixed_effects]
        whole = 1 - max(solver.noise, 1e-9)
        deviations = [np.zeros((0, problem.matrix.shape[1]))]
        designs = [np.zeros((0, 1 + solver.rank))]
        blind = [designs[0]]
        for group in groups:
            factor = problem.by_group[group]
            deviations.append(problem.deviations(factor, group))  # the first stands for the mean
            design = fit.in_basis(deviations[-1], 0.0)
            if problem.has_one_intercept:
                design[0, 0] = math.sqrt(factor.weight / problem.total.weight)
            designs.append(design)
            if (design**2).sum() > whole:
                _, singular, right = np.linalg.svd(design, full_matrices=False)
                blind.append(right[singular**2 > whole])
        self._deviations, self._design, self._blind = map(np.vstack, (deviations, designs, blind))
        self._starts = edges_of([len(design) for design in designs[1:]])[:-1]
        count = len(groups)
        n = sum(sizes[group] for group in groups)
        freedom = n - solver.rank - bool(problem.intercept)
        self._scale = cluster_scale(count, n, freedom)

    def scores(self, target: int) -> Scores:
        residuals = self._fit.residuals_of(self._deviations, target) * self._scale
        rows = np.add.reduceat(self._design * residuals[:, None], self._starts)
        return Scores("clustered", max(len(rows) - 1, 0), rows, self._blind)
