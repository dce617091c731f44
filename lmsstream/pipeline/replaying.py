"""Opening a coreset's sources again, as each of its runs read them."""

import dataclasses
from collections.abc import Callable, Iterator, Mapping
from typing import Any, NamedTuple

from lmsstream.coreset.merging import runs_of
from lmsstream.coreset.value import Coreset
from lmsstream.errors import UsageError
from lmsstream.pipeline.inputs import Inputs
from lmsstream.sources.listing import locations_of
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
    spec = _spec_to_replay(coreset)
    shares = _shares(coreset, source)
    for run, share in zip(runs_of(coreset), shares, strict=False):
        options = Options.of({**run.options, **overrides})
        inputs = Inputs.replaying(spec, share, options, wanted, adapted)
        is_selection = run.groups is not None and len(shares) == len(coreset.runs)
        yield Replay(inputs, frozenset(run.groups or ()) if is_selection else None)


def _spec_to_replay(coreset: Coreset) -> Spec:
    spec = coreset.node.spec
    has_no_column = spec.weights == WEIGHT_ARGUMENT
    if spec.fold_by == FOLD_ARGUMENT or (has_no_column and coreset.node.weighted):
        raise UsageError(
            "Its weights or folds were passed to update as arguments, so no source holds them."
        )
    return dataclasses.replace(spec, left_out={}, weights=None if has_no_column else spec.weights)


def _shares(coreset: Coreset, source: Any) -> list[Any]:
    """Give the sources of each run, which had its own options and counted its folds from zero."""
    given = locations_of(source, allow_repeats=True)
    runs = coreset.runs
    if given is None and isinstance(source, list) and len(runs) > 1 and len(source) == len(runs):
        return list(source)
    if given and len(given) == sum(len(run.sources) for run in runs):
        rest = iter(given)
        return [[next(rest) for _ in run.sources] for run in runs]
    if len(runs) > 1 and coreset.node.spec.has_positional_folds:
        raise UsageError(
            f"The coreset was merged from {len(runs)} runs with folds. Give the sources of each, "
            "in order."
        )
    return [given or source]
