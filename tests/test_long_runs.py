"""Real processes: killed, resumed, fed by a pipe, and out of disk."""

import os
import random
import resource
import signal
import subprocess
import sys
import time
from pathlib import Path

import h5py
import numpy as np
import pytest
from support import COMMAND, assert_stands_for, run, sample, wait_for

import lmsstream
from lmsstream.pipeline import memory

FRAME = sample()
LINES = FRAME.to_csv(index=False).splitlines(keepends=True)
LONG = ["compress", "--out", "c.npz", "--folds", "3", "--checkpoint-every", "0"]


@pytest.fixture(scope="module")
def long_file(tmp_path_factory):
    path = tmp_path_factory.mktemp("long") / "long.h5"
    with h5py.File(path, "w") as file:
        file["t"] = np.random.default_rng(0).integers(-100, 100, (40_000_000, 2), np.int8)
    return path, lmsstream.compress(path, folds=3)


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
        and resumed.summary.gaps == unbroken.summary.gaps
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


def published():
    return lmsstream.load("live.npz").n_rows if os.path.exists("live.npz") else 0


def serving(*flags):
    return subprocess.Popen(
        [*COMMAND, "compress", "-", "--out", "live.npz", *flags], stdin=subprocess.PIPE, text=True
    )


def send(process, text):
    process.stdin.write(text)
    process.stdin.flush()


def test_a_slow_producers_rows_appear_and_sigterm_publishes_the_last():
    with serving("--checkpoint-every", "0.1") as process:
        for first, end in ((0, 4), (4, 501)):
            send(process, "".join(LINES[first:end]))
            wait_for(lambda end=end: published() == end - 1)
        send(process, "".join(LINES[501:701]) + LINES[701][:-3])
        process.terminate()
        assert process.wait(60) == 0
    assert_stands_for(lmsstream.load("live.npz"), FRAME[:700])


def test_a_pipe_needs_append_or_overwrite():
    pipe = ["compress", "-", "--out", "live.npz"]
    run(*pipe, input="".join(LINES[:1001]))
    assert "--append" in run(*pipe, input="".join(LINES), status=2).stderr
    Path("t.csv").write_text("".join(LINES))
    assert "--overwrite" in run("compress", "t.csv", "--out", "live.npz", status=2).stderr
    run(*pipe, "--append", input="".join(LINES[:1] + LINES[1001:]))
    assert_stands_for(lmsstream.load("live.npz"), FRAME)
    run(*pipe, "--overwrite", input="".join(LINES[:11]))
    assert published() == 10


@pytest.mark.parametrize("bad", ["1,2\n", "1,2,oops,4\n", "1,2,inf,4\n"])
def test_the_rows_before_a_bad_one_are_published(bad):
    lines = LINES + LINES[1:] * 120
    done = run(
        "compress", "-", "--out", "live.npz", input="".join([*lines, bad, *LINES[1:]]), status=1
    )
    assert f"line {len(lines) + 1}" in done.stderr and published() == len(lines) - 1


def test_the_projection_sets_the_workers():
    work = memory.Workload(width=21, leaf_rows=458_752, reading_bytes=10**7)
    assert memory.workers_that_fit(work, 64, memory.project(work, 3)) == 3
    assert memory.project(work, 3) > memory.project(work, 2) > memory.project(work, 1)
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


def test_a_limit_passed_on_a_pipe_takes_back_no_published_row():
    with serving("--checkpoint-every", "0.1", "--by", "k") as process:
        send(process, "a,k\n" + "1.5,1\n2.5,2\n" * 5)
        wait_for(lambda: published() == 10)
        process.communicate("".join(f"3.5,{k}\n" for k in range(11_000)), timeout=60)
    assert process.returncode == 1 and published() >= 10


@pytest.mark.parametrize("where", ["ctypes.CFUNCTYPE(None)(stop)()", "disguised()"])
def test_a_stop_within_the_compiler_is_a_stop(where):
    """LLVM calls back into Python, where an interrupt cannot be raised, or comes out as another."""
    script = f"""
import ctypes, signal, sys
from lmsstream.cli import main
def stop():
    signal.raise_signal(signal.SIGTERM)
def disguised():
    try:
        stop()
    except KeyboardInterrupt:
        raise RuntimeError("no compiled object yet")
main.main = lambda **options: {where}
main.run()
"""
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (1, "Stopped.\n")
