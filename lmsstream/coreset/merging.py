"""Joining coresets that were made apart."""

import dataclasses
import os
import shlex
from collections.abc import Iterable, Iterator
from typing import Any

from lmsstream.coreset.provenance import Run
from lmsstream.coreset.recipe import Recipe
from lmsstream.coreset.repeats import Ledger
from lmsstream.coreset.summary import Summary
from lmsstream.coreset.tree import Tree
from lmsstream.coreset.value import Coreset, as_coreset
from lmsstream.errors import DataError, UsageError, listed
from lmsstream.files import PathLike
from lmsstream.table.identity import SourceId
from lmsstream.table.labels import respelt
from lmsstream.table.options import as_tokens
from lmsstream.table.schema import WEIGHT_ARGUMENT, require_same_units
from lmsstream.table.tokens import numbers_for, tokens_for


def merge(
    coresets: Iterable[Coreset | PathLike], *, allow_repeats: bool = False, keep_values: Any = None
) -> Coreset:
    """The coreset of all their rows. Columns, levels, folds and groups are matched by name.

    Positions follow in argument order. A source that would be counted twice is refused, unless
    `allow_repeats` is set. So is a gap mark that shows only among all the rows, unless it is in
    `keep_values`.
    """
    if isinstance(coresets, Coreset | str | os.PathLike):
        raise UsageError("merge takes a list of coresets, or of their paths.")
    merged = joined(_reunited(coresets), allow_repeats)
    summary = merged.summary.keeping(() if keep_values is None else as_tokens(keep_values))
    summary.require_no_marks("--na-values goes to compress, for the sources that hold the mark.")
    return dataclasses.replace(merged, summary=summary)


def joined(named: Iterable[tuple[str, Coreset]], allow_repeats: bool) -> Coreset:
    tree: Tree[Summary] = Tree()
    runs: list[Run] = []
    ledger, selected, recipe = Ledger(), False, None
    for name, coreset in named:
        own = coreset.summary.recipe
        recipe = recipe or own
        require_alike(recipe, own, name)
        require_unaffected(coreset.summary, recipe, name)
        for node in tree.nodes:
            require_unaffected(node, own, name, among=recipe)
            _require_same_spellings(node, coreset.summary, name)
        recipe = _with_both(recipe, own)
        counted = [(source, run.groups) for run in runs_of(coreset) for source in run.sources]
        for source, groups in () if allow_repeats else counted:
            ledger.require_new(source, groups)
        for source, groups in counted:
            ledger.add(source, groups)
        tree = tree.push(coreset.summary)
        runs += runs_of(coreset)
        selected |= coreset.selected
    if recipe is None:
        raise UsageError("There are no coresets to merge.")
    root = tree.root(Summary(recipe))
    root = dataclasses.replace(root, recipe=dataclasses.replace(root.recipe, schema=recipe.schema))
    return Coreset.of(root, runs, selected)


def _reunited(given: Iterable[Coreset | PathLike]) -> Iterator[tuple[str, Coreset]]:
    """Selections from one coreset share its positions and dropped rows, which count once."""
    waiting: list[tuple[str, Coreset]] = []  # from the first selection on
    for place, item in enumerate(given, 1):
        coreset = as_coreset(item)
        name = f"Coreset {place}" if isinstance(item, Coreset) else str(item)
        for k, (first, held) in enumerate(waiting if coreset.selected else ()):
            if _are_pieces_of_one(held, coreset):
                summary = dataclasses.replace(held.summary, parts={**held.parts, **coreset.parts})
                waiting[k] = first, dataclasses.replace(held, summary=summary)
                break
        else:
            if waiting or coreset.selected:
                waiting.append((name, coreset))
            else:
                yield name, coreset
    yield from waiting


def _are_pieces_of_one(first: Coreset, second: Coreset) -> bool:
    def origin(coreset: Coreset) -> tuple[Any, ...]:
        runs = [(run.sources, run.n_read, run.groups) for run in coreset.runs]
        return runs, coreset.columns, _settings(coreset.summary.recipe), coreset.method

    both = first.selected and second.selected
    return both and set(first.groups).isdisjoint(second.groups) and origin(first) == origin(second)


def runs_of(coreset: Coreset) -> list[Run]:
    """In a selection, each run is marked with the groups that are left of it."""
    held = set(coreset.groups)
    return [run.within(held) if coreset.selected else run for run in coreset.runs]


def sources_of(coreset: Coreset) -> list[SourceId]:
    return [source for run in coreset.runs for source in run.sources]


def _with_both(first: Recipe, other: Recipe) -> Recipe:
    ours, theirs = first.schema, other.schema
    return first.with_schema(
        na_values=tuple(dict.fromkeys((*ours.na_values, *theirs.na_values))),
        keep_values=tuple(dict.fromkeys((*ours.keep_values, *theirs.keep_values))),
        units={
            **theirs.units,
            **{name: unit for name, unit in ours.units.items() if unit or name not in theirs.units},
        },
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
    wanted, found = _settings(first), _settings(other)
    if not (first.auto and other.auto):  # which may each have turned to a sketch, or not yet
        wanted["--method"], found["--method"] = first.method, other.method
    for option, value in found.items():
        if value != wanted[option]:
            raise DataError(
                f"{name} was made with {option} {value}, and the first with {option} "
                f"{wanted[option]}. Compress with the same options."
            )


def _settings(recipe: Recipe) -> dict[str, Any]:
    schema = recipe.schema
    return {
        "--degree": recipe.degree,
        "--folds": recipe.folds,
        "--fold-rule": recipe.fold_rule,
        "--fold-by": schema.fold_by,
        "--by": schema.by,
        "--weights": None if schema.weights == WEIGHT_ARGUMENT else schema.weights,
        "--categorical": sorted(schema.categorical),
    }


def require_unaffected(
    summary: Summary, other: Recipe, name: str, among: Recipe | None = None
) -> None:
    """The other's marks for missing may be new, but only if these rows hold none of them.

    `among` has the marks that these rows were read with, where their own recipe lacks some.
    """
    own = (among or summary.recipe).schema.na_values
    for token in set(other.schema.na_values) - set(own):
        held = [
            column
            for column, extent in summary.extents.items()
            if any(
                map(
                    extent.may_hold,
                    set(numbers_for([token], column)) - set(numbers_for(own, column)),
                )
            )
        ]
        held += [
            column
            for column in summary.recipe.schema.labels
            if tokens_for([token], column)[0] in summary.labels_of(column)
        ]
        if held:
            raise DataError(
                f"{name} and the rest differ in --na-values {token}, which one may hold as data in "
                f"column {listed(held)}. Compress all the sources with the same options."
            )


def _require_same_spellings(first: Summary, other: Summary, name: str) -> None:
    """A label that one side keeps as written, such as `7.00`, must not meet `7` on the other."""
    for column in first.recipe.schema.labels:
        ours, theirs = set(first.labels_of(column)), set(other.labels_of(column))
        for kept, rest in ((ours, theirs), (theirs, ours)):
            for label in sorted(kept - rest):
                if (plain := respelt(label)) != label and plain in rest and plain not in kept:
                    raise DataError(
                        f"{name} and the rest spell a level of {column!r} in two ways, {label!r} "
                        f"and {plain!r}. Compress both in one run; sources that write {label} keep "
                        f"it with --keep-values {shlex.quote(f'{column}={label}')}"
                    )
