"""The cache of machine code, and what a command need not import."""

import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from support import sample, write

from lmsstream import RunError
from lmsstream.kernel import counting

SORT = """
import logging, pathlib, sys, numpy
sys.path.append(pathlib.Path("/nowhere"))  # as scripts do, although imports pass over it
from lmsstream.kernel.counting import counts_of
logging.basicConfig(stream=sys.stdout, format="compiled%(message).0s")
print(counts_of(numpy.arange(3000) % 2, 2))
"""
COMPILED, LOADED = "compiled\n[1500 1500]", "[1500 1500]"
COMPRESS = """
import sys, lmsstream
lmsstream.compress(sys.argv[1], "c.npz", workers=2, **dict(a.split("=") for a in sys.argv[2:]))
print(*sorted({"numba", "scipy", "pandas", "sklearn"} & sys.modules.keys()))
"""


def printed(script, *arguments, **environment):
    command = [sys.executable, "-c", script, *arguments]
    done = subprocess.run(command, env=os.environ | environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout.strip()


def test_code_is_compiled_once_and_again_if_its_file_is_damaged():
    assert printed(SORT, NUMBA_CACHE_DIR="cache") == COMPILED
    assert printed(SORT, NUMBA_CACHE_DIR="cache") == LOADED
    (path,) = Path("cache").iterdir()
    path.write_bytes(path.read_bytes()[:-100])
    assert printed(SORT, NUMBA_CACHE_DIR="cache") == COMPILED


def test_a_folder_that_cannot_be_written_gives_way_to_the_users_cache():
    Path("file").touch()
    folders = {"NUMBA_CACHE_DIR": "file/cache", "XDG_CACHE_HOME": "own"}
    assert [printed(SORT, **folders) for _ in range(2)] == [COMPILED, LOADED]


def test_another_processor_has_code_of_its_own():
    printed(SORT, NUMBA_CACHE_DIR="cache")
    assert printed(SORT, NUMBA_CACHE_DIR="cache", NUMBA_CPU_NAME="generic") == COMPILED


def test_a_program_that_cannot_start_python_is_told_the_way_on(monkeypatch):
    monkeypatch.setenv("NUMBA_CACHE_DIR", os.getcwd())
    monkeypatch.setattr(sys, "executable", "absent")
    monkeypatch.setattr(counting._count_codes, "_function", None)
    with pytest.raises(RunError, match="python -m lmsstream.kernel.precompile"):
        counting.counts_of(np.zeros(3000, int), 1)


def test_a_module_in_the_working_folder_is_not_run_by_the_compiler():
    Path("numba.py").write_text("raise SystemExit(1)")
    assert printed(SORT, NUMBA_CACHE_DIR="cache") == COMPILED


@pytest.mark.parametrize("name", ["t.h5", "t.csv", "t.parquet"])
def test_compressing_a_file_imports_no_large_library(name):
    assert printed(COMPRESS, write(name, sample(9000).to_numpy())) == ""


@pytest.mark.parametrize("role", ["by", "categorical"])
def test_nor_does_it_with_labels_and_gaps(role):
    frame = sample(9000).assign(g=np.array(["p", "q", None])[np.arange(9000) % 3])
    frame.loc[::7, "a"] = None
    frame.to_parquet("t.parquet")
    assert printed(COMPRESS, "t.parquet", f"{role}=g") == ""
