"""Rows that come late, and times that are wild."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import assert_stands_for, fading, feed, in_window, streamed

from lmsstream import compress, fit, load, verify

FRAME = feed()[["a", "y", "t"]]
TABLE = FRAME[["a", "y"]]
WINDOW = {"time": "t", "window": "1h", "step": "10m"}
LAST_HOUR = in_window(FRAME.t, "1h", "10min")
YEAR = pd.Timedelta("365D")
cuts = st.lists(st.integers(0, 3000), max_size=6)


def moved(rows, by, frame=FRAME):
    return frame.assign(t=frame.t.mask(frame.index.isin(rows), frame.t + by))


def too_late(times):
    steps = (times - pd.Timestamp(0)) // pd.Timedelta("10min")
    return int((steps <= steps.cummax() - 6).sum())


@given(cuts, st.integers(0, 99), st.booleans())
def test_the_rows_that_are_too_late_when_they_come_are_counted(cuts, seed, ask):
    rng = np.random.default_rng(seed)
    delays = rng.exponential(3000, 3000) * (rng.random(3000) < 0.1) * (FRAME.index > 5)
    frame = FRAME.assign(t=FRAME.t - pd.to_timedelta(delays.round(), "s"))
    coreset = streamed(frame, cuts, ask, **WINDOW).result()
    assert coreset.n_late == too_late(frame.t) > 50
    assert_stands_for(coreset, TABLE, used=in_window(frame.t, "1h", "10min"))


@pytest.mark.parametrize("workers", [1, 2])
def test_a_pass_and_its_appends_count_them_too(small_leaves, workers, caplog):
    frame = moved(range(50, 3000, 100), -pd.Timedelta("2h"))
    assert compress(frame, workers=workers, **WINDOW).n_late == 30
    assert "when they came: 30 rows" in caplog.text
    for rows in (frame[:1450], frame[1450:1451], frame[1451:], FRAME[:2000]):
        compress(rows, "c.npz", append=True, workers=workers, **WINDOW)
    assert load("c.npz").n_late == 2030
    assert "when they came: 2,030 rows" in fit("c.npz", "y").summary()


@given(cuts, st.sampled_from([0, 1, 1500, 2998, 2999]), st.booleans(), st.booleans())
def test_one_wild_time_is_held_aside(cuts, row, ask, fades):
    frame, others = moved([row], 70 * YEAR), FRAME.index != row
    options = {"time": "t", "half_life": "1h"} if fades else WINDOW
    coreset = streamed(frame, [*cuts, row, row + 1, min(row + 2, 3000)], ask, **options).result()
    weights = fading(FRAME.t.where(others), "1h") if fades else None
    assert_stands_for(coreset, TABLE, weights, others & (LAST_HOUR | fades))
    assert (coreset.n_ahead, coreset.n_late) == (1, 0) and verify(coreset, frame)


def test_it_is_told_of_once_and_survives_a_restart(caplog):
    frame = moved([2000], YEAR)
    streamed(frame, [1000, 2500, 2800], True, **WINDOW)
    assert caplog.text.count("Held aside") == 1
    for rows in (frame[:2001], frame[2001:]):
        compress(rows, "c.npz", append=True, **WINDOW)
    assert_stands_for(load("c.npz"), TABLE, used=LAST_HOUR)
    assert "Held aside, as far ahead of the others: 1 row" in fit("c.npz", "y").summary()


@pytest.mark.parametrize("rows", [range(0, 3000, 111), range(2000, 2030)], ids=["apart", "burst"])
def test_so_is_one_wild_time_in_many_rows(small_leaves, rows):
    frame = FRAME.assign(t=FRAME.t.mask(FRAME.index.isin(rows), pd.Timestamp("2099-01-01")))
    for coreset in (
        compress(frame, **WINDOW),
        streamed(frame, range(0, 3000, 97), **WINDOW).result(),
    ):
        assert_stands_for(coreset, TABLE, used=LAST_HOUR & ~FRAME.index.isin(rows))
        assert (coreset.n_ahead, coreset.n_late) == (len(rows), 0)


def test_a_wild_time_in_the_past_is_only_late():
    coreset = compress(moved([0, 2900], -50 * YEAR), **WINDOW)
    assert_stands_for(coreset, TABLE, used=LAST_HOUR & (FRAME.index != 2900))
    assert (coreset.n_ahead, coreset.n_late) == (0, 1)


def test_a_row_that_is_held_aside_counts_when_its_time_comes():
    frame = moved([100], FRAME.t[2900] - FRAME.t[100])
    for ask in (False, True):
        coreset = streamed(frame, [500], ask, **WINDOW).result()
        assert_stands_for(coreset, TABLE, used=LAST_HOUR | (FRAME.index == 100))
        assert (coreset.n_ahead, coreset.n_late) == (0, 0)


@pytest.mark.parametrize("count", [2, 20, 500])
def test_a_feed_that_resumes_after_a_break_is_followed(count, caplog):
    frame = moved(range(3000 - count, 3000), YEAR)
    coreset = streamed(frame, [2999], **WINDOW).result()
    assert_stands_for(coreset, TABLE, used=in_window(frame.t, "1h", "10min"))
    assert coreset.n_ahead == 0 and ("has leapt ahead" in caplog.text) == (count < 30)


def test_so_is_a_table_with_its_newest_rows_first():
    frame = moved(range(2950, 3000), YEAR)[::-1]
    assert_stands_for(compress(frame, **WINDOW), frame[["a", "y"]], used=frame.index >= 2950)


def test_a_row_that_takes_most_of_the_window_with_it_is_told_of(caplog):
    frame = moved([2999], pd.Timedelta("40min"))
    assert_stands_for(compress(frame, **WINDOW), TABLE, used=in_window(frame.t, "1h", "10min"))
    assert "has leapt ahead on only 1 row" in caplog.text


@pytest.mark.parametrize(("seconds", "window"), [(600, "10min"), (600, "1h"), (10**4, "1h")])
def test_a_sparse_feed_is_followed_row_by_row(seconds, window):
    frame = feed(150, seconds=seconds)[["a", "y", "t"]]
    coreset = streamed(frame, [70, 149], time="t", window=window, step="10m").result()
    assert_stands_for(coreset, frame[["a", "y"]], used=in_window(frame.t, window, "10min"))
    assert len(coreset.timeline.steps) <= 106


@pytest.mark.parametrize("days_apart", [0, 9])
@pytest.mark.parametrize("fades", [False, True])
def test_wild_times_that_keep_coming_never_add_up(small_leaves, days_apart, fades):
    is_wild = FRAME.index % 7 == 3
    wild = pd.Timestamp("2100-01-01") + pd.to_timedelta(FRAME.index // 7 * days_apart, "D")
    frame = FRAME.assign(t=FRAME.t.mask(is_wild, wild))
    options = {"time": "t", "half_life": "1h"} if fades else WINDOW
    weights = fading(FRAME.t.mask(is_wild), "1h") if fades else None
    for coreset in (
        compress(frame, **options),
        streamed(frame, [50, 1700], True, **options).result(),
    ):
        assert_stands_for(coreset, TABLE, weights, ~is_wild & (LAST_HOUR | fades))
        assert (coreset.n_ahead, coreset.n_late) == (is_wild.sum(), 0)
        assert len(coreset.timeline.steps) < 320


def test_a_slip_of_twelve_hours_does_not_outweigh_a_half_life_of_one():
    frame, others = moved([2990], pd.Timedelta("12h")), FRAME.index != 2990
    coreset = compress(frame, time="t", half_life="1h")
    assert_stands_for(coreset, TABLE, fading(FRAME.t, "1h"), others)


def test_a_feed_that_turns_sparse_is_still_followed():
    ages = np.r_[np.zeros(2000), np.arange(2, 1002) // 3 + 1]
    frame = FRAME.assign(t=FRAME.t + pd.to_timedelta(ages, "D"))
    coreset = streamed(frame, range(0, 3000, 250), True, **WINDOW).result()
    assert_stands_for(coreset, TABLE, used=in_window(frame.t, "1h", "10min"))
    assert len(coreset.timeline.steps) < 110


@pytest.mark.parametrize(
    "order", [slice(None, None, -1), np.random.default_rng(0).permutation(3000)]
)
def test_so_is_a_sparse_table_in_any_order(small_leaves, order):
    frame = FRAME.assign(t=FRAME.t + pd.to_timedelta(FRAME.index // 5, "D")).iloc[order]
    coreset = compress(frame, **WINDOW)
    assert_stands_for(coreset, frame[["a", "y"]], used=frame.index >= 2995)


@pytest.mark.parametrize("hours", [2.2, 3.8])
def test_a_wild_time_does_not_take_most_of_a_window_of_many_steps(hours):
    coreset = compress(moved([2990], pd.Timedelta(hours=hours)), time="t", window="4h")
    used = in_window(FRAME.t, "4h", "10min") & (FRAME.index != 2990)
    assert_stands_for(coreset, TABLE, used=used)
