"""Joining coresets that were made apart."""

import dataclasses
import os
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from lmsstream.coreset.node import Node
from lmsstream.coreset.notices import Notices
from lmsstream.coreset.provenance import Run
from lmsstream.coreset.repeats import Ledger
from lmsstream.coreset.timeline import Kept
from lmsstream.coreset.tree import Tree
from lmsstream.coreset.value import Coreset, as_coreset
from lmsstream.errors import DataError, NotExactError, UsageError, keyword, listed
from lmsstream.files import PathLike
from lmsstream.table.labels import respelt
from lmsstream.table.spec import Spec
from lmsstream.table.spec_merging import merged_spec, require_same_option
from lmsstream.table.tokens import as_tokens, numbers_for, tokens_for


def merge(
    coresets: Iterable[Coreset | PathLike], *, allow_repeats: bool = False, keep_values: Any = None
) -> Coreset:
    """Give the coreset of all their rows. Columns, levels, folds and groups are matched by name.

    Positions follow in argument order. A source that would be counted twice is refused, unless
    `allow_repeats` is set. So is a gap mark that shows only among all the rows, unless it is in
    `keep_values`.
    """
    if isinstance(coresets, Coreset | str | os.PathLike):
        raise UsageError("merge takes a list of coresets, or of their paths.")
    merged = joined(map(_mergeable, _reunited(coresets)), allow_repeats)
    Notices().give(merged.node)
    advice = "`na_values` goes to compress, for the sources that hold the mark."
    return merged.keeping(as_tokens(keep_values), advice)


def _mergeable(named: tuple[str, Coreset]) -> tuple[str, Coreset]:
    name, coreset = named
    spec = coreset.node.spec
    if spec.forgetting and not spec.time:
        raise NotExactError(
            f"{name} forgets by its own count of rows, which says nothing of another coreset's. "
            "Compress each with `time`, or add the later rows with `append=True`."
        )
    return named


def require_steps(coreset: Coreset, name: str) -> None:
    if coreset.node.spec.forgetting and (coreset.selected or not coreset.timeline):
        raise NotExactError(
            f"{name} has only some groups or columns of a coreset that forgets. "
            "Merge or append first, and choose among them afterwards."
        )


def joined(named: Iterable[tuple[str, Coreset]], allow_repeats: bool) -> Coreset:
    tree: Tree[Any] = Tree()
    runs: list[Run] = []
    ledger = Ledger()
    selected = False
    first: Node | None = None  # with the specification of all so far
    for name, coreset in named:
        first = first or coreset.node
        require_steps(coreset, name)
        both = spec_of_both(first, coreset.node, name)
        require_unaffected(coreset.kept, first.spec, name)
        for node in tree.nodes:
            require_unaffected(node, coreset.node.spec, name, among=first.spec)
            _require_same_spellings(node, coreset.kept, name)
        first = dataclasses.replace(first, spec=both)
        counted = [(source, run.groups) for run in coreset.held_runs for source in run.sources]
        for source, groups in () if allow_repeats else counted:
            ledger.require_new(source, groups)
        for source, groups in counted:
            ledger.add(source, groups)
        tree = tree.push(coreset.kept)
        runs += coreset.held_runs
        selected |= coreset.selected
    if first is None:
        raise UsageError("There are no coresets to merge.")
    root = tree.root(first)
    spec = dataclasses.replace(first.spec, method=root.spec.method)
    return dataclasses.replace(Coreset.of(root.under(spec), runs).with_rows(), selected=selected)


def _reunited(given: Iterable[Coreset | PathLike]) -> Iterator[tuple[str, Coreset]]:
    """Selections from one coreset share its positions and dropped rows, which count once."""
    waiting: list[tuple[str, Coreset]] = []  # from the first selection on
    for place, item in enumerate(given, 1):
        coreset = as_coreset(item)
        name = f"Coreset {place}" if isinstance(item, Coreset) else str(item)
        for k, (first, held) in enumerate(waiting if coreset.selected else ()):
            if _are_pieces_of_one(held, coreset):
                node = _with_other_groups(held.node, coreset.node)
                waiting[k] = first, dataclasses.replace(held, node=node)
                break
        else:
            if waiting or coreset.selected:
                waiting.append((name, coreset))
            else:
                yield name, coreset
    yield from waiting


def _with_other_groups(first: Node, second: Node) -> Node:
    incomplete = second.incomplete and first.incomplete
    if first.incomplete and second.incomplete and second.incomplete.parts:
        incomplete = second.incomplete
        if first.incomplete.parts:
            parts = first.incomplete.parts.followed_by(incomplete.parts, 0)
            incomplete = dataclasses.replace(incomplete, parts=parts)
    parts = first.parts.followed_by(second.parts, 0)
    dropped = first.dropped.reunited(second.dropped)
    return dataclasses.replace(first, parts=parts, dropped=dropped, incomplete=incomplete)


def _are_pieces_of_one(first: Coreset, second: Coreset) -> bool:
    def origin(coreset: Coreset) -> tuple[Any, ...]:
        runs = [(run.sources, run.n_read, run.groups) for run in coreset.runs]
        unsaved: Any = {"keep_values": (), "exclude": (), "method": "auto", "missing": "keep"}
        spec = dataclasses.replace(coreset.node.spec, **unsaved)
        return runs, coreset.columns, spec, coreset.method

    both = first.selected and second.selected
    return (
        both
        and set(first.every_group).isdisjoint(second.every_group)
        and origin(first) == origin(second)
    )


def spec_of_both(first: Node, other: Node, name: str) -> Spec:
    other.spec.require_joinable(name)
    first.spec.require_joinable("The earlier coreset")
    spec = merged_spec(first.spec, other.spec, name)
    if {first.spec.method, other.spec.method} != {"auto"}:  # each may have turned, or not yet
        require_same_option("method", first.parts.method, other.parts.method, name)
    return spec


def require_unaffected(node: Kept, other: Spec, name: str, among: Spec | None = None) -> None:
    """The other's marks for missing may be new, but only if these rows hold none of them.

    `among` has the marks that these rows were read with, where their own specification lacks some.
    """
    own = (among or node.spec).na_values
    for token in set(other.na_values) - set(own):
        if held := columns_that_may_hold(node, token, own):
            raise DataError(
                f"{name} and the rest differ in {keyword('na_values', token)}, which one may hold "
                f"as data in column {listed(held)}. Compress all the sources with the same options."
            )


def columns_that_may_hold(node: Kept, token: str, known: Sequence[str] | None = None) -> list[str]:
    """Name those in which a mark for missing may be data, as it is none of the `known` marks."""
    own = node.spec.na_values if known is None else known
    held = []
    for column, extent in node.every_extent.items():
        new = set(numbers_for([token], column)) - set(numbers_for(own, column))
        if any(map(extent.may_hold, new)) and column not in node.spec.computed:
            held.append(column)
    for column in set(node.spec.labels) - node.spec.computed:
        if tokens_for([token], column)[0] in node.labels_of(column):
            held.append(column)
    return held


def _require_same_spellings(first: Kept, other: Kept, name: str) -> None:
    """A label that one side keeps as written, such as `7.00`, must not meet `7` on the other."""
    for column in first.spec.labels:
        ours, theirs = set(first.labels_of(column)), set(other.labels_of(column))
        for kept, rest in ((ours, theirs), (theirs, ours)):
            for label in sorted(kept - rest):
                if (plain := respelt(label)) != label and plain in rest and plain not in kept:
                    raise DataError(
                        f"{name} and the rest spell a level of {column!r} in two ways, {label!r} "
                        f"and {plain!r}. Compress both in one run; sources that write {label} keep "
                        f"it with {keyword('keep_values', f'{column}={label}')}"
                    )
