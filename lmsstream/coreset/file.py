"""A coreset's file: what it holds, and its checks. docs/file-format.md describes it."""

import dataclasses
import math
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from lmsstream.coreset.packing import (
    Arrays,
    pack,
    public_arrays,
    read_npz,
    require,
    texts,
    trace_from,
    unpack,
    write_npz,
)
from lmsstream.coreset.provenance import Run
from lmsstream.coreset.recipe import Recipe
from lmsstream.coreset.summary import Summary
from lmsstream.files import PathLike, check_version
from lmsstream.table.identity import Place, SourceId
from lmsstream.table.labels import spellings_to_keep
from lmsstream.table.marks import Extent, only_settles_a_mark
from lmsstream.table.options import Options
from lmsstream.table.schema import Schema, stored_units
from lmsstream.table.tokens import names_a_column

FORMAT_VERSION = 2
_SCHEMA_KEYS = (
    "columns",
    "categorical",
    "weights",
    "by",
    "fold_by",
    "na_values",
    "left_out",
    "units",
)
_SOURCE_KEYS = ("name", "digest", "size", "dataset", "piped")


def reads_as_format_1(schema: Schema) -> bool:
    """Whether a reader of format 1 would read the sources as this schema does."""
    return (
        not any(map(names_a_column, schema.na_values))
        and all(map(only_settles_a_mark, schema.keep_values))
        and "‰" not in schema.units.values()
    )


def _version_for(summary: Summary) -> int:
    """The lowest that can say it."""
    is_short = summary.recipe.method == "sketch" and any(
        len(part.weights) <= len(part.factor.origin) for part in summary.parts.values()
    )
    return 1 if reads_as_format_1(summary.recipe.schema) and not is_short else 2


def write_coreset(path: PathLike, summary: Summary, runs: Sequence[Run], selected: bool) -> None:
    recipe, schema = summary.recipe, summary.recipe.schema
    meta, arrays = pack(summary)
    sources = [dataclasses.asdict(source) for run in runs for source in run.sources]
    described = {
        "format_version": _version_for(summary),
        "method": recipe.method,
        "degree": recipe.degree,
        "missing": recipe.missing,
        "folds": recipe.folds,
        "fold_rule": recipe.fold_rule,
        # A reader of format 1 refuses a new key within these two, but passes over any other.
        "schema": {key: getattr(schema, key) for key in _SCHEMA_KEYS},
        "sources": [{key: source[key] for key in _SOURCE_KEYS} for source in sources],
        "keep_values": schema.keep_values,
        "targets": schema.targets,
        "places": [source["place"] for source in sources],
        "traces": [source["trace"] for source in sources],
        "runs": [
            {
                "n_sources": len(run.sources),
                "n_read": run.n_read,
                "options": {k: v for k, v in run.options.items() if k != "keep_values"},
                "appended": run.appended,
                "groups": run.groups,
            }
            for run in runs
        ],
        "selected": selected,
    }
    write_npz(path, described | meta, arrays)


def read_coreset(path: PathLike) -> tuple[Summary, tuple[Run, ...], bool]:
    with read_npz(path) as (meta, arrays):
        check_version(path, meta["format_version"], FORMAT_VERSION)
        _check_arrays(arrays)
        runs = tuple(_runs(meta))
        summary = unpack(meta, arrays, _recipe(meta, runs))
        _check_summary(summary, meta, arrays)
        return summary if "extents" in meta else _migrated(summary), runs, bool(meta["selected"])


def read_runs(path: PathLike) -> list[Run]:
    """Where a coreset's rows came from, without the memory that the rows would take."""
    with read_npz(path, only_meta=True) as (meta, _):
        check_version(path, meta["format_version"], FORMAT_VERSION)
        held = {str(part["group"]) for part in meta["parts"]}
        return [run.within(held) if meta["selected"] else run for run in _runs(meta)]


def _migrated(summary: Summary) -> Summary:
    """Release 0.1 kept no extents, and matched labels as they were written."""
    schema = summary.recipe.schema
    rows = dict(zip(summary.columns, public_arrays(summary)["rows"].T, strict=True))
    extents = {
        name: Extent(float(own.min()), float(own.max()), is_whole=bool((own == own.round()).all()))
        for name, own in rows.items()
        if name in schema.numbers
    }
    return dataclasses.replace(summary, extents=extents).keeping(
        token
        for name in schema.labels
        for token in spellings_to_keep(name, sorted(summary.labels_of(name)))
    )


def _recipe(meta: Mapping[str, Any], runs: Sequence[Run]) -> Recipe:
    stored, folds = meta["schema"], meta["folds"]
    require(
        meta["method"] in ("rows", "sketch") and meta["degree"] in (2, 4),
        "its method or degree is unknown",
    )
    roles = {role: stored[role] for role in ("weights", "by", "fold_by")}
    Options(missing=meta["missing"], folds=folds, fold_rule=meta["fold_rule"])  # which checks them
    texts([*(name for name in roles.values() if name is not None), *stored["units"].values()])
    schema = Schema(
        columns=texts(stored["columns"]),
        categorical=texts(stored["categorical"]),
        na_values=texts(stored["na_values"]),
        left_out={name: str(why) for name, why in stored["left_out"].items()},
        units=stored_units(stored["units"], meta["format_version"]),
        keep_values=texts(meta.get("keep_values", [])),
        targets=texts(meta.get("targets", [])),
        **roles,
    )
    auto = not any("method" in run.options for run in runs)
    return Recipe(
        schema, meta["method"], meta["degree"], meta["missing"], folds, meta["fold_rule"], auto=auto
    )


def _runs(meta: Mapping[str, Any]) -> Iterator[Run]:
    entries = meta["sources"]
    unknown = [None] * len(entries)
    sources = map(_source, entries, meta.get("places", unknown), meta.get("traces", unknown))
    for number, run in enumerate(meta["runs"]):
        yield Run(
            tuple(next(sources) for _ in range(run["n_sources"])),
            int(run["n_read"]),
            dict(run["options"]),
            bool(run.get("appended", number > 0)),  # release 0.1 did not tell it from a merge
            None if run.get("groups") is None else texts(run["groups"]),
        )


def _source(entry: Mapping[str, Any], place: Any, trace: Any) -> SourceId:
    return SourceId(
        str(entry["name"]),
        str(entry["digest"]),
        None if entry["size"] is None else int(entry["size"]),
        texts(entry["dataset"]),
        bool(entry["piped"]),
        Place(*(str(place[key]) for key in ("machine", "path", "stem"))) if place else None,
        trace_from(trace) if trace else None,
    )


def _check_arrays(arrays: Arrays) -> None:
    rows, weights, index = arrays["rows"], arrays["weights"], arrays["index"]
    require(
        rows.dtype == weights.dtype == np.float64 and index.dtype == np.int64,
        "an array has the wrong type",
    )
    require(
        rows.ndim == 2 and weights.shape == index.shape == rows.shape[:1],
        "rows, weights and index differ in length",
    )
    require(arrays["columns"].shape == rows.shape[1:], "its columns do not match its rows")
    for name, array in arrays.items():
        require(
            array.dtype.kind != "f" or np.isfinite(array).all(), f"{name} holds NaN or infinity"
        )
    require(len(weights) and weights.min() > 0, "its weights are not all positive")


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
        require(same, f"{name} does not match its description")
    parts = summary.parts.values()
    require(summary.levels.keys() == set(summary.recipe.schema.categorical), "it lacks levels")
    require(
        meta["n_rows"] == sum(part.n_rows for part in parts) <= summary.n_read,
        "its row counts disagree",
    )
    for part in parts:
        sums_up = summary.weighted or math.isclose(part.weights.sum(), part.n_rows, rel_tol=1e-9)
        require(part.n_rows > 0 and sums_up, "its weights do not sum to its row count")
    if summary.recipe.method == "rows":
        require(
            0 <= arrays["index"].min() <= arrays["index"].max() < summary.n_read,
            "its index is out of range",
        )
