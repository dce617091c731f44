import pickle

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import assert_holds_frame, assert_stands_for, golden_folds, sample

import lmsstream
from lmsstream import DataError, StreamingCoreset, UsageError

pytestmark = pytest.mark.usefixtures("small_leaves")
FRAME = sample()
TABLE = FRAME.to_numpy()


@given(st.lists(st.integers(0, len(TABLE)), max_size=12))
def test_chunking_leaves_no_trace(cuts):
    stream = StreamingCoreset()
    for chunk in np.split(TABLE, sorted(cuts)):
        stream.update(chunk)
    assert stream.result() == StreamingCoreset().update(TABLE).result()


@pytest.mark.parametrize("step", [1, 10])
def test_the_last_few_rows_count(step):
    stream = StreamingCoreset()
    for start in range(0, 101, step):
        stream.update(TABLE[:101][start : start + step])
    assert_stands_for(stream.result(), TABLE[:101])


def test_a_buffer_may_be_reused_and_a_result_asked_for_at_any_time():
    stream, buffer = StreamingCoreset(), np.empty((100, 4))
    for start in range(0, len(TABLE), 100):
        buffer[:] = TABLE[start : start + 100]
        assert stream.update(buffer).result().n_rows == start + 100
    buffer[:] = 0
    assert stream.result() == StreamingCoreset().update(TABLE).result()


def spoilt(value):
    chunk = TABLE[:2000].copy()
    chunk[1500, 2] = value
    return chunk


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (
            {"chunk": spoilt(np.inf)},
            r"Row 1500 of the chunk \(row 1600 of the stream\), column 'x2'.*infinite",
        ),
        ({"chunk": spoilt(np.nan)}, "column 'x2': the value is missing"),
        ({"chunk": TABLE[:5, :3]}, "has 3 columns"),
        ({"chunk": [[1, 2, 3, 4], [1, 2]]}, "ragged"),
        ({"chunk": TABLE[0]}, "2-D"),
        ({"chunk": TABLE[:2] * 1j}, "complex"),
        ({"chunk": TABLE[:2], "sample_weight": [1, -1]}, "Row 1 .*negative"),
        ({"chunk": TABLE[:2], "sample_weight": [1]}, "one value for each"),
    ],
)
def test_a_rejected_chunk_changes_nothing(arguments, cause):
    stream = StreamingCoreset(missing="error").update(TABLE[:100])
    with pytest.raises(DataError, match=cause):
        stream.update(**arguments)
    assert stream.update(TABLE[100:]).result() == StreamingCoreset().update(TABLE).result()


@pytest.mark.parametrize(
    "convert", [lambda frame: frame, pl.from_pandas, pa.RecordBatch.from_pandas]
)
def test_frames_are_matched_by_name(convert):
    stream = StreamingCoreset().update(convert(FRAME[:1000]))
    stream.update(convert(FRAME[1000:][["y", "c", "a", "b"]]))
    assert_holds_frame(stream.result(), FRAME)
    with pytest.raises(DataError, match="missing.*'y'"):
        stream.update(convert(FRAME[["a", "b", "c"]]))


def test_a_pickled_stream_goes_on():
    first = StreamingCoreset(folds=3).update(FRAME[:1000])
    second = pickle.loads(pickle.dumps(first))
    assert second.update(FRAME[1000:]).result() == first.update(FRAME[1000:]).result()


def test_y_is_the_last_column_and_weights_may_start_late():
    weights = np.r_[np.ones(50), np.arange(len(TABLE) - 50) % 3]
    stream = StreamingCoreset(columns=["a", "b", "c"]).update(TABLE[:50, :3], TABLE[:50, 3])
    coreset = stream.update(TABLE[50:, :3], TABLE[50:, 3], sample_weight=weights[50:]).result()
    assert coreset.columns == ("a", "b", "c", "y")
    assert_stands_for(coreset, TABLE, weights)


def test_folds_follow_the_golden_rule_or_the_caller():
    coreset = StreamingCoreset(folds=4).update(TABLE).result()
    np.testing.assert_array_equal(coreset.fold, golden_folds(len(TABLE), 4)[coreset.index])
    named = (
        StreamingCoreset()
        .update(TABLE[:900], fold=1)
        .update(TABLE[900:], fold=np.zeros(2100, int))
        .result()
    )
    np.testing.assert_array_equal(named.fold, named.index < 900)
    assert named.weights[named.fold == 1].sum() == pytest.approx(900)


def test_nullable_and_text_columns():
    frame = FRAME.assign(
        k=pd.array([None, *range(len(FRAME) - 1)], "Int64"),
        note="fine",
        day=pd.Timestamp("2020-01-01"),
    )
    coreset = StreamingCoreset().update(frame).result()
    assert_holds_frame(coreset, frame.drop(columns=["note", "day"]).astype(float))
    assert coreset.node.spec.left_out == {"note": "text", "day": "date"}


def test_no_rows_and_wrong_options():
    with pytest.raises(DataError, match="no rows"):
        StreamingCoreset().update(TABLE[:0]).result()
    with pytest.raises(UsageError, match="Did you mean 'folds'"):
        StreamingCoreset(fold=3)


def test_a_coreset_is_immutable():
    coreset = lmsstream.compress(TABLE)
    with pytest.raises(ValueError, match="read-only"):
        coreset.rows[0, 0] = 1
    with pytest.raises(AttributeError):
        coreset.n_rows = 1
