"""A window is the coreset of its own rows, however they came."""

import copy
import json
import pickle

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from hypothesis import given
from hypothesis import strategies as st
from sklearn.linear_model import RidgeCV
from sklearn.model_selection import KFold
from support import (
    assert_same_table,
    assert_stands_for,
    close,
    feed,
    golden_folds,
    in_window,
    outcomes,
    rewrite,
    spoilt,
    streamed,
    with_gaps,
)

from lmsstream import (
    DataError,
    NotExactError,
    RunError,
    StreamingCoreset,
    compress,
    fit,
    fit_estimator,
    load,
    merge,
    verify,
)
from lmsstream.table import limits

FRAME = feed()
NUMBERS = ["a", "b", "c", "y"]
TABLE = FRAME[NUMBERS]
TIMED = FRAME[[*NUMBERS, "t"]]
BY_ROWS, BY_TIME = {"window": 1000, "step": 250}, {"time": "t", "window": "3h", "step": "30m"}
LAST_HOURS = in_window(FRAME.t, "3h", "30min")
BOTH = pytest.mark.parametrize(
    ("options", "held"), [(BY_ROWS, np.arange(3000) >= 2000), (BY_TIME, LAST_HOURS)]
)
cuts = st.lists(st.integers(0, 3000), max_size=8)


@given(cuts, st.integers(1, 3000), st.integers(1, 400), st.integers(1, 9), st.booleans())
def test_a_window_of_rows_holds_its_last_steps(cuts, count, step, steps, ask):
    table = TABLE[:count]
    cuts = [min(own, count) for own in cuts]
    coreset = streamed(table, cuts, ask, window=step * steps, step=step).result()
    assert_stands_for(coreset, table, used=in_window(range(count), step * steps, step))
    assert coreset.node.n_read == count


@given(cuts, st.sampled_from([0, 100, 5000, 10**6]), st.booleans())
def test_rows_may_come_in_any_order(cuts, disorder, ask):
    moved = np.arange(3000) + np.random.default_rng(disorder).uniform(0, disorder, 3000)
    frame = TIMED.iloc[np.argsort(moved)]
    coreset = streamed(frame, cuts, ask and disorder < 1000, **BY_TIME).result()
    assert_stands_for(coreset, frame[NUMBERS], used=in_window(frame.t, "3h", "30min"))


@pytest.mark.parametrize("method", ["rows", "sketch"])
@pytest.mark.parametrize("ask", [False, True])
def test_a_spike_leaves_no_trace(method, ask):
    table = TABLE.copy()
    table.loc[1999, ["a", "y"]] = 1e12
    coreset = streamed(table, range(0, 3000, 333), ask, method=method, **BY_ROWS).result()
    assert_same_table(fit(coreset, "y"), smf.ols("y ~ a + b + c", table[2000:]).fit())
    assert coreset.node.extents["a"].high == table.a[2000:].max()


@BOTH
@pytest.mark.parametrize("suffix", ["csv", "parquet"])
def test_a_file_gives_the_same_bits_for_any_workers(small_leaves, options, held, suffix):
    getattr(TIMED, f"to_{suffix}")(f"t.{suffix}", index=False)
    coreset = compress(f"t.{suffix}", "c.npz", workers=1, **options)
    assert_stands_for(
        coreset, pd.read_csv("t.csv")[NUMBERS] if suffix == "csv" else TABLE, used=held
    )
    assert coreset == compress(f"t.{suffix}", workers=2, **options) == load("c.npz")
    assert verify("c.npz", f"t.{suffix}").n_rows == held.sum()


@BOTH
def test_verify_fails_on_another_row_in_the_window_or_more_rows(options, held):
    coreset = compress(TIMED, **options)
    assert verify(coreset, TIMED) and verify(coreset, TIMED.assign(y=TIMED.y.where(held, 0)))
    assert not verify(coreset, TIMED.assign(y=TIMED.y.mask(TIMED.index == 2500, 0)))
    assert "3,001 rows" in verify(coreset, feed(3001)[TIMED.columns]).problems[0]


@BOTH
@pytest.mark.parametrize("method", ["rows", "sketch"])
def test_a_level_and_a_group_leave_with_their_last_rows(small_leaves, options, held, method):
    frame = FRAME.assign(g=FRAME.g % 2)
    frame.loc[~held & (frame.k == "q"), ["k", "g"]] = "first", 7
    roles = {"columns": ["a", "k", "y"], "categorical": "k", "by": "g", "method": method}
    for coreset in (
        compress(frame, **roles, **options),
        streamed(frame, [1500], True, **roles, **options).result(),
    ):
        assert coreset.columns == ("a", "k=p", "k=q", "k=r", "y") and coreset.groups == ("0", "1")
        for name, own in frame[held].groupby("g"):
            truth = smf.ols("y ~ k + a", own).fit()
            assert_same_table(fit(coreset, "y", ["k", "a"]).groups[str(name)], truth)
        assert verify(coreset, frame) and verify(coreset.select(1), frame)


def test_levels_that_come_and_go_count_towards_no_limit(monkeypatch):
    monkeypatch.setattr(limits, "MAX_LEVELS", 30)
    frame = TABLE.assign(k=np.arange(3000) // 20)
    options = {"categorical": "k", "window": 200, "step": 100}
    stream = streamed(frame, range(0, 3000, 70), **options)
    assert stream.result().node.levels == {"k": tuple(map(str, range(140, 150)))}
    assert compress(frame, **options).columns == stream.result().columns
    with pytest.raises(DataError, match="more than 30 levels"):
        stream.update(frame[:50].assign(k=np.arange(50)))
    assert stream.n_read == 3000 and stream.result().n_rows == 200


@BOTH
def test_gaps_weights_folds_and_a_filter_are_the_windows_own(small_leaves, options, held):
    frame = with_gaps(FRAME, {"b": 0.2, "w": 0.02})
    frame.loc[:1500, "c"] = np.nan
    frame.to_parquet("t.parquet", row_group_size=500)
    roles = {"columns": NUMBERS, "weights": "w", "where": "n > 1", "folds": 3}
    compress("t.parquet", "c.npz", **roles, **options)
    coreset, own = load("c.npz"), frame[held & (frame.n > 1)]
    assert coreset.n_dropped == len(own) - len(own.dropna()) and verify(coreset, "t.parquet")
    assert coreset.n_filtered == (frame.n[held | ("time" in options)] == 1).sum()
    assert (coreset.fold == golden_folds(3000, 3)[coreset.index]).all()
    own = own.dropna(subset="w")
    assert_same_table(fit(coreset, "y", ["a", "c"]), smf.wls("y ~ a + c", own, weights=own.w).fit())


def test_rows_that_a_filter_rules_out_unread_still_move_a_window_of_rows():
    frame = TABLE.assign(part=np.arange(3000) // 500)
    frame.to_parquet("t.parquet", row_group_size=500)
    coreset = compress("t.parquet", columns=NUMBERS, where="part != 5", **BY_ROWS)
    assert_stands_for(coreset, TABLE, used=frame.part == 4)
    assert coreset.n_filtered == 500 and verify(coreset, "t.parquet")


def test_a_row_without_its_time_is_dropped_and_counted():
    frame = TIMED.assign(t=TIMED.t.mask(TIMED.index % 100 == 1))
    coreset = streamed(frame, [1, 2, 900], **BY_TIME).result()
    assert_stands_for(coreset, TABLE, used=LAST_HOURS & frame.t.notna())
    assert coreset.n_dropped == 30 and verify(coreset, frame)
    with pytest.raises(DataError, match="row 1, column 't': the value is missing"):
        compress(frame, missing="error", **BY_TIME)


def test_a_bad_row_is_refused_although_it_would_be_forgotten():
    table = TABLE.to_numpy().copy()
    table[5, 1] = np.inf
    with pytest.raises(DataError, match="row 5"):
        compress(table, **BY_ROWS)
    stream = streamed(TABLE.to_numpy(), **BY_ROWS)
    with pytest.raises(DataError, match="Row 5 of the chunk"):
        stream.update(table)
    assert_stands_for(stream.result(), TABLE, used=np.arange(3000) >= 2000)


def test_a_gap_mark_is_refused_until_it_has_left():
    table = TABLE.assign(b=TABLE.b.mask(TABLE.index == 100, -9999))
    stream = streamed(table[:1000], **BY_ROWS)
    with pytest.raises(DataError, match="-9999"):
        stream.result()
    assert stream.update(table[1000:]).result().n_rows == 1000


def test_a_window_without_a_row_says_why_and_fills_again():
    stream = streamed(TABLE[:1000], **BY_ROWS).update(TABLE[:1000] * np.nan)
    with pytest.raises(DataError, match="1,000 of 1,000 recent ones have missing"):
        stream.result()
    assert stream.update(TABLE[:250]).result().n_rows == 250


@BOTH
@pytest.mark.parametrize("twin", [copy.deepcopy, lambda own: pickle.loads(pickle.dumps(own))])
def test_a_copy_of_a_stream_carries_on(options, held, twin):
    stream = streamed(TIMED[:2300], [1000], True, **options).update(TIMED[2300:2400])
    other = twin(stream).update(TIMED[2400:]).result()
    assert other == stream.update(TIMED[2400:]).result() == twin(other)
    assert_stands_for(other, TABLE, used=held)


@BOTH
@pytest.mark.parametrize("cut", [1, 2100, 2999])
def test_an_append_goes_on_within_a_step(options, held, cut):
    TIMED[:cut].to_parquet("1.parquet")
    TIMED[cut:].iloc[:, ::-1].to_parquet("2.parquet")
    compress("1.parquet", "c.npz", **options)
    compress("2.parquet", "c.npz", append=True, **options)
    assert_stands_for(load("c.npz"), TABLE, used=held)
    assert verify("c.npz", ["1.parquet", "2.parquet"])
    compress(TIMED[-1:], "c.npz", append=True, **options)
    again = fit("c.npz", "y")
    frame = pd.concat([TIMED, TIMED[-1:]])
    rows = np.r_[held, True] if "time" in options else in_window(range(3001), 1000, 250)
    assert_same_table(again, smf.ols("y ~ a + b + c", frame[rows]).fit())


def test_a_run_that_is_stopped_resumes_to_the_same_bits(small_leaves, caplog):
    def stop(rows, share):
        raise KeyboardInterrupt

    frame = with_gaps(TIMED.sample(frac=1, random_state=0), {"b": 0.1})
    frame.to_parquet("t.parquet", row_group_size=700)
    with pytest.raises(KeyboardInterrupt):
        compress("t.parquet", "c.npz", workers=1, progress=stop, **BY_TIME)
    resumed, unbroken = (compress("t.parquet", out, **BY_TIME) for out in ("c.npz", None))
    assert "Resuming" in caplog.text and resumed == unbroken
    assert resumed.forgetting == unbroken.forgetting and resumed.n_late > 1000


@pytest.mark.parametrize("order", [1, -1])
def test_time_aligns_what_is_merged(order):
    frame = with_gaps(TIMED, {"b": 0.1})
    behind, ahead = frame[:2400:2], frame.drop(frame.index[:2400:2]).iloc[:, ::-1]
    each = [compress(own, f"{k}.npz", **BY_TIME) for k, own in enumerate([behind, ahead])]
    merge(["0.npz", each[1]][::order]).save("both.npz")
    merged = merge(["both.npz"])
    assert_same_table(fit(merged, "y", ["a"]), smf.ols("y ~ a", frame[LAST_HOURS]).fit())
    assert merged.n_late == 0 and verify(merged, [behind, ahead][::order])


def test_what_time_does_not_align_is_not_merged():
    by_rows = [compress(own, **BY_ROWS) for own in (TABLE[:900], TABLE[900:])]
    with pytest.raises(NotExactError, match="its own count of rows"):
        merge(by_rows)
    first = compress(FRAME, columns=NUMBERS, by="g", **BY_TIME)
    for change in ({"step": "1h"}, {"window": "6h"}, {"half_life": "1h"}):
        with pytest.raises(DataError, match=next(iter(change))):
            merge([first, compress(FRAME, columns=NUMBERS, by="g", **BY_TIME | change)])
    with pytest.raises(DataError, match="no `time`"):
        merge([first, compress(FRAME, columns=NUMBERS, by="g")])
    first.select(3).save("some.npz")
    assert fit("some.npz", "y").n_rows == (FRAME.g[LAST_HOURS] == 3).sum()
    with pytest.raises(NotExactError, match="only some groups"):
        merge(["some.npz", first])
    same = compress(FRAME, columns=NUMBERS, by="g", time="t", window="180min", step="0.5h")
    assert merge([first, same]).n_rows == 2 * first.n_rows


@BOTH
def test_the_fits_that_read_the_rows_again_take_the_windows(small_leaves, options, held):
    frame = FRAME.assign(up=(FRAME.y > 4).astype(int).where(held, 7))
    frame[:1700].to_parquet("1.parquet")
    frame[1700:].to_parquet("2.parquet")
    files, own = ["1.parquet", "2.parquet"], frame[held]
    for name in files:
        compress(name, "c.npz", append=True, columns=["a", "y", "up"], **options)
    linear = smf.ols("y ~ a", own)
    for source, more in (("c.npz", {"data": files}), (files, options)):
        robust = fit(source, formula="y ~ a", robust=True, **more)
        close(robust.std_errors["a"], linear.fit(cov_type="HC1").bse["a"])
        clustered = fit(source, formula="y ~ a", cluster_by="g", **more)
        close(clustered.std_errors["a"], linear.fit("pinv", "cluster", {"groups": own.g}).bse["a"])
        logistic = fit(source, formula="up ~ a", model="logistic", **more)
        close(logistic.coefficients["a"], smf.logit("up ~ a", own).fit(disp=0).params["a"])


def test_folds_in_blocks_are_refused():
    with pytest.raises(ValueError, match="the forgotten ones too"):
        compress(TABLE, folds=3, fold_rule="blocks", **BY_ROWS)


def test_a_mark_that_is_rare_in_the_window_is_named_with_the_others():
    table = TABLE.assign(c=-200.0)
    table.loc[2500:2505, "a"] = table.loc[2600, "b"] = -200
    with pytest.raises(DataError, match=r"\['a=-200', 'b=-200', 'c=-200'\]"):
        compress(table, **BY_ROWS)


def test_effects_are_not_absorbed_in_a_window():
    for absorbing in ({"absorb": "g"}, {"formula": "y ~ a | g"}):
        with pytest.raises(NotExactError, match="cannot go with `absorb`"):
            compress(FRAME, **absorbing, **BY_ROWS)


def test_a_stream_keeps_no_more_as_it_goes_on():
    stream, sizes = StreamingCoreset(categorical="k", by="g", **BY_TIME), []
    for turn in range(12):
        later = TIMED.t.mask(TIMED.index < 100) + turn * pd.Timedelta("9h")
        groups = 1000 + 100 * turn + np.minimum(TIMED.index, 100)
        stream.update(TIMED.assign(t=later, k=f"level {turn:02}", g=groups)).result()
        sizes.append(len(pickle.dumps(stream)))
    assert max(sizes[3:]) < 1.05 * sizes[2]


def test_the_steps_count_towards_the_memory():
    frame = pd.DataFrame(np.random.default_rng(0).normal(size=(60_000, 2))).assign(
        g=np.arange(60_000) % 300
    )
    assert compress(frame, by="g", memory="500MB").n_rows == 60_000
    with pytest.raises(RunError, match="or steps"):
        compress(frame, by="g", memory="500MB", window=60_000, step=300)


def test_damaged_steps_are_refused_or_harmless():
    def used(meta):
        coreset.save("c.npz")
        rewrite("c.npz", meta=meta)
        fit(merge(["c.npz", later]), "y")

    options = {"time": "t", "window": "2h", "step": "1h", "columns": ["y"]}
    coreset, later = compress(TIMED[:400], "c.npz", **options), compress(TIMED[400:409], **options)
    stored = json.loads(str(np.load("c.npz")["meta"]))
    keys = ("timeline", "stretch", "forgetting")
    changes = [{key: own} for key in keys for own in spoilt(stored[key])]
    found = list(outcomes(lambda own=own: used(own) for own in changes))
    assert found.count("refused") > len(found) / 2


def test_no_splitter_of_the_rows_that_are_left_is_taken_for_the_stored_folds():
    coreset = compress(TABLE, folds=3, fold_rule="blocks", where="a > 0")
    with pytest.raises(NotExactError, match="not the coreset's 3 stored folds"):
        fit_estimator(RidgeCV(cv=KFold(3)), coreset, "y")
