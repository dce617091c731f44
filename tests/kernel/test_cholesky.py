"""Sketches from a Gram matrix, and Householder QR behind them."""

import numpy as np
import oracle
import pytest
from hard_cases import CASES, MISLEADING, misleading, widened
from hypothesis import given
from hypothesis import strategies as st

import lmsstream
from lmsstream.kernel import cholesky
from lmsstream.kernel.bounds import Bounds
from lmsstream.kernel.factor import Factor, near_mean
from lmsstream.kernel.selection import Selection


@pytest.fixture
def householder_calls(monkeypatch):
    calls, factor = [], Factor.of
    monkeypatch.setattr(Factor, "of", lambda rows: calls.append(rows.size) or factor(rows))
    return calls


def assert_is_exact(table, weights=None):
    used = slice(None) if weights is None else weights > 0
    table, weights = table[used], None if weights is None else weights[used]
    bounds = Bounds(table.shape[1])
    factor = cholesky.factor_of(Selection(table, None, weights), bounds)
    error, bound = oracle.factor_distortion(table, weights, factor)
    assert error <= bound
    np.testing.assert_array_equal([bounds.low, bounds.high], [table.min(0), table.max(0)])
    np.testing.assert_array_equal(bounds.bits, table.view(np.uint64).sum(axis=0))


def with_spectrum(n, width, condition, seed=0):
    rng = np.random.default_rng(seed)
    axes = np.linalg.qr(rng.normal(size=(width, width))).Q
    return rng.normal(size=(n, width)) * np.geomspace(1, 1 / condition, width) @ axes


@pytest.mark.parametrize("name", CASES)
def test_hard_case(name):
    assert_is_exact(*CASES[name])


@pytest.mark.parametrize("name", CASES)
def test_hard_case_beside_twins_that_need_whitening(name):
    table, weights = CASES[name]
    table = widened(table, table.shape[1] + 2)
    table[:, -1] = table[:, -2] + 1e-3 * table[:, -1]
    assert_is_exact(table, weights)


@pytest.mark.parametrize("name", MISLEADING)
@pytest.mark.parametrize("width", [5, 70])
def test_a_sample_that_misleads(name, width):
    assert_is_exact(misleading(name, 9000, width))


def test_householder_takes_a_leaf_whose_sample_misled(householder_calls):
    assert_is_exact(misleading("two rows outweigh the rest", 9000, 70))
    assert householder_calls == [9000]


@pytest.mark.parametrize("condition", [1, 20, 40, 1e3, 1e7, 1e11])
def test_no_condition_number_needs_householder(condition, householder_calls):
    assert_is_exact(with_spectrum(6000, 150, condition) + 3)
    assert not householder_calls


def test_nor_do_constants_copies_and_indicators(householder_calls):
    table = with_spectrum(6000, 80, 10)
    table[:, 3], table[:, 4], table[:, 5] = 0, 0.1, table[:, 70]
    table[:, 10:30] = np.eye(20)[np.random.default_rng(0).integers(20, size=len(table))]
    assert_is_exact(table)
    assert not householder_calls


def like_embeddings(kind, n=6000, width=160):
    """Each row is centred, as a layer norm leaves it, which makes one direction nearly empty."""
    rng = np.random.default_rng(1)
    table = with_spectrum(n, width, 4)
    table = (table - table.mean(axis=1)[:, None]) * rng.uniform(0.5, 2, width) + 0.01
    return {
        "exactly dependent": table,
        "float32": table.astype("f4").astype(float),
        "of unit length": table / np.linalg.norm(table, axis=1)[:, None],
        "on any scale": table.astype("f4") * 10.0 ** rng.integers(-30, 30, width),
        "beside labels": np.c_[table, np.eye(3)[rng.integers(3, size=n)], np.zeros(n), table[:, 0]],
    }[kind]


@pytest.mark.parametrize(
    "kind", ["exactly dependent", "float32", "of unit length", "on any scale", "beside labels"]
)
@pytest.mark.parametrize("weighted", [False, True])
def test_a_few_weak_directions_need_only_a_few_columns_replaced(kind, weighted, householder_calls):
    table = like_embeddings(kind)
    rows = Selection(table, None, None)
    assert cholesky._basis_for(rows, near_mean(rows))[0].replaced is not None
    assert_is_exact(table, np.random.default_rng(0).uniform(1, 3, len(table)) if weighted else None)
    assert not householder_calls


@pytest.mark.parametrize("name", MISLEADING)
def test_a_sample_that_misleads_where_columns_are_replaced(name):
    table = misleading(name, 9000, 140)
    assert_is_exact(np.c_[table, table[:, :5].sum(axis=1)])


@pytest.mark.parametrize("noise", [0.17, 0.22, 0.3, 0.4])
@pytest.mark.parametrize("distinct", [301, 30_100])
def test_columns_of_many_values_are_accurate_up_to_their_own_limit(noise, distinct):
    rng = np.random.default_rng(0)
    table = rng.normal(size=(distinct, 1)) + noise * rng.normal(size=(distinct, 100))
    table = np.tile(table, (30_100 // distinct, 1))
    factor = cholesky.factor_of(Selection(table, None, None), None)
    assert oracle.factor_distortion(table, None, factor)[0] < 1e-12


@given(st.integers(0, 2**32), st.integers(1, 7), st.floats(0, 11), st.booleans())
def test_any_table(seed, width, digits, weighted):
    rng = np.random.default_rng(seed)
    table = with_spectrum(2100, width, 10**digits, seed) * rng.standard_t(2, (2100, 1))
    table = (table + rng.choice([0, 100], width)) * 10.0 ** rng.integers(-8, 8, width)
    assert_is_exact(table, 10 ** rng.uniform(-4, 4, len(table)) if weighted else None)


def test_gaps_are_dropped_and_an_infinity_is_refused():
    table = with_spectrum(6000, 70, 1e4)
    table[[1, 4000], 69] = np.nan
    coreset = lmsstream.compress(table)
    error, bound = oracle.factor_distortion(np.delete(table, [1, 4000], 0), None, coreset.factor)
    assert coreset.n_dropped == 2 and error <= bound
    table[77, 3] = np.inf
    with pytest.raises(lmsstream.DataError, match="row 77.*infinite"):
        lmsstream.compress(table)
