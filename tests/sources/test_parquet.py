import numpy as np
import pandas as pd
import pytest
from support import assert_holds_frame, sample

from lmsstream import compress

pytestmark = pytest.mark.usefixtures("small_leaves")
FRAME = sample()


def test_parquet_columns_of_every_kind():
    frame = FRAME.assign(
        price=[f"${value:,.2f}" for value in FRAME.b * 1000],
        word="so",
        nothing=np.nan,
        day=pd.Timestamp("2020"),
    )
    frame.to_parquet("t.parquet", row_group_size=500)
    coreset = compress("t.parquet")
    assert_holds_frame(
        coreset, FRAME.assign(price=[float(f"{value:.2f}") for value in FRAME.b * 1000])
    )
    assert coreset.node.spec.left_out == {
        "word": "text",
        "nothing": "empty",
        "day": "date",
    }
