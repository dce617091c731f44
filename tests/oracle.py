"""The truth, by routes that share nothing with the package: exact integers, then mpmath."""

import itertools

import mpmath
import numpy as np

EPS = 2.0**-52


def _integers(column):
    """Exact integers, and the power of two that they are to be multiplied by."""
    fractions, exponents = np.frexp(column)
    exponents = exponents.astype(np.int64) - 53
    lowest = int(exponents[fractions != 0].min(initial=0))
    whole = np.ldexp(fractions, 53).astype(np.int64).astype(object)
    return whole << np.where(fractions != 0, exponents - lowest, 0).astype(object), lowest


def exact_gram(table, weights=None, degree=2, origin=None):
    """`[1, table]' W [1, table]`; at degree 4, of the quadratic expansion about `origin`."""
    table = np.asarray(table, float)
    columns = [_integers(np.ones(len(table)))]
    for j, column in enumerate(table.T):
        whole, power = _integers(np.append(column, 0.0 if origin is None else origin[j]))
        columns.append((whole[:-1] - whole[-1], power))
    if degree == 4:
        pairs = itertools.combinations_with_replacement(columns[1:], 2)
        columns += [(a * b, p + q) for (a, p), (b, q) in pairs]
    masses, mass_power = _integers(np.ones(len(table)) if weights is None else weights)
    gram = mpmath.zeros(len(columns))
    for i, (left, p) in enumerate(columns):
        weighted = left * masses
        for j, (right, q) in enumerate(columns[: i + 1]):
            gram[i, j] = gram[j, i] = mpmath.ldexp(int(weighted.dot(right)), p + q + mass_power)
    return gram


def _centring(gram, width):
    shift = mpmath.eye(gram.rows)
    for j in range(1, width + 1):
        shift[0, j] = -gram[0, j] / gram[0, 0]
    return shift


def compare_grams(full, kept, width):
    """The distortion of `kept` against `full`, and its bound."""
    shift = _centring(full, width)
    centred = shift.T * full * shift
    for j in range(full.rows):
        varies = centred[j, j] > full[j, j] * mpmath.mpf(10) ** -80
        shift[:, j] *= 1 / mpmath.sqrt(centred[j, j]) if varies else 0
    values, vectors = mpmath.eigsy(shift.T * full * shift)
    strong = [k for k in range(full.rows) if values[k] > max(values) * 1e-24]
    basis = mpmath.zeros(full.rows, len(strong))
    for place, k in enumerate(strong):
        basis[:, place] = shift * vectors[:, k] / mpmath.sqrt(values[k])
    error = np.array((basis.T * (kept - full) * basis).tolist(), float)
    condition = float(mpmath.sqrt(max(values) / min(values[k] for k in strong)))
    return np.abs(np.linalg.eigvalsh(error)).max(), max(1e-11, 200 * condition * EPS)


def distortion(table, weights, rows, kept_weights, degree=2):
    origin = np.average(table, axis=0, weights=weights) if degree == 4 else None
    with mpmath.workdps(120):
        full = exact_gram(table, weights, degree, origin)
        return compare_grams(
            full, exact_gram(rows, kept_weights, degree, origin), np.shape(table)[1]
        )


def factor_distortion(table, weights, factor):
    """The same for a sketch's factor, whose mean is the exact sum of two numbers."""
    width = np.shape(table)[1]
    if width > 12:
        return wide_distortion(table, weights, None, None, factor)
    with mpmath.workdps(120):
        pairs = zip(factor.origin.tolist(), factor.remainder.tolist(), strict=True)
        mean = mpmath.matrix([1, *(mpmath.mpf(origin) + rest for origin, rest in pairs)])
        kept = factor.weight * mean * mean.T
        if len(factor.centred):
            kept[1:, 1:] += exact_gram(factor.centred)[1:, 1:]
        return compare_grams(exact_gram(table, weights), kept, width)


def wide_distortion(table, weights, rows, kept_weights, factor=None):
    """For tables too wide for exact arithmetic: QR of all rows, good to about κ·eps."""
    weights = np.ones(len(table)) if weights is None else weights
    mean = np.average(table - table[0], axis=0, weights=weights) + table[0]

    def design(values, masses):
        return np.column_stack([values - mean, np.ones(len(values))]) * np.sqrt(masses)[:, None]

    upper = np.linalg.qr(design(table, weights), mode="r")
    scales = np.linalg.norm(upper, axis=0)
    scales[scales == 0] = 1
    _, singular, right = np.linalg.svd(upper / scales)
    strong = singular > 1e-12 * singular[0]
    if factor is None:
        kept = design(rows, kept_weights)
    else:
        first = np.sqrt(factor.weight) * np.r_[factor.origin - mean + factor.remainder, 1]
        kept = np.vstack([first, np.pad(factor.centred, ((0, 0), (0, 1)))])
    white = kept / scales @ (right[strong].T / singular[strong])
    bound = max(1e-11, 200 * EPS * singular[0] / singular[strong][-1])
    return np.abs(np.linalg.eigvalsh(white.T @ white) - 1).max(), bound


def least_squares(features, target, weights=None, intercept=True, ridge=0):
    """`[intercept, *slopes]`, or the slopes alone, from the exact normal equations."""
    with mpmath.workdps(800):
        gram = exact_gram(np.column_stack([features, target]), weights)
        gram += mpmath.diag([0, *[float(ridge)] * (gram.rows - 1)])
        first, last = 0 if intercept else 1, gram.rows - 1
        solution = mpmath.lu_solve(gram[first:last, first:last], gram[first:last, last])
        return np.array(solution.tolist(), float).ravel()
