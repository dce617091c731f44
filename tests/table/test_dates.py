"""Dates from every kind of source, against pandas and cftime."""

import datetime
import io
import zoneinfo

import cftime
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import xarray as xr
from support import close, run, shared

from lmsstream import DataError, StreamingCoreset, compress, fit, load, verify

PARTS = ["year", "month", "day", "hour", "weekday"]
SECONDS = np.random.default_rng(0).integers(-3 * 10**7, 2 * 10**9, 20)
TIMES = pd.Series(pd.to_datetime(SECONDS, unit="s")).mask(np.arange(20) == 3)


def parts_of(source, names=(*PARTS, "days"), **options):
    """So few rows are all kept, and so they show every value."""
    derive = {f"its {name}": f"{name}(t)" for name in names}
    coreset = compress(source, derive=derive, columns=list(derive), **options)
    return pd.DataFrame(coreset.rows, coreset.index, list(names)).sort_index()


def assert_parts(found, times):
    times = times.dropna()
    expected = {name: getattr(times.dt, name.replace("weekday", "day_of_week")) for name in PARTS}
    expected["days"] = (times - pd.Timestamp(0, tz=times.dt.tz)) / pd.Timedelta(days=1)
    assert list(found.index) == list(times.index)
    close(found, pd.DataFrame(expected)[found.columns], rtol=1e-15, atol=1e-12)


def as_csv(texts, path="t.csv"):
    pd.DataFrame({"t": texts, "x": np.arange(len(texts))}).to_csv(path, index=False)
    return path


@pytest.mark.parametrize(
    "form",
    [
        "%Y-%m-%d %H:%M:%S",
        "%Y-%m-%dT%H:%M:%S.%fZ",
        "%Y/%m/%d %H:%M",
        "%Y%m%dT%H%M%S",
        "%Y%m%d",
        "%Y-%m",
        "%d/%m/%Y",
        "%d.%m.%Y %H.%M.%S",
        "%m/%d/%Y %I:%M:%S %p",
        "%-m/%-d/%y %-H:%M",
        "%d-%b-%y",
        "%d%b%Y:%H:%M:%S",
        "%B %-d, %Y",
        "%a, %d %b %Y %H:%M:%S GMT",
        " %Y-%m-%d ",
    ],
)
def test_dates_in_text(form):
    texts = TIMES.map(lambda time: time.strftime(form), na_action="ignore")
    truth = pd.to_datetime(texts, format=form.replace("%-", "%"))
    assert_parts(parts_of(as_csv(texts)), truth)
    assert_parts(parts_of(pd.DataFrame({"t": texts.astype("category")})), truth)


@pytest.mark.parametrize("unit", ["s", "ms", "us", "ns"])
@pytest.mark.parametrize("zone", [None, "America/New_York", "Asia/Kolkata"])
def test_typed_dates_keep_their_own_clock_in_every_format(unit, zone):
    times = TIMES.dt.as_unit(unit)
    times = times.dt.tz_localize("UTC").dt.tz_convert(zone) if zone else times
    frame = pd.DataFrame({"t": times, "x": 1.0})
    frame.to_parquet("t.parquet")
    frame.set_index("t").to_parquet("indexed.parquet")
    frame.to_hdf("t.h5", key="frame")
    frame.to_hdf("table.h5", key="frame", format="table")
    sources = [frame, pl.from_pandas(frame), pa.table(frame), "t.parquet", "indexed.parquet"]
    for source in (*sources, as_csv(times)):
        assert_parts(parts_of(source), times)
    for source in ("t.h5", "table.h5"):
        if zone:
            with pytest.raises(DataError, match="stored a time zone"):
                parts_of(source)
        else:
            assert_parts(parts_of(source), times)


def test_days_without_times_and_times_without_days():
    days = TIMES.dt.floor("D")
    for column in (days.to_numpy("M8[D]"), pa.array(days).cast(pa.date32()), days.dt.date):
        assert_parts(parts_of({"t": column}), days)
    clock = TIMES.dropna().reset_index(drop=True)
    forms = [clock.dt.strftime(form) for form in ("%H:%M:%S", "%H.%M.%S", "%I:%M:%S %p")]
    for column in (*forms, pa.array(clock.dt.time), (clock - clock.dt.floor("D")).to_numpy()):
        found = parts_of({"t": column, "x": np.arange(19)}, ["hour", "days"], method="rows")
        close(found.hour, clock.dt.hour[found.index])
        close(found.days, ((clock - clock.dt.floor("D")) / pd.Timedelta(days=1))[found.index])
        late = compress({"t": column, "x": np.arange(19)}, where="t >= '9:30'")
        assert late.n_rows == (clock.dt.time >= datetime.time(9, 30)).sum()
        with pytest.raises(DataError, match="needs a day"):
            parts_of({"t": column}, ["month"])


@pytest.mark.parametrize(
    ("where", "expected"),
    [
        ("t >= '2020-03-08'", [1, 2, 3]),
        ("t > '2020'", [0, 1, 2, 3]),
        ("t < '2020-03-08 03:00'", [0, 1]),
        ("t <= '2020-03-08T07:00Z'", [0, 1, 2]),
        ("date(t) == '2020-03-08'", [1, 2]),
        ("date(t) not in ['2020-03-07', '2020-03-08']", [3]),
        ("'03:00' <= t < '23:00'", [2, 3]),
        ("t == utc", [0, 1, 2, 3]),
        ("days(t) - days(utc) == 0", [0, 1, 2, 3]),
        ("isna(t)", [4]),
    ],
)
def test_a_date_compares_with_iso_text(where, expected):
    texts = ["2020-03-07 23:30", "2020-03-08 01:00", "2020-03-08 03:00", "2020-07-01 12:00", None]
    times = pd.Series(pd.to_datetime(texts)).dt.tz_localize("America/New_York")
    frame = pd.DataFrame({"t": times, "utc": times.dt.tz_convert("UTC"), "x": np.arange(5.0)})
    frame.assign(square=frame.x**2).to_csv("t.csv", index=False)
    for source in (frame.assign(square=frame.x**2), "t.csv"):
        assert sorted(compress(source, where=where).index) == expected


@pytest.mark.parametrize("calendar", ["standard", "noleap", "360_day", "julian"])
@pytest.mark.parametrize("units", ["days since 0001-01-01", "hours since 1999-12-30 18:00 -06:00"])
def test_cf_times_follow_their_calendar(calendar, units):
    hours = np.arange(20) * 337 + (730_000 * 24 if units.startswith("days") else 0)
    values = hours / 24 if units.startswith("days") else hours
    attributes = {"units": units, "calendar": calendar}
    xr.Dataset({"x": ("t", np.arange(20.0))}, {"t": ("t", values, attributes)}).to_netcdf("t.nc")
    dates = cftime.num2date(hours, units.replace("days", "hours"), calendar)
    days = cftime.date2num(dates, "days since 1970-01-01", calendar)
    expected = [[own.year, own.month, own.day, own.hour, own.dayofwk] for own in dates]
    close(parts_of("t.nc"), np.column_stack([expected, days]), rtol=1e-14)
    assert compress("t.nc", where=f"t > '{dates[6]}'").n_rows == 13
    by_day = compress("t.nc", derive="d=date(t)", by="d")
    assert by_day.groups == tuple(str(own)[:10] for own in dates)


def ambiguous(form, days=12, each=1):
    times = pd.Series(pd.date_range("2021-03-01", periods=days).repeat(each))
    return times, times.dt.strftime(form)


@pytest.mark.parametrize(("form", "order"), [("%d/%m/%Y", "dmy"), ("%m/%d/%Y", "mdy")])
def test_the_order_of_day_and_month_is_settled_by_the_values_or_by_the_flag(form, order):
    times, texts = ambiguous(form)
    done = run("fit", as_csv(texts), "--formula", "x ~ day(t)", status=1)
    assert "line 2" in done.stderr and "--date-order dmy or --date-order mdy" in done.stderr
    assert_parts(parts_of("t.csv", date_order=order), times)
    times, texts = ambiguous(form, days=13, each=4000)  # long after the sample
    frame = pd.DataFrame({"t": texts, "x": times.dt.day})
    frame.to_csv("long.csv", index=False)
    frame.to_csv("long.csv.gz", index=False)
    frame.to_parquet("long.parquet", row_group_size=5000)
    frame[:9000].to_csv("first.csv", index=False)
    frame[9000:].to_csv("second.csv", index=False)
    sources = ["long.csv", "long.csv.gz", "long.parquet", ["first.csv", "second.csv"]]
    for source in (*sources, frame, iter([frame])):
        assert compress(source, where="day(t) == x").n_rows == 52_000
    assert StreamingCoreset(where="day(t) == x").update(frame).result().n_rows == 52_000


def test_the_order_goes_with_the_coreset_and_the_model():
    as_csv(ambiguous("%d/%m/%Y", days=20)[1])
    model = fit(compress("t.csv", "c.npz", formula="x ~ day(t)"))
    close(model.predict(as_csv(["04/05/2021", "05/04/2021"], "new.csv")), [3, 4])
    close(model.predict(as_csv(["04/05/2021", "05/14/2021"], "other.csv")), [4, 13])
    close(model.predict("new.csv", date_order="mdy"), [4, 3])
    compress("new.csv", "c.npz", formula="x ~ day(t)", append=True)
    assert verify(load("c.npz"), ["t.csv", "new.csv"])


@pytest.mark.parametrize(
    ("texts", "options", "cause"),
    [
        (["13/01/2020", "01/13/2020"], {}, "day first and dates with the month first"),
        (["01/02/2020", "01/13/2020"], {"date_order": "dmy"}, "line 3.*in the order dmy"),
        (["13/01/20", "14/01/20"], {}, "more than one day"),
        (["2020-01-01", "2020-02-30"], {}, "line 3.*'2020-02-30' is not a date"),
        (["2020-01-01", "soon"], {}, "line 3.*`na_values`"),
        (["2020-01-01", "2020-01-01 25:00"], {}, "line 3"),
        (["2020-01-01", "2020-01-01 10:00 EST"], {}, "line 3"),
        ([1_600_000_000, 1_600_000_001], {}, "line 2.*not a date"),
        ([2020, 2021], {}, "line 2.*not a date"),
        ([12, 13], {}, "line 2.*not a date"),
        (["01.2020", "02.2020"], {}, "line 2.*not a date"),
        (["2020.01", "2020.10"], {}, "line 2.*not a date"),
        (["10-03", "10-04"], {}, "line 2.*not a date"),
    ],
)
def test_what_is_no_date_is_refused_with_its_line(texts, options, cause):
    with pytest.raises(DataError, match=cause):
        parts_of(as_csv(texts), ["hour"], **options)


@pytest.mark.parametrize("form", ["%Y-%m-%d", "%d/%m/%Y", "%Y%m%d", "%Y%m%d.0", None])
def test_a_date_may_mark_gaps(form):
    times = pd.Series(pd.to_datetime(["2020-03-14", "1900-01-01", "2021-05-20", "1900-01-01"]))
    source = as_csv(times.dt.strftime(form)) if form else pd.DataFrame({"t": times})
    for token in ("1900-01-01", "01/01/1900", 19000101):
        assert_parts(parts_of(source, na_values={"t": token}), times[::2])


@pytest.mark.parametrize("mark", ["9999-12-31", "9999-12-31 23:59:59.999999", "0001-01-01"])
def test_a_placeholder_stops_the_run_until_it_is_settled(mark):
    texts = ["2020-03-14", mark, "2021-05-20"]
    for source in (as_csv(texts), {"t": np.array(texts, "M8[us]"), "x": np.arange(3)}):
        with pytest.raises(DataError, match=f"`na_values='t={mark}'`.*`keep_values='t={mark}'`"):
            parts_of(source)
        assert list(parts_of(source, na_values={"t": mark}).year) == [2020, 2021]
        assert list(parts_of(source, where="x != 1").year) == [2020, 2021]
        assert list(parts_of(source, keep_values={"t": mark}).year) == [2020, int(mark[:4]), 2021]


def test_summer_time_goes_on_after_2037_and_a_day_may_end_at_24():
    zone = zoneinfo.ZoneInfo("America/New_York")  # pandas 2 would take pytz, whose rules end there
    times = pd.Series(pd.date_range("2036-01-01", periods=20, freq="1111D", tz=zone))
    assert_parts(parts_of(pd.DataFrame({"t": times})), times)
    close(parts_of(as_csv(["1970-01-01 24:00", "24:00:00"]), ["days", "hour"]), [[1, 0], [1, 24]])


def test_a_period_is_matched_as_text():
    for labels in (["2009-10", "2012-13", "2013-14"], ["2020Q1", "2020Q2", "2020Q3"]):
        assert list(compress(as_csv(labels), where=f"t == '{labels[0]}'").index) == [0]
        assert compress("t.csv", where=f"t not in {labels[1:2]}").n_rows == 2
    months = pd.DataFrame({"t": pd.date_range("2020-01-01", periods=3, freq="MS"), "x": [0, 1, 2]})
    for source in (months, as_csv(months.t)):
        assert sorted(compress(source, where="'2020-02' != t").index) == [0, 2]


def test_a_pipe_is_judged_on_its_first_rows():
    text = io.StringIO()
    as_csv(ambiguous("%d.%m.%Y", days=20)[1], text)
    done = run("fit", "-", "--formula", "x ~ day(t)", input=text.getvalue())
    assert "R² 1 " in done.stdout


def test_published_files():
    path = shared("wild/AirQualityUCI.csv")
    frame = pd.read_csv(path, sep=";", decimal=",").dropna(subset="Date")
    times = pd.to_datetime(frame.Date + " " + frame.Time, format="%d/%m/%Y %H.%M.%S")
    found = compress(path, columns="T", na_values=-200, where="month(Date) == 4 and hour(Time) < 6")
    assert found.n_rows == ((times.dt.month == 4) & (times.dt.hour < 6) & (frame["T"] > -200)).sum()
    path = shared("wild/netcdf4_sentinel3a_waves.nc")
    times = xr.open_dataset(path).time.to_series()
    found = compress(path, columns="VAVH", where=f"time < '{times.iloc[1000]}'")
    assert found.n_rows == 1000
