"""A real scheduler and real workers, on loopback."""

import contextlib
import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import dask
import dask.array as da
import distributed
import h5py
import pytest
from support import ROOT, assert_stands_for, crossed, run, sample, wait_for

import lmsstream

FRAME = sample()


@contextlib.contextmanager
def started(module, *arguments, **options):
    command = [
        sys.executable,
        "-m",
        f"distributed.cli.dask_{module}",
        *arguments,
        "--host",
        "127.0.0.1",
        "--no-dashboard",
        "--dashboard-address",
        "127.0.0.1:0",
    ]
    with subprocess.Popen(command, stderr=subprocess.DEVNULL, **options) as process:
        try:
            yield process
        finally:
            process.kill()


def worker(address, **options):
    return started("worker", address, "--no-nanny", "--nthreads", "1", **options)


@pytest.fixture
def address():
    with started("scheduler", "--port", "0", "--scheduler-file", "scheduler.json"):
        wait_for(
            lambda: (
                os.path.exists("scheduler.json")
                and Path("scheduler.json").read_text().endswith("}")
            )
        )
        yield json.loads(Path("scheduler.json").read_text())["address"]


def test_a_worker_killed_mid_run_loses_no_row(address, long_file):
    path, unbroken = long_file
    with (
        worker(address),
        worker(address) as doomed,
        distributed.Client(address, set_as_default=False) as client,
    ):
        client.wait_for_workers(2, timeout=60)
        shares = []

        def progress(rows, share):
            shares.append(share)
            if len(shares) == 2:
                subprocess.Popen(["sh", "-c", f"sleep 0.05; kill -9 {doomed.pid}"])

        coreset = lmsstream.compress(
            path, "c.npz", folds=3, scheduler=address, progress=progress, checkpoint_every=0.3
        )
        assert doomed.poll() == -9
    assert coreset == unbroken and shares[-1] == pytest.approx(1)


def test_an_active_client_and_the_command_line(address):
    FRAME.to_csv("t.csv", index=False)
    with h5py.File("t.h5", "w") as file:
        file["t"] = FRAME.to_numpy()
    with worker(address, cwd="/"), distributed.Client(address) as client, h5py.File("t.h5") as file:
        for source in (file["t"], da.from_array(FRAME.to_numpy(), (700, 4)), iter([FRAME])):
            assert_stands_for(lmsstream.compress(source, folds=2), FRAME)
        assert client.run(lambda dask_worker: dask_worker.state.executed_count).popitem()[1] >= 3
        run("compress", "t.csv", "--out", "c.npz", "--scheduler", address)
        run("verify", "c.npz", "t.csv", "--scheduler", address)
        # This path means the worker's own working folder there, where the file is not.
        with pytest.raises(lmsstream.DataError, match="A worker on .* cannot see"):
            lmsstream.compress("/proc/self/cwd/t.csv")


def test_every_pass_runs_on_the_cluster_with_the_same_bits(address, small_leaves):
    frame = crossed().assign(
        firm=lambda own: "firm " + own.firm.astype(str), t=lambda own: own.y > 4
    )
    frame.to_parquet("t.parquet", row_group_size=600)
    calls = [
        {"formula": "y ~ a + [d ~ z] | firm + year:k", "cluster_by": ["state", "year"]},
        {"formula": "t ~ a + k", "model": "logistic", "robust": True},
    ]
    with worker(address):
        for call in calls:
            there = lmsstream.fit("t.parquet", scheduler=address, **call)
            assert there.to_dict() == lmsstream.fit("t.parquet", **call).to_dict()


def test_a_worker_of_another_version_is_named(address):
    shutil.copytree(
        ROOT / "lmsstream", "other/lmsstream", ignore=shutil.ignore_patterns("__pycache__")
    )
    Path("other/lmsstream/version.py").write_text('__version__ = "0.0.1"')
    with (
        worker(address, cwd="other"),
        pytest.raises(lmsstream.RunError, match="runs lmsstream 0.0.1"),
    ):
        lmsstream.compress(FRAME, scheduler=address)


def test_a_cluster_without_workers_or_a_scheduler(address):
    with dask.config.set({"distributed.comm.timeouts.connect": "1s"}):
        with pytest.raises(lmsstream.RunError, match="no worker"):
            lmsstream.compress(FRAME, scheduler=address)
        with pytest.raises(lmsstream.RunError, match="Cannot reach"):
            lmsstream.compress(FRAME, scheduler="nonsense://127.0.0.1")


def test_dasks_delayed_pure_setting_merges_no_tasks(small_leaves):
    FRAME.to_parquet("t.parquet", row_group_size=300)
    loopback = {"protocol": "tcp", "host": "127.0.0.1", "dashboard_address": "127.0.0.1:0"}
    with dask.config.set(delayed_pure=True):
        assert_stands_for(lmsstream.compress(da.from_array(FRAME.to_numpy(), 300)), FRAME)
        with distributed.Client(processes=False, **loopback):
            assert_stands_for(lmsstream.compress("t.parquet"), FRAME)
            with pytest.raises(lmsstream.RunError, match="the limit is 500 MB"):
                lmsstream.compress(
                    FRAME.assign(k=FRAME.index % 1000), categorical="k", memory="500MB", by="c"
                )
