import os
from typing import Any

import click

from lmsstream.cli import flags
from lmsstream.cli.terminal import show


@flags.command("fit")
@click.argument("coreset", metavar="CORESET")
@flags.names("--target", "The column to predict, or several.", "COLUMN")
@flags.names("--features", "Default: every other column.")
@click.option(
    "--model",
    type=click.Choice(["ols", "ridge", "lasso", "elasticnet", "pca"]),
    default="ols",
    help="Default: ols.",
)
@click.option(
    "--alpha",
    type=float,
    multiple=True,
    metavar="A",
    help="The penalty. Repeat it to choose among several. Default: the best of 100.",
)
@click.option(
    "--l1-ratio", type=float, metavar="R", help="The lasso's share in an elastic net. Default: 0.5."
)
@click.option("--components", type=int, metavar="K", help="For PCA. Default: all.")
@click.option("--no-intercept", is_flag=True, help="Fit through the origin.")
@click.option(
    "--standardize", is_flag=True, help="Penalise, or find components of, scaled columns."
)
@click.option("--robust", is_flag=True, help="HC1 standard errors. Needs --degree 4.")
@click.option(
    "--poly",
    type=int,
    default=1,
    metavar="2",
    help="Add all squares and interactions. Needs --degree 4.",
)
@click.option(
    "--complete-cases",
    is_flag=True,
    help="Accept rows lost to gaps in columns that the model does not use.",
)
@click.option("--pooled", is_flag=True, help="One model for all groups.")
@click.option("--fixed-effects", is_flag=True, help="One model, with an intercept for each group.")
@click.option("--cluster", is_flag=True, help="Standard errors clustered by group.")
@click.option("--out", "-o", metavar="FILE", help="Save the model as JSON.")
@click.option("--plot", metavar="FILE", help="Draw it as .png, .svg or .pdf.")
@flags.overwrite
@flags.as_json
def command(
    coreset: str, out: str | None, plot: str | None, overwrite: bool, as_json: bool, **options: Any
) -> None:
    """Fit the model that all the rows would give."""
    from lmsstream.files import check_output, require_own_kind
    from lmsstream.model import fit, is_model
    from lmsstream.report.plots import is_plot

    for path in filter(None, (out, plot)):
        check_output(path, [coreset])
    if out and not overwrite:
        require_own_kind(out, "a model", is_model)
    if plot and not overwrite:
        require_own_kind(plot, "a plot that lmsstream drew", is_plot)
    if out and plot and os.path.realpath(out) == os.path.realpath(plot):
        raise click.UsageError("--out and --plot name the same file.")
    model = fit(coreset, **options)
    if plot:
        model.plot(plot)
    if out:
        model.save(out)
    if as_json:
        show(True, model.to_dict(), ())
    else:
        click.echo(model.summary())
