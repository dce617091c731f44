"""Ordinary least squares and its table. With weights it is statsmodels' WLS.

With instruments it is two-stage least squares, which differs only in its `Projection`.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np
from scipy import special

from lmsstream.arrays import Floats
from lmsstream.coreset.value import Coreset
from lmsstream.kernel.factor import column_norms
from lmsstream.models.covariance import Clusters, Sandwich, Scores, wald_f
from lmsstream.models.instruments import TwoStage, stages_of
from lmsstream.models.least_squares import Projection, dependencies_of
from lmsstream.models.lines import lines_of
from lmsstream.models.problem import Problem
from lmsstream.models.residuals import Residuals, Tests, tests_from_powers
from lmsstream.models.results import Covariance, Ols, Result, Stages
from lmsstream.models.settings import Settings

if TYPE_CHECKING:
    from lmsstream.models.rereading.errors import Found


def projection_of(problem: Problem) -> Projection:
    """The features are factored once for all targets."""
    return TwoStage(problem) if problem.instruments else Projection(problem)


def fit_ols(
    heading: Result, fit: Projection, settings: Settings, coreset: Coreset, read: "Found | None"
) -> list[Ols]:
    """`read` has the scores, where another pass has added them up."""
    problem = fit.problem

    def scores_of(fit: Projection) -> Callable[[int], Scores | None]:
        if read:
            return read.scores[fit].__getitem__
        if settings.cluster:
            return Clusters(fit, coreset.parts).scores
        if settings.robust:
            return lambda target: Residuals(fit, target, coreset.parts).hc1_scores()
        return lambda target: None

    def residual_tests(target: int) -> Tests:
        if has_residuals:
            return Residuals(fit, target, coreset.parts).tests()
        if read and read.powers is not None:
            return tests_from_powers(fit, target, read.powers[target])
        return {}

    sandwich = Sandwich(fit, bool(coreset.node.float32))
    n = problem.n_rows
    freedom = fit.freedom
    sigmas = fit.residuals / (math.sqrt(freedom) if freedom > 0 else math.nan)
    inflation = (n - problem.has_constant) / freedom if freedom > 0 else math.nan
    with np.errstate(divide="ignore"):
        likelihoods = -n * np.log(fit.residuals) - n / 2 * (1 + math.log(2 * math.pi / n))
    likelihoods += coreset.parts.log_weights.sum() / 2
    has_residuals = settings.why_no_residual_moments(coreset.degree, coreset.node.weighted) is None
    stages: Sequence[Stages | None] = [None] * len(problem.targets)
    if isinstance(fit, TwoStage):
        # It has no likelihood, and other residuals than the tests take.
        stages, likelihoods[:], has_residuals = stages_of(fit, scores_of), math.nan, False
    count, classical = _classical_f(fit, sigmas)
    scores_for = scores_of(fit)
    condition = math.nan if problem.instruments else _condition(fit, sandwich.loadings)
    dependencies = dependencies_of(fit)
    vif = _variance_inflation(fit)
    results = []
    for j, line in enumerate(lines_of(heading, problem, fit.slopes)):
        scores = scores_for(j)
        covariance = sandwich.of_scores(scores) if scores else sandwich.classical(sigmas[j])
        statistic = _wald_f(fit, j, scores) if scores else float(classical[j])
        likelihood = float(likelihoods[j])
        result = Ols(
            **vars(line),
            covariance=covariance,
            rank=fit.rank,
            df_residual=freedom,
            adjusted_r2=1 - (1 - line.r2) * inflation,
            f_statistic=statistic,
            f_p_value=float(special.fdtrc(count, covariance.freedom, statistic)),
            residual_std_error=float(sigmas[j]),
            log_likelihood=likelihood,
            aic=2 * fit.rank - 2 * likelihood,
            bic=math.log(n) * fit.rank - 2 * likelihood,
            condition_number=condition,
            scaled_condition_number=fit.solver.condition or math.nan,
            dependencies=dependencies,
            residual_tests=residual_tests(j),
            vif=vif,
            stages=stages[j],
        )
        results.append(_without_errors(result) if coreset.node.spec.half_life else result)
    return results


def _without_errors(result: Ols) -> Ols:
    """Keep what needs no count of the observations, which faded rows cannot give."""
    counted = "adjusted_r2", "f_statistic", "f_p_value", "residual_std_error", "log_likelihood"
    figures: Any = dict.fromkeys((*counted, "aic", "bic"), math.nan)
    stages = result.stages
    if stages:
        tests = dict.fromkeys(("f_statistic", "f_p_value"), math.nan)
        first = {name: {**own, **tests} for name, own in stages.first_stage.items()}
        stages = Stages(stages.instruments, first, math.nan, None, None)
    covariance = Covariance.withheld(len(result.estimates))
    return replace(result, **figures, covariance=covariance, residual_tests={}, stages=stages)


def _variance_inflation(fit: Projection) -> Floats:
    """Give 1/(1 - R²) of each term on the others and any intercepts, or infinity."""
    problem = fit.problem
    spreads = problem.spreads[: len(problem.terms)] if problem.intercept else fit.plain.scales
    ratios = (spreads * column_norms(fit.plain.whitener.T)) ** 2
    return np.where(fit.plain.determined, ratios, np.inf)


def _classical_f(fit: Projection, sigmas: Floats) -> tuple[int, Floats]:
    """Test that every slope is zero. Give the count of restrictions, and F (targets,)."""
    count, effects = fit.solver.rank, fit.effects
    if fit.problem.has_constant and not fit.problem.intercept:  # which is not tested
        constant = fit.solver.left[0]
        effects = effects - np.outer(constant, constant @ effects)
        count -= 1
    ratios = column_norms(effects) / np.where(sigmas > 0, sigmas, np.nan)
    return count, ratios**2 / (count if count > 0 else math.nan)


def _wald_f(fit: Projection, target: int, scores: Scores) -> float:
    """Give Wald's form of that test, or NaN where the scores do not span the slopes."""
    hides_constant = fit.problem.has_constant and not fit.problem.intercept
    if hides_constant or scores.blind.size or not fit.residuals[target] > 0:
        return math.nan
    return wald_f(fit.effects[:, target], scores, np.eye(fit.solver.rank))


def _condition(fit: Projection, loadings: Floats) -> float:
    """Give that of the unscaled design with its column of ones, as statsmodels has it."""
    problem, solver = fit.problem, fit.solver
    if solver.null.size or not solver.rank:
        return math.nan
    design, inverse = problem.X, solver.whitener
    if problem.has_one_intercept:
        terms = problem.total.uncentred()[:, : len(problem.terms)]
        ones = math.sqrt(problem.total.weight) * np.eye(len(terms), 1)
        design, inverse = np.hstack([ones, terms]), loadings
    return math.prod(float(np.linalg.svdvals(matrix)[0]) for matrix in (design, inverse))
