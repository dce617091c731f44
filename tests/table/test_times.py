"""The column of times, as people really have it."""

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import xarray as xr
from support import assert_stands_for, close, feed, in_window, streamed

from lmsstream import DataError, StreamingCoreset, UsageError, compress, fit, verify

FRAME = feed(600, seconds=60)[["a", "y", "t"]]
TABLE, T = FRAME[["a", "y"]], FRAME.t
WINDOW = {"time": "t", "window": "3h", "step": "1h"}
HELD = in_window(T, "3h", "1h")
SECONDS = (T - pd.Timestamp(0)) // pd.Timedelta("1s")
ZONED = T.dt.tz_localize("UTC").dt.tz_convert("Asia/Kolkata")
FORMS = {
    "zoned": ZONED,
    "text with an offset": ZONED.astype(str),
    "day first": T.dt.strftime("%d/%m/%Y %H:%M:%S"),
    "seconds": SECONDS,
    "with a fraction": SECONDS + 0.25,
    "milliseconds": SECONDS * 10**3,
    "microseconds": SECONDS * 10**6,
    "nanoseconds": SECONDS * 10**9,
}


@pytest.mark.parametrize("form", FORMS)
def test_every_form_of_the_same_instants_gives_one_window(form):
    frame = FRAME.assign(t=FORMS[form])
    frame.to_csv("t.csv", index=False)
    frame.to_parquet("t.parquet")
    frame.assign(t=frame.t.astype(str) if form == "zoned" else frame.t).to_json(
        "t.jsonl", orient="records", lines=True, double_precision=15
    )
    for source in (frame, "t.csv", "t.parquet", "t.jsonl"):
        coreset = compress(source, date_order="dmy", **WINDOW)
        assert_stands_for(coreset, TABLE, used=HELD)
        assert coreset.forgetting["start"] == "2024-03-01 07:00:00" and verify(coreset, source)


@pytest.mark.parametrize(
    "kind", [pl.from_pandas, pa.table, lambda own: own.to_records(index=False)]
)
def test_a_stream_takes_them_in_any_container(kind):
    assert_stands_for(streamed(kind(FRAME), [250], **WINDOW).result(), TABLE, used=HELD)


def test_or_as_a_column_of_an_array():
    stream = StreamingCoreset(["t", "a", "y"], **WINDOW).update(np.c_[SECONDS, TABLE])
    assert_stands_for(stream.result(), TABLE, used=HELD)


def test_a_grids_time_is_in_its_own_calendar():
    days = xr.date_range("2001-01-01", periods=600, calendar="noleap", use_cftime=True)
    xr.Dataset({name: ("time", TABLE[name]) for name in TABLE}, {"time": days}).to_netcdf("t.nc")
    coreset = compress("t.nc", time="time", window="30d")
    assert_stands_for(coreset, TABLE, used=np.arange(600) >= 570)
    assert coreset.forgetting["latest"] == "2002-08-23"


def test_days_may_be_numbers_or_the_names_of_folders():
    days = pd.Series(pd.date_range("2024-02-20", periods=20).repeat(30))
    week = {"time": "day", "window": "7d", "step": "1d"}
    TABLE.assign(day=days.dt.strftime("%Y-%m-%d")).to_parquet("lake", partition_cols=["day"])
    for source in (TABLE.assign(day=days.dt.strftime("%Y%m%d").astype(int)), "lake"):
        assert_stands_for(compress(source, **week), TABLE, used=np.arange(600) >= 390)


def test_plain_spans_are_in_the_columns_own_units():
    tenths = np.arange(-300, 300)
    coreset = compress(TABLE.assign(t=tenths / 10), time="t", window=2.4, step=0.3)
    assert_stands_for(coreset, TABLE, used=in_window(tenths, 24, 3))
    assert coreset.forgetting["start"] == 27.6


def test_a_time_may_be_derived_and_be_in_the_model_too():
    frame = TABLE.assign(day=T.dt.strftime("%Y-%m-%d"), clock=T.dt.strftime("%H:%M:%S"))
    derive = {"when": "days(day) + days(clock)"}
    model = fit(frame, formula="y ~ a + when", derive=derive, time="when", window=0.25, step=0.125)
    own = in_window(T, "6h", "3h")
    design = np.c_[np.ones(own.sum()), TABLE.a[own], (SECONDS[own] - SECONDS[0]) / 86_400]
    close(model.coefficients, np.linalg.lstsq(design, TABLE.y[own])[0][1:])
    by_day = compress(FRAME, derive={"day": "date(t)"}, time="day", window="1d", step="1d")
    assert by_day.n_rows == 600
    assert fit(FRAME, "y", **WINDOW).predict(TABLE).shape == (600,)


def test_a_few_wild_numbers_among_them_are_late_or_held_aside():
    frame = FRAME.assign(t=SECONDS.mask(T.index == 300, 0).mask(T.index == 301, 99_999_999_999))
    for coreset in (compress(frame, **WINDOW), streamed(frame, [300, 301, 302], **WINDOW).result()):
        assert (coreset.n_rows, coreset.n_late, coreset.n_ahead) == (HELD.sum(), 1, 1)


def test_a_day_and_a_time_in_two_columns_make_one():
    frame = TABLE.assign(day=T.dt.strftime("%d/%m/%Y"), clock=T.dt.strftime("%H:%M:00"))
    derive = {"t": "86400 * days(day) + 86400 * days(clock)"}
    assert_stands_for(compress(frame, derive=derive, date_order="dmy", **WINDOW), TABLE, used=HELD)


def test_an_append_keeps_the_order_of_the_dates():
    week = {"time": "t", "window": "7d", "append": True}
    for day in ("31/03/2024", "01/04/2024"):
        coreset = compress(TABLE.assign(t=day), "c.npz", **week)
    assert (coreset.n_rows, coreset.forgetting["latest"]) == (1200, "2024-04-01")


@pytest.mark.parametrize(
    ("times", "spans", "cause"),
    [
        (np.arange(600), WINDOW, "come to 599, .* own unit"),
        (T.dt.strftime("%Y%m%d%H").astype(int) + 10**8, WINDOW, "no sure time"),
        (T.dt.strftime("%Y%m%d%H%M").astype(int), WINDOW, "own unit"),
        (T.dt.strftime("%H:%M"), WINDOW, "a time without a day"),
        (T.astype(str).mask(T.index == 7, "soon"), WINDOW, "row 7, column 't': 'soon' is not"),
        (T.astype("M8[s]").mask(T.index == 7, np.datetime64("9999-12-31")), WINDOW, "placeholder"),
        (np.r_[np.inf, 1:600], {"time": "t", "window": 60}, "row 0, .* too many steps"),
        (T, {"time": "t", "window": 60}, "needs a unit"),
        (T, {"time": "tt", "window": "1h"}, "Did you mean 't'"),
    ],
)
def test_what_is_no_sure_time_is_refused_with_its_cause(times, spans, cause):
    with pytest.raises((DataError, UsageError), match=cause):
        compress(FRAME.assign(t=times), **spans)
