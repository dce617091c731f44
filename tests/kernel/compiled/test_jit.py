import os

from support import run, sample

from lmsstream import compress, load


def test_the_kernels_are_compiled_although_numba_is_told_not_to():
    sample().to_csv("t.csv", index=False)
    run("compress", "t.csv", "--out", "c.npz", env=os.environ | {"NUMBA_DISABLE_JIT": "1"})
    assert load("c.npz") == compress("t.csv")
