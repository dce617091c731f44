"""The `lmsstream` command. Each subcommand imports the library only when it runs."""

import atexit
import gc
import io
import logging
import os
import signal
import sys
import threading
from typing import Any, NoReturn

import click

from lmsstream.cli import compress, fit, info, merge, predict, score, verify
from lmsstream.cli.keywords import as_flags
from lmsstream.cli.terminal import say
from lmsstream.errors import LmsstreamError, UsageError
from lmsstream.version import __version__


@click.group(context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100})
@click.version_option(__version__, prog_name="lmsstream")
def main() -> None:
    """Compress a table too large for memory to a few of its own rows, and fit exact least-squares
    models on them.

    \b
      lmsstream fit data.csv --formula 'log(price) ~ log(area) * city' --where 'area > 0'
      lmsstream compress data.csv --out coreset.npz
      lmsstream fit coreset.npz --target price
    """


for module in (compress, fit, predict, score, info, merge, verify):
    main.add_command(module.command)


def in_flags(message: str) -> str:
    options = (option for command in main.commands.values() for option in command.params)
    return as_flags(message, {flag for own in options for flag in own.opts + own.secondary_opts})


class _Notices(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        say(in_flags(record.getMessage()))


_interrupted = threading.Event()


def _interrupt(number: int, frame: Any) -> None:
    _interrupted.set()
    raise KeyboardInterrupt


def _unraisable(failure: Any) -> None:
    """An interrupt that lands in a callback from C, as LLVM makes them, cannot be raised."""
    if isinstance(failure.exc_value, KeyboardInterrupt):
        _stop()
    sys.__unraisablehook__(failure)


def _stop() -> NoReturn:
    say("Stopped.")
    os._exit(1)  # without waiting for the tasks in hand


def run() -> NoReturn:
    logging.getLogger("lmsstream").addHandler(_Notices())
    os.environ.setdefault("MIMALLOC_PURGE_DELAY", "10")  # Arrow then gives freed pages back soon
    gc.set_threshold(200_000)  # importing the libraries makes many objects and no garbage
    atexit.register(gc.freeze)
    signal.signal(signal.SIGTERM, _interrupt)
    if signal.getsignal(signal.SIGINT) is signal.default_int_handler:
        signal.signal(signal.SIGINT, _interrupt)
    sys.unraisablehook = _unraisable
    sys.stdout.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    try:
        main(prog_name="lmsstream", standalone_mode=False)
    except click.ClickException as error:
        error.show(said := io.StringIO())
        say(said.getvalue().rstrip())  # which may quote a URL among the arguments
        sys.exit(error.exit_code)
    except LmsstreamError as error:
        say(f"Error: {in_flags(str(error))}")
        sys.exit(2 if isinstance(error, UsageError) else 1)
    except MemoryError:
        say("Error: Out of memory. Try a lower --memory, or fewer --workers.")
        sys.exit(1)
    except (click.Abort, KeyboardInterrupt):
        _stop()
    except Exception:
        if _interrupted.is_set():  # a compiler or an import that is cut short fails in its own way
            _stop()
        raise
    sys.exit(0)
