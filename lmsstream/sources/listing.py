"""From paths, globs, folders and URLs to the files that are read, each of them once."""

import contextlib
import dataclasses
import fnmatch
import functools
import glob
import logging
import os
import posixpath
import re
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from typing import Any
from urllib.parse import unquote

from lmsstream.errors import DataError, NoRowsError, UsageError, listed
from lmsstream.files import PathLike, is_our_archive, is_url, shown
from lmsstream.sources import remote
from lmsstream.sources.location import SUFFIXES, ZARR_MARKS, Location, is_delta, is_zarr
from lmsstream.sources.protocol import reading

_NOTES = re.compile(r"(readme|licen[cs]e)\b.*", re.IGNORECASE)
_MARKERS = re.compile(r"_(SUCCESS|(common_)?metadata|temporary|delta_log|(started|committed)_\d+)")
_IN_A_LAKE = re.compile(r".*\.(parquet|parq|pq)|part.*", re.IGNORECASE)
_CACHE = re.compile(r"^(simple|file|block)cache::")  # none of them checks its copy


def locations_of(
    given: Any, allow_repeats: bool = False, own_output: PathLike | None = None
) -> list[Location] | None:
    """List the files that `given` names, or give None if it is the data itself.

    In a folder or a glob, coresets, checkpoints and an earlier run's `own_output` are passed over.
    """
    items = given if isinstance(given, list | tuple) and given else [given]
    if all(isinstance(item, Location) for item in items):
        return list(items)
    if not all(isinstance(item, str | os.PathLike) for item in items):
        return None
    names = [_plain(os.fspath(item)) for item in items]
    # A shell's `*` takes in markers too.
    names = [name for name in names if not _MARKERS.fullmatch(_last(name))] or names
    paths: list[str] = []
    found_in_folders = False
    for name in names:
        with reading(shown(name)):
            found = _remote_paths(name) if is_url(name) else _local_paths(name)
        if found != [name]:
            found_in_folders = True
            found = [path for path in found if not _is_ours(path, own_output)]
        if not found:
            bare = re.sub(r"\?.*=.*", "", shown(name))  # it may be a URL that lacks its scheme
            raise NoRowsError(f"There is no table file in or matching {bare}.")
        if not allow_repeats:
            _require_one_format(found)
        paths += found
    if found_in_folders or len(paths) > 1:
        _require_no_lake(paths)
    if not allow_repeats:
        _require_named_once(paths)
    return [dataclasses.replace(Location.of(path), was_found=found_in_folders) for path in paths]


def _plain(name: str) -> str:
    name = _CACHE.sub("", name)
    if name.startswith("file://"):
        name = name.removeprefix("file://")
        return name if os.path.exists(name) else unquote(name)
    return os.path.expanduser(name)


def _last(path: str) -> str:
    return os.path.basename(path.rstrip("/"))


def _is_ours(path: str, output: PathLike | None) -> bool:
    may_be_it = output is not None and _last(path) == _last(os.fspath(output))
    is_output = may_be_it and os.path.realpath(path) == os.path.realpath(str(output))
    return is_output or is_our_archive(path)


def _local_paths(given: str) -> list[str]:
    if not os.path.exists(given) and glob.has_magic(given):
        matches = _wanted_matches(given, glob.glob(given, recursive=True), os.path.isdir)
        return list(dict.fromkeys(path for match in matches for path in _local_paths(match)))
    if not os.path.isdir(given) or is_zarr(given) or is_delta(given):
        return [given]
    return _tables_in(given, list(_walk(given)))


def _walk(folder: str) -> Iterator[str]:
    """Yield the files under a folder. A Zarr store yields its mark alone."""

    def refuse(error: OSError) -> None:
        raise DataError(f"Cannot list {error.filename}: {error.strerror}.")

    for parent, folders, names in os.walk(folder, onerror=refuse, followlinks=True):
        marks = [name for name in names if name in ZARR_MARKS]
        folders[:] = [] if marks else [name for name in folders if not _is_hidden(name)]
        yield from (os.path.join(parent, name) for name in marks or names)


def _remote_paths(given: str) -> list[str]:
    if "::" in given or remote.is_http(given) or is_zarr(given) or is_delta(given):
        return [given]
    files, path = remote.filesystem(given)

    def tables(inner: str) -> list[str]:
        if (SUFFIXES.search(inner) and files.isfile(inner)) or not files.isdir(inner):
            return [inner]
        return _tables_in(inner, remote.patiently(files.find, inner))

    if glob.has_magic(path):
        matches = _wanted_matches(path, remote.patiently(files.glob, path), files.isdir)
        found = list(dict.fromkeys(table for match in matches for table in tables(match)))
    else:
        found = tables(path)
    return [given] if found == [path] else [files.unstrip_protocol(table) for table in found]


def _is_hidden(name: str) -> bool:
    return name.startswith(".") or (name.startswith("_") and "=" not in name)  # that is a key


def _wanted_matches(
    pattern: str, matches: list[str], is_folder: Callable[[str], bool]
) -> list[str]:
    """A wildcard stands for no hidden folder and no marker, as they are not read in a folder."""
    spelt = [part for part in pattern.split("/") if _is_hidden(part)]

    def is_wanted(match: str) -> bool:
        *folders, name = match.rstrip("/").split("/")
        if _is_hidden(name) and (is_folder(match) or not SUFFIXES.search(name)):
            folders.append(name)
        hidden = filter(_is_hidden, folders)
        return all(any(fnmatch.fnmatchcase(part, own) for own in spelt) for part in hidden)

    return sorted(filter(is_wanted, matches))


def _tables_in(folder: str, paths: Sequence[str]) -> list[str]:
    """Choose among a folder's files. Hidden ones and markers are passed over without a word."""
    stores = {posixpath.dirname(path) for path in paths if _last(path) in ZARR_MARKS}
    root = folder.rstrip("/")
    tables = set()
    others = []
    for path in paths:
        parts = path[len(root) + 1 :].split("/")
        above = ("/".join([root, *parts[:depth]]) for depth in range(len(parts)))
        store = next((parent for parent in above if parent in stores), None)
        *folders, name = parts if store is None else store[len(root) + 1 :].split("/")
        is_keyed = "=" in "".join(folders[-1:]) and "." not in name  # Hive writes no suffix
        is_table = store is not None or SUFFIXES.search(name) or name.startswith("part")
        is_table = is_table or (is_keyed and not _is_hidden(name))
        if any(map(_is_hidden, folders)) or name.startswith("."):
            continue
        if is_table and not _NOTES.fullmatch(name) and not _is_hidden(name):
            tables.add(store or path)
        elif (is_table or not _is_hidden(name)) and not is_our_archive(path):
            others.append(path)
    if others:
        logging.getLogger("lmsstream").warning(
            "Not read, as not named like tables: %s.", listed(sorted(others))
        )
    return sorted(tables)


def _require_named_once(paths: Sequence[str]) -> None:
    real = [path if is_url(path) else os.path.realpath(path) for path in paths]
    counts = Counter(real)
    for path, own in zip(paths, real, strict=True):
        if counts[own] > 1:
            raise UsageError(f"{shown(path)} is named twice, so its rows would be counted twice.")


def _require_one_format(paths: Sequence[str]) -> None:
    first: dict[str, str] = {}
    for path in paths:
        if (twin := first.setdefault(SUFFIXES.sub("", path), path)) != path:
            raise DataError(
                f"{shown(twin)} and {shown(path)} look like one table in two formats, whose rows "
                "would be counted twice. Name one format with a glob, or pass `allow_repeats=True`."
            )


def _require_no_lake(paths: Sequence[str]) -> None:
    """Such a table keeps replaced and deleted rows in its files: only its log tells them apart."""

    @functools.cache
    def check(folder: str) -> None:
        if kind := _lake_at(folder):
            advice = (
                "Export it to plain Parquet, or pass its own library's Arrow reader to compress."
            )
            if kind == "a Delta":
                advice = "Name that folder itself, and choose among its rows with `where`."
            raise DataError(
                f"{shown(folder)} is {kind} table, whose files hold replaced and deleted rows too. "
                + advice
            )
        if (parent := posixpath.dirname(folder)) != folder and not parent.endswith(":"):
            check(parent)

    for path in paths:
        real = path if is_url(path) else os.path.realpath(path)
        if _IN_A_LAKE.fullmatch(_last(real)) and "::" not in path and not remote.is_http(path):
            with reading(shown(path)):
                check(posixpath.dirname(real))


def _lake_at(folder: str) -> str | None:
    is_folder: Callable[[str], bool] = os.path.isdir
    names: Callable[[str], list[str]] = os.listdir
    if is_url(folder):
        files, folder = remote.filesystem(folder)
        is_folder, names = files.isdir, functools.partial(files.ls, detail=False)
    with contextlib.suppress(PermissionError):  # a folder above the data may be closed to us
        if is_folder(f"{folder}/_delta_log"):
            return "a Delta"
        if is_folder(f"{folder}/.hoodie"):
            return "a Hudi"
        metadata = f"{folder}/metadata"
        if is_folder(metadata) and any(".metadata.json" in name for name in names(metadata)):
            return "an Iceberg"
    return None
