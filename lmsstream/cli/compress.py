import contextlib
import signal
import threading
from typing import Any

import click

from lmsstream.cli import flags
from lmsstream.cli.lines import coreset_lines
from lmsstream.cli.terminal import progress_bar, show
from lmsstream.errors import NoRowsError


@flags.command("compress")
@click.argument("sources", nargs=-1, required=True, metavar="SOURCE...")
@flags.value("--out -o FILE", "The coreset to write, an .npz file.", required=True)
@flags.formula
@flags.keeping
@flags.reading
@flags.resources
@flags.scheduler
@flags.checkpoint_every
@flags.switch("--append", "Add to --out, with the same flags. Of a folder, read only new files.")
@flags.overwrite
@flags.allow_repeats
@flags.as_json
def command(sources: tuple[str, ...], out: str, as_json: bool, **options: Any) -> None:
    """Read a table once, and keep a few of its rows with weights.

    A SOURCE is a file (CSV, JSON Lines, Parquet, Arrow, HDF5, netCDF, Zarr or .npy), a glob, a
    folder, a Delta table, a URL, or - for standard input. A run that is stopped carries on when the
    same command is given again.
    """
    from lmsstream.pipeline.compression import compress
    from lmsstream.report.description import counts
    from lmsstream.sources.listing import locations_of

    locations = []
    with contextlib.suppress(NoRowsError):  # whether that is an error is for `compress` to say
        locations = locations_of(sources, options["allow_repeats"]) or []
    stop = threading.Event()
    if any(location.is_pipe for location in locations):
        _stop_gently(stop)
    with progress_bar("Compressing") as progress:
        report = counts(
            compress(locations or sources, out, progress=progress, stop=stop, **options)
        )
    show(as_json, report | {"out": out}, coreset_lines(out, report))


def _stop_gently(stop: threading.Event) -> None:
    """The first signal ends the input, so that its rows are published. A second one interrupts."""

    def handle(number: int, frame: Any) -> None:
        stop.set()
        signal.signal(signal.SIGINT, signal.default_int_handler)

    signal.signal(signal.SIGINT, handle)
    signal.signal(signal.SIGTERM, handle)
