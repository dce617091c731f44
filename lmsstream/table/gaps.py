"""The rows of a block that are not complete, each with its pattern of gaps."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from lmsstream.arrays import Ints, Mask
from lmsstream.errors import refuse_rows
from lmsstream.kernel.counting import counts_of
from lmsstream.kernel.gaps import mark_gaps
from lmsstream.kernel.keys import NO_KEY
from lmsstream.kernel.selection import are_finite
from lmsstream.table.blocks import Block
from lmsstream.table.expressions.evaluation import INFINITE
from lmsstream.table.spec import Spec
from lmsstream.table.splitting import Pattern

_LARGEST_WEIGHT = 1e295
_LEAST_FADING_WEIGHT = 1e-150  # so that it is still far from zero when its row leaves
_LARGEST_COUNT = 1e12  # so that a leaf's add up within 63 bits
_TABLED_BITS = 16  # patterns of so few are numbered without sorting


@dataclass(frozen=True)
class Gaps:
    """A row of weight zero is among them too, under the pattern of no gap, whatever it lacks."""

    is_usable: Mask  # (n,): the other rows
    rows: Ints  # ascending
    codes: Any  # (rows,): the number of each one's pattern
    columns: tuple[str, ...]  # that have gaps, sorted
    lacks: Mask  # (patterns, columns)

    def pattern(self, code: int) -> Pattern:
        return tuple(self.columns[j] for j in np.flatnonzero(self.lacks[code]))


def _marks_of(block: Block, spec: Spec, is_trusted: bool) -> Ints | None:
    """Give bits (n, words) for each row's gaps, or None if every row is usable.

    The bits follow `_names`.
    """
    others = _other_gaps(block, spec)
    values = block.values
    is_finite = is_trusted or block.is_finite or (block.may_be_finite and are_finite(values))
    if is_finite and not others:
        return None
    names = _names(spec)
    marks = np.zeros((len(block), -(-len(names) // 64)), np.int64)
    if not is_finite and mark_gaps(values, marks):
        for name, column in zip(spec.numbers, values.T, strict=True):
            refuse_rows(np.isinf(column), name, INFINITE)
    for name, missing in others.items():
        word, bit = divmod(names.index(name), 64)
        marks[:, word] |= missing.astype(np.int64) << bit
    if spec.missing == "error":
        cause = "the value is missing. To drop such rows, pass `missing='drop'`."
        for place, name in enumerate(names[:-1]):
            refuse_rows(marks[:, place // 64] >> place % 64 & 1, name, cause)
    return marks


def gaps_of(block: Block, spec: Spec, is_trusted: bool) -> Gaps | None:
    """Give None where every row is usable. A value that no row may hold raises `RowError`."""
    if (marks := _marks_of(block, spec, is_trusted)) is None:
        return None
    is_usable: Any = marks[:, 0] == 0 if marks.shape[1] == 1 else ~marks.any(axis=1)
    rows = np.flatnonzero(~is_usable)
    if not len(rows):
        return None
    own = marks.take(rows, axis=0)
    if block.weights is not None:
        own[block.weights[rows] == 0] = 0
    names = _names(spec)
    distinct, codes = _numbered(own, len(names))
    bits = np.unpackbits(distinct.view(np.uint8), axis=1, bitorder="little").view(bool)
    places = sorted(np.flatnonzero(bits.any(axis=0)).tolist(), key=names.__getitem__)
    return Gaps(is_usable, rows, codes, tuple(names[j] for j in places), bits[:, places])


def _names(spec: Spec) -> tuple[str, ...]:
    """The last, which is empty, stands for a weight of zero."""
    others = (*filter(None, [spec.weights, spec.time]), *spec.labels, *spec.identifiers)
    return tuple(dict.fromkeys((*spec.numbers, *others, "")))


def _numbered(marks: Ints, bits: int) -> tuple[Ints, Any]:
    """Give the distinct rows of `marks`, and each row's number among them."""
    words = marks.shape[1]
    if bits <= _TABLED_BITS:
        is_met = counts_of(marks[:, 0], 1 << bits) > 0
        numbers = np.cumsum(is_met, dtype=np.int32) - np.int32(1)
        return np.flatnonzero(is_met)[:, None], numbers.take(marks[:, 0])
    whole = marks.ravel() if words == 1 else marks.view(f"V{8 * words}").ravel()
    distinct, codes = np.unique(whole, return_inverse=True)
    return distinct.view(np.int64).reshape(-1, words), codes.astype(np.int32)


def _other_gaps(block: Block, spec: Spec) -> dict[str, Mask]:
    """Give where the weights and each column of labels have gaps, and under "" no weight."""
    gaps: dict[str, Mask] = {}
    weights = block.weights
    name = str(spec.weights)
    if weights is not None and spec.freq_weights:
        cause = "a count is a whole number up to 1e12. Weights of other kinds go to `weights`."
        refuse_rows((np.floor(weights) < weights) | (weights > _LARGEST_COUNT), name, cause)
    if weights is not None and not (weights.min() > 0 and weights.max() < _LARGEST_WEIGHT):
        refuse_rows(weights < 0, name, "the weight is negative.")
        refuse_rows(
            weights >= _LARGEST_WEIGHT, name, "the weight is infinite, or too large to add up."
        )
        gaps = {name: np.isnan(weights), "": weights == 0}
    if weights is not None and spec.half_life and np.fmin.reduce(weights) < _LEAST_FADING_WEIGHT:
        is_tiny = (weights > 0) & (weights < _LEAST_FADING_WEIGHT)
        refuse_rows(is_tiny, name, "the weight is too small to fade. Scale the weights up.")
    if block.times and (is_untimed := block.times.gaps) is not None:
        gaps[str(spec.time)] = is_untimed if block.kept is None else is_untimed & block.kept
    for name, (codes, _) in block.labels.items():
        if codes.min() < 0:
            gaps[name] = codes < 0 if block.kept is None else (codes < 0) & block.kept
    for name in spec.identifiers:
        if (keys := block.identifiers[name].keys).min() == NO_KEY:
            gaps[name] = keys == NO_KEY if block.kept is None else (keys == NO_KEY) & block.kept
    return {name: missing for name, missing in gaps.items() if missing.any()}
