"""HDF5 and Zarr as people have them."""

import json
import os
import pickle
import shutil
import subprocess
import sys
from pathlib import Path

import h5py
import netCDF4
import numpy as np
import pandas as pd
import pytest
import xarray as xr
import zarr
from support import assert_holds_frame, assert_stands_for, sample

import lmsstream
from lmsstream import DataError, UsageError, compress

FRAME = sample(1200)
TABLE = FRAME.to_numpy()


def write(path="t.h5", **arrays):
    with h5py.File(path, "w") as file:
        for name, array in arrays.items():
            file[name] = array
    return path


def test_several_tables_are_listed_and_chosen_by_name():
    write(
        X_train=TABLE[:900, :3],
        y_train=TABLE[:900, 3],
        X_test=TABLE[900:, :3],
        y_test=TABLE[900:, 3],
    )
    with pytest.raises(UsageError, match=r"`dataset=\['X_train', 'y_train'\]` .*900 × 4"):
        compress("t.h5")
    assert_stands_for(compress("t.h5", dataset=["X_test", "/y_test"]), TABLE[900:])
    with pytest.raises(UsageError, match="Did you mean 'X_test'"):
        compress("t.h5", dataset="X_tst")


def test_equal_tall_matrices_are_not_taken_for_grids():
    write(train=TABLE[:600], test=TABLE[600:])
    with pytest.raises(UsageError, match="several tables"):
        compress("t.h5")
    assert compress("t.h5", dataset="/").n_rows == 2400


def test_x_and_y_of_different_lengths():
    with pytest.raises(DataError, match=r"X \(1200, 3\), y \(1199,\)"):
        compress(write(X=TABLE[:, :3], y=TABLE[1:, 3]))


@pytest.mark.parametrize("where", ["attribute", "beside"])
def test_names_come_from_the_file(where):
    with h5py.File(write(data=TABLE), "a") as file:
        (file["data"].attrs if where == "attribute" else file)["columns"] = list(FRAME)
    assert_holds_frame(compress("t.h5"), FRAME)


@pytest.mark.parametrize("form", ["fixed", "table"])
def test_pandas_frames_of_mixed_types(form):
    numbers = FRAME.assign(k=np.arange(1200), flag=FRAME.a > 0, small=FRAME.b.astype("f4"))
    frame = numbers.assign(word="text", day=pd.date_range("2020", periods=1200), nothing=np.nan)
    frame.to_hdf("t.h5", key="deep/frame", format=form)
    assert_holds_frame(compress("t.h5"), numbers)


def test_a_pandas_category_is_read_as_its_labels():
    frame = FRAME.assign(kind=pd.Categorical(np.where(FRAME.a > 0, "up", "down")))
    frame.to_hdf("t.h5", key="frame", format="table")
    assert_holds_frame(compress("t.h5"), FRAME)
    assert_holds_frame(compress("t.h5", categorical="kind"), pd.get_dummies(frame, prefix_sep="="))


class Leaves:
    def __reduce__(self):
        return os.mkdir, ("unpickled",)


def test_pickles_are_never_run():
    FRAME.to_hdf("t.h5", key="frame", format="table")
    with h5py.File("t.h5", "a") as file:
        file["frame"].attrs["info"] = np.bytes_(pickle.dumps(Leaves(), 0))
    assert_holds_frame(compress("t.h5"), FRAME)
    np.save("objects.npy", np.array([Leaves()]))
    with pytest.raises(DataError, match="pickled"):
        compress("objects.npy")
    assert not Path("unpickled").exists()


@pytest.mark.parametrize("path", ["packed.nc", "packed2.zarr", "packed3.zarr"])
def test_packing_and_fill_values_are_decoded(path):
    frame = FRAME.mask(FRAME > 4)
    dataset = frame.set_index(pd.date_range("2020", periods=1200, name="time")).to_xarray()
    encoding = {
        "a": {"dtype": "i2", "scale_factor": 2**-10, "add_offset": 1.0, "_FillValue": -32767},
        "b": {"_FillValue": -999.0},
        "c": {"dtype": "f4", "_FillValue": -999.9},
    }
    if path.endswith("nc"):
        dataset.to_netcdf(path, encoding=encoding)
    else:
        dataset.to_zarr(path, encoding=encoding, zarr_format=int(path[6]), consolidated=False)
    with xr.open_dataset(
        path, **({} if path.endswith("nc") else {"consolidated": False})
    ) as decoded:
        assert_holds_frame(compress(path), decoded.to_dataframe()[list(FRAME)])


def test_unwritten_netcdf_values_are_missing():
    with netCDF4.Dataset("t.nc", "w") as file:
        file.createDimension("n", 1200)
        file.createVariable("a", "f8", "n")[:] = FRAME.a
        file.createVariable("b", "f8", "n")[:1000] = FRAME.b[:1000]
    assert_holds_frame(compress("t.nc"), FRAME[["a", "b"]][:1000].reindex(range(1200)))


def test_grids_are_matched_by_dimension_and_offer_their_coordinates():
    a, b = TABLE[:, 0].reshape(30, 40), TABLE[:, 1].reshape(30, 40)
    dataset = xr.Dataset(
        {"a": (("u", "v"), a), "b": (("v", "u"), b.T)}, {"v": np.arange(40.0) ** 2}
    )
    dataset.to_netcdf("t.nc")
    assert_holds_frame(
        compress("t.nc", columns=["a", "b", "v"]),
        dataset.to_dataframe(["u", "v"]).reset_index()[["a", "b", "v"]],
    )


def half_written(form, fill):
    if form == "zarr":
        array = zarr.create_array(
            "t.zarr", shape=(1200, 4), chunks=(100, 2), dtype="f8", fill_value=fill
        )
        array[:700] = TABLE[:700]
        return "t.zarr"
    with h5py.File("t.h5", "w") as file:
        settings = (
            {"compression": "gzip", "chunks": (700, 4)} if form == "gzip" else {"chunks": (100, 2)}
        )
        file.create_dataset("t", (1200, 4), "f8", fillvalue=fill, **settings)[:700] = TABLE[:700]
    return "t.h5"


@pytest.mark.parametrize("form", ["zarr", "hdf5", "gzip"])
def test_rows_of_absent_chunks(form):
    path = half_written(form, 0.0)
    with pytest.raises(DataError, match="row 700: .*`allow_absent"):
        compress(path)
    assert_stands_for(compress(path, allow_absent=True), np.pad(TABLE[:700], ((0, 500), (0, 0))))
    shutil.rmtree("t.zarr", ignore_errors=True)
    assert compress(half_written(form, np.nan)).n_dropped == 500


def test_zeros_that_were_written_or_fill_one_column_are_data():
    table = TABLE * (np.arange(1200) >= 300)[:, None]
    with h5py.File("t.h5", "w") as file:
        file.create_dataset("t", data=table, chunks=(100, 4))
    assert_stands_for(compress("t.h5"), table)
    sparse = TABLE * [1, 0, 1, 1]
    zarr.create_array("t.zarr", data=sparse, chunks=(100, 1))
    assert_stands_for(compress("t.zarr"), sparse)


def test_a_dataset_that_was_never_written():
    with h5py.File("t.h5", "w") as file:
        file.create_dataset("t", (100, 3), "f8")
    with pytest.raises(DataError, match="never written"):
        compress("t.h5")


def test_a_virtual_dataset_needs_its_sources():
    layout = h5py.VirtualLayout((1200, 4), "f8")
    for k in (0, 1):
        layout[600 * k : 600 * k + 600] = h5py.VirtualSource(
            write(f"{k}.h5", t=TABLE[600 * k :][:600]), "t", (600, 4)
        )
    with h5py.File("all.h5", "w") as file:
        file.create_virtual_dataset("t", layout)
    assert_stands_for(compress("all.h5"), TABLE)
    os.remove("1.h5")
    with pytest.raises(DataError, match="1.h5 is missing"):
        compress("all.h5")


def test_a_zarr_array_with_a_pickle_codec_is_refused():
    zarr.create_array("t.zarr", data=TABLE, zarr_format=2)
    metadata = Path("t.zarr/.zarray")
    metadata.write_text(
        json.dumps(json.loads(metadata.read_text()) | {"compressor": {"id": "pickle"}})
    )
    Path("t.zarr/0.0").write_bytes(pickle.dumps(Leaves()))
    with pytest.raises(DataError, match="pickle"):
        compress("t.zarr")
    assert not Path("unpickled").exists()


def test_too_many_columns_are_refused_at_once():
    with h5py.File("t.h5", "w") as file:
        file.create_dataset("t", (10**6, 5001), "f8", chunks=(10, 100))
    with pytest.raises(DataError, match="5,001 columns, and the limit is 5,000"):
        compress("t.h5")


def test_a_fault_names_its_row_and_column():
    table = TABLE.copy()
    table[1100, 2] = np.inf
    with pytest.raises(
        lmsstream.DataError, match="t.h5, row 1100, column 'x2': the value is infinite"
    ):
        compress(write(t=table))


@pytest.mark.parametrize("form", ["fixed", "table", "nc"])
def test_dates_and_booleans_are_the_same_labels_as_in_csv(form):
    frame = FRAME[["a"]].assign(
        day=pd.Timestamp("2021-06-01") + pd.to_timedelta(np.arange(1200) % 2, "D"), up=FRAME.a > 0
    )
    frame.assign(a=frame.a + 1).to_csv("t.csv", index=False)
    if form == "nc":
        frame.rename_axis("n").to_xarray().to_netcdf("t.h5")
    else:
        frame.to_hdf("t.h5", key="frame", format=form)
    coreset = compress(["t.csv", "t.h5"], by="day", categorical="up", columns="a")
    assert (coreset.groups, coreset.columns) == (
        ("2021-06-01", "2021-06-02"),
        ("a", "up=False", "up=True"),
    )


def test_arrays_that_do_not_fit_are_named(caplog):
    assert compress(write(a=FRAME.a, b=FRAME.b, c=FRAME.c[1:])).columns == ("a", "b")
    assert "c (1199,)" in caplog.text
    with pytest.raises(DataError, match="differ in their rows"):
        compress(write(data=TABLE.T, target=FRAME.y))
    with pytest.raises(DataError, match="no dense table"):
        compress(write(data=FRAME.a, indices=np.arange(1200), indptr=np.arange(5)))


def test_default_names_do_not_depend_on_the_order_of_datasets():
    write(X=TABLE[:, :3], y=TABLE[:, 3])
    assert compress("t.h5", dataset=["y", "X"]).columns == ("y", "x0", "x1", "x2")


def test_a_series_and_a_column_named_index():
    FRAME.a.to_hdf("series.h5", key="s")
    FRAME.reset_index().to_hdf("frame.h5", key="f", format="table")
    assert_holds_frame(compress("series.h5"), FRAME[["a"]])
    assert_holds_frame(compress("frame.h5"), FRAME.reset_index())


def test_a_long_user_block_and_a_soft_link_that_is_named():
    with h5py.File("t.bin", "w", userblock_size=1 << 15) as file:
        file["raw/d"], file["data"], file["lost"] = (
            TABLE,
            h5py.SoftLink("/raw"),
            h5py.SoftLink("/x"),
        )
    for dataset in (None, "data", "data/d"):
        assert_stands_for(compress("t.bin", dataset=dataset), TABLE)
    with pytest.raises(DataError, match="links to /x, which is missing"):
        compress("t.bin", dataset="lost")


def test_a_file_that_its_writer_holds_open_for_readers():
    script = (
        "import h5py, sys; file = h5py.File('t.h5', 'w', libver='latest');"
        "file['d'] = [[1.0, 2], [3, 5]]; file.swmr_mode = True; print(flush=True); sys.stdin.read()"
    )
    with subprocess.Popen([sys.executable, "-c", script], stdin=-1, stdout=-1) as writer:
        writer.stdout.readline()
        assert compress("t.h5").rows.tolist() == [[1, 2], [3, 5]]


def test_an_array_that_zarr_cannot_open_spoils_no_other(caplog):
    group = zarr.open_group("t.zarr")
    group.create_array("deep/X", data=TABLE)
    group.create_array("notes", data=np.arange(3))
    described = Path("t.zarr/notes/zarr.json")
    described.write_text(described.read_text().replace("int64", "unheard-of"))
    assert_stands_for(compress("t.zarr", dataset="deep/X"), TABLE)
    assert not caplog.text
    assert_stands_for(compress("t.zarr"), TABLE)
    assert "zarr cannot open it: 'notes'" in caplog.text
    with pytest.raises(DataError, match="unheard-of"):
        compress("t.zarr", dataset="notes")


@pytest.mark.filterwarnings("ignore:Stored array in format 3.0")
def test_names_beyond_latin_in_a_npy_file():
    np.save("t.npy", np.ones(5, [("温度", "f8"), ("b", "f8")]))
    assert compress("t.npy").columns == ("温度", "b")
