"""The effects of several factors on each column, from sums alone.

Let D hold the indicators of all the levels, and W the weights. A column's effects x solve
DᵀWD·x = DᵀW·column. The right side is each level's sum. The matrix has the levels' weights on its
diagonal, and the pairs' weights off it. So no row is needed.

The block of the largest factor is diagonal, and is eliminated. What is left, for the other factors,
is solved by conjugate gradients, with its own diagonal for the preconditioner. It is singular,
since a constant can move from one factor to another, but any solution leaves the same residuals.

Sums of levels are measured by Σ sum²/weight, the squared length of their means over the rows. An
error in the effects is longer than the sums that it leaves, by more the weaker the links between
the levels are. The steps show by how much: each one's gain is known, and the gains after a step
add up to the error that it left.
"""

from typing import NamedTuple

import numpy as np

from lmsstream.arrays import Floats, Ints
from lmsstream.errors import NumericalError
from lmsstream.kernel.arena import PAD
from lmsstream.kernel.counting import order_of
from lmsstream.kernel.factor import column_norms
from lmsstream.kernel.native import FLOATS, INT, INTS, Kernel
from lmsstream.kernel.panel import Panel
from lmsstream.kernel.sums import Sums, halves, pair_keys, sides, stretches

_multiply_pairs = Kernel("panel.multiply_pairs", INTS, FLOATS, INT, INT, FLOATS, FLOATS)
_multiply_within = Kernel("panel.multiply_within", INTS, FLOATS, INT, FLOATS, FLOATS, FLOATS)

MOST_STEPS = 20_000
_AIM = 1e-13  # for what is left of the sums, over the column's own length
_NEAR = 1e-10  # under this, rounding may stop the descent
_RISE = 1e3  # after which it has


class Solution(NamedTuple):
    effects: Floats  # (levels, d)
    weakness: float  # how many times longer an error has been than the sums that it left


class Equations:
    def __init__(self, panel: Panel) -> None:
        self._panel = panel
        self._inverses = np.divide(
            1, panel.weights, np.zeros(len(panel.weights)), where=panel.is_kept
        )
        sizes = np.diff(panel.edges)
        largest = int(sizes.argmax())
        self._first = panel.of_factor(largest)
        self._rest = np.delete(np.arange(panel.edges[-1]), self._first)
        starts = panel.edges[:-1] - sizes[largest] * (np.arange(len(sizes)) > largest)
        self._links = self._others = Sums.empty(1)  # with the largest factor, and among the rest
        for (f, g), pairs in zip(sides(len(sizes)), panel.pairs, strict=True):
            if g == largest:
                f, g, pairs = g, f, _transposed(pairs, int(sizes[g]))
            shift = pair_keys(starts[f] * (f != largest), starts[g])
            moved = Sums(pairs.keys + shift, pairs.totals) if shift else pairs
            if f == largest:
                self._links += moved
            else:
                self._others += moved
        self._preconditioner = self._inverse_diagonal()

    def _inverse_diagonal(self) -> Floats:
        """It is zero for a level that the largest factor's make up, as that needs no effect."""
        diagonal = np.zeros(len(self._rest))
        links, inverses = self._links, self._inverses[self._first]
        for some in stretches(len(links.keys)):
            (first, second), weights = halves(links.keys[some]), links.totals[some, 0]
            np.add.at(diagonal, second, weights * (1 - weights * inverses[first]))
        is_free = diagonal > 1e-14 * self._panel.weights[self._rest]
        return np.divide(1, diagonal, np.zeros(len(diagonal)), where=is_free)

    def solve(self, sums: Floats, lengths: Floats) -> Solution:
        """`sums` (levels, d) are of columns whose weighted lengths are about `lengths` (d,)."""
        effects, weakness = np.empty(sums.shape), 1.0
        lengths = np.maximum(lengths, self.imbalance(sums))
        units = np.where(lengths > 0, lengths, 1.0)
        inverses = self._inverses[self._first, None]
        for start in range(0, len(units), PAD):
            some = slice(start, start + PAD)
            count = len(units[some])
            given = _padded(sums[:, some] / units[some])
            means = given[self._first] * inverses
            rest, own = self._descended(given[self._rest] - self._linked(means, to_rest=True))
            means -= self._linked(rest, to_rest=False) * inverses
            effects[self._first, some], effects[self._rest, some] = (
                means[:, :count],
                rest[:, :count],
            )
            weakness = max(weakness, own)
        effects *= units
        return Solution(effects, weakness)

    def solve_and_probe(self, sums: Floats, lengths: Floats) -> tuple[Solution, Floats]:
        """Give also random effects (levels,), of about unit size, that add up to zero in every row.

        They do so for a new combination of levels just if the rows determine its sum of effects.
        They are any effects less those that their own sums give, which are one more column.
        """
        panel, weights = self._panel, self._panel.weights[self._rest]
        rest = _padded(np.random.default_rng(0).normal(size=(len(weights), 1)))
        found, own_sums = np.zeros((2, len(self._inverses)))
        found[self._rest], own_sums[self._rest] = rest[:, 0], self._product(rest)[:, 0]
        found[self._first] = -self._linked(rest, to_rest=False)[:, 0] * self._inverses[self._first]
        lengths = np.append(lengths, np.sqrt(weights @ rest[:, 0] ** 2))
        effects, weakness = self.solve(np.column_stack([sums, own_sums]), lengths)
        found -= effects[:, -1]
        for own in map(panel.of_factor, range(1, len(panel.edges) - 1)):  # so that most are zero
            middle = np.quantile(found[own][panel.is_kept[own]], 0.5, method="lower")
            found[own] -= middle
            found[panel.of_factor(0)] += middle
        return Solution(effects[:, :-1].copy(), weakness), found * panel.is_kept

    def imbalance(self, sums: Floats) -> Floats:
        """Give the length (d,) of the levels' means."""
        return column_norms(sums * np.sqrt(self._inverses)[:, None])

    def sizes(self, effects: Floats) -> Floats:
        """Give the weighted length (d,) over the rows of the effects, before any two cancel."""
        return column_norms(effects * np.sqrt(self._panel.weights)[:, None])

    def lengths(self, effects: Floats) -> Floats:
        """Give the weighted length (d,) over the rows of what the effects add up to."""
        sizes = self.sizes(effects)
        weights, inverses = self._panel.weights[self._first], self._inverses[self._first, None]
        for start in range(0, len(sizes), PAD):
            some = slice(start, start + PAD)
            own = _padded(effects[:, some] / np.where(sizes[some] > 0, sizes[some], 1.0))
            rest = own[self._rest]
            means = own[self._first] + self._linked(rest, to_rest=False) * inverses
            means -= weights @ means / weights.sum()
            squares = weights @ means**2 + np.maximum(_dots(rest, self._product(rest)), 0.0)
            sizes[some] *= np.sqrt(squares[: len(sizes[some])])
        return sizes

    def _linked(self, given: Floats, to_rest: bool) -> Floats:
        size = len(self._rest) if to_rest else self._first.stop - self._first.start
        product, links = np.zeros((size, PAD)), self._links
        _multiply_pairs(links.keys, links.totals, len(links.keys), to_rest, given, product)
        return product

    def _product(self, given: Floats) -> Floats:
        product, links, others = np.zeros(given.shape), self._links, self._others
        inverses = self._inverses[self._first]
        _multiply_within(links.keys, links.totals, len(links.keys), inverses, given, product)
        for transposes in (False, True):
            _multiply_pairs(
                others.keys, others.totals, len(others.keys), transposes, given, product
            )
        return product

    def _descended(self, residual: Floats) -> tuple[Floats, float]:
        """Solve for `PAD` columns of unit length at once. Each keeps its best step."""
        measure = self._inverses[self._rest] * (self._preconditioner > 0)
        preconditioner = self._preconditioner[:, None]
        point, best, direction = np.zeros((3, *residual.shape))
        least, last = np.full(PAD, np.inf), np.ones(PAD)
        is_going = np.ones(PAD, bool)
        ends = np.zeros(PAD, np.int64)  # the number of each one's best step
        misses: list[Floats] = []
        gains: list[Floats] = []
        for number in range(MOST_STEPS + 1):
            miss = np.sqrt(measure @ residual**2)
            is_best = is_going & (miss < least)
            np.copyto(best, point, where=is_best)
            least[is_best], ends[is_best] = miss[is_best], number
            has_stalled = (miss > _RISE * least) | (number > 1.25 * ends + 20)
            is_going &= (least > _AIM) & ~((least <= _NEAR) & has_stalled)
            if not is_going.any():
                return best, _weakness(np.array(misses), np.array(gains), ends)
            scaled = residual * preconditioner
            slope = _dots(residual, scaled)
            direction *= np.divide(slope, last, np.zeros(PAD), where=is_going)
            direction += scaled
            product = self._product(direction)
            curvature = _dots(direction, product)
            is_going &= curvature > 0
            step = np.divide(slope, curvature, np.zeros(PAD), where=is_going)
            point += step * direction
            residual -= step * product
            last = slope
            misses.append(miss)
            gains.append(step * slope)
        raise NumericalError(
            f"The effects have not converged after {MOST_STEPS:,} steps, with an error of "
            f"{least.max():.1e}: the rows that link the levels are too few, or have too little "
            "of the weight. Absorb coarser levels, or keep only the well-linked ones with `where`."
        )


def _weakness(misses: Floats, gains: Floats, ends: Ints) -> float:
    """Both are (steps, columns). Steps near the level of rounding tell nothing."""
    if not len(misses):
        return 1.0
    gains = gains * (np.arange(len(gains))[:, None] < ends)
    errors = np.sqrt(np.cumsum(gains[::-1], axis=0)[::-1])
    is_telling = misses > _NEAR
    return float((errors[is_telling] / misses[is_telling]).max(initial=1.0))


def _transposed(pairs: Sums, levels: int) -> Sums:
    order, _ = order_of(pairs.keys.astype(np.int32), levels)  # which keeps the lower half
    keys = np.empty_like(pairs.keys)
    for some in stretches(len(keys)):
        keys[some] = pair_keys(*halves(pairs.keys.take(order[some]))[::-1])
    return Sums(keys, pairs.totals.take(order, axis=0))


def _padded(columns: Floats) -> Floats:
    return np.pad(columns, ((0, 0), (0, PAD - columns.shape[1])))


def _dots(first: Floats, second: Floats) -> Floats:
    return np.einsum("ij,ij->j", first, second)
