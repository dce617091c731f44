"""`absorb`: two passes, and between them the solve for the effects.

An error in the effects lies in the span of the levels' indicators, to which the true residuals are
orthogonal. So it reaches the moments only squared. The second pass measures it all the same, and
is made again with better effects where it would matter.
"""

import dataclasses
import math

import numpy as np

from lmsstream.arrays import Floats
from lmsstream.coreset.absorbed import Absorbed, Effects
from lmsstream.coreset.absorber import Absorber, Leftover, plain_spec
from lmsstream.coreset.census import Census, CensusTaker
from lmsstream.coreset.node import Needs, Node
from lmsstream.coreset.own_rows import no_rows
from lmsstream.coreset.precision import FLOAT64_NOISE, PEAK, extents_in, precision_of
from lmsstream.coreset.recorder import Recorder
from lmsstream.coreset.together import Together
from lmsstream.errors import DataError, NumericalError, listed
from lmsstream.kernel.effects import Equations
from lmsstream.kernel.factor import column_norms, require_no_overflow
from lmsstream.kernel.keys import INDEX_BYTES
from lmsstream.kernel.panel import Panel
from lmsstream.pipeline.inputs import Inputs
from lmsstream.pipeline.memory import Workload
from lmsstream.pipeline.passes import Passes
from lmsstream.table.rosters import Roster

_MOST_ATTEMPTS = 4
_MARGIN = 10  # on the estimate of the error
_HARMLESS = 1e-7  # an error of this share of what is left of a column, which is squared
_NOTHING = 1e-10  # a column is explained only once its error is under this share of its effects


def workload_of(inputs: Inputs) -> Workload:
    """Give that of the first pass."""
    spec = inputs.spec
    masses = 1 if spec.weights == spec.freq_weights else 2
    return Workload.of(inputs).tallying(len(spec.absorb), masses, masses)


def absorb(inputs: Inputs, passes: Passes) -> tuple[Node, Effects]:
    """Give the node of the rows less their effects, and those."""
    inputs.require_passes("Effects are found in one pass and taken out in another")
    record, census = _counted(inputs, passes)
    work = Workload.of(inputs).grown(Needs(len(record.columns)))
    passes.limit_to(dataclasses.replace(work, leaf_rows=1, held=_bytes_to_solve(census)))
    panel, absorbed = _panel_of(census, inputs)
    equations = Equations(panel)
    require_no_overflow(panel.sums)
    lengths = census.sizes / math.sqrt(panel.weights[panel.of_factor(0)].sum())
    if len(absorbed.rosters) > 2:
        (values, weakness), undetermined = equations.solve_and_probe(panel.sums, lengths)
        absorbed = absorbed.tied_by(undetermined)
    else:
        values, weakness = equations.solve(panel.sums, lengths)
    origin, level_bytes = census.origin, census.level_bytes
    held = 2 * census.table.pair_bytes + 3 * level_bytes + INDEX_BYTES * len(values)
    del census
    work = dataclasses.replace(work, held=held).tallying(len(absorbed.rosters), 0, 0)
    for _ in range(_MOST_ATTEMPTS):
        origin = _centred(values, origin, panel)
        unknown = np.zeros(len(origin))
        effects = Effects(absorbed, record.columns, origin, values, unknown, unknown, unknown > 0)
        room = passes.limit_to(work.grown(Needs(level_bytes=level_bytes)))
        within = passes.run(inputs, Absorber(inputs.spec, record.levels, effects, room))
        if within.n_read != record.n_read or not within.node.parts:
            raise DataError("The source changed between two passes: it gave other rows.")
        left = np.zeros(values.shape)
        left[within.left.keys] = within.left.totals
        outcome = _Outcome(effects, record, within, equations, left, weakness)
        if outcome.is_settled.all():
            return outcome.finished()
        better = equations.solve(left, outcome.lengths)
        values, weakness = values + better.effects, max(weakness, better.weakness)
    names = listed(np.array(record.columns)[~outcome.is_settled])
    raise NumericalError(
        f"The effects on {names} have not converged after {_MOST_ATTEMPTS + 1} passes. Either the "
        "source gives other rows each time, or its weights are too far apart in size."
    )


def _counted(inputs: Inputs, passes: Passes) -> tuple[Node, Census]:
    work, spec = workload_of(inputs), inputs.spec
    room = passes.limit_to(work)
    found = passes.run(inputs, Together(Recorder(spec, work.leaf_rows), CensusTaker(spec, room)))
    if not found.second.has_rows:
        raise no_rows(found.first)
    found.first.require_no_marks()
    return found.first, found.second.with_columns(found.first.columns)


def _bytes_to_solve(census: Census) -> int:
    """The sums are held in up to three forms, beside a dozen vectors for the descent."""
    sizes = sorted(len(own.keys) for own in census.table.levels)
    vectors = 64 * (4 * sizes[-1] + 12 * sum(sizes[:-1]))
    probed = census.level_bytes if len(sizes) > 2 else 0  # and once more, with the probe's column
    return 3 * (census.table.pair_bytes + census.level_bytes) + probed + vectors


def _panel_of(census: Census, inputs: Inputs) -> tuple[Panel, Absorbed]:
    panel = Panel.of(census.table, len(census.columns))
    names = inputs.spec.absorb
    if not panel.is_kept.any():
        raise DataError(
            f"There are no rows left: each of the {panel.n_singletons:,} is alone in a level of "
            f"{listed(names)}, whose effect fits it exactly. Absorb levels that have several rows."
        )
    levels = zip(names, census.table.levels, census.rosters, strict=True)
    rosters = {name: Roster(sums.keys, digests.texts) for name, sums, digests in levels}
    sets, ties = panel.connections()
    return panel, Absorbed(rosters, panel.is_kept, ties, sets, panel.n_singletons)


def _centred(values: Floats, origin: Floats, panel: Panel) -> Floats:
    """Move each factor's mean effect to the origin, and give that. It changes the `values`."""
    total = np.zeros(len(origin))
    for own in map(panel.of_factor, range(len(panel.edges) - 1)):
        mean = panel.weights[own] / panel.weights[own].sum() @ values[own]
        values[own] -= mean
        total += mean
    moved = origin + total
    values[panel.of_factor(0)] += (origin - moved) + total  # what the origin cannot hold
    values[~panel.is_kept] = 0.0
    return moved


class _Outcome:
    """What the second pass says of the effects. Each length (d,) is weighted, over all the rows."""

    def __init__(
        self,
        effects: Effects,
        record: Node,
        within: Leftover,
        equations: Equations,
        left: Floats,
        weakness: float,
    ) -> None:
        self._record, self._within = record, within
        node = within.node
        factor = node.parts.factor
        root = math.sqrt(factor.weight)
        self.lengths = column_norms(factor.uncentred())
        fitted, sizes = equations.lengths(effects.values), equations.sizes(effects.values)
        spreads = np.hypot(fitted, self.lengths)
        imbalance = equations.imbalance(left)
        error = _MARGIN * weakness * imbalance
        precision = precision_of(record, record.columns)
        rounding = precision * np.hypot(effects.origin * root, spreads) + FLOAT64_NOISE * sizes
        peaks, largest = (_largest(own, record.columns) for own in (node, record))
        # A rare value is data, however little it adds to the column's length.
        is_even = peaks <= PEAK * (precision + FLOAT64_NOISE) * largest + (
            _MARGIN * error * math.sqrt(node.parts.n_rows) / root
        )
        is_explained = (self.lengths <= rounding + error) & is_even
        self.is_settled = (
            (error <= _HARMLESS * self.lengths)
            | (imbalance <= FLOAT64_NOISE * sizes)
            | (is_explained & (error <= _NOTHING * sizes))
        )
        noise = np.where(is_even | (self.lengths > rounding + error), rounding + error, 0.0) / root
        self._effects = dataclasses.replace(
            effects, spreads=spreads, noise=noise, is_explained=is_explained
        )

    def finished(self) -> tuple[Node, Effects]:
        """A category's level that only singletons had is no column."""
        record, within = self._record, self._within
        effects = self._effects.only(plain_spec(record.spec, within.levels).columns)
        known = {name: j for j, name in enumerate(record.columns)}
        places = np.where(effects.is_explained, -1, [known[name] for name in effects.columns])
        parts = within.node.parts.with_columns(places)
        levels, weighted = within.levels, within.node.weighted
        return dataclasses.replace(record, parts=parts, levels=levels, weighted=weighted), effects


def _largest(node: Node, columns: tuple[str, ...]) -> Floats:
    """Give the greatest size of each column's values."""
    extents = extents_in(node, columns)
    return np.array([max(-own.low, own.high, *map(abs, own.marks)) for own in extents], float)
