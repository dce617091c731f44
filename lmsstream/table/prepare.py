"""`prepare`: a chunk as every reducer takes it: filtered, derived, screened, expanded, split."""

import dataclasses
import functools
import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from lmsstream.arrays import Floats, Ints, Mask
from lmsstream.errors import RowError
from lmsstream.kernel.counting import counts_of
from lmsstream.table import splitting
from lmsstream.table.blocks import Block, Codebooks, to_block
from lmsstream.table.chunks import Chunk
from lmsstream.table.dropped import Dropped
from lmsstream.table.expressions.evaluation import INFINITE
from lmsstream.table.labels import Labels, in_order
from lmsstream.table.spec import Levels, Spec
from lmsstream.table.splitting import Split

_LARGEST_WEIGHT = 1e295


class Position(NamedTuple):
    """Where some rows lie in a pass."""

    row: int = 0  # of the first of them, over all the sources
    total: int | None = None  # rows in the pass, for folds in blocks
    source: int = 0  # its number among the pass's sources
    opens_source: bool = False  # these are the rows by which the source is known again

    def after(self, rows: int) -> "Position":
        return self._replace(row=self.row + rows, opens_source=False) if rows else self


def prepare(
    chunk: Chunk,
    spec: Spec,
    position: Position,
    into: Floats | None = None,
    codebooks: Codebooks | None = None,
) -> "Batch":
    return Batch(to_block(chunk, spec, into, codebooks), spec, position)


@dataclass(frozen=True)
class Batch:
    """Each step is taken when a reducer first asks for it, and may raise `RowError`."""

    block: Block
    spec: Spec
    position: Position
    is_trusted: bool = False  # its values are not screened, as the reducer will find any NaN

    def __len__(self) -> int:
        return len(self.block)

    def __getitem__(self, rows: slice) -> "Batch":
        position = self.position.after(rows.start)
        return dataclasses.replace(self, block=self.block[rows], position=position)

    def check(self) -> None:
        """Raise `RowError` for a value that no row may hold."""
        _ = self._gaps

    @functools.cached_property
    def _gaps(self) -> dict[str, Mask]:
        """Each column that has gaps gives where they are (n,)."""
        block = self.block
        numbers = self.spec.numbers
        gaps: dict[str, Mask] = {}
        is_finite = self.is_trusted or block.is_finite
        if not is_finite and not math.isfinite(np.vdot(block.values, block.values)):
            odd = ~np.isfinite(block.values)
            for j in np.flatnonzero(odd.any(axis=0)):
                _refuse(np.isinf(block.values[:, j]), numbers[j], INFINITE)
                gaps[numbers[j]] = odd[:, j]
        weights = block.weights
        name = str(self.spec.weights)
        if weights is not None and not (weights.min() >= 0 and weights.max() < _LARGEST_WEIGHT):
            _refuse(weights < 0, name, "the weight is negative.")
            cause = "the weight is infinite, or too large to add up."
            _refuse(weights >= _LARGEST_WEIGHT, name, cause)
            gaps[name] = np.isnan(weights)
        for name, (codes, _) in block.labels.items():
            if codes.min() < 0:
                missing = codes < 0 if block.kept is None else (codes < 0) & block.kept
                gaps |= {name: missing} if missing.any() else {}
        if self.spec.missing == "error":
            cause = "the value is missing. To drop such rows, pass `missing='drop'`."
            for name, missing in gaps.items():
                _refuse(missing, name, cause)
        return gaps

    @functools.cached_property
    def _is_dropped(self) -> Mask | None:
        masks = list(self._gaps.values())
        if self.block.weights is not None and not self.block.weights.all():
            masks.append(self.block.weights == 0)
        return np.logical_or.reduce(masks) if masks else None

    @functools.cached_property
    def used(self) -> Ints | None:
        """These rows pass the filter, are complete and carry weight. None stands for all."""
        is_used = self.block.kept
        if self._is_dropped is not None:
            is_used = ~self._is_dropped if is_used is None else is_used & ~self._is_dropped
        return None if is_used is None else np.flatnonzero(is_used)

    def dropped(self) -> Dropped:
        """Count the other rows."""
        kept = self.block.kept
        filtered = 0 if kept is None else len(kept) - int(np.count_nonzero(kept))
        return dataclasses.replace(self._unusable(), filtered=filtered)

    def _unusable(self) -> Dropped:
        """Count rows with a gap or no weight, in the parts that they would have gone to."""
        if self._is_dropped is None:
            return Dropped()
        rows = np.flatnonzero(self._is_dropped)
        axes = {
            axis: Labels(codes[rows] + 1, ("", *levels))  # a gap is the label ""
            for axis, (codes, levels) in self._axes.items()
        }
        split = splitting.split(axes, None, len(rows))
        rows = rows if split.rows is None else rows[split.rows]
        weights = self.weights(rows)
        weightless = np.zeros(len(rows), bool) if weights is None else weights == 0
        return Dropped.of(split, weightless, {name: own[rows] for name, own in self._gaps.items()})

    def weights(self, rows: Ints | None) -> Floats | None:
        weights = self.block.weights
        return weights if weights is None or rows is None else weights[rows]

    def levels(self) -> Levels:
        """Give the levels that each category has among the used rows."""
        found = {}
        for name in self.spec.categorical:
            codes, levels = self.block.labels[name]
            counts = counts_of(codes if self.used is None else codes[self.used], len(levels))
            found[name] = in_order(levels[code] for code in np.flatnonzero(counts))
        return found

    def expanded(self, levels: Levels, chosen: Ints | slice = slice(None)) -> Floats:
        """Give the rows in the columns `spec.expanded(levels)`. Other levels set no indicator."""
        values = self.block.values[chosen]
        if not self.spec.categorical:
            return values
        terms = self.spec.terms
        numbers = {name: j for j, name in enumerate(self.spec.numbers)}
        places = {}  # of each row's level among the `levels`, or -1
        for name in self.spec.categorical:
            codes, seen = self.block.labels[name]
            known = {level: j for j, level in enumerate(levels[name])}
            places[name] = np.array([*(known.get(level, -1) for level in seen), -1])[codes[chosen]]
        table = np.zeros((len(values), len(self.spec.expanded(levels))))
        plain = {}
        start = 0
        for term in self.spec.columns:
            categories, number = terms.categories(term), terms.number(term)
            sizes = [len(levels[name]) for name in categories]
            if not categories:
                plain[start] = numbers[number]
            elif all(sizes):
                rows = np.flatnonzero(np.logical_and.reduce([places[c] >= 0 for c in categories]))
                own = np.ravel_multi_index([places[c][rows] for c in categories], sizes, order="F")
                table[rows, start + own] = values[rows, numbers[number]] if number else 1.0
            start += math.prod(sizes)
        table[:, list(plain)] = values[:, list(plain.values())]
        return table

    def split(self, among: Ints | None = None) -> Split:
        """Sort the used rows, or those `among` them, into their parts."""
        return splitting.split(self._axes, self.used if among is None else among, len(self))

    def cells(self) -> tuple[Ints, Ints] | None:
        """Sort the used rows by part and by every category's level; give them and their edges.

        There are none to give where the combinations outnumber the rows.
        """
        axes = [*self._axes.values(), *(self.block.labels[name] for name in self.spec.categorical)]
        count = len(self if self.used is None else self.used)
        if not 0 < math.prod(len(axis.levels) for axis in axes) <= count:
            return None
        return splitting.sorted_by(axes, self.used)

    @functools.cached_property
    def _axes(self) -> dict[str, Labels]:
        spec = self.spec
        labels = self.block.labels
        axes = {"group": labels[spec.by]} if spec.by else {}
        if spec.fold_by:
            axes["fold"] = labels[spec.fold_by]
        elif spec.folds:
            row, total = self.position.row, self.position.total
            codes = splitting.folds_of(row, len(self), spec.folds, total)
            axes["fold"] = Labels(codes, tuple(map(str, range(spec.folds))))
        return axes


def _refuse(faults: Mask, column: str, cause: str) -> None:
    if faults.any():
        raise RowError(int(faults.argmax()), column, cause)
