"""An HDF5 file larger than the machine's memory."""

import os
import time

import psutil

import lmsstream
from benchmarks import tables
from benchmarks.measure import LMSSTREAM, Setup, peak_bytes, print_row, process
from benchmarks.processes import PEERS


def run(setup: Setup) -> None:
    rows = setup.rows(int(1.25 * psutil.virtual_memory().total) // 72)
    path, out = tables.write(setup.scratch, "HDF5", rows, 9), setup.scratch / "c.npz"
    os.sync()
    began = time.perf_counter()
    peak = peak_bytes(*LMSSTREAM, "compress", path, "--out", out, "--overwrite")
    seconds = time.perf_counter() - began
    (reading,) = setup.medians(process(*PEERS, "read", path), repeats=1)
    print_row(
        "rows",
        "file, GB",
        "seconds",
        "only reading, s",
        "peak, MB",
        "coreset, bytes",
        "distortion",
        heading=True,
    )
    figures = (
        f"{path.stat().st_size / 1e9:.1f}",
        f"{seconds:.1f}",
        f"{reading:.1f}",
        f"{peak / 1e6:.0f}",
    )
    print_row(
        f"{rows:,}",
        *figures,
        f"{out.stat().st_size:,}",
        f"{lmsstream.verify(out, path).distortion:.1e}",
    )
