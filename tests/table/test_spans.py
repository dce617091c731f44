import datetime

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from lmsstream import UsageError
from lmsstream.table.options import Options
from lmsstream.table.spans import Span


def stated(**given):
    return Options.of(given).spec.forgetting.stated()


@pytest.mark.parametrize(
    ("spelt", "meant"),
    [
        *((own, "90m") for own in ("90m", "90min", "1.5h", "1h30m", "1H 30min", "5400 seconds")),
        *((own, "7d") for own in ("1w", "7D", "168h", "7 days", np.timedelta64(7, "D"))),
        *(
            (own, "250ms")
            for own in ("0.25s", pd.Timedelta("250ms"), np.timedelta64(25 * 10**7, "ns"))
        ),
        (datetime.timedelta(hours=36), "36h"),
        *((own, "1000000") for own in (10**6, 1e6, "1e6", "1_000_000", np.int32(10**6))),
    ],
)
def test_equal_spans_are_one_however_they_are_written(spelt, meant):
    assert str(Span.of("window", spelt)) == meant


@pytest.mark.parametrize(
    "spelt", ["", "h", "1M", "1y", "1mo", "-5", "1,000", "1h30", 0, "0s", np.nan, np.inf, True, [5]]
)
def test_what_is_no_span_is_refused_with_examples(spelt):
    with pytest.raises(UsageError, match="such as 90s"):
        Span.of("window", spelt)


@pytest.mark.parametrize(
    ("window", "step"),
    [("1d", "1h"), ("7d", "6h"), ("30d", "1d"), ("1h", "2m"), ("90s", "2s"), (7, "0.2")],
)
def test_the_default_step_is_round(window, step):
    assert stated(time="t", window=window)["step"] == step


@given(st.integers(1, 10**12))
def test_and_leaves_a_window_of_rows_nearly_whole(window):
    found = Options.of({"window": window}).spec.forgetting
    assert found.step.is_integer() and found.n_steps * found.step <= window
    assert found.step == 1 or (found.n_steps - 1) * found.step > 0.91 * window


@pytest.mark.parametrize(
    ("given", "cause"),
    [
        ({"step": 10}, "`step` needs `window`"),
        ({"time": "t"}, "`time` needs"),
        ({"window": "6h"}, "name the column of times"),
        ({"window": 2.5}, "no count of rows"),
        ({"window": 100, "step": 30}, "not a whole number of times"),
        ({"window": 100, "step": 200}, "from 1 to 10,000 times"),
        ({"window": 10**6, "step": 1}, "from 1 to 10,000 times"),
        ({"time": "t", "window": "1h", "step": 60}, "every span a unit"),
        ({"window": 10**6, "half_life": 10}, "fade long before"),
        ({"time": np.arange(3), "window": 5}, "takes text"),
    ],
)
def test_options_that_do_not_go_together_are_refused(given, cause):
    with pytest.raises(UsageError, match=cause):
        Options.of(given)
