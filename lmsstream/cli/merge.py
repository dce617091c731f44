from typing import Any

import click

from lmsstream.cli import flags
from lmsstream.cli.lines import coreset_lines
from lmsstream.cli.terminal import show


@flags.command("merge")
@click.argument("coresets", nargs=-1, required=True, metavar="CORESET...")
@flags.value("--out -o FILE", "The merged coreset. It may be one of the inputs.", required=True)
@flags.allow_repeats
@flags.keep_values
@flags.overwrite
@flags.as_json
def command(coresets: tuple[str, ...], out: str, as_json: bool, **options: Any) -> None:
    """Join coresets from different days or machines."""
    from lmsstream.pipeline.output import merge_into
    from lmsstream.report.description import counts

    report = counts(merge_into(out, coresets, **options))
    show(as_json, report | {"out": out}, coreset_lines(out, report))
