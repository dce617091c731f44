"""A coreset's file: what it holds, and its checks. docs/file-format.md describes it."""

import dataclasses
import itertools
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from lmsstream.coreset.absorbed import Effects
from lmsstream.coreset.effects_file import pack_effects, unpack_effects
from lmsstream.coreset.incomplete import Incomplete
from lmsstream.coreset.node import Node
from lmsstream.coreset.packing import (
    incomplete_arrays,
    pack,
    public_arrays,
    read_npz,
    unpack,
    write_npz,
)
from lmsstream.coreset.parts import Arrays
from lmsstream.coreset.provenance import Run
from lmsstream.coreset.timeline import Timeline
from lmsstream.coreset.timeline_file import pack_timeline, unpack_timeline
from lmsstream.errors import require
from lmsstream.files import PathLike, check_version
from lmsstream.table.columns import texts
from lmsstream.table.identity import Place, SourceId, Trace
from lmsstream.table.labels import spellings_to_keep
from lmsstream.table.limits import MAX_COLUMNS
from lmsstream.table.marks import Extent
from lmsstream.table.spec import Spec
from lmsstream.table.spec_json import spec_from_json, spec_to_json

FORMAT_VERSION = 2
_SOURCE_KEYS = ("name", "digest", "size", "dataset", "piped")  # format 1 refuses any other


Contents = tuple[Node, tuple[Run, ...], bool, Effects | None, Timeline | None]  # of a `Coreset`


def write_coreset(path: PathLike, contents: Contents) -> None:
    node, runs, selected, effects, timeline = contents
    meta, arrays = pack(node)
    beside = [pack_effects(effects)] if effects else []
    for facts, own in beside + ([pack_timeline(timeline)] if timeline else []):
        meta, arrays = meta | facts, arrays | own
    sources = [dataclasses.asdict(source) for run in runs for source in run.sources]
    described = {
        "format_version": max(
            node.spec.format_version, node.parts.format_version, 1 if node.parts else 2
        ),
        **spec_to_json(node.spec),
        "sources": [{key: source[key] for key in _SOURCE_KEYS} for source in sources],
        "places": [source["place"] for source in sources],
        "traces": [source["trace"] for source in sources],
        "stamps": [source["stamp"] for source in sources],
        "runs": list(map(_entry, runs)),
        "selected": selected,
    }
    write_npz(path, described | meta, arrays)


def _entry(run: Run) -> dict[str, Any]:
    options = {name: value for name, value in run.options.items() if name != "keep_values"}
    own = {key: getattr(run, key) for key in ("n_read", "appended", "groups")}
    return {"n_sources": len(run.sources), "options": options, **own}


def read_coreset(path: PathLike) -> Contents:
    with read_npz(path) as (meta, arrays):
        check_version(path, meta["format_version"], FORMAT_VERSION)
        runs = tuple(_runs(meta))
        spec = spec_from_json(meta)
        if not any("method" in run.options for run in runs):
            spec = dataclasses.replace(spec, method="auto")  # the file has what it came to
        node = _checked_node(meta, arrays, spec)
        require(node.every_key, "its row counts disagree")
        require(bool(spec.forgetting) == bool(node.stretch), "it lacks its stretch of time")
        effects = unpack_effects(meta, arrays, node) if spec.absorb else None
        timeline = (
            unpack_timeline(meta, arrays, node, _checked_node) if "timeline" in meta else None
        )
        node = node if "extents" in meta else _migrated(node)
        return node, runs, bool(meta["selected"]), effects, timeline


def _checked_node(meta: Mapping[str, Any], arrays: Arrays, spec: Spec) -> Node:
    _check_arrays(arrays)
    require(
        arrays["columns"].shape == arrays["rows"].shape[1:], "its columns do not match its rows"
    )
    if "incomplete" in meta:
        _check_arrays(incomplete_arrays(arrays))
    node = dataclasses.replace(unpack(meta, arrays, spec), is_finished=True)
    most = len(arrays["columns"]) if node.parts else MAX_COLUMNS
    require(spec.width(node.levels) <= most, "its levels are not its columns")
    _check_node(node, meta, arrays)
    return node


def read_runs(path: PathLike) -> list[Run]:
    """Read where a coreset's rows came from, without the memory that the rows would take."""
    with read_npz(path, only_meta=True) as (meta, _):
        check_version(path, meta["format_version"], FORMAT_VERSION)
        parts = (*meta["parts"], *meta.get("incomplete", {}).get("parts", ()))
        held = {str(part["group"]) for part in parts}
        return [run.within(held) if meta["selected"] else run for run in _runs(meta)]


def _migrated(node: Node) -> Node:
    """Release 0.1 kept no extents, and matched labels as they were written."""
    spec = node.spec
    rows = dict(zip(node.columns, node.parts.rows.T, strict=True))
    extents = {
        name: Extent(float(own.min()), float(own.max()), is_whole=bool((own == own.round()).all()))
        for name, own in rows.items()
        if name in spec.numbers
    }
    kept = (spellings_to_keep(name, sorted(node.labels_of(name))) for name in spec.labels)
    return dataclasses.replace(node, extents=extents).keeping(itertools.chain(*kept))


def _runs(meta: Mapping[str, Any]) -> Iterator[Run]:
    entries = meta["sources"]
    unknown = [None] * len(entries)
    beside = (meta.get(key, unknown) for key in ("places", "traces", "stamps"))
    sources = map(_source, entries, *beside)
    for number, run in enumerate(meta["runs"]):
        own = tuple(next(sources) for _ in range(run["n_sources"]))
        appended = bool(run.get("appended", number > 0))  # release 0.1 did not tell it from a merge
        groups = None if run.get("groups") is None else texts(run["groups"])
        yield Run(own, int(run["n_read"]), dict(run["options"]), appended, groups)


def _source(entry: Mapping[str, Any], place: Any, trace: Any, stamp: Any) -> SourceId:
    return SourceId(
        str(entry["name"]),
        str(entry["digest"]),
        None if entry["size"] is None else int(entry["size"]),
        texts(entry["dataset"]),
        bool(entry["piped"]),
        Place(*(str(place[key]) for key in ("machine", "path", "stem"))) if place else None,
        Trace.from_json(trace) if trace else None,
        str(stamp) if stamp else None,
    )


def _check_arrays(arrays: Arrays) -> None:
    rows, weights, index = arrays["rows"], arrays["weights"], arrays["index"]
    types = rows.dtype, weights.dtype, index.dtype
    require(types == (np.float64, np.float64, np.int64), "an array has the wrong type")
    is_aligned = rows.ndim == 2 and {weights.shape, index.shape} == {rows.shape[:1]}
    require(is_aligned, "rows, weights and index differ in length")
    for name, array in arrays.items():
        is_finite = array.dtype.kind != "f" or np.isfinite(array).all()
        require(is_finite, f"{name} holds NaN or infinity")
    require((weights > 0).all(), "its weights are not all positive")


def _check_node(node: Node, meta: Mapping[str, Any], arrays: Arrays) -> None:
    parts = node.parts
    for name, expected in public_arrays(node).items():
        found = arrays[name]
        same = np.array_equal(found, expected)
        if name == "rows" and not same and found.shape == expected.shape:
            # Another machine rounds a sketch's made-up rows otherwise.
            same = (abs(found - expected) <= 1e-9 * abs(expected).max(axis=0)).all()
        require(same, f"{name} does not match its description")
    require(meta["n_rows"] == parts.n_rows, "its row counts disagree")
    require(not any(key.gaps for key in parts), "a complete part has gaps")
    _check_parts(node, node)
    if node.incomplete and node.incomplete.parts:
        _check_parts(node.incomplete, node)
        _check_incomplete(node.incomplete, node)


def _check_parts(kept: Node | Incomplete, node: Node) -> None:
    parts = kept.parts
    require(kept.levels.keys() == set(node.spec.categorical), "it lacks levels")
    require(len(set(parts)) == len(parts), "two of its parts have one key")
    is_counted = node.spec.freq_weights or parts.n_rows <= node.n_read
    require(is_counted and (parts.counts > 0).all(), "its row counts disagree")
    sums = np.add.reduceat(parts.weights, parts.edges[:-1])
    sums_up = (
        kept.weighted or node.spec.half_life or np.allclose(sums, parts.counts, rtol=1e-9, atol=0)
    )
    require(sums_up, "its weights do not sum to its row count")
    require((parts.index < node.n_read).all(), "its index is out of range")


def _check_incomplete(kept: Incomplete, node: Node) -> None:
    spec, parts = node.spec, kept.parts
    is_narrow = spec.width(kept.levels) <= MAX_COLUMNS
    is_whole = is_narrow and parts.rows.shape[1] == len(spec.expanded(kept.levels))
    require(is_whole, "the levels of its incomplete rows are not their columns")
    has_patterns = all(key.gaps and spec.with_gaps.issuperset(key.gaps) for key in parts)
    require(has_patterns, "a pattern of gaps is not among its columns")
    require(parts.n_rows <= node.dropped.incomplete, "its row counts disagree")
