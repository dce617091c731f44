"""Ridge: `‖y - Xβ‖² + α‖β‖²`, as scikit-learn has it."""

from collections.abc import Sequence

import numpy as np

from lmsstream.arrays import Floats
from lmsstream.kernel.factor import triangle
from lmsstream.models.least_squares import Solver

PATH_LENGTH = 100
_SIMILAR_SCALES = 100


def ridge_grid(features: Floats) -> Floats:
    """From where every direction is shrunk a hundredfold to where none loses a millionth."""
    solver = Solver.of(features)
    if not solver.rank:
        return np.ones(1)
    largest, smallest = np.linalg.norm(solver.reduced, 2), 1 / np.linalg.norm(solver.whitener, 2)
    ends = np.clip([2 * np.log10(largest) + 2, 2 * np.log10(smallest) - 6], -300, 300)
    return np.logspace(ends[0], ends[1], PATH_LENGTH)


def ridge_path(
    features: Floats, target: Floats, alphas: Sequence[float] | Floats
) -> tuple[Floats, Floats]:
    """The slopes for each alpha, and their degrees of freedom."""
    solver = Solver.of(features)
    reduced, effects = solver.reduced, solver.left.T @ target
    slopes, freedom = np.zeros((len(alphas), features.shape[1])), np.zeros(len(alphas))
    if not solver.rank:
        return slopes, freedom
    scales = solver.scales[reduced.any(axis=0)]
    # One SVD serves every alpha, but it would round away a column far smaller than the rest.
    axes = (
        np.linalg.svd(reduced, full_matrices=False)
        if scales.max() < _SIMILAR_SCALES * scales.min()
        else None
    )
    for k, alpha in enumerate(alphas):
        if not alpha:
            slopes[k], freedom[k] = solver.solve(target), solver.rank
        elif axes:
            gains = 1 / (axes.S + alpha / axes.S)
            slopes[k], freedom[k] = (effects @ axes.U * gains) @ axes.Vh, gains @ axes.S
        else:
            slopes[k], freedom[k] = _by_qr(reduced, effects, alpha)
    return slopes, freedom


def _by_qr(features: Floats, target: Floats, alpha: float) -> tuple[Floats, float]:
    from scipy.linalg import solve_triangular

    count = features.shape[1]
    stacked = np.block(
        [[features, target[:, None]], [np.sqrt(alpha) * np.eye(count), np.zeros((count, 1))]]
    )
    upper = triangle(stacked)[:count]
    slopes = solve_triangular(upper[:, :-1], upper[:, -1])
    # One step of refinement restores the digits of slopes that are shrunk almost to nothing.
    gradient = features.T @ (target - features @ slopes) - alpha * slopes
    slopes += solve_triangular(upper[:, :-1], solve_triangular(upper[:, :-1], gradient, "T"))
    return slopes, float((solve_triangular(upper[:, :-1], features.T, "T") ** 2).sum())
