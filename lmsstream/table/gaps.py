"""Which rows of a block are used, and a count of those that are not."""

import math
from collections import Counter
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field

import numpy as np

from lmsstream.arrays import Ints, Mask
from lmsstream.errors import RowError
from lmsstream.table.blocks import Block
from lmsstream.table.limits import MAX_GAP_PATTERNS
from lmsstream.table.schema import Schema

Pattern = tuple[str, ...]  # the sorted names of the columns in which a row has gaps


@dataclass(frozen=True)
class Gaps:
    incomplete: int = 0
    zero_weight: int = 0
    by_column: Mapping[str, int] = field(default_factory=dict)
    patterns: Mapping[Pattern, int] | None = field(default_factory=dict)  # None past the limit

    def __add__(self, other: "Gaps") -> "Gaps":
        patterns = None
        if self.patterns is not None and other.patterns is not None:
            patterns = dict(Counter(self.patterns) + Counter(other.patterns))
        return Gaps(
            self.incomplete + other.incomplete,
            self.zero_weight + other.zero_weight,
            dict(Counter(self.by_column) + Counter(other.by_column)),
            patterns if patterns is None or len(patterns) <= MAX_GAP_PATTERNS else None,
        )

    def lost_to_others(self, used: Collection[str]) -> tuple[int | None, list[str]]:
        """Rows dropped only for gaps outside `used` (None if unknown), and the columns to blame."""
        if self.patterns is None:
            return None, [name for name in self.by_column if name not in used]
        lost = {
            gaps: count for gaps, count in self.patterns.items() if not any(n in used for n in gaps)
        }
        return sum(lost.values()), sorted({name for gaps in lost for name in gaps})


def check_block(block: Block, schema: Schema, refuse_gaps: bool) -> dict[str, Mask]:
    """Raise for what no row may hold; return where each column that has gaps has them."""
    gaps: dict[str, Mask] = {}
    if not math.isfinite(np.vdot(block.values, block.values)):
        odd = ~np.isfinite(block.values)
        for j in np.flatnonzero(odd.any(axis=0)):
            _refuse(
                np.isinf(block.values[:, j]),
                schema.numbers[j],
                "the value is infinite. If it marks a gap, pass --na-values inf.",
            )
            gaps[schema.numbers[j]] = odd[:, j]
    if (
        block.weights is not None
        and not 0 <= block.weights.min(initial=0) <= block.weights.max(initial=0) < 1e295
    ):
        name = str(schema.weights)
        _refuse(block.weights < 0, name, "the weight is negative.")
        _refuse(block.weights >= 1e295, name, "the weight is infinite, or too large to add up.")
        gaps[name] = np.isnan(block.weights)
    gaps |= {
        name: codes < 0 for name, (codes, _) in block.labels.items() if codes.min(initial=0) < 0
    }
    if refuse_gaps:
        for name, missing in gaps.items():
            _refuse(missing, name, "the value is missing. To drop such rows, pass --missing drop.")
    return gaps


def _refuse(faults: Mask, column: str, cause: str) -> None:
    if faults.any():
        raise RowError(int(faults.argmax()), column, cause)


def screen(block: Block, schema: Schema, refuse_gaps: bool) -> tuple[Ints | None, Gaps]:
    """The rows that are complete and carry weight, or None for all of them."""
    gaps = check_block(block, schema, refuse_gaps)
    if not gaps and (block.weights is None or block.weights.all()):
        return None, Gaps()
    weightless = np.zeros(len(block), bool) if block.weights is None else block.weights == 0
    names = sorted(gaps)
    incomplete = np.logical_or.reduce([np.zeros(len(block), bool), *gaps.values()]) & ~weightless
    marks = np.array([gaps[name][incomplete] for name in names], bool).reshape(
        len(names), incomplete.sum()
    )
    by_column = {
        name: int(count) for name, count in zip(names, marks.sum(axis=1), strict=True) if count
    }
    counted = Gaps(int(incomplete.sum()), int(weightless.sum()), by_column, _patterns(marks, names))
    return np.flatnonzero(~(incomplete | weightless)), counted


def _patterns(marks: Mask, names: list[str]) -> dict[Pattern, int] | None:
    if not marks.size:
        return {}
    packed = np.ascontiguousarray(np.packbits(marks, axis=0).T)
    keys = packed.view(f"u{packed.shape[1]}" if packed.shape[1] <= 2 else f"V{packed.shape[1]}")
    _, firsts, counts = np.unique(keys.ravel(), return_index=True, return_counts=True)
    if len(firsts) > MAX_GAP_PATTERNS:
        return None
    return {
        tuple(names[j] for j in np.flatnonzero(marks[:, first])): int(count)
        for first, count in zip(firsts, counts, strict=True)
    }
