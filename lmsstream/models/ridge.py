"""Ridge: `‖y - Xβ‖² + α‖β‖²`, as scikit-learn has it."""

import numpy as np
from scipy.linalg import solve_triangular

from lmsstream.arrays import Floats
from lmsstream.kernel.blas import single_thread
from lmsstream.kernel.factor import triangle
from lmsstream.models.least_squares import Solver

PATH_LENGTH = 100
_SIMILAR_SCALES = 100


def ridge_grid(features: Floats) -> Floats:
    """Give alphas from where every direction is shrunk a hundredfold to where none loses 1e-6."""
    solver = Solver.of(features)
    if not solver.rank:
        return np.ones(1)
    largest, smallest = np.linalg.norm(solver.reduced, 2), 1 / np.linalg.norm(solver.whitener, 2)
    ends = np.clip([2 * np.log10(largest) + 2, 2 * np.log10(smallest) - 6], -300, 300)
    return np.logspace(ends[0], ends[1], PATH_LENGTH)


def ridge_path(features: Floats, targets: Floats, alphas: Floats) -> tuple[Floats, Floats]:
    """Solve for `features` (n, k) and `targets` (n, t), at `alphas` of shape (a, 1) or (a, t).

    The result is the slopes (a, k, t), and their degrees of freedom in the shape of `alphas`.
    """
    solver = Solver.of(features)
    reduced = solver.reduced
    effects = solver.left.T @ targets
    slopes = np.zeros((len(alphas), features.shape[1], targets.shape[1]))
    freedom = np.zeros(alphas.shape)
    if not solver.rank:
        return slopes, freedom
    scales = solver.scales[reduced.any(axis=0)]
    # One SVD serves every alpha, but it would round away a column far smaller than the rest.
    is_even = scales.max() < _SIMILAR_SCALES * scales.min()
    if is_even:
        left, singular, right = np.linalg.svd(reduced, full_matrices=False)
        gains = 1 / (singular[:, None] + alphas[:, None] / singular[:, None])
        np.matmul(right.T, gains * (left.T @ effects), out=slopes)
        freedom = singular @ gains
    for k in np.flatnonzero((alphas == 0).any(axis=1)) if is_even else range(len(alphas)):
        for alpha in [0.0] if is_even else np.unique(alphas[k]):
            own = alphas[k] == alpha
            columns = np.broadcast_to(own, targets.shape[1])
            if alpha:
                slopes[k][:, columns], freedom[k, own] = _by_qr(reduced, effects[:, columns], alpha)
            else:
                slopes[k][:, columns] = solver.solve(targets[:, columns])
                freedom[k, own] = solver.rank
    return slopes, freedom


@single_thread()  # NumPy's and SciPy's threads would otherwise wait on each other at every call
def _by_qr(features: Floats, targets: Floats, alpha: float) -> tuple[Floats, float]:
    rank, count = features.shape
    if targets.shape[1] > rank:  # the solution is linear in the targets, so a basis will do
        solution, freedom = _by_qr(features, np.eye(rank), alpha)
        return solution @ targets, freedom
    penalty = np.sqrt(alpha) * np.eye(count, count + targets.shape[1])
    stacked = np.vstack([np.hstack([features, targets]), penalty])
    upper, effects = np.hsplit(triangle(stacked)[:count], [count])
    slopes = solve_triangular(upper, effects)
    # One step of refinement restores the digits of slopes that are shrunk almost to nothing.
    gradient = features.T @ (targets - features @ slopes) - alpha * slopes
    slopes += solve_triangular(upper, solve_triangular(upper, gradient, "T"))
    return slopes, float((solve_triangular(upper, features.T, "T") ** 2).sum())
