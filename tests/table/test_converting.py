"""Derived columns and filters, through every way in."""

import pickle
from pathlib import Path

import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pytest
from support import assert_stands_for, close, golden_folds, rewrite, run, sample, write

from lmsstream import DataError, StreamingCoreset, compress, fit, load, merge, verify

FRAME = sample().set_axis(["x0", "x1", "x2", "x3"], axis=1)
FRAME.loc[::11, "x0"] = FRAME.loc[::19, "x3"] = np.nan
STATED = {"derive": {"root": "sqrt(x2)", "both": "root * x0"}, "where": "x2 >= 0 and x3 < 7"}
OPTIONS = STATED | {"columns": ["x1", "root", "both"]}
KEPT = (FRAME.x2 >= 0) & (FRAME.x3 < 7)
TABLE = np.column_stack([FRAME.x1, FRAME.x2.abs() ** 0.5, FRAME.x2.abs() ** 0.5 * FRAME.x0])
USED = KEPT & FRAME.x0.notna()
PIECES = [FRAME[start : start + 130] for start in range(0, 3000, 130)]


def assert_is_the_table(coreset):
    assert_stands_for(coreset, TABLE, used=USED)
    assert (coreset.n_filtered, coreset.n_dropped) == ((~KEPT).sum(), (KEPT & ~USED).sum())


@pytest.mark.parametrize("name", ["t.csv", "t.csv.gz", "t.parquet", "t.h5", "t.zarr", "t.npy"])
def test_every_format_gives_the_derived_table(name, small_leaves):
    path = write(name, FRAME.to_numpy())
    coreset = compress(path, "c.npz", **OPTIONS)
    assert_is_the_table(load("c.npz"))
    assert coreset == compress(path, workers=1, **OPTIONS) and verify("c.npz", path)
    assert np.load("c.npz")["meta"].item().startswith('{"format_version":2')


def test_every_object_and_the_stream_give_the_derived_table(small_leaves):
    lazy = pl.from_pandas(FRAME).lazy()
    for source in (FRAME, FRAME.to_numpy(), iter(PIECES), lazy, dd.from_pandas(FRAME, 4)):
        assert_is_the_table(compress(source, **OPTIONS))
    for convert in (lambda piece: piece, pd.DataFrame.to_numpy):
        stream = StreamingCoreset(**OPTIONS)
        for piece in PIECES:
            stream = pickle.loads(pickle.dumps(stream.update(convert(piece))))
        assert_is_the_table(stream.result())


def test_a_stream_of_plain_arrays_takes_no_short_cut_past_its_filter():
    rows = np.ascontiguousarray(sample())
    stream = StreamingCoreset(list("abcy"), where="a > 0", derive={"ab": "a * b"})
    filtered = StreamingCoreset(where="x0 > 0")
    for piece in np.split(rows, 30):
        stream.update(piece), filtered.update(piece)
    assert_stands_for(filtered.result(), rows, used=rows[:, 0] > 0)
    derived = np.column_stack([rows, rows[:, 0] * rows[:, 1]])
    assert_stands_for(stream.result(), derived, used=rows[:, 0] > 0)


def test_a_refused_chunk_changes_nothing_and_a_later_one_needs_only_the_inputs():
    stream = StreamingCoreset(formula="x1 ~ sqrt(x2)", where="x1 > 1").update(FRAME[FRAME.x2 > 0])
    before = stream.result()
    with pytest.raises(DataError, match="Row 1 of the chunk"):
        stream.update({"x1": [0.0, 2.0], "x2": [-1.0, -1.0]})
    with pytest.raises(DataError, match="missing.*x2"):
        stream.update({"x1": [2.0]})
    assert stream.result() == before and stream.result().n_filtered == before.n_filtered


def test_a_derived_column_may_have_any_role(small_leaves):
    derive = {"w": "abs(x2)", "k": "floor(x2) / 2", "big": "x1 > 1"}
    derive |= {"side": "where(x0 < 0, 'left', 'right')"}
    by_hand = FRAME.assign(w=FRAME.x2.abs(), k=np.floor(FRAME.x2) / 2, big=FRAME.x1 > 1)
    by_hand["side"] = pd.Series(np.where(FRAME.x0 < 0, "left", "right")).where(FRAME.x0.notna())
    roles = {"columns": ["x1", "x3"], "weights": "w"}
    for by, fold_by, categorical in (
        ("k", "big", "side"),
        ("side", "k", "big"),
        ("big", "side", "k"),
    ):
        options = roles | {"by": by, "fold_by": fold_by, "categorical": categorical}
        found, expected = compress(FRAME, derive=derive, **options), compress(by_hand, **options)
        assert found == expected and found.n_dropped == expected.n_dropped
        assert verify(found, FRAME)


def test_derived_numbers_are_kept_by_default_and_inputs_can_be_excluded():
    coreset = compress(FRAME, derive={"s": "x0 + x1", "t": "where(s > 0, 'a', 'b')"}, exclude="x0")
    assert coreset.columns == ("x1", "x2", "x3", "s") and coreset.node.spec.left_out == {
        "t": "text"
    }


def test_folds_count_the_rows_that_are_filtered():
    coreset = compress(FRAME, folds=3, **OPTIONS)
    np.testing.assert_array_equal(coreset.fold, golden_folds(3000, 3)[coreset.index])


def test_nothing_in_a_row_that_is_left_out_counts():
    good = sample(4000).assign(ok=1, g=np.arange(4000) % 3, w=1.5, t="2020-01-01").astype(str)
    bad = good.index % 2 == 1
    frame = good.assign(ok=np.where(bad, 0, 1))
    frame.loc[bad, "g"] = [f"id{k}" for k in range(2000)]
    for k, (name, cell) in enumerate([("a", "oops"), ("b", "inf"), ("c", "-9999"), ("y", "")]):
        frame.loc[3001 + 2 * k, name] = cell
    frame.loc[3011, ["w", "t"]] = "-1", "never"
    frame.to_csv("t.csv", index=False)
    good[~bad].to_csv("clean.csv", index=False)
    options = {"formula": "y ~ a + b + abs(c) + C(g) + year(t)", "weights": "w", "missing": "error"}
    found, expected = fit("t.csv", where="ok", **options), fit("clean.csv", **options)
    close(found.coefficients, [*expected.coefficients.values()])
    assert (found.n_filtered, found.n_dropped) == (2000, 0)


@pytest.mark.parametrize(
    "options",
    [{"formula": "y ~ abs(a)"}, {"formula": "y ~ a:b"}, {"columns": "y", "where": "a < 1"}],
)
def test_a_gap_mark_is_found_in_a_column_that_is_read_and_not_kept(options, small_leaves):
    frame = sample()
    marked = frame.assign(a=frame.a.mask(frame.index % 500 == 7, -9999))
    with pytest.raises(DataError, match="'a' holds -9999 in 6 rows"):
        compress(marked, **options)
    assert compress(marked, na_values={"a": -9999}, **options) == compress(
        marked.replace(-9999, np.nan), **options
    )
    assert compress(marked, **options | {"where": "a > -100"}).n_filtered == 6


def test_a_pipe_publishes_its_rows_up_to_a_mark_behind_an_expression():
    frame = sample(300)
    frame.loc[200, "a"] = -9999
    flags = "--formula", "y ~ abs(a)", "--out", "c.npz"
    run("compress", "-", *flags, input=frame.to_csv(index=False), status=1)
    assert load("c.npz").n_rows == 200


def test_marks_do_not_apply_to_what_is_computed():
    derive = {"flag": "where(x1 > 3, 9999, x1 > 1)"}
    coreset = compress(FRAME, derive=derive, columns="flag", na_values=0)
    assert coreset.n_rows == 3000


def test_no_row_left_names_the_filter():
    with pytest.raises(DataError, match="none of the 3,000 meets `where='x1 < 0'`"):
        compress(FRAME, where="x1 < 0")


def test_merge_and_append_take_the_same_expressions_however_they_are_spaced():
    FRAME[:1000].to_csv("a.csv", index=False)
    FRAME[1000:].to_csv("b.csv", index=False)
    first = compress("a.csv", "c.npz", **OPTIONS)
    respelt = {"where": "(x2>=0) and x3<7.0", "derive": ["both=root*`x0`", "root=sqrt( x2 )"]}
    assert_is_the_table(merge([first, compress("b.csv", **OPTIONS | respelt)]))
    for change, cause in [
        (
            {"where": "x2 >= 0"},
            "made with `where='x2 >= 0'`, and the first with `where='x2 >= 0 and",
        ),
        ({"derive": {"root": "x2", "both": "root * x0"}}, "`derive='root=x2'`"),
        ({"formula": "x1 ~ root + both"}, "and the first with no `formula`"),
    ]:
        with pytest.raises(DataError, match=cause):
            merge([first, compress("b.csv", **OPTIONS | change)])
        with pytest.raises(DataError, match=cause):
            compress("b.csv", "c.npz", append=True, **OPTIONS | change)
    assert_is_the_table(compress("b.csv", "c.npz", append=True, **OPTIONS))
    assert verify("c.npz", ["a.csv", "b.csv"])


def test_selections_count_the_filtered_rows_once():
    coreset = compress(FRAME.assign(g=FRAME.index % 2), by="g", **OPTIONS)
    assert merge([coreset.select(0), coreset.select(1)]).n_filtered == (~KEPT).sum()


def test_a_copy_is_known_through_a_filter():
    paths = [write(name, FRAME.to_numpy()) for name in ("t.csv", "copy.parquet")]
    with pytest.raises(DataError, match="counted twice"):
        compress(paths, **OPTIONS)


def test_verify_holds_the_stored_expressions_against_the_source():
    compress(FRAME, "c.npz", **OPTIONS)
    whole = Path("c.npz").read_bytes()
    for change in (
        {"where": "x2 >= 0"},
        {"derive": {"root": "sqrt(x2)", "both": "root * x0 + 1e-9"}},
    ):
        Path("c.npz").write_bytes(whole)
        rewrite("c.npz", meta=change)
        assert not verify("c.npz", FRAME)
    Path("c.npz").write_bytes(whole)
    rewrite("c.npz", rows=lambda rows: np.where([0, 1, 1], np.nextafter(rows, 9), rows))
    assert verify("c.npz", FRAME)  # as another processor might round
