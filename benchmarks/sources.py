"""Each lazy source's peak memory at one and at ten times the rows, and embeddings beside a loop."""

import functools
import logging
import os
import shutil
import sys
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import dask.array as da
import deltalake
import numpy as np
import polars as pl
import pyarrow as pa
import xarray as xr
from pyarrow import parquet

import lmsstream
from benchmarks import tables
from benchmarks.measure import MILLION, Setup, peak_bytes, print_row

ROWS, WIDTH, BATCH_ROWS = 2 * MILLION, 9, 1 << 16
EMBEDDINGS, LENGTH = 200_000, 384
READER = (sys.executable, Path(__file__).with_name("reading.py"))


def batches(rows: int) -> Iterator[Any]:
    for start in range(0, rows, BATCH_ROWS):
        block = tables.table(min(BATCH_ROWS, rows - start), WIDTH, seed=start).round(6)
        yield pa.record_batch({f"x{j}": own for j, own in enumerate(block.T)})


def written_by(writer: Callable[..., Any]) -> Callable[[str, int], None]:
    def write(path: str, rows: int) -> None:
        with writer(path, next(batches(1)).schema) as file:
            for batch in batches(rows):
                file.write_batch(batch)

    return write


def json_lines(path: str, rows: int) -> None:
    with open(path, "wb") as file:
        for batch in batches(rows):
            pl.DataFrame(batch).write_ndjson(file)


def lake(path: str, rows: int) -> None:
    for day, batch in enumerate(batches(rows)):
        (folder := Path(path, f"day={day}")).mkdir(parents=True)
        parquet.write_table(pa.table(batch), folder / "part-0.parquet")


def delta(path: str, rows: int, **configuration: str) -> None:
    stream = pa.RecordBatchReader.from_batches(next(batches(1)).schema, batches(rows))
    deltalake.write_deltalake(path, stream, configuration=configuration)


def grid(rows: int) -> xr.Dataset:
    shape = (max(rows // 20_000, 1), 100, min(rows // 100, 200))
    values = (
        da.random.default_rng(j).standard_normal(shape, chunks=(4, -1, -1)) for j in range(WIDTH)
    )
    return xr.Dataset({f"x{j}": (("time", "lat", "lon"), own) for j, own in enumerate(values)})


def embeddings(
    path: str, rows: int, group_rows: int | None = None, kind: str = "real-like"
) -> None:
    """A real model's spectrum falls slowly, and its last layer nearly empties one direction."""
    rng = np.random.default_rng(0)
    axes = np.linalg.qr(rng.standard_normal((LENGTH, LENGTH))).Q
    sizes = np.r_[np.geomspace(1, 0.08, LENGTH - 1), 0.01] if kind == "real-like" else 1.0
    schema = pa.schema([("emb", pa.list_(pa.float32()))])
    with parquet.ParquetWriter(path, schema) as file:
        for start in range(0, rows, group_rows or rows):
            count = min(group_rows or rows, rows - start)
            block = (rng.standard_normal((count, LENGTH)) * sizes @ axes).astype(np.float32)
            block /= np.linalg.norm(block, axis=1, keepdims=True)
            lists = pa.FixedSizeListArray.from_arrays(block.ravel(), LENGTH)
            file.write_table(pa.table([lists.cast(schema.types[0])], schema=schema))


_parquet = written_by(parquet.ParquetWriter)
_stream = written_by(pa.ipc.new_stream)
_netcdf = lambda path, rows: grid(rows).to_netcdf(path)  # noqa: E731
# From each source to its writer, and the way in which benchmarks/reading.py hands it over.
SOURCES: dict[str, tuple[Callable[[str, int], object], str]] = {
    "key=value folders": (lake, "path"),
    "Delta": (delta, "path"),
    "Delta with deletion vectors": (
        functools.partial(delta, **{"delta.enableDeletionVectors": "true"}),
        "path",
    ),
    "Feather": (written_by(pa.ipc.new_file), "path"),
    "Arrow stream": (_stream, "path"),
    "Arrow stream on a pipe": (_stream, "pipe"),
    "DuckDB relation": (_parquet, "relation"),
    "pyarrow dataset": (_parquet, "dataset"),
    "JSON Lines": (json_lines, "path"),
    "JSON Lines on a pipe": (json_lines, "pipe"),
    "netCDF-3": (lambda path, rows: grid(rows).to_netcdf(path, format="NETCDF3_64BIT"), "path"),
    "lazy xarray Dataset": (_netcdf, "lazy"),
    "xarray Dataset of Dask arrays": (_netcdf, "chunked"),
    "sparse chunks": (lambda path, rows: Path(path).write_text(str(rows)), "sparse"),
    "embeddings, a tenth of the rows": (
        lambda path, rows: embeddings(path, rows // 10, 10_000),
        "vector",
    ),
}


def memory(setup: Setup) -> None:
    print_row("source", "peak at 2M rows, MB", "at 20M", "seconds at 20M", heading=True)
    names = [name for name in SOURCES if setup.only in name]
    for name in names[:1] if setup.quick else names:
        write, way = SOURCES[name]
        peaks = []
        for rows in (ROWS, 10 * ROWS):
            (folder := setup.scratch / "source").mkdir()
            write(path := str(folder / "table"), setup.rows(rows))
            began = time.perf_counter()
            peaks.append(f"{peak_bytes(*READER, way, path) / 1e6:.0f}")
            seconds = time.perf_counter() - began
            shutil.rmtree(folder)
        print_row(name, *peaks, f"{seconds:.1f}")


def gram_loop(path: str, is_tuned: bool = True) -> Any:
    """Tuned, it has short batches and reads nothing ahead, which spares it all fresh pages."""
    file = parquet.ParquetFile(
        path, **({"pre_buffer": False, "buffer_size": 1 << 16} if is_tuned else {})
    )
    total = 0
    for batch in file.iter_batches(2048) if is_tuned else file.iter_batches():
        block = batch["emb"].flatten().to_numpy().reshape(-1, LENGTH).astype(np.float64)
        total = total + block.T @ block
    return total


def speed(setup: Setup) -> None:
    headings = "compress, s", "plain loop, s", "ratio", "tuned loop, s", "ratio"
    print_row("embeddings, 200,000 × 384", *headings, heading=True)
    path = str(setup.scratch / "embeddings.parquet")
    for kind in ("real-like", "Gaussian"):
        for groups, group_rows in (("20 row groups", 10_000), ("one row group", None)):
            if setup.only in f"embeddings, {kind}, {groups}":
                embeddings(path, setup.rows(EMBEDDINGS), group_rows, kind)
                os.sync()
                loops = (functools.partial(gram_loop, path, own) for own in (False, True))
                ours = functools.partial(lmsstream.compress, path, columns="emb")
                own, *others = setup.medians(ours, *loops, repeats=15)
                shown = (f"{figure:.2f}" for other in others for figure in (other, own / other))
                print_row(f"{kind}, {groups}", f"{own:.2f}", *shown)


def run(setup: Setup) -> None:
    logging.getLogger("lmsstream").setLevel(logging.ERROR)
    speed(setup)
    print()
    memory(setup)
