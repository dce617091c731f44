import numpy as np
import pytest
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


@pytest.mark.parametrize("edges", [[0, 20_001], [0, 600, 9000, 20_001]], ids=["one", "several"])
@pytest.mark.parametrize("kind", ["gaussian", "whitened", "late jump", "heavy tails"])
def test_a_wide_tables_rows_are_each_seen_once(kind, edges):
    rng = np.random.default_rng(0)
    table, bounds = rng.standard_t(1.5 if kind == "heavy tails" else 50, (20_001, 30)), Bounds(30)
    if kind == "whitened":
        table[:, 1] = table[:, 0] + 1e-7 * table[:, 1]
    if kind == "late jump":  # the transform that a sample gives is refused
        table[-2, :2] = 1e9
    rows = Selection(table, None, rng.uniform(1, 2, len(table)))
    reduce_segments(rows, np.array(edges), 2, 496, bounds)
    np.testing.assert_array_equal([bounds.low, bounds.high], [table.min(0), table.max(0)])
    np.testing.assert_array_equal(bounds.bits, table.view(np.uint64).sum(axis=0))
