import subprocess
import sys

import pytest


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
