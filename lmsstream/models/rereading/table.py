"""`Table`: a coreset's sources, held open to be read again."""

import dataclasses
import functools
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple, TypeVar

import numpy as np

from lmsstream.adding import added
from lmsstream.coreset.compressor import rows_per_leaf
from lmsstream.coreset.node import Needs, Room
from lmsstream.coreset.reducer import Reducer
from lmsstream.coreset.together import Together
from lmsstream.coreset.tree import N
from lmsstream.coreset.value import Coreset
from lmsstream.coreset.within import Within
from lmsstream.errors import DataError
from lmsstream.frozen import Frozen
from lmsstream.kernel.cholesky import least_rows
from lmsstream.models.problem import Problem
from lmsstream.models.rereading.checking import Echo, Probe, stored_checksum
from lmsstream.models.rereading.rows import Taken, Taker
from lmsstream.pipeline.inputs import Inputs
from lmsstream.pipeline.memory import Workload
from lmsstream.pipeline.passes import Passes
from lmsstream.pipeline.replaying import Replay
from lmsstream.table.labels import Fractions, joined_by_source
from lmsstream.table.prepare import Batch
from lmsstream.table.spec import Spec

T = TypeVar("T")
Job = Callable[[Taken], T]  # what it gives of some rows adds up over them, and is `Frozen`
_LEAF_NUMBERS = 1 << 20
_COPIES = 6  # of a leaf's rows, at most, in a job


class Cost(NamedTuple):
    """The memory of a pass's jobs."""

    width: int = 0  # numbers that they make for each row, if that is more than its columns
    factors: int = 0  # by whose levels they add those up


@dataclass(frozen=True, eq=False)
class Reread(Frozen):
    n_read: int = 0
    totals: Mapping[str, Any] = field(default_factory=dict)  # by problem
    echoes: Mapping[str, Echo] = field(default_factory=dict)
    checksum: int = 0
    fractions: Mapping[int, Fractions] = field(default_factory=dict)  # as a `Node` has them
    room: Room | None = None

    def join(self, later: "Reread") -> "Reread":
        return Reread(
            self.n_read + later.n_read,
            added(self.totals, later.totals),
            added(self.echoes, later.echoes),
            (self.checksum + later.checksum) % 2**64,
            joined_by_source(self.fractions, later.fractions),
            self.room,
        ).within_room()

    def within_room(self) -> "Reread":
        """Totals by level say their own sizes."""
        if self.room:
            names = "level_bytes", "pair_bytes"
            sizes = {k: sum(getattr(own, k, 0) for own in self.totals.values()) for k in names}
            self.room(Needs(**sizes))
        return self


@dataclass
class Rereader(Reducer[Reread]):
    spec: Spec
    leaf_rows: int
    empty: Reread
    taker: Taker
    groups: frozenset[str] | None
    jobs: Mapping[str, Job[Any]]
    probes: Mapping[str, Probe]
    summed: Spec | None  # under which the rows' checksum is taken

    gathers = True

    def __post_init__(self) -> None:
        self.partition_rows = rows_per_leaf(self.spec, len(self.spec.columns))

    def leaf(self, batch: Batch) -> Reread:
        totals, echoes = {}, {}
        with np.errstate(over="ignore", invalid="ignore"):  # other rows may hold anything
            for name, taken in self.taker.taken(batch, self.groups):
                if name in self.probes:
                    echoes[name] = self.probes[name](taken)
                if name in self.jobs:
                    totals[name] = self.jobs[name](taken)
        own = batch.under(self.summed).checksum() if self.summed else 0
        fractions = {batch.position.source: batch.block.fractions}
        return Reread(len(batch), totals, echoes, own, fractions, self.empty.room).within_room()


class Table:
    """Its first pass checks that these are the coreset's rows. `is_own` says that it made that."""

    def __init__(
        self,
        coreset: Coreset,
        replays: Sequence[Replay],
        passes: Passes,
        is_own: bool,
        sample: Any = None,
    ) -> None:
        self._coreset, self._replays, self._passes = coreset, replays, passes
        self._is_own = is_own
        # A file that this run has read is known by its stamp.
        self._is_checked = is_own and None not in replays[0].inputs.stamps
        self.sample = sample  # of its rows, if the pass that made the coreset took one

    @property
    def spec(self) -> Spec:
        return self._replays[0].inputs.spec

    def read(
        self,
        served: Coreset,
        problems: Mapping[str, Problem],
        jobs: Mapping[str, Job[T]],
        cost: Cost,
    ) -> Mapping[str, T]:
        """Give each job the rows of the problem of its name. `served` is the problems' coreset."""
        roots = self._run(self._each(served, problems, jobs, cost))
        return self._checked(roots, problems).totals

    def read_with(self, served: Coreset, problems: Mapping[str, Problem], beside: Reducer[N]) -> N:
        """Make the check, in a pass that serves another reducer too."""
        rereaders = self._each(served, problems, {}, Cost())
        roots = self._run(rereaders, beside)
        self._checked([own.first for own in roots], problems)
        return functools.reduce(lambda a, b: a.join(b), (own.second for own in roots))

    def _run(
        self, rereaders: Iterable[tuple[Inputs, Rereader]], beside: Reducer[Any] | None = None
    ) -> list[Any]:
        """Give the root of each of the coreset's runs, over the rows that it has not forgotten."""
        stretch = self._coreset.node.stretch
        roots: list[Any] = []
        for inputs, rereader in rereaders:
            start = sum(own.n_read for own in roots)
            given = filter(None, (rereader, beside))
            each = [Within(own, stretch, start) if stretch else own for own in given]
            roots.append(self._passes.run(inputs, Together(*each) if beside else each[0]))
        return roots

    def _probes(self, problems: Mapping[str, Problem]) -> dict[str, Probe]:
        is_computed = bool(self.spec.computed)
        return {k: Probe(own, is_computed) for k, own in problems.items() if not self._is_checked}

    @property
    def _checksum(self) -> int | None:
        return None if self._is_checked or self._is_own else stored_checksum(self._coreset)

    def _each(
        self,
        served: Coreset,
        problems: Mapping[str, Problem],
        jobs: Mapping[str, Job[Any]],
        cost: Cost,
    ) -> Iterator[tuple[Inputs, Rereader]]:
        taker, probes = Taker(served, problems), self._probes(problems)
        summed = None if self._checksum is None else self._coreset.node.spec
        width = max(
            len(served.columns), cost.width, *(own.matrix.shape[1] for own in problems.values())
        )
        for inputs, groups in self._replays:
            spec = dataclasses.replace(inputs.spec, degree=2, method="sketch")
            rows = max(_LEAF_NUMBERS // width, least_rows(width), len(problems) * 64)
            rows = min(rows, rows_per_leaf(spec, max(width, len(spec.columns))))
            work = Workload.of(dataclasses.replace(inputs, spec=spec))
            work = dataclasses.replace(
                work.tallying(cost.factors, width, width),
                leaf_rows=min(rows, work.leaf_rows),
                leaves=work.leaves * -(-work.leaf_rows // rows),
                copied=8 * _COPIES * width,
                held=self._held(problems, width),
            )
            empty = Reread(room=self._passes.limit_to(work))
            # Any folds are passed over, so the rows need not be counted for them.
            read = dataclasses.replace(inputs.spec, fold_rule="interleave")
            yield inputs, Rereader(read, rows, empty, taker, groups, jobs, probes, summed)

    def _held(self, problems: Mapping[str, Problem], width: int) -> int:
        """Each problem has a few square matrices, in itself, its job and the tree's nodes."""
        effects = self._coreset.absorption
        levels = 2 * effects.nbytes if effects else 0
        return levels + 8 * 24 * len(problems) * width**2

    def _checked(self, roots: Sequence[Reread], problems: Mapping[str, Problem]) -> Reread:
        # Each run numbers its own sources.
        root = functools.reduce(
            Reread.join, (dataclasses.replace(own, fractions={}) for own in roots)
        )
        expected = self._coreset.node.n_read
        if root.n_read != expected and not self._coreset.selected:
            raise self._other(f"it has {root.n_read:,} rows, and not {expected:,}")
        for name, probe in self._probes(problems).items():
            found = root.echoes.get(name)
            if not found or found.n_rows != probe.expected.n_rows:
                counts = f"{found.n_rows if found else 0:,}, and not {probe.expected.n_rows:,}"
                raise self._other(f"the rows that it gives the model number {counts}")
            if not probe.agrees_with(found):
                raise self._other("the model's columns have other values")
        if self._checksum not in (None, root.checksum):
            raise self._other("some of its values differ, if only in their last digits")
        self._is_checked = True
        return root

    def _other(self, how: str) -> DataError:
        if self._is_own:
            return DataError(f"The source changed between two passes: {how}.")
        return DataError(
            f"`data` is not the table that was compressed: {how}. Give the coreset's own sources, "
            "or fit from the source."
        )
