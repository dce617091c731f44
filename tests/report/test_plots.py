from pathlib import Path

import numpy as np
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
