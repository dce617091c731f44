"""Bytes and listings at a URL: today's, whole, and asked for again after a passing fault."""

import functools
import io
import secrets
import shutil
import tempfile
from collections.abc import Callable
from typing import Any, TypeVar

from lmsstream.errors import UsageError
from lmsstream.forks import Lock

T = TypeVar("T")
BLOCK_BYTES = 1 << 20
ATTEMPTS, FIRST_PAUSE = 6, 0.2  # the pauses double, to six seconds in all
_PASSING_STATUSES = (408, 429, 500, 502, 503, 504)
_UNPACKED = {"Accept-Encoding": "identity"}  # ranges and sizes count the file's own bytes
FRESH = {"use_listings_cache": False}


def is_http(url: str) -> bool:
    return url.lower().startswith(("http://", "https://"))


def filesystem(url: str) -> tuple[Any, str]:
    import fsspec

    try:
        # A file system that is laid over a file, such as an archive's, keeps its contents' list.
        return fsspec.core.url_to_fs(url, skip_instance_cache="::" in url, **FRESH)
    except ImportError as error:
        advice = " Run: pip install s3fs" if "s3://" in url else ""
        raise UsageError(f"{str(error).rstrip('.')}.{advice}") from None


def first_cause(error: BaseException) -> BaseException:
    """fsspec reports every failure to reach a file as its absence, with the truth as the cause."""
    return (error.__cause__ or error) if isinstance(error, FileNotFoundError) else error


def status_of(error: BaseException) -> int | None:
    status = getattr(first_cause(error), "status", None)
    return status if isinstance(status, int) else None


def _is_passing(error: BaseException) -> bool:
    import aiohttp

    cause = first_cause(error)
    over_http = (aiohttp.ClientConnectionError, aiohttp.ClientPayloadError)
    is_dropped = isinstance(cause, (ConnectionError, TimeoutError, *over_http))
    is_dropped &= not isinstance(cause, aiohttp.ClientSSLError)
    return is_dropped or status_of(cause) in _PASSING_STATUSES


def patiently(request: Callable[..., T], *arguments: Any, **options: Any) -> T:
    import tenacity

    retrying = tenacity.Retrying(
        retry=tenacity.retry_if_exception(_is_passing),
        wait=tenacity.wait_exponential(multiplier=FIRST_PAUSE),
        stop=tenacity.stop_after_attempt(ATTEMPTS),
        reraise=True,
    )
    return retrying(request, *arguments, **options)


def exists(files: Any, path: str) -> bool:
    """Many servers forbid what they do not have. Any other failure is raised."""
    try:
        patiently(files.info, path)
    except FileNotFoundError as error:
        if _is_passing(error):
            raise
        return False
    except PermissionError:
        return False
    return True


def _require_length(found: int, wanted: int) -> None:
    """A server that states no length may drop the connection without a sign."""
    if found != wanted:
        raise ConnectionError(f"the server sent {found:,} bytes where {wanted:,} were due")


def read_range(url: str, start: int, end: int) -> bytes:
    files, path = filesystem(url)

    def fetch() -> bytes:
        data = files.cat_file(path, start=start, end=end, headers=_headers(files))
        _require_length(len(data), end - start)
        return bytes(data)

    return patiently(fetch) if start < end else b""


def _headers(files: Any, **more: str) -> dict[str, str]:
    return {**files.kwargs.get("headers", {}), **_UNPACKED, **more}


class RangedFile(io.RawIOBase):
    """A file on a web server that sends ranges."""

    def __init__(self, url: str, size: int) -> None:
        self._url = url
        self._size = size
        self._position = 0

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        self._position = offset + (0, self._position, self._size)[whence]
        return self._position

    def readinto(self, buffer: Any) -> int:
        target = memoryview(buffer).cast("B")
        end = min(self._position + min(len(target), 16 * BLOCK_BYTES), self._size)
        data = read_range(self._url, self._position, end)
        target[: len(data)] = data
        self._position += len(data)
        return len(data)


class WholeCopy:
    """One run's temporary copy of a file in an archive, or on a server that sends no ranges."""

    def __init__(self, url: str, size: int, visit: str | None = None) -> None:
        self._url = url
        self._size = size
        self._visit = visit or secrets.token_hex(8)
        self._lock = Lock()
        self._is_whole = False
        self._file = tempfile.NamedTemporaryFile(prefix="lmsstream-")  # noqa: SIM115

    def is_needed(self) -> bool:
        """Ask for one byte. A server that sends them all has made the copy."""
        patiently(self._download, Range="bytes=1-1")
        return self._is_whole

    def _download(self, **headers: str) -> None:
        files, path = filesystem(self._url)
        self._file.seek(0)
        self._file.truncate()
        if "::" in self._url:
            with files.open(path, "rb") as member:
                shutil.copyfileobj(member, self._file)
        else:
            files.get_file(path, self._file.file, headers=_headers(files, **headers))
        self._file.flush()
        if not (headers and self._file.tell() == 1):
            _require_length(self._file.tell(), self._size)
            self._is_whole = True

    def open(self) -> Any:
        with self._lock.held:
            if not self._is_whole:
                patiently(self._download)
        return open(self._file.name, "rb")

    def __reduce__(self) -> tuple[Any, ...]:
        return _copy_on_a_worker, (self._url, self._size, self._visit)


@functools.lru_cache(maxsize=4)
def _copy_on_a_worker(url: str, size: int, visit: str) -> WholeCopy:
    return WholeCopy(url, size, visit)
