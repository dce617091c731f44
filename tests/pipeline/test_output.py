"""Nothing is destroyed: what a command may replace, and runs side by side."""

import os
import shutil
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import filelock
import pandas as pd
import pytest
from click.testing import CliRunner
from support import assert_stands_for, sample

from lmsstream import RunError, StreamingCoreset, UsageError, compress, files, load
from lmsstream.cli.main import main

FRAME = sample(900)


def call(line):
    """In this process, which is quicker. Gives the error, if there is one."""
    return CliRunner().invoke(main, line.split()).exception


CORESETS = [
    "mine.npz",
    "meta.npz",
    "mine.csv",
    "m.json",
    "stream.npz",
    "history.npz",
    "gone.npz",
    "changed.npz",
]


@pytest.mark.parametrize(
    ("command", "outputs"),
    [
        ("compress a.csv --out", [*CORESETS, "chunks.npz"]),
        ("merge a.npz b.npz --out", CORESETS),
        ("fit a.npz --target y --out", ["mine.csv", "mine.json", "b.npz"]),
        ("fit a.npz --target y --plot", ["mine.svg"]),
        ("predict m.json a.csv --out", ["mine.csv", "mine.parquet", "b.csv"]),
    ],
)
def test_what_cannot_be_made_again_needs_overwrite(folder, command, outputs):
    for name in outputs:
        before = Path(name).read_bytes()
        error = call(f"{command} {name}")
        assert isinstance(error, UsageError) and "`overwrite=True`" in str(error), name
        assert Path(name).read_bytes() == before
        assert call(f"{command} {name} --overwrite") is None
        assert Path(name).read_bytes() != before


def test_the_same_command_runs_twice(folder):
    os.mkdir("data")
    shutil.copy("a.csv", "data")
    for line in (
        "compress a.csv --out new.npz",
        "compress b.csv --out new.npz",
        "compress data --out data/new.npz",
        "merge a.npz stream.npz history.npz --out all.npz",
        "fit a.npz --target y --out new.json --plot new.png",
        "fit a.npz --model pca --out new.json --plot new.svg",
        "fit a.npz --target y,a --plot new.pdf",
        "predict new.json a.csv --out new.csv",
        "predict m.json a.csv --out new.csv",
        "predict m.json a.csv --out new.parquet",
        "predict m.json data/*.csv --out data/new.csv",
    ):
        assert (call(line), call(line)) == (None, None), line
    assert len(pd.read_csv("data/new.csv")) == load("data/new.npz").n_rows == 300
    for _ in range(2):
        assert compress(FRAME, "table.npz") == compress(iter([FRAME]), "chunks.npz")


def test_a_source_that_has_changed_is_compressed_again_by_the_same_command(folder):
    assert_stands_for(compress("today.npy", "changed.npz"), -FRAME)
    with pytest.raises(UsageError, match="a pipe or a stream"):
        compress(FRAME, "chunks.npz")


def test_an_output_that_is_no_file_is_refused(folder):
    os.mkfifo("pipe")
    os.symlink("loop", "loop")
    for out in ("pipe", "loop", "x" * 300):
        assert "Cannot write" in str(call(f"compress a.csv --out {out}"))


def test_a_merge_follows_a_stream_forward_but_not_back(folder):
    stream = StreamingCoreset().update(FRAME[:100])
    stream.result().save("early.npz")
    stream.update(FRAME[100:]).result().save("late.npz")
    assert call("merge a.npz early.npz --out all.npz") is None
    assert call("merge a.npz late.npz --out all.npz") is None
    assert "a pipe or a stream" in str(call("merge a.npz early.npz --out all.npz"))


def test_a_file_with_the_checkpoints_name_is_left_alone(folder):
    Path("new.npz.checkpoint").write_text("mine")
    compress("a.csv", "new.npz", checkpoint_every=0)
    assert Path("new.npz.checkpoint").read_text() == "mine"


def test_appends_exclude_each_other(folder, monkeypatch):
    with ThreadPoolExecutor() as pool:
        list(pool.map(lambda name: compress(f"{name}.csv", "all.npz", append=True), "abc"))
    assert load("all.npz").n_rows == 900 and not list(Path().glob(".*"))
    monkeypatch.setattr(files, "_LOCK_SECONDS", 0.1)
    with files.exclusive("a.npz"), ThreadPoolExecutor(1) as pool:
        lines = ("merge a.npz b.npz --out a.npz", "compress b.csv --out a.npz --append")
        for refusal in pool.map(call, lines):
            assert isinstance(refusal, RunError) and "Another run" in str(refusal)
    assert load("a.npz").n_rows == 300


def test_a_lock_holds_although_its_file_is_removed_at_each_release():
    inside, most = [], []

    def enter(_):
        with files.exclusive("c.npz"):
            inside.append(1)
            threading.Event().wait(0.001)
            most.append(len(inside))
            inside.pop()

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(enter, range(100)))
    assert set(most) == {1}


def test_a_release_leaves_the_file_that_the_next_holder_has_made(monkeypatch):
    release = filelock.FileLock.release

    def overtaken(lock, force=False):
        if lock.is_locked:
            Path(lock.lock_file).touch(exist_ok=False)
        release(lock, force)

    monkeypatch.setattr(filelock.FileLock, "release", overtaken)
    with files.exclusive("c.npz"):
        pass
    assert Path(".c.npz.lock").exists()
