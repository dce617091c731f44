"""A table's weight, mean and centred QR factor: all that least squares sees of it.

The mean is a fixed origin plus a remainder, because one float64 rounds it at the size of the
values, which for timestamps is more than their spread can bear.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from lmsstream.arrays import Floats, Ints, with_columns
from lmsstream.errors import NotExactError, NumericalError
from lmsstream.frozen import Frozen
from lmsstream.kernel.blas import routine, single_thread
from lmsstream.kernel.selection import Selection

DEPENDENT = 1e-12  # singular values of centred, scaled columns under this share count as zero
_BLOCK_NUMBERS = 1 << 16
_SAMPLE = 256


@dataclass(frozen=True, eq=False)
class Factor(Frozen):
    weight: float
    origin: Floats  # (d,)
    remainder: Floats  # (d,)
    centred: Floats  # (any, d); its Gram matrix is that of `√w·(rows - mean)`

    @property
    def mean(self) -> Floats:
        return self.origin + self.remainder

    @property
    def has_variance(self) -> bool:
        """Variances divide by the weight less one, which may be rounding error alone."""
        return self.weight > 1 + 1e-6

    @classmethod
    def of(cls, rows: Selection) -> "Factor":
        """Factor `√w·[1, row - origin]` by blocked Householder QR."""
        dims = rows.width + 1
        block_rows = min(max(_BLOCK_NUMBERS // dims, 16 * dims), rows.size)
        memory = np.empty((dims + block_rows) * dims)
        upper = np.zeros((0, dims))
        with np.errstate(all="ignore"):
            origin = near_mean(rows)
            for start in range(0, rows.size, block_rows):
                places = slice(start, start + block_rows)
                block = rows.rows(places)
                stacked = memory[: (len(upper) + len(block)) * dims].reshape(dims, -1).T
                stacked[: len(upper)], fresh = upper, stacked[len(upper) :]
                fresh[:, 0] = 1.0
                for first in range(0, len(block), 256):  # a transposition that stays in the cache
                    fresh[first : first + 256, 1:] = block[first : first + 256] - origin
                if rows.weights is not None:
                    fresh *= np.sqrt(rows.weights[places])[:, None]
                upper = triangle(stacked, overwrite=True)
        require_no_overflow(upper, rows)
        weight = float(rows.size if rows.weights is None else rows.weights.sum())
        return cls.of_triangle(weight, origin, upper)

    @classmethod
    def of_triangle(cls, weight: float, origin: Floats, upper: Floats) -> "Factor":
        """`upper` is the R of `√w·[1, row - origin]`."""
        require_no_overflow(upper)
        return cls(weight, origin, upper[0, 1:] / upper[0, 0], upper[1:, 1:])

    @classmethod
    def merged(cls, factors: Sequence["Factor"]) -> "Factor":
        if len(factors) == 1:
            return factors[0]
        weights = np.array([factor.weight for factor in factors])
        heaviest = factors[int(weights.argmax())]
        gaps = np.array([factor.mean_from(heaviest) for factor in factors])
        moved = weights / weights.sum() @ gaps
        between = (gaps - moved) * np.sqrt(weights)[:, None]
        # These rows add up to zero under the roots of the shares. The reflection that takes those
        # roots to one axis leaves a row of zeros there, so n rows never make more than n - 1.
        roots = np.sqrt(weights / weights.sum())
        top = int(weights.argmax())
        between = np.delete(between - np.outer(roots / (1 + roots[top]), between[top]), top, axis=0)
        blocks = [*(factor.centred for factor in factors), between]
        stacked = np.empty((sum(map(len, blocks)), len(moved)), order="F")
        centred = triangle(np.concatenate(blocks, out=stacked), overwrite=True)
        origin = heaviest.origin + (heaviest.remainder + moved)
        remainder = (heaviest.origin - origin) + heaviest.remainder + moved
        return cls(float(weights.sum()), origin, remainder, centred)

    def mean_from(self, other: "Factor") -> Floats:
        """Subtract the other's mean (d,) from this one, without rounding either."""
        return (self.origin - other.origin) + (self.remainder - other.remainder)

    def select(self, columns: Sequence[int] | Ints) -> "Factor":
        """Take the given columns, in that order; -1 stands for a column of zeros."""
        places = np.asarray(columns, np.int64)
        arrays = self.origin, self.remainder, self.centred
        return Factor(self.weight, *(with_columns(own, places) for own in arrays))

    def uncentred(self) -> Floats:
        """Give rows (any, d) whose Gram matrix is that of `√w·rows`."""
        return np.vstack([math.sqrt(self.weight) * self.mean, self.centred])

    def norms(self) -> Floats:
        """Give the root of each column's weighted sum of squares about its mean (d,)."""
        return column_norms(self.centred)

    def stand_ins(self, count: int = 0, spread: float | None = None) -> Floats:
        """Make up rows (count, d) with this mean: d + 1, or any `count` over the factor's rank.

        Given equal shares of the weight they have these moments too, unless `spread` is set: then
        their scatter is `spread²` times the table's.
        """
        count = count or len(self.origin) + 1
        spread = math.sqrt(count / self.weight) if spread is None else spread
        return self.origin + (self.remainder + spread * contrasts(triangle(self.centred), count))


def contrasts(upper: Floats, count: int) -> Floats:
    """Give rows (..., count, d) that add up to zero, with the Gram matrix of `upper` (..., h, d).

    They are made with Helmert's contrasts: orthonormal, and orthogonal to a column of ones.
    """
    *others, height, width = upper.shape
    steps = np.arange(1.0, height + 1)[:, None]
    scaled = upper / np.sqrt(steps * (steps + 1))
    rows = np.zeros((*others, count, width))
    rows[..., :height, :] = np.cumsum(scaled[..., ::-1, :], axis=-2)[..., ::-1, :]
    rows[..., 1 : height + 1, :] -= steps * scaled
    return rows


def require_no_overflow(upper: Floats, rows: Selection | None = None) -> None:
    if not np.isfinite(upper).all():
        if rows is not None:
            rows.require_finite()
        raise NumericalError("The values overflow float64 when summed. Rescale the columns.")


def column_norms(matrix: Floats) -> Floats:
    """Give the Euclidean norms (d,) of a matrix (n, d), without overflow or underflow."""
    largest = np.abs(matrix).max(axis=0, initial=0.0)
    scaled = matrix / np.where(largest > 0, largest, 1.0)
    return largest * np.sqrt((scaled * scaled).sum(axis=0))


def principal_axes(matrix: Floats) -> tuple[Floats, Floats, Floats, Floats]:
    """Give U (n, r), s (r,), V' (r, d) and scales (d,) of the unit-length columns, at rank r."""
    norms = column_norms(matrix)
    scales = np.where(norms > 0, norms, 1.0)
    left, singular, right = np.linalg.svd(matrix / scales, full_matrices=False)
    kept = singular > DEPENDENT * singular.max(initial=0.0)
    return left[:, kept], singular[kept], right[kept] * (norms > 0), scales


def near_mean(rows: Selection) -> Floats:
    """Measured from a real row, the mean of a constant column is that constant to the last bit."""
    heaviest = 0 if rows.weights is None else int(rows.weights.argmax())
    places = np.r_[heaviest, 0 : rows.size : rows.size // _SAMPLE + 1]
    weights = np.ones(len(places)) if rows.weights is None else rows.weights[places]
    sample = rows.rows(places)
    return np.asarray(sample[0] + weights / weights.sum() @ (sample - sample[0]))


def triangle(matrix: Floats, overwrite: bool = False) -> Floats:
    """Give the R, of shape (min(n, d), d), of a QR factorisation of a matrix (n, d)."""
    matrix = np.array(matrix, order="F", copy=None if overwrite else True)
    count, width = matrix.shape
    if matrix.size:
        panel = min(count, width, 8 if width < 64 else 32 if width < 500 else 96)
        reflectors, work = np.empty((2, panel * width))
        dgeqrt = routine("dgeqrt")
        with single_thread():
            dgeqrt(count, width, panel, matrix, count, reflectors, panel, work, 0)
    return np.triu(matrix[:width])


def require_faithful(rows: Floats, factor: Factor) -> None:
    """Refuse made-up rows (k, d), of equal weight, whose distortion is past the bound."""
    _, singular, right, scales = principal_axes(factor.centred)
    if not len(singular):
        return
    weights = np.full(len(rows), factor.weight / len(rows))
    rounded = Factor.of(Selection(np.ascontiguousarray(rows), None, weights))
    whitener = right.T / singular / scales[:, None]
    white = rounded.centred @ whitener
    shift = np.sqrt(factor.weight) * rounded.mean_from(factor) @ whitener
    error = np.linalg.norm(white.T @ white - np.eye(len(singular)), 2) + np.linalg.norm(shift)
    if error > distortion_bound(singular[0] / singular[-1]):
        raise NotExactError(
            f"Made-up rows would lose digits here (a distortion of {error:.1e}), because a "
            "column's mean is far larger than its spread. Use lmsstream.fit, which needs no rows, "
            "or subtract a constant from that column."
        )


def distortion_bound(condition: float) -> float:
    """Give the promised bound, for the condition number of the weighted, centred, scaled table."""
    return max(1e-11, 200 * float(condition) * 2.0**-52)
