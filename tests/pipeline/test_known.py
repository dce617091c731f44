"""A folder that fills."""

import os
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from support import assert_stands_for, feed, in_window, run, sample, write

from lmsstream import DataError, compress, fit, load, verify
from lmsstream.pipeline import known
from lmsstream.sources import location

TABLE = sample(1200).to_numpy()


def day(number, suffix="csv", folder="inbox"):
    return write(f"{folder}/{number}.{suffix}", TABLE[100 * number :][:100])


def caught_up(source="inbox", **options):
    return compress(source, "c.npz", append=True, **options)


@pytest.fixture
def short_ends(monkeypatch):
    """So that a small file has a middle."""
    for module in (location, known):
        monkeypatch.setattr(module, "END_BYTES", 64)


@pytest.mark.parametrize("suffix", ["csv", "csv.gz", "parquet", "npy", "h5", "zarr"])
@pytest.mark.parametrize("source", ["inbox", "inbox/*"])
def test_each_file_is_read_once(suffix, source, caplog):
    day(0, suffix)
    assert caught_up(source).n_rows == caught_up(source).n_rows == 100
    day(1, suffix), day(2, suffix)
    caplog.clear()
    assert_stands_for(caught_up(source), TABLE[:300])
    assert "Passed over 1 file that" in caplog.text
    before = Path("c.npz").read_bytes()
    assert caught_up(source) == load("c.npz") and Path("c.npz").read_bytes() == before
    assert "Passed over 3 files" in caplog.text and verify("c.npz", source)


def test_the_command_succeeds_with_nothing_new_and_takes_a_shells_glob():
    files = [day(0), day(1)]
    command = ["compress", "--out", "inbox/c.npz", "--append"]
    compress(files[0], "inbox/c.npz")
    assert "Passed over 1 file" in run(*command, *files).stderr
    done = run(*command, "inbox")
    assert "Passed over 2 files" in done.stderr and "for 200" in done.stdout


def test_a_known_file_is_not_read(monkeypatch):
    day(0), day(1)
    caught_up()
    day(2)
    opened, real = set(), location.Location.open
    monkeypatch.setattr(location.Location, "open", lambda own: opened.add(own.name) or real(own))
    caught_up()
    assert opened == {"inbox/2.csv"}


@pytest.mark.parametrize("change", ["grown", "at its end", "in its middle"])
@pytest.mark.parametrize("suffix", ["npy", "h5", "zarr"])
def test_a_known_file_that_has_changed_is_refused(short_ends, change, suffix):
    path = day(0, suffix)
    caught_up()
    before, rows = Path("c.npz").read_bytes(), TABLE[: 101 if change == "grown" else 100].copy()
    rows[50 if change == "in its middle" else -1, 0] += 1
    write(path, rows), day(1, suffix)
    with pytest.raises(DataError, match=f"0.{suffix} was read before, and has since"):
        caught_up()
    assert Path("c.npz").read_bytes() == before


@pytest.mark.parametrize("suffix", ["csv", "h5"])
def test_one_that_was_only_copied_again_is_checked_once(short_ends, suffix, monkeypatch):
    day(0, suffix), day(1, suffix)
    caught_up()
    os.mkdir("elsewhere")
    shutil.copytree("inbox", "elsewhere/inbox", copy_function=shutil.copy)
    shutil.copy("c.npz", "elsewhere")
    os.utime(day(2, suffix, "elsewhere/inbox"))
    monkeypatch.chdir("elsewhere")
    assert_stands_for(caught_up(), TABLE[:300])
    monkeypatch.setattr(known, "scan", None)
    assert caught_up().n_rows == 300


def test_a_file_that_is_named_alone_or_is_a_copy_is_still_refused():
    day(0)
    caught_up()
    with pytest.raises(DataError, match="was read before"):
        caught_up("inbox/0.csv")
    shutil.copy("inbox/0.csv", "inbox/again.csv")
    with pytest.raises(DataError, match="is a copy of"):
        caught_up()
    assert caught_up("inbox/again.csv", allow_repeats=True).n_rows == caught_up().n_rows == 200


def test_a_file_that_was_read_only_in_part_is_not_passed_over():
    day(0), day(1)
    caught_up(max_rows=150)
    with pytest.raises(DataError, match="1.csv was read before"):
        caught_up()


def test_files_may_come_out_of_order_be_empty_or_be_taken_away():
    day(5)
    caught_up(folds=2)
    Path("inbox/empty.csv").touch()
    Path("inbox/heading.csv").write_text("x0,x1,x2,x3\n")
    assert caught_up(folds=2).n_rows == 100
    day(1)
    assert caught_up(folds=2).n_rows == 200 and verify("c.npz", "inbox")
    day(2)
    assert not verify("c.npz", "inbox")
    os.remove("inbox/5.csv")
    assert "as it was" in run("compress", "inbox/*.h5", "-o", "c.npz", "--append").stderr
    assert_stands_for(caught_up(folds=2), TABLE[np.r_[500:600, 100:300]])


def test_a_day_without_a_usable_row_or_with_an_empty_column_is_taken():
    frame = pd.DataFrame(TABLE[:400]).add_prefix("x")
    frame.loc[100:199, "x0"], frame.loc[200:299, "x1"] = 1e3, np.nan
    os.mkdir("inbox")
    for k in range(4):
        frame[100 * k :][:100].to_csv(f"inbox/{k}.csv", index=False)
        coreset = caught_up(where="x0 < 100")
    assert (coreset.n_rows, coreset.n_filtered, fit(coreset, "x3", ["x0"]).n_rows) == (
        200,
        100,
        300,
    )


def test_so_is_a_day_with_nothing_but_its_times():
    frame = feed(200)[["a", "y", "t"]]
    os.mkdir("inbox")
    for k, own in enumerate([frame[:100], frame[100:].assign(a=np.nan, y=np.nan)]):
        own.to_csv(f"inbox/{k}.csv", index=False)
        coreset = caught_up(time="t", window="1d")
    assert (coreset.n_rows, coreset.n_dropped) == (100, 100)


def test_folders_that_the_filter_rules_out_are_no_error():
    for number, site in enumerate("abb"):
        day(number, "parquet", f"inbox/site={site}")
        assert caught_up(where="site == 'a'").n_rows == 100
    day(3, "parquet", "inbox/site=a")
    assert caught_up(where="site == 'a'").n_rows == 200
    for path in Path("inbox").rglob("*.parquet"):
        os.utime(path, (1, 1))
    assert caught_up(where="site == 'a'").n_rows == 200


def test_daily_files_keep_a_window_current():
    frame = feed(1440, seconds=600)[["a", "y", "t"]]
    os.mkdir("inbox")
    for number in (0, 1, 2, 3, 5, 4, 6, 7, 8, 9):
        frame[144 * number :][:144].to_csv(f"inbox/{number}.csv", index=False)
        coreset = caught_up(time="t", window="7d", step="1d")
    assert coreset.n_rows == in_window(frame.t, "7D", "1D").sum() == 7 * 144
    assert verify(coreset, "inbox") and coreset.n_late == 0


def test_a_time_that_was_corrected_in_a_files_middle_is_a_change(short_ends):
    frame = feed(300)[["a", "y", "t"]]
    os.mkdir("inbox")
    frame.to_csv("inbox/0.csv", index=False)
    caught_up(time="t", window="10m")
    os.utime("inbox/0.csv", (1, 1))
    assert caught_up(time="t", window="10m") == load("c.npz")
    frame.loc[150, "t"] += pd.Timedelta("1s")
    frame.to_csv("inbox/0.csv", index=False)
    with pytest.raises(DataError, match="grown or changed"):
        caught_up(time="t", window="10m")


@pytest.mark.parametrize("options", [{}, {"window": 1000}, {"window": 50}])
def test_so_is_one_in_a_row_that_has_a_gap(short_ends, options):
    rows = TABLE[:100].copy()
    rows[::7, 0] = np.nan
    path = write("inbox/0.npy", rows)
    caught_up(**options)
    os.utime(path, (1, 1))
    assert caught_up(**options).node.n_read == 100
    rows[56, 1] += 1
    write(path, rows)
    with pytest.raises(DataError, match="grown or changed"):
        caught_up(**options)
