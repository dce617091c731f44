from typing import Any

import click

from lmsstream.cli import flags
from lmsstream.cli.terminal import progress_bar, show
from lmsstream.errors import plural


@flags.command("predict")
@click.argument("model", metavar="MODEL")
@click.argument("sources", nargs=-1, required=True, metavar="SOURCE...")
@flags.value("--out -o FILE", "The predictions, as .csv or .parquet.", required=True)
@flags.value("--interval LEVEL", "Add an interval for a new observation, such as 0.95.", float)
@flags.names("--keep", "Columns of the source to write beside the predictions.")
@flags.reading
@flags.overwrite
@flags.as_json
def command(model: str, sources: tuple[str, ...], out: str, as_json: bool, **options: Any) -> None:
    """Write a saved model's prediction for each row."""
    from lmsstream.model import predict

    with progress_bar("Predicting") as progress:
        count = predict(model, sources, out, progress=progress, **options)
    show(as_json, {"out": out, "n_rows": count}, [f"{out}: {plural(count, 'row')}"])
