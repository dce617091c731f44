"""A leaf's memory is used again, but never while its rows can still be wanted."""

import numpy as np
import pytest
from support import assert_stands_for

from lmsstream import DataError, StreamingCoreset
from lmsstream.coreset import compressor
from lmsstream.table.buffer import Spares


def test_memory_is_lent_again_only_when_no_view_of_it_is_left():
    spares = Spares()
    view = spares.lend(10, 3)[2:, 1].view(np.int64)
    address = view.ctypes.data - 56
    assert (other := spares.lend(10, 3)).ctypes.data != address
    del view
    assert spares.lend(10, 3).ctypes.data == address != other.ctypes.data


@pytest.fixture
def table(monkeypatch):
    monkeypatch.setattr(compressor, "LEAF_ROWS", 5000)
    return np.random.default_rng(0).normal(size=(60_000, 3))


def test_a_stream_holds_one_leaf_however_long_it_runs(table, monkeypatch):
    addresses, lend = set(), Spares.lend

    def noted(*arguments):
        addresses.add((lent := lend(*arguments)).ctypes.data)
        return lent

    monkeypatch.setattr(Spares, "lend", noted)
    stream = StreamingCoreset()
    for chunk in np.split(table, 20):
        stream.update(chunk)
    assert len(addresses) == 1
    assert_stands_for(stream.result(), table)


@pytest.mark.parametrize("length", [2500, 5000, 25_000])
@pytest.mark.parametrize("convert", [np.asarray, np.asfortranarray])
def test_a_long_chunk_that_is_refused_at_its_end_changes_nothing(table, length, convert):
    stream = StreamingCoreset().update(table[:17_000])
    spoilt = -table[:length]
    spoilt[-1, 2] = np.inf
    with pytest.raises(DataError, match=f"Row {length - 1} of the chunk"):
        stream.update(convert(spoilt))
    assert stream.update(table[17_000:]).result() == StreamingCoreset().update(table).result()


def test_long_chunks_with_gaps_and_marks_leave_the_callers_rows_alone(table):
    table[[5, 9000, 30_001], 1] = np.nan, -999, np.nan
    before = table.copy()
    stream = StreamingCoreset(na_values=-999)
    for chunk in np.split(table, 20):
        stream.update(chunk)
    np.testing.assert_array_equal(table, before)
    assert_stands_for(stream.result(), table, used=table[:, 1] > -999)
