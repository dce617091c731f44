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
    values = np.random.default_rng(seed).standard_normal((rows, width))
    if kind == "whitening":
        values[:, 1] = values[:, 0] + 1e-7 * values[:, 1]
    if kind == "drift":
        values[:, 0] = 1.7e9 + np.arange(rows)
    if kind == "regression":
        values[:, -1] += values[:, :-1] @ np.linspace(0, 1, width - 1)
    return values


def _blocks(rows: int, width: int) -> Iterator[tuple[int, Floats]]:
    step = 1 << 20 if width < 30 else 1 << 15
    for start in range(0, rows, step):
        yield start, table(min(step, rows - start), width, seed=start).round(6)


def write(folder: Path, form: str, rows: int, width: int) -> Path:
    path = folder / f"{rows}x{width}.{SUFFIXES[form]}"
    chunks = (min(rows, 1 << 16 if width < 30 else 1 << 11), width)
    if form == "Zarr":
        array = zarr.create_array(path, shape=(rows, width), chunks=chunks, dtype="f8")
        for start, block in _blocks(rows, width):
            array[start : start + len(block)] = block
    elif "HDF5" in form:
        packing = (
            {"chunks": chunks, "compression": "gzip", "compression_opts": 1}
            if "gzip" in form
            else {}
        )
        with h5py.File(path, "w") as file:
            dataset = file.create_dataset("table", (rows, width), "f8", **packing)
            for start, block in _blocks(rows, width):
                dataset[start : start + len(block)] = block
    else:
        schema = pa.schema([(f"x{j}", pa.float64()) for j in range(width)])
        with (csv.CSVWriter if form == "CSV" else parquet.ParquetWriter)(path, schema) as writer:
            for _, block in _blocks(rows, width):
                writer.write_table(pa.table(list(block.T), schema=schema))
    return path


def remove(path: Path) -> None:
    shutil.rmtree(path) if path.is_dir() else path.unlink()
