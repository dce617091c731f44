"""Categories and width."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from support import assert_holds_frame, close, sample

from lmsstream import DataError, compress, fit, load, merge, verify

pytestmark = pytest.mark.usefixtures("small_leaves")
FRAME = sample()
KINDS = FRAME.assign(kind=[*["pear", "fig"] * 1495, *["apple"] * 10])


@pytest.mark.parametrize("method", ["rows", "sketch"])
def test_a_level_that_first_appears_in_the_last_chunk(method):
    KINDS.to_csv("t.csv", index=False)
    coreset = compress("t.csv", categorical="kind", workers=2, method=method)
    assert_holds_frame(coreset, pd.get_dummies(KINDS, prefix_sep="="))
    model, truth = fit(coreset, "y", ["kind", "a"]), smf.ols("y ~ kind + a", KINDS).fit()
    assert list(model.coefficients) == ["kind=fig", "kind=pear", "a"]
    close(model.coefficients, truth.params[1:])
    close(model.predict("t.csv"), truth.fittedvalues, atol=1e-10)
    with pytest.raises(
        DataError, match="row 1, column 'kind': the model has not seen the level 'plum'"
    ):
        model.predict({"a": [1, 2], "kind": ["fig", "plum"]})


def test_an_identifier_is_no_category():
    with pytest.raises(DataError, match="`method='sketch'|identifier"):
        compress(FRAME.assign(id=np.arange(3000)), categorical="id")


def test_categories_keep_real_rows_up_to_the_limit():
    assert (
        compress(FRAME.assign(k=np.arange(3000) % 80), categorical="k", method="rows").method
        == "rows"
    )
    with pytest.raises(DataError, match="`method='sketch'"):
        compress(FRAME.assign(k=np.arange(3000) // 20), categorical="k", method="rows")


def test_auto_sketches_past_64_columns_and_says_so(caplog):
    table = np.random.default_rng(0).normal(size=(2000, 65)) + 3
    assert compress(table[:, :64]).method == "rows" and "sketch" not in caplog.text
    sketch = merge([compress(table[:900]), compress(table[900:])])
    sketch.save("c.npz")
    assert "sketch" in caplog.text and len(sketch) == 66 and set(sketch.index) == {-1}
    assert load("c.npz") == sketch and verify(sketch, table)
    close(
        fit(sketch, "x64").coefficients,
        np.linalg.lstsq(np.c_[table[:, :64], np.ones(2000)], table[:, 64])[0][:64],
    )
