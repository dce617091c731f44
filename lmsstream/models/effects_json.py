"""Absorbed effects in a model's file, by factor and then by level."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from lmsstream.arrays import Floats, Ints
from lmsstream.coreset.absorbed import Absorbed
from lmsstream.errors import require
from lmsstream.table.chunks import arrow_of_texts
from lmsstream.table.columns import texts
from lmsstream.table.expressions.plan import Expressions
from lmsstream.table.rosters import Roster

Json = Mapping[str, Any]


def effects_by_level(absorbed: Absorbed, effects: Floats) -> dict[str, dict[str, float | None]]:
    """A level that only singletons had has none."""
    values = effects.astype(object)
    values[~absorbed.is_kept] = None
    found = {}
    for factor, roster in absorbed.rosters.items():
        names, order = roster.listed()
        found[factor] = dict(
            zip(names, values[absorbed.spans[factor]][order].tolist(), strict=True)
        )
    return found


def ties_by_level(absorbed: Absorbed) -> dict[str, dict[str, int]]:
    """Those that are zero are left out, as all are where the levels are connected."""
    found = {}
    for factor, roster in absorbed.rosters.items():
        if (own := absorbed.ties[absorbed.spans[factor]]).any():
            names, order = roster.listed()
            pairs = zip(names, own[order].tolist(), strict=True)
            found[factor] = {name: tie for name, tie in pairs if tie}
    return found


def absorbed_from(stored: Json, expressions: Expressions) -> Absorbed | None:
    if "absorb" not in stored:
        return None
    first = next(iter(stored["targets"].values())) if "targets" in stored else stored
    rosters, is_kept, ties = {}, [], []
    for factor in texts(stored["absorb"]):
        effects, known = first["effects"][factor], stored["ties"].get(factor, {})
        rosters[factor], order = _roster(effects, factor, expressions)
        is_kept.append(np.array([own is not None for own in effects.values()])[order])
        ties.append(np.array([known.get(name, 0) for name in effects], np.int64)[order])
    return Absorbed.from_json(stored, rosters, np.concatenate(is_kept), np.concatenate(ties))


def effects_from(stored: Json, absorbed: Absorbed, expressions: Expressions) -> Floats:
    found = []
    for factor, roster in absorbed.rosters.items():
        own, order = _roster(stored["effects"][factor], factor, expressions)
        require(np.array_equal(own.keys, roster.keys), "its targets have other levels")
        found.append(np.array(list(stored["effects"][factor].values()), float)[order])
    effects = np.concatenate(found)
    require(np.array_equal(np.isfinite(effects), absorbed.is_kept), "it lacks an effect")
    return np.where(absorbed.is_kept, effects, 0.0)


def _roster(effects: Json, factor: str, expressions: Expressions) -> tuple[Roster, Ints]:
    names = arrow_of_texts(list(effects.keys()))
    return Roster.of_names(names, len(expressions.factors(factor)))
