"""Row groups are skipped only where the filter keeps no row of them."""

from decimal import Decimal

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from lmsstream import compress
from lmsstream.pipeline.inputs import Inputs
from lmsstream.sources.opening import open_sources
from lmsstream.table.blocks import to_block
from lmsstream.table.options import Options
from lmsstream.table.wanted import Wanted

K = np.arange(200)
TIMES = pd.date_range("2019-12-25", periods=200, freq="7h")
TABLE = pa.table(
    {
        "y": np.sin(K),
        "k": K,
        "step": (K // 40).astype("u1"),
        "x": pa.array(np.where(K % 7 == 0, np.nan, K / 10), mask=(K % 11 == 0) | (K // 20 == 3)),
        "single": (K // 20 / 10).astype("f4"),
        "long": 2**60 + K,
        "price": [Decimal(int(k)) / 10 for k in K],
        "flag": K > 120,
        "word": pa.array(np.array(["b", "a", "07", "c", "7.0"])[K // 40], mask=K % 13 == 0),
        "t": TIMES,
        "seconds": TIMES.as_unit("s"),
        "utc": TIMES.tz_localize("UTC"),
        "local": TIMES.tz_localize("UTC").tz_convert("Pacific/Auckland"),
        "day": TIMES.date,
    }
)
NUMBERS = ["k", "step", "x", "single", "price", "flag", "month(t)", "year(day)", "later", "k / 2"]
DATES = ["'2020'", "'2020-01'", "'2020-01-15'", "'2020-01-05 20:00+05:00'", "'09:30'"]
SIGNS = st.sampled_from(["<", "<=", ">", ">=", "==", "!="])
CONSTANTS = st.sampled_from([0, 0.3, 1, 2, 3.9, 12, 19, 20, 100, 2020])
ATOMS = st.one_of(
    st.builds("{} {} {}".format, st.sampled_from(NUMBERS), SIGNS, CONSTANTS),
    st.builds("{} {} {} <= 150".format, CONSTANTS, SIGNS, st.sampled_from(NUMBERS)),
    st.builds(
        "{} {} {}".format,
        st.sampled_from(NUMBERS),
        st.sampled_from(["in", "not in"]),
        st.lists(CONSTANTS, min_size=1, max_size=3),
    ),
    st.builds(
        "{} {} {}".format,
        st.sampled_from(["t", "seconds", "utc", "local", "day", "date(t)"]),
        SIGNS,
        st.sampled_from(DATES),
    ),
    st.builds("long {} {}".format, SIGNS, st.sampled_from([2**60 + 19, 2**60 + 20])),
    st.sampled_from(["word == 'a'", "word != 'b'", "word == 7", "word in ['c', '07']", "isna(x)"]),
    st.sampled_from(["flag", "k > x", "isna(word)"]),
)
FILTERS = st.recursive(
    ATOMS,
    lambda own: (
        st.builds("not ({})".format, own)
        | st.builds("({}) {} ({})".format, own, st.sampled_from(["and", "or"]), own)
    ),
    max_leaves=4,
)


@pytest.fixture(autouse=True)
def file():
    pq.write_table(TABLE, "t.parquet", row_group_size=20)


def options_for(where, **more):
    return Options.of({"where": where, "columns": "y", "derive": "later=year(t)", **more})


def groups_read(where, **more):
    options = options_for(where, **more)
    (source,) = open_sources(
        "t.parquet", Options(options.spec, wanted=Wanted.by_options(options.spec))
    )
    return np.array(
        [
            not own.is_ruled_out
            for own in source.partitions(options.spec, 1)
            for _ in range(own.n_rows // 20)
        ]
    )


@settings(max_examples=400)
@given(FILTERS, st.sampled_from([None, "k=19", "0"]))
def test_no_group_with_a_row_that_passes_is_skipped(where, gap):
    inputs = Inputs.open(TABLE, options_for(where, na_values=gap))
    (chunk,) = next(inputs.partitions(200)).read()
    kept = to_block(chunk, inputs.spec).kept
    needed = np.ones(10, bool) if kept is None else kept.reshape(10, 20).any(axis=1)
    assert groups_read(where, na_values=gap)[needed].all()


@pytest.mark.parametrize(
    ("where", "count"),
    [
        ("40 <= k < 100", 3),
        ("not (k < 180 or y > 5)", 1),
        ("step in [0, 4] and y < 0", 4),
        ("step != 1", 8),
        ("x > 19", 2),  # and the group without a value, which has no ends
        ("single == 0.3", 1),
        (f"long > {2**60 + 179}", 1),
        ("price < 2", 1),
        ("word == 'a'", 6),  # and the groups whose words are digits
        ("t < '2020'", 2),
        ("seconds < '2020'", 2),
        ("utc >= '2020-02-20 00:00+02:00'", 1),
        ("day == '2020-01-15'", 1),
        ("later == 2019", 2),
        ("local < '2020'", 10),
    ],
)
def test_groups_are_skipped(where, count):
    assert groups_read(where).sum() == count
    options = {"where": where, "columns": "y", "derive": "later=year(t)"}
    found, whole = compress("t.parquet", **options), compress(TABLE, **options)
    assert (found.n_rows, found.n_filtered) == (whole.n_rows, whole.n_filtered)
    np.testing.assert_array_equal(found.rows[:, 0], np.sin(found.index))
