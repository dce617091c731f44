"""Whether the rows that are read again are those that the coreset stands for."""

import math
from dataclasses import dataclass

import numpy as np

from lmsstream.arrays import Floats
from lmsstream.coreset.precision import FLOAT64_NOISE
from lmsstream.coreset.value import Coreset
from lmsstream.frozen import Frozen
from lmsstream.kernel.factor import column_norms
from lmsstream.models.problem import Problem
from lmsstream.models.rereading.rows import Taken

_TOLERANCE = 1e-9


def stored_checksum(coreset: Coreset) -> int | None:
    """Only whole files have one. Processors round a derived value differently, which spoils it."""
    traces = [source.trace for source in coreset.sources]
    spec = coreset.node.spec
    if (
        None in traces
        or spec.forgetting
        or not spec.computed.isdisjoint((*spec.numbers, spec.weights))
    ):
        return None
    return sum(own.checksum for own in traces if own) % 2**64


@dataclass(frozen=True, eq=False)
class Echo(Frozen):
    n_rows: int
    products: Floats  # of each column with the probe's combination of them all, and its own sum

    def __add__(self, other: "Echo") -> "Echo":
        return Echo(self.n_rows + other.n_rows, self.products + other.products)


class Probe:
    """It holds the rows' moments against the problem's, along one direction that has them all."""

    def __init__(self, problem: Problem, is_computed: bool) -> None:
        norms = column_norms(problem.matrix)
        is_held = norms > 0
        if problem.replaced is not None:  # a quadratic model's terms may each have some of those
            is_held &= problem.products is None and ~problem.replaced
        self._units = np.divide(1, norms, np.zeros(len(norms)), where=is_held)
        shares = np.random.default_rng(0).uniform(0.5, 1.5, len(norms)) / math.sqrt(len(norms))
        self._direction = shares * self._units
        self._root = math.sqrt(problem.total.weight)
        mean = 0.0 if problem.intercept else problem.total.mean @ self._direction * self._root
        products = problem.matrix @ self._direction @ problem.matrix * self._units
        self.expected = Echo(problem.n_rows, np.append(products, mean))
        is_rounded = is_computed or problem.products is not None
        noise = FLOAT64_NOISE * column_norms(
            problem.total.uncentred() if is_rounded else problem.total.centred
        )
        if problem.effects and is_computed:
            noise += problem.effects.noise * self._root
        self._tolerance = (_TOLERANCE + noise @ self._units) * math.sqrt(len(norms))

    def __call__(self, taken: Taken) -> Echo:
        deviations = taken.deviations.array
        along = deviations @ self._direction
        along = along if taken.weights is None else along * taken.weights
        products = np.append(along @ deviations * self._units, along.sum() / self._root)
        return Echo(taken.batch.count(taken.rows), products)

    def agrees_with(self, found: Echo) -> bool:
        return bool(np.abs(found.products - self.expected.products).max() <= self._tolerance)
