"""The progress of a pass: the rows, the rate and the time left, on standard error."""

import contextlib
import sys
import time
from collections.abc import Callable, Iterator

Report = Callable[[int, float], None]  # rows read, and their share of the input (0 if unknown)
Progress = Report | bool | None  # True to have it shown


def showing(progress: Progress) -> contextlib.AbstractContextManager[Report | None]:
    if progress is True:
        return bar("Reading") if sys.stderr.isatty() else _line()
    return contextlib.nullcontext(progress or None)


class _Pace:
    def __init__(self) -> None:
        self._first: tuple[int, float] | None = None  # a resumed run starts with rows in hand
        self._passes = 1
        self._last = 0, 0.0

    def text(self, rows: int, share: float) -> str:
        if rows < self._last[0] or (share > 0.999 and (rows, share) == self._last):
            self._passes, self._first = self._passes + 1, None
        self._last = rows, share
        self._first = self._first or (rows, time.monotonic())
        rate = (rows - self._first[0]) / max(time.monotonic() - self._first[1], 1e-3)
        which = f"pass {self._passes}, " if self._passes > 1 else ""
        return f"{which}{rows:,} rows" + (f", {rate:,.0f} rows/s" if rate else "")


@contextlib.contextmanager
def bar(verb: str) -> Iterator[Report]:
    """A terminal has a bar, which leaves no trace."""
    from rich import progress as rich
    from rich.console import Console

    text, left = rich.TextColumn("{task.description}"), rich.TimeRemainingColumn()
    columns = verb, rich.BarColumn(), text, left, "left"
    console = Console(stderr=True)
    with rich.Progress(*columns, console=console, transient=True, refresh_per_second=4) as shown:
        task = shown.add_task("starting", total=None)
        pace = _Pace()

        def update(rows: int, share: float) -> None:
            total = 1 if share else None
            shown.update(
                task, description=pace.text(rows, share), completed=share, total=total, refresh=True
            )

        yield update


@contextlib.contextmanager
def _line() -> Iterator[Report]:
    """A notebook has one line that is written over, which needs no widgets."""
    pace = _Pace()

    def update(rows: int, share: float) -> None:
        done = f"{min(share, 1):.0%}, " if share else ""
        print(f"\r{done}{pace.text(rows, share)}".ljust(60), end="", file=sys.stderr, flush=True)

    try:
        yield update
    finally:
        print(file=sys.stderr, flush=True)
