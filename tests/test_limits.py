"""The memory limit, and the turn to a sketch, as groups and levels appear."""

import os
import subprocess
import sys

import numpy as np
import oracle
import pandas as pd
import pytest
from support import COMMAND, close, run, sample

import lmsstream
from lmsstream import compress, fit, load, merge, verify
from lmsstream.pipeline import memory
from lmsstream.pipeline.executors import Executor, Task
from lmsstream.pipeline.inputs import Inputs
from lmsstream.pipeline.plan import Plan, choose_recipe
from lmsstream.table.options import Options

# A child's peak starts from its parent's size, so a small process in between does the measuring.
PEAK = (
    "import resource, subprocess, sys;"
    "done = subprocess.run(sys.argv[1:], stdout=subprocess.DEVNULL);"
    "print(done.returncode, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)"
)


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
    "levels": ((30_000, 1, 1, 1000), {"categorical": "k"}),
    "folds": ((1_000_000, 7, 1, 1), {"folds": 200}),
    "groups and folds": ((120_000, 2, 5000, 1), {"by": "g", "folds": 50}),
    "groups and levels": ((60_000, 2, 1000, 200), {"by": "g", "categorical": "k"}),
    "all three": ((600_000, 3, 300, 12), {"by": "g", "categorical": "k", "folds": 5}),
}


@pytest.mark.parametrize("name", SHAPES)
def test_the_peak_is_under_the_projection_and_a_lower_limit_is_refused_in_time(name):
    shape, options = SHAPES[name]
    write(*shape)
    status, peak, said = peak_of(options, "8GB")
    assert status == 0, said
    coreset, inputs = load("c.npz"), Inputs.open("t.parquet", Options.of(options))
    plan = Plan.of(inputs, choose_recipe(inputs, Options.of(options)))
    work = plan.growth(len(coreset.columns), len(coreset.parts))
    print(f"{name}: peak {peak / 1e6:.0f} MB, projected {memory.project(work, 2) / 1e6:.0f} MB")
    assert peak <= memory.project(work, 2) <= 4 * peak
    assert all(len(part.weights) <= part.n_rows for part in coreset.parts.values())
    limit = max(memory.project(work, 1) - 10**7, memory.project(plan.work, 1) - 1)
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
    def growth(width, parts):
        return memory.Workload(width=9, leaf_rows=10**6, reading_bytes=0, parts=max(parts, 1))

    executor = Executor(2, memory.project(growth(9, 5000), 1))
    room, seen = executor.fit(growth), []

    def task():
        seen.append(executor.workers)
        room(9, 5000)
        return executor.workers

    assert executor.run([Task(task), Task(task)]) == [1, 1] and seen[0] == 2
    with pytest.raises(lmsstream.RunError, match="the limit is"):
        room(9, 6000)


LATE = sample(6000).assign(k=np.r_[np.arange(4000) % 5, np.arange(2000) // 14])


def test_auto_turns_to_a_sketch_in_mid_run_whatever_the_workers(small_leaves, caplog):
    LATE.to_csv("t.csv", index=False)
    first = compress("t.csv", categorical="k", workers=1)
    assert first.method == "sketch" and "the result is a sketch" in caplog.text
    assert first == compress("t.csv", categorical="k", workers=2) and verify(first, "t.csv")
    design = pd.get_dummies(LATE.drop(columns="y"), columns=["k"], dtype=float)
    close(
        list(fit(first, "y").coefficients.values())[:3],
        np.linalg.lstsq(design, LATE.y)[0][:3],
        1e-10,
    )

    def stop(rows, share):
        if rows > 5000:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        compress("t.csv", "c.npz", categorical="k", workers=1, checkpoint_every=0, progress=stop)
    assert compress("t.csv", "c.npz", categorical="k") == first and "Resuming" in caplog.text


def test_auto_turns_in_a_stream_a_merge_and_an_append():
    early, late = LATE[:4000], LATE[4000:]
    truth = fit(compress(LATE, categorical="k", method="sketch"), "y").coefficients
    compress(early, "c.npz", categorical="k")
    assert load("c.npz").method == "rows"
    for coreset in (
        lmsstream.StreamingCoreset(categorical="k").update(early).update(late).result(),
        merge([compress(late, categorical="k"), "c.npz"]),
        compress(late, "c.npz", categorical="k", append=True),
    ):
        assert coreset.method == "sketch"
        close(fit(coreset, "y").coefficients, list(truth.values()), atol=1e-11)


def test_a_sketch_of_few_rows_has_no_more(small_leaves):
    table = np.random.default_rng(0).normal(size=(12, 20))
    merged = merge([compress(rows, method="sketch") for rows in np.split(table, [1, 2, 7])])
    merged.save("c.npz")
    assert len(merged) == 12 and load("c.npz") == merged
    error, bound = oracle.distortion(table, None, merged.rows, merged.weights)
    assert error <= bound


def test_the_kernels_are_compiled_although_numba_is_told_not_to():
    sample().to_csv("t.csv", index=False)
    run("compress", "t.csv", "--out", "c.npz", env=os.environ | {"NUMBA_DISABLE_JIT": "1"})
    assert load("c.npz") == compress("t.csv")
