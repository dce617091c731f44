"""A summary as plain arrays and JSON in an `.npz`, which coresets and checkpoints share."""

import contextlib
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
from lmsstream.coreset.recipe import Recipe
from lmsstream.coreset.summary import Summary
from lmsstream.errors import DataError
from lmsstream.files import PathLike, is_our_archive, replacing, require_local
from lmsstream.kernel.factor import Factor
from lmsstream.table.gaps import Gaps
from lmsstream.table.identity import Trace
from lmsstream.table.labels import in_order
from lmsstream.table.marks import Extent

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
        "extents": {name: _packed_extent(extent) for name, extent in summary.extents.items()},
        "float32": sorted(summary.float32),
    }
    return meta, arrays


def _packed_extent(extent: Extent) -> list[Any]:
    ends = [extent.low, extent.high] if extent.low <= extent.high else [None, None]
    return [*ends, sorted(extent.marks.items()), extent.priced, extent.is_whole]


def _extent(low: Any, high: Any, marks: Any, priced: Any, is_whole: Any) -> Extent:
    ends = (math.inf, -math.inf) if low is None else (float(low), float(high))
    return Extent(
        *ends, {float(mark): int(count) for mark, count in marks}, int(priced), bool(is_whole)
    )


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
                *totals,
                Factor(float(entry["weight_sum"]), *means, arrays["factor"][own]),
                int(entry["size"]),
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
        {name: int(count) for name, count in meta["missing_by_column"].items()},
        None if patterns is None else {tuple(names): int(count) for names, count in patterns},
    )
    levels = {name: texts(found) for name, found in meta["levels"].items()}
    extents = {name: _extent(*entry) for name, entry in meta.get("extents", {}).items()}
    float32 = frozenset(texts(meta.get("float32", [])))
    return Summary(
        recipe, int(meta["n_read"]), parts, levels, gaps, bool(meta["weighted"]), extents, float32
    )


def write_npz(path: PathLike, meta: Mapping[str, Any], arrays: Arrays) -> None:
    with replacing(path) as file:
        np.savez(file, meta=np.array(json.dumps(meta, separators=(",", ":"))), **arrays)


@contextlib.contextmanager
def read_npz(path: PathLike, only_meta: bool = False) -> Iterator[tuple[dict[str, Any], Arrays]]:
    """Whatever goes wrong in making sense of the contents is reported as damage."""
    require_local(path)
    try:
        with open(os.path.expanduser(path), "rb") as file:
            if file.read(2) != b"PK":
                raise DataError(
                    f"{path} is not a coreset. Make one with: lmsstream compress FILE --out "
                    "coreset.npz"
                )
            file.seek(0)
            with np.load(file, allow_pickle=False) as archive:
                arrays = {"meta": archive["meta"]} if only_meta else dict(archive)
        yield json.loads(str(arrays.pop("meta"))), arrays
    except DataError:
        raise
    except OSError as error:
        raise DataError(f"Cannot read {path}: {error.strerror or error}.") from error
    except KeyError as error:
        raise DataError(
            f"{path} is damaged or is not a coreset: it lacks {str(error).rstrip('.')}."
        ) from error
    except (
        ValueError,
        TypeError,
        AttributeError,
        IndexError,
        EOFError,
        RuntimeError,
        ArithmeticError,
        MemoryError,
        zipfile.BadZipFile,
        zlib.error,
    ) as error:
        raise DataError(
            f"{path} is damaged or is not a coreset: {str(error).rstrip('.')}."
        ) from error


def looks_like_coreset(path: PathLike) -> bool:
    """By its name, so that a damaged one is reported as such, or by its first member."""
    return os.path.isfile(path) and (os.fspath(path).endswith(".npz") or is_our_archive(path))


def trace_from(entry: Mapping[str, Any]) -> Trace:
    return Trace(int(entry["n_read"]), int(entry["checksum"]), texts(entry["opening"]))


def texts(values: Any) -> tuple[str, ...]:
    is_texts = isinstance(values, list) and all(isinstance(value, str) for value in values)
    require(is_texts, f"{values!r:.80} is no list of names")
    return tuple(values)


def require(condition: Any, fault: str) -> None:
    if not condition:
        raise ValueError(fault)
