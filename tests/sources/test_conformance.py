"""The conformance suite: every format gives the same table through the same protocol."""

import gzip
import pickle
import shutil
from pathlib import Path

import dask.array as da
import dask.dataframe as dd
import deltalake
import h5py
import hdf5plugin
import numpy as np
import polars as pl
import pyarrow as pa
import pytest
import scipy.sparse
import xarray as xr
import zarr
from support import arrow_stream, assert_stands_for, close, golden_folds, sample

import lmsstream
from lmsstream.pipeline.inputs import Inputs
from lmsstream.sources.text import partitions as text_partitions
from lmsstream.table.blocks import to_block
from lmsstream.table.options import Options

FRAME = sample()
TABLE = FRAME.to_numpy()
WRITERS = {}


def form(name):
    def register(write):
        WRITERS[name] = lambda: (write(name), name)[1]
        return write

    return register


def hdf5(name, userblock=0, **settings):
    @form(name)
    def write(path):
        with h5py.File(path, "w", userblock_size=userblock) as file:
            file.create_dataset("deep/table", data=TABLE, **settings)


hdf5("contiguous.h5")
hdf5("userblock.h5", 512)
hdf5("big-endian.h5", dtype=">f8")
hdf5("chunked.h5", chunks=(97, 3))
hdf5("gzip.h5", chunks=(1100, 3), compression="gzip")
hdf5("shuffled.h5", chunks=(650, 4), compression="gzip", shuffle=True, dtype=">f8")
hdf5("checksummed.h5", chunks=(650, 4), compression="gzip", fletcher32=True)
hdf5("lzf.h5", compression="lzf")
hdf5("blosc.h5", **hdf5plugin.Blosc())
hdf5("zstd.h5", **hdf5plugin.Zstd())


@form("x-and-y.h5")
def _(path):
    with h5py.File(path, "w") as file:
        file["X"], file["y"], file["notes"] = TABLE[:, :3], TABLE[:, 3], np.arange(7)


@form("compound.h5")
def _(path):
    with h5py.File(path, "w") as file:
        file["events"] = FRAME.to_records(index=False)


@form("columns.h5")
def _(path):
    with h5py.File(path, "w") as file:
        for name in FRAME:
            file[f"run/{name}"] = FRAME[name]


@form("grids.h5")
def _(path):
    with h5py.File(path, "w") as file:
        for name in FRAME:
            file.create_dataset(
                name, data=FRAME[name].to_numpy().reshape(3, 20, 50), chunks=(1, 7, 9)
            )


@form("matlab.mat")
def _(path):
    with h5py.File(path, "w", userblock_size=512) as file:
        file["X"], file["y"] = TABLE[:, :3].T, TABLE[:, 3:].T
        file["X"].attrs["MATLAB_class"] = file["y"].attrs["MATLAB_class"] = np.bytes_("double")


@form("zipped.zarr.zip")
def _(path):
    zarr.create_array("inner.zarr", data=TABLE, chunks=(500, 4))
    shutil.make_archive("zipped.zarr", "zip", ".", "inner.zarr")


@form("folder")
def _(path):
    Path(path).mkdir()
    FRAME[:1000].to_csv(f"{path}/1.csv", index=False)
    FRAME[1000:2000][["y", "a", "c", "b"]].to_csv(f"{path}/2.csv", index=False)
    FRAME[2000:].to_parquet(f"{path}/3.parquet")
    Path(path, "_SUCCESS").touch()
    Path(path, "README.txt").write_text("Three parts.")


def grids():
    return xr.Dataset(
        {name: (("u", "v"), FRAME[name].to_numpy().reshape(60, 50)) for name in FRAME},
        {"u": np.arange(60.0)},
    )


form("fixed.h5")(lambda path: FRAME.to_hdf(path, key="frame"))
form("table.h5")(lambda path: FRAME.to_hdf(path, key="frame", format="table", data_columns=["b"]))
form("grids.nc")(lambda path: grids().to_netcdf(path))
form("xarray2.zarr")(lambda path: grids().to_zarr(path, zarr_format=2))
form("xarray3.zarr")(lambda path: grids().to_zarr(path, zarr_format=3, consolidated=False))
form("v2.zarr")(lambda path: zarr.create_array(path, data=TABLE, chunks=(256, 3), zarr_format=2))
form("fortran.zarr")(
    lambda path: zarr.create_array(
        path, data=TABLE.astype(">f8"), chunks=(256, 3), zarr_format=2, order="F"
    )
)
form("big-endian.zarr")(
    lambda path: zarr.create_array(
        path, data=TABLE, chunks=(256, 3), serializer=zarr.codecs.BytesCodec(endian="big")
    )
)
form("v3.zarr")(lambda path: zarr.create_array(path, data=TABLE, chunks=(1000, 4)))
form("shards.zarr")(
    lambda path: zarr.create_array(path, data=TABLE, chunks=(100, 4), shards=(1000, 4))
)
form("rows.npy")(lambda path: np.save(path, np.ascontiguousarray(TABLE)))
form("columns.npy")(lambda path: np.save(path, np.asfortranarray(TABLE)))
form("records.npy")(lambda path: np.save(path, FRAME.to_records(index=False)))
form("groups.parquet")(lambda path: FRAME.to_parquet(path, row_group_size=300))
form("indexed.parquet")(lambda path: FRAME.set_index(np.arange(3000) ** 2).to_parquet(path))
form("plain.csv")(lambda path: FRAME.to_csv(path, index=False))
form("indexed.csv")(lambda path: FRAME.to_csv(path))
form("bare.csv")(lambda path: FRAME.to_csv(path, index=False, header=False))
form("notes.csv")(lambda path: FRAME.assign(note='a "b",\n1,2,3,4,c').to_csv(path, index=False))
form("windows.tsv")(
    lambda path: FRAME.to_csv(path, index=False, sep="\t", encoding="utf-16", lineterminator="\r\n")
)
form("numpy.txt")(lambda path: np.savetxt(path, TABLE, header="a b c y"))
form("misnamed.csv")(
    lambda path: Path(path).write_bytes(gzip.compress(FRAME.to_csv(index=False).encode()))
)
form("text.csv.zst")(
    lambda path: Path(path).write_bytes(
        pa.compress(FRAME.to_csv(index=False).encode(), "zstd", asbytes=True)
    )
)
form("batches.feather")(lambda path: FRAME.to_feather(path, chunksize=300))
form("indexed.feather")(lambda path: FRAME.set_index(np.arange(3000) ** 2).to_feather(path))
form("polars.arrow")(lambda path: pl.from_pandas(FRAME).write_ipc(path, compression="zstd"))
form("stream.arrows")(lambda path: Path(path).write_bytes(arrow_stream(FRAME, 450)))
form("stream.arrows.gz")(lambda path: Path(path).write_bytes(gzip.compress(arrow_stream(FRAME))))
form("lines.jsonl")(lambda path: FRAME.to_json(path, orient="records", lines=True))
form("lines.jsonl.gz")(lambda path: FRAME.to_json(path, orient="records", lines=True))
form("lake")(
    lambda path: FRAME.assign(k=np.arange(3000) // 700).to_parquet(path, partition_cols="k")
)
form("delta")(lambda path: deltalake.write_deltalake(path, FRAME))
form("station.dat")(
    lambda path: Path(path).write_text(
        "Shed\n" + FRAME.to_csv(index=False).replace("\n", "\nm,s,V,K\n", 1) + "\nEnd of data\n"
    )
)
for kind in ("CLASSIC", "64BIT_OFFSET", "64BIT_DATA"):
    form(f"{kind}.nc")(
        lambda path, kind=kind: grids().to_netcdf(path, format=f"NETCDF3_{kind}", engine="netcdf4")
    )
form("records.nc")(lambda path: grids().to_netcdf(path, engine="scipy", unlimited_dims="u"))


@form("group-per-column.h5")
def _(path):
    with h5py.File(path, "w") as file:
        for name in FRAME:
            file[f"table/columns/{name}/data"] = FRAME[name]


for suffix in ("gz", "bz2", "xz", "zip"):
    form(f"text.csv.{suffix}")(lambda path: FRAME.to_csv(path, index=False))
WRITERS |= {
    "array": lambda: TABLE,
    "pair": lambda: (TABLE[:, :3], TABLE[:, 3]),
    "pandas": lambda: FRAME,
    "polars": lambda: pl.from_pandas(FRAME),
    "chunks": lambda: [FRAME[:10], FRAME[:0], FRAME[10:]],
    "dask array": lambda: da.from_array(TABLE, chunks=(400, 3)),
    "dask frame": lambda: dd.from_pandas(FRAME, npartitions=5),
    "zarr array": lambda: zarr.array(TABLE),
    "sparse": lambda: scipy.sparse.csc_array(TABLE),
    "sparse pair": lambda: (scipy.sparse.coo_matrix(TABLE[:, :3]), TABLE[:, 3]),
    "dataset": grids,
    "lazy dataset": lambda: xr.open_dataset(WRITERS["grids.nc"]()),
    "dask dataset": lambda: grids().chunk(u=7, v=20),
}


@pytest.fixture(params=WRITERS)
def source(request, small_leaves, monkeypatch):
    monkeypatch.setattr(text_partitions, "HELD_BYTES", 20_000)
    return WRITERS[request.param]()


def test_partitions_pickle_and_give_every_row_in_order(source):
    inputs = Inputs.open(source, Options())
    partitions = [pickle.loads(pickle.dumps(partition)) for partition in inputs.partitions(700)]
    blocks = [
        [to_block(chunk, inputs.spec).values for chunk in partition.read()]
        for partition in partitions
    ]
    np.testing.assert_array_equal(np.vstack([values for own in blocks for values in own]), TABLE)
    assert [partition.count() for partition in partitions] == [sum(map(len, own)) for own in blocks]
    assert inputs.spec.columns in (
        ("a", "b", "c", "y"),
        ("x0", "x1", "x2", "x3"),
        ("x0", "x1", "x2", "y"),
    )


def test_any_number_of_workers_gives_one_exact_coreset(source):
    coreset = lmsstream.compress(source, workers=1, folds=3)
    assert coreset == lmsstream.compress(source, workers=3, folds=3)
    assert_stands_for(coreset, TABLE)
    np.testing.assert_array_equal(coreset.fold, golden_folds(3000, 3)[coreset.index])
    assert lmsstream.verify(coreset, source)


def test_blocks_and_a_choice_of_columns(source):
    coreset = lmsstream.compress(source, folds=7, fold_rule="blocks")
    chosen = lmsstream.compress(source, columns=[coreset.columns[3], coreset.columns[0]])
    close([part.n_rows for part in coreset.parts.values()], [429] * 4 + [428] * 3)
    assert (np.diff(coreset.fold[np.argsort(coreset.index)]) >= 0).all()
    assert_stands_for(chosen, TABLE[:, [3, 0]])


def test_the_first_rows_alone(source):
    coreset = lmsstream.compress(source, max_rows=1234, folds=2, fold_rule="blocks")
    assert_stands_for(coreset, TABLE[:1234])
    assert [part.n_rows for part in coreset.parts.values()] == [617, 617]
    assert lmsstream.verify(coreset, source)


def test_a_generator_may_reuse_its_buffer(small_leaves):
    def chunks(buffer):
        for start in range(0, 3000, 100):
            buffer[:] = TABLE[start : start + 100]
            yield buffer

    assert_stands_for(lmsstream.compress(chunks(np.empty((100, 4)))), TABLE)
    with pytest.raises(lmsstream.UsageError, match="only once"):
        lmsstream.compress(chunks(np.empty((100, 4))), folds=2, fold_rule="blocks")


@pytest.mark.parametrize("mode", ["r", "r+"])
def test_an_open_hdf5_dataset(mode):
    with h5py.File(WRITERS["gzip.h5"](), mode) as file:
        assert_stands_for(lmsstream.compress(file["deep/table"]), TABLE)


def test_a_lazy_polars_frame():
    assert_stands_for(lmsstream.compress(pl.from_pandas(FRAME).lazy()), TABLE)


def test_globs_and_their_mistakes():
    WRITERS["folder"]()
    assert_stands_for(lmsstream.compress("folder/*.csv"), TABLE[:2000])
    FRAME[["a", "b"]].to_csv("narrow.csv", index=False)
    for given, cause in [
        ("absent.csv", "no file absent.csv"),
        ("folder/*.h5", "no table file"),
        (["folder/1.csv", "./folder/1.csv"], "twice"),
        (["folder/1.csv", "narrow.csv"], "narrow.csv lacks the columns 'c', 'y'"),
    ]:
        with pytest.raises(lmsstream.LmsstreamError, match=cause):
            lmsstream.compress(given)


@pytest.mark.parametrize(
    "name",
    [
        "contiguous.h5",
        "gzip.h5",
        "rows.npy",
        "groups.parquet",
        "batches.feather",
        "stream.arrows",
        "lines.jsonl",
        "CLASSIC.nc",
        "records.nc",
        "zipped.zarr.zip",
        "text.csv.gz",
        "text.csv.bz2",
        "text.csv.xz",
        "text.csv.zst",
        "text.csv.zip",
    ],
)
def test_a_cut_off_file_is_an_error(name):
    path = Path(WRITERS[name]())
    path.write_bytes(path.read_bytes()[:-2000])
    with pytest.raises(lmsstream.DataError, match=name):
        lmsstream.compress(name)
