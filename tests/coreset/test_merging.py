import dataclasses
import shutil

import numpy as np
import pandas as pd
import pytest
from support import assert_holds_frame, golden_folds, sample

import lmsstream
from lmsstream import DataError, compress, load, merge, verify
from lmsstream.table.chunks import MatrixChunk
from lmsstream.table.prepare import Position, prepare
from lmsstream.table.splitting import folds_of

FRAME = sample()


def test_merge_matches_columns_levels_and_parts_by_name():
    frame = FRAME.assign(kind=["p", "q"] * 500 + ["r", "q"] * 1000)
    frame[:1000].to_csv("1.csv", index=False)
    frame[1000:].iloc[:, ::-1].to_csv("2.csv", index=False, sep=";")
    merged = merge([compress(name, categorical="kind", folds=2) for name in ("1.csv", "2.csv")])
    assert_holds_frame(merged, pd.get_dummies(frame, prefix_sep="="))
    assert verify(merged, ["1.csv", "2.csv"]) and not verify(merged, ["2.csv", "1.csv"])


@pytest.mark.parametrize(
    "other",
    [{"exclude": "a"}, {"folds": 2}, {"degree": 4}, {"method": "sketch"}, {"na_values": "7"}],
)
def test_merge_refuses_a_mismatch(other):
    with pytest.raises(DataError, match="other columns|same options"):
        merge([compress(FRAME), compress(FRAME, **other)])


def test_a_source_is_known_by_its_contents():
    FRAME.to_csv("1.csv")
    shutil.copy("1.csv", "moved.csv")
    both = [compress("1.csv"), compress("moved.csv")]
    with pytest.raises(DataError, match="counted twice"):
        merge(both)
    assert merge(both, allow_repeats=True).n_rows == 6000
    FRAME[50:100].to_csv("2.csv")
    assert merge([both[0], compress("2.csv")]).n_rows == 3050
    stream = lmsstream.StreamingCoreset().update(FRAME)
    with pytest.raises(DataError, match="counted twice"):
        merge([stream.result(), stream.update(FRAME).result()])


def test_counts_and_positions_past_two_to_the_32():
    first = compress(FRAME, folds=3)
    doubled = first
    for _ in range(22):
        doubled = merge([doubled, dataclasses.replace(doubled, runs=())])
    merge([doubled, compress(FRAME * 1e6, folds=3)]).save("c.npz")
    coreset = load("c.npz")
    assert coreset.n_rows == 3000 * (2**22 + 1) > 2**33 and coreset.index.max() > 2**33
    scale = np.where(coreset.index >= 3000 * 2**22, 1e6, 1)[:, None]
    np.testing.assert_array_equal(coreset.rows, FRAME.to_numpy()[coreset.index % 3000] * scale)
    batch = prepare(MatrixChunk(FRAME.to_numpy(), tuple(FRAME)), first.node.spec, Position(2**40))
    for key, rows in batch.split().members():
        assert set(golden_folds(3000, 3, 2**40)[rows]) == {int(key.fold)}
    assert folds_of(2**40 - 1, 2, 2, total=2**41).tolist() == [0, 1]
