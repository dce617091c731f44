"""Only measurements are fitted: gap marks stop a run."""

import ast
import re
import shlex
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from support import assert_holds_frame, assert_stands_for, run, run_json, sample, shared

import lmsstream
from lmsstream import DataError, StreamingCoreset, UsageError, compress, fit, load, merge, verify

FRAME = sample()
RNG = np.random.default_rng(0)
WAYS = [
    {},
    {"folds": 3},
    {"method": "sketch"},
    {"degree": 4},
    {"by": "k"},
    {"categorical": "k"},
    {"weights": "k"},
]


def advised(error, keyword):
    return ast.literal_eval(re.search(f"`{keyword}=(.*?)`", str(error))[1])


def marked(mark, rows):
    return FRAME.assign(b=FRAME.b.mask(FRAME.index.isin(rows), mark))


@pytest.mark.parametrize("rows", [[0], [2999], range(5, 2900)], ids=["first", "last", "most"])
@pytest.mark.parametrize("mark", [-99.99, 99, 999, 999.9, -9999, -32768, 1e20])
def test_a_mark_stops_the_run_and_both_ways_on_work(mark, rows, small_leaves):
    frame = marked(mark, rows)
    frame.to_csv("t.csv", index=False)
    with pytest.raises(DataError, match=f"Column 'b' holds .* in {len(rows):,} row") as caught:
        compress("t.csv", "c.npz")
    assert not Path("c.npz").exists()
    gap, kept = (advised(caught.value, keyword) for keyword in ("na_values", "keep_values"))
    assert_holds_frame(compress("t.csv", na_values=gap), frame.replace(mark, np.nan))
    assert compress("t.csv", keep_values=kept).n_rows == 3000


@pytest.mark.parametrize("dtype", ["f8", "f4"])
@pytest.mark.parametrize("options", WAYS, ids=str)
def test_a_mark_is_found_on_every_path(options, dtype):
    frame = marked(-99.99, [1234]).astype(dtype).assign(k=1 + np.arange(3000) % 2)
    with pytest.raises(DataError, match="`na_values='b=-99.99'"):
        compress(frame, **options)
    assert compress(frame, na_values={"b": -99.99}, **options).n_rows == 2999


def column(*parts):
    values = np.concatenate([np.ravel(part) for part in parts]).astype(float)
    return {"v": values, "y": RNG.normal(size=len(values))}


@pytest.mark.parametrize(
    "data",
    [
        column(RNG.integers(18, 100, 5000)),
        column(RNG.integers(18, 66, 500), 99),
        column(RNG.integers(18, 80, 500), [99] * 20),
        column([4.99, 9.99, 19.99, 0, 99.99] * 40),
        column([199, 249, 299, 999, 99]),
        column(RNG.uniform(5, 95, 300).round(2), 99.99),
        column(RNG.integers(1000, 1030, 300), [999] * 5),
        column(np.arange(10_000)),
        column(RNG.integers(-9, 10, 3000)),
        column(RNG.normal(0, 400, 300), -999, 99),
        column([99, 100] * 50),
        column([99] * 10),
        column(RNG.integers(0, 9, 99), 88),
        column([-1e6, 0, 1e6, 1e9] * 9),
    ],
)
def test_honest_nines_read_without_a_word(data, small_leaves, caplog):
    assert compress(data).n_rows == len(data["v"]) and not caplog.text


@pytest.mark.parametrize(
    ("data", "tokens"),
    [
        (column(RNG.integers(0, 361, 999), 999), ["v=999"]),
        (column(RNG.exponential(300, 999), -99.99), ["v=-99.99"]),
        (column(RNG.uniform(-40, 110, 999), [-99.9] * 5), ["v=-99.9"]),
        (column(RNG.uniform(950, 1050, 999), 99), ["v=99"]),
        (column(RNG.integers(0, 10, 999), 99, 999, -9999), ["v=-9999", "v=99", "v=999"]),
        (column(RNG.integers(18, 100, 999), 999), ["v=999"]),
        (column([9.99, 19.99] * 9, -99.99), ["v=-99.99"]),
        (column([1.99, 9.99, 49.99] * 9, 999999), ["v=999999"]),
        (column([2019] * 90, 2017, 2018, 9999), ["v=9999"]),
        (column(RNG.integers(1, 6, 999), [99] * 50, 98, 77), ["v=77", "v=98", "v=99"]),
        (column(RNG.integers(1, 6, 999), [-9, -8] * 5), ["v=-9", "v=-8"]),
        (
            column(RNG.normal(size=99), -3.4028235e38, 9.96921e36),
            ["v=-3.4028235e+38", "v=9.96921e+36"],
        ),
    ],
)
def test_each_mark_that_stands_apart_is_named(data, tokens):
    with pytest.raises(DataError) as caught:
        compress(data)
    assert np.ravel(advised(caught.value, "na_values")).tolist() == tokens


def test_a_mark_for_one_column_leaves_the_others_alone():
    frame = pd.DataFrame(
        {"dir": [97, 99, 140, 99, 60, 30], "gust=": [3.1, 4, 5, 7, 99, 9], "k": list("pqpq9p")}
    )
    frame.to_csv("t.csv", index=False)
    run("compress", "t.csv", "--out", "c.npz", "--na-values", "gust==99")
    assert_holds_frame(load("c.npz"), frame[["dir", "gust="]].replace({"gust=": 99}, np.nan))
    assert verify("c.npz", "t.csv")
    assert np.isnan(fit("c.npz", "dir").predict("t.csv")).tolist() == [0, 0, 0, 0, 1, 0]
    assert compress("t.csv", by="k", na_values={"k": "q", "gust=": [98, 99]}).groups == ("p",)
    with pytest.raises(UsageError, match="Did you mean 'dir'"):
        compress("t.csv", na_values="dri=99")


def test_a_stream_refuses_a_result_with_a_mark():
    table = marked(-9999, [2500]).to_numpy()
    stream = StreamingCoreset()
    for chunk in np.split(table, 30):
        stream.update(chunk)
    with pytest.raises(DataError, match="x1=-9999"):
        stream.result()
    assert_stands_for(stream.result(keep_values={"x1": -9999}), table)


def test_a_pipe_publishes_the_rows_before_a_mark():
    text = marked(-9999, [2500, 2600]).to_csv(index=False)
    assert "b=-9999" in run("compress", "-", "--out", "c.npz", input=text, status=1).stderr
    assert_stands_for(load("c.npz"), FRAME[:2500])


def test_an_append_takes_the_advice_and_remembers_it():
    frame = marked(-9999, [1500, 2500])
    for k in range(3):
        frame[1000 * k :][:1000].to_csv(f"{k}.csv", index=False)
    compress("0.csv", "c.npz")
    with pytest.raises(DataError, match="`na_values='b=-9999'"):
        compress("1.csv", "c.npz", append=True)
    compress("1.csv", "c.npz", append=True, na_values="b=-9999")
    assert_holds_frame(compress("2.csv", "c.npz", append=True), frame.replace(-9999, np.nan))
    assert verify("c.npz", ["0.csv", "1.csv", "2.csv"])


def test_a_mark_that_fills_one_coreset_shows_in_the_merge():
    halves = [compress(FRAME[:1500].assign(b=-9999.0)), compress(FRAME[1500:])]
    with pytest.raises(DataError, match="b=-9999"):
        merge(halves)
    merge(halves, keep_values=-9999).save("c.npz")
    with pytest.raises(DataError, match="differ in `na_values"):
        merge(["c.npz", compress(-FRAME, na_values=-9999)])


def test_keeping_a_mark_resumes_the_run(small_leaves, caplog):
    marked(999, [7]).to_csv("t.csv", index=False)
    with pytest.raises(DataError, match="999"):
        compress("t.csv", "c.npz", checkpoint_every=0)
    assert (
        compress("t.csv", "c.npz", keep_values="b=999").n_rows == 3000 and "Resuming" in caplog.text
    )


def test_predict_stops_at_a_mark():
    model, frame = fit(compress(FRAME), "y"), marked(-9999, [3])
    with pytest.raises(DataError, match="b=-9999"):
        lmsstream.predict(model, frame, "p.csv")
    assert not Path("p.csv").exists()
    with pytest.raises(DataError, match="b=-9999"):
        model.predict(frame[3:4])
    assert np.isnan(model.predict(frame, na_values={"b": -9999})).sum() == 1
    assert np.isfinite(fit(compress(frame, keep_values=-9999), "y").predict(frame)).all()
    assert np.isfinite(model.predict([[1, 2, 3], [99, 2, 3]])).all()


@pytest.mark.parametrize(("name", "rows"), [("AirQualityUCI.csv", 827), ("co2_mm_mlo.csv", 598)])
def test_the_advice_on_real_files_can_be_pasted(name, rows):
    command = ["compress", shared(f"wild/{name}"), "--out", "c.npz"]
    advice = re.search("gaps, pass (.*)", run(*command, status=1).stderr)[1]
    assert run_json(*command, *shlex.split(advice))["n_rows"] == rows
