"""Wide sketches, whose leaves are added to a standing Gram matrix."""

import numpy as np
import pandas as pd
import pytest
from hard_cases import MISLEADING, misleading
from support import assert_stands_for, close

from lmsstream import DataError, compress, fit, verify
from lmsstream.coreset import compressor
from lmsstream.kernel.cholesky import GramSum

ROWS, WIDTH = 11_000, 130
RNG = np.random.default_rng(0)
PLAIN = RNG.normal(size=(ROWS, WIDTH))


@pytest.fixture(autouse=True)
def sums_begun(monkeypatch):
    monkeypatch.setattr(compressor, "_SUMMED_LEAF_BYTES", 0)  # leaves of 2,080 rows
    begun, begin = [], GramSum.of
    monkeypatch.setattr(GramSum, "of", lambda *given: begun.append(1) or begin(*given))
    return begun


def changed(rows, column, values):
    table = PLAIN.copy()
    table[rows, column] = values
    return table


LATER = slice(5000, None)
TABLES = {
    "plain": (PLAIN, 1),
    "a dependent column": (changed(..., 0, PLAIN[:, 1:9].sum(axis=1)), 1),
    "a sorted timestamp": (changed(..., 0, 1.7e9 + np.arange(ROWS)), 1),
    "a flag that is set late": (changed(..., 0, np.arange(ROWS) > 9000), 1),
    "a dependence that ends": (changed(slice(5000), 0, PLAIN[:5000, 1]), None),
    "two columns that leap together": (changed(LATER, slice(2), 1e9 + PLAIN[LATER, :2]), None),
    "a later scale": (np.r_[PLAIN[:5000] * 1e-9, PLAIN[5000:] @ np.triu(PLAIN[:WIDTH])], None),
    **{name: (misleading(name, ROWS, WIDTH), None) for name in MISLEADING},
}


@pytest.mark.parametrize("name", TABLES)
def test_the_sum_is_exact_or_is_begun_again(name, sums_begun):
    table, count = TABLES[name]
    coreset = compress(pd.DataFrame(table))
    assert count in (None, len(sums_begun))
    assert_stands_for(coreset, table)
    assert verify(coreset, pd.DataFrame(table))


def test_gaps_weights_and_a_filter():
    table = changed([3, 4500, 10_999], 7, np.nan)
    weights = 10 ** np.linspace(-3, 3, ROWS)
    frame = pd.DataFrame(table).add_prefix("x").assign(w=weights)
    coreset = compress(frame, weights="w", where="x0 > -2")
    used = np.isfinite(table[:, 7]) & (table[:, 0] > -2)
    assert_stands_for(coreset, table, weights, used)
    as_one_leaf = compress(frame.assign(g=0), weights="w", where="x0 > -2", by="g")
    close(fit(coreset, "x0").aic, fit(as_one_leaf, "x0", pooled=True).aic, 1e-10)


def test_a_fault_and_a_gap_mark_in_a_later_leaf():
    with pytest.raises(DataError, match="row 9000, column '5'.*infinite"):
        compress(pd.DataFrame(changed(9000, 5, np.inf)))
    with pytest.raises(DataError, match="holds -9999 in 1 row"):
        compress(pd.DataFrame(changed(9000, 5, -9999)))
