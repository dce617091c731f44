"""A long table's QR factor at the price of its Gram matrix.

The Cholesky factor of a Gram matrix is as good as Householder's R where that matrix is near the
identity. So the rows are shifted by a sample's mean and, if the sample is ill-conditioned,
multiplied by the inverse of its R, which is multiplied back afterwards. A sample can mislead, so
the Gram matrix of all the rows is judged, and Householder QR takes those that fail.

Embeddings are ill-conditioned in a few directions only. There it is enough to put, for a few
columns, what is left of them after a regression on the others.
"""

import contextlib
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from lmsstream.arrays import Floats, Ints, Mask
from lmsstream.kernel.blas import routine, single_thread
from lmsstream.kernel.bounds import Bounds
from lmsstream.kernel.factor import Factor, near_mean, triangle
from lmsstream.kernel.native import FLOATS, INT, INTS, ROWS, Kernel
from lmsstream.kernel.selection import Selection

_shift_rows = Kernel(
    "shifting.shift_rows", *ROWS, INT, INT, FLOATS, INTS, INT, FLOATS, FLOATS, FLOATS, INTS
)

# Rounding is magnified by the Gram matrix's condition number. Columns of few values round alike in
# every row, and at this limit they come to a distortion of about 1e-12.
_MOST_CONDITION = 600.0
_LEAST_ROWS, _LEAST_ROWS_PER_COLUMN = 2000, 16  # else the sample and the checks would not pay
_GLANCED_ROWS = 128
_REPLACED, _LEAST_WIDTH_TO_REPLACE = 8, 128
_TILE_NUMBERS = 1 << 16
_TILES_TO_A_SUM = 32
_DEPENDENT = 1e-13  # a share of a column in the sample that is not magnified
_ROUNDING = 4e-15  # a share of a column that is no more than the rounding of the others
_LEAST_SQUARE = 1e-200  # under this, squares may have vanished


class _Basis(NamedTuple):
    """The rows z that are added up give `√w·[1, (row - origin)[order]] = z @ upper * scales`."""

    order: Ints
    upper: Floats
    scales: Floats
    whitener: Floats  # the inverse of `upper * scales`, or those of its columns that are `replaced`
    replaced: Ints | None = None  # where z is the row itself in every other column

    def undone(self, matrix: Floats) -> Floats:
        """Give `matrix @ upper`."""
        if self.replaced is None:
            return matrix @ self.upper
        product = matrix.copy()
        product[:, self.replaced] = matrix @ self.upper[:, self.replaced]
        return product


class GramSum(NamedTuple):
    """A Gram matrix that has been judged sound. More rows can be added in its basis."""

    origin: Floats
    heaviest: float  # the unit of the weights
    basis: _Basis | None
    is_coarse: Mask
    gram: Floats
    weight: float
    seen: Bounds

    @classmethod
    def of(cls, rows: Selection, bounds: Bounds | None) -> "GramSum | None":
        """There is none for few rows, or where it would lose digits. `bounds` takes them anyway."""
        if not rows.width or rows.size < least_rows(rows.width):
            if bounds:
                bounds.include(rows)
            return None
        heaviest = 1.0 if rows.weights is None else float(rows.weights.max())
        with _quietly():
            origin = near_mean(rows)
            basis, is_coarse = _basis_for(_in_units(rows, heaviest), origin)
        gram = np.zeros((rows.width + 1, rows.width + 1))
        empty = cls(origin, heaviest, basis, is_coarse, gram, 0.0, Bounds(rows.width))
        return empty.plus(rows, bounds or Bounds(rows.width))

    def plus(self, rows: Selection, bounds: Bounds) -> "GramSum | None":
        """Give the sum with these rows too, if that is sound. `bounds` takes them anyway."""
        seen = Bounds(rows.width)
        with _quietly():
            gram = self.gram + _gram(_in_units(rows, self.heaviest), self.origin, self.basis, seen)
            bounds.add(seen)
            seen.add(self.seen)
            glance = rows.rows(slice(None, None, rows.size // _GLANCED_ROWS | 1)) - self.origin
            is_coarse = self.is_coarse | _have_few_values(glance)
            weight = self.weight + float(rows.size if rows.weights is None else rows.weights.sum())
            grown = self._replace(is_coarse=is_coarse, gram=gram, weight=weight, seen=seen)
            return grown if grown._has_its_digits() else None

    def _own_squares(self) -> Floats:
        """Give each column's sum of squares as it was before the change of basis."""
        basis = self.basis
        return (
            (basis.undone(self.gram) * basis.upper).sum(axis=0) if basis else self.gram.diagonal()
        )

    def _unit(self, own_squares: Floats) -> tuple[Floats, Mask, Floats]:
        """Give the matrix with a unit diagonal, the columns that it keeps, and their lengths."""
        kept = self.gram.diagonal() > _ROUNDING**2 * own_squares
        sizes = np.sqrt(self.gram.diagonal()[kept])
        return _among(self.gram, kept) / np.outer(sizes, sizes), kept, sizes

    @property
    def _columns(self) -> Ints:
        return np.r_[0, 1 + self.basis.order] if self.basis else np.arange(len(self.gram))

    def _has_its_digits(self) -> bool:
        own_squares = self._own_squares()
        varies = np.r_[True, self.seen.low < self.seen.high][self._columns]
        if not np.isfinite(self.gram).all() or (varies & ~(own_squares > _LEAST_SQUARE)).any():
            return False
        unit, kept, _ = self._unit(own_squares)
        return _is_sound(unit, np.r_[True, self.is_coarse][kept])

    def factor(self) -> Factor:
        with _quietly():
            unit, kept, sizes = self._unit(self._own_squares())
            upper = np.zeros_like(self.gram)
            upper[np.ix_(kept, kept)] = np.linalg.cholesky(unit, upper=True) * sizes
            if basis := self.basis:
                upper = triangle((basis.undone(upper) * basis.scales)[:, np.argsort(self._columns)])
            return Factor.of_triangle(self.weight, self.origin, upper * np.sqrt(self.heaviest))


def least_rows(width: int) -> int:
    return max(_LEAST_ROWS, _LEAST_ROWS_PER_COLUMN * width)


def factor_of(rows: Selection, bounds: Bounds | None) -> Factor:
    """Factor the rows in the quickest sound way, and add them to `bounds`."""
    total = GramSum.of(rows, bounds)
    return total.factor() if total else Factor.of(rows)  # NaN ends here too, and is reported


@contextlib.contextmanager
def _quietly() -> Iterator[None]:
    routine("dsyrk")  # loads SciPy's BLAS, so that it is held to one thread too
    with single_thread(), np.errstate(all="ignore"):
        yield


def _in_units(rows: Selection, weight: float) -> Selection:
    return rows if rows.weights is None else rows._replace(weights=rows.weights / weight)


def _basis_for(rows: Selection, origin: Floats) -> tuple[_Basis | None, Mask]:
    """Give a basis in which a sample is well-conditioned, and which of its columns have few values.

    There is none where the columns will do as they are.
    """
    places = slice(None, None, rows.size // (4 * rows.width + 256) | 1)
    sample = rows.rows(places) - origin
    is_coarse = _have_few_values(sample)
    if rows.weights is not None:
        sample *= np.sqrt(rows.weights[places, None])
    gram = sample.T @ sample  # where that overflows or vanishes, so will the whole table's
    varies = gram.diagonal() > _LEAST_SQUARE
    scales = np.where(varies, np.sqrt(gram.diagonal()), 1.0)
    gram /= np.outer(scales, scales)
    if not np.isfinite(gram).all() or _is_sound(_among(gram, varies), is_coarse[varies], margin=2):
        return None, is_coarse
    is_wide = rows.width >= _LEAST_WIDTH_TO_REPLACE
    if is_wide and (basis := _replacing(sample, gram, scales, is_coarse)):
        return basis, is_coarse
    upper, order = _pivoted(triangle(sample / scales))
    upper = _after_ones(upper)
    scales = np.r_[1.0, scales[order]]
    whitener = np.ascontiguousarray(_inverse(upper) / scales[:, None])
    return _Basis(order, upper, scales, whitener), np.ones(rows.width, bool)


def _have_few_values(sample: Floats) -> Mask:
    glance = np.sort(sample[:: len(sample) // _GLANCED_ROWS | 1].T.astype(np.float32, order="C"))
    return np.asarray((np.diff(glance) != 0).sum(axis=1) < 0.9 * (glance.shape[1] - 1))


def _replacing(sample: Floats, gram: Floats, scales: Floats, is_coarse: Mask) -> _Basis | None:
    """Replace the last columns of a pivoted Cholesky factorisation, if the others are sound."""
    from scipy import linalg

    order = linalg.lapack.dpstrf(gram)[1] - 1
    last = order[-_REPLACED:]
    kept = np.isin(np.arange(len(gram)), last, invert=True)
    if not _is_sound(leading := _among(gram, kept), is_coarse[kept], margin=2):
        return None
    factor = linalg.cho_factor(leading, overwrite_a=True, check_finite=False)
    slopes = np.zeros((len(gram), _REPLACED))
    residuals = targets = sample[:, last] / scales[last]
    for _ in range(2):  # the second step wins back the digits that the normal equations lose
        products = (residuals.T @ sample / scales).T[kept]
        slopes[kept] += linalg.cho_solve(factor, products, check_finite=False) / scales[kept, None]
        residuals = targets - sample @ slopes
    corner, within = _pivoted(triangle(residuals))
    last, slopes = last[within], slopes[:, within]
    upper, units = np.eye(len(gram)), np.ones(len(gram))
    upper[:, last] = slopes
    upper[np.ix_(last, last)], units[last] = corner, scales[last]
    whitener = np.zeros((len(gram) + 1, _REPLACED))
    whitener[1:] = (np.equal.outer(np.arange(len(gram)), last) / scales[last] - slopes) @ _inverse(
        corner
    )
    return _Basis(np.arange(len(gram)), _after_ones(upper), np.r_[1.0, units], whitener, last + 1)


def _pivoted(upper: Floats) -> tuple[Floats, Ints]:
    """Give a pivoted R, with rows of the identity for dependent columns, and its order.

    Without pivoting, its inverse would leak a weak direction's rounding into the strong ones.
    """
    from scipy import linalg

    pivoted, order = linalg.qr(upper, mode="r", pivoting=True, check_finite=False)
    rank = np.count_nonzero(np.abs(pivoted.diagonal()) > _DEPENDENT)
    return np.vstack([pivoted[:rank], np.eye(len(order))[rank:]]), order


def _inverse(upper: Floats) -> Floats:
    from scipy import linalg

    return linalg.lapack.dtrtri(upper)[0]


def _after_ones(matrix: Floats) -> Floats:
    """Let the column of ones through unchanged."""
    bordered = np.eye(len(matrix) + 1)
    bordered[1:, 1:] = matrix
    return bordered


def _gram(rows: Selection, origin: Floats, basis: _Basis | None, seen: Bounds) -> Floats:
    """To BLAS, which is column-major, each matrix here is its transpose."""
    dims = rows.width + 1
    step = min(max(_TILE_NUMBERS // dims, 768), 2048)
    tile, (gram, partial) = np.empty((step, dims)), np.zeros((2, dims, dims))
    order = basis.order.astype(np.int64) if basis else np.arange(rows.width)
    shift, watched = (
        (origin[order], order, bool(basis and basis.replaced is None)),
        (seen.low, seen.high, seen.bits.view("i8")),
    )
    for number, start in enumerate(range(0, rows.size, step), 1):
        count = min(step, rows.size - start)
        _shift_rows(*rows.for_kernel(), start, count, *shift, tile, *watched)
        if basis and basis.replaced is not None:
            tile[:count, basis.replaced] = tile[:count] @ basis.whitener
        elif basis:
            routine("dtrmm")(*"LLNN", dims, count, 1.0, basis.whitener, dims, tile, dims)
        routine("dsyrk")(*"LN", dims, count, 1.0, tile, dims, 1.0, partial, dims)
        if number % _TILES_TO_A_SUM == 0:  # short sums round less
            gram += partial
            partial[:] = 0.0
    gram += partial
    return gram + np.triu(gram, 1).T


def _among(matrix: Floats, chosen: Mask) -> Floats:
    return matrix if chosen.all() else matrix[chosen].compress(chosen, axis=1)


def _is_sound(unit: Floats, is_coarse: Mask, margin: float = 1.0) -> bool:
    """Say whether the rounding of a Gram matrix with a unit diagonal is small in every direction.

    Among columns of few values the errors may all point one way, and add up to the largest
    eigenvalue. Elsewhere they are smaller and independent, and add up to the length of a row.
    """
    alike = np.linalg.eigvalsh(_among(unit, is_coarse)).max(initial=1.0)
    independent = np.sqrt((unit * unit).sum(axis=0).max(initial=0.0)) / 2
    floor = margin * max(alike, independent) / _MOST_CONDITION
    try:
        np.linalg.cholesky(unit - floor * np.eye(len(unit)))
    except np.linalg.LinAlgError:  # its least eigenvalue is under the floor
        return False
    return True
