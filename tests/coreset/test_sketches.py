import numpy as np
import oracle
import pandas as pd
import pytest
from support import close, sample

import lmsstream
from lmsstream import compress, fit, load, merge, verify

LATE = sample(6000).assign(k=np.r_[np.arange(4000) % 5, np.arange(2000) // 14])


def test_auto_turns_to_a_sketch_in_mid_run_whatever_the_workers(small_leaves, caplog):
    LATE.to_csv("t.csv", index=False)
    first = compress("t.csv", categorical="k", workers=1)
    assert first.method == "sketch" and "the result is a sketch" in caplog.text
    assert first == compress("t.csv", categorical="k", workers=2) and verify(first, "t.csv")
    design = pd.get_dummies(LATE.drop(columns="y"), columns=["k"], dtype=float)
    close(
        list(fit(first, "y").coefficients.values())[:3],
        np.linalg.lstsq(design, LATE.y)[0][:3],
        1e-10,
    )

    def stop(rows, share):
        if rows > 5000:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        compress("t.csv", "c.npz", categorical="k", workers=1, checkpoint_every=0, progress=stop)
    assert compress("t.csv", "c.npz", categorical="k") == first and "Resuming" in caplog.text


def test_auto_turns_in_a_stream_a_merge_and_an_append():
    early, late = LATE[:4000], LATE[4000:]
    truth = fit(compress(LATE, categorical="k", method="sketch"), "y").coefficients
    compress(early, "c.npz", categorical="k")
    assert load("c.npz").method == "rows"
    for coreset in (
        lmsstream.StreamingCoreset(categorical="k").update(early).update(late).result(),
        merge([compress(late, categorical="k"), "c.npz"]),
        compress(late, "c.npz", categorical="k", append=True),
    ):
        assert coreset.method == "sketch"
        close(fit(coreset, "y").coefficients, list(truth.values()), atol=1e-11)


def test_a_sketch_of_few_rows_has_no_more(small_leaves):
    table = np.random.default_rng(0).normal(size=(12, 20))
    merged = merge([compress(rows, method="sketch") for rows in np.split(table, [1, 2, 7])])
    merged.save("c.npz")
    assert len(merged) == 12 and load("c.npz") == merged
    error, bound = oracle.distortion(table, None, merged.rows, merged.weights)
    assert error <= bound


def grouped(count, first=0):
    return sample(12 * count).assign(g=first + np.arange(12 * count) // 12)


@pytest.mark.parametrize("is_sorted", [True, False])
def test_auto_sketches_past_a_thousand_parts_and_says_so(small_leaves, caplog, is_sorted):
    frame = grouped(1001) if is_sorted else grouped(1001).sample(frac=1, random_state=0)
    frame.to_parquet("t.parquet", index=False, row_group_size=700)
    coreset = compress("t.parquet", "c.npz", by="g", workers=1)
    assert coreset.method == "sketch" and "more than 1,000 groups" in caplog.text
    assert coreset == compress("t.parquet", by="g", workers=2) == load("c.npz")
    assert verify(coreset, "t.parquet")
    for group in (0, 500, 1000):
        own = frame[frame.g == group]
        model = fit(coreset.select(group), "y").groups[str(group)]
        truth = oracle.least_squares(own[["a", "b", "c"]], own.y)
        close([model.intercept, *model.coefficients.values()], truth, 1e-11)


def test_real_rows_are_kept_up_to_the_limit_or_when_asked_for():
    assert compress(grouped(1000), by="g").method == "rows"
    assert compress(grouped(1001), by="g", method="rows").method == "rows"
    assert compress(grouped(1001), by="g", degree=4).method == "rows"
    assert compress(grouped(400), by="g", folds=3).method == "sketch"


def test_real_rows_that_were_saved_stay_real_past_the_limit():
    halves = [compress(grouped(600, first), by="g") for first in (0, 600)]
    merge(halves).save("c.npz")
    assert load("c.npz").method == "rows"
    appended = compress(grouped(1500), "c.npz", by="g", append=True)
    assert appended.method == "rows" and len(appended.groups) == 1500
    assert merge(["c.npz", compress(grouped(1001), by="g")]).method == "sketch"
    compress(grouped(5), "rows.npz", by="g", method="rows")
    assert compress(grouped(1500), "rows.npz", by="g", append=True).method == "rows"


def test_some_columns_of_a_sketch_give_their_own_rows():
    frame = sample()
    X, y, weights = compress(frame, method="sketch").complete_in(["a", "b"]).xy("b")
    close(np.polyfit(X[:, 0], y, 1, w=np.sqrt(weights)), np.polyfit(frame.a, frame.b, 1))
