import os
import subprocess
from pathlib import Path

import pandas as pd
import pytest
from support import COMMAND, assert_stands_for, feed, in_window, run, sample, wait_for

import lmsstream

FRAME = sample()
LINES = FRAME.to_csv(index=False).splitlines(keepends=True)


def published():
    return lmsstream.load("live.npz").n_rows if os.path.exists("live.npz") else 0


def serving(*flags, **more):
    return subprocess.Popen(
        [*COMMAND, "compress", "-", "--out", "live.npz", *flags],
        stdin=subprocess.PIPE,
        text=True,
        **more,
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


def test_a_limit_passed_on_a_pipe_takes_back_no_published_row():
    with serving("--checkpoint-every", "0.1", "--by", "k") as process:
        send(process, "a,k\n" + "1.5,1\n2.5,2\n" * 5)
        wait_for(lambda: published() == 10)
        process.communicate("".join(f"3.5,{k}\n" for k in range(11_000)), timeout=60)
    assert process.returncode == 1 and published() >= 10


def test_a_service_that_forgets_is_killed_and_goes_on():
    frame = feed()[["a", "y", "t"]]
    frame.loc[700, "t"] += pd.Timedelta("999D")
    lines = frame.to_csv(index=False).splitlines(keepends=True)
    flags = ["--time", "t", "--window", "3h", "--step", "1h", "--append"]
    with serving("--checkpoint-every", "0.1", *flags) as process:
        send(process, "".join(lines[:2401]))
        wait_for(lambda: published() and lmsstream.load("live.npz").node.n_read == 2400)
        process.kill()
    rest = "".join([lines[0], *lines[2401:], lines[1]])
    done = run("compress", "-", "--out", "live.npz", *flags, input=rest)
    held = in_window(frame.t.where(frame.index != 700), "3h", "1h")
    assert_stands_for(lmsstream.load("live.npz"), frame[["a", "y"]], used=held)
    assert "Held aside" in done.stderr and "when they came: 1 row" in done.stdout
    shown = "Window: 3h of t, in steps of 1h, from 2024-03-01 06:00:00 to 2024-03-01 08:19:57"
    assert shown in run("info", "live.npz").stdout


def test_its_window_may_be_without_a_row_for_a_while():
    flags = ["--window", "100", "--step", "50", "--missing", "drop", "--checkpoint-every", "0"]
    with serving(*flags, stderr=subprocess.PIPE) as process:
        send(process, "".join(LINES[:101]))
        wait_for(lambda: published() == 100)
        send(process, "1,NA,1,1\n" * 100)
        assert "recent ones have missing" in process.stderr.readline()
        process.communicate("".join(LINES[1:31]) + "1,-9999,1,1\n" * 3, timeout=60)
    assert process.returncode == 1 and published() == 30


def test_a_producer_that_begins_again_is_not_counted_twice():
    frame = feed(600)[["a", "y", "t"]]
    lines = frame.to_csv(index=False).splitlines(keepends=True)
    flags = ["--time", "t", "--window", "1d", "--append"]
    with serving("--checkpoint-every", "0", *flags) as process:
        for first, end in ((0, 4), (4, 401)):
            send(process, "".join(lines[first:end]))
            wait_for(lambda end=end: published() == end - 1)
    pipe = ["compress", "-", "--out", "live.npz", *flags]
    assert "counted twice" in run(*pipe, input="".join(lines), status=1).stderr
    assert published() == 400
    run(*pipe, input=frame.assign(t=frame.t + pd.Timedelta("2h")).to_csv(index=False))
    assert published() == 1000
