"""Files that were saved before, and files that were edited since."""

import json
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import RidgeClassifier
from support import ROOT, close, outcomes, sample, spoilt

from lmsstream import DataError, compress, fit, load, load_model, merge, verify
from lmsstream.report.description import describe

FRAME = sample(300)


@pytest.fixture
def version1():
    shutil.copytree(ROOT / "tests" / "version1", ".", dirs_exist_ok=True)


def test_labels_that_format_1_kept_as_written_still_match(version1):
    frame = pd.read_csv("spelt.csv")
    design = np.c_[np.ones(24), frame.x, frame["size"] == 8.5]
    for model in (load_model("spelt.json"), fit("spelt.npz", "y")):
        assert list(model.coefficients) == ["x", "size=8.50"]
        close(model.predict("spelt.csv"), design @ np.linalg.lstsq(design, frame.y)[0], atol=1e-12)
    assert verify("spelt.npz", "spelt.csv")
    Path("more.csv").write_text("x,y,size\n1,2,7.00\n")
    with pytest.raises(DataError, match=r"two ways.*`keep_values='size=7\.00'"):
        merge(["spelt.npz", compress("more.csv", categorical="size")])
    both = compress("more.csv", "spelt.npz", categorical="size", append=True)
    assert (both.n_rows, both.columns) == (25, ("x", "y", "size=7.00", "size=8.50"))


def test_per_mille_of_format_1_is_not_mixed_with_the_scaled_one(version1):
    with pytest.raises(DataError, match="other units"):
        load_model("per_mille.json").predict("spelt.csv")


def test_a_short_sketch_of_format_1_keeps_its_rows(version1):
    close(load("short_sketch.npz").rows, np.load("short_sketch.npz")["rows"], 1e-12)


@pytest.mark.parametrize("name", ["spelt.csv", "renamed.csv"])
def test_a_source_of_format_1_that_has_grown_is_refused(version1, name):
    Path(name).write_bytes(Path("spelt.csv").read_bytes() + "1,2,7.00,3‰\n".encode())
    with pytest.raises(DataError, match="counted twice"):
        compress(name, "spelt.npz", categorical="size", exclude="share", append=True)
    assert compress(name, "spelt.npz").n_rows == 25


def test_format_2_is_read():
    folder = ROOT / "tests" / "version2"
    frame = pd.read_csv(folder / "table.csv", na_values=[-999]).dropna()
    assert len(load(folder / "sketch.npz")) == 4 + 2 and verify(
        folder / "sketch.npz", folder / "table.csv"
    )
    design = np.c_[np.ones(39), frame.x, frame.d, frame.x**2, frame.x * frame.d]
    predicted = load_model(folder / "model.json").predict(folder / "table.csv")
    close(np.delete(predicted, 4), design @ np.linalg.lstsq(design, frame.y)[0], atol=1e-12)


def test_gaps_instruments_and_classes_are_read():
    folder = ROOT / "tests" / "version2"
    assert fit(folder / "gaps.npz", "y", ["d"]).n_rows == 40
    assert verify(folder / "gaps.npz", folder / "table.csv")
    model = load_model(folder / "iv.json")
    close(model.test("x").statistic, fit(folder / "gaps.npz", formula=model.formula).f_statistic)
    frame = pd.read_csv(folder / "table.csv", na_values=[-999]).dropna()
    expected = RidgeClassifier().fit(frame[["x", "y"]], frame.g).predict(frame[["x", "y"]])
    assert load_model(folder / "classifier.json").predict(frame).tolist() == expected.tolist()


def test_effects_and_logistic_models_are_read():
    folder = ROOT / "tests" / "version2"
    table = folder / "table.csv"
    frame = pd.read_csv(table, na_values=[-999]).dropna()
    design = np.c_[frame.x, pd.get_dummies(frame.g + frame.d.astype(str))].astype(float)
    predicted = load_model(folder / "effects.json").predict(frame)
    is_alone = frame.groupby(["g", "d"]).x.transform("size") == 1
    expected = np.where(is_alone, np.nan, design @ np.linalg.lstsq(design, frame.y)[0])
    close(predicted, expected, atol=1e-12)
    assert verify(folder / "effects.npz", table)
    close(fit(folder / "effects.npz", robust=True, data=table).predict(frame), predicted)
    misses = frame.d - load_model(folder / "logistic.json").predict(frame)
    close([misses.sum(), misses @ frame.x], [0, 0], atol=1e-12)


@pytest.mark.parametrize(
    ("options", "version"),
    [
        ({}, 1),
        ({"na_values": -9, "keep_values": "a=99"}, 1),
        ({"na_values": "a=-9"}, 2),
        ({"keep_values": "NA"}, 2),
        ({"missing": "drop"}, 1),
    ],
)
def test_format_2_is_written_only_where_format_1_would_be_misread(options, version):
    model = fit(compress(FRAME, "c.npz", **options), "y")
    assert (
        json.loads(str(np.load("c.npz")["meta"]))["format_version"]
        == model.format_version
        == version
    )


def test_a_coreset_names_no_machine_or_folder(tmp_path, monkeypatch):
    monkeypatch.setattr("socket.gethostname", lambda: "my-laptop")
    FRAME.to_csv("t.csv")
    compress("t.csv", "c.npz")
    meta = str(np.load("c.npz")["meta"])
    assert "my-laptop" not in meta and tmp_path.name not in meta


GROUPED = FRAME.assign(g=np.arange(300) % 2, k=np.arange(300) % 3, a=FRAME.a.mask(FRAME.index == 3))


@pytest.mark.parametrize("method", ["rows", "sketch"])
def test_no_edit_of_a_coreset_gives_a_traceback(method):
    GROUPED.to_csv("t.csv", index=False)
    compress("t.csv", "c.npz", by="g", categorical="k", folds=2, method=method)
    arrays = dict(np.load("c.npz"))

    def use(meta):
        np.savez("d.npz", **arrays | {"meta": json.dumps(meta)})
        coreset = load("d.npz")
        describe(coreset)
        fit(coreset, "y", pooled=True).summary()
        merge([coreset, coreset], allow_repeats=True).save("e.npz")

    edits = spoilt(json.loads(str(arrays["meta"])))
    assert set(outcomes(lambda meta=meta: use(meta) for meta in edits)) == {"works", "refused"}


def test_a_folder_is_appended_to_a_coreset_of_format_1(version1):
    Path("more.csv").write_text("x,y,size,share\n1,2,7.00,3‰\n")
    options = {"categorical": "size", "exclude": "share", "append": True}
    for _ in range(2):
        assert compress(["spelt.csv", "more.csv"], "spelt.npz", **options).n_rows == 25


@pytest.mark.parametrize("name", ["window", "half_life"])
def test_a_coreset_that_forgets_is_read_and_goes_on(name):
    shutil.copytree(ROOT / "tests" / "version2", ".", dirs_exist_ok=True)
    frame = pd.read_csv("table.csv", na_values=[-999])
    assert verify(f"{name}.npz", "table.csv")
    close(load_model(f"{name}.json").predict(frame), fit(f"{name}.npz", "y").predict(frame))
    options = {"columns": ["x", "y"], name: 20} | ({"step": 10} if name == "window" else {})
    later = compress(frame[:10], f"{name}.npz", append=True, **options)
    ages = np.arange(50)[::-1]
    weights = 1.0 * (ages < 20) if name == "window" else 0.5 ** (ages / 20)
    both = pd.concat([frame, frame[:10]]).assign(w=weights).dropna()
    close(fit(later, "y").coefficients["x"], np.polyfit(both.x, both.y, 1, w=both.w**0.5)[0])
