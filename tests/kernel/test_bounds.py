import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from lmsstream.kernel.bounds import Bounds
from lmsstream.kernel.reduction import reduce_segments
from lmsstream.kernel.selection import Selection


@given(st.integers(0, 2**32), st.integers(1, 26), st.integers(1, 4000), st.integers(1, 5))
def test_the_pass_finds_every_columns_bounds(seed, width, n, count):
    rng = np.random.default_rng(seed)
    table, bounds = rng.standard_t(2, (n, width)), Bounds(width)
    chosen = None if count == 1 else rng.permutation(n)[: n // 2 + 1]
    rows = Selection(table, chosen)
    edges = np.unique([0, *rng.integers(0, rows.size, count - 1), rows.size])
    reduce_segments(rows, edges, 2, (width + 1) * (width + 2) // 2, bounds)
    np.testing.assert_array_equal(
        [bounds.low, bounds.high], [rows.rows().min(0), rows.rows().max(0)]
    )
    np.testing.assert_array_equal(bounds.bits, rows.rows().view(np.uint64).sum(axis=0))
