import os
import signal
import subprocess

import pytest
from support import COMMAND, close, run, wait_for

from lmsstream import load


@pytest.mark.parametrize("tail", ["3,17", "3"])
def test_half_a_line_from_a_producer_that_the_same_signal_killed_is_no_row(tail):
    lines = "x,y\n" + "".join(f"{k % 5},{1_700_000_000 + k}\n" for k in range(50))
    command = [*COMMAND, "compress", "-", "--out", "c.npz", "--checkpoint-every", "0.1"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, text=True) as process:
        process.stdin.write(lines + tail)
        process.stdin.flush()
        wait_for(lambda: os.path.exists("c.npz"))
        process.send_signal(signal.SIGINT)
        process.stdin.close()
    assert process.returncode == 0
    close(load("c.npz").factor.mean, [2, 1_700_000_024.5], 1e-14)


def test_a_last_line_without_a_line_break_is_a_row():
    run("compress", "-", "--out", "c.npz", input="x,y\n1,2\n3,5\n4,4")
    assert load("c.npz").n_rows == 3
