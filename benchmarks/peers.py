"""What people run instead, each as a whole process: `python peers.py NAME FILE`."""

import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

BLOCK_ROWS = 1 << 18


def blocks(path: str) -> Iterator[Any]:
    if path.endswith("parquet"):
        import numpy as np
        from pyarrow import parquet

        for batch in parquet.ParquetFile(path, pre_buffer=False).iter_batches(BLOCK_ROWS):
            yield np.stack([column.to_numpy() for column in batch.columns]).T
        return
    if path.endswith("zarr"):
        import zarr

        array = zarr.open(path, mode="r")
    else:
        import h5py

        array = h5py.File(path)["table"]
    yield from (array[start : start + BLOCK_ROWS] for start in range(0, array.shape[0], BLOCK_ROWS))


def loop(path: str) -> None:
    print(sum(block.T @ block for block in blocks(path)))


def duckdb(path: str, grouping: str = "") -> None:
    """It adds up all that a regression needs: the count, the columns and their products."""
    import duckdb

    terms = [f"x{i}" for i in range(9)] + [f"x{i} * x{j}" for i in range(9) for j in range(i, 9)]
    sums = ", ".join(f"sum({term})" for term in terms)
    reader = "read_csv" if path.endswith("csv") else "read_parquet"
    query = f"select count(*), {sums} from {reader}(?) {grouping}"
    print(duckdb.execute(query, [path]).fetchall()[0])


def duckdb_by(path: str) -> None:
    duckdb(path, "group by label")


def dask_lstsq(path: str) -> None:
    import dask.array as da
    import h5py

    array = da.from_array(h5py.File(path)["table"], chunks=(BLOCK_ROWS, -1))
    print(da.linalg.lstsq(array[:, :-1], array[:, -1])[0].compute())


def read(path: str) -> None:
    """The limit: only reading the bytes."""
    buffer = bytearray(1 << 22)
    for name in filter(Path.is_file, [Path(path), *Path(path).rglob("*")]):
        with name.open("rb", buffering=0) as file:
            while file.readinto(buffer):
                pass


if __name__ == "__main__":
    globals()[sys.argv[1]](sys.argv[2])
