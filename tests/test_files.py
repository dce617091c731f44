"""The coreset's file, merging and verifying."""

import dataclasses
import json
import shutil
from pathlib import Path

import numpy as np
import oracle
import pandas as pd
import pytest
from support import ROOT, assert_holds_frame, close, golden_folds, sample

import lmsstream
from lmsstream import DataError, compress, load, merge, verify
from lmsstream.coreset.accumulator import Accumulator
from lmsstream.table import folds
from lmsstream.table.chunks import MatrixChunk

FRAME = sample()


def rewrite(path, **changes):
    arrays = dict(np.load(path))
    meta = json.loads(str(arrays["meta"])) | changes.pop("meta", {})
    arrays |= {name: change(arrays[name]) for name, change in changes.items()}
    np.savez(
        path,
        **{
            name: array
            for name, array in (arrays | {"meta": json.dumps(meta)}).items()
            if array is not None
        },
    )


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


def test_merge_matches_columns_levels_and_parts_by_name():
    frame = FRAME.assign(kind=["p", "q"] * 500 + ["r", "q"] * 1000)
    frame[:1000].to_csv("1.csv", index=False)
    frame[1000:].iloc[:, ::-1].to_csv("2.csv", index=False, sep=";")
    merged = merge([compress(name, categorical="kind", folds=2) for name in ("1.csv", "2.csv")])
    assert_holds_frame(merged, pd.get_dummies(frame, prefix_sep="="))
    assert verify(merged, ["1.csv", "2.csv"]) and not verify(merged, ["2.csv", "1.csv"])


@pytest.mark.parametrize(
    "other",
    [{"exclude": "a"}, {"folds": 2}, {"degree": 4}, {"method": "sketch"}, {"na_values": "7"}],
)
def test_merge_refuses_a_mismatch(other):
    with pytest.raises(DataError, match="other columns|same options"):
        merge([compress(FRAME), compress(FRAME, **other)])


def test_a_source_is_known_by_its_contents():
    FRAME.to_csv("1.csv")
    shutil.copy("1.csv", "moved.csv")
    both = [compress("1.csv"), compress("moved.csv")]
    with pytest.raises(DataError, match="counted twice"):
        merge(both)
    assert merge(both, allow_repeats=True).n_rows == 6000
    FRAME[50:100].to_csv("2.csv")
    assert merge([both[0], compress("2.csv")]).n_rows == 3050
    stream = lmsstream.StreamingCoreset().update(FRAME)
    with pytest.raises(DataError, match="counted twice"):
        merge([stream.result(), stream.update(FRAME).result()])


def test_verify_finds_each_kind_of_difference():
    coreset = compress(FRAME, "c.npz")
    assert verify(coreset, FRAME).distortion < 1e-13
    assert "2,999 rows" in verify(coreset, FRAME[:-1]).problems[0]
    unkept = min(set(range(3000)) - set(coreset.index))
    for row, problem in ((coreset.index[0], "1 of the 15 kept rows"), (unkept, "The distortion")):
        changed = FRAME.copy()
        changed.loc[row, "a"] += 1e-5
        assert verify(coreset, changed).problems[0].startswith(problem)


def test_verify_reports_the_distortion_that_exact_arithmetic_finds():
    compress(FRAME, "c.npz")
    rewrite("c.npz", weights=lambda weights: weights + np.r_[1e-3, -1e-3, np.zeros(13)])
    spoilt = load("c.npz")
    close(
        verify(spoilt, FRAME).distortion,
        oracle.distortion(FRAME, None, spoilt.rows, spoilt.weights)[0],
        1e-6,
    )


def test_counts_and_positions_past_two_to_the_32():
    first = compress(FRAME, folds=3)
    doubled = first
    for _ in range(22):
        doubled = merge([doubled, dataclasses.replace(doubled, runs=())])
    merge([doubled, compress(FRAME * 1e6, folds=3)]).save("c.npz")
    coreset = load("c.npz")
    assert coreset.n_rows == 3000 * (2**22 + 1) > 2**33 and coreset.index.max() > 2**33
    scale = np.where(coreset.index >= 3000 * 2**22, 1e6, 1)[:, None]
    np.testing.assert_array_equal(coreset.rows, FRAME.to_numpy()[coreset.index % 3000] * scale)
    far = Accumulator(first.summary.recipe, 2**40)
    far.add(MatrixChunk(FRAME.to_numpy(), tuple(FRAME)))
    for key, part in far.summary().parts.items():
        assert set(golden_folds(3000, 3, 2**40)[part.index]) == {int(key.fold)}
    assert folds.in_blocks(2**40 - 1, 2, 2, 2**41).tolist() == [0, 1]
