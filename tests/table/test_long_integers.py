"""Identifiers past 2⁵³ keep their digits, or the run says that they have not."""

import h5py
import numpy as np
import pytest
import statsmodels.formula.api as smf
import xarray as xr
from support import close, panel

from lmsstream import DataError, UsageError, compress, fit

FRAME = panel(300)[["a", "y", "g"]].assign(g=lambda own: 2**60 + own.g)
IS_GAP = np.arange(300) % 50 == 7
IDS = np.where(IS_GAP, -1, FRAME.g)


def with_a_fill_value():
    with h5py.File("t.h5", "w") as file:
        file["a"], file["y"] = FRAME.a, FRAME.y
        file.create_dataset("g", data=IDS.astype(">i8"), fillvalue=-1)
    return "t.h5"


def as_netcdf():
    columns = {"a": FRAME.a, "y": FRAME.y, "g": IDS}
    grid = xr.Dataset({name: ("row", np.asarray(own)) for name, own in columns.items()})
    grid.g.attrs["missing_value"] = -1
    grid.to_netcdf("t.nc")
    return "t.nc"


def masked():
    return {"a": FRAME.a, "y": FRAME.y, "g": np.ma.masked_array(IDS, IS_GAP)}


@pytest.mark.parametrize("source", [with_a_fill_value, as_netcdf, masked])
def test_a_mark_for_gaps_does_not_round_them(source):
    source, own = source(), FRAME[~IS_GAP]
    truth = smf.ols("y ~ a + g", own.assign(g=own.g.astype(str))).fit()
    close(fit(source, formula="y ~ a | g").coefficients["a"], truth.params["a"])
    assert compress(source, by="g").groups == tuple(map(str, sorted(set(own.g))))
    assert fit(source, formula="y ~ a", where=f"g == {2**60 + 1}").n_rows == sum(own.g == 2**60 + 1)
    assert compress(source).n_dropped == IS_GAP.sum()


def test_a_computed_one_is_neither_matched_nor_a_level():
    with pytest.raises(UsageError, match="lost its last digits"):
        compress(FRAME, derive="k=g", where=f"k == {2**60 + 1}")
    for role in ("by", "absorb"):
        with pytest.raises(DataError, match="lost its last digits"):
            compress(FRAME, derive="k=where(a > -99, g, 0)", **{role: "k"})
