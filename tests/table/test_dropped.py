import numpy as np
import pytest
import statsmodels.formula.api as smf
from sklearn.linear_model import Ridge
from support import assert_holds_frame, close, sample

from lmsstream import NotExactError, compress, fit, fit_estimator, load

pytestmark = pytest.mark.usefixtures("small_leaves")
FRAME = sample()


def test_rows_are_not_quietly_lost_to_a_column_that_the_model_does_not_use():
    frame = FRAME.assign(c=FRAME.c.mask(FRAME.a > 1))
    compress(frame).save("c.npz")
    coreset = load("c.npz")
    assert_holds_frame(coreset, frame)
    for attempt in (
        fit,
        lambda *a, **k: a[0].xy(*a[1:], **k),
        lambda *a, **k: fit_estimator(Ridge(), *a, **k),
    ):
        with pytest.raises(
            NotExactError, match=f"{(FRAME.a > 1).sum()} rows .*'c'.*`complete_cases"
        ):
            attempt(coreset, "y", ["a"])
        attempt(coreset, "y", ["a"], complete_cases=True)
    close(fit(coreset, "y", ["c"]).coefficients, smf.ols("y ~ c", frame).fit().params[1:])


def test_gaps_that_coincide_with_the_models_own_lose_nothing():
    frame = FRAME.assign(b=FRAME.b.mask(FRAME.a > 1), c=FRAME.c.mask(FRAME.a > 2))
    assert fit(compress(frame), "y", ["b"]).n_rows == frame.b.count()


def test_past_a_thousand_patterns_a_loss_is_assumed():
    rng = np.random.default_rng(0)
    table = np.where(rng.random((6000, 14)) < 0.25, np.nan, rng.normal(size=(6000, 14)))
    coreset = compress(table)
    assert coreset.node.dropped.patterns is None and fit(coreset, "x0").n_rows == coreset.n_rows
    with pytest.raises(NotExactError, match="may have been"):
        fit(coreset, "x0", ["x1"])
