"""The stretch of time that a coreset which forgets stands for."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from lmsstream.arrays import Ints
from lmsstream.frozen import Frozen
from lmsstream.table.columns import texts
from lmsstream.table.dates import Dates
from lmsstream.table.forgetting import Forgetting
from lmsstream.table.prepare import Batch
from lmsstream.table.spec import Spec

_LONGEST_DATE = 2.0**62


@dataclass(frozen=True)
class Stretch(Frozen):
    first: int  # these steps are among it
    last: int
    latest: float  # the newest time in them, at which a half-life's weight is one
    quiet: tuple[str, ...] = ()  # groups that have left it, though some of their rows are in it
    n_late: int = 0  # rows that came too late, since the first row
    n_ahead: int = 0  # rows that are held aside, as they lie far ahead
    n_leading: int = 0  # rows on whose word alone it has leapt ahead, if they are few

    def rows_in(self, batch: Batch, start: int) -> tuple[Ints, Batch]:
        """Give the places of its rows in a batch that begins at that position, and those rows."""
        spec, given = batch.spec, batch.block.times
        assert spec.forgetting
        times = given.values if given else start + np.arange(float(len(batch)))
        rows = np.flatnonzero(~np.isnan(times))
        steps = spec.forgetting.steps_of(times[rows])
        rows = rows[(self.first <= steps) & (steps <= self.last)]
        if spec.by and self.quiet:
            codes, groups = batch.block.labels[spec.by]
            rows = rows[~np.isin([*groups, ""], self.quiet)[codes[rows]]]
        own = batch.taken(rows)
        if spec.forgetting.half_life:
            own = own.faded_by(spec.forgetting.weights(times[rows], self.latest))
        return rows, own

    def described(self, spec: Spec) -> dict[str, Any]:
        """Give the facts that a report and a model have."""
        forgetting = spec.forgetting
        assert forgetting
        ends = self.first * forgetting.step, self.latest
        start, latest = (_shown(own, forgetting, spec.calendar) for own in ends)
        counts = {"n_late": self.n_late, "n_ahead": self.n_ahead}
        return {
            **forgetting.stated(),
            **({"start": start} if forgetting.window else {}),
            "latest": latest,
            **(counts if forgetting.time else {}),
        }

    @classmethod
    def from_json(cls, stored: Mapping[str, Any]) -> "Stretch":
        counts = (int(stored[name]) for name in ("n_late", "n_ahead", "n_leading"))
        ends = int(stored["first"]), int(stored["last"]), float(stored["latest"])
        return cls(*ends, texts(stored["quiet"]), *counts)


def _shown(time: float, forgetting: Forgetting, calendar: str) -> str | float:
    if forgetting.is_duration:
        counts = np.array([int(max(min(time, _LONGEST_DATE), -_LONGEST_DATE))])
        return Dates.of_microseconds(counts, calendar=calendar).distinct_texts()[1][0]
    if forgetting.time is None:
        return max(int(time), 0)
    return int(time) if time.is_integer() else float(f"{time:.15g}")
