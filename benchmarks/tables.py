"""Seeded tables, in memory and as files."""

import shutil
from collections.abc import Iterator
from pathlib import Path

import h5py
import numpy as np
import pyarrow as pa
import zarr
from pyarrow import csv, parquet

from lmsstream.arrays import Floats

SUFFIXES = {"HDF5": "h5", "gzip HDF5": "gz.h5", "Zarr": "zarr", "Parquet": "parquet", "CSV": "csv"}
CSV_BYTES_PER_NUMBER = 9.4


def table(rows: int, width: int, kind: str = "plain", seed: int = 0) -> Floats:
    rng = np.random.default_rng(seed)
    values = rng.standard_normal((rows, width))
    if kind == "whitening":
        values[:, 1] = values[:, 0] + 1e-7 * values[:, 1]
    if kind == "drift":
        values[:, 0] = 1.7e9 + np.arange(rows)
    if kind == "ill-conditioned":  # singular values from 1 to 1e-7, in no column's own direction
        axes = np.linalg.qr(rng.standard_normal((width, width))).Q
        values = values @ (np.logspace(0, -7, width)[:, None] * axes)
    if kind == "real-like":
        _make_real_like(values, rng)
    if kind in ("positive", "gaps"):  # as prices and distances are
        values = 100 * np.exp(values)
    if kind == "gaps":
        values[:, :3][rng.random((rows, 3)) < 0.05] = np.nan
    if kind == "regression":
        values[:, -1] += values[:, :-1] @ np.linspace(0, 1, width - 1)
    return values


def _make_real_like(values: Floats, rng: np.random.Generator) -> None:
    """Skewed, correlated columns, two nearly equal, four rare flags and a sorted timestamp."""
    rows = len(values)
    values += rng.standard_normal((rows, 1))
    np.exp(0.7 * values, out=values)
    values[:, 0] = 1.7e9 + np.cumsum(rng.exponential(3, rows)).round()
    values[:, 1:5] = rng.random((rows, 4)) < [1e-2, 3e-3, 1e-3, 1e-4]
    values[:, 6] = values[:, 5] + 1e-6 * values[:, 6]


def _blocks(rows: int, width: int, kind: str) -> Iterator[tuple[int, Floats]]:
    step = 1 << 20 if width < 30 else 1 << 15
    for start in range(0, rows, step):
        yield start, table(min(step, rows - start), width, kind, start).round(6)


def write(
    folder: Path, form: str, rows: int, width: int, levels: int = 0, kind: str = "plain"
) -> Path:
    """With `levels`, a CSV or Parquet file has one more column, `label`, of text in no order."""
    path = folder / f"{rows}x{width}.{SUFFIXES[form]}"
    chunks = (min(rows, 1 << 16 if width < 30 else 1 << 11), width)
    if form == "Zarr":
        array = zarr.create_array(path, shape=(rows, width), chunks=chunks, dtype="f8")
        for start, block in _blocks(rows, width, kind):
            array[start : start + len(block)] = block
    elif "HDF5" in form:
        packing = (
            {"chunks": chunks, "compression": "gzip", "compression_opts": 1}
            if "gzip" in form
            else {}
        )
        with h5py.File(path, "w") as file:
            dataset = file.create_dataset("table", (rows, width), "f8", **packing)
            for start, block in _blocks(rows, width, kind):
                dataset[start : start + len(block)] = block
    else:
        fields = [(f"x{j}", pa.float64()) for j in range(width)]
        schema = pa.schema(fields + [("label", pa.string())] * bool(levels))
        names = pa.array([f"level {k}" for k in range(levels)])
        with (csv.CSVWriter if form == "CSV" else parquet.ParquetWriter)(path, schema) as writer:
            for start, block in _blocks(rows, width, kind):
                columns = list(block.T)
                if levels:
                    codes = np.random.default_rng(start + 1).integers(levels, size=len(block))
                    columns.append(names.take(codes))
                writer.write_table(pa.table(columns, schema=schema))
    return path


def remove(path: Path) -> None:
    shutil.rmtree(path) if path.is_dir() else path.unlink()
