"""A long table's QR factor at the price of its Gram matrix.

The Cholesky factor of a Gram matrix is as good as Householder's R where that matrix is near the
identity. So the rows are shifted by a sample's mean and, if the sample is ill-conditioned,
multiplied by the inverse of its R, which is multiplied back afterwards. A sample can mislead, so
the Gram matrix of all the rows is judged, and Householder QR takes those that fail.
"""

from typing import NamedTuple

import numpy as np

from lmsstream.arrays import Floats, Ints, Mask
from lmsstream.kernel.blas import routine, single_thread
from lmsstream.kernel.bounds import Bounds
from lmsstream.kernel.factor import Factor, column_norms, near_mean, triangle
from lmsstream.kernel.native import FLOATS, INT, INTS, ROWS, Kernel
from lmsstream.kernel.selection import Selection

_shift_rows = Kernel(
    "shifting.shift_rows", *ROWS, INT, INT, FLOATS, INTS, INT, FLOATS, FLOATS, FLOATS, INTS
)

# Rounding is magnified by the Gram matrix's condition number. Columns of few values round alike in
# every row, and at this limit they come to a distortion of about 1e-12.
_MOST_CONDITION = 600.0
_LEAST_ROWS, _LEAST_ROWS_PER_COLUMN = 2000, 16  # else the sample and the checks would not pay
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
    whitener: Floats  # the inverse of `upper * scales`


def factor_of(rows: Selection, bounds: Bounds | None) -> Factor:
    """Factor the rows in the quickest sound way, and add them to `bounds`."""
    if not rows.width or rows.size < max(_LEAST_ROWS, _LEAST_ROWS_PER_COLUMN * rows.width):
        if bounds:
            bounds.include(rows)
        return Factor.of(rows)
    seen = Bounds(rows.width)
    heaviest = 1.0 if rows.weights is None else rows.weights.max()
    shares = rows if rows.weights is None else rows._replace(weights=rows.weights / heaviest)
    routine("dsyrk")  # loads SciPy's BLAS, so that it is held to one thread too
    with single_thread(), np.errstate(all="ignore"):
        origin = near_mean(rows)
        basis = _basis_for(shares, origin)
        gram = _gram(shares, origin, basis, seen)
        upper = _triangle_from(gram, basis, seen.low < seen.high)
    if bounds:
        bounds.add(seen)
    if upper is None:  # NaN ends here too, and is reported
        return Factor.of(rows)
    return Factor.of_triangle(rows, origin, upper * np.sqrt(heaviest))


def _basis_for(rows: Selection, origin: Floats) -> _Basis | None:
    """Give the basis in which a sample is orthonormal, or None if the columns will do as they are.

    Without pivoting, the inverse would leak a weak direction's rounding into the strong ones.
    """
    from scipy import linalg

    places = slice(None, None, rows.size // (4 * rows.width + 256) | 1)
    sample = rows.rows(places) - origin
    if rows.weights is not None:
        sample *= np.sqrt(rows.weights[places, None])
    scales = column_norms(sample)
    varies = scales > 0
    scales[~varies] = 1.0
    sample /= scales
    gram = (sample.T @ sample)[np.ix_(varies, varies)]
    if not np.isfinite(sample).all() or _condition(gram) <= _MOST_CONDITION / 2:
        return None
    pivoted, order = linalg.qr(triangle(sample), mode="r", pivoting=True, check_finite=False)
    rank = np.count_nonzero(np.abs(pivoted.diagonal()) > _DEPENDENT)
    upper = np.eye(rows.width + 1)
    upper[1 : rank + 1, 1:] = pivoted[:rank]
    scales = np.r_[1.0, scales[order]]
    whitener = linalg.lapack.dtrtri(upper)[0] / scales[:, None]
    return _Basis(order, upper, scales, np.ascontiguousarray(whitener))


def _gram(rows: Selection, origin: Floats, basis: _Basis | None, seen: Bounds) -> Floats:
    """To BLAS, which is column-major, each matrix here is its transpose."""
    dims = rows.width + 1
    step = min(max(_TILE_NUMBERS // dims, 512), 2048)
    tile, (gram, partial) = np.empty((step, dims)), np.zeros((2, dims, dims))
    order = basis.order.astype(np.int64) if basis else np.arange(rows.width)
    shift, watched = (
        (origin[order], order, bool(basis)),
        (seen.low, seen.high, seen.bits.view("i8")),
    )
    for number, start in enumerate(range(0, rows.size, step), 1):
        count = min(step, rows.size - start)
        _shift_rows(*rows.for_kernel(), start, count, *shift, tile, *watched)
        if basis:
            routine("dtrmm")(*"LLNN", dims, count, 1.0, basis.whitener, dims, tile, dims)
        routine("dsyrk")(*"LN", dims, count, 1.0, tile, dims, 1.0, partial, dims)
        if number % _TILES_TO_A_SUM == 0:  # short sums round less
            gram += partial
            partial[:] = 0.0
    gram += partial
    return gram + np.triu(gram, 1).T


def _triangle_from(gram: Floats, basis: _Basis | None, varies: Mask) -> Floats | None:
    """Give the R of `√w·[1, row - origin]`, or None where the Gram matrix has lost digits of it."""
    squares = gram.diagonal()
    columns = np.r_[0, 1 + basis.order] if basis else np.arange(len(gram))
    own_squares = ((gram @ basis.upper) * basis.upper).sum(axis=0) if basis else squares
    has_vanished = np.r_[True, varies][columns] & ~(own_squares > _LEAST_SQUARE)
    if not np.isfinite(gram).all() or has_vanished.any():
        return None
    kept = squares > _ROUNDING**2 * own_squares
    sizes = np.sqrt(squares[kept])
    unit = gram[np.ix_(kept, kept)] / np.outer(sizes, sizes)
    if _condition(unit) > _MOST_CONDITION:
        return None
    upper = np.zeros_like(gram)
    upper[np.ix_(kept, kept)] = np.linalg.cholesky(unit, upper=True) * sizes
    if basis:
        return triangle((upper @ basis.upper * basis.scales)[:, np.argsort(columns)])
    return upper


def _condition(gram: Floats) -> float:
    variances = np.linalg.eigvalsh(gram)
    least, most = variances.min(initial=1.0), variances.max(initial=1.0)
    return float(most / least) if least > 0 else np.inf
