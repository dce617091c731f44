"""The `lmsstream` command. Each subcommand imports the library only when it runs."""

import atexit
import gc
import logging
import os
import signal
import sys
from typing import NoReturn

import click

from lmsstream.cli import compress, fit, info, merge, predict, verify
from lmsstream.cli.terminal import Notices, say
from lmsstream.errors import LmsstreamError, UsageError
from lmsstream.version import __version__


@click.group(context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100})
@click.version_option(__version__, prog_name="lmsstream")
def main() -> None:
    """Compress a table too large for memory to a few of its own rows, and fit exact least-squares
    models on them.

    \b
      lmsstream compress data.csv --out coreset.npz
      lmsstream fit coreset.npz --target price
    """


for module in (compress, fit, predict, info, merge, verify):
    main.add_command(module.command)


def run() -> NoReturn:
    logging.getLogger("lmsstream").addHandler(Notices())
    os.environ.setdefault("MIMALLOC_PURGE_DELAY", "10")  # Arrow then gives freed pages back soon
    gc.set_threshold(200_000)  # importing the libraries makes many objects and no garbage
    atexit.register(gc.freeze)
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    sys.stdout.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    try:
        main(prog_name="lmsstream", standalone_mode=False)
    except click.ClickException as error:
        error.show()
        sys.exit(error.exit_code)
    except (LmsstreamError, MemoryError) as error:
        say(
            f"Error: {error}"
            if isinstance(error, LmsstreamError)
            else "Error: Out of memory. Try a lower --memory, or fewer --workers."
        )
        sys.exit(2 if isinstance(error, UsageError) else 1)
    except (click.Abort, KeyboardInterrupt):
        say("Stopped.")
        os._exit(1)  # without waiting for the tasks in hand
    sys.exit(0)
