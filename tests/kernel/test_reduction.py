import numpy as np
import oracle
import pytest
from hard_cases import CASES, MISLEADING, misleading, widened
from hypothesis import given
from hypothesis import strategies as st
from support import assert_stands_for

import lmsstream
from lmsstream.coreset import compressor
from lmsstream.kernel import booster, reduction, reweighting, transforms
from lmsstream.kernel.selection import Selection

# The oracle for wide tables works in float64, and needs more rows than columns.
UNSUITED = {"one row more than m", "huge", "tiny", "tiny value seen once", "huge weights"}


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


@pytest.mark.parametrize(
    "kind", ["gaussian", "heavy tails", "dummies", "near duplicate", "rare flags"]
)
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
    if kind == "rare flags":
        table[:, :12] = rng.random((len(table), 12)) < np.geomspace(3e-4, 0.1, 12)
        table[:, 13] = table[:, 12] + 1e-7 * table[:, 13]
    assert_stands_for(lmsstream.compress(table), table)
    assert 0 < max(given_to_booster) < len(table) / 5


def test_the_booster_takes_every_row_where_no_sample_has_their_moments(monkeypatch):
    monkeypatch.setattr(reweighting, "match_moments", lambda *arguments: None)
    table = np.random.default_rng(1).normal(size=(20_000, 26))
    assert_stands_for(lmsstream.compress(table), table)


@pytest.mark.parametrize("name", [name for name in CASES if name not in UNSUITED])
def test_hard_case_among_enough_columns_to_be_reweighted(name):
    table, weights = CASES[name]
    table = widened(table, 25)
    assert_stands_for(streamed(table, weights), table, weights)


@pytest.mark.parametrize("name", MISLEADING)
@pytest.mark.parametrize(("width", "method"), [(4, "rows"), (26, "rows"), (26, "sketch")])
def test_a_stream_whose_samples_are_misled_on_the_way(name, width, method, monkeypatch):
    monkeypatch.setattr(compressor, "LEAF_ROWS", 9000)
    table = misleading(name, 51_000 if width > 4 else 40_000, width)
    assert_stands_for(streamed(table, step=4000, method=method), table)


def test_reflections_take_the_segments_that_no_tableau_can(monkeypatch):
    calls, reduce = [], booster._boost_each

    def failing(*arguments):
        """The second segment fails unless reflections are to hand."""
        first, end, work = arguments[8], arguments[9], arguments[13]
        calls.append((first, bool(work[2])))
        if first > 1 or work[2]:
            return reduce(*arguments)
        return reduce(*arguments[:9], min(end, 1), *arguments[10:])

    monkeypatch.setattr(booster, "_boost_each", failing)
    table = CASES["gaussian"][0]
    rows = Selection(table, np.arange(len(table)))
    kept, edges = booster.boost(rows, np.array([0, 1000, 3000, 5000]), 15)
    assert calls == [(0, False), (1, True), (2, False)] and np.diff(edges).max() <= 15
    error, bound = oracle.distortion(table, None, kept.rows(), kept.weights)
    assert error <= bound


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
