"""Writing aside and renaming, so that a failure never harms an existing file."""

import contextlib
import glob
import os
import secrets
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import BinaryIO

from lmsstream.errors import DataError, RunError, UsageError

PathLike = str | os.PathLike[str]


def _target(path: PathLike) -> Path:
    target = Path(path).expanduser().resolve()
    if target.exists() and not target.is_file():
        raise UsageError(f"Cannot write {path}: it is a folder or a device. Name a file.")
    return target


def _aside(target: Path) -> Path:
    return target.with_name(f".{target.name[:100]}.{secrets.token_hex(4)}.tmp")


def _cannot_write(path: PathLike, error: OSError) -> RunError:
    return RunError(f"Cannot write {path}: {error.strerror or error}.")


@contextlib.contextmanager
def replacing(path: PathLike) -> Iterator[BinaryIO]:
    """A file that takes the place of `path` once it is whole and on disk."""
    target = _target(path)
    aside = _aside(target)
    try:
        with aside.open("xb") as file:
            if target.exists():
                aside.chmod(target.stat().st_mode)
            yield file
            file.flush()
            os.fsync(file.fileno())
        aside.replace(target)
    except OSError as error:
        raise _cannot_write(path, error) from error
    finally:
        with contextlib.suppress(OSError):
            aside.unlink()


def sweep(path: PathLike) -> None:
    """Remove the unfinished copies of `path` that killed runs left behind."""
    target = _target(path)
    for aside in target.parent.glob(f".{glob.escape(target.name[:100])}.{'[0-9a-f]' * 8}.tmp"):
        aside.unlink(missing_ok=True)


def check_output(path: PathLike, inputs: Iterable[PathLike] = ()) -> None:
    """Refuse, before any work, an output that cannot be written or that would harm an input."""
    target = _target(path)
    for source in (Path(name).resolve() for name in inputs if os.path.exists(name)):
        if target.is_relative_to(source) or (target.exists() and target.samefile(source)):
            raise UsageError(f"{path} is an input, or lies inside one. Write to another place.")
    probe = _aside(target)
    try:
        probe.touch(exist_ok=False)
        probe.unlink()
    except OSError as error:
        raise _cannot_write(path, error) from error


def check_version(path: PathLike, found: object, readable: int) -> None:
    if isinstance(found, int) and found > readable:
        raise DataError(
            f"{path} has format version {found}, and this lmsstream reads up to version "
            f"{readable}. Upgrade lmsstream."
        )
    if found != readable:
        raise DataError(f"{path} is damaged: its format version is {found!r}.")
