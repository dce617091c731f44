from contextlib import nullcontext
from typing import Any

import click

from lmsstream.cli import flags
from lmsstream.cli.lines import score_lines
from lmsstream.cli.terminal import progress_bar, show


@flags.command("score")
@click.argument("model", metavar="MODEL")
@click.argument("paths", nargs=-1, required=True, metavar="CORESET|SOURCE...")
@flags.value("--where EXPRESSION", "The rows of a source to score. Default: the model's filter.")
@flags.weighting
@flags.complete_cases
@flags.as_json
@flags.reading
@flags.resources
@flags.scheduler
@flags.allow_repeats
def command(model: str, paths: tuple[str, ...], as_json: bool, **options: Any) -> None:
    """Give a saved model's squared error and R² on a coreset or a source."""
    from lmsstream.model import score

    data = flags.coreset_or_sources(paths, options)
    with progress_bar("Scoring") if isinstance(data, list) else nullcontext() as progress:
        facts = score(model, data, progress=progress, **options).to_dict()
    show(as_json, facts, score_lines(facts))
