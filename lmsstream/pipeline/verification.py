"""`verify`: read the sources again, and hold the coreset against them."""

import dataclasses
from dataclasses import dataclass
from typing import Any

import numpy as np

from lmsstream.coreset.node import Needs
from lmsstream.coreset.value import Coreset, as_coreset
from lmsstream.errors import listed
from lmsstream.files import PathLike
from lmsstream.kernel.factor import distortion_bound
from lmsstream.pipeline.audit import Audit, Auditor, Scaling, distortion
from lmsstream.pipeline.memory import Workload
from lmsstream.pipeline.progress import Progress, showing
from lmsstream.pipeline.replaying import replays
from lmsstream.pipeline.scan import scan
from lmsstream.pipeline.scheduler import open_executor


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
    spec = coreset.node.spec
    overrides = {name: value for name, value in options.items() if value is not None}
    audit = Audit()
    needs = Needs(spec.width(coreset.node.every_level), len(coreset.node.every_key))
    effects = coreset.absorption
    held = 8 * effects.nbytes if effects else 0  # with the levels' sums in the tree

    def report(rows: int, share: float) -> None:
        if shown:
            shown(audit.n_read + rows, share)

    with open_executor(workers, memory, scheduler) as executor, showing(progress) as shown:
        for inputs, groups in replays(coreset, source, overrides):
            work = Workload.of(inputs).grown(needs).tallying(len(spec.absorb), 0, 0)
            as_sketch = dataclasses.replace(spec, method="sketch")  # an audit holds QR factors too
            executor.limit_to(dataclasses.replace(work, spec=as_sketch, held=held))
            found = scan(inputs, Auditor(coreset, inputs.spec, audit.n_read), executor, report)
            audit = audit.join(found if groups is None else found.of_groups(groups))
    return _judge(coreset, audit)


def _judge(coreset: Coreset, audit: Audit) -> Verdict:
    incomplete = coreset.node.incomplete
    parts = {**coreset.parts, **(incomplete.parts if incomplete else {})}
    problems = []
    counts = audit.of_groups(set(coreset.every_group)).counts if coreset.selected else audit.counts
    n_rows = sum(count for key, count in counts.items() if not key.gaps)
    n_others, n_held = sum(counts.values()) - n_rows, incomplete.parts.n_rows if incomplete else 0
    if coreset.node.stretch and audit.n_read != coreset.node.n_read:
        problems.append(
            f"The sources have {audit.n_read:,} rows, but {coreset.node.n_read:,} were read, the "
            "forgotten ones included. Give every source."
        )
    elif n_rows != coreset.n_rows:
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
    if coreset.absorption and (names := audit.unbalanced(coreset.absorption, coreset.factor)):
        problems.append(f"The effects on {listed(names)} are not those that the sources give.")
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
