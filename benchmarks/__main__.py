import argparse
import importlib
import os
import sys
import tempfile
from pathlib import Path

from benchmarks.measure import Setup, hardware

SUITES = ("speed", "live", "fits", "passes", "paper", "memory", "sources", "large")
# These would hold the peers to slower kernels, and us to a start-up that no installed package has.
HANDICAPS = {"OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE", "PYTHONDONTWRITEBYTECODE"}


def _environment(avx2: bool) -> dict[str, str]:
    kept = {name: value for name, value in os.environ.items() if name not in HANDICAPS}
    if not avx2:
        return kept
    from llvmlite import binding

    features = binding.get_host_cpu_features().flatten().replace("+avx512", "-avx512")
    return kept | {
        "NUMBA_CPU_FEATURES": features,
        "OPENBLAS_CORETYPE": "Haswell",
        "NPY_DISABLE_CPU_FEATURES": "X86_V4 AVX512_ICL AVX512_SPR",
        "ARROW_USER_SIMD_LEVEL": "AVX2",
    }


def main() -> None:
    parser = argparse.ArgumentParser(
        prog="python -m benchmarks", description="Print each suite's table, and draw its chart."
    )
    parser.add_argument(
        "suites", nargs="*", metavar="SUITE", help=f"{', '.join(SUITES)}; by default all but large"
    )
    parser.add_argument(
        "--quick", action="store_true", help="tiny inputs, to show that it all runs"
    )
    parser.add_argument(
        "--only", default="", metavar="TEXT", help="the rows whose name holds this text"
    )
    parser.add_argument("--avx2", action="store_true", help="turn AVX-512 off, for every side")
    parser.add_argument("--charts", type=Path, default=Path("build/charts"), metavar="FOLDER")
    parser.add_argument(
        "--scratch",
        metavar="FOLDER",
        help="for data files: 5 GB, or more than the memory for large",
    )
    arguments = parser.parse_args()
    if (wanted := _environment(arguments.avx2)) != dict(os.environ):
        os.execve(sys.executable, sys.orig_argv, wanted)  # the libraries read it as they load
    if unknown := set(arguments.suites) - set(SUITES):
        parser.error(f"there is no suite {unknown.pop()!r}")
    arguments.charts.mkdir(parents=True, exist_ok=True)
    print(hardware())
    for name in arguments.suites or SUITES[:-1]:
        with tempfile.TemporaryDirectory(dir=arguments.scratch) as scratch:
            print(f"\n## {name}\n", flush=True)
            setup = Setup(arguments.quick, arguments.only, Path(scratch), arguments.charts)
            importlib.import_module(f"benchmarks.{name}").run(setup)


main()
