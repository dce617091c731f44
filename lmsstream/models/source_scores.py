"""The reducer that scores a model on any source."""

import dataclasses
import logging
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from lmsstream.adding import added
from lmsstream.coreset.reducer import Reducer
from lmsstream.errors import DataError, UsageError, keyword
from lmsstream.models.applying import Applier, can_compute, spec_of, with_usable_filter
from lmsstream.models.prediction import array_names
from lmsstream.models.results import Result
from lmsstream.models.scores import Judge, Score, Tallies, Tally
from lmsstream.pipeline.inputs import Inputs
from lmsstream.pipeline.keywords import RESOURCES, RUNNING
from lmsstream.pipeline.memory import Workload
from lmsstream.pipeline.scan import scan
from lmsstream.pipeline.scheduler import open_executor
from lmsstream.sources.listing import locations_of
from lmsstream.sources.pairs import shape, split
from lmsstream.table.columns import Kinds, as_names, default_names
from lmsstream.table.expressions.syntax import parse
from lmsstream.table.frames import named_columns
from lmsstream.table.marks import Extents
from lmsstream.table.options import READING, Options
from lmsstream.table.prepare import Batch, Position
from lmsstream.table.spec import WEIGHT_ARGUMENT, Spec

_OWN = ("where", "weights", "freq_weights", "na_values", "keep_values", "missing")
_UNWEIGHTED = "The source lacks the model's weights %r, so each row counts once."


def score_source(result: Result, source: Any, given: Mapping[str, Any]) -> Score:
    """The model's filter and weights apply where the source has their columns, unless replaced."""
    judge = Judge(result)
    design = result.design
    keywords = {name: value for name, value in given.items() if name not in RUNNING}
    asked = Options.of(keywords).spec
    for name in sorted(keywords.keys() - {*_OWN, *READING}):
        raise UsageError(f"The model says what is read, so score takes no `{name}`.")
    weights, counts = design.weights or design.freq_weights, design.freq_weights
    if asked.weights or weights == WEIGHT_ARGUMENT:
        weights, counts = asked.weights, asked.freq_weights
    spec = dataclasses.replace(
        spec_of(result, judge.design, weights), freq_weights=counts, missing=asked.missing
    )
    if (pair := split(source)).target is not None:
        keywords = {"names": _pair_names(result, spec, *pair)} | keywords

    def adapted(spec: Spec, kinds: Kinds) -> Spec:
        if spec.weights and not asked.weights and not can_compute(spec, [spec.weights], kinds):
            logging.getLogger("lmsstream").warning(_UNWEIGHTED, spec.weights)
            spec = _unweighted(spec)
        if asked.where is None:
            return dataclasses.replace(with_usable_filter(spec, kinds), filters=True)
        own = design.expressions
        filtering = dataclasses.replace(own, where=asked.where, inputs={**kinds, **own.inputs})
        return dataclasses.replace(spec, expressions=filtering, filters=True).only_for(spec.columns)

    locations = locations_of(source, given.get("allow_repeats", False))
    options = Options.of({**keywords, "where": None})
    with open_executor(*map(given.get, RESOURCES)) as executor:
        hints = parse(asked.where).columns if asked.where else ()
        inputs = Inputs.replaying(spec, locations or source, options, hints, adapted)
        work = Workload.of(inputs)
        executor.limit_to(
            dataclasses.replace(work, spec=dataclasses.replace(work.spec, method="sketch"))
        )
        scorer = Scorer(judge, inputs.spec)
        found = scan(inputs, scorer, executor, given.get("progress"))
    scorer.applier.require_measurements(found.extents, found.n_read)
    where = inputs.spec.expressions.where
    if where and found.n_filtered == found.n_read:
        advice = "" if asked.where else " That is the model's filter: give `where` in its place."
        raise DataError(
            f"None of the {found.n_read:,} rows meets {keyword('where', where)}.{advice}"
        )
    facts = {"where": where, "n_filtered": found.n_filtered} if where else {}
    return judge.score(
        found.tallies, True, n_dropped=found.n_dropped, weights=inputs.spec.weights, **facts
    )


def _unweighted(spec: Spec) -> Spec:
    return dataclasses.replace(spec, weights=None, freq_weights=None).only_for(spec.columns)


def _pair_names(result: Result, spec: Spec, features: Any, y: Any) -> list[str]:
    """Name the columns of `(X, y)`. X is as in `predict`, and y is the target, or as named."""
    names = list(named_columns(features) or ())
    if not names:
        width = shape(features)[1]
        names = array_names(spec_of(result).without_filter(), width) or list(default_names(width))
    own = list(map(str, named_columns(y) or [getattr(y, "name", None)]))
    if set(own) <= set(spec.needed) - set(names):
        return [*names, *own]
    if not set(as_names(result.target)) <= set(spec.needed):
        raise UsageError(
            "The model computes its target. Pass one table, with the columns for that."
        )
    return [*names, *as_names(result.target)]


@dataclass(frozen=True)
class Scored:
    n_read: int = 0
    n_dropped: int = 0  # for a gap, no weight, or a group that has no model
    n_filtered: int = 0
    tallies: Tallies = field(default_factory=dict)
    extents: Extents = field(default_factory=dict)

    def join(self, later: "Scored") -> "Scored":
        return Scored(
            self.n_read + later.n_read,
            self.n_dropped + later.n_dropped,
            self.n_filtered + later.n_filtered,
            added(self.tallies, later.tallies),
            added(self.extents, later.extents),
        )


class Scorer(Reducer[Scored]):
    empty = Scored()
    partition_rows = 1 << 18

    def __init__(self, judge: Judge, spec: Spec) -> None:
        self.spec = spec
        self._judge = judge
        self.applier = Applier(judge.members, judge.design, spec, len(judge.targets))
        self.leaf_rows = self.applier.leaf_rows

    def filtered_out(self, rows: int, position: Position) -> Scored:
        return Scored(rows, n_filtered=rows)

    def leaf(self, batch: Batch) -> Scored:
        judge, applier = self._judge, self.applier
        tallies: dict[str, Tally] = {}
        for rows in applier.rows(batch):
            result, surface = rows.member
            features = applier.columns(rows, result.design.features) - surface.origin
            targets = applier.columns(rows, judge.targets) - judge.centre
            weights = batch.weights(rows.places)
            weights = np.ones(len(targets)) if weights is None else weights
            if judge.family:
                judge.family.require_in_range(targets[:, 0], rows.places, judge.targets[0])
            tally = judge.tally(
                rows.member,
                rows.group,
                features,
                targets,
                weights,
                batch.count(rows.places),
                rows.effects,
            )
            name = judge.members.name_for(rows.group)
            tallies[name] = tallies[name] + tally if name in tallies else tally
        dropped = batch.dropped()
        unserved = batch.count(batch.used) - sum(own.n_rows for own in tallies.values())
        n_dropped = dropped.incomplete + dropped.zero_weight + unserved
        return Scored(len(batch), n_dropped, dropped.filtered, tallies, applier.extents(batch))
