"""Compress a source in a process that imports nothing else: `python reading.py WAY FILE`."""

import logging
import os
import subprocess
import sys
from pathlib import Path
from typing import Any

import lmsstream


def source(way: str, path: str) -> Any:
    if way == "pipe":
        reading, writing = os.pipe()
        subprocess.Popen(["cat", path], stdout=writing)
        os.close(writing)
        return f"/dev/fd/{reading}"
    if way == "relation":
        import duckdb

        return duckdb.read_parquet(path)
    if way == "dataset":
        from pyarrow import dataset

        return dataset.dataset(path)
    if way in ("lazy", "chunked"):
        import xarray

        return xarray.open_dataset(path, chunks={"time": 4} if way == "chunked" else None)
    if way == "sparse":
        from scipy import sparse

        count = max(int(Path(path).read_text()) // 100_000, 1)
        return (sparse.random_array((100_000, 9), density=0.2, rng=k) for k in range(count))
    return path


if __name__ == "__main__":
    logging.disable()
    way, path = sys.argv[1:]
    lmsstream.compress(source(way, path), workers=2, columns="emb" if way == "vector" else None)
