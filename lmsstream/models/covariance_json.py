"""A model's covariance in its file: as a matrix, and as the root that keeps its digits."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from lmsstream.errors import require
from lmsstream.models.results import Estimated, Root
from lmsstream.plain import to_plain


def to_json(result: Estimated, with_matrix: bool, shared: Root | None) -> dict[str, Any]:
    """`shared` is an earlier target's root, which is not written again."""
    covariance, root = result.covariance, result.covariance.root
    if root is None:
        return {}
    found: dict[str, Any] = {"covariance": result.covariance_matrix} if with_matrix else {}
    found["covariance_scale"] = covariance.scale
    if root is not shared:
        stored = found["covariance_root"] = {
            "rows": [row[k:] for k, row in enumerate(root.upper)],
            "origin": root.origin,
            "undetermined": root.undetermined,
        }
        if root.less is not None:
            stored["less"] = root.less
        if root.group_offsets is not None and root.group_weights is not None:
            stored["group_offsets"] = dict(zip(result.groups, root.group_offsets, strict=True))
            stored["group_weights"] = dict(zip(result.groups, root.group_weights, strict=True))
    return dict(to_plain(found))


def from_json(
    model: Mapping[str, Any], terms: Sequence[str], groups: Sequence[str], shared: Root | None
) -> tuple[Root | None, float]:
    """Give the root and its scale."""
    if "covariance_scale" not in model:
        return None, 1.0
    scale = math.nan if model["covariance_scale"] is None else float(model["covariance_scale"])
    k = len(terms)
    if "covariance_root" not in model:
        require(shared and len(shared.origin) == k, "it lacks its covariance")
        return shared, scale
    stored = model["covariance_root"]
    require(len(stored["rows"]) <= k + 1, "its covariance is not of its terms")
    rows = np.zeros((len(stored["rows"]), k + 1))
    for number, row in enumerate(stored["rows"]):
        rows[number, number:] = np.array(row, float).reshape(k + 1 - number)
    origin = np.array(stored["origin"], float).reshape(k)
    null = np.array(stored["undetermined"], float).reshape(len(stored["undetermined"]), k + 1)
    if "group_offsets" not in stored:
        less = np.array(stored["less"], float).reshape(-1, k + 1) if "less" in stored else None
        return Root(rows, origin, null, less=less), scale
    offsets, weights = (
        np.array([stored[key][group] for group in groups], float)
        for key in ("group_offsets", "group_weights")
    )
    return Root(
        rows, origin, null, offsets.reshape(len(groups), k), weights.reshape(len(groups))
    ), scale
