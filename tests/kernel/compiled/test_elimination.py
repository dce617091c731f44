"""The two ways to eliminate: the tableau, and the reflections behind it."""

import numpy as np
import pytest
from hard_cases import CASES
from hypothesis import given
from hypothesis import strategies as st
from support import assert_stands_for

import lmsstream
from lmsstream.kernel import recombination
from lmsstream.kernel.arena import Arena, padded
from lmsstream.kernel.booster import reflecting
from lmsstream.kernel.layouts import TABLEAUS, Workspace


@given(st.integers(0, 2**32), st.integers(1, 170), st.integers(1, 60), st.booleans(), st.booleans())
def test_each_way_keeps_the_sum_with_few_points(seed, dims, spare, ties, careful):
    rng = np.random.default_rng(seed)
    count = dims + spare
    points = np.zeros((count, padded(dims)))
    points[:, :dims] = rng.integers(0, 2, (count, dims)) if ties else rng.normal(size=(count, dims))
    points[:, 0] = 1
    old, new = np.ones(count) if ties else rng.uniform(0.1, 1, count), np.empty(count)
    work, tableaus = (reflecting(count, dims), 0) if careful else (Arena(Workspace(count, dims)), 1)
    assert recombination._eliminate(points, old, count, 1e-10, tableaus, new, work.table) == 1
    assert new.min() >= 0 and np.count_nonzero(new) <= dims
    np.testing.assert_allclose(new @ points, old @ points, rtol=0, atol=1e-11)


def eliminated(points, dims, tolerance, work=None):
    """Give the count of tries, and the error in the sum."""
    count = len(points)
    work, new = work or Arena(Workspace(count, dims)), np.empty(count)
    old = np.full(count, 1 / count)
    tries = recombination._eliminate(points, old, count, tolerance, TABLEAUS, new, work.table)
    assert new.min() >= 0 and np.count_nonzero(new) <= dims
    return tries, float(np.linalg.norm((new - old).astype(np.longdouble) @ points))


def random_points(dims, rank=None):
    rng = np.random.default_rng(dims)
    points = np.zeros((2 * dims, padded(dims)))
    points[:, :dims] = rng.normal(size=(2 * dims, dims))
    points[:, 0] = 1
    if rank:
        points[:, rank:dims] = points[:, :rank] @ rng.normal(size=(rank, dims - rank)) / rank
    return points


@pytest.mark.parametrize(("dims", "rank"), [(300, None), (610, None), (610, 400)])
def test_a_tableau_that_fails_by_its_rounding_is_refined(dims, rank):
    points = random_points(dims, rank)
    tries, error = eliminated(points, dims, 1e-9)
    assert tries == 1
    tries, refined = eliminated(points, dims, error / 3)
    assert tries == 2 and refined < error / 3


def test_reflections_come_only_after_every_tableau_has_failed():
    for tolerance, is_reflected in ((1e-12, False), (-1.0, True)):
        work = reflecting(12, 6)
        work["mirror"][:] = 0
        tries, error = eliminated(random_points(6), 6, tolerance, work)
        assert bool(tries) != is_reflected and work["mirror"].any() == is_reflected
        assert error < 1e-14


@pytest.mark.parametrize("name", ["gaussian", "cauchy", "jump"])
def test_the_last_fourth_moments_by_reflections(only_reflections, name):
    table = CASES[name][0][:1500, :3]
    assert_stands_for(lmsstream.compress(table, degree=4), table)
