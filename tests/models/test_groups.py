import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from sklearn.linear_model import LassoCV
from sklearn.model_selection import PredefinedSplit
from support import (
    HOUSES,
    assert_same_table,
    assert_stands_for,
    close,
    golden_folds,
    sample,
    shared,
)

from lmsstream import DataError, compress, fit, load, verify

FRAME = sample().assign(
    g=np.random.default_rng(2).choice(["north", "south", "007", "east", "west", "7"], 3000)
)
FRAME["y"] += FRAME.g.str.len()
NUMBERS = ["a", "b", "c", "y"]


@pytest.fixture(params=["houses", "skewed"])
def data(request):
    """The table, and an offset that the coreset's copy of it is given."""
    if request.param == "skewed":
        return FRAME.assign(**{name: FRAME[name] + 1e6 - 1e6 for name in NUMBERS}), 1e6
    names = {"sqft_living": "a", "bedrooms": "b", "yr_built": "c", "price": "y", "zipcode": "g"}
    return pd.read_csv(shared(HOUSES))[list(names)].rename(columns=names), 0


def grouped(frame, offset, **options):
    return compress(
        frame.assign(**{name: frame[name] + offset for name in NUMBERS}), by="g", **options
    )


def test_a_model_for_each_group(data, small_leaves):
    frame, offset = data
    model = fit(grouped(frame, offset, folds=2), "y")
    predicted = (
        model.predict(frame.assign(**{name: frame[name] + offset for name in "abc"})) - offset
    )
    for group, own in frame.groupby("g"):
        truth = sm.OLS(own.y, sm.add_constant(own[["a", "b", "c"]])).fit()
        close(model.groups[str(group)].coefficients, truth.params[1:])
        close(model.groups[str(group)].std_errors, truth.bse[1:])
        close(predicted[own.index], truth.fittedvalues, atol=1e-8)


@pytest.mark.parametrize("errors", ["classical", "cluster", "robust"])
@pytest.mark.parametrize("joint", ["pooled", "fixed_effects"])
def test_joint_models(data, joint, errors):
    frame, offset = data
    model = fit(
        grouped(frame, offset, degree=4 if errors == "robust" else 2),
        "y",
        **{joint: True},
        cluster=errors == "cluster",
        robust=errors == "robust",
    )
    intercepts = pd.get_dummies(frame.g if joint == "fixed_effects" else frame.y * 0, dtype=float)
    kinds = {
        "classical": {},
        "robust": {"cov_type": "HC1"},
        "cluster": {"cov_type": "cluster", "cov_kwds": {"groups": pd.factorize(frame.g)[0]}},
    }
    design = pd.concat([intercepts, frame[["a", "b", "c"]]], axis=1)
    truth = sm.OLS(frame.y, design).fit(use_t=True, **kinds[errors])
    if errors == "cluster" and joint == "fixed_effects":  # statsmodels counts every dummy
        truth._results.cov_params_default *= truth.df_resid / (len(frame) - 4)
    close(model.coefficients, truth.params.iloc[-3:])
    close(model.std_errors, truth.bse.iloc[-3:])
    close(list(model.confidence_intervals.values()), truth.conf_int().iloc[-3:])
    close([model.r2, model.adjusted_r2, model.aic], [truth.rsquared, truth.rsquared_adj, truth.aic])
    close(model.f_statistic, truth.f_test(np.eye(design.shape[1])[-3:]).fvalue)
    close(
        model.predict(frame.assign(**{name: frame[name] + offset for name in "abc"})) - offset,
        truth.fittedvalues,
        atol=1e-8,
    )
    if errors == "robust":
        close(
            model.breusch_pagan["statistic"],
            len(frame) * sm.OLS(truth.resid**2, design).fit().rsquared,
        )
    if not offset and joint == "pooled":
        assert_same_table(model, truth)
    elif not offset:
        close(model.fixed_effects, truth.params.iloc[:-3])


def test_weighted_clusters():
    model = fit(
        compress(FRAME.assign(w=1 + FRAME.b), by="g", weights="w", method="sketch"),
        "y",
        pooled=True,
        cluster=True,
    )
    wls = sm.WLS(FRAME.y, sm.add_constant(FRAME[["a", "b", "c"]]), 1 + FRAME.b)
    assert_same_table(
        model,
        wls.fit(cov_type="cluster", cov_kwds={"groups": pd.factorize(FRAME.g)[0]}, use_t=True),
    )


def test_groups_and_folds_together(small_leaves):
    coreset, own = compress(FRAME, by="g", folds=3), FRAME[FRAME.g == "007"]
    truth = LassoCV(cv=PredefinedSplit(golden_folds(3000, 3)[own.index]), tol=1e-14).fit(
        own[["a", "b", "c"]], own.y
    )
    close(fit(coreset, "y", model="lasso").groups["007"].path["fold_errors"], truth.mse_path_)
    assert verify(coreset, FRAME)


def test_fixed_effects_are_cross_validated_with_each_folds_intercepts():
    model = fit(
        compress(FRAME, by="g", folds=2), "y", model="ridge", alpha=[1e3, 0], fixed_effects=True
    )
    design, folds = pd.get_dummies(FRAME.drop(columns="y"), dtype=float), golden_folds(3000, 2)
    errors = [
        (
            (sm.OLS(FRAME.y[folds != k], design[folds != k]).fit().predict(design) - FRAME.y)[
                folds == k
            ]
            ** 2
        ).mean()
        for k in (0, 1)
    ]
    close(model.path["fold_errors"][1], errors)


def test_a_small_group_is_flagged_and_the_rest_are_fitted():
    frame = FRAME.assign(g=["tiny"] * 2 + ["rest"] * 2998)
    model = fit(compress(frame, by="g"), "y")
    assert "too few rows" in model.groups["tiny"].problem and model.groups["rest"].n_rows == 2998
    assert "g = tiny: not fitted" in model.summary()
    assert np.isnan(model.predict(frame)).tolist() == (frame.g == "tiny").tolist()
    with pytest.raises(DataError, match="has not seen the group 'north'"):
        model.predict(FRAME[FRAME.g == "north"])


def test_a_selection_of_groups_is_a_coreset():
    frame = FRAME.assign(g=2**60 + np.arange(3000) % 12)
    compress(frame, by="g").select([2**60 + 1, 2**60 + 2]).save("window.npz")
    window = load("window.npz")
    assert window.groups == (str(2**60 + 1), str(2**60 + 2))
    assert_stands_for(window, frame[NUMBERS], used=frame.g.isin([2**60 + 1, 2**60 + 2]))
    assert verify(window, frame)


def test_too_many_groups_are_refused():
    with pytest.raises(DataError, match="more than 10,000 levels"):
        compress({"a": np.arange(20_000.0), "id": np.arange(20_000)}, by="id")


def test_each_group_has_its_own_levels():
    frame = FRAME.assign(k=FRAME.g + np.where(FRAME.a > 0, "+", "-"))
    model, own = fit(compress(frame, by="g", categorical="k"), "y"), frame[frame.g == "west"]
    truth = sm.formula.ols("y ~ a + b + c + k", own).fit()
    close(model.groups["west"].std_errors, truth.bse.iloc[[2, 3, 4, 1]])
    close(model.predict(frame)[own.index], truth.fittedvalues)
    model.plot("groups.png")
