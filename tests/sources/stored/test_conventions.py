"""What stored files say of their own values: gaps, coordinates, codes, dates and holes."""

import os

import cftime
import h5py
import netCDF4
import numpy as np
import pandas as pd
import pytest
import xarray as xr
import zarr
from support import assert_holds_frame, assert_stands_for, run_json, sample

from lmsstream import DataError, RunError, compress, verify
from lmsstream.sources.stored import hdf5, source

FRAME = sample(1200)
TABLE = FRAME.to_numpy()
STEPS = np.arange(1200)


def as_netcdf4_reads(path):
    with netCDF4.Dataset(path) as file:
        columns = {
            name: np.ma.filled(v[:].astype(float), np.nan).ravel()
            for name, v in file.variables.items()
        }
    return pd.DataFrame(columns)


@pytest.mark.parametrize(
    ("dtype", "attrs", "fill"),
    [
        ("f8", {"valid_range": [-1.0, 1.5]}, None),
        ("f4", {"valid_min": np.float32(-0.1)}, None),
        ("i2", {"valid_max": np.int16(100), "scale_factor": 2.0**-7}, None),
        ("i1", {"_Unsigned": "true", "valid_range": np.int8([0, -56])}, 0),
        ("f4", {}, False),
        ("i4", {}, False),
        ("f8", {"missing_value": -5.0}, None),
    ],
)
@pytest.mark.parametrize("old", [False, True])
def test_what_netcdf_declares_missing_is_missing(dtype, attrs, fill, old):
    values = (
        (FRAME.a * (1 if dtype[0] == "f" else 40 if dtype == "i1" else 100))
        .to_numpy()
        .astype(dtype)
    )
    values[::10] = netCDF4.default_fillvals[dtype]
    with netCDF4.Dataset("t.nc", "w") as file:
        file.createDimension("n", 1200)
        file.createVariable("a", dtype, "n", fill_value=fill)[:] = values
        file.createVariable("y", "f8", "n")[:] = FRAME.y
        file["a"].setncatts(attrs)
    truth = as_netcdf4_reads("t.nc")
    if old:
        with h5py.File("t.nc", "a") as file:
            del file.attrs["_NCProperties"]
    assert truth.a.isna().any()
    assert_holds_frame(compress("t.nc"), truth)


def test_bytes_with_a_range_to_255_are_unsigned():
    with h5py.File("t.h5", "w") as file:
        file["a"], file["y"] = (STEPS % 256).astype("i1"), FRAME.y
        file["a"].attrs["valid_range"] = np.int16([0, 255])
    assert_stands_for(compress("t.h5"), np.c_[STEPS % 256, FRAME.y])


def test_a_range_of_floats_beside_packed_integers_is_of_the_unpacked_values():
    with h5py.File("t.h5", "w") as file:
        file["a"], file["y"] = STEPS.astype("i2"), FRAME.y
        file["a"].attrs.update(scale_factor=0.5, add_offset=200.0, valid_range=[250.0, 700.0])
    assert compress("t.h5").n_rows == 901


@pytest.mark.parametrize("records", [0, 1, 3])
def test_a_variable_with_fewer_records_is_missing_in_the_rest(records):
    with netCDF4.Dataset("t.nc", "w") as file:
        for dim, size in (("t", None), ("u", 10), ("v", 15)):
            file.createDimension(dim, size)
        for name, dtype, count in (("a", "f8", 8), ("b", "i2", records), ("c", "f4", 5)):
            values = (100 * FRAME[name].to_numpy()).reshape(8, 10, 15).astype(dtype)
            file.createVariable(name, dtype, ("t", "u", "v"))[:count] = values[:count]
    assert_holds_frame(compress("t.nc"), as_netcdf4_reads("t.nc").dropna(axis=1, how="all"))


def test_a_compressed_variable_that_was_never_written_is_empty():
    with netCDF4.Dataset("t.nc", "w") as file:
        file.createDimension("n", 4800)
        for name in "ab":
            file.createVariable(name, "f8", "n", compression="zlib")
        file["a"][:] = TABLE.ravel()
    assert compress("t.nc").columns == ("a",)


@pytest.mark.parametrize("form", ["chunk", "virtual", "compound", "zarr"])
def test_a_chosen_fill_value_is_missing(form):
    if form == "zarr":
        zarr.create_array("t", shape=(1500, 4), dtype="f8", fill_value=-9999)[:1200] = TABLE
    else:
        with h5py.File("t", "w") as file:
            if form == "chunk":
                file.create_dataset("t", (1500, 4), "f8", fillvalue=-9999, chunks=(1500, 4))[
                    :1200
                ] = TABLE
            elif form == "compound":
                records = FRAME.to_records(index=False)
                fill = np.array((-9999,) * 4, records.dtype)
                file.create_dataset("t", (1500,), records.dtype, fillvalue=fill)[:1200] = records
            else:
                virtual(file, fillvalue=-9999)
    assert_stands_for(compress("t"), np.pad(TABLE, ((0, 300), (0, 0))), used=np.arange(1500) < 1200)
    assert compress("t", keep_values=-9999, allow_absent=True).n_rows == 1500


def virtual(file, **options):
    with h5py.File("part.h5", "w") as part:
        part["t"] = TABLE
    layout = h5py.VirtualLayout((1500, 4), "f8")
    layout[:1200] = h5py.VirtualSource("part.h5", "t", TABLE.shape)
    file.create_virtual_dataset("t", layout, **options)


def test_an_unmapped_part_is_not_read_as_zeros():
    with h5py.File("t.h5", "w") as file:
        virtual(file)
    with pytest.raises(DataError, match="has no source.*`allow_absent"):
        compress("t.h5")


def store(columns, **options):
    group = zarr.open_group("t.zarr", mode="w")
    for name, values in columns.items():
        group.create_array(name, data=np.asarray(values), chunks=(100,), **options)
    return "t.zarr"


SPARSE = {
    "rare": STEPS % 500 == 7,
    "never": STEPS < 0,
    "after a date": STEPS >= 390,
    "until a date": STEPS < 790,
    "from a chunk's edge": STEPS >= 400,
    "batch": STEPS // 100,
    "dose": FRAME.b.to_numpy() * (STEPS >= 390),
    "dry spell": FRAME.a.clip(0).to_numpy() * (STEPS // 200 != 2),
}


@pytest.mark.parametrize("shards", [None, (200,)])
@pytest.mark.parametrize("name", SPARSE)
def test_zeros_that_zarr_left_unwritten_are_data(name, shards, small_leaves):
    frame = FRAME[["a", "y"]].assign(z=SPARSE[name])
    assert_holds_frame(compress(store(frame, shards=shards)), frame)


def test_a_matrix_of_rare_flags_reads():
    table = np.column_stack([STEPS % 500 == 7, STEPS % 700 == 30]).astype(float)
    zarr.create_array("t.zarr", data=table, chunks=(100, 2))
    assert_stands_for(compress("t.zarr"), table)


@pytest.mark.parametrize("lost", [range(5, 12), [0], [7]], ids=str)
@pytest.mark.parametrize("values", [FRAME.y, (7 * STEPS + 3) % 10], ids=["real", "counts"])
@pytest.mark.parametrize("fill", [0, np.nan])
def test_a_hole_in_a_column_that_is_hardly_ever_zero_is_damage(values, lost, fill, small_leaves):
    store({"y": values})
    zarr.open_group("t.zarr").create_array("a", data=FRAME.a.to_numpy(), fill_value=fill)
    whole = compress("t.zarr")
    for chunk in lost:
        os.remove(f"t.zarr/y/c/{chunk}")
    for call in (compress, lambda path: verify(whole, path)):
        with pytest.raises(DataError, match=f"row {100 * lost[0]}: the chunks of 'y' were never"):
            call("t.zarr")
    assert (
        compress("t.zarr", allow_absent=True).n_rows
        == compress("t.zarr", columns="a").n_rows
        == 1200
    )


def test_a_hole_in_one_column_of_a_matrix_is_damage():
    zarr.create_array("t.zarr", data=TABLE, chunks=(100, 1))
    os.remove("t.zarr/c/3/2")
    with pytest.raises(DataError, match="row 300: the chunks of 'x2'"):
        compress("t.zarr")


def test_chunks_of_whole_columns_are_decoded_once_or_refused(monkeypatch, small_leaves):
    table, decoded, inflate = np.tile(TABLE, (10, 1)), [], hdf5._inflated
    with h5py.File("t.h5", "w") as file:
        file.create_dataset("t", data=table, chunks=(12_000, 1), compression="gzip")
        file.create_dataset("big", (10**7, 100), "f8", chunks=(10**7, 1), compression="gzip")
    for limit in ("_BAND_BYTES", "_DECODED_BYTES", "_SAMPLED_BYTES"):
        monkeypatch.setattr(source, limit, 10_000)
    monkeypatch.setattr(hdf5, "_inflated", lambda *args: decoded.append(1) or inflate(*args))
    assert_stands_for(compress("t.h5", dataset="t"), table)
    assert len(decoded) == 4
    with pytest.raises(RunError, match="chunks of fewer rows"):
        compress("t.h5", dataset="big", memory="2GB")


@pytest.mark.parametrize("names", ["a", "ab"])
@pytest.mark.parametrize("shape", [(30, 40), (4, 15, 20)])
def test_auxiliary_coordinates_are_left_out_unless_named(shape, names):
    dims, size = ("t", "u", "v")[-len(shape) :], shape[-2] * shape[-1]
    dataset = xr.Dataset(
        {name: (dims, FRAME[name].to_numpy().reshape(shape)) for name in names},
        {"lat": (("u", "v"), FRAME.c[:size].to_numpy().reshape(shape[-2:]))},
    )
    dataset.to_netcdf("t.nc")
    assert_holds_frame(compress("t.nc"), dataset.to_dataframe()[list(names)])
    assert_holds_frame(compress("t.nc", columns=["a", "lat"]), dataset.to_dataframe()[["a", "lat"]])


def test_vectors_on_other_dimensions_are_not_joined(caplog):
    xr.Dataset({"a": ("t", FRAME.a), "b": ("t", FRAME.b), "c": ("s", FRAME.c)}).to_netcdf("t.nc")
    assert_holds_frame(compress("t.nc"), FRAME[["a", "b"]])
    assert "c (1200,)" in caplog.text


@pytest.mark.parametrize(
    ("units", "calendar", "first", "expected"),
    [
        ("seconds since 1992-10-08 15:15:42 -06:00", "standard", 0, "1992-10-08 21:15:42"),
        ("days since 0001-01-01", "standard", 730_000, "1999-09-02"),
        ("hours since 1800-1-1 00:00:0.0", "gregorian", 0, "1800-01-01"),
        ("days since 1850-1-1", "360_day", 59, "1850-02-30"),
    ],
)
def test_cf_times_are_cftimes(units, calendar, first, expected):
    times = ("t", first + np.arange(4.0), {"units": units, "calendar": calendar})
    xr.Dataset(
        {"a": (("t", "u", "v"), FRAME.a.to_numpy().reshape(4, 15, 20))}, {"t": times}
    ).to_netcdf("t.nc")
    assert compress("t.nc", by="t").groups[0] == expected
    assert str(cftime.num2date(first, units, calendar)).startswith(expected)


def test_an_enum_in_a_table_is_a_category():
    colour = h5py.enum_dtype({"red": 0, "blue": 42}, basetype="i1")
    records = np.zeros(1200, [("a", "f8"), ("colour", colour)])
    records["a"], records["colour"] = FRAME.a, [0, 42] * 600
    with h5py.File("t.h5", "w") as file:
        file["t"] = records
    assert compress("t.h5").columns == ("a",)
    assert compress("t.h5", categorical="colour").columns == ("a", "colour=blue", "colour=red")


def test_pandas_codes_and_periods_are_left_out_unless_named():
    frame = FRAME[["a"]].assign(k=pd.Categorical([10, 20, 50] * 400))
    frame.to_hdf("t.h5", key="f", format="table")
    frame = frame.assign(month=pd.period_range("2000-01", periods=1200, freq="M"))
    frame.to_parquet("t.parquet")
    assert run_json("compress", "t.parquet", "--out", "c.npz")["columns"] == ["a"]
    for given in (frame, "t.h5", "t.parquet"):
        assert compress(given).columns == ("a",)
        assert compress(given, by="k").groups == ("10", "20", "50")
    assert_stands_for(compress("t.parquet", columns=["a", "month"]), np.c_[FRAME.a, STEPS + 360])


def test_pandas_dates_and_nested_names():
    pd.Series(pd.date_range("2020", periods=9), name="t").to_hdf("dates.h5", key="s")
    with pytest.raises(DataError, match=r"'t' \(date\)"):
        compress("dates.h5")
    frame = FRAME.set_axis(pd.MultiIndex.from_product([["p", "q"], [1, 2]]), axis=1)
    frame.to_hdf("t.h5", key="f")
    assert compress("t.h5") == compress(frame)
