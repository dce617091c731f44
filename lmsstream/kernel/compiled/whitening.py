"""Choosing a transform that brings the Gram matrix near the identity, and judging it afterwards.

Weights stay valid under any invertible linear map of `[row, 1]`, and near the identity a small
error in the Gram matrix is a small distortion. A transform is guessed from a sample, then judged on
the Gram matrix of all rows, which the pass computes anyway.
"""

import math

from lmsstream.kernel.arena import Pointer
from lmsstream.kernel.compiled import moments
from lmsstream.kernel.compiled.jit import carver, inner
from lmsstream.kernel.compiled.moments import RowList, position, weight
from lmsstream.kernel.compiled.simd import advance
from lmsstream.kernel.compiled.vectors import add_multiple, clear, copy, dot, power_of_two_under
from lmsstream.kernel.layouts import Metric, Transform

# Variances under this share of a column's own are not magnified. An error e after the transform is
# then a distortion of e·FLOOR·κ² at worst, which up to κ = 1e12 is under e·κ/10.
FLOOR = 1e-13
# The excess, trace(C⁻¹) - dims for a correlation matrix C, bounds how far errors are magnified.
WHITEN_ABOVE, REJECT_ABOVE = 8.0, 30.0


carve_transform = carver(Transform)
carve_metric = carver(Metric)


@inner
def choose_transform(rows: RowList, transform: Transform, metric: Metric, careful: bool) -> None:
    """Fit the transform to a sample, or to every row where they are few or `careful` is set."""
    dims, stride = transform.dims, transform.stride
    step = 1 if careful else (rows.length // (128 + 24 * dims)) | 1
    count = rows.length // step
    _centre_and_scale(rows, transform, metric, step, count)
    transform.whitened[0] = 0
    moments.gram_of(rows, transform, 0, step, count, metric.gram)
    excess = _factor(metric.gram, metric, transform.order, transform.unwhitener, transform.whitener)
    transform.whitened[0] = step == 1 or excess > WHITEN_ABOVE
    for i in range(dims):
        unit = metric.unit[transform.order[i]]
        for j in range(dims):
            transform.whitener[i * stride + j] *= unit
            transform.unwhitener[j * stride + i] /= unit
    clear(transform.reach, stride)


@inner
def _centre_and_scale(
    rows: RowList, transform: Transform, metric: Metric, step: int, count: int
) -> None:
    width = rows.width
    scale = transform.scale
    shift = transform.shift
    largest = metric.largest
    centre = metric.centre
    clear(largest, width)
    clear(centre, width)
    heaviest = 0
    total = 0.0
    for sampled in range(count):
        k = sampled * step
        row = advance(rows.values, position(rows, k) * width)
        for j in range(width):
            largest[j] = max(largest[j], abs(row[j]))
        if weight(rows, k) > weight(rows, heaviest):
            heaviest = k
    # Measured from a real row, the mean of a constant column is that constant to the last bit.
    origin = advance(rows.values, position(rows, heaviest) * width)
    for j in range(width):
        scale[j] = power_of_two_under(largest[j])
        shift[j] = origin[j] * scale[j]
    for sampled in range(count):
        k = sampled * step
        row = advance(rows.values, position(rows, k) * width)
        share = weight(rows, k) * rows.weight_scale
        total += share
        for j in range(width):
            centre[j] += share * (row[j] * scale[j] - shift[j])
    for j in range(width):
        shift[j] = -(shift[j] + centre[j] / total)
    scale[width], shift[width] = 0.0, 1.0


@inner
def _factor(
    gram: Pointer, metric: Metric, order: Pointer, upper: Pointer, inverse: Pointer
) -> float:
    """Factor the Gram matrix, at unit diagonal, by pivoted Cholesky; invert; return the excess.

    Without pivoting, multiplying by the inverse would leak one weak direction's rounding error
    into the strong ones.
    """
    dims = metric.dims
    stride = metric.stride
    unit = metric.unit
    unexplained = metric.unexplained
    clear(upper, dims * stride)
    for i in range(dims):
        diagonal = gram[i * stride + i]
        unit[i] = 1.0 / math.sqrt(diagonal) if diagonal > 0.0 else 1.0
        order[i] = i
        unexplained[i] = 1.0
    for i in range(dims):
        best = i
        for j in range(i + 1, dims):
            if unexplained[j] > unexplained[best]:
                best = j
        order[i], order[best] = order[best], order[i]
        unexplained[i], unexplained[best] = unexplained[best], unexplained[i]
        for k in range(i):
            above = advance(upper, k * stride)
            above[i], above[best] = above[best], above[i]
        row = advance(upper, i * stride)
        row[i] = math.sqrt(max(unexplained[i], FLOOR))
        if unexplained[i] > FLOOR:
            for j in range(i + 1, dims):
                a, b = max(order[i], order[j]), min(order[i], order[j])
                value = gram[a * stride + b] * unit[a] * unit[b]
                for k in range(i):
                    value -= upper[k * stride + i] * upper[k * stride + j]
                row[j] = value / row[i]
                unexplained[j] -= row[j] * row[j]
    clear(inverse, dims * stride)
    for i in range(dims - 1, -1, -1):
        row = advance(inverse, i * stride)
        diagonal = upper[i * stride + i]
        row[i] = 1.0 / diagonal
        for k in range(i + 1, dims):
            add_multiple(
                -upper[i * stride + k] / diagonal, advance(inverse, k * stride), row, stride
            )
    return float(dot(inverse, inverse, dims * stride) - dims)


@inner
def judge_transform(transform: Transform, metric: Metric) -> bool:
    """Fill in the metric from G, the Gram matrix of all rows; say whether the transform is sound.

    With W the whitener, P = W⁻ᵀ G W⁻¹ is the Gram matrix before whitening. Three things must hold.

    - No column's reach is so far from one that its fourth power would overflow or vanish.
    - Each column is roughly centred: its squared cosine with the column of ones, from P, is at most
      0.9. Otherwise its mean would round away its spread.
    - G + FLOOR·Wᵀ diag(P) W has a small excess, so that errors in G are hardly magnified. The added
      term stands in for the variance that a dependent direction lacks.
    """
    dims = transform.dims
    stride = transform.stride
    gram = metric.gram
    for i in range(dims):
        for j in range(i):
            gram[j * stride + i] = gram[i * stride + j]
    plain = gram
    if transform.whitened[0]:
        plain = metric.plain
        _congruence(gram, transform.unwhitener, metric, plain)
    constant = dims - 1
    for i in range(dims):
        if transform.whitened[0] and transform.order[i] == dims - 1:
            constant = i
    sound = True
    for i in range(dims):
        in_range = transform.reach[i] == 0.0 or 1e-70 < transform.reach[i] < 1e70
        squares = plain[i * stride + i] * plain[constant * stride + constant]
        centred = i == constant or plain[i * stride + constant] ** 2 <= 0.9 * squares
        sound = sound and in_range and centred
    copy(gram, metric.floored, dims * stride)
    if transform.whitened[0]:
        for k in range(dims):
            row = advance(transform.whitener, k * stride)
            for i in range(k, dims):
                factor = FLOOR * plain[k * stride + k] * row[i]
                add_multiple(factor, row, advance(metric.floored, i * stride), stride)
    excess = _factor(metric.floored, metric, metric.order, metric.upper, metric.inverse)
    return bool(sound and excess <= REJECT_ABOVE + dims)


@inner
def _congruence(symmetric: Pointer, upper: Pointer, metric: Metric, result: Pointer) -> None:
    """Write `upper.T @ symmetric @ upper` to `result`. All three are (dims, stride)."""
    dims = metric.dims
    stride = metric.stride
    half = metric.half
    clear(half, dims * stride)
    for i in range(dims):
        row = advance(half, i * stride)
        for k in range(dims):
            add_multiple(symmetric[i * stride + k], advance(upper, k * stride), row, stride)
    clear(result, dims * stride)
    for k in range(dims):
        row = advance(half, k * stride)
        for i in range(k, dims):
            add_multiple(upper[k * stride + i], row, advance(result, i * stride), stride)


@inner
def distortion(metric: Metric, gram: Pointer) -> float:
    """Give the Frobenius norm of `gram - metric.gram`, in a basis where the latter is I."""
    dims = metric.dims
    stride = metric.stride
    error = metric.error
    for i in range(dims):
        for j in range(dims):
            a, b = max(metric.order[i], metric.order[j]), min(metric.order[i], metric.order[j])
            change = gram[a * stride + b] - metric.gram[a * stride + b]
            error[i * stride + j] = change * metric.unit[a] * metric.unit[b]
    _congruence(error, metric.inverse, metric, metric.white_error)
    return math.sqrt(dot(metric.white_error, metric.white_error, dims * stride))
