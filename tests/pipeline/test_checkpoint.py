"""Real processes: killed, resumed, and out of disk."""

import os
import random
import resource
import signal
import subprocess
import time

import numpy as np
import pytest
from support import COMMAND, assert_stands_for, run, sample, wait_for

import lmsstream

FRAME = sample()
LONG = ["compress", "--out", "c.npz", "--folds", "3", "--checkpoint-every", "0"]


def checkpoint_time():
    return os.stat("c.npz.checkpoint").st_mtime_ns if os.path.exists("c.npz.checkpoint") else None


def test_a_run_killed_at_random_moments_resumes_to_the_same_bits(long_file):
    path, unbroken = long_file
    moments = random.Random(0)
    for number in (signal.SIGKILL, signal.SIGTERM, signal.SIGINT, signal.SIGKILL):
        before = checkpoint_time()
        with subprocess.Popen(
            [*COMMAND, *LONG, path, "--workers", str(moments.choice([1, 2]))],
            stderr=subprocess.PIPE,
            text=True,
        ) as process:
            wait_for(lambda before=before: checkpoint_time() != before)
            time.sleep(moments.uniform(0, 0.02))
            process.send_signal(number)
            assert "Traceback" not in process.stderr.read()
        assert process.returncode and not os.path.exists("c.npz")
    assert "Resuming" in run(*LONG, path).stderr
    assert lmsstream.load("c.npz") == unbroken
    assert os.listdir() == ["c.npz"]


def interrupted(source, **options):
    def stop(rows, share):
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        lmsstream.compress(source, "c.npz", workers=1, progress=stop, **options)
    assert checkpoint_time()


@pytest.mark.parametrize(
    "options",
    [
        {"method": "sketch"},
        {"by": "k", "folds": 2},
        {"formula": "y ~ exp(a):C(k)", "where": "c < 4"},
        {"categorical": "k", "degree": 4, "exclude": ["b", "c"]},
    ],
)
def test_every_kind_of_state_resumes(options, small_leaves, caplog):
    FRAME.assign(k=np.arange(3000) // 1100, a=FRAME.a.mask(FRAME.b > 3)).to_csv(
        "t.csv", index=False
    )
    interrupted("t.csv", **options)
    resumed, unbroken = (
        lmsstream.compress("t.csv", "c.npz", **options),
        lmsstream.compress("t.csv", **options),
    )
    assert (
        "Resuming" in caplog.text
        and resumed == unbroken
        and resumed.node.dropped.to_json() == unbroken.node.dropped.to_json()
    )


@pytest.mark.parametrize("change", ["source", "options", "damage"])
def test_a_checkpoint_that_is_not_this_runs_is_never_used(change, small_leaves, caplog):
    table = np.random.default_rng(0).normal(size=(100_000, 4))
    np.save("t.npy", table)
    interrupted("t.npy")
    if change == "source":
        table[45_000] = 7  # between the ends that are hashed
        np.save("t.npy", table)
    if change == "damage":
        os.truncate("c.npz.checkpoint", 500)
    assert_stands_for(
        lmsstream.compress("t.npy", "c.npz", folds=2 if change == "options" else None), table
    )
    assert "Starting afresh" in caplog.text


def test_a_source_that_changes_during_the_run_is_an_error(small_leaves):
    np.save("t.npy", FRAME)
    with pytest.raises(lmsstream.DataError, match="changed while"):
        lmsstream.compress("t.npy", progress=lambda rows, share: os.utime("t.npy", (0, 0)))


def test_a_full_disk_leaves_the_earlier_file_whole():
    FRAME.to_csv("t.csv", index=False)
    earlier = lmsstream.compress(FRAME[:100], "c.npz")
    done = run(
        *LONG,
        "t.csv",
        status=1,
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (1000, 1000)),
    )
    assert "Error: Cannot write c.npz" in done.stderr
    assert lmsstream.load("c.npz") == earlier and sorted(os.listdir()) == ["c.npz", "t.csv"]
