import argparse
import importlib
import os
import sys
import tempfile
from pathlib import Path

from benchmarks.measure import Setup, hardware

SUITES = ("speed", "fits", "paper", "memory", "large")
BLAS_OVERRIDES = {"OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE"}


def main() -> None:
    if BLAS_OVERRIDES & os.environ.keys():  # they would hold the peers to slower kernels
        kept = {name: value for name, value in os.environ.items() if name not in BLAS_OVERRIDES}
        os.execve(sys.executable, sys.orig_argv, kept)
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
    parser.add_argument("--charts", type=Path, default=Path("build/charts"), metavar="FOLDER")
    parser.add_argument(
        "--scratch",
        metavar="FOLDER",
        help="for data files: 5 GB, or more than the memory for large",
    )
    arguments = parser.parse_args()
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
