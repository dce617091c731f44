import dataclasses
import sys
from typing import Any

import click

from lmsstream.cli import flags
from lmsstream.cli.terminal import progress_bar, show


@flags.command("verify")
@click.argument("coreset", metavar="CORESET")
@click.argument("sources", nargs=-1, required=True, metavar="SOURCE...")
@flags.reading
@flags.resources
@flags.scheduler
@flags.as_json
def command(coreset: str, sources: tuple[str, ...], as_json: bool, **options: Any) -> None:
    """Read the sources again, and check the coreset against them.

    They are read with the stored options, unless a flag here says otherwise.
    """
    from lmsstream.pipeline.verification import verify

    with progress_bar("Verifying") as progress:
        verdict = verify(coreset, sources, progress=progress, **options)
    figures = (
        f"Distortion {verdict.distortion:.1e}; the bound is {verdict.bound:.1e}, for a condition "
        f"number of {verdict.condition_number:.3g}."
    )
    outcome = f"OK: {coreset} stands for these {verdict.n_rows:,} rows." if verdict else "FAILED."
    show(as_json, dataclasses.asdict(verdict), [outcome, *verdict.problems, figures])
    if not verdict:
        sys.exit(1)
