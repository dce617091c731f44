"""The vectors have eight lanes with AVX-512, and four without it. Other tests run the host's."""

import os
import subprocess
import sys

from llvmlite import binding
from support import ROOT

from lmsstream.kernel.native import processor


def test_the_hosts_width_follows_its_processor():
    assert (8 if binding.get_host_cpu_features().get("avx512f") else 4) == processor().lanes


def test_the_other_width_holds_the_bound_and_stays_in_its_buffers(tmp_path):
    """LLVM lowers a vector of any width to what the processor has, so both run on any machine."""
    settings = {"LMSSTREAM_LANES": str(12 - processor().lanes), "NUMBA_CACHE_DIR": str(tmp_path)}
    chosen = (
        "test_arena or test_bounds or test_interleaving or test_elimination or one_leaf or wide"
        " or test_likelihood or test_effects"
    )
    command = [sys.executable, "-m", "pytest", ROOT / "tests" / "kernel", "-k", chosen]
    done = subprocess.run(
        [*command, "-q", "-x", "-p", "no:cacheprovider"],
        env=os.environ | settings,
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0 and " passed" in done.stdout, done.stdout + done.stderr
