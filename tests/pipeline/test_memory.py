"""The memory limit, as groups and levels appear."""

import os
import subprocess
import sys
from pathlib import Path

import h5py
import numpy as np
import pandas as pd
import pytest
from support import COMMAND, PEAK

import lmsstream
from lmsstream import compress, load
from lmsstream.coreset.node import Needs
from lmsstream.pipeline import memory
from lmsstream.pipeline.executors import Executor, Task
from lmsstream.pipeline.inputs import Inputs
from lmsstream.table.options import Options
from lmsstream.table.spec import Spec


def write(rows, width, groups, levels):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.normal(size=(rows, width))).add_prefix("x")
    frame.assign(g=rng.integers(0, groups, rows), k=rng.integers(0, levels, rows)).to_parquet(
        "t.parquet", row_group_size=100_000
    )


def peak_of(options, limit, source="t.parquet", *more):
    flags = [f"--{name}={value}" for name, value in options.items()]
    command = [
        *COMMAND,
        "compress",
        source,
        *more,
        "--out=c.npz",
        "--workers=2",
        f"--memory={limit}",
        *flags,
    ]
    done = subprocess.run([sys.executable, "-c", PEAK, *command], capture_output=True, text=True)
    status, peak = map(int, done.stdout.split())
    return status, peak * (1 if sys.platform == "darwin" else 1024), done.stderr


SHAPES = {
    "groups": ((20_000, 100, 10_000, 1), {"by": "g"}),
    "levels": ((30_000, 7, 1, 1000), {"categorical": "k"}),
    "folds": ((1_000_000, 7, 1, 1), {"folds": 200}),
    "groups and folds": ((120_000, 2, 5000, 1), {"by": "g", "folds": 50}),
    "groups as rows": ((1_000_000, 7, 3000, 1), {"by": "g", "method": "rows"}),
    "groups and levels": ((60_000, 2, 1000, 200), {"by": "g", "categorical": "k"}),
    "all three": (
        (600_000, 3, 300, 12),
        {"by": "g", "categorical": "k", "folds": 5, "method": "rows"},
    ),
}


@pytest.mark.parametrize("name", SHAPES)
def test_the_peak_is_under_the_projection_and_a_lower_limit_is_refused_in_time(name):
    shape, options = SHAPES[name]
    write(*shape)
    status, peak, said = peak_of(options, "8GB")
    assert status == 0, said
    coreset, inputs = load("c.npz"), Inputs.open("t.parquet", Options.of(options))
    start = memory.Workload.of(inputs)
    work = start.grown(Needs(len(coreset.columns), len(coreset.parts)))
    print(f"{name}: peak {peak / 1e6:.0f} MB, projected {work.peak_bytes(2) / 1e6:.0f} MB")
    assert peak <= work.peak_bytes(2) <= 4 * peak
    assert all(len(part.weights) <= part.n_rows for part in coreset.parts.values())
    limit = max(work.peak_bytes(1) - 10**7, start.peak_bytes(1) - 1)
    status, peak, said = peak_of(options, limit)
    assert status == 1 and "the limit is" in said and peak <= limit


def test_an_append_counts_the_coreset_that_it_adds_to():
    write(100_000, 59, 1000, 1)
    compress("t.parquet", "c.npz", by="g")
    write(100, 59, 1000, 1)
    os.rename("t.parquet", "new.parquet")
    for limit, outcome in ((400e6, 1), (700e6, 1), (1500e6, 0)):
        status, peak, said = peak_of({"by": "g"}, int(limit), "new.parquet", "--append")
        assert status == outcome and peak <= limit, said


def test_tasks_that_outgrow_two_workers_are_run_again_on_one():
    work = memory.Workload(Spec(), width=9, leaf_rows=10**6, reading_bytes=0)
    executor = Executor(2, work.grown(Needs(9, 5000)).peak_bytes(1))
    room = executor.limit_to(work)
    seen = []

    def task():
        seen.append(executor.workers)
        room(Needs(9, 5000))
        return executor.workers

    assert executor.compute([Task(task), Task(task)]) == [1, 1] and seen[0] == 2
    with pytest.raises(lmsstream.RunError, match="the limit is"):
        room(Needs(9, 6000))


def test_the_projection_sets_the_workers():
    work = memory.Workload(Spec(), width=21, leaf_rows=458_752, reading_bytes=10**7)
    assert work.workers_that_fit(64, work.peak_bytes(3)) == 3
    assert work.peak_bytes(3) > work.peak_bytes(2) > work.peak_bytes(1)
    assert [memory.parse_size(size) for size in ("512MB", "1.5 GiB", 1000)] == [
        512 * 10**6,
        3 * 2**29,
        1000,
    ]


def test_one_huge_chunk_is_refused_before_it_is_read():
    with h5py.File("t.h5", "w") as file:
        file.create_dataset("t", (10**8, 4), "f8", chunks=(10**8, 4), compression="gzip")
    with pytest.raises(lmsstream.RunError, match=r"needs about \d+.* GB .* limit is 1 GB"):
        lmsstream.compress("t.h5", memory="1GB")


def test_a_containers_limit_is_found():
    Path("memory.max").write_text("1000000\n")
    Path("cpu.max").write_text("max 100000\n")
    assert set(memory._container_limits("memory.max", "none", Path())) == {10**6}
    assert memory._container_limits("cpu.max", "none", Path()) == []
