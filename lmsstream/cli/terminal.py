"""Results go to standard output; notices and progress to standard error."""

import contextlib
import json
import sys
import time
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any

import click

from lmsstream.errors import without_secrets
from lmsstream.plain import to_plain
from lmsstream.report.display import printable


def say(text: str) -> None:
    print("\n".join(map(printable, without_secrets(text).split("\n"))), file=sys.stderr, flush=True)


def show(as_json: bool, result: Mapping[str, Any], lines: Iterable[str]) -> None:
    if as_json:
        click.echo(json.dumps(to_plain(result), allow_nan=False))
    else:
        click.echo("\n".join(map(printable, lines)))


@contextlib.contextmanager
def progress_bar(verb: str) -> Iterator[Callable[[int, float], None] | None]:
    """Show the rows, the rate and the time left, on a terminal only."""
    if not sys.stderr.isatty():
        yield None
        return
    from rich.console import Console
    from rich.progress import BarColumn, Progress, TextColumn, TimeRemainingColumn

    columns = (verb, BarColumn(), TextColumn("{task.description}"), TimeRemainingColumn(), "left")
    console = Console(stderr=True)
    with Progress(*columns, console=console, transient=True, refresh_per_second=4) as bar:
        task = bar.add_task("starting", total=None)
        first = None

        def update(rows: int, share: float) -> None:
            nonlocal first
            first = first or (rows, time.monotonic())  # a resumed run starts with rows in hand
            rate = (rows - first[0]) / max(time.monotonic() - first[1], 1e-3)
            speed = f", {rate:,.0f} rows/s" if rate else ""
            text = f"{rows:,} rows{speed}"
            total = 1 if share else None
            bar.update(task, description=text, completed=share, total=total, refresh=True)

        yield update
