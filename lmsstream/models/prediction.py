"""The reducer that takes any source through a model."""

import contextlib
import dataclasses
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from lmsstream.adding import added
from lmsstream.arrays import Floats
from lmsstream.coreset.reducer import Reducer
from lmsstream.errors import DataError, UsageError, listed
from lmsstream.models.applying import (
    Applier,
    Members,
    Rows,
    can_compute,
    spec_of,
    with_usable_filter,
)
from lmsstream.models.glm.families import FAMILIES
from lmsstream.models.results import Pca, Result, classes_of
from lmsstream.pipeline.executors import InOrder
from lmsstream.pipeline.inputs import Inputs
from lmsstream.pipeline.progress import Progress
from lmsstream.pipeline.scan import scan
from lmsstream.table.columns import Kinds, as_names, default_names, merged_kinds
from lmsstream.table.frames import is_sparse
from lmsstream.table.labels import typed_labels
from lmsstream.table.marks import Extents
from lmsstream.table.options import Options
from lmsstream.table.prepare import Batch
from lmsstream.table.spec import Spec
from lmsstream.table.tokens import require_known_columns

Keywords = Mapping[str, Any]
# It is given the outputs (n, any) and the kept columns, in the order of the rows. A classifier's
# one output is the number of the class.
Emit = Callable[[Floats, Mapping[str, Any]], object]


class Wishes(NamedTuple):
    """What goes beside the predictions."""

    interval: float | None = None
    keep: tuple[str, ...] = ()
    has_types: bool = True  # the output has, unlike CSV


def output_names(result: Result, interval: float | None = None) -> list[str]:
    if interval is not None:
        from lmsstream.models.intervals import require_intervals

        require_intervals(result, interval)
    if result.model != "pca":
        kinds = ("predicted", "lower", "upper")[: 1 if interval is None else 3]
        return [f"{kind}_{name}" for name in as_names(result.target) for kind in kinds]
    counts = [len(own.components) for own in result.singles() if isinstance(own, Pca)]
    return [f"pc{k + 1}" for k in range(max(counts, default=0))]


def array_names(spec: Spec, width: int) -> list[str] | None:
    """An array's columns are those of the specification in order, or else x0, x1, ..."""
    if not spec.expressions and width == len(spec.needed):
        return list(dict.fromkeys((*spec.columns, *spec.indispensable)))
    if spec.expressions and not set(spec.needed) <= set(default_names(width)):
        raise UsageError(
            f"The model computes its features from {listed(spec.needed)}. Pass a frame, or say "
            "which column of the array is which with `names`."
        )
    return None


def predict_array(
    result: Result, data: Any, interval: float | None, progress: Progress, options: Keywords
) -> Any:
    spec = spec_of(result).without_filter()
    if isinstance(data, list) and data and isinstance(data[0], list | tuple):
        data = np.array(data, object if spec.read_as_text else None)
    is_array = isinstance(data, np.ndarray) or is_sparse(data)
    if is_array and data.ndim == 2 and not options.get("names"):
        options = {**options, "names": array_names(spec, data.shape[1])}
    found = [np.empty((0, len(output_names(result, interval))))]
    predict_each(
        result, data, options, lambda own, _: found.append(own), Wishes(interval), progress
    )
    values = np.concatenate(found)
    if result.model == "classifier":
        labels = np.array(typed_labels(classes_of(result)))
        has_gaps = np.isnan(values).any()
        labels = np.append(labels.astype(object), [None]) if has_gaps else labels  # type: ignore[list-item]
        return labels[np.nan_to_num(values[:, 0], nan=-1).astype(int)]
    return values[:, 0] if values.shape[1] == 1 and result.model != "pca" else values


def predict_each(
    result: Result, source: Any, given: Keywords, emit: Emit, wishes: Wishes, progress: Progress
) -> int:
    """Emit a row of predictions for each row of the source, and count them."""
    if not output_names(result):
        raise UsageError("No group of this model was fitted.")
    weights = None if wishes.interval is None else result.design.weights

    def adapted(spec: Spec, kinds: Kinds) -> Spec:
        if weights and not can_compute(spec, [weights], kinds):
            raise DataError(
                f"The model was fitted with the weights {weights!r}, so a new row's interval "
                "depends on its own weight. Give the source that column."
            )
        return with_usable_filter(spec, kinds)

    options = dataclasses.replace(Options.of(given), every_row=True)
    targets = result.design.expressions.reached_from(as_names(result.target or ()))
    spec = dataclasses.replace(spec_of(result, weights=weights), carried=wishes.keep)
    inputs = Inputs.replaying(spec, source, options, targets, adapted)
    tokens = (*options.spec.na_values, *options.spec.keep_values)
    require_known_columns(tokens, {*inputs.sources[0].kinds, *inputs.sources[0].vectors})
    if not inputs.spec.needed:
        raise UsageError("The model has no features: its prediction is its intercept.")
    predictor = Predictor(result, inputs, emit, wishes)
    seen = scan(inputs, predictor, InOrder(), progress)
    predictor.applier.require_measurements(seen.extents, seen.n_read)
    return seen.n_read


@dataclass(frozen=True)
class Seen:
    n_read: int
    extents: Extents

    def join(self, later: "Seen") -> "Seen":
        return Seen(self.n_read + later.n_read, added(self.extents, later.extents))


class Predictor(Reducer[Seen]):
    """Its leaves emit their predictions, so they must be made in order."""

    empty = Seen(0, {})
    partition_rows = 1 << 18

    def __init__(self, result: Result, inputs: Inputs, emit: Emit, wishes: Wishes) -> None:
        self.spec = inputs.spec
        self._emit = emit
        self._interval = wishes.interval
        self._outputs = len(output_names(result, wishes.interval))
        is_classifier = result.model == "classifier"
        self._classes = {name: k for k, name in enumerate(classes_of(result)) if is_classifier}
        self.applier = Applier(
            Members(result), result.design, self.spec, self._outputs + len(self._classes)
        )
        self.leaf_rows = self.applier.leaf_rows
        self._carry = None
        if wishes.keep:
            from lmsstream.table.carrying import Carrier

            kinds = merged_kinds(source.kinds for source in inputs.sources)
            self._carry = Carrier(self.spec, kinds, wishes.has_types)

    def working(self) -> contextlib.AbstractContextManager[None]:
        return contextlib.nullcontext()

    def leaf(self, batch: Batch) -> Seen:
        weights = batch.block.weights
        if weights is not None:  # a row without a weight lacks only its interval
            batch = dataclasses.replace(batch, block=dataclasses.replace(batch.block, weights=None))
        values = np.full((len(batch), self._outputs), np.nan)
        for rows in self.applier.rows(batch):
            found = self._outputs_of(rows, None if weights is None else weights[rows.places])
            values[rows.places, : found.shape[1]] = found
        self._emit(values, self._carry(batch.chunk) if self._carry and batch.chunk else {})
        return Seen(len(batch), self.applier.extents(batch))

    def _outputs_of(self, rows: Rows, weights: Floats | None) -> Floats:
        result, surface = rows.member
        features = self.applier.columns(rows, result.design.features)
        predicted = surface(features, rows.group, rows.effects)
        if result.model in FAMILIES:
            return FAMILIES[result.model].mean(predicted)
        if self._classes:
            numbers = np.array([self._classes[name] for name in result.members], float)
            return numbers[predicted.argmax(axis=1), None]
        if self._interval is None:
            return predicted
        from lmsstream.models.intervals import reaches

        reach = reaches(rows.member, features, rows.group, weights, self._interval)
        ends = predicted, predicted - reach, predicted + reach
        return np.stack(ends, axis=2).reshape(len(predicted), -1)
