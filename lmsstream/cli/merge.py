import click

from lmsstream.cli import flags
from lmsstream.cli.reports import coreset_lines
from lmsstream.cli.terminal import show


@click.command("merge")
@click.argument("coresets", nargs=-1, required=True, metavar="CORESET...")
@click.option(
    "--out",
    "-o",
    required=True,
    metavar="FILE",
    help="The merged coreset. It may be one of the inputs.",
)
@click.option("--allow-repeats", is_flag=True, help="Count a source twice if it is there twice.")
@flags.as_json
def command(coresets: tuple[str, ...], out: str, allow_repeats: bool, as_json: bool) -> None:
    """Join coresets from different days or machines."""
    from lmsstream.coreset.merging import merge
    from lmsstream.models.description import counts

    merged = merge(coresets, allow_repeats=allow_repeats)
    merged.save(out)
    report = counts(merged)
    show(as_json, report | {"out": out}, coreset_lines(out, report))
