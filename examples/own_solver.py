"""Any least-squares solver gives on the coreset what it gives on all the rows.

Multiply each row, its column of ones included, by the root of its weight. That is all.
"""

import numpy as np
from scipy import linalg, optimize
from scipy.sparse.linalg import cg

import lmsstream
from lmsstream.arrays import Floats

rng = np.random.default_rng(0)
X = rng.normal(size=(200_000, 4)) + rng.normal(size=(200_000, 1))
y = 1 + X @ [2, -1, 0.5, 3] + rng.normal(size=len(X))

rows, targets, weights = lmsstream.compress((X, y)).xy("y")
design, small_design = (np.column_stack([np.ones(len(values)), values]) for values in (X, rows))
roots = np.sqrt(weights)


def qr(A: Floats, b: Floats) -> Floats:
    basis, upper = np.linalg.qr(A)
    return linalg.solve_triangular(upper, basis.T @ b)


def gradient_descent(A: Floats, b: Floats) -> Floats:
    """Stopped early: even the steps on the way are the same."""
    x = np.zeros(A.shape[1])
    for _ in range(50):
        x -= 0.2 / len(X) * A.T @ (A @ x - b)
    return x


SOLVERS = {
    "Cholesky": lambda A, b: linalg.cho_solve(linalg.cho_factor(A.T @ A), A.T @ b),
    "QR": qr,
    "pseudo-inverse": lambda A, b: np.linalg.pinv(A) @ b,
    "conjugate gradients": lambda A, b: cg(A.T @ A, A.T @ b, rtol=1e-13)[0],
    "gradient descent": gradient_descent,
    "non-negative least squares": lambda A, b: optimize.nnls(A, b)[0],
}

print(f"{len(rows)} rows for {len(X):,}. Largest difference from the result on all rows:")
for name, solve in SOLVERS.items():
    difference = np.abs(
        solve(small_design * roots[:, None], targets * roots) - solve(design, y)
    ).max()
    print(f"  {name:<36}{difference:.0e}")
    assert difference < 1e-9


def stochastic_descent(chances: Floats | None) -> Floats:
    x = np.zeros(small_design.shape[1])
    for step, batch in enumerate(rng.choice(len(rows), (20_000, 32), p=chances)):
        x -= (
            3
            / (60 + step)
            * small_design[batch].T
            @ (small_design[batch] @ x - targets[batch])
            / 32
        )
    return x


# Stochastic descent sees single rows, so it must draw them by weight. Its gradient is then right on
# average, and it nears the same answer. Drawn evenly, the rows lead somewhere else.
by_weight, evenly = (
    np.abs(stochastic_descent(chances) - qr(design, y)).max()
    for chances in (weights / weights.sum(), None)
)
print(
    f"  {'stochastic, rows drawn by weight':<36}{by_weight:.0e}\n  "
    f"{'stochastic, rows drawn evenly':<36}{evenly:.0e} (wrong)"
)
assert by_weight < 0.02 < evenly
