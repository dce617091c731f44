"""The `.npz` file: plain arrays and one JSON string. docs/file-format.md describes it."""

import contextlib
import dataclasses
import json
import math
import os
import re
import zipfile
import zlib
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from lmsstream.coreset.parts import Part, PartKey, RowsPart, SketchPart
from lmsstream.coreset.provenance import Run
from lmsstream.coreset.recipe import Recipe
from lmsstream.coreset.summary import Summary
from lmsstream.errors import DataError, LmsstreamError
from lmsstream.files import PathLike, check_version, replacing
from lmsstream.kernel.factor import Factor
from lmsstream.table.gaps import Gaps
from lmsstream.table.identity import SourceId
from lmsstream.table.labels import in_order
from lmsstream.table.schema import Schema

FORMAT_VERSION = 1
Arrays = dict[str, Any]


def public_arrays(summary: Summary) -> Arrays:
    """The parts stacked, as any reader of the file sees them."""
    parts, keys = summary.parts.values(), summary.parts.keys()
    sizes = [len(part.weights) for part in parts]
    arrays: Arrays = {
        "rows": np.concatenate(
            [np.empty((0, len(summary.columns))), *(part.rows for part in parts)]
        ),
        "weights": np.concatenate([np.empty(0), *(part.weights for part in parts)]),
        "index": np.concatenate([np.empty(0, np.int64), *(part.index for part in parts)]),
        "columns": np.array(summary.columns, str),
    }
    if summary.recipe.schema.by:
        arrays["group"] = np.repeat(np.array([key.group for key in keys], str), sizes)
    if summary.recipe.folds or summary.recipe.schema.fold_by:
        numbers = _fold_numbers(in_order(key.fold for key in keys))
        arrays["fold"] = np.repeat(np.array([numbers[key.fold] for key in keys], np.int64), sizes)
    return arrays


def _fold_numbers(labels: Sequence[str]) -> dict[str, int]:
    """Folds that are named by whole numbers keep them; others are counted in order."""
    whole = all(re.fullmatch("0|[1-9][0-9]{0,17}", label) for label in labels)
    return {label: int(label) if whole else place for place, label in enumerate(labels)}


def pack(summary: Summary) -> tuple[dict[str, Any], Arrays]:
    """A summary, without its recipe, as JSON and arrays that restore it bit for bit."""
    arrays, gaps = public_arrays(summary), summary.gaps
    entries = [
        {
            **key._asdict(),
            "n_rows": part.n_rows,
            "log_weight_sum": part.log_weight,
            "size": len(part.weights),
        }
        for key, part in summary.parts.items()
    ]
    if summary.recipe.method == "sketch" and summary.parts:
        factors = [part.factor for part in summary.parts.values()]
        for entry, factor in zip(entries, factors, strict=True):
            entry |= {"weight_sum": factor.weight, "factor_size": len(factor.centred)}
        arrays["factor"] = np.concatenate([factor.centred for factor in factors])
        arrays["mean_origin"] = np.array([factor.origin for factor in factors])
        arrays["mean_remainder"] = np.array([factor.remainder for factor in factors])
    patterns = None if gaps.patterns is None else sorted(gaps.patterns.items())
    meta = {
        "n_rows": sum(part.n_rows for part in summary.parts.values()),
        "n_read": summary.n_read,
        "n_incomplete": gaps.incomplete,
        "n_zero_weight": gaps.zero_weight,
        "missing_by_column": dict(sorted(gaps.by_column.items())),
        "missing_patterns": patterns,
        "weighted": summary.weighted,
        "levels": summary.levels,
        "parts": entries,
    }
    return meta, arrays


def unpack(meta: Mapping[str, Any], arrays: Arrays, recipe: Recipe) -> Summary:
    rows, weights, index = arrays["rows"], arrays["weights"], arrays["index"]
    parts: dict[PartKey, Part] = {}
    end = factor_end = 0
    for place, entry in enumerate(meta["parts"]):
        key = PartKey(str(entry["group"]), str(entry["fold"]))
        totals = int(entry["n_rows"]), float(entry["log_weight_sum"])
        if recipe.method == "sketch":
            own = slice(factor_end, factor_end := factor_end + entry["factor_size"])
            means = arrays["mean_origin"][place], arrays["mean_remainder"][place]
            parts[key] = SketchPart(
                *totals, Factor(float(entry["weight_sum"]), *means, arrays["factor"][own])
            )
        else:
            own = slice(end, end := end + entry["size"])
            parts[key] = RowsPart(
                *totals, np.ascontiguousarray(rows[own]), weights[own], index[own]
            )
    patterns = meta["missing_patterns"]
    gaps = Gaps(
        int(meta["n_incomplete"]),
        int(meta["n_zero_weight"]),
        dict(meta["missing_by_column"]),
        None if patterns is None else {tuple(names): int(count) for names, count in patterns},
    )
    levels = {name: tuple(found) for name, found in meta["levels"].items()}
    return Summary(recipe, int(meta["n_read"]), parts, levels, gaps, bool(meta["weighted"]))


def write_npz(path: PathLike, meta: Mapping[str, Any], arrays: Arrays) -> None:
    with replacing(path) as file:
        np.savez(file, meta=np.array(json.dumps(meta, separators=(",", ":"))), **arrays)


@contextlib.contextmanager
def read_npz(path: PathLike) -> Iterator[tuple[dict[str, Any], Arrays]]:
    """Whatever goes wrong in making sense of the contents is reported as damage."""
    try:
        with open(path, "rb") as file:
            if file.read(2) != b"PK":
                raise DataError(
                    f"{path} is not a coreset. Make one with: lmsstream compress FILE --out "
                    "coreset.npz"
                )
            file.seek(0)
            with np.load(file, allow_pickle=False) as archive:
                arrays = dict(archive)
        yield json.loads(str(arrays.pop("meta"))), arrays
    except LmsstreamError:
        raise
    except OSError as error:
        raise DataError(f"Cannot read {path}: {error.strerror or error}.") from error
    except KeyError as error:
        raise DataError(f"{path} is damaged or is not a coreset: it lacks {error}.") from error
    except (
        ValueError,
        TypeError,
        AttributeError,
        IndexError,
        EOFError,
        RuntimeError,
        MemoryError,
        zipfile.BadZipFile,
        zlib.error,
    ) as error:
        raise DataError(f"{path} is damaged or is not a coreset: {error}.") from error


def looks_like_coreset(path: PathLike) -> bool:
    """By its name, so that a damaged one is reported as such, or by its first member."""
    if not os.path.isfile(path):
        return False
    with contextlib.suppress(OSError), open(path, "rb") as file:
        return os.fspath(path).endswith(".npz") or file.read(38)[30:] == b"meta.npy"
    return False


def write_coreset(path: PathLike, summary: Summary, runs: Sequence[Run], selected: bool) -> None:
    recipe = summary.recipe
    meta, arrays = pack(summary)
    schema = dataclasses.asdict(recipe.schema)
    del schema["every_row"]
    described = {
        "format_version": FORMAT_VERSION,
        "method": recipe.method,
        "degree": recipe.degree,
        "missing": recipe.missing,
        "folds": recipe.folds,
        "fold_rule": recipe.fold_rule,
        "schema": schema,
        "sources": [dataclasses.asdict(source) for run in runs for source in run.sources],
        "runs": [
            {"n_sources": len(run.sources), "n_read": run.n_read, "options": run.options}
            for run in runs
        ],
        "selected": selected,
    }
    write_npz(path, described | meta, arrays)


def read_coreset(path: PathLike) -> tuple[Summary, tuple[Run, ...], bool]:
    with read_npz(path) as (meta, arrays):
        check_version(path, meta["format_version"], FORMAT_VERSION)
        _check_arrays(arrays)
        stored: dict[str, Any] = {
            name: tuple(value) if isinstance(value, list) else value
            for name, value in meta["schema"].items()
        }
        _require(
            meta["method"] in ("rows", "sketch") and meta["degree"] in (2, 4),
            "its method or degree is unknown",
        )
        recipe = Recipe(
            Schema(**stored),
            meta["method"],
            meta["degree"],
            meta["missing"],
            meta["folds"],
            meta["fold_rule"],
        )
        summary = unpack(meta, arrays, recipe)
        _check_summary(summary, meta, arrays)
        sources = (
            SourceId(**(entry | {"dataset": tuple(entry["dataset"])})) for entry in meta["sources"]
        )
        runs = tuple(
            Run(
                tuple(next(sources) for _ in range(run["n_sources"])),
                int(run["n_read"]),
                dict(run["options"]),
            )
            for run in meta["runs"]
        )
        return summary, runs, bool(meta["selected"])


def _require(condition: Any, fault: str) -> None:
    if not condition:
        raise ValueError(fault)


def _check_arrays(arrays: Arrays) -> None:
    rows, weights, index = arrays["rows"], arrays["weights"], arrays["index"]
    _require(
        rows.dtype == weights.dtype == np.float64 and index.dtype == np.int64,
        "an array has the wrong type",
    )
    _require(
        rows.ndim == 2 and weights.shape == index.shape == rows.shape[:1],
        "rows, weights and index differ in length",
    )
    _require(arrays["columns"].shape == rows.shape[1:], "its columns do not match its rows")
    for name, array in arrays.items():
        _require(
            array.dtype.kind != "f" or np.isfinite(array).all(), f"{name} holds NaN or infinity"
        )
    _require(len(weights) and weights.min() > 0, "its weights are not all positive")


def _check_summary(summary: Summary, meta: Mapping[str, Any], arrays: Arrays) -> None:
    for name, expected in public_arrays(summary).items():
        found = arrays[name]
        if name == "rows" and summary.recipe.method == "sketch":  # another machine rounds otherwise
            same = (
                found.shape == expected.shape
                and (abs(found - expected) <= 1e-9 * abs(expected).max(axis=0)).all()
            )
        else:
            same = np.array_equal(found, expected)
        _require(same, f"{name} does not match its description")
    parts = summary.parts.values()
    _require(
        meta["n_rows"] == sum(part.n_rows for part in parts) <= summary.n_read,
        "its row counts disagree",
    )
    for part in parts:
        sums_up = summary.weighted or math.isclose(part.weights.sum(), part.n_rows, rel_tol=1e-9)
        _require(part.n_rows > 0 and sums_up, "its weights do not sum to its row count")
    if summary.recipe.method == "rows":
        _require(
            0 <= arrays["index"].min() <= arrays["index"].max() < summary.n_read,
            "its index is out of range",
        )
