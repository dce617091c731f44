"""Joining coresets that were made apart."""

import os
from collections.abc import Collection, Iterable, Sequence
from typing import Any

from lmsstream.coreset.provenance import Run
from lmsstream.coreset.recipe import Recipe
from lmsstream.coreset.stream import WEIGHT_ARGUMENT
from lmsstream.coreset.summary import Summary
from lmsstream.coreset.tree import Tree
from lmsstream.coreset.value import Coreset, as_coreset
from lmsstream.errors import DataError, UsageError, listed
from lmsstream.files import PathLike
from lmsstream.table.identity import SourceId
from lmsstream.table.schema import require_same_units


def merge(coresets: Iterable[Coreset | PathLike], *, allow_repeats: bool = False) -> Coreset:
    """The coreset of all their rows. Columns, levels, folds and groups are matched by name.

    Positions follow in argument order. A source that would be counted twice is refused, unless
    `allow_repeats` is set.
    """
    if isinstance(coresets, Coreset | str | os.PathLike):
        raise UsageError("merge takes a list of coresets, or of their paths.")
    tree: Tree[Summary] = Tree()
    runs: list[Run] = []
    selected, recipe = False, None
    seen: set[tuple[object, ...]] = set()
    for place, given in enumerate(coresets, 1):
        coreset = as_coreset(given)
        name = f"Coreset {place}" if isinstance(given, Coreset) else str(given)
        recipe = recipe or coreset.summary.recipe
        require_alike(recipe, coreset.summary.recipe, name)
        if not allow_repeats:
            require_new(sources_of(coreset), seen, name)
        seen.update(source.key for source in sources_of(coreset))
        tree = tree.push(coreset.summary)
        runs += coreset.runs
        selected |= coreset.selected
    if recipe is None:
        raise UsageError("There are no coresets to merge.")
    return Coreset.of(tree.root(Summary(recipe)), runs, selected)


def sources_of(coreset: Coreset) -> list[SourceId]:
    return [source for run in coreset.runs for source in run.sources]


def require_new(
    sources: Sequence[SourceId], seen: Collection[tuple[object, ...]], name: str
) -> None:
    if repeated := [source.name for source in sources if source.key in seen]:
        raise DataError(
            f"{name} holds rows of {listed(repeated)}, which would be counted twice. "
            "If that is meant, merge with --allow-repeats."
        )


def require_alike(first: Recipe, other: Recipe, name: str) -> None:
    ours, theirs = set(first.schema.columns), set(other.schema.columns)
    if ours != theirs:
        lacks = f" It lacks {listed(sorted(ours - theirs))}." if ours - theirs else ""
        adds = f" It adds {listed(sorted(theirs - ours))}." if theirs - ours else ""
        raise DataError(
            f"{name} has other columns than the first.{lacks}{adds} Compress with the same "
            "--columns."
        )
    require_same_units(first.schema.units, other.schema.units, name)
    wanted = _settings(first)
    for option, value in _settings(other).items():
        if value != wanted[option]:
            raise DataError(
                f"{name} was made with {option} {value}, and the first with {option} "
                f"{wanted[option]}. Compress with the same options."
            )


def _settings(recipe: Recipe) -> dict[str, Any]:
    schema = recipe.schema
    return {
        "--method": recipe.method,
        "--degree": recipe.degree,
        "--folds": recipe.folds,
        "--fold-rule": recipe.fold_rule,
        "--fold-by": schema.fold_by,
        "--by": schema.by,
        "--weights": None if schema.weights == WEIGHT_ARGUMENT else schema.weights,
        "--categorical": sorted(schema.categorical),
        "--na-values": sorted(schema.na_values),
    }
