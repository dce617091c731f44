"""Standard errors clustered by group, as pyfixest has them."""

import math
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from lmsstream.arrays import Floats, Mask
from lmsstream.kernel.factor import column_norms
from lmsstream.models.least_squares import Solver
from lmsstream.models.problem import Problem


@dataclass(frozen=True)
class Clusters:
    """In the basis where the design is orthonormal, with the constant first.

    The residuals are orthogonal to the design. So along a direction that lies within one cluster
    that cluster's score is zero whatever the data, and nothing shows how much an estimate varies.
    """

    scores: Floats  # (clusters, 1 + rank): each one's sum of residual times row, scaled
    blind: Floats  # (any, 1 + rank): the directions that one cluster alone determines

    @classmethod
    def of(
        cls, problem: Problem, solver: Solver, slopes: Floats, sizes: Mapping[str, int]
    ) -> "Clusters":
        """`sizes` has each group's count of rows.

        Fixed effects lie within the clusters, so they count as one intercept; and they fit a group
        of one row exactly, so that it is neither a cluster nor a row.
        """
        groups = [g for g in problem.by_group if sizes[g] > 1 or not problem.fixed_effects]
        has_constant = problem.intercept and not problem.fixed_effects
        direction, whole = np.r_[-slopes, 1.0], 1 - max(solver.noise, 1e-9)
        scores, blind = np.zeros((len(groups), 1 + solver.rank)), [np.zeros((0, 1 + solver.rank))]
        for place, group in enumerate(groups):
            factor = problem.by_group[group]
            deviations = problem.deviations(factor, group)  # the first stands for the mean
            design = np.pad(deviations[:, :-1] @ solver.whitener, ((0, 0), (1, 0)))
            design[0, 0] = math.sqrt(factor.weight / problem.total.weight) if has_constant else 0.0
            scores[place] = deviations @ direction @ design
            if (design**2).sum() > whole:
                _, singular, right = np.linalg.svd(design, full_matrices=False)
                blind.append(right[singular**2 > whole])
        count, n = len(groups), sum(sizes[group] for group in groups)
        freedom = n - solver.rank - problem.intercept
        scale = count / (count - 1) * (n - 1) / freedom if count > 1 and freedom > 0 else math.nan
        return cls(scores * math.sqrt(scale), np.vstack(blind))

    @property
    def freedom(self) -> int:
        return max(len(self.scores) - 1, 0)

    def can_judge(self, loadings: Floats) -> Mask:
        """For each estimate, given as a column in this basis, whether it has an error."""
        return (column_norms(self.blind @ loadings) <= 1e-6 * column_norms(loadings)) & (
            self.freedom > 0
        )
