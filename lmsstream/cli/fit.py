import os
import re
from contextlib import nullcontext
from typing import Any

import click

from lmsstream.cli import flags
from lmsstream.cli.terminal import progress_bar, show


@flags.command("fit")
@click.argument("paths", nargs=-1, required=True, metavar="CORESET|SOURCE...")
@flags.formula
@flags.names("--target", "The column to predict, or several.", "COLUMN")
@flags.names("--features", "Default: every other column.")
@flags.repeated("--reference COLUMN=LEVEL", "The level to leave out. Default: the first.")
@flags.names("--endog", "Features to instrument, for two-stage least squares.")
@flags.names("--instruments", "Their instruments.")
@flags.repeated("--test HYPOTHESIS", "Such as 'a = b, c = 0', or a category's name.")
@flags.choice(
    "--model",
    "ols ridge lasso elasticnet pca classifier logistic poisson",
    "Default: ols.",
    default="ols",
)
@flags.repeated("--alpha A", "A penalty to choose among. Default: the best of 100.", float)
@flags.value("--l1-ratio R", "The lasso's share in an elastic net. Default: 0.5.", float)
@flags.value("--components K", "For PCA. Default: all.", int)
@flags.switch("--no-intercept", "Fit through the origin.")
@flags.switch("--standardize", "Penalise, or find components of, scaled columns.")
@flags.switch("--robust", "Robust standard errors. A coreset needs --data, or --degree 4.")
@flags.names(
    "--cluster-by", "Standard errors clustered by one column or two. A coreset needs --data."
)
@flags.repeated("--data SOURCE", "What a coreset was made from, for a model that reads it again.")
@flags.value(
    "--poly 2", "Add all squares and products. A coreset needs --degree 4.", int, default=1
)
@flags.complete_cases
@flags.switch("--pooled", "One model for all groups.")
@flags.switch("--fixed-effects", "One model, with an intercept for each group.")
@flags.switch("--cluster", "Standard errors clustered by group.")
@flags.value("--out -o FILE", "Save the model as JSON. A run that is stopped then resumes.")
@flags.value("--plot FILE", "Draw it as .png, .svg or .pdf.")
@flags.overwrite
@flags.as_json
@flags.keeping
@flags.reading
@flags.resources
@flags.scheduler
@flags.checkpoint_every
@flags.allow_repeats
def command(
    paths: tuple[str, ...],
    out: str | None,
    plot: str | None,
    overwrite: bool,
    as_json: bool,
    **options: Any,
) -> None:
    """Fit the model that all the rows would give, on a coreset or straight from a source.

    A source takes the flags of compress, and only the model's columns are read.
    """
    from lmsstream.files import check_output, require_own_kind
    from lmsstream.model import fit, paths_read
    from lmsstream.report.plots import is_plot, require_drawable

    _require_no_column_among(paths, options)
    source = flags.coreset_or_sources(paths, options)
    if plot:
        check_output(plot, paths_read(source, options["data"]))
        require_drawable(plot)
    if plot and not overwrite:
        require_own_kind(plot, "a plot that lmsstream drew", is_plot)
    if out and plot and os.path.realpath(out) == os.path.realpath(plot):
        raise click.UsageError("--out and --plot name the same file.")
    is_read = isinstance(source, list) or options["data"]
    with progress_bar("Fitting") if is_read else nullcontext() as progress:
        model = fit(source, out=out, overwrite=overwrite, progress=progress, **options)
    if plot:
        model.plot(plot)
    if as_json:
        show(True, model.to_dict(), ())
    else:
        click.echo(model.summary())


def _require_no_column_among(paths: tuple[str, ...], options: dict[str, Any]) -> None:
    """In `--cluster firm`, the column would be taken for a second source."""
    words = [own for own in paths[1:] if re.fullmatch(r"[\w,]+", own) and not os.path.exists(own)]
    for switch, flag in (("cluster", "--cluster-by"), ("fixed_effects", "--absorb")):
        if words and options[switch]:
            name = switch.replace("_", "-")
            raise click.UsageError(f"--{name} takes no column. Did you mean {flag} {words[-1]}?")
