import numpy as np
import pytest
import statsmodels.formula.api as smf
from hypothesis import given
from hypothesis import strategies as st
from sklearn.linear_model import Ridge
from support import ROOT, assert_holds_frame, close, golden_folds, sample

from lmsstream import NotExactError, compress, fit, fit_estimator, load, merge

pytestmark = pytest.mark.usefixtures("small_leaves")
FRAME = sample()


def test_rows_are_not_quietly_lost_to_a_column_that_the_model_does_not_use():
    frame = FRAME.assign(c=FRAME.c.mask(FRAME.a > 1))
    compress(frame, missing="drop").save("c.npz")
    coreset = load("c.npz")
    assert_holds_frame(coreset, frame)
    for attempt in (
        fit,
        lambda *a, **k: a[0].xy(*a[1:], **k),
        lambda *a, **k: fit_estimator(Ridge(), *a, **k),
    ):
        with pytest.raises(
            NotExactError, match=f"{(FRAME.a > 1).sum()} rows .*'c'.*`fit SOURCE`.*`complete_cases"
        ):
            attempt(coreset, "y", ["a"])
        attempt(coreset, "y", ["a"], complete_cases=True)
    close(fit(coreset, "y", ["c"]).coefficients, smf.ols("y ~ c", frame).fit().params[1:])


def test_gaps_that_coincide_with_the_models_own_lose_nothing():
    frame = FRAME.assign(b=FRAME.b.mask(FRAME.a > 1), c=FRAME.c.mask(FRAME.a > 2))
    assert fit(compress(frame), "y", ["b"]).n_rows == frame.b.count()


def test_past_a_thousand_patterns_a_loss_is_assumed():
    rng = np.random.default_rng(0)
    table = np.where(rng.random((6000, 14)) < 0.25, np.nan, rng.normal(size=(6000, 14)))
    coreset = compress(table)
    assert coreset.node.dropped.patterns is None and fit(coreset, "x0").n_rows == coreset.n_rows
    with pytest.raises(NotExactError, match="may have been"):
        fit(coreset, "x0", ["x1"])


def gappy(seed):
    rng = np.random.default_rng(seed)
    frame = FRAME.assign(g=rng.integers(0, 4, 3000), w=rng.integers(0, 9, 3000)).astype(float)
    return frame.mask(rng.random(frame.shape) < [0.1, 0.02, 0, 0, 0.01, 0.01])


@given(st.integers(0, 2**32))
def test_each_part_counts_its_own_dropped_rows(seed):
    frame = gappy(seed)
    compress(frame, by="g", weights="w", folds=2).save("c.npz")
    dropped = load("c.npz").node.dropped
    groups, folds = frame.g.map("{:.0f}".format).replace("nan", ""), golden_folds(3000, 2)
    assert len(dropped.keys) == len(set(dropped.keys)) and dropped.columns == ("a", "b", "g", "w")
    assert dropped.counts[:, :2].sum() == (frame.isna().any(axis=1) | (frame.w == 0)).sum()
    for key, counts in zip(dropped.keys, dropped.counts, strict=True):
        own = frame[(groups == key.group) & (folds == int(key.fold))]
        gaps = own[own.w != 0].isna()
        expected = [gaps.any(axis=1).sum(), (own.w == 0).sum(), *gaps[list("abgw")].sum()]
        assert counts.tolist() == expected


def test_a_selection_counts_its_own_groups_rows_and_those_of_no_group():
    frame = FRAME.assign(g=np.arange(3000) % 3.0)
    frame.loc[[0, 3, 6], "c"] = frame.loc[[1], "a"] = frame.loc[[2], "g"] = np.nan
    whole = compress(frame, by="g", missing="drop")
    assert [whole.select(group).n_dropped for group in (0, 1, 2, [0, 1])] == [4, 2, 1, 5]
    assert merge([whole.select(group) for group in range(3)]).n_dropped == whole.n_dropped == 5
    whole.select(1).save("c.npz")
    own = frame[frame.g == 1]
    close(fit("c.npz", "y", ["a"]).groups["1"].coefficients, smf.ols("y ~ a", own).fit().params[1:])
    with pytest.raises(NotExactError, match="gaps in 'c'"):
        fit(whole.select(0), "y", ["a"])


def test_a_selection_of_a_released_coreset_keeps_the_whole_tables_counts():
    whole = load(ROOT / "tests" / "version1" / "rows.npz")
    assert whole.select("east").n_dropped == whole.select("west").n_dropped == whole.n_dropped == 1
