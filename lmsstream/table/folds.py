"""The rules that put the row at a position in a fold."""

import numpy as np
from numpy.typing import NDArray

from lmsstream.arrays import Ints

_GOLDEN = 0x9E3779B97F4A7C15  # 2⁶⁴ / φ
_CACHED = 1 << 15


def interleaved(start: int, count: int, folds: int) -> NDArray[np.uint16]:
    """`floor(K·frac(i/φ))`: balanced, and never in step with periodic data."""
    result, steps = (
        np.empty(count, np.uint16),
        np.arange(min(count, _CACHED), dtype=np.uint64) * np.uint64(_GOLDEN),
    )
    for first in range(0, count, _CACHED):
        work = steps[: count - first] + np.uint64((start + first) * _GOLDEN % 2**64)
        work >>= np.uint64(32)
        work *= np.uint64(folds)
        work >>= np.uint64(32)
        result[first : first + _CACHED] = work
    return result


def in_blocks(start: int, count: int, folds: int, total: int) -> Ints:
    """As scikit-learn's `KFold`: the first folds take the rows left over."""
    steps = np.arange(folds + 1)
    edges: Ints = steps * (total // folds) + np.minimum(steps, total % folds)
    edges[-1] = max(total, start + count)
    return np.repeat(np.arange(folds), np.diff(edges.clip(start, start + count)))
