from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from support import sample

import lmsstream

FRAME = sample()


@pytest.mark.parametrize(
    ("stored", "asked", "shown"),
    [
        ({"folds": 3}, {"model": "lasso"}, "mean squared error over folds"),
        ({}, {"model": "ridge"}, "GCV score"),
        ({}, {"model": "ridge", "alpha": 1}, "coefficient"),
        ({}, {"target": ["a", "y"]}, "with its 95% interval"),
        ({}, {"model": "pca"}, "explained variance"),
        ({"by": "k"}, {}, "OLS of y"),
    ],
)
def test_each_model_has_its_plot_and_table(stored, asked, shown):
    model = lmsstream.fit(
        lmsstream.compress(FRAME.assign(k=np.arange(3000) % 3), **stored),
        **{"target": "y", **asked},
    )
    model.plot("p.svg")
    assert shown in Path("p.svg").read_text() and " rows\n" in model.summary()


@pytest.mark.parametrize(("unit", "scale"), [(1, "linear"), (1e4, "symlog")])
def test_unlike_units_make_the_axis_logarithmic_and_a_slope_near_zero_does_not(unit, scale):
    a, b, noise = np.random.default_rng(0).normal(size=(3, 500))
    X = np.column_stack([np.ones(500), a, b])
    y = a + 1e-6 * b + noise - X @ np.linalg.lstsq(X, noise, rcond=None)[0]
    figure = lmsstream.fit(pd.DataFrame({"a": a, "b": b * unit, "y": y}), "y").plot()
    assert figure.axes[0].get_xscale() == scale


def test_a_column_that_the_effects_explain_is_named_and_has_no_point():
    unit = np.arange(3000) % 50
    frame = FRAME.assign(unit=unit, fixed=np.sqrt(unit))
    (axes,) = lmsstream.fit(frame, formula="y ~ a + fixed | unit").plot().axes
    assert [label.get_text() for label in axes.get_yticklabels()] == ["a", "fixed (not fitted)"]
    assert np.isnan(np.array(axes.lines[0].get_xdata(), float)).tolist() == [False, True]
