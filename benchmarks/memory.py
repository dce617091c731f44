"""Peak resident memory with two workers, against the projection and at ten times the rows."""

import time

from benchmarks import tables
from benchmarks.measure import LMSSTREAM, Setup, peak_bytes, print_row
from lmsstream.coreset.node import Needs
from lmsstream.pipeline.inputs import Inputs
from lmsstream.pipeline.memory import Workload
from lmsstream.table.options import Options

FORMATS = ("HDF5", "gzip HDF5", "Zarr", "Parquet", "CSV")
GROUPS = 5000
CASES = [
    *((form, 21, (2_500_000, 25_000_000), {}) for form in FORMATS),
    *(("Parquet", w, (20_000_000,), {"by": "label"}) for w in (9, 21)),
    *((form, 101, (2_000_000,), {"method": "rows"}) for form in ("HDF5", "Zarr", "Parquet", "CSV")),
    *((form, 1000, (200_000,), {}) for form in ("HDF5", "Zarr", "Parquet", "CSV")),
    ("Parquet", 9, (20_000_000,), {}),
    ("Parquet", 9, (20_000_000,), {"formula": "log(x0+9)~log(x1+9)*x2", "where": "x3<1"}),
    ("HDF5", 9, (10_000_000,), {"folds": 5}),
    ("HDF5", 9, (2_000_000,), {"degree": 4}),
]


def run(setup: Setup) -> None:
    print_row("table", "seconds", "peak, MB", "projected, MB", heading=True)
    for form, width, sizes, options in CASES[:1] if setup.quick else CASES:
        flags = [str(word) for name, value in options.items() for word in (f"--{name}", value)]
        levels = GROUPS if "by" in options else 0
        for rows in sizes:
            if setup.only in (name := " ".join([f"{form}, {rows / 1e6:g}M × {width}", *flags])):
                path = tables.write(setup.scratch, form, setup.rows(rows), width, levels)
                work = Workload.of(Inputs.open(path, Options.of(options))).grown(
                    Needs(width, levels)
                )
                projected, began = work.peak_bytes(2), time.perf_counter()
                peak = peak_bytes(
                    *LMSSTREAM,
                    "compress",
                    path,
                    "--out",
                    setup.scratch / "c.npz",
                    "--overwrite",
                    "--workers",
                    2,
                    *flags,
                )
                shown = f"{peak / 1e6:.0f}" if peak <= projected else f"**{peak / 1e6:.0f}, over**"
                print_row(
                    name, f"{time.perf_counter() - began:.1f}", shown, f"{projected / 1e6:.0f}"
                )
                tables.remove(path)
