"""`predict --keep`, and the cells that it writes."""

import uuid
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import xarray as xr
from support import close, panel, run

from lmsstream import DataError, LmsstreamError, UsageError, fit, predict

FRAME = panel(200)
NEW = FRAME.assign(
    id=2**60 + np.arange(200),
    zip=[f"{k:05}" for k in range(200)],
    day=pd.date_range("2020-01-01", periods=200, tz="Europe/Oslo"),
    note=['a "b", c', "é\nx", None, "NA"] * 50,
    a=FRAME.a.mask(FRAME.index == 3),
)
KEPT = ["id", "zip", "day", "note", "y", "a", "k"]


@pytest.fixture(scope="module")
def model():
    return fit(FRAME, formula="y ~ a + k")


def as_written(path, **options):
    return pd.read_csv(path, dtype=str, keep_default_na=False, **options)


def test_text_is_kept_as_it_is_written(model):
    NEW.to_csv("t.csv", index=False)
    model.save("m.json")
    for _ in range(2):
        run("predict", "m.json", "t.csv", "--keep", ",".join(KEPT), "--out", "p.csv")
    found = as_written("p.csv")
    assert list(found) == [*KEPT, "predicted_y"] and found[KEPT].equals(as_written("t.csv")[KEPT])
    close(found.predicted_y, model.predict(NEW), 1e-14)
    assert "--overwrite" in run("predict", "m.json", "t.csv", "--out", "p.csv", status=2).stderr


@pytest.mark.parametrize("source", ["t.csv", "t.parquet", "t.jsonl", "frame"])
def test_parquet_gets_each_columns_type(model, source):
    NEW.to_csv("t.csv", index=False), NEW.to_parquet("t.parquet")
    NEW.to_json("t.jsonl", orient="records", lines=True, date_format="iso", double_precision=15)
    predict(model, NEW if source == "frame" else source, "p.parquet", keep=KEPT, interval=0.5)
    found = pd.read_parquet("p.parquet")
    for name in ("id", "zip", "k", *(["day"] if source in ("frame", "t.parquet") else [])):
        assert found[name].tolist() == NEW[name].tolist()
    assert found.a.dtype == float and list(found)[-3:] == ["predicted_y", "lower_y", "upper_y"]
    close(found[["a", "y"]], NEW[["a", "y"]], 0)


def test_a_decimal_comma_becomes_a_point(model):
    NEW.to_csv("t.csv", index=False, sep=";", decimal=",")
    predict(model, "t.csv", "p.csv", keep=["y", "zip"])
    close(pd.read_csv("p.csv").y, NEW.y, 0)


def test_a_grids_coordinates_and_an_arrays_columns():
    values = np.random.default_rng(0).normal(size=(2, 4, 5))
    times = pd.date_range("2020-01-01", periods=4)
    grid = xr.Dataset(
        {name: (("time", "lat"), own) for name, own in zip("uv", values, strict=True)},
        {"time": times, "lat": np.arange(5.0)},
    )
    grid.to_netcdf("g.nc")
    predict(fit("g.nc", "u", ["v"]), "g.nc", "p.csv", keep=["time", "lat"])
    found, expected = pd.read_csv("p.csv", parse_dates=["time"]), grid.to_dataframe().reset_index()
    assert (found[["time", "lat"]] == expected[["time", "lat"]]).all(axis=None)
    predict(fit(values[0], "x0", ["x1"]), values[1], "q.parquet", keep="x1")
    close(pq.read_table("q.parquet")["x1"], values[1, :, 1], 0)


def test_no_cell_or_name_becomes_a_spreadsheets_formula(model, caplog):
    cells = ["=1+1", "+cmd|x", "-2+3", "@SUM(A1)", "\t=2", "-1.5", "+47", "a=b", "-", "-1e-3"]
    frame = FRAME[:10].assign(**{"=name": cells})
    for _ in range(2):
        predict(model, frame, "p.csv", keep="=name")
    assert as_written("p.csv")["'=name"].tolist() == [*(f"'{own}" for own in cells[:5]), *cells[5:]]
    assert "5 cells" in caplog.text
    predict(model, frame, "p.parquet", keep="=name")
    assert pd.read_parquet("p.parquet")["=name"].tolist() == cells


def test_files_whose_types_differ(model):
    FRAME.assign(id=1).to_csv("1.csv", index=False)
    FRAME.assign(id="007", a=FRAME.b).to_csv("2.csv", index=False)
    with pytest.raises(DataError, match="'007' is no plain int64"):
        predict(model, ["1.csv", "2.csv"], "p.parquet", keep="id")
    assert not Path("p.parquet").exists()
    predict(model, ["1.csv", "2.csv"], "p.csv", keep="id")
    assert as_written("p.csv").id.tolist() == ["1"] * 200 + ["007"] * 200


@pytest.mark.parametrize(
    ("keep", "cause"),
    [("idd", "lacks the columns 'idd'"), (["a", "a"], "two columns"), ("v", "plain columns")],
)
def test_what_cannot_be_kept(model, keep, cause):
    with pytest.raises(LmsstreamError, match=cause):
        predict(model, NEW.assign(v=[[1.0, 2.0]] * 200), "p.csv", keep=keep)


def test_a_table_of_the_kept_columns_alone_is_not_ours_to_replace(model):
    NEW[["id"]].to_parquet("mine.parquet")
    with pytest.raises(UsageError, match="overwrite"):
        predict(model, NEW, "mine.parquet", keep="id")


@pytest.mark.parametrize(
    "cells",
    [
        ["594918104", "92343E102"],
        ["003.1", "250.0"],
        ["007", "1.5"],
        ["9007199254740993", "1.0"],
        ["True", "False"],
        ["+47", "1"],
    ],
    ids=str,
)
def test_codes_that_could_pass_for_numbers_stay_text(model, cells):
    FRAME[:2].assign(code=cells).to_csv("t.csv", index=False)
    predict(model, "t.csv", "p.parquet", keep="code")
    assert pd.read_parquet("p.parquet").code.tolist() == cells


def test_rarer_types_keep_their_meaning_or_are_refused(model):
    ids = [uuid.UUID(int=k) for k in (1, 2**127)]
    more = {
        "id": pa.array([own.bytes for own in ids], pa.uuid()),
        "raw": pa.array([b"\xff\x00", None]),
        "wait": pa.array([3600, 90], pa.duration("s")),
    }
    pq.write_table(table := pa.table({"a": [1.0, 2.0], "k": ["p", "q"], **more}), "t.parquet")
    for out in ("p.csv", "p.parquet"):
        predict(model, "t.parquet", out, keep=list(more))
    assert pq.read_table("p.parquet").select(list(more)) == table.select(list(more))
    found = as_written("p.csv")
    assert (found.id.tolist(), found.raw.tolist()) == (list(map(str, ids)), ["ff00", ""])
    assert pd.to_timedelta(found.wait).dt.total_seconds().tolist() == [3600, 90]
    frame = FRAME.assign(
        month=pd.period_range("2020-01", periods=200, freq="M"), bin=pd.cut(FRAME.a, 2)
    )
    frame.drop(columns="bin").to_parquet("m.parquet")
    for source, name in ((frame, "month"), ("m.parquet", "month"), (frame, "bin")):
        with pytest.raises(UsageError, match="plain columns"):
            predict(model, source, "q.csv", keep=name)
