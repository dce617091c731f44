"""Many factors, made and merged in one compiled call."""

import numpy as np
import oracle
import pytest
from hard_cases import CASES, MISLEADING, misleading
from hypothesis import given
from hypothesis import strategies as st

from lmsstream import NumericalError
from lmsstream.kernel.factors import Factors
from lmsstream.kernel.selection import Selection, edges_of

HARD = CASES | {name: (misleading(name, 5000, 4), None) for name in MISLEADING}


def assert_is_exact(factor, table, weights):
    error, bound = oracle.factor_distortion(table, weights, factor)
    assert error <= bound and len(factor.centred) < len(table)


@pytest.mark.parametrize("name", [name for name in HARD if name != "one row more than m"])
def test_hard_case_as_one_of_many_segments_and_merged_from_many(name):
    table, weights = HARD[name]
    if weights is not None:
        table, weights = table[weights > 0], weights[weights > 0]
    n = len(table)
    chosen = np.r_[0:n, 0:n, 0:20]
    cuts = np.unique(np.r_[0, 1, 3, np.linspace(9, n, 30).astype(int)])
    edges = np.r_[0, n + cuts, 2 * n + 1 + np.arange(20)]
    stack = Factors.of(
        Selection(table, chosen, None if weights is None else weights[chosen]), edges
    )
    merged = stack.merged(np.r_[0, np.ones(len(cuts) - 1, int), 2:22])
    for factor in (stack.members[0], merged.members[1]):
        assert_is_exact(factor, table, weights)


@given(st.integers(0, 2**32), st.integers(1, 10), st.integers(2, 40), st.booleans())
def test_any_families_give_their_rows_moments(seed, width, count, weighted):
    rng = np.random.default_rng(seed)
    sizes = rng.choice([1, 2, 5, 300], 3 * count)
    families = rng.permutation(np.r_[0:count, rng.integers(count, size=2 * count)])
    table = rng.normal(size=(sizes.sum(), width)) + rng.integers(-3, 3, width)
    weights = rng.uniform(0.1, 9, len(table)) if weighted else np.ones(len(table))
    rows = Selection(table, None, weights if weighted else None)
    merged = Factors.of(rows, edges_of(sizes)).merged(families)
    counts = np.diff(merged.edges) + 1
    made = np.split(merged.stand_ins(counts), counts.cumsum()[:-1])
    for family, (own, total) in enumerate(zip(made, merged.weights, strict=True)):
        is_member = np.repeat(families == family, sizes)
        assert len(own) <= min(is_member.sum(), width + 1)
        ours, theirs = (np.insert(rows, 0, 1, axis=1) for rows in (own, table[is_member]))
        expected = theirs.T * weights[is_member] @ theirs
        np.testing.assert_allclose(ours.T @ ours * total / len(own), expected, atol=1e-12 * total)


def test_an_overflow_is_refused():
    table = np.random.default_rng(0).choice([-1.7e308, 1.7e308], (400, 2))
    with pytest.raises(NumericalError, match="overflow"):
        Factors.of(Selection(table), np.arange(0, 401, 20))
