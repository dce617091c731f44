from typing import Any

import click

from lmsstream.cli import flags
from lmsstream.cli.lines import moment_lines, source_lines
from lmsstream.cli.terminal import show


@flags.command("info")
@click.argument("paths", nargs=-1, required=True, metavar="CORESET|SOURCE...")
@flags.formula
@flags.keeping
@flags.reading
@flags.resources
@flags.allow_repeats
@flags.as_json
def command(paths: tuple[str, ...], as_json: bool, **options: Any) -> None:
    """Describe a coreset, or show what compress would do with a source."""
    source = flags.coreset_or_sources(paths, options)
    if isinstance(source, str):
        from lmsstream.coreset.value import load
        from lmsstream.report.description import describe

        if any(value is not None for value in options.values()):
            raise click.UsageError("Those flags are for a source, and this is a coreset.")
        report = describe(load(source))
        show(as_json, report, moment_lines(source, report))
    else:
        from lmsstream.pipeline.preview import preview

        del options["allow_repeats"]
        report = preview(source, **options)
        show(as_json, report, source_lines(report))
