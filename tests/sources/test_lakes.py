"""Folders named `key=value`, and Delta tables."""

import json
import shutil
import sys
from pathlib import Path

import deltalake
import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
import statsmodels.formula.api as smf
from support import assert_holds_frame, assert_stands_for, close, run, sample

from lmsstream import DataError, UsageError, compress, fit, verify
from lmsstream.sources import parquet

pytestmark = pytest.mark.usefixtures("small_leaves")
NUMBERS = ["a", "b", "c", "y"]
PLACES = np.array(["NA", "North Sea", "a/b=c%"])
FRAME = sample(1800).assign(
    year=2019 + np.arange(1800) // 600, place=PLACES[np.arange(1800) // 200 % 3]
)


def lake(suffix="parquet"):
    for (year, place), rows in FRAME.groupby(["year", "place"]):
        name = place.replace("%", "%25").replace("/", "%2F").replace("=", "%3D").replace(" ", "%20")
        folder = Path(f"lake/year={year}/place={name}")
        folder.mkdir(parents=True)
        options = {"orient": "records", "lines": True} if suffix == "json" else {"index": False}
        getattr(rows[NUMBERS], f"to_{suffix}")(folder / f"part-0.{suffix}", **options)
    return "lake"


@pytest.fixture
def files_decoded(monkeypatch):
    seen, chunks = set(), parquet._RowGroups.chunks
    monkeypatch.setattr(
        parquet._RowGroups, "chunks", lambda own: seen.add(own.location.name) or chunks(own)
    )
    return seen


def test_keys_are_left_out_unless_named_and_are_reported():
    printed = run("compress", lake(), "--out", "c.npz").stdout
    assert "Left out: year (folder number), place (folder name)" in printed
    assert_holds_frame(compress("lake"), FRAME[NUMBERS])
    assert_holds_frame(compress("lake/*/*/*", columns=["year", "y"]), FRAME[["year", "y"]])
    assert fit("lake", formula="y ~ .").features == ["a", "b", "c"]


@pytest.mark.parametrize("suffix", ["parquet", "csv", "json"])
def test_keys_are_numbers_levels_groups_and_filters(suffix):
    model = fit(lake(suffix), formula="y ~ a + year + place", where="year > 2019 or a > 0")
    truth = smf.ols("y ~ place + a + I(year - 2020)", FRAME.query("year > 2019 or a > 0")).fit()
    close(sorted(model.coefficients.values()), sorted(truth.params.iloc[1:]), 1e-9)
    close(model.predict("lake"), truth.predict(FRAME), 1e-9)
    groups = compress("lake", by="place", where="year == 2020")
    assert groups.groups == tuple(PLACES) and groups.n_rows == 600 and groups.n_filtered == 1200
    assert_stands_for(groups, FRAME[NUMBERS], used=FRAME.year == 2020)
    assert verify(groups, "lake")


def test_a_filter_skips_folders_and_changes_no_count_position_or_fold(files_decoded):
    options = {"where": "year == 2021 and place != 'NA' and a < 1", "folds": 3}
    coreset, whole = compress(lake(), **options), compress(FRAME, columns=NUMBERS, **options)
    assert len(files_decoded) == 2 and all("year=2021" in name for name in files_decoded)
    assert_stands_for(coreset, FRAME[NUMBERS], used=FRAME.eval(options["where"]))
    assert coreset.n_filtered == whole.n_filtered
    assert coreset.parts.counts.tolist() == whole.parts.counts.tolist()
    with pytest.raises(DataError, match="none of the 1,800 meets"):
        compress("lake", where="year < 2000")


def test_a_folder_that_is_skipped_may_be_damaged_or_lack_columns(caplog):
    lake()
    Path("lake/year=2019/place=NA/part-0.parquet").write_bytes(b"PAR1\x15 cut off")
    FRAME[["a"]].to_parquet("lake/year=2020/place=NA/part-0.parquet")
    assert compress("lake", where="year == 2021").n_rows == 600
    assert "cannot be read, but the filter leaves it out" in caplog.text
    with pytest.raises(DataError, match="Cannot read lake/year=2019"):
        compress("lake", where="year != 2020")


def test_a_files_own_column_comes_before_a_key():
    Path("lake/a=99").mkdir(parents=True)
    FRAME[NUMBERS].to_parquet("lake/a=99/0.parquet")
    assert_stands_for(compress("lake", where="a < 0"), FRAME[NUMBERS], used=FRAME.a < 0)


def test_dates_nulls_padded_numbers_and_copies():
    for day, month in [
        ("2020-01-31", "01"),
        ("2020-02-01", "02"),
        ("__HIVE_DEFAULT_PARTITION__", ""),
    ]:
        folder = Path(f"lake/_day={day}/month={month}")
        folder.mkdir(parents=True)
        FRAME[NUMBERS][100 * int(month or 0) :][:100].to_parquet(folder / "000000_0")
    assert compress("lake").n_rows == 300
    for where in ("_day >= '2020-02'", "month(_day) == 1", "isna(_day)", "month == 2"):
        assert compress("lake", where=where).n_rows == 100
    months = compress("lake", columns=["month", "y"])
    assert (months.n_rows, months.n_dropped) == (200, 100)
    close(months.factor.mean[0], 1.5)
    shutil.copytree("lake/_day=2020-01-31", "copy/_day=2020-02-02")
    with pytest.raises(DataError, match="is a copy of"):
        compress(["lake", "copy"])


def delta_rows(path="t"):
    return pa.table(deltalake.DeltaTable(path).scan()).to_pandas()


def assert_fits_as_its_reader(formula, where=None):
    rows = delta_rows()
    model = fit("t", formula=formula, where=where)
    truth = smf.ols(formula, rows.query(where) if where else rows).fit()
    assert model.n_rows == truth.nobs
    close(sorted(model.coefficients.values()), sorted(truth.params.iloc[1:]), 1e-9)


def test_a_delta_table_is_its_live_rows(files_decoded):
    deltalake.write_deltalake("t", FRAME.assign(y=0.0), partition_by=["year", "place"])
    deltalake.write_deltalake("t", FRAME, mode="overwrite")
    deltalake.DeltaTable("t").delete("a > 1")
    assert_fits_as_its_reader("y ~ a + year", "place == 'a/b=c%'")
    assert len(files_decoded) == 3
    assert_fits_as_its_reader("y ~ a + year + place")
    model, rows = fit("t", "y"), deltalake.DeltaTable("t").to_pyarrow_dataset().to_table()
    close(model.predict("t"), model.predict(rows), 1e-12)
    coreset = compress("t", "c.npz")
    assert list(coreset.columns) == NUMBERS and verify(coreset, "t")
    assert "Delta, version 2, 9 files" in run("info", "t").stdout


def test_a_column_that_was_added_is_missing_in_older_files():
    deltalake.write_deltalake("t", FRAME[["a", "y"]][:1000])
    deltalake.write_deltalake(
        "t", FRAME[1000:].reset_index(drop=True), mode="append", schema_mode="merge"
    )
    assert_fits_as_its_reader("y ~ a + b + place")
    assert (compress("t").n_rows, compress("t").n_dropped) == (800, 1000)
    assert compress("t", columns=["a", "y"], where="isna(b)").n_rows == 1000


def test_a_table_whose_files_were_rewritten_is_not_appended_twice():
    for rows in (FRAME[:900], FRAME[900:].reset_index(drop=True)):
        deltalake.write_deltalake("t", rows, mode="append")
    compress("t", "c.npz")
    deltalake.DeltaTable("t").optimize.compact()
    with pytest.raises(DataError, match="read before"):
        compress("t", "c.npz", append=True)


@pytest.mark.parametrize(
    "setting", [{"delta.enableDeletionVectors": "true"}, {"delta.columnMapping.mode": "name"}]
)
def test_tables_whose_files_do_not_give_their_rows_go_through_deltalakes_engine(setting):
    deltalake.write_deltalake("t", FRAME, partition_by=["year"], configuration=setting)
    deltalake.DeltaTable("t").delete("a > 1")
    assert_fits_as_its_reader("y ~ a + year + place", "b < 2")
    coreset = compress("t", folds=2)
    assert list(coreset.columns) == NUMBERS and coreset.n_rows == (FRAME.a <= 1).sum()
    assert verify(coreset, "t")


def test_a_log_cannot_name_a_file_outside_its_table():
    deltalake.write_deltalake("t", FRAME)
    log = Path("t/_delta_log/00000000000000000000.json")
    (name,) = (own["add"]["path"] for own in map(json.loads, log.open()) if "add" in own)
    shutil.move(f"t/{name}", "elsewhere.parquet")
    for path in ("../elsewhere.parquet", Path("elsewhere.parquet").resolve().as_uri()):
        log.write_text(log.read_text().replace(name, path))
        name = path
        with pytest.raises(DataError, match="not within it"):
            compress("t")


def test_delta_without_its_extra_says_what_to_install(monkeypatch):
    deltalake.write_deltalake("t", pd.DataFrame({"a": [1.0]}))
    monkeypatch.setitem(sys.modules, "deltalake", None)
    with pytest.raises(UsageError, match=r"lmsstream\[delta\]"):
        compress("t")
