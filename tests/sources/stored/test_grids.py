"""Broadcasting by the names of dimensions, in files and in xarray's Datasets, and netCDF-3."""

import pickle
from pathlib import Path

import netCDF4
import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
import xarray as xr
from support import assert_holds_frame, assert_same_table, close, run, shared

import lmsstream
from lmsstream import DataError, NotExactError, compress, fit, verify
from lmsstream.pipeline.inputs import Inputs
from lmsstream.sources.stored import netcdf3
from lmsstream.table.options import Options

pytestmark = pytest.mark.usefixtures("small_leaves")
RNG = np.random.default_rng(0)
DIMS = ("time", "lat", "lon")
GRID = xr.Dataset(
    {
        "sst": (DIMS, RNG.normal(size=(24, 9, 12))),
        "t2m": (DIMS, RNG.normal(size=(24, 9, 12))),
        "height": (("lon", "lat"), RNG.exponential(size=(12, 9))),
        "co2": ("time", RNG.normal(size=24)),
        "enso": ("time", RNG.normal(size=24)),
    },
    {
        "time": pd.date_range("2000", periods=24, freq="MS"),
        "lat": np.linspace(-80, 80, 9),
        "lon": np.arange(12) * 30.0,
    },
)
GRID["t2m"] = GRID.t2m + GRID.sst / 2 - GRID.height + GRID.co2 - abs(GRID.lat) / 10
GRID["sst"] = GRID.sst.where(GRID.height < 2)


def saved(grid, name, **settings):
    (grid.to_zarr if name.endswith("zarr") else grid.to_netcdf)(name, **settings)
    return name


FORMS = {
    "netCDF-4": lambda grid: saved(grid, "t.nc"),
    "netCDF-3": lambda grid: saved(
        grid, "t.nc", engine="scipy", unlimited_dims={"time"} & {*grid.dims}
    ),
    "Zarr": lambda grid: saved(grid.chunk({next(iter(grid.dims)): 4}), "t.zarr"),
    "in memory": lambda grid: grid,
    "lazy": lambda grid: xr.open_dataset(saved(grid, "t.nc")),
    "Dask": lambda grid: xr.open_zarr(saved(grid.chunk({next(iter(grid.dims)): 4}), "t.zarr")),
}


@pytest.fixture(params=FORMS)
def written(request):
    return FORMS[request.param]


def rows_of(grid):
    return grid.to_dataframe([dim for dim in DIMS if dim in grid.dims]).reset_index()


def test_what_has_fewer_dimensions_is_left_out_unless_named(written):
    source = written(GRID)
    coreset = compress(source)
    assert_holds_frame(coreset, rows_of(GRID)[["sst", "t2m"]])
    assert coreset.node.spec.left_out["height"] == "on fewer dimensions"
    names = ["t2m", "height", "co2", "lat"]
    coreset = compress(source, columns=names)
    assert_holds_frame(coreset, rows_of(GRID)[names])
    assert verify(coreset, source)


def test_a_latitude_weighted_regression_on_some_of_the_times(written):
    options = {"derive": "w=cos(radians(lat))", "weights": "w", "where": "time >= '2001-03'"}
    source = written(GRID)
    model = fit(source, formula="t2m ~ sst + height + co2 + abs(lat)", **options)
    rows = rows_of(GRID.sel(time=slice("2001-03", None))).dropna()
    truth = smf.wls(
        "t2m ~ sst + height + co2 + abs(lat)", rows, weights=np.cos(np.radians(rows.lat))
    ).fit()
    assert_same_table(model, truth)
    close([model.intercept, *model.coefficients.values()], truth.params, 1e-9)
    close(model.predict(source), truth.predict(rows_of(GRID)), 1e-9, 1e-12)
    assert model.n_filtered == 14 * 108


def test_it_is_one_command_which_reads_only_those_times():
    FORMS["Zarr"](GRID)
    inputs = Inputs.open("t.zarr", Options.of({"where": "year(time) == 2001 and lat > 0"}))
    assert [own.is_ruled_out for own in inputs.partitions(432)] == [True] * 3 + [False] * 3
    flags = "--derive", "w=cos(radians(lat))", "--weights", "w", "--where", "month(time) in [6, 7]"
    run("fit", "t.zarr", "--formula", "t2m ~ sst", *flags, "--out", "m.json")
    rows = rows_of(GRID).query("time.dt.month in [6, 7]").dropna()
    truth = smf.wls("t2m ~ sst", rows, weights=np.cos(np.radians(rows.lat))).fit()
    assert_same_table(lmsstream.load_model("m.json"), truth)


@pytest.mark.parametrize(
    ("formula", "names"),
    [
        ("co2 ~ enso", ["co2", "enso"]),
        ("height ~ lat", ["height"]),
    ],
)
def test_rows_are_never_repeated_along_a_dimension_that_nothing_named_has(written, formula, names):
    source, rows = written(GRID), rows_of(GRID[names])
    model = fit(source, formula=formula)
    assert model.n_rows == len(rows) == len(model.predict(source))
    close(model.std_errors, smf.ols(formula, rows).fit().bse.iloc[1:], 1e-9)


def test_a_target_that_would_be_repeated_is_refused():
    source = FORMS["netCDF-4"](GRID)
    compress(source, "c.npz", columns=["t2m", "co2", "enso"])
    for attempt in (
        lambda: fit(source, formula="co2 ~ enso", where="lat > 0"),
        lambda: fit(source, formula="abs(co2) ~ t2m"),
        lambda: fit(source, "co2"),
        lambda: fit("c.npz", "co2", "enso"),
        lambda: lmsstream.load("c.npz").xy("co2"),
    ):
        with pytest.raises(NotExactError, match="lacks the dimension 'lat'"):
            attempt()
    assert fit("c.npz", "t2m").n_rows == fit(source, formula="I(t2m - co2) ~ enso").n_rows == 2592


def test_a_matrix_beside_its_errors_is_no_grid_once_it_is_chosen():
    spectra = RNG.normal(size=(50, 4))
    arrays = {"spectra": (("s", "f"), spectra), "errors": (("s", "f"), spectra**2)}
    source = FORMS["netCDF-4"](xr.Dataset(arrays | {"fat": ("s", RNG.normal(size=50))}))
    with pytest.raises(NotExactError, match="`dataset`"):
        fit(source, "fat", "spectra")
    model = fit(source, "fat", "spectra", dataset=["spectra", "fat"])
    assert (model.n_rows, len(model.features)) == (50, 4)
    assert compress(xr.DataArray(spectra)) == compress(spectra)


def test_a_lone_map_is_a_grid_and_a_lone_matrix_is_a_matrix(written):
    spectra = xr.Dataset(
        {
            "spectra": (("sample", "band"), RNG.normal(size=(50, 3))),
            "fat": ("sample", RNG.normal(size=50)),
        },
        {"band": [850.0, 900, 950]},
    )
    source = written(spectra)
    assert fit(source, "fat", "spectra").features == ["x0", "x1", "x2"]
    assert compress(source, columns=["spectra", "band"]).n_rows == 150
    assert fit(GRID[["height"]], formula="height ~ lon").n_rows == 108


@pytest.mark.parametrize("engine", ["netcdf4", "scipy"])
@pytest.mark.parametrize("decoded", [True, False])
def test_a_dataset_has_the_gaps_and_the_calendar_of_its_file(engine, decoded):
    form = "NETCDF4" if engine == "netcdf4" else "NETCDF3_CLASSIC"
    with netCDF4.Dataset("t.nc", "w", format=form) as file:
        file.createDimension("time", 40), file.createDimension("x", 5)
        time = file.createVariable("time", "f8", ("time",))
        time.units, time.calendar, time[:] = "days since 2000-02-01", "360_day", np.arange(40)
        for name, kind in (("packed", "i2"), ("ranged", "i2"), ("plain", "f4")):
            variable = file.createVariable(name, kind, ("time", "x"))
            variable.set_auto_maskandscale(False)
            variable[:38] = RNG.integers(0, 120, (38, 5))
            if kind == "i2":
                variable.scale_factor, variable.add_offset = 0.1, 273.15
        file["ranged"].valid_range = np.array([10, 100], "i2")
        file["ranged"][38:], file["plain"][38], file["packed"][39] = 50, 1, 1
    with netCDF4.Dataset("t.nc") as file:
        truth = pd.DataFrame(
            {name: file[name][:].filled(np.nan).ravel() for name in ("packed", "ranged", "plain")}
        )
    dataset = xr.open_dataset("t.nc", engine=engine, decode_cf=decoded)
    for source in ("t.nc", dataset):
        assert_holds_frame(compress(source), truth)
        assert compress(source, where="time <= '2000-02-30'").n_filtered == 50


def test_a_partition_of_a_dataset_carries_only_its_own_part():
    first = next(Inputs.open(GRID, Options()).partitions(108))
    assert len(pickle.dumps(first)) < GRID.nbytes / 4


def test_a_data_array_of_three_dimensions():
    assert_holds_frame(compress(GRID.t2m, columns=["t2m", "lon"]), rows_of(GRID)[["t2m", "lon"]])


@pytest.mark.parametrize(
    "name", ["wild/xarray_v2_ocean_colour.zarr", "wild/netcdf4_sentinel3a_waves.nc"]
)
def test_published_files_and_their_datasets_agree(name):
    file, dataset = (
        compress(shared(name)),
        compress(xr.open_dataset(shared(name), engine="zarr" if "zarr" in name else None)),
    )
    assert (file.n_rows, set(file.columns)) == (dataset.n_rows, set(dataset.columns))
    means = dict(zip(dataset.columns, dataset.factor.mean, strict=True))
    close([means[name] for name in file.columns], file.factor.mean, 1e-9)


@pytest.mark.parametrize("form", ["NETCDF3_CLASSIC", "NETCDF3_64BIT_OFFSET", "NETCDF3_64BIT_DATA"])
@pytest.mark.parametrize("kinds", [["i1"], ["i2", "f8", "i1", "f4", "i4"]])
@pytest.mark.parametrize("records", [None, 301])
def test_netcdf3_is_read_as_its_library_reads_it(form, kinds, records, monkeypatch):
    monkeypatch.setattr(netcdf3, "_SPARE_BYTES", 100)
    kinds = [*kinds, "u2", "i8"] if "DATA" in form and len(kinds) > 1 else kinds
    with netCDF4.Dataset("t.nc", "w", format=form) as file:
        file.title = "odd"
        for dim, size in (("time", records), ("x", 3), ("letter", 5)):
            file.createDimension(dim, size)
        file.createVariable("scalar", "f8")[...] = 1
        file.createVariable("site", "S1", ("x", "letter"))[:] = (
            np.array([b"ab", b"cde", b"fghij"]).view("S1").reshape(3, 5)
        )
        for kind in kinds:
            file.createVariable(kind, kind, ("time", "x"))[:301] = RNG.integers(0, 50, (301, 3))
        truth = pd.DataFrame({kind: np.asarray(file[kind][:]).ravel() for kind in kinds})
    coreset = compress("t.nc", columns=kinds, by="site")
    assert coreset.groups == ("ab", "cde", "fghij")
    assert_holds_frame(coreset, truth)


def test_a_damaged_netcdf3_header_is_an_error():
    data = Path(FORMS["netCDF-3"](GRID)).read_bytes()
    for place in range(4, 600, 4):
        Path("bad.nc").write_bytes(data[:place] + b"\x7f\xff\xff\xf0" + data[place + 4 :])
        try:
            Inputs.open("bad.nc", Options())
        except lmsstream.LmsstreamError as error:
            assert "bad.nc" in str(error) or "size" in str(error)
    Path("bad.nc").write_bytes(data[:100])
    with pytest.raises(DataError, match="cut off"):
        compress("bad.nc")
