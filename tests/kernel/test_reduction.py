import numpy as np
import oracle
import pytest
from hard_cases import CASES
from hypothesis import given
from hypothesis import strategies as st
from support import assert_stands_for

import lmsstream
from lmsstream.kernel import reduction, transforms


def streamed(table, weights=None, step=None, **options):
    stream = lmsstream.StreamingCoreset(**options)
    for start in range(0, len(table), step or len(table)):
        rows = slice(start, start + (step or len(table)))
        stream.update(table[rows], sample_weight=None if weights is None else weights[rows])
    return stream.result()


@pytest.mark.parametrize("name", CASES)
def test_hard_case_in_one_leaf(name):
    assert_stands_for(streamed(*CASES[name]), *CASES[name])


@pytest.mark.parametrize("name", CASES)
def test_hard_case_through_a_tree(name, small_leaves):
    assert_stands_for(streamed(*CASES[name], step=333), *CASES[name])


@pytest.mark.parametrize(
    "name", [name for name, (table, _) in CASES.items() if table.shape[1] <= 4]
)
def test_hard_case_at_degree_four(name, small_leaves):
    table, weights = CASES[name]
    table, weights = table[-1500:, :3], None if weights is None else weights[-1500:]
    assert_stands_for(streamed(table, weights, degree=4), table, weights)


@pytest.mark.parametrize("name", ["cauchy", "jump", "first row huge"])
def test_outliers_in_four_columns_at_degree_four(name):
    table, _ = CASES[name]
    coreset = lmsstream.compress(table, degree=4)
    assert_stands_for(coreset, table)
    assert lmsstream.verify(coreset, table)


@pytest.mark.parametrize("name", CASES)
@pytest.mark.parametrize("method", ["rows", "sketch"])
def test_hard_case_passes_verify(name, method, small_leaves):
    table, weights = CASES[name]
    columns = {f"x{j}": column for j, column in enumerate(table.T)}
    data = columns if weights is None else columns | {"w": weights}
    coreset = lmsstream.compress(data, method=method, weights=None if weights is None else "w")
    assert lmsstream.verify(coreset, data).problems == ()


@pytest.mark.parametrize("kind", ["gaussian", "heavy tails", "dummies", "near duplicate"])
def test_wide_tables_are_thinned_by_reweighting_and_keep_real_rows(kind, monkeypatch):
    given_to_booster, boost = [], reduction.boost
    monkeypatch.setattr(
        reduction,
        "boost",
        lambda rows, *more: given_to_booster.append(rows.size) or boost(rows, *more),
    )
    rng = np.random.default_rng(1)
    table = (
        rng.standard_t(1.5, (60_000, 30))
        if kind == "heavy tails"
        else rng.normal(size=(60_000, 30))
    )
    if kind == "dummies":
        table[:, :12] = np.eye(12)[rng.integers(12, size=len(table))]
    if kind == "near duplicate":
        table[:, 1] = table[:, 0] + 1e-7 * table[:, 1]
    assert_stands_for(lmsstream.compress(table), table)
    if kind == "heavy tails":  # no sample has their moments, so the booster takes every row
        assert max(given_to_booster) == len(table)
    else:
        assert 0 < max(given_to_booster) < len(table) / 10


@given(st.integers(0, 2**32), st.integers(1, 5), st.integers(1, 400), st.booleans(), st.booleans())
def test_any_small_table(seed, width, n, ties, weighted):
    rng = np.random.default_rng(seed)
    table = rng.integers(-1, 2, (n, width)) if ties else rng.normal(size=(n, width))
    table = table * 10.0 ** rng.integers(-8, 8, width) + rng.choice([0, 1e6], width)
    weights = 10 ** rng.uniform(-4, 4, n) if weighted else None
    assert_stands_for(streamed(table, weights), table, weights)


def test_a_long_chain_of_merges_keeps_the_bound():
    table = np.random.default_rng(0).normal(size=(6000, 2)) + np.arange(6000)[:, None]
    coreset = lmsstream.compress(table[:3])
    for start in range(3, len(table), 3):
        coreset = lmsstream.merge([coreset, streamed(table[start : start + 3])])
    assert_stands_for(coreset, table)


def test_a_reduction_that_fails_its_check_is_withheld(monkeypatch):
    monkeypatch.setattr(transforms, "tolerance_for", lambda width: -1.0)
    with pytest.raises(lmsstream.NumericalError):
        lmsstream.compress(CASES["gaussian"][0])


@pytest.mark.parametrize("dtype", ["i1", "u1", ">i4", "f2", "f4", ">f8", "?"])
def test_any_real_dtype_is_summed_in_float64(dtype):
    table = (
        np.random.default_rng(0)
        .integers(0 if dtype == "?" else 120, 2 if dtype == "?" else 128, (4000, 3))
        .astype(dtype)
    )
    assert_stands_for(lmsstream.compress(table), table)


def test_float32_with_large_means_gives_the_float64_fit():
    table = (
        1000 + np.random.default_rng(0).normal(size=(500_000, 3)) @ np.triu(np.ones((3, 3)))
    ).astype("f4")
    model = lmsstream.fit(lmsstream.compress(table), "x2")
    expected = oracle.least_squares(table[:, :2], table[:, 2])
    np.testing.assert_allclose(
        [model.intercept, *model.coefficients.values()], expected, atol=1e-10
    )
