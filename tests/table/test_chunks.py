import numpy as np
import pyarrow as pa
import pytest

from lmsstream.table.chunks import as_numpy


@pytest.mark.parametrize("start", [0, 1, 7, 8, 13, 64])
def test_a_slice_of_an_arrow_column_keeps_its_own_gaps(start):
    column = pa.array([None if k % 3 == 0 else float(k) for k in range(90)])[start : start + 19]
    np.testing.assert_array_equal(as_numpy(column), column.to_numpy(zero_copy_only=False))
