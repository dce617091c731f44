"""Our own files: their paths, reading them, and writing aside so that no failure harms one."""

import contextlib
import glob
import os
import re
import secrets
import zipfile
import zlib
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import BinaryIO

from lmsstream.errors import MALFORMED, DataError, RunError, UsageError, without_secrets

PathLike = str | os.PathLike[str]


_LOCK_SECONDS = 10  # for which a run waits for another that writes the same file


def is_url(path: str) -> bool:
    return re.match(r"[a-z][a-z0-9+]+(::|://)", path, re.IGNORECASE) is not None


def shown(path: PathLike) -> str:
    """Give a name for messages. A space must not end a URL, or the rest of its query would show."""
    path = os.fspath(path)
    return without_secrets(path.replace(" ", "%20")).replace("%20", " ") if is_url(path) else path


def require_local(path: PathLike) -> None:
    if is_url(os.fspath(path)):
        raise UsageError(f"Only a source can be a URL. Name a local file, not {shown(path)}")


def _target(path: PathLike) -> Path:
    require_local(path)
    try:
        target = Path(os.path.expanduser(path)).resolve()
        is_other = target.exists() and not target.is_file()
    except (OSError, RuntimeError) as error:  # a name too long, or a loop of links
        raise RunError(f"Cannot write {path}: {getattr(error, 'strerror', error)}.") from error
    if is_other:
        raise UsageError(f"Cannot write {path}: it is a folder or a device. Name a file.")
    return target


def _aside(target: Path) -> Path:
    return target.with_name(f".{target.name[:100]}.{secrets.token_hex(4)}.tmp")


def _cannot_write(path: PathLike, error: OSError) -> RunError:
    return RunError(f"Cannot write {path}: {error.strerror or error}.")


@contextlib.contextmanager
def replacing(path: PathLike) -> Iterator[BinaryIO]:
    """Give a file that takes the place of `path` once it is whole and on disk."""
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


@contextlib.contextmanager
def exclusive(path: PathLike) -> Iterator[None]:
    """No other run writes `path` meanwhile. The system frees the lock if this one is killed."""
    import filelock

    target = _target(path)
    name = target.with_name(f".{target.name[:100]}.lock")
    lock = filelock.FileLock(name, timeout=_LOCK_SECONDS)
    try:
        lock.acquire()
    except filelock.Timeout:
        raise RunError(f"Another run is writing {path}. Try again when it has ended.") from None
    except OSError as error:
        raise _cannot_write(path, error) from error
    try:
        yield
    finally:
        with contextlib.suppress(OSError):
            name.unlink()  # while it is held: filelock passes over a lock file that has gone
        lock.release()


def is_our_archive(path: PathLike) -> bool:
    """Coresets and checkpoints have `meta` as their first member, even where they are cut off."""
    if os.path.isfile(path):
        with contextlib.suppress(OSError), open(path, "rb") as file:
            return file.read(38)[30:] == b"meta.npy"
    return False


def holds_something(path: PathLike) -> bool:
    target = _target(path)
    return target.exists() and target.stat().st_size > 0


def require_own_kind(path: PathLike, kind: str, is_own: Callable[[Path], bool]) -> None:
    """Without `overwrite`, a command replaces only what it could have written itself."""
    if holds_something(path) and not is_own(_target(path)):
        raise UsageError(f"{path} exists, and is not {kind}. Pass `overwrite=True` to replace it.")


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
    if type(found) is not int or found < 1:
        raise DataError(f"{path} is damaged: its format version is {found!r}.")


@contextlib.contextmanager
def reporting_damage(path: PathLike, kind: str) -> Iterator[None]:
    """Whatever goes wrong in making sense of a file's contents is reported as damage."""
    try:
        yield
    except DataError:
        raise
    except OSError as error:
        raise DataError(f"Cannot read {path}: {error.strerror or error}.") from error
    except (*MALFORMED, EOFError, MemoryError, zipfile.BadZipFile, zlib.error) as error:
        cause = f"it lacks {error}" if isinstance(error, KeyError) else str(error)
        raise DataError(f"{path} is damaged or is not {kind}: {cause.rstrip('.')}.") from error
