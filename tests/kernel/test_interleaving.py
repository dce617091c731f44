import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from lmsstream.kernel.interleaving import copy_columns, copy_matrix

KINDS = ["f8", "f4", "i8", ">f8", "u1", "?", "f2"]


def guarded(length, width, offset):
    """Give rows that start anywhere in a cache line, and the memory around them."""
    memory = np.full(length * width + 32, -7.0)
    return memory[8 + offset :][: length * width].reshape(length, width), memory


@given(st.integers(0, 2**32), st.integers(1, 27), st.integers(2040, 2300), st.integers(0, 27))
def test_any_columns_arrive_unchanged_and_nothing_else_is_written(seed, width, length, plain):
    rng = np.random.default_rng(seed)
    values = rng.uniform(0, 200, (width, 3 * length))
    columns = [
        own[:length] if j < plain else own.astype(rng.choice(KINDS))[:: rng.choice([1, 3, -1])]
        for j, own in enumerate(values)
    ]
    columns = [own[:length] for own in columns]
    rows, memory = guarded(length, width, seed % 8)
    assert copy_columns(columns, rows)
    np.testing.assert_array_equal(rows, np.column_stack([own.astype(float) for own in columns]))
    assert (memory == -7).sum() == 32


@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize("kind", ["f8", "f4"])
@pytest.mark.parametrize("length", [5, 2051])
def test_one_value_that_is_not_finite_is_seen_wherever_it_lies(order, kind, length):
    matrix = np.full((length, 9), np.finfo(kind).max, kind, order)
    for place in (*range(10), matrix.size // 2, *range(-20, 0)):
        rows, memory = guarded(length, 9, place % 8)
        assert copy_matrix(matrix, rows) and (rows == matrix).all()
        spoilt = matrix.copy(order)
        spoilt.flat[place] = (np.nan, np.inf, -np.inf)[place % 3]
        assert not copy_matrix(spoilt, rows) and (memory == -7).sum() == 32


def test_fields_of_packed_records_and_a_repeated_value():
    records = np.zeros(3000, [("a", "u1"), ("b", "f8"), ("c", "i8")])
    records["b"], records["c"] = np.arange(3000) / 3, 2**62 + np.arange(3000)
    columns = [records["b"], records["c"], np.broadcast_to(0.5, 3000)]
    rows = np.empty((3000, 3))
    assert copy_columns(columns, rows)
    np.testing.assert_array_equal(rows, np.column_stack(columns))
