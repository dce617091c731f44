"""The speed table's own times, beside those of another version: python -m benchmarks.versus FOLDER

FOLDER is a checkout. Each version has a process, and they take turns, so that a slow spell of the
machine falls on both. A second argument chooses the rows whose name holds it.
"""

import os
import statistics
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack
from pathlib import Path

from benchmarks.measure import Job, Setup, hardware, print_row

ROOT = Path(__file__).parent.parent
READY = "ready"


class InTurns(Setup):
    """It times only our own job, once for each line that it is sent."""

    def medians(self, *jobs: Job, repeats: int = 5) -> list[float]:
        for _ in range(2 * repeats - 1):
            print(READY, flush=True)
            sys.stdin.readline()
            began = time.perf_counter()
            jobs[0]()
            print(time.perf_counter() - began, flush=True)
        return [1.0] * len(jobs)


def serve(only: str, scratch: Path) -> None:
    from benchmarks import speed

    for result in speed.results(InTurns(False, only, scratch, scratch)):
        print(result.work, flush=True)
        sys.stdin.readline()  # the next row is not set up while the other is still being timed


def compare(other: Path, only: str) -> None:
    print(hardware())
    print_row("work", "this, s", "the other, s", "ratio", "ratios' quartiles", heading=True)
    with ExitStack() as stack:
        children = []
        for checkout in (ROOT, other):
            scratch = Path(stack.enter_context(tempfile.TemporaryDirectory()))
            (scratch / "lmsstream").symlink_to(checkout.resolve() / "lmsstream")
            paths = {"PYTHONPATH": f"{scratch}{os.pathsep}{ROOT}", "PYTHONSAFEPATH": "1"}
            command = [sys.executable, "-m", "benchmarks.versus", "--serve", only, str(scratch)]
            pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
            children.append(
                stack.enter_context(subprocess.Popen(command, env=os.environ | paths, **pipes))
            )
        turns: list[list[float]] = []
        while said := max(child.stdout.readline().strip() for child in children):  # both say it
            if said == READY:
                turns.append([0.0, 0.0])
                for side in (0, 1) if len(turns) % 2 else (1, 0):
                    print(file=children[side].stdin, flush=True)
                    turns[-1][side] = float(children[side].stdout.readline())
                continue
            ratios = [ours / theirs for ours, theirs in turns]
            low, middle, high = statistics.quantiles(ratios) if len(ratios) > 1 else ratios * 3
            times = (f"{statistics.median(own):.3g}" for own in zip(*turns, strict=True))
            print_row(said, *times, f"{middle:.2f}", f"{low:.2f} to {high:.2f}")
            turns = []
            for child in children:
                print(file=child.stdin, flush=True)


if __name__ == "__main__":
    if sys.argv[1] == "--serve":
        serve(sys.argv[2], Path(sys.argv[3]))
    else:
        compare(Path(sys.argv[1]), "".join(sys.argv[2:3]))
