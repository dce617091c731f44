"""Opening a coreset's sources again, as each of its runs read them."""

import dataclasses
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from lmsstream.coreset.provenance import Run
from lmsstream.coreset.value import Coreset
from lmsstream.errors import UsageError
from lmsstream.pipeline.inputs import Inputs
from lmsstream.sources.listing import locations_of
from lmsstream.sources.location import Location, place_of
from lmsstream.table.columns import Kinds
from lmsstream.table.options import Options
from lmsstream.table.spec import FOLD_ARGUMENT, WEIGHT_ARGUMENT, Spec


class Replay(NamedTuple):
    inputs: Inputs
    groups: frozenset[str] | None = None  # where only these were kept of its rows


def replays(
    coreset: Coreset,
    source: Any,
    overrides: Mapping[str, Any],
    wanted: tuple[str, ...] = (),
    adapted: Callable[[Spec, Kinds], Spec] | None = None,
) -> Iterator[Replay]:
    """The caller names the sources: a path that the coreset holds is never opened."""
    _require_no_arguments(coreset)
    shares = _shares(coreset, source)
    for run, share in zip(coreset.held_runs, shares, strict=False):
        inputs = replay_of(coreset, run, share, overrides, wanted, adapted)
        is_selection = run.groups is not None and len(shares) == len(coreset.runs)
        yield Replay(inputs, frozenset(run.groups or ()) if is_selection else None)


def replay_of(
    coreset: Coreset,
    run: Run,
    source: Any,
    overrides: Mapping[str, Any],
    wanted: tuple[str, ...] = (),
    adapted: Callable[[Spec, Kinds], Spec] | None = None,
) -> Inputs:
    spec = coreset.node.spec
    weights = None if spec.weights == WEIGHT_ARGUMENT else spec.weights
    spec = dataclasses.replace(spec, left_out={}, weights=weights)
    return Inputs.replaying(spec, source, Options.of({**run.options, **overrides}), wanted, adapted)


def _require_no_arguments(coreset: Coreset) -> None:
    spec = coreset.node.spec
    has_no_column = spec.weights == WEIGHT_ARGUMENT
    if spec.fold_by == FOLD_ARGUMENT or (has_no_column and coreset.node.weighted):
        raise UsageError(
            "Its weights or folds were passed to update as arguments, so no source holds them."
        )


def _shares(coreset: Coreset, source: Any) -> list[Any]:
    """Give the sources of each run, which had its own options and counted its folds from zero."""
    given = locations_of(source, allow_repeats=True)
    runs = coreset.runs
    if given is None and isinstance(source, list) and len(runs) > 1 and len(source) == len(runs):
        return list(source)
    if given and any(run.appended for run in runs) and (shares := _as_appended(runs, given)):
        return shares
    if given and len(given) == sum(len(run.sources) for run in runs):
        rest = iter(given)
        return [[next(rest) for _ in run.sources] for run in runs]
    if len(runs) > 1 and coreset.node.spec.has_positional_folds:
        raise UsageError(
            f"The coreset was merged from {len(runs)} runs with folds. Give the sources of each, "
            "in order."
        )
    return [given or source]


def _as_appended(runs: Sequence[Run], given: Sequence[Location]) -> list[list[Location]] | None:
    """A folder's files may have come in another order than that of their names."""
    by_place: dict[object, Location] = {place_of(own.path): own for own in given}
    by_name = {own.name: own for own in given}
    found: Any = [
        [by_place.get(own.place) or by_name.get(own.name) for own in run.sources] for run in runs
    ]
    matched = {own for share in found for own in share}
    if None in matched or len(matched) != sum(map(len, found)) or len(by_name) < len(given):
        return None
    found[-1] += [own for own in given if own not in matched]  # which had better have no rows
    return list(found)
