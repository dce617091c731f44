"""The coreset's file."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from support import ROOT, close, rewrite, sample

import lmsstream
from lmsstream import DataError, compress, load, verify

FRAME = sample()


def test_the_file_is_plain_numpy():
    coreset = compress(FRAME.assign(g=np.arange(3000) % 2), "c.npz", folds=2, by="g")
    with np.load("c.npz", allow_pickle=False) as file:
        assert set(file) == {"rows", "weights", "index", "columns", "fold", "group", "meta"}
        np.testing.assert_array_equal(file["rows"], FRAME.to_numpy()[file["index"]])
        np.testing.assert_array_equal(file["group"], (file["index"] % 2).astype(str))
        assert (
            json.loads(str(file["meta"])).items() >= {"format_version": 1, "n_rows": 3000}.items()
        )
    assert load("c.npz") == coreset


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"rows": lambda rows: rows[1:]}, "differ in length"),
        ({"rows": lambda rows: rows * np.nan}, "NaN"),
        ({"rows": lambda rows: rows.astype(object)}, "damaged"),
        ({"weights": lambda weights: -weights}, "positive"),
        ({"weights": lambda weights: 2 * weights}, "do not sum"),
        ({"weights": lambda weights: None}, "lacks 'weights'"),
        ({"index": lambda index: index + 3000}, "out of range"),
        ({"columns": lambda names: names[::-1]}, "columns"),
        ({"meta": {"n_rows": 5}}, "disagree"),
        ({"meta": {"method": "other"}}, "unknown"),
        ({"meta": {"format_version": 3}}, "format version 3.*Upgrade"),
    ],
)
def test_each_damaged_field_is_named(changes, cause):
    compress(FRAME, "c.npz")
    rewrite("c.npz", **changes)
    with pytest.raises(DataError, match=cause):
        load("c.npz")


@pytest.mark.parametrize("length", [0, 1, 100, 2000])
def test_a_cut_off_file(length):
    compress(FRAME, "c.npz")
    Path("c.npz").write_bytes(Path("c.npz").read_bytes()[:length])
    with pytest.raises(DataError, match="damaged|not a coreset"):
        load("c.npz")


@pytest.mark.parametrize("name", ["rows", "sketch"])
def test_version_one_coresets_are_still_read(name):
    folder = ROOT / "tests" / "version1"
    coreset, frame = load(folder / f"{name}.npz"), pd.read_csv(folder / "table.csv").dropna()
    assert (coreset.n_rows, coreset.n_dropped, coreset.groups) == (len(frame), 1, ("east", "west"))
    close(coreset.factor.mean[:2], frame[["x", "y"]].mean(), 1e-12)
    assert verify(coreset, folder / "table.csv")


def test_a_version_one_model_is_still_read():
    folder = ROOT / "tests" / "version1"
    frame = pd.read_csv(folder / "table.csv").dropna()
    design = pd.get_dummies(frame.drop(columns="y"), dtype=float)
    model = lmsstream.load_model(folder / "model.json")
    close(model.predict(frame), design @ np.linalg.lstsq(design, frame.y)[0], atol=1e-11)
    assert "kind=b" in model.summary()
    Path("new.json").write_text(json.dumps(model.to_dict() | {"format_version": 3}))
    with pytest.raises(DataError, match="format version 3"):
        lmsstream.load_model("new.json")
    Path("bad.json").write_text(json.dumps(model.to_dict() | {"coefficients": {}}))
    with pytest.raises(DataError, match="damaged"):
        lmsstream.load_model("bad.json")
