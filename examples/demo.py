"""Write a table, compress it, fit on the coreset, and compare with a fit on all the rows."""

import tempfile
import time
from pathlib import Path

import h5py
import numpy as np

import lmsstream

ROWS, NAMES = 3_000_000, ["area", "rooms", "age", "distance", "price"]

rng = np.random.default_rng(0)
features = rng.normal([120, 4, 40, 10], [30, 1, 15, 4], (ROWS, 4))
price = 50 + features @ [2.5, 8, -0.7, -3] + rng.normal(0, 20, ROWS)

with tempfile.TemporaryDirectory() as folder:
    table, saved = Path(folder, "houses.h5"), Path(folder, "coreset.npz")
    with h5py.File(table, "w") as file:
        file.create_dataset("houses", data=np.column_stack([features, price])).attrs["columns"] = (
            NAMES
        )
    began = time.perf_counter()
    coreset = lmsstream.compress(table, out=saved)
    print(
        f"{ROWS:,} rows ({table.stat().st_size:,} bytes) became {len(coreset)} "
        f"({saved.stat().st_size:,} bytes)"
    )
    print(f"in {time.perf_counter() - began:.1f} seconds, start-up included.\n")

model = lmsstream.fit(coreset, "price")
print(model.summary())

full = np.linalg.lstsq(np.column_stack([np.ones(ROWS), features]), price)[0]
difference = np.abs(np.array([model.intercept, *model.coefficients.values()]) / full - 1).max()
print(f"\nLargest relative difference from the fit on all rows: {difference:.1e}")
assert difference < 1e-9
