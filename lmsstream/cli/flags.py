"""Flags that several commands share."""

import csv
import functools
from collections.abc import Callable
from typing import Any

import click

from lmsstream.cli.headings import write_flags

Decorator = Callable[[Any], Any]


def _split(context: Any, parameter: Any, given: tuple[str, ...]) -> list[str] | None:
    names = [name.strip() for row in csv.reader(given, skipinitialspace=True) for name in row]
    if given and not any(names):
        raise click.BadParameter("it names nothing.")
    return [name for name in names if name] or None


def names(flag: str, help: str, metavar: str = "A,B") -> Decorator:
    """Make a flag for a list with commas, in which a name that holds one is quoted."""
    return click.option(flag, multiple=True, callback=_split, metavar=metavar, help=help)


def value(usage: str, help: str, type: Any = str, **more: Any) -> Decorator:
    """`usage` is the flag and its value as the help shows them, such as `--by COLUMN`."""
    *flags, metavar = usage.split()
    return click.option(*flags, metavar=metavar, help=help, type=type, **more)


def choice(flag: str, choices: str, help: str, **more: Any) -> Decorator:
    return click.option(flag, type=click.Choice(choices.split()), help=help, **more)


def repeated(usage: str, help: str, type: Any = str) -> Decorator:
    return value(usage, f"{help} Repeatable.", type, multiple=True, callback=_or_none)


def switch(flag: str, help: str, **more: Any) -> Decorator:
    return click.option(flag, is_flag=True, help=help, **more)


def _together(*decorators: Decorator) -> Decorator:
    return lambda command: functools.reduce(lambda own, add: add(own), decorators[::-1], command)


def _or_none(context: Any, parameter: Any, given: Any) -> Any:
    return given or None


class Command(click.Command):
    """Refuses a flag that takes one value and is given twice, where click would keep the last."""

    def format_options(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        write_flags(self, ctx, formatter)

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        given = self.make_parser(ctx).parse_args(list(args))[2]
        for option in given:
            if isinstance(option, click.Option) and not option.multiple and given.count(option) > 1:
                is_switch = option.is_flag and not option.secondary_opts
                if not is_switch:
                    name = "/".join([option.opts[0], *option.secondary_opts])
                    raise click.UsageError(f"{name} is given twice, but takes one value.", ctx)
        return super().parse_args(ctx, args)


def command(name: str) -> Decorator:
    return click.command(name, cls=Command)


overwrite = switch("--overwrite", "Replace an output that could not be made again.")
allow_repeats = switch("--allow-repeats", "Count a source although it seems to be counted already.")
keep_values = repeated("--keep-values [COLUMN=]TOKEN", "A value that looks like a gap but is data.")
complete_cases = switch(
    "--complete-cases", "Use only the rows that have all the coreset's columns."
)
as_json = click.option("--json", "as_json", is_flag=True, help="Print one JSON object.")
checkpoint_every = value("--checkpoint-every SECONDS", "Between saves. Default: 30.", float)
scheduler = value("--scheduler ADDRESS", "Run on this Dask cluster.")

reading = _together(
    repeated("--dataset NAME", "The array or group in an HDF5, netCDF or Zarr file."),
    repeated("--na-values [COLUMN=]TOKEN", "A value that means missing."),
    keep_values,
    value("--delimiter CHAR", "A character, 'tab' or 'space'."),
    choice("--decimal", ". ,", "The decimal mark."),
    choice("--date-order", "dmy mdy ymd", "How text writes a date such as 03/04/2024."),
    value("--encoding NAME", "Such as utf-8 or cp1251."),
    click.option("--header/--no-header", default=None, help="Whether a line names the columns."),
    value("--skip-rows N", "Lines to pass over at the top.", click.IntRange(0)),
    value("--max-rows N", "Read only the first N rows.", click.IntRange(1)),
    names("--names", "Names for all the columns, in order."),
    switch("--allow-absent", "Read unwritten chunks as the fill value.", callback=_or_none),
)

formula = value("--formula FORMULA", "The model, such as 'log(y) ~ a * b + C(g) | firm'.")

weighting = _together(
    value("--weights COLUMN", "Precision weights, as in WLS."),
    value("--freq-weights COLUMN", "How many observations each row stands for."),
)

keeping = _together(
    names("--columns", "The columns to keep. Default: every numeric one."),
    names("--exclude", "Columns to leave out."),
    names("--categorical", "Columns to expand to an indicator for each level."),
    repeated("--derive NAME=EXPRESSION", "A new column, such as 'ratio=a / b'."),
    value("--where EXPRESSION", "Keep only the rows that meet a condition, such as 'year > 2000'."),
    weighting,
    choice(
        "--missing",
        "keep drop error",
        "What to do with an incomplete row. Default: keep it for the models that it can serve.",
    ),
    value("--folds K", "Keep a coreset for each of K folds, for cross-validation.", int),
    choice("--fold-rule", "interleave blocks", "How rows go to folds. Default: interleave."),
    value("--fold-by COLUMN", "Take the folds from a column."),
    value("--by COLUMN", "Keep a coreset for each value of a column."),
    names(
        "--absorb",
        "Take out the effects of these columns' levels, in two passes. a:b combines two.",
    ),
    choice(
        "--method",
        "auto rows sketch",
        "Real or made-up rows. Default: real to 64 columns and 1,000 groups.",
    ),
    value(
        "--degree 2|4",
        "The highest moment kept. 4 allows --poly 2, and --robust without --data.",
        int,
    ),
    value("--window SPAN", "Keep only the last rows: so many, or with --time such as 6h or 7d."),
    value("--step SPAN", "By which the window moves. Default: at most a 24th of it."),
    value("--half-life SPAN", "Halve a row's weight with each span of its age."),
    value("--time COLUMN", "Each row's time. Without it, a span counts rows."),
)

resources = _together(
    value("--workers N", "Default: every core that fits in memory.", click.IntRange(1)),
    value("--memory SIZE", "Such as 512MB. Default: half of the machine's."),
)


def coreset_or_sources(paths: tuple[str, ...], options: dict[str, Any]) -> Any:
    """Give the one coreset's path, or a list of the sources' locations."""
    from lmsstream.coreset.value import is_coreset

    options["allow_repeats"] = options["allow_repeats"] or None  # which a coreset does not take
    if not any(map(is_coreset, paths)):
        from lmsstream.sources.listing import locations_of

        return locations_of(paths, bool(options["allow_repeats"]))
    if len(paths) > 1:
        name = click.get_current_context().command.name
        is_mixed = name == "fit" and not all(map(is_coreset, paths))
        advice = "Give its sources to --data." if is_mixed else "Merge several first."
        raise click.UsageError(f"{name} takes one coreset, not {' '.join(paths)}. {advice}")
    return paths[0]
