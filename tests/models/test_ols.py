import numpy as np
import oracle
import pandas as pd
import pytest
import statsmodels.api as sm
from scipy import stats
from sklearn.decomposition import PCA
from sklearn.preprocessing import PolynomialFeatures, StandardScaler
from statsmodels.stats.diagnostic import het_breuschpagan
from statsmodels.stats.stattools import jarque_bera
from support import HOUSE_FEATURES, HOUSES, assert_same_table, close, sample, shared

import lmsstream
from lmsstream import NotExactError, UsageError, compress, fit
from lmsstream.report.description import describe

FRAME = sample()
WEIGHTS = np.random.default_rng(1).uniform(0.1, 5, len(FRAME))


@pytest.mark.parametrize("method", ["rows", "sketch"])
@pytest.mark.parametrize("intercept", [True, False])
@pytest.mark.parametrize("weighted", [True, False])
def test_the_table_is_statsmodels(method, intercept, weighted):
    weights = WEIGHTS if weighted else np.ones(len(FRAME))
    model = fit(
        compress(FRAME.assign(w=weights), weights="w", method=method, folds=3),
        "y",
        intercept=intercept,
    )
    features = FRAME[["a", "b", "c"]]
    truth = sm.WLS(FRAME.y, sm.add_constant(features) if intercept else features, weights).fit()
    assert_same_table(model, truth, intercept)
    close(
        [model.condition_number, model.f_p_value],
        [truth.condition_number, truth.f_pvalue],
        atol=1e-300,
    )


def test_any_target_on_any_features_and_several_at_once():
    both = fit(compress(FRAME), ["a", "c"], ["y", "b"])
    for name, model in both.targets.items():
        assert_same_table(model, sm.OLS(FRAME[name], sm.add_constant(FRAME[["y", "b"]])).fit())
    close(both.predict(FRAME)[:, 1], both.targets["c"].predict(FRAME))
    close(fit(compress(FRAME), "y", []).intercept, FRAME.y.mean())


@pytest.mark.parametrize("scales", [[1e-3, 1, 1e9, 1], [1e160] * 4, [1e-160] * 4])
def test_scales_lose_nothing(scales):
    table = FRAME.to_numpy() * scales
    model = fit(compress(table), "x3")
    assert model.rank == 4
    close(
        [model.intercept, *model.coefficients.values()],
        oracle.least_squares(table[:, :3], table[:, 3]),
        1e-11,
    )
    close(model.t_values, list(fit(compress(FRAME), "y").t_values.values()))


@pytest.mark.parametrize("method", ["rows", "sketch"])
def test_a_huge_offset_keeps_its_slope_and_predictions(method, small_leaves):
    k = np.arange(5000.0)
    x, y = 1e14 + k, 3 + 2 * k + np.random.default_rng(0).normal(size=5000)
    coreset = compress({"x": x, "y": y}, method=method)
    model = fit(coreset, "y")
    close([model.intercept, model.coefficients["x"]], oracle.least_squares(x, y), 1e-12)
    close(model.predict({"x": x}), np.polyval(np.polyfit(k, y, 1), k), atol=1e-8)
    if method == "sketch":
        with pytest.raises(NotExactError, match="Made-up rows would lose digits"):
            coreset.xy("y")


def test_dependencies_are_named_and_get_minimum_norm():
    dummies = pd.get_dummies(np.arange(3000) % 3, prefix="d", dtype=float)
    frame = pd.concat(
        [FRAME.assign(big=FRAME.a * 1e9, twice=FRAME.a * 2e9, one=0.1).drop(columns="a"), dummies],
        axis=1,
    )
    model = fit(compress(frame), "y")
    truth = sm.OLS(
        FRAME.y, sm.add_constant(pd.concat([FRAME[["a", "b", "c"]], dummies.iloc[:, 1:]], axis=1))
    ).fit()
    effects = np.array([0, truth.params.d_1, truth.params.d_2])
    close(
        model.coefficients,
        [
            truth.params.b,
            truth.params.c,
            truth.params.a / 5e9,
            2 * truth.params.a / 5e9,
            0,
            *(effects - effects.mean()),
        ],
    )
    close(model.predict(frame), truth.fittedvalues, atol=1e-10)
    close([model.std_errors["b"], model.rank], [truth.bse.b, 6])
    assert [name for name, error in model.std_errors.items() if error is not None] == ["b", "c"]
    assert model.intercept_std_error is None
    found = {
        tuple(dependency["columns"]): dependency["intercept"] for dependency in model.dependencies
    }
    assert found == {("big", "twice"): False, ("one",): True, ("d_0", "d_1", "d_2"): True}


@pytest.mark.parametrize("n", [1, 2, 8])
def test_more_columns_than_rows(n):
    table = np.random.default_rng(0).normal(size=(n, 21))
    model, centred = fit(compress(table), "x20"), table - table.mean(axis=0)
    close(model.coefficients, np.linalg.pinv(centred[:, :20], 1e-10) @ centred[:, 20], atol=1e-12)
    assert model.rank == n and set(model.std_errors.values()) == {None}
    assert "passes through every row" in model.summary()


def test_whole_number_weights_are_repeated_rows():
    counts = np.arange(len(FRAME)) % 4
    weighted, repeated = (
        compress(FRAME.assign(w=counts), weights="w"),
        FRAME.loc[FRAME.index.repeat(counts)],
    )
    close(
        fit(weighted, "y").coefficients,
        oracle.least_squares(repeated[["a", "b", "c"]], repeated.y)[1:],
    )
    model, truth = fit(weighted, model="pca"), PCA().fit(repeated)
    close(model.components, truth.components_)
    close(model.explained_variance, truth.explained_variance_)
    close(describe(weighted)["std"], repeated.std())


def test_standardized_pca_and_its_scores():
    model = fit(compress(FRAME), model="pca", components=2, standardize=True)
    scaled = StandardScaler().fit_transform(FRAME)
    truth = PCA(2).fit(scaled)
    close(model.mean, FRAME.mean())
    close(model.explained_variance_ratio, truth.explained_variance_ratio_)
    close(model.predict(FRAME), truth.transform(scaled), atol=1e-10)


def houses():
    features = [name for name in HOUSE_FEATURES if name != "sqft_basement"]
    return pd.read_csv(shared(HOUSES))[[*features, "price"]].rename(columns={"price": "y"}), 0


@pytest.mark.parametrize("data", [houses, lambda: (FRAME + 1e6 - 1e6, 1e6)])
def test_robust_errors_and_residual_tests(data):
    frame, offset = data()
    coreset = compress(frame + offset, degree=4)
    model, design = fit(coreset, "y", robust=True), sm.add_constant(frame.drop(columns="y"))
    truth = sm.OLS(frame.y, design).fit(cov_type="HC1", use_t=True)
    close(model.std_errors, truth.bse[1:])
    close(model.f_statistic, truth.fvalue)
    close(
        [model.breusch_pagan[key] for key in ("statistic", "p_value")],
        het_breuschpagan(truth.resid, design)[:2],
        atol=1e-200,
    )
    close(
        [model.jarque_bera[key] for key in ("statistic", "p_value", "skewness")],
        jarque_bera(truth.resid)[:3],
        atol=1e-200,
    )
    close(describe(coreset)["skewness"], stats.skew(frame))
    close(describe(coreset)["excess_kurtosis"], stats.kurtosis(frame))
    if not offset:
        assert_same_table(model, truth)


def test_robust_errors_for_a_subset_without_an_intercept():
    model = fit(compress(FRAME, degree=4, folds=2), "b", ["y", "a"], robust=True, intercept=False)
    assert_same_table(
        model, sm.OLS(FRAME.b, FRAME[["y", "a"]]).fit(cov_type="HC1", use_t=True), False
    )


def test_a_quadratic_model():
    model = fit(compress(FRAME + 3, degree=4), "y", poly=2)
    truth = sm.OLS(
        FRAME.y + 3, PolynomialFeatures(2).fit_transform(FRAME[["a", "b", "c"]] + 3)
    ).fit()
    assert list(model.coefficients)[3:6] == ["a^2", "a*b", "a*c"]
    assert_same_table(model, truth)
    close(model.predict(FRAME + 3), truth.fittedvalues)


def test_a_quadratic_model_far_from_the_origin():
    near = FRAME + 1e6 - 1e6
    model = fit(compress(near + 1e6, degree=4), "y", poly=2)
    truth = sm.OLS(near.y, PolynomialFeatures(2).fit_transform(near[["a", "b", "c"]])).fit()
    close(list(model.coefficients.values())[3:], truth.params[4:], atol=1e-9)
    close(model.predict(near + 1e6) - 1e6, truth.fittedvalues, atol=1e-7)


def test_a_quadratic_model_of_the_house_table():
    frame, _ = houses()
    names = ["sqft_living", "floors", "yr_built"]
    model = fit(compress(frame, degree=4), "y", names, poly=2)
    close(
        [model.intercept, *model.coefficients.values()],
        oracle.least_squares(
            PolynomialFeatures(2, include_bias=False).fit_transform(frame[names]), frame.y
        ),
    )


def test_products_of_a_categorys_levels_are_dependencies():
    frame = FRAME[["a", "y"]].assign(k=np.arange(3000) % 3)
    model = fit(compress(frame, categorical="k", degree=4), "y", poly=2)
    truth = sm.formula.ols("y ~ a * C(k) + I(a**2)", frame).fit()
    assert model.rank == 7
    close(model.predict(frame), truth.fittedvalues, atol=1e-10)


@pytest.mark.parametrize(
    ("stored", "asked", "remedy"),
    [
        ({}, {"robust": True}, "`degree=4"),
        ({}, {"poly": 2}, "`degree=4"),
        ({"degree": 4}, {"robust": True, "poly": 2}, "no option"),
        ({"degree": 4, "weights": "b"}, {"robust": True}, "no option"),
        ({}, {"alpha": 1}, "goes with `model` ridge"),
        ({}, {"model": "lasso", "alpha": -1}, "zero or more"),
        ({}, {"features": ["a", "y"]}, "twice"),
        ({}, {"features": ["aa"]}, "Did you mean 'a'"),
        ({}, {"pooled": True}, "`by"),
        ({}, {"robust": "HC3"}, "True or False"),
    ],
)
def test_refusals_name_the_remedy(stored, asked, remedy):
    with pytest.raises(UsageError, match=remedy):
        fit(compress(FRAME, **stored), "y", **asked)


def test_a_table_too_wide_for_degree_four_is_never_sketched():
    with pytest.raises(lmsstream.DataError, match="at most 12"):
        compress(np.zeros((5, 70)), degree=4)


def test_robust_errors_on_two_close_timestamps():
    rng = np.random.default_rng(0)
    start, lasted = (
        np.round(1.7e12 + rng.uniform(0, 3e10, 50_000)),
        np.round(rng.exponential(2, 50_000)),
    )
    y = lasted / 2 * (1 + rng.normal(size=50_000))
    model = fit(
        compress({"start": start, "end": start + lasted, "y": y}, degree=4), "y", robust=True
    )
    truth = sm.OLS(y, sm.add_constant(np.c_[(start - 1.7e12) / 3e10, lasted])).fit(cov_type="HC1")
    centred = np.c_[start, start + lasted] - start.mean()
    bound = 200 * np.linalg.cond(centred / np.linalg.norm(centred, axis=0)) * 2.0**-52
    close(
        [model.std_errors["end"], model.jarque_bera["statistic"]],
        [truth.bse[2], jarque_bera(truth.resid)[0]],
        bound,
    )


def test_features_that_hold_a_constant_count_as_an_intercept():
    frame = FRAME.assign(k=np.arange(3000) % 2)
    model = fit(compress(frame, categorical="k"), "y", intercept=False)
    design = pd.get_dummies(frame.drop(columns="y"), columns=["k"], dtype=float)
    assert_same_table(model, sm.OLS(frame.y, design).fit(), False)


def test_weights_that_sum_to_one_give_no_variance():
    coreset = compress(FRAME.assign(w=WEIGHTS / WEIGHTS.sum() * (1 + 1e-15)), weights="w")
    assert set(describe(coreset)["std"].values()) == {None}
    with pytest.raises(lmsstream.DataError, match="exceed one"):
        fit(coreset, model="pca")
