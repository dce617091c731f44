"""`verify`: read the sources again, and hold the coreset against them."""

import dataclasses
from dataclasses import dataclass
from typing import Any

import numpy as np

from lmsstream.coreset.leaf import expand, levels_in, split
from lmsstream.coreset.merging import runs_of
from lmsstream.coreset.recipe import Recipe
from lmsstream.coreset.tree import Tree
from lmsstream.coreset.value import Coreset, as_coreset
from lmsstream.errors import DataError, UsageError, listed
from lmsstream.files import PathLike
from lmsstream.kernel.factor import distortion_bound
from lmsstream.kernel.sizes import feature_count
from lmsstream.pipeline.audit import Audit, Frame, distortion
from lmsstream.pipeline.compression import Progress, count_rows
from lmsstream.pipeline.executors import Executor, open_executor
from lmsstream.pipeline.inputs import Inputs
from lmsstream.pipeline.plan import Plan
from lmsstream.pipeline.waves import Outcome, Waves
from lmsstream.sources.listing import locations_of
from lmsstream.sources.opening import open_sources
from lmsstream.sources.protocol import Partition
from lmsstream.table.blocks import to_block
from lmsstream.table.chunks import Chunk
from lmsstream.table.gaps import screen
from lmsstream.table.labels import indicator_name
from lmsstream.table.options import Options
from lmsstream.table.schema import FOLD_ARGUMENT, WEIGHT_ARGUMENT

_STEP_NUMBERS = 1 << 19


@dataclass(frozen=True)
class Verdict:
    """True where the coreset is right. The figures are those of the part nearest its bound."""

    ok: bool
    distortion: float
    bound: float
    condition_number: float
    n_rows: int  # that the sources gave
    problems: tuple[str, ...]

    def __bool__(self) -> bool:
        return self.ok


def verify(
    coreset: Coreset | PathLike,
    source: Any,
    *,
    workers: int | None = None,
    memory: str | int | None = None,
    scheduler: Any = None,
    progress: Progress | None = None,
    **options: Any,
) -> Verdict:
    """Check the kept rows, the row counts and the distortion of every part.

    The sources are read with the stored options; keyword arguments override those, for a copy in
    another format. For a merged coreset, give the sources of all its inputs, in order.
    """
    coreset = as_coreset(coreset)
    recipe, audit = _recipe(coreset), Audit()
    given = Options.of({name: options.get(name) for name in ("na_values", "keep_values")})
    recipe = recipe.with_schema(
        na_values=(*recipe.schema.na_values, *given.na_values),
        keep_values=(*recipe.schema.keep_values, *given.keep_values),
    )
    with open_executor(workers, memory, scheduler) as executor:
        shares = _shares(coreset, source)
        overrides = {name: value for name, value in options.items() if value is not None}
        for run, share in zip(runs_of(coreset), shares, strict=False):
            sources = open_sources(share, Options.of({**run.options, **overrides}))
            plan = Plan.of(Inputs.holding(sources, recipe.schema), recipe)
            found = _audit(coreset, plan, audit.n_read, executor, progress)
            if run.groups is not None and len(shares) == len(coreset.runs):
                found = found.of_groups(set(run.groups))
            audit = audit.join(found)
    return _judge(coreset, audit)


def _recipe(coreset: Coreset) -> Recipe:
    recipe = coreset.summary.recipe
    schema = dataclasses.replace(recipe.schema, left_out={})
    if schema.fold_by == FOLD_ARGUMENT or (
        schema.weights == WEIGHT_ARGUMENT and coreset.summary.weighted
    ):
        raise UsageError(
            "Its weights or folds were passed to update as arguments, so no source holds them."
        )
    if schema.weights == WEIGHT_ARGUMENT:
        schema = dataclasses.replace(schema, weights=None)
    return dataclasses.replace(recipe, schema=schema, total_rows=None, long_leaves=False)


def _shares(coreset: Coreset, source: Any) -> list[Any]:
    """The sources of each run, which had its own options and counted its folds from zero."""
    given, runs = locations_of(source, allow_repeats=True), coreset.runs
    if given is None and isinstance(source, list) and len(source) == len(runs) > 1:
        shares = list(source)
    elif given and len(given) == sum(len(run.sources) for run in runs):
        rest = iter(given)
        shares = [[next(rest) for _ in run.sources] for run in runs]
    elif len(runs) > 1 and coreset.summary.recipe.positional_folds:
        raise UsageError(
            f"The coreset was merged from {len(runs)} runs with folds. Give the sources of each, "
            "in order."
        )
    else:
        shares = [given or source]
    return shares


def _audit(
    coreset: Coreset, plan: Plan, offset: int, executor: Executor, progress: Progress | None
) -> Audit:
    recipe = plan.recipe
    work = plan.growth(len(coreset.columns), len(coreset.parts))
    executor.fit(lambda width, parts: dataclasses.replace(work, method="sketch"))
    if recipe.fold_rule == "blocks":
        recipe = dataclasses.replace(recipe, total_rows=count_rows(plan.inputs, recipe, executor))
    tree: Tree[Audit] = Tree()
    waves = Waves(executor, _Auditor(coreset, recipe, offset), positions=True)
    for wave in waves.fold(plan.inputs.partitions(recipe.leaf_rows), tree):
        if wave.error:
            raise wave.error
        tree = wave.tree
        if progress:
            progress(offset + tree.n_read, wave.share)
    return tree.root(Audit())


class _Auditor:
    def __init__(self, coreset: Coreset, recipe: Recipe, offset: int) -> None:
        self._parts, self._levels = coreset.parts, coreset.summary.levels
        self._recipe, self._offset = recipe, offset
        self._frames = {key: Frame.of(part, recipe.degree) for key, part in coreset.parts.items()}
        width = feature_count(len(coreset.columns), recipe.degree) + 1
        self._step = max(_STEP_NUMBERS // width, 4 * width)

    def __call__(self, partition: Partition, start: int) -> Outcome[Audit]:
        tree: Tree[Audit] = Tree()

        def take(chunk: Chunk, done: int) -> None:
            nonlocal tree
            tree = tree.push(self._audit(chunk, start + done))

        try:
            partition.feed(take, self._step)
        except DataError as error:
            return Outcome(Audit(), error)
        return Outcome(tree.root(Audit()))

    def _audit(self, chunk: Chunk, start: int) -> Audit:
        recipe = self._recipe
        block = to_block(chunk, recipe.schema)
        used, _ = screen(block, recipe.schema, recipe.missing == "error")
        table, counts, triangles, matched = expand(block, recipe, self._levels), {}, {}, 0
        keys, members, edges = split(block, recipe, start, used)
        ordered = np.arange(len(block)) if members is None else members
        for key, rows in zip(keys, np.split(ordered, edges[1:-1]), strict=False):
            counts[key] = len(rows)
            if part := self._parts.get(key):
                with np.errstate(all="ignore"):
                    triangles[key] = self._frames[key].triangle(
                        table[rows], None if block.weights is None else block.weights[rows]
                    )
                places = part.index - self._offset - start
                here = (places >= 0) & (places < len(block))
                here[here] = np.isin(places[here], rows)
                matched += int((table[places[here]] == part.rows[here]).all(axis=1).sum())
        strange = frozenset(
            indicator_name(name, level)
            for name, known in self._levels.items()
            for level in set(levels_in(block.labels[name], used)) - set(known)
        )
        return Audit(len(block), counts, triangles, matched, strange)


def _judge(coreset: Coreset, audit: Audit) -> Verdict:
    parts, groups, problems = coreset.parts, set(coreset.groups), []
    counts = {
        key: count
        for key, count in audit.counts.items()
        if not coreset.selected or key.group in groups
    }
    n_rows = sum(counts.values())
    if n_rows != coreset.n_rows:
        problems.append(
            f"The sources give {n_rows:,} rows, but the coreset stands for {coreset.n_rows:,}."
        )
    elif counts != {key: part.n_rows for key, part in parts.items()}:
        problems.append("The rows are divided otherwise among the folds or groups.")
    if coreset.method == "rows" and audit.matched != len(coreset):
        problems.append(
            f"{len(coreset) - audit.matched:,} of the {len(coreset):,} kept rows differ from the "
            "sources' rows at their positions."
        )
    if audit.strange:
        problems.append(
            f"The sources have levels that the coreset lacks: {listed(sorted(audit.strange))}."
        )
    with np.errstate(all="ignore"):
        figures = [
            distortion(
                audit.triangles[key],
                Frame.of(part, coreset.degree).kept(part),
                len(coreset.columns),
            )
            if key in audit.triangles
            else (float("inf"), 1.0)
            for key, part in parts.items()
        ]
    worst, condition = max(figures, key=lambda pair: pair[0] / distortion_bound(pair[1]))
    bound = distortion_bound(condition)
    if worst > bound:
        problems.append(f"The distortion, {worst:.1e}, is past the bound, {bound:.1e}.")
    return Verdict(not problems, worst, bound, condition, n_rows, tuple(problems))
