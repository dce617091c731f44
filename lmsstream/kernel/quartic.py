"""Moments up to the fourth: the second moments of the columns and their products.

So the usual reduction, run on the quadratic expansion, keeps them. It counts `(ab)(cd)` and
`(ac)(bd)` as two moments, and one last elimination at the root removes the rows that this costs.
"""

import itertools
from collections.abc import Callable, Iterator

import numpy as np

from lmsstream.arrays import Floats, Ints
from lmsstream.errors import NumericalError
from lmsstream.kernel.factor import DEPENDENT, Factor, column_norms, principal_axes
from lmsstream.kernel.polynomial import quadratic
from lmsstream.kernel.recombination import recombine
from lmsstream.kernel.selection import Selection
from lmsstream.kernel.sizes import coreset_size

_EPS = 2.0**-52
_FLOOR = 3e-7  # weaker directions are not magnified further: see `whitening.FLOOR`


def keep_fourth_moments(
    rows: Selection, limit: int, keep_second_moments: Callable[[Selection, int], Selection]
) -> Selection:
    index, _ = rows.explicit()
    white = _whitened(rows)
    features = quadratic(white)
    size = coreset_size(features.shape[1])
    places, weights = keep_second_moments(
        Selection(features, None, rows.weights), max(limit, size)
    ).explicit()
    if len(places) > limit:
        kept, weights = _without_repeats(white[places], weights).explicit()
        places = places[kept]
    return Selection(rows.table, index[places], weights)


def _whitened(rows: Selection) -> Floats:
    """Make the rows (n, d) uncorrelated, so that their products are as independent as can be."""
    factor = Factor.of(rows)
    spreads = factor.norms() / np.sqrt(factor.weight)
    spreads[spreads == 0] = 1.0
    _, singular, right = np.linalg.svd(factor.centred / (spreads * np.sqrt(factor.weight)))
    gains = np.ones(rows.width)
    is_strong = singular > DEPENDENT * singular.max(initial=0)
    gains[: len(singular)] = 1 / np.where(is_strong, singular, 1)
    # Turned back to the columns' own axes: mixing outliers of several would bury their products.
    # In two steps, so that a weak direction's rounding stays out of the strong ones.
    return np.asarray((rows.rows() - factor.mean) @ (right.T * gains / spreads[:, None]) @ right)


def _without_repeats(white: Floats, weights: Floats) -> Selection:
    """Reduce the rows `white` (n, d) to one for each distinct moment, C(d + 4, 4) in all.

    A row's share of the moments is its weight times each product of four of `[1, row]`. That is a
    point in C(d + 4, 4) dimensions, so Carathéodory's theorem applies to it directly.

    The check is on F, the weighted quadratic expansion, with F = U·S·Vᵀ. Uᵀ·diag(factors)·U - I is
    the error in the basis where F is orthonormal, so its norm is the distortion.
    """
    linear = np.column_stack([np.ones(len(white)), white])
    shares = weights / weights.sum()
    features = np.column_stack([linear[:, 0], quadratic(white)]) * np.sqrt(shares)[:, None]
    left, singular, _, _ = principal_axes(features)
    basis = left * np.minimum(singular / _FLOOR, 1.0)
    # Strong directions are held to a tight tolerance, and the weakest to a share of the bound.
    conditions = singular[0] / np.array([max(singular[-1], _FLOOR), singular[-1]])
    checks = list(zip((basis, left), np.maximum(2e-12, 30 * _EPS * conditions), strict=True))
    for terms in _coordinates(linear, shares, left, singular):
        kept, factors = recombine(terms, len(terms))
        if all(_error(axes, kept, factors) <= most for axes, most in checks):
            return Selection(white, kept, weights[kept] * factors)
    raise NumericalError("The fourth moments failed their accuracy check, so no coreset was made.")


def _error(axes: Floats, kept: Ints, factors: Floats) -> float:
    return float(np.linalg.norm((axes[kept] * factors[:, None]).T @ axes[kept] - axes.T @ axes, 2))


def _coordinates(
    linear: Floats, shares: Floats, basis: Floats, singular: Floats
) -> Iterator[Floats]:
    """Yield each row's share of the moments (n, moments): cheaply, then without losing digits."""
    powers = np.array(list(itertools.combinations_with_replacement(range(linear.shape[1]), 4))).T
    monomials = shares[:, None] * linear[:, powers[0]]
    for columns in powers[1:]:
        monomials *= linear[:, columns]
    sizes = np.abs(monomials).sum(axis=0)
    yield monomials / np.where(sizes > 0, sizes, 1.0)

    first, second = np.triu_indices(basis.shape[1])
    # A product is rounded as its weaker factor is, so this scaling makes the rounding even.
    products = basis[:, first] * basis[:, second] * singular[second]
    norms = np.maximum(column_norms(products.T), 1e-300)
    _, _, right = np.linalg.svd(products / norms[:, None], full_matrices=False)
    yield products @ right[: monomials.shape[1]].T
