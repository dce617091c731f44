"""The vectors have eight lanes with AVX-512, and four without it. Other tests run the host's."""

import os
import subprocess
import sys

from llvmlite import binding
from support import ROOT

from lmsstream.kernel.compiled.simd import LANES

OTHER_WIDTH = """
import sys
from lmsstream.kernel import native
native.Processor.lanes = int(sys.argv[1])
from lmsstream.kernel.compiled import simd
assert simd.LANES == int(sys.argv[1])
import pytest
sys.exit(pytest.main(sys.argv[2:]))
"""


def test_the_hosts_width_follows_its_processor():
    assert (8 if binding.get_host_cpu_features().get("avx512f") else 4) == LANES


def test_the_other_width_holds_the_bound_and_stays_in_its_buffers(tmp_path):
    """LLVM lowers a vector of any width to what the processor has, so both run on any machine."""
    lanes = 4 if LANES == 8 else 8
    folder = ROOT / "tests" / "kernel"
    chosen = [folder / "test_arena.py", folder / "test_bounds.py", folder / "test_reduction.py"]
    done = subprocess.run(
        [
            *(sys.executable, "-c", OTHER_WIDTH, str(lanes), *chosen),
            *(
                "-q",
                "-x",
                "-p",
                "no:cacheprovider",
                "-k",
                "leaves_its or many_groups or one_leaf or bounds or wide",
            ),
        ],
        env=os.environ | {"NUMBA_CACHE_DIR": str(tmp_path)},
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0 and " passed" in done.stdout, done.stdout + done.stderr
