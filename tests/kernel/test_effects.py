"""Sums by key, and the effects that follow from them, against dense NumPy."""

import math

import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from support import close

from lmsstream.kernel.effects import Equations
from lmsstream.kernel.panel import Panel
from lmsstream.kernel.selection import Selection
from lmsstream.kernel.sums import Crosstab, Sums


def crosstab(keys, values, weights):
    masses = Selection(np.column_stack([weights, np.ones(len(weights))]))
    return Crosstab.of(list(keys), [Selection(values, None, weights), masses], masses)


@given(st.integers(0, 10**6), st.integers(1, 4), st.sampled_from([1, 8, 9, 19]))
def test_effects_from_joined_sums_leave_what_least_squares_leaves(seed, factors, width):
    rng = np.random.default_rng(seed)
    codes = np.tile(rng.integers(0, rng.integers(1, 30, (factors, 1)), (factors, 70)), 2)
    keys = codes * 2**40 - 7
    values, weights = rng.normal(size=(140, width)), rng.uniform(0.1, 5, 140)
    cut = int(rng.integers(1, 140))
    pieces = (crosstab(keys[:, s], values[s], weights[s]) for s in (slice(cut), slice(cut, None)))
    panel = Panel.of(sum(pieces, Crosstab.empty(factors)), width)
    equations = Equations(panel)
    effects = equations.solve(panel.sums, np.ones(width)).effects
    dummies = np.hstack([own[:, None] == np.unique(own) for own in codes]) * 1.0
    roots = np.sqrt(weights)[:, None]
    fitted = dummies @ np.linalg.lstsq(dummies * roots, values * roots, rcond=1e-10)[0]
    close(dummies @ effects, fitted, atol=1e-10)
    centred = fitted - weights @ fitted / weights.sum()
    close(equations.lengths(effects), np.linalg.norm(centred * roots, axis=0), atol=1e-10)


def test_a_long_chain_of_singletons_is_peeled_to_its_loop():
    first, second = np.arange(20_001) // 2, np.arange(1, 20_002) // 2
    keys = np.r_[first, 0], np.r_[second, 0]
    panel = Panel.of(crosstab(keys, np.ones((20_002, 1)), np.ones(20_002)), 1)
    assert panel.n_singletons == 20_000 and panel.sums[panel.is_kept].tolist() == [[2], [2]]


def test_a_long_sum_gathers_no_rounding():
    sums = Sums.of(np.zeros(10**6, np.int64), np.full((10**6, 1), 0.1))
    assert sums.totals[0, 0] == math.fsum([0.1] * 10**6)
