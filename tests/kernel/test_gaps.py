import numpy as np
import pytest

from lmsstream.kernel.gaps import filled_rows, mark_gaps


@pytest.mark.parametrize("width", [1, 3, 9, 63, 64, 65, 130])
@pytest.mark.parametrize("length", [5, 4099])
def test_gaps_are_found_and_filled_as_numpy_has_them(width, length):
    rng = np.random.default_rng(width)
    values = np.where(rng.random((length, width)) < 0.1, np.nan, rng.normal(size=(length, width)))
    values[-1, -1] = values[0, 0] = np.nan
    marks = np.zeros((length, width // 64 + 1), np.int64)
    assert not mark_gaps(values, marks)
    bits = (marks[:, :, None] >> np.arange(64) & 1).reshape(length, -1)
    assert (bits[:, :width] == np.isnan(values)).all() and not bits[:, width:].any()
    rows = np.flatnonzero(rng.random(length) < 0.8)
    filled, low, high = filled_rows(values, rows)
    np.testing.assert_array_equal(filled, np.nan_to_num(values[rows]))
    np.testing.assert_array_equal(low, np.nan_to_num(values[rows], nan=np.inf).min(axis=0))
    np.testing.assert_array_equal(high, np.nan_to_num(values[rows], nan=-np.inf).max(axis=0))
    for place in ((1, 0), (-1, -1)):
        values[place] = -np.inf
        assert mark_gaps(values, marks)
        values[place] = 0
