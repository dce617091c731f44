"""Results go to standard output; notices and progress to standard error."""

import contextlib
import json
import sys
from collections.abc import Iterable, Mapping
from typing import Any

import click

from lmsstream.errors import without_secrets
from lmsstream.pipeline.progress import Report, bar
from lmsstream.plain import to_plain
from lmsstream.report.display import printable


def say(text: str) -> None:
    print("\n".join(map(printable, without_secrets(text).split("\n"))), file=sys.stderr, flush=True)


def show(as_json: bool, result: Mapping[str, Any], lines: Iterable[str]) -> None:
    if as_json:
        click.echo(json.dumps(to_plain(result), allow_nan=False))
    else:
        click.echo("\n".join(map(printable, lines)))


def progress_bar(verb: str) -> contextlib.AbstractContextManager[Report | None]:
    """A command shows its progress on a terminal only."""
    return bar(verb) if sys.stderr.isatty() else contextlib.nullcontext()
