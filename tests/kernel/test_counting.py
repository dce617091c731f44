import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from lmsstream.kernel.counting import counts_of, order_of


@given(st.integers(0, 2**32), st.sampled_from([1, 50, 2048, 6000]), st.integers(1, 8000))
def test_it_equals_numpy(seed, length, possible):
    codes = np.random.default_rng(seed).integers(possible, size=length, dtype=np.uint16)
    order, edges = order_of(codes, possible)
    np.testing.assert_array_equal(order, np.argsort(codes, kind="stable"))
    np.testing.assert_array_equal(np.diff(edges), np.unique(codes, return_counts=True)[1])
    np.testing.assert_array_equal(counts_of(codes, possible), np.bincount(codes, None, possible))


@pytest.mark.parametrize("code", [-1, 3])
def test_a_code_out_of_range_is_refused(code):
    with pytest.raises(ValueError, match="range"):
        order_of(np.full(5000, code), 3)
