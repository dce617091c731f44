"""`verify`: read the sources again, and hold the coreset against them."""

import dataclasses
from dataclasses import dataclass
from typing import Any

import numpy as np

from lmsstream.coreset.merging import runs_of
from lmsstream.coreset.node import Needs
from lmsstream.coreset.value import Coreset, as_coreset
from lmsstream.errors import UsageError, listed
from lmsstream.files import PathLike
from lmsstream.kernel.factor import distortion_bound
from lmsstream.pipeline.audit import Audit, Auditor, Scaling, distortion
from lmsstream.pipeline.inputs import Inputs
from lmsstream.pipeline.memory import Workload
from lmsstream.pipeline.progress import Progress, showing
from lmsstream.pipeline.scan import scan
from lmsstream.pipeline.scheduler import open_executor
from lmsstream.sources.listing import locations_of
from lmsstream.table.options import Options
from lmsstream.table.spec import FOLD_ARGUMENT, WEIGHT_ARGUMENT, Spec


@dataclass(frozen=True)
class Verdict:
    """It is true where the coreset is right. The figures are of the part nearest its bound."""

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
    progress: Progress = None,
    **options: Any,
) -> Verdict:
    """Check the kept rows, the row counts and the distortion of every part.

    The sources are read with the stored options; keyword arguments override those, for a copy in
    another format. For a merged coreset, give the sources of all its inputs, in order.
    """
    coreset = as_coreset(coreset)
    spec = _spec_to_replay(coreset)
    overrides = {name: value for name, value in options.items() if value is not None}
    audit = Audit()
    needs = Needs(spec.width(coreset.node.every_level), len(coreset.node.every_key))

    def report(rows: int, share: float) -> None:
        if shown:
            shown(audit.n_read + rows, share)

    with open_executor(workers, memory, scheduler) as executor, showing(progress) as shown:
        shares = _shares(coreset, source)
        for run, share in zip(runs_of(coreset), shares, strict=False):
            inputs = Inputs.replaying(spec, share, Options.of({**run.options, **overrides}))
            work = Workload.of(inputs).grown(needs)
            as_sketch = dataclasses.replace(spec, method="sketch")  # an audit holds QR factors too
            executor.limit_to(dataclasses.replace(work, spec=as_sketch))
            found = scan(inputs, Auditor(coreset.node, inputs.spec, audit.n_read), executor, report)
            if run.groups is not None and len(shares) == len(coreset.runs):
                found = found.of_groups(set(run.groups))
            audit = audit.join(found)
    return _judge(coreset, audit)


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


def _judge(coreset: Coreset, audit: Audit) -> Verdict:
    incomplete = coreset.node.incomplete
    parts = {**coreset.parts, **(incomplete.parts if incomplete else {})}
    problems = []
    counts = audit.of_groups(set(coreset.every_group)).counts if coreset.selected else audit.counts
    n_rows = sum(count for key, count in counts.items() if not key.gaps)
    n_others, n_held = sum(counts.values()) - n_rows, incomplete.parts.n_rows if incomplete else 0
    if n_rows != coreset.n_rows:
        problems.append(
            f"The sources give {n_rows:,} rows, but the coreset stands for {coreset.n_rows:,}."
        )
    elif n_others != n_held:
        problems.append(
            f"The sources give {n_others:,} rows with gaps, but the coreset stands for {n_held:,}."
        )
    elif counts != {key: part.n_rows for key, part in parts.items()}:
        problems.append(
            "The rows are divided otherwise among the folds, groups or patterns of gaps."
        )
    real = sum(len(part.index) for part in parts.values() if part.has_real_rows)
    if unmatched := real - audit.matched:
        problems.append(
            f"{unmatched:,} of the {real:,} kept rows differ from the sources' rows at their "
            "positions."
        )
    if audit.strange:
        problems.append(
            f"The sources have levels that the coreset lacks: {listed(sorted(audit.strange))}."
        )
    figures = [(float("inf"), 1.0) for key in parts if key not in audit.triangles]
    with np.errstate(all="ignore"):
        for key in filter(audit.triangles.__contains__, parts):
            kept = Scaling.of(parts[key], coreset.degree).kept(parts[key])
            figures.append(distortion(audit.triangles[key], kept, parts[key].rows.shape[1]))
    worst, condition = max(figures, key=lambda pair: pair[0] / distortion_bound(pair[1]))
    bound = distortion_bound(condition)
    if worst > bound:
        problems.append(f"The distortion, {worst:.1e}, is past the bound, {bound:.1e}.")
    return Verdict(not problems, worst, bound, condition, n_rows, tuple(problems))
