"""Problems and their table to logistic or Poisson results. All groups share each pass."""

import math
from collections.abc import Mapping

import numpy as np
from scipy import special

from lmsstream.coreset.value import Coreset
from lmsstream.models.attempts import Attempts
from lmsstream.models.covariance import Sandwich, Scores
from lmsstream.models.glm.families import FAMILIES
from lmsstream.models.glm.sample import Sampler, start_from
from lmsstream.models.glm.search import Search
from lmsstream.models.glm.steps import GlmMisses, Stepper
from lmsstream.models.least_squares import Projection, dependencies_of
from lmsstream.models.problem import Problem
from lmsstream.models.rereading.errors import Fit, read_errors
from lmsstream.models.rereading.table import Cost, Table
from lmsstream.models.results import Glm, Result
from lmsstream.models.settings import Settings


def fit_glms(
    headings: Mapping[str, Result],
    problems: Mapping[str, Problem],
    settings: Settings,
    served: Coreset,
    table: Table,
    attempts: Attempts,
) -> dict[str, Glm]:
    family, spec = FAMILIES[settings.model], served.node.spec
    sample = table.sample
    if not sample and "" in problems and Sampler.suits(spec, target := problems[""].targets[0]):
        sampler = Sampler(spec, target, family, served.node.n_read)
        sample = table.read_with(served, problems, sampler)

    def begun(name: str, problem: Problem) -> Search:
        model = problem, headings[name].design, family
        return Search(*model, *start_from(sample, served.columns, *model))

    searches = attempts.each(problems, begun)
    while going := {name: own for name, own in searches.items() if not own.is_done}:
        jobs = {name: Stepper(own.trial, own.problem.targets[0]) for name, own in going.items()}
        totals = table.read(served, {name: problems[name] for name in going}, jobs, Cost())
        attempts.each(totals, lambda name, own: searches[name].advance(own))
        for name in going.keys() & attempts.failures.keys():
            del searches[name]
    fits = {name: Projection(own.weighted) for name, own in searches.items()}
    scores: Mapping[str, Scores | None] = dict.fromkeys(fits)
    if settings.robust or settings.cluster_by:
        wanted = {
            name: [Fit(fits[name], GlmMisses(own.point, family), np.ones(1), own.centre)]
            for name, own in searches.items()
        }
        found = read_errors(table, served, problems, wanted, attempts)
        scores = {name: own.scores[fits[name]][0] for name, own in found.items()}
    is_single = bool(served.node.float32)
    return {
        name: _result(headings[name], searches[name], fits[name], own, is_single)
        for name, own in scores.items()
    }


def _result(
    heading: Result, search: Search, fit: Projection, scores: Scores | None, is_single: bool
) -> Glm:
    problem, constants = search.problem, search.constants
    value, slopes = search.point[0], search.point[1:]
    intercept = at_origin = np.zeros(1)
    if problem.intercept:
        intercept = value - problem.total.mean[None, : len(slopes)] @ slopes
        at_origin = value - problem.term_offsets(problem.term_origin) @ slopes
    deviance, null_deviance = (
        max(2 * (own - constants.least_misfit), 0.0)
        for own in (search.misfit, constants.null_misfit)
    )
    likelihood = constants.most_likelihood - deviance / 2
    sandwich = Sandwich(fit, is_single, has_known_variance=True)
    covariance = sandwich.of_scores(scores) if scores else sandwich.classical(1.0)
    # The ratio of likelihoods is no test where the errors are not classical.
    is_tested = problem.has_constant and fit.rank > 1 and not scores
    ratio = null_deviance - deviance if is_tested else math.nan
    return Glm(
        **vars(heading),
        terms=problem.terms,
        slopes=slopes,
        has_intercept=bool(problem.intercept),
        groups=("",),
        intercepts=intercept,
        origin=problem.origin * problem.intercept,
        values_at_origin=at_origin,
        r2=1 - deviance / null_deviance if null_deviance and problem.spreads[-1] else math.nan,
        r2_within=math.nan,
        covariance=covariance,
        rank=fit.rank,
        df_residual=fit.freedom,
        dependencies=dependencies_of(fit),
        deviance=deviance,
        null_deviance=null_deviance,
        log_likelihood=likelihood,
        aic=2 * fit.rank - 2 * likelihood,
        bic=math.log(problem.n_rows) * fit.rank - 2 * likelihood,
        pearson_chi2=search.pearson,
        lr_statistic=ratio,
        lr_p_value=float(special.chdtrc(fit.rank - 1, max(ratio, 0.0))) if is_tested else math.nan,
        n_iterations=search.n_trials,
    )
