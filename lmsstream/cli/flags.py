"""Flags that several commands share."""

import csv
from collections.abc import Callable
from typing import Any

import click

Decorator = Callable[[Any], Any]


def _split(context: Any, parameter: Any, given: tuple[str, ...]) -> list[str] | None:
    names = [name.strip() for row in csv.reader(given, skipinitialspace=True) for name in row]
    if given and not any(names):
        raise click.BadParameter("it names nothing.")
    return [name for name in names if name] or None


def names(flag: str, help: str, metavar: str = "A,B") -> Decorator:
    """A list with commas, in which a name that holds a comma is quoted. It may be repeated."""
    return click.option(flag, multiple=True, callback=_split, metavar=metavar, help=help)


def _together(*decorators: Decorator) -> Decorator:
    def decorate(function: Any) -> Any:
        for decorator in reversed(decorators):
            function = decorator(function)
        return function

    return decorate


def _or_none(context: Any, parameter: Any, given: Any) -> Any:
    return given or None


class Command(click.Command):
    """Refuses a flag that takes one value and is given twice, where click would keep the last."""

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


overwrite = click.option(
    "--overwrite", is_flag=True, help="Replace an output that could not be made again."
)
allow_repeats = click.option(
    "--allow-repeats", is_flag=True, help="Count a source although it seems to be counted already."
)
keep_values = click.option(
    "--keep-values",
    multiple=True,
    callback=_or_none,
    metavar="[COLUMN=]TOKEN",
    help="A value that is data, although it looks like a gap mark. Repeatable.",
)
as_json = click.option("--json", "as_json", is_flag=True, help="Print one JSON object.")

reading = _together(
    click.option(
        "--dataset",
        multiple=True,
        callback=_or_none,
        metavar="NAME",
        help="The array or group in an HDF5 or Zarr file. Repeatable.",
    ),
    click.option(
        "--na-values",
        multiple=True,
        callback=_or_none,
        metavar="[COLUMN=]TOKEN",
        help="A value that means missing. Repeatable.",
    ),
    keep_values,
    click.option("--delimiter", metavar="CHAR", help="A character, 'tab' or 'space'."),
    click.option("--decimal", type=click.Choice([".", ","]), help="The decimal mark."),
    click.option("--encoding", metavar="NAME", help="Such as utf-8 or cp1251."),
    click.option("--header/--no-header", default=None, help="Whether a line names the columns."),
    click.option(
        "--skip-rows", type=click.IntRange(0), metavar="N", help="Lines to pass over at the top."
    ),
    names("--names", "Names for all the columns, in order."),
    click.option(
        "--allow-absent",
        is_flag=True,
        callback=_or_none,
        help="Read chunks that were never written as the fill value.",
    ),
)

keeping = _together(
    names("--columns", "The columns to keep. Default: every numeric one."),
    names("--exclude", "Columns to leave out."),
    names("--categorical", "Columns to expand to an indicator for each level."),
    click.option("--weights", metavar="COLUMN", help="Precision weights, as in WLS."),
    click.option(
        "--missing",
        type=click.Choice(["drop", "error"]),
        help="What to do with an incomplete row. Default: drop.",
    ),
    click.option(
        "--folds",
        type=int,
        metavar="K",
        help="Keep a coreset for each of K folds, for cross-validation.",
    ),
    click.option(
        "--fold-rule",
        type=click.Choice(["interleave", "blocks"]),
        help="How rows go to folds. Default: interleave.",
    ),
    click.option("--fold-by", metavar="COLUMN", help="Take the folds from a column."),
    click.option("--by", metavar="COLUMN", help="Keep a coreset for each value of a column."),
    click.option(
        "--method",
        type=click.Choice(["auto", "rows", "sketch"]),
        help="Real or made-up rows. Default: real, up to 64 columns.",
    ),
    click.option(
        "--degree",
        type=int,
        metavar="2|4",
        help="The highest moment kept. 4 allows --robust and --poly 2.",
    ),
)

resources = _together(
    click.option(
        "--workers",
        type=click.IntRange(1),
        metavar="N",
        help="Default: every core that fits in memory.",
    ),
    click.option("--memory", metavar="SIZE", help="Such as 512MB. Default: half of the machine's."),
)

scheduler = click.option("--scheduler", metavar="ADDRESS", help="Run on this Dask cluster.")
