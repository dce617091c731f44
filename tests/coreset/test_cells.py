"""Categories, whose rows are thinned cell by cell before they are expanded."""

import numpy as np
import pandas as pd
import pytest
from hard_cases import CASES, MISLEADING, misleading
from support import assert_stands_for, golden_folds, sample

from lmsstream import StreamingCoreset, compress, verify
from lmsstream.table.prepare import Batch

HARD = CASES | {name: (misleading(name, 5000, 4), None) for name in MISLEADING}


@pytest.fixture
def expanded_rows(monkeypatch):
    counts, expanded = [], Batch.expanded

    def counted(*arguments):
        counts.append(len(table := expanded(*arguments)))
        return table

    monkeypatch.setattr(Batch, "expanded", counted)
    return counts


@pytest.mark.parametrize("name", HARD)
@pytest.mark.parametrize("method", ["rows", "sketch"])
def test_hard_case(name, method, expanded_rows):
    table, weights = HARD[name]
    levels = np.random.default_rng(0).choice(3, len(table), p=[0.7, 0.29, 0.01])
    levels[:3] = 0, 1, 2
    stream = StreamingCoreset(categorical="k", method=method)
    coreset = stream.update(dict(enumerate(table.T)) | {"k": levels}, None, weights).result()
    assert_stands_for(coreset, np.column_stack([table, np.eye(3)[levels]]), weights)
    assert sum(expanded_rows) < 500


@pytest.mark.parametrize("degree", [2, 4])
def test_with_two_categories_groups_folds_gaps_and_weights(degree, expanded_rows):
    rng = np.random.default_rng(0)
    n = 20_000
    frame = sample(n)[["a"]].assign(**{name: rng.integers(2, size=n) for name in "jkg"})
    frame["w"] = rng.integers(4, size=n)
    frame.loc[::11, "a"] = frame.loc[::13, "k"] = np.nan
    options = {"categorical": ["j", "k"], "by": "g", "weights": "w", "folds": 2, "degree": degree}
    coreset = compress(frame, **options)
    assert sum(expanded_rows) < n / 10 and verify(coreset, frame)
    table = pd.get_dummies(frame[["a", "j", "k"]], columns=["j", "k"], dtype=float).to_numpy()
    is_used = frame.notna().all(axis=1) & (frame.w > 0)
    for key, part in coreset.parts.items():
        own = is_used & (frame.g == int(key.group)) & (golden_folds(n, 2) == int(key.fold))
        assert part.n_rows == own.sum() and own[part.index].all()
        assert part.log_weights[0] == pytest.approx(np.log(frame.w[own]).sum())
        assert (np.diff(part.index) > 0).all() and (part.rows == table[part.index]).all()
        expected = table[own].T * frame.w[own].to_numpy() @ table[own]
        np.testing.assert_allclose(part.rows.T * part.weights @ part.rows, expected, atol=1e-8)


def test_a_table_of_categories_alone():
    codes = np.random.default_rng(0).integers(3, size=(5000, 2))
    coreset = compress(dict(zip("jk", codes.T, strict=True)), categorical=["j", "k"])
    assert_stands_for(coreset, np.eye(3)[codes].reshape(-1, 6))


def test_a_level_that_comes_late_and_any_workers(small_leaves):
    frame = sample(6000).assign(k=np.arange(6000) % 2 + 2 * (np.arange(6000) == 5000))
    coreset = compress(frame, categorical="k", workers=1)
    assert coreset == compress(frame, categorical="k", workers=2)
    assert_stands_for(coreset, pd.get_dummies(frame, columns=["k"], dtype=float))


def test_a_sketch_of_categories_whose_first_file_has_no_whole_row():
    pd.DataFrame({"j": ["p", None], "k": [None, "q"]}).to_parquet("a.parquet")
    pd.DataFrame({"j": list("ppr"), "k": list("qss")}).to_parquet("b.parquet")
    coreset = compress("*.parquet", categorical=["j", "k"], method="sketch")
    assert_stands_for(coreset, [[1, 0, 1, 0], [1, 0, 0, 1], [0, 1, 0, 1]])
