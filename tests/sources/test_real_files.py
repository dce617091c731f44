import numpy as np
import pandas as pd
import pytest
import tables
import xarray as xr
from support import HOUSES, POWER, close, shared

import lmsstream


def shower(path):
    with tables.open_file(path) as file:
        return pd.DataFrame(file.get_node("/simulation/event/subarray/shower").read())


def numeric_blocks(path):
    """pandas itself would unpickle the other blocks."""
    with tables.open_file(path) as file:
        blocks = [
            node
            for node in file.get_node("/table")
            if node.name.endswith("_values") and not isinstance(node, tables.VLArray)
        ]
        names = [
            file.get_node("/table", node.name.replace("values", "items")).read().astype(str)
            for node in blocks
        ]
        return pd.concat(
            [
                pd.DataFrame(node.read(), columns=own)
                for node, own in zip(blocks, names, strict=True)
            ],
            axis=1,
        )


def variables(path, **options):
    with xr.open_dataset(path, **options) as dataset:
        return dataset.to_dataframe()


FILES = {
    HOUSES: (pd.read_csv, {}, 21_613),
    POWER: (lambda path: pd.read_csv(path, sep=";", na_values="?"), {}, 12_255),
    "wild/AirQualityUCI.csv": (
        lambda path: pd.read_csv(path, sep=";", decimal=",", na_values=[-200]).dropna(
            axis=1, how="all"
        ),
        {"na_values": "-200"},
        827,
    ),
    "wild/co2_mm_mlo.csv": (
        lambda path: pd.read_csv(path, comment="#", na_values=[-9.99, -0.99]),
        {"na_values": {"sdev": -9.99, "unc": -0.99}},
        598,
    ),
    "wild/r_write_csv_Hitters.csv": (lambda path: pd.read_csv(path, index_col=0), {}, 263),
    "wild/pandas_fixed_fact.hdf": (numeric_blocks, {}, 400),
    "wild/pytables_compound_cta_dl1.h5": (
        shower,
        {"dataset": "simulation/event/subarray/shower"},
        1110,
    ),
    "wild/netcdf4_sentinel3a_waves.nc": (variables, {}, 5999),
    "wild/xarray_v2_ocean_colour.zarr": (lambda path: variables(path, engine="zarr"), {}, 65_455),
}


@pytest.mark.parametrize("name", FILES)
def test_means_covariance_and_row_count(name):
    read, options, count = FILES[name]
    frame = read(shared(name)).select_dtypes(["number", "bool"]).dropna().astype(float)
    coreset = lmsstream.compress(shared(name), **options)
    assert coreset.n_rows == len(frame) == count
    assert set(coreset.columns) == set(frame.columns)
    frame = frame[list(coreset.columns)]
    scale = np.where(frame.nunique() > 1, frame.std(), np.maximum(frame.abs().max(), 1))
    factor, table = coreset.factor, (frame - frame.mean()) / scale
    close((factor.origin - frame.mean() + factor.remainder) / scale, table.mean(), atol=1e-12)
    spread = factor.centred / scale
    close(spread.T @ spread / count, table.cov(ddof=0), atol=1e-12)
