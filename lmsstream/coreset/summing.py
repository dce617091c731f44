"""A wide table's sketch, summed over a partition's leaves and factored once.

A leaf's own basis and factor cost as much as thousands of its rows, and long leaves cost fresh
memory. So short leaves are added to a standing Gram matrix, each while its rows are still in hand.
"""

import numpy as np

from lmsstream.coreset.parts import Keys, Sketches, counts_in
from lmsstream.kernel.bounds import Bounds
from lmsstream.kernel.cholesky import GramSum
from lmsstream.kernel.factor import Factor
from lmsstream.kernel.factors import Factors
from lmsstream.kernel.selection import Selection, edges_of


class StandingSum:
    def __init__(self, are_counts: bool) -> None:
        self._are_counts = are_counts  # the weights are
        self._sum: GramSum | None = None
        self._earlier: list[Factor] = []  # of the rows that it could not hold together
        self._count = 0
        self._log_weights = 0.0

    def add(self, rows: Selection, bounds: Bounds) -> None:
        """Rows that are not finite raise `NotFiniteError`, and change nothing."""
        grown = self._sum and self._sum.plus(rows, bounds)
        if not grown:
            grown = GramSum.of(rows, None if self._sum else bounds)
            if not grown:
                self._set_aside(Factor.of(rows))
            elif self._sum:
                self._set_aside(self._sum.factor())
        self._sum = grown or self._sum
        counts, log_weights = counts_in(rows.weights, edges_of([rows.size]), self._are_counts)
        self._count += int(counts[0])
        self._log_weights += float(log_weights[0])

    def _set_aside(self, factor: Factor) -> None:
        self._earlier = [Factor.merged([*self._earlier, factor])]

    def sketch(self, keys: Keys) -> Sketches | None:
        factors = [*self._earlier, *([self._sum.factor()] if self._sum else [])]
        if not factors:
            return None
        factor = Factor.merged(factors)
        stack = Factors.stacked([factor], len(factor.origin))
        return Sketches(keys, np.array([self._count]), np.array([self._log_weights]), stack)
