"""The two ways to eliminate: the tableau, and the reflections behind it."""

import numpy as np
import pytest
from hard_cases import CASES
from hypothesis import given
from hypothesis import strategies as st
from support import assert_stands_for

import lmsstream
from lmsstream.kernel import recombination
from lmsstream.kernel.arena import Arena
from lmsstream.kernel.elimination import Workspace
from lmsstream.kernel.vectors import padded


@given(st.integers(0, 2**32), st.integers(1, 40), st.integers(1, 60), st.booleans(), st.booleans())
def test_each_way_keeps_the_sum_with_few_points(by_reflections, seed, dims, spare, ties, careful):
    rng = np.random.default_rng(seed)
    count = dims + spare
    points = np.zeros((count, padded(dims)))
    points[:, :dims] = rng.integers(0, 2, (count, dims)) if ties else rng.normal(size=(count, dims))
    points[:, 0] = 1
    old, new = np.ones(count) if ties else rng.uniform(0.1, 1, count), np.empty(count)
    work = Arena(Workspace(count, dims))
    eliminate = by_reflections if careful else recombination._eliminate
    assert eliminate(points, old, 1e-11, new, work.table)
    assert new.min() >= 0 and np.count_nonzero(new) <= dims
    np.testing.assert_allclose(new @ points, old @ points, rtol=0, atol=1e-11)


def test_reflections_follow_a_tableau_that_fails_its_check():
    points = np.zeros((12, padded(3)))
    points[:, :3] = np.random.default_rng(0).normal(size=(12, 3))
    for tolerance, is_reflected in ((1e-12, False), (-1.0, True)):
        work, new = Arena(Workspace(12, 3), zeroed=True), np.empty(12)
        passes = recombination._eliminate(points, np.ones(12), tolerance, new, work.table)
        assert passes != is_reflected and work["mirror"].any() == is_reflected
        np.testing.assert_allclose(new @ points, points.sum(axis=0), atol=1e-13)


@pytest.mark.parametrize("name", ["gaussian", "cauchy", "jump"])
def test_the_last_fourth_moments_by_reflections(only_reflections, name):
    table = CASES[name][0][:1500, :3]
    assert_stands_for(lmsstream.compress(table, degree=4), table)
