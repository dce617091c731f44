"""Under a half-life: the old rows that must leave before their weights have vanished.

Where only rows of almost no weight have some level, or move some column, its coefficient would be
made of the other rows' rounding. So a group's rows leave up to the last such one. The level is then
gone, and the column is constant. What is lost weighs under 1e-12 of the group's newest rows.
"""

from collections.abc import Callable, Sequence

import numpy as np

from lmsstream.arrays import Floats
from lmsstream.coreset.incomplete import Incomplete
from lmsstream.coreset.node import Node
from lmsstream.coreset.steps import Step
from lmsstream.table.forgetting import QUIET, Forgetting
from lmsstream.table.spec import Spec
from lmsstream.table.splitting import PartKey

_ROUNDING = 2.0**-48


def first_steps(steps: Sequence[Step], forgetting: Forgetting) -> dict[str, int]:
    """Give the first step that is kept of each group which does not keep them all."""
    last = steps[-1].number
    newest = _newest(steps, lambda key: key.group)
    since = _cuts(steps, forgetting.n_recent, lambda key: key.group)
    quiet = forgetting.steps_in(QUIET)
    # A model for all the groups together must not rest on a quiet one either.
    if min(newest.values(), default=last) <= last - forgetting.n_recent:
        quiet = forgetting.n_recent if _cuts(steps, forgetting.n_recent, lambda _: "") else quiet
    return since | {group: last + 1 for group, own in newest.items() if own <= last - quiet}


def _newest(steps: Sequence[Step], group_of: Callable[[PartKey], str]) -> dict[str, int]:
    return {group_of(key): step.number for step in steps for key in step.node.every_key}


def _cuts(
    steps: Sequence[Step], n_recent: int, group_of: Callable[[PartKey], str]
) -> dict[str, int]:
    """Go back in time, until each group has met a change in a column that was lately constant."""
    newest = _newest(steps, group_of)
    groups = {group: place for place, group in enumerate(newest)}
    oldest_recent = np.array(list(newest.values()), np.int64) - n_recent + 1
    spec = steps[-1].node.spec
    levels = [step.node.every_level for step in steps]
    every_level = {c: tuple({own for each in levels for own in each[c]}) for c in spec.categorical}
    columns = spec.expanded(every_level)
    low, high = np.full((2, len(groups), len(columns)), np.nan)  # in the recent steps
    cuts: dict[str, int] = {}
    for step in reversed(steps):
        with np.errstate(over="ignore"):
            slack = _ROUNDING * np.abs(low)
            is_constant = high - low <= slack
        if (step.number < oldest_recent).all() and not is_constant.any():
            break
        for kept in (step.node, step.node.incomplete):
            if not (kept and kept.parts):
                continue
            least, greatest = _ranges(kept, spec, columns)
            places = np.array([groups[group_of(key)] for key in kept.parts])
            is_recent = step.number >= oldest_recent[places]
            np.fmin.at(low, places[is_recent], least[is_recent])
            np.fmax.at(high, places[is_recent], greatest[is_recent])
            moves = (least < (low - slack)[places]) | (greatest > (high + slack)[places])
            for part in np.flatnonzero(~is_recent & (moves & is_constant[places]).any(axis=1)):
                cuts.setdefault(group_of(kept.parts.order[part]), step.number + 1)
                low[places[part]] = np.nan  # so that it is looked at no further
    return cuts


def _ranges(kept: Node | Incomplete, spec: Spec, columns: Sequence[str]) -> tuple[Floats, Floats]:
    """Give each part's least and greatest values (parts, columns), or NaN where it has gaps."""
    parts, terms = kept.parts, spec.terms
    places = {name: j for j, name in enumerate(columns)}
    own = [places[name] for name in spec.expanded(kept.levels)]
    ends = np.zeros((2, len(parts), len(columns)))
    for end, extreme in zip(ends, (np.minimum, np.maximum), strict=True):
        end[:, own] = extreme.reduceat(parts.rows, parts.edges[:-1])
    for part, key in enumerate(parts):
        for name in key.gaps:
            lacking = terms.columns(name, kept.levels) if name in spec.columns else ()
            ends[:, part, [places[column] for column in lacking]] = np.nan
    return ends[0], ends[1]
