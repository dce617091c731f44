import os

from support import run, sample

from lmsstream import compress, load


def test_the_kernels_are_compiled_although_numba_is_told_not_to():
    sample().to_csv("t.csv", index=False)
    settings = {"NUMBA_DISABLE_JIT": "1", "NUMBA_CACHE_DIR": "cache"}
    done = run(
        "compress", "t.csv", "--out", "c.npz", "--method", "sketch", env=os.environ | settings
    )
    assert "Compiling" in done.stderr and load("c.npz") == compress("t.csv", method="sketch")
