"""The rules that put the row at a position in a fold."""

import numpy as np

from lmsstream.arrays import Ints

_GOLDEN = np.uint64(0x9E3779B97F4A7C15)  # 2⁶⁴ / φ


def interleaved(start: int, count: int, folds: int) -> Ints:
    """`floor(K·frac(i/φ))`: balanced, and never in step with periodic data."""
    work = np.arange(start, start + count, dtype=np.uint64)
    work *= _GOLDEN
    work >>= np.uint64(32)
    work *= np.uint64(folds)
    work >>= np.uint64(32)
    return work.view(np.int64)


def in_blocks(start: int, count: int, folds: int, total: int) -> Ints:
    """As scikit-learn's `KFold`: the first folds take the rows left over."""
    steps = np.arange(folds + 1)
    edges: Ints = steps * (total // folds) + np.minimum(steps, total % folds)
    edges[-1] = max(total, start + count)
    return np.repeat(np.arange(folds), np.diff(edges.clip(start, start + count)))
