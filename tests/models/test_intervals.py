import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from support import close, panel, run

from lmsstream import DataError, NotExactError, StreamingCoreset, UsageError, fit, load_model

FRAME, NEW = panel(400), panel(60, 3)
FORMULA = "y ~ k + a + b"
CLUSTERED = {"cov_type": "cluster", "cov_kwds": {"groups": FRAME.g}}


def expected(truth, rows=NEW, **options):
    frame = truth.get_prediction(rows, **options).summary_frame(alpha=0.1)
    return frame[["mean", "obs_ci_lower", "obs_ci_upper"]]


@pytest.mark.parametrize(
    ("asked", "formula", "told"),
    [
        ({}, FORMULA, {}),
        ({"robust": True}, FORMULA, {"cov_type": "HC1"}),
        ({"by": "g", "pooled": True, "cluster": True}, FORMULA, CLUSTERED),
        ({"by": "g", "fixed_effects": True}, f"{FORMULA} + C(g)", {}),
        ({"weights": "w"}, FORMULA, {}),
        ({"weights": "w", "by": "g", "fixed_effects": True}, f"{FORMULA} + C(g)", {}),
    ],
    ids=str,
)
@pytest.mark.parametrize("offset", [0, 1e9])
def test_a_saved_model_gives_statsmodels_intervals(asked, formula, told, offset):
    fit(FRAME.assign(a=FRAME.a + offset), formula=FORMULA, **asked).save("m.json")
    old, new = (own.w if "weights" in asked else np.ones(len(own)) for own in (FRAME, NEW))
    truth = smf.wls(formula, FRAME, weights=old).fit(use_t=True, **told)
    found = load_model("m.json").predict(NEW.assign(a=NEW.a + offset), interval=0.9)
    close(found, expected(truth, weights=new))


def test_no_intercept_and_squares():
    close(
        fit(FRAME, formula="y ~ a + b - 1").predict(NEW, interval=0.9),
        expected(smf.ols("y ~ a + b - 1", FRAME).fit()),
    )
    old, new = (own.assign(d=own.g % 2, b=own.b + 5) for own in (FRAME, NEW))
    truth = smf.ols("y ~ b * d + I(b**2)", old).fit()
    close(fit(old, "y", ["b", "d"], poly=2).predict(new, interval=0.9), expected(truth, new))


def test_the_command_writes_each_targets_interval_for_each_group():
    fit(FRAME, formula="y + c ~ a", by="g").save("m.json")
    NEW.to_csv("new.csv", index=False)
    for _ in range(2):  # it replaces its own output
        run("predict", "m.json", "new.csv", "--interval", 0.9, "--out", "p.csv")
    found = pd.read_csv("p.csv")
    for (group, own), name in zip(NEW.groupby("g"), "yc" * 6, strict=False):
        truth = smf.ols(f"{name} ~ a", FRAME[FRAME.g == group]).fit()
        columns = [f"{kind}_{name}" for kind in ("predicted", "lower", "upper")]
        close(found.loc[own.index, columns], expected(truth, own))


def test_a_row_has_no_interval_where_nothing_determines_one():
    old, new = (own.assign(s=own.a + 0.1 * own.b + 7, zero=0.0) for own in (FRAME, NEW))
    model = fit(old, formula="y ~ a + b + s + zero", weights="w")
    truth = expected(smf.wls("y ~ a + b", FRAME, weights=FRAME.w).fit(), weights=NEW.w)
    new.loc[0, "s"] += 0.01
    new.loc[1, "zero"], new.loc[2, "w"], new.loc[3, "w"] = 1, 0, np.nan
    found = model.predict(new, interval=0.9)
    close(found[4:], truth[4:])
    assert np.isnan(found[:4, 1:]).all() and np.isfinite(found[:, 0]).all()


@pytest.mark.parametrize(
    ("asked", "level", "error", "cause"),
    [
        ({}, 95, UsageError, "between 0 and 1"),
        ({}, True, UsageError, "between 0 and 1"),
        ({"model": "lasso"}, 0.9, NotExactError, "penalty"),
        ({"model": "pca"}, 0.9, NotExactError, "only `model` ols"),
        ({"by": "g", "fixed_effects": True, "cluster": True}, 0.9, NotExactError, "intercept"),
        ({"weights": "w"}, 0.9, DataError, "its own weight"),
    ],
    ids=str,
)
def test_refusals(asked, level, error, cause):
    with pytest.raises(error, match=cause):
        fit(FRAME, formula=FORMULA, **asked).predict(NEW.drop(columns="w"), interval=level)


def test_weights_that_no_column_holds_give_no_interval():
    coreset = StreamingCoreset().update(FRAME[["a", "y"]], sample_weight=FRAME.w).result()
    with pytest.raises(NotExactError, match="passed as arguments"):
        fit(coreset, "y").predict(NEW, interval=0.9)
