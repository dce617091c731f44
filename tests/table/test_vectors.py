"""Columns of vectors, matrices that are named as a whole, and sparse chunks."""

import json
from pathlib import Path

import dask.array as da
import h5py
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import scipy.sparse
from sklearn.compose import make_column_transformer
from sklearn.linear_model import LinearRegression, Ridge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder
from support import assert_stands_for, close, run

import lmsstream
from lmsstream import DataError, StreamingCoreset, UsageError, compress, fit, verify
from lmsstream.sources import parquet
from lmsstream.table import frames

pytestmark = pytest.mark.usefixtures("small_leaves")
RNG = np.random.default_rng(0)
X = RNG.normal(size=(2000, 5)).astype("f4")
Y = X @ np.arange(5.0) + RNG.normal(size=2000)
BOTH = np.c_[X, Y]
NAMES = [f"emb_{j}" for j in range(5)]
FIXED = pa.FixedSizeListArray.from_arrays(X.ravel(), 5)
SLOPES = np.linalg.lstsq(np.c_[X.astype(float), np.ones(2000)], Y)[0]


def saved(column, name="t.parquet", **more):
    pq.write_table(pa.table({"emb": column, "y": Y, **more}), name, row_group_size=600)
    return name


def json_lines():
    rows = (json.dumps({"emb": x, "y": y}) for x, y in zip(X.tolist(), Y.tolist(), strict=True))
    Path("t.jsonl").write_text("\n".join(rows))
    return "t.jsonl"


SOURCES = {
    "fixed lists": lambda: saved(FIXED),
    "lists": lambda: saved(list(X)),
    "large lists": lambda: saved(FIXED.cast(pa.large_list(pa.float64()))),
    "tensors": lambda: saved(pa.FixedShapeTensorArray.from_numpy_ndarray(X)),
    "feather": lambda: pd.DataFrame({"emb": list(X), "y": Y}).to_feather("t.ipc") or "t.ipc",
    "json lines": json_lines,
    "pandas": lambda: pd.DataFrame({"emb": list(X), "y": Y}),
    "polars": lambda: pl.DataFrame({"emb": X, "y": Y}),
    "batches": lambda: pa.table({"emb": FIXED, "y": Y}).to_batches(300),
    "a mapping": lambda: {"emb": X, "y": Y},
    "a mapping of objects": lambda: {"emb": pd.Series(list(X)).to_numpy(), "y": Y},
}


@pytest.mark.parametrize("name", SOURCES)
def test_a_vector_is_read_when_it_is_named(name):
    source = SOURCES[name]()
    assert compress(source).node.spec.left_out == {"emb": "vector"}
    coreset = compress(source, "c.npz", columns=["emb", "y"])
    assert list(coreset.columns) == [*NAMES, "y"] and verify("c.npz", source)
    assert_stands_for(coreset, BOTH)
    for model in (
        fit("c.npz", "y", "emb"),
        fit("c.npz", formula="y ~ emb"),
        fit(source, "y", ["emb"]),
        fit(source, formula="y ~ emb"),
    ):
        close([*model.coefficients.values(), model.intercept], SLOPES, 1e-9)
    model.save("m.json")
    close(
        lmsstream.load_model("m.json").predict(source),
        np.c_[X, np.ones(2000)] @ SLOPES,
        1e-9,
        1e-12,
    )


def test_the_report_says_how_to_name_it():
    printed = run("compress", saved(FIXED), "--out", "c.npz").stdout
    assert "Left out: emb (vector)" in printed and "--columns emb,y" in printed
    assert (
        "name it in --columns"
        in run("fit", "c.npz", "--target", "y", "--features", "emb", status=2).stderr
    )


def test_a_vector_as_the_target_in_a_stream_and_in_part():
    stream = StreamingCoreset(columns=["y", "emb"])
    coreset = (
        stream.update({"emb": X[:900], "y": Y[:900]})
        .update({"emb": X[900:], "y": Y[900:]})
        .result()
    )
    assert_stands_for(coreset, np.c_[Y, X])
    assert coreset.xy("emb")[1].shape == (len(coreset), 5)
    assert list(fit(saved(FIXED), "emb").targets) == list(fit(coreset, "emb").targets) == NAMES
    assert fit(coreset, formula="y ~ emb - emb_1").features == [NAMES[0], *NAMES[2:]]
    assert fit(coreset, "emb_4", "emb").features == NAMES[:4]
    assert lmsstream.fit_estimator(Ridge(), coreset, "y", "emb").coef_.shape == (5,)
    some = compress("t.parquet", columns=["emb", "y"], exclude="emb_2", where="emb_2 > 0")
    assert_stands_for(some, BOTH[:, [0, 1, 3, 4, 5]], used=X[:, 2] > 0)


def test_nulls_empty_lists_and_marks_are_gaps():
    rows = X.tolist()
    rows[3], rows[700], rows[701][2], rows[1500][0] = None, [], None, -9999.0
    coreset = compress(saved(rows), columns=["emb", "y"], na_values={"emb": -9999})
    assert_stands_for(coreset, BOTH, used=~np.isin(np.arange(2000), [3, 700, 701, 1500]))


def test_vectors_that_begin_after_many_nulls():
    frame = pd.DataFrame({"emb": [None] * 1500 + list(X[1500:]), "y": Y})
    frame.to_parquet("t.parquet")
    for source in (frame, "t.parquet"):
        assert_stands_for(
            compress(source, columns=["emb", "y"]), BOTH, used=np.arange(2000) >= 1500
        )


def test_vectors_of_other_lengths_are_refused_wherever_they_meet():
    rows = X.tolist()
    rows[1700] = rows[1700][:4]
    with pytest.raises(DataError, match="row 1700, column 'emb': its length is 4"):
        compress(saved(rows), columns=["emb", "y"])
    assert compress("t.parquet").n_rows == 2000
    with pytest.raises(DataError, match="one length in every row"):
        compress(saved(rows[::-1]), columns=["emb", "y"])
    longer = saved(list(BOTH), "longer.parquet")
    fit(saved(FIXED), "y", "emb").save("m.json")
    with pytest.raises(DataError, match="have length 6, not 5"):
        lmsstream.load_model("m.json").predict(longer)
    with pytest.raises(DataError, match="have length 6, not 5"):
        compress(["t.parquet", longer], columns=["emb", "y"])
    with pytest.raises(DataError, match="vectors of 5 numbers"):
        compress([{"emb": X, "y": Y}, {"emb": BOTH, "y": Y}], columns=["emb", "y"])
    with pytest.raises(UsageError, match="is a vector"):
        compress("t.parquet", by="emb")


def test_a_list_beside_its_own_elements_stays_left_out():
    assert compress(saved(FIXED, emb_0=X[:, 0])).columns == ("y", "emb_0")


def test_one_wide_row_group_is_shared_and_read_once(monkeypatch):
    monkeypatch.setattr(parquet, "_DEAR_WIDTH", 5)
    monkeypatch.setattr(parquet, "_DEAR_NUMBERS", 0)
    monkeypatch.setattr(parquet, "CHUNK_BYTES", 0)
    pq.write_table(pa.table({"emb": FIXED, "y": Y}), "t.parquet")
    coreset = compress("t.parquet", columns=["emb", "y"], workers=2, folds=2)
    assert coreset == compress("t.parquet", columns=["emb", "y"], workers=1, folds=2)
    assert_stands_for(coreset, BOTH)


def test_a_stored_matrix_and_the_y_of_a_pair_are_named_whole():
    with h5py.File("t.h5", "w") as file:
        file["X"], file["Y"], file["w"] = X[:, :3], X[:, 3:], Y
    for source in ("t.h5", compress("t.h5")):
        model = fit(source, "Y", "X")
        assert (model.features, list(model.targets)) == (["x0", "x1", "x2"], ["Y0", "Y1"])
    assert_stands_for(compress("t.h5", columns=["w", "X"]), np.c_[Y, X[:, :3]])
    assert compress("t.h5", exclude="X").columns == ("Y0", "Y1", "w")
    assert list(fit((X[:, :3], X[:, 3:]), "y", ["x0"]).targets) == ["y0", "y1"]


def test_sparse_chunks_are_made_dense_a_block_at_a_time(monkeypatch):
    monkeypatch.setattr(frames, "_DENSE_NUMBERS", 1500)
    sizes, dense = [], scipy.sparse.csr_array.toarray
    monkeypatch.setattr(
        scipy.sparse.csr_array, "toarray", lambda own: sizes.append(own.shape[0]) or dense(own)
    )
    table = np.where(X > 0.5, X, 0)
    sparse, weights = scipy.sparse.csr_array(table), 1 + np.abs(Y)
    assert_stands_for(
        StreamingCoreset().update(sparse, Y, weights).result(), np.c_[table, Y], weights
    )
    assert_stands_for(compress([sparse[:700], sparse[:0], sparse[700:]]), table)
    assert_stands_for(
        compress(da.from_array(table, (900, 5)).map_blocks(scipy.sparse.csr_array)), table
    )
    model = fit((sparse, pd.Series(Y)), "y")
    close(model.predict(sparse), model.predict(table), 1e-12)
    assert max(sizes) == 300
    with pytest.raises(DataError, match="X has 2,000 rows, but y has 1,999"):
        compress((sparse, Y[1:]))


def test_a_pipeline_with_a_default_one_hot_encoder():
    frame = pd.DataFrame({"x": X[:, 0].astype(float), "g": RNG.integers(20, size=2000).astype(str)})

    def fitted(estimator, **settings):
        encoder = make_column_transformer(
            (OneHotEncoder(**settings), ["g"]), remainder="passthrough"
        )
        return make_pipeline(encoder, estimator).fit(frame, Y)

    for estimator in (Ridge(3.0), LinearRegression()):
        pipeline = fitted(lmsstream.CoresetRegressor(estimator))
        assert scipy.sparse.issparse(pipeline[0].transform(frame))
        close(
            pipeline.predict(frame),
            fitted(estimator, sparse_output=False).predict(frame),
            1e-9,
            1e-11,
        )
