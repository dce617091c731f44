"""lmsstream beside its peers."""

from collections.abc import Iterator

from benchmarks import charts, in_memory, processes
from benchmarks.measure import Result, Setup, print_row


def results(setup: Setup) -> Iterator[Result]:
    for suite in (*in_memory.SUITES, *processes.SUITES):
        yield from suite(setup)


def run(setup: Setup) -> None:
    print_row("work", "beside", "ours, s", "peer, s", "reading, s", "ratio", heading=True)
    ratios = {}
    for result in results(setup):
        ratio = result.ours / result.theirs
        times = (f"{own:.3g}" if own else "" for own in (result.ours, result.theirs, result.limit))
        print_row(
            result.work, result.peer, *times, f"{ratio:.2g}" if ratio < 0.1 else f"{ratio:.2f}"
        )
        ratios[f"{result.work} / {result.peer}"] = ratio
    charts.ratios(ratios, setup.charts / "speed.png")
