import dask.array as da
import dask.dataframe as dd
import h5py
import numpy as np
import pandas as pd
import polars as pl
import pytest
import zarr
from support import assert_holds_frame, assert_stands_for, sample

import lmsstream
from lmsstream import DataError, compress

FRAME = sample(1500)
TABLE = FRAME.to_numpy()


def on_disk(array, name):
    file = h5py.File(f"{name}.h5", "w")
    return file.create_dataset(name, data=array)


PAIRS = {
    "arrays": lambda X, Y: (X, Y),
    "lists": lambda X, Y: (X.tolist(), Y.tolist()),
    "frames without names": lambda X, Y: (pd.DataFrame(X), pd.DataFrame(Y)),
    "polars without names": lambda X, Y: (pl.DataFrame(X), pl.DataFrame(Y)),
    "dask and pandas": lambda X, Y: (da.from_array(X, 400), pd.DataFrame(Y)),
    "dask arrays": lambda X, Y: (da.from_array(X, (400, 1)), da.from_array(Y, (700, 2))),
    "dask and numpy": lambda X, Y: (da.from_array(X, 400), Y),
    "dask frames": lambda X, Y: tuple(
        dd.from_pandas(pd.DataFrame(half, columns=list(names)), npartitions=3)
        for half, names in ((X, "ab"), (Y, "cd"))
    ),
    "dask and h5py": lambda X, Y: (da.from_array(X, 400), on_disk(Y, "Y")),
    "dask and zarr": lambda X, Y: (da.from_array(X, 400), zarr.array(Y)),
    "h5py": lambda X, Y: (on_disk(X, "X"), on_disk(Y, "Y")),
    "zarr": lambda X, Y: (zarr.array(X), zarr.array(Y)),
}


@pytest.mark.parametrize("kind", PAIRS)
def test_x_and_y_of_one_width_lie_side_by_side(kind):
    coreset = compress(PAIRS[kind](TABLE[:, :2], TABLE[:, 2:]), "c.npz")
    assert_stands_for(coreset, TABLE)
    assert lmsstream.fit("c.npz", "y0").features == list(coreset.columns[:2])


def test_a_masked_y_beside_a_dask_array_is_missing():
    masked = np.arange(len(TABLE)) % 10 == 0
    coreset = compress((da.from_array(TABLE[:, :3], 400), np.ma.array(TABLE[:, 3], mask=masked)))
    assert_stands_for(coreset, TABLE, used=~masked)


def test_y_is_no_feature_in_a_stream_or_a_file():
    with h5py.File("d.h5", "w") as file:
        file["X"], file["y"] = TABLE[:, :2], TABLE[:, 2:]
    stream = lmsstream.StreamingCoreset().update(TABLE[:, :2], TABLE[:, 2:])
    for coreset in (compress("d.h5"), stream.result()):
        assert lmsstream.fit(coreset, "y1").features == ["x0", "x1"]


def test_two_frames_with_the_same_names_are_chunks():
    assert_holds_frame(compress((FRAME[:750], FRAME[750:])), FRAME)
    with pytest.raises(DataError, match="X has 1,500 rows, but y has 1,499"):
        compress((da.from_array(TABLE), da.from_array(TABLE[1:, 0])))


def test_views_of_h5py_are_read():
    records = on_disk(FRAME.to_records(index=False), "records")
    assert_holds_frame(compress(records.fields(["a", "y"])), FRAME[["a", "y"]])
    assert_stands_for(compress(on_disk(TABLE, "t").astype("f4")), TABLE.astype("f4"))
