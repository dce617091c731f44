"""The logistic or Poisson likelihood of some rows about a point, in one reading of them.

A tile of rows is turned on its side, so that a vector holds one column of several rows.
"""

import math

from lmsstream.kernel.arena import Pointer
from lmsstream.kernel.compiled import simd
from lmsstream.kernel.compiled.jit import carver, inner
from lmsstream.kernel.compiled.simd import (
    LANES,
    add,
    advance,
    divide,
    fma,
    larger,
    load,
    multiply,
    splat,
    store,
    where_positive,
)
from lmsstream.kernel.layouts import TILE, Slope

carve_slope = carver(Slope)
_FARTHEST = 300.0  # of η, so that no weight vanishes, and no sum of them overflows
_SURE = 200.0  # of η, beyond which no column's size could give a row any weight
_LEAST_WEIGHT = 1e-300
_ROUNDER = 1.5 * 2**52 + 1023  # added to a number, it leaves the nearest exponent in the last bits
_LN2_HIGH = round(math.log(2) * 2**32) / 2**32  # whose multiples are exact
_LN2_LOW = -4.2009150726810846e-11
_EXP_TERMS = tuple(1 / math.factorial(k) for k in range(13, -1, -1))
_MISFIT_TERMS, _NEAR = _EXP_TERMS[:-2], 0.3  # of (eˣ - 1 - x)/x², and how far they serve
_ATANH_TERMS = tuple(2 / k for k in range(33, 0, -2))
_AHEAD = 2 * TILE


def add_likelihood(
    values: Pointer,
    size: int,
    width: int,
    index: Pointer,
    listed: int,
    weights: Pointer,
    weighted: int,
    count: int,
    logs: Pointer,
    is_poisson: int,
    table: Pointer,
    scores: Pointer,
    curvatures: Pointer,
) -> int:
    """Write each row's weight times its residual, and times its variance, in whole tiles.

    `logs` are those of a Poisson target. A short tile repeats its last row, with no weight.
    """
    own = carve_slope(table)
    terms = own.terms
    for start in range(0, count, TILE):
        for t in range(TILE):
            k, ahead = min(start + t, count - 1), min(start + t + _AHEAD, count - 1)
            row = advance(values, width * (index[k] if listed else k))
            for j in range(0, width, 8):
                simd.prefetch(values, width * (index[ahead] if listed else ahead) + j)
            for j in range(terms + 1):
                own.tile[j * TILE + t] = row[own.columns[j]]
            own.weights[t] = (weights[k] if weighted else 1.0) if start + t < count else 0.0
            own.logs[t] = logs[k] if is_poisson else 0.0
        for j in range(terms):
            column, origin = advance(own.tile, j * TILE), splat(-own.origin[j])
            for t in range(0, TILE, LANES):
                store(column, t, add(add(load(column, t), origin), splat(-own.remainder[j])))
        _add_tile(own, is_poisson, advance(scores, start), advance(curvatures, start))
        _watch_tile(own, math.inf if is_poisson else 1.0)
    return 0


@inner
def _add_tile(own: Slope, is_poisson: int, scores: Pointer, curvatures: Pointer) -> None:
    terms = own.terms
    _predict(own, own.points, own.eta)
    for t in range(0, TILE, LANES):
        y, eta, weight = load(own.tile, terms * TILE + t), load(own.eta, t), load(own.weights, t)
        if is_poisson:
            residual, variance, misfit = _poisson(y, eta, load(own.logs, t))
        else:
            residual, variance, misfit = _logistic(y, eta)
        score = multiply(weight, residual)
        store(scores, t, score)
        store(curvatures, t, larger(multiply(weight, variance), splat(_LEAST_WEIGHT)))
        store(own.misfit, 0, fma(weight, misfit, load(own.misfit, 0)))
        store(own.pearson, 0, fma(score, divide(residual, variance), load(own.pearson, 0)))
        store(own.gradient, 0, add(score, load(own.gradient, 0)))
    for j in range(terms):
        total = splat(0.0)
        for t in range(0, TILE, LANES):
            total = fma(load(scores, t), load(own.tile, j * TILE + t), total)
        store(own.gradient, (j + 1) * LANES, add(total, load(own.gradient, (j + 1) * LANES)))


@inner
def _watch_tile(own: Slope, highest: float) -> None:
    """A row loses if its η rises while its target is under the `highest`, or falls while over 0.

    One that is far out on its own side, before the move and after it, has no say in the largest.
    """
    for number in range(own.directions):
        _predict(own, advance(own.points, (number + 1) * (own.terms + 1)), own.changes)
        moves = advance(own.moves, 2 * number * LANES)
        most, against = load(moves, 0), load(moves, LANES)
        for t in range(0, TILE, LANES):
            y, change = load(own.tile, own.terms * TILE + t), load(own.changes, t)
            size, eta = simd.magnitude(change), load(own.eta, t)
            room = fma(y, splat(-1.0), splat(highest))
            out = larger(
                add(eta, _negative(where_positive(room, splat(math.inf)))),
                add(_negative(eta), _negative(where_positive(y, splat(math.inf)))),
            )
            most = larger(where_positive(add(add(size, splat(_SURE)), _negative(out)), size), most)
            rise = where_positive(room, change)
            against = larger(larger(rise, where_positive(y, _negative(change))), against)
        store(moves, 0, most)
        store(moves, LANES, against)


@inner
def _predict(own: Slope, point: Pointer, found: Pointer) -> None:
    for t in range(0, TILE, LANES):
        eta = splat(0.0)
        for j in range(own.terms):
            eta = fma(splat(point[j + 1]), load(own.tile, j * TILE + t), eta)
        store(found, t, add(eta, splat(point[0])))


@inner
def _logistic(y: Pointer, eta: Pointer) -> tuple[Pointer, Pointer, Pointer]:
    """It works with the less likely outcome, whose chance keeps its digits."""
    odds = _exp(larger(_negative(simd.magnitude(eta)), splat(-_FARTHEST)))
    likelier = divide(splat(1.0), add(odds, splat(1.0)))
    rarer, guess = multiply(odds, likelier), where_positive(eta, splat(1.0))
    surprise = add(y, _negative(guess))
    residual = fma(fma(guess, splat(2.0), splat(-1.0)), rarer, surprise)
    return residual, multiply(rarer, likelier), fma(_negative(surprise), eta, _log1p(odds))


@inner
def _poisson(y: Pointer, eta: Pointer, log: Pointer) -> tuple[Pointer, Pointer, Pointer]:
    mean = _exp(simd.smaller(larger(eta, splat(-_FARTHEST)), splat(_FARTHEST)))
    residual = add(y, _negative(mean))
    excess = add(eta, _negative(log))
    # Where the mean is near the count, the misfit's two terms cancel, so their series is taken.
    series = splat(0.0)
    for term in _MISFIT_TERMS:
        series = fma(series, excess, splat(term))
    near = multiply(multiply(y, series), multiply(excess, excess))
    far = _negative(fma(y, excess, residual))
    is_near = where_positive(add(splat(_NEAR), _negative(simd.magnitude(excess))), splat(1.0))
    is_far = add(splat(1.0), _negative(is_near))
    return residual, mean, add(where_positive(is_near, near), where_positive(is_far, far))


@inner
def _negative(value: Pointer) -> Pointer:
    return multiply(value, splat(-1.0))


@inner
def _exp(x: Pointer) -> Pointer:
    """It is 2ⁿ times the series of what is left of x, which is under half of log 2."""
    rounded = fma(x, splat(1 / math.log(2)), splat(_ROUNDER))
    n = add(rounded, splat(-_ROUNDER))
    rest = fma(n, splat(-_LN2_LOW), fma(n, splat(-_LN2_HIGH), x))
    series = splat(0.0)
    for term in _EXP_TERMS:
        series = fma(series, rest, splat(term))
    return multiply(series, simd.as_exponent(rounded))


@inner
def _log1p(x: Pointer) -> Pointer:
    """For x from 0 to 1, it is the series of 2·atanh(x/(2 + x))."""
    ratio = divide(x, add(x, splat(2.0)))
    square, series = multiply(ratio, ratio), splat(0.0)
    for term in _ATANH_TERMS:
        series = fma(series, square, splat(term))
    return multiply(series, ratio)
