"""The reducer that takes any source through a model."""

import contextlib
import dataclasses
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from lmsstream.arrays import Floats, Ints
from lmsstream.coreset.reducer import Reducer
from lmsstream.errors import RowError, UsageError, listed
from lmsstream.kernel.bounds import Bounds
from lmsstream.kernel.selection import Selection
from lmsstream.models.results import ByGroup, Pca, Regression, Result
from lmsstream.models.surface import surface_of
from lmsstream.pipeline.executors import InOrder
from lmsstream.pipeline.inputs import Inputs
from lmsstream.pipeline.scan import Progress, scan
from lmsstream.table.columns import as_names, default_names
from lmsstream.table.frames import is_sparse
from lmsstream.table.labels import spellings_to_keep
from lmsstream.table.marks import Extent, Extents, added, extents_of, require_no_marks
from lmsstream.table.options import Options
from lmsstream.table.prepare import Batch
from lmsstream.table.spec import Spec
from lmsstream.table.tokens import require_known_columns

Keywords = Mapping[str, Any]
Emit = Callable[[Floats], object]  # it is given predictions (n, outputs), in the order of the rows
_LEAF_NUMBERS = 1 << 20
_FEWEST_JUDGED = 30  # among fewer rows, a positive number that stands apart proves nothing


def output_names(result: Result) -> list[str]:
    if result.model != "pca":
        return [f"predicted_{name}" for name in as_names(result.target)]
    counts = [len(own.components) for own in result.singles() if isinstance(own, Pca)]
    return [f"pc{k + 1}" for k in range(max(counts, default=0))]


def spec_of(result: Result) -> Spec:
    """A label that the model holds as it was written, such as `7.00`, is read so again."""
    design = result.design
    labels = {**design.levels, **({result.by: _groups_of(result)} if result.by else {})}
    spellings = [token for name, own in labels.items() for token in spellings_to_keep(name, own)]
    return design.spec(result.by).with_tokens(keep_values=spellings)


def _groups_of(result: Result) -> tuple[str, ...]:
    first = next(result.singles())
    if isinstance(result, ByGroup):
        return tuple(result.members)
    return first.groups if isinstance(first, Regression) else ()


def predict_array(result: Result, data: Any, options: Keywords) -> Floats:
    spec = spec_of(result).without_filter()
    if isinstance(data, list) and data and isinstance(data[0], list | tuple):
        data = np.array(data, object if spec.read_as_text else None)
    is_array = isinstance(data, np.ndarray) or is_sparse(data)
    if is_array and data.ndim == 2 and not options.get("names"):
        if not spec.expressions and data.shape[1] == len(spec.needed):
            options = {**options, "names": [*spec.columns, *spec.roles.values()]}
        elif spec.expressions and not set(spec.needed) <= set(default_names(data.shape[1])):
            raise UsageError(
                f"The model computes its features from {listed(spec.needed)}. Pass a frame, or say "
                "which column of the array is which with `names`."
            )
    found = [np.empty((0, len(output_names(result))))]
    predict_each(result, data, options, found.append)
    values = np.concatenate(found)
    return values[:, 0] if isinstance(result.target, str) and result.model != "pca" else values


def predict_each(
    result: Result, source: Any, given: Keywords, emit: Emit, progress: Progress | None = None
) -> int:
    """Emit a row of predictions for each row of the source, and count them."""
    if not output_names(result):
        raise UsageError("No group of this model was fitted.")
    options = dataclasses.replace(Options.of(given), every_row=True)
    targets = result.design.expressions.reached_from(as_names(result.target or ()))
    inputs = Inputs.replaying(spec_of(result), source, options, targets)
    tokens = (*options.spec.na_values, *options.spec.keep_values)
    require_known_columns(tokens, {*inputs.sources[0].kinds, *inputs.sources[0].vectors})
    if not inputs.spec.needed:
        raise UsageError("The model has no features: its prediction is its intercept.")
    predictor = Predictor(result, inputs.spec, emit)
    seen = scan(inputs, predictor, InOrder(), progress)
    predictor.require_measurements(seen)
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

    def __init__(self, result: Result, spec: Spec, emit: Emit) -> None:
        self.spec = spec
        self._emit = emit
        self._groups = set(_groups_of(result))
        self._members = result.members if isinstance(result, ByGroup) else {"": result}
        self._surfaces = {group: surface_of(own) for group, own in self._members.items()}
        self._levels = result.design.used_levels
        self._watched = spec.without_filter().watched
        self._places = {name: j for j, name in enumerate(spec.expanded(self._levels))}
        self._outputs = len(output_names(result))
        self.leaf_rows = max(_LEAF_NUMBERS // (len(self._places) + self._outputs), 1)

    def working(self) -> contextlib.AbstractContextManager[None]:
        return contextlib.nullcontext()

    def leaf(self, batch: Batch) -> Seen:
        members = batch.split().members()
        unmet = np.zeros(len(batch), bool) if batch.block.unmet is None else batch.block.unmet
        is_unseen = np.zeros(len(batch), bool)
        faults = []
        for key, rows in members:
            for column, unseen in self._unseen(batch, key.group, rows):
                is_unseen[unseen] = True
                refused = unseen[~unmet[unseen]]  # a row that fails the filter gets a gap
                faults += [self._refusal(batch, column, int(row)) for row in refused[:1]]
        if faults:
            raise min(faults, key=lambda fault: fault.row)
        table = batch.expanded(self._levels)
        values = np.full((len(batch), self._outputs), np.nan)
        for key, rows in members:
            name = key.group if key.group in self._members else ""
            if not is_unseen[rows].all() and (surface := self._surfaces[name]):
                columns = [self._places[own] for own in self._members[name].design.features]
                predicted = surface(table[rows][:, columns], key.group)
                values[rows, : predicted.shape[1]] = predicted
        values[is_unseen] = np.nan
        self._emit(values)
        numbers = batch.block.values
        bounds = Bounds(numbers.shape[1])
        bounds.include(Selection(numbers, batch.used))
        spec = self.spec
        extents = extents_of(
            spec.numbers, numbers, batch.used, bounds.low, bounds.high, spec.computed
        )
        return Seen(
            len(batch), extents | {name: batch.block.extents[name] for name in self._watched}
        )

    def _unseen(self, batch: Batch, group: str, rows: Ints) -> Iterator[tuple[str, Ints]]:
        """Yield each column of labels, with the rows in which it has one that the model lacks."""
        if self.spec.by and group not in self._groups:
            yield self.spec.by, rows
            return
        member = self._members[group if group in self._members else ""]
        for name, known in member.design.levels.items():
            codes, levels = batch.block.labels[name]
            yield name, rows[np.isin(levels, known, invert=True)[codes[rows]]]

    def _refusal(self, batch: Batch, column: str, row: int) -> RowError:
        codes, levels = batch.block.labels[column]
        kind = "group" if column == self.spec.by else "level"
        return RowError(row, column, f"the model has not seen the {kind} {levels[codes[row]]!r}.")

    def require_measurements(self, seen: Seen) -> None:
        """A column that holds nothing but a negative mark is judged against the model's rows."""
        group, surface = next((item for item in self._surfaces.items() if item[1]), ("", None))
        features = self._members[group].design.features if surface else ()
        centre = dict(zip(features, surface.origin.tolist(), strict=True)) if surface else {}
        judged = {}
        for name, extent in seen.extents.items():
            is_negative = min(extent.marks, default=0) < 0
            if is_negative and extent.low > extent.high and name in centre:
                extent += Extent(centre[name], centre[name])
            if is_negative or seen.n_read >= _FEWEST_JUDGED:
                judged[name] = extent
        require_no_marks(judged, self.spec.keep_values)
