from collections.abc import Iterator, Mapping
from typing import Any

import click

from lmsstream.cli import flags
from lmsstream.cli.reports import coreset_lines, left_out, plural, some
from lmsstream.cli.terminal import show
from lmsstream.models.display import columns, figure


@flags.command("info")
@click.argument("paths", nargs=-1, required=True, metavar="CORESET|SOURCE...")
@flags.keeping
@flags.reading
@flags.resources
@flags.allow_repeats
@flags.as_json
def command(paths: tuple[str, ...], as_json: bool, allow_repeats: bool, **options: Any) -> None:
    """Describe a coreset, or show what compress would do with a source."""
    from lmsstream.coreset.packing import looks_like_coreset

    if len(paths) == 1 and looks_like_coreset(paths[0]):
        from lmsstream.coreset.value import load
        from lmsstream.models.description import describe

        if any(value is not None for value in options.values()):
            raise click.UsageError("Those flags are for a source, and this is a coreset.")
        report = describe(load(paths[0]))
        show(as_json, report, _coreset(paths[0], report))
    else:
        from lmsstream.pipeline.plan import preview
        from lmsstream.sources.listing import locations_of

        report = preview(locations_of(paths, allow_repeats), **options)
        show(as_json, report, _source(report))


def _coreset(path: str, report: Mapping[str, Any]) -> Iterator[str]:
    yield from (line for line in coreset_lines(path, report) if not line.startswith("Columns:"))
    yield f"From: {some(report['sources'], 5)}"
    yield ""
    keys = [key for key in ("mean", "std", "skewness", "excess_kurtosis") if key in report]
    rows = ((name, *(figure(report[key][name], 8) for key in keys)) for name in report["columns"])
    yield from columns([("column", *(key.replace("_", " ") for key in keys)), *rows])


def _source(report: Mapping[str, Any]) -> Iterator[str]:
    from lmsstream.pipeline.memory import format_size

    sources, rows = report["sources"], report["n_rows"]
    yield from (f"{source['name']}: {source['layout']}" for source in sources[:10])
    yield from [f"and {len(sources) - 10:,} more"] * (len(sources) > 10)
    yield "Rows: " + (
        "unknown until read"
        if rows is None
        else f"{'about ' * (not report['n_rows_is_exact'])}{rows:,}"
    )
    yield f"Columns: {some(report['columns'], 200)}"
    yield from left_out(report)
    kept = plural(report["coreset_rows"], "made-up row" if report["method"] == "sketch" else "row")
    each = f", for each value of {report['by']}" if report["by"] else ""
    more = "; more with the levels of its categories" if report["categorical"] else ""
    yield f"Coreset: at most {kept}, {format_size(report['coreset_bytes'])}{each}{more}"
    yield (
        f"Memory: at most {format_size(report['memory_bytes'])} with "
        f"{plural(report['workers'], 'worker')}"
    )
