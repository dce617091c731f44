"""A half-life gives weighted least squares, and no figure that needs a count of observations."""

import numpy as np
import oracle
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from hypothesis import given
from hypothesis import strategies as st
from linearmodels import IV2SLS
from sklearn.linear_model import Ridge
from support import assert_stands_for, close, fading, feed, in_window, streamed, with_gaps

from lmsstream import (
    DataError,
    NotExactError,
    compress,
    fit,
    fit_estimator,
    load,
    load_model,
    merge,
    verify,
)

FRAME = feed()
NUMBERS = ["a", "b", "c", "y"]
TABLE, TIMED = FRAME[NUMBERS], FRAME[[*NUMBERS, "t"]]
ROWS = np.arange(3000)
METHODS = pytest.mark.parametrize("method", ["rows", "sketch"])


def assert_is_wls(model, frame, weights, features=("a", "b", "c")):
    used = np.asarray(weights) > 0
    table = frame[list(features)].to_numpy(float)[used]
    truth = oracle.least_squares(table, frame.y.to_numpy()[used], np.asarray(weights)[used])
    close([model.intercept, *(model.coefficients[name] for name in features)], truth, 1e-9)


@given(st.lists(st.integers(0, 3000), max_size=6), st.floats(10, 1e9), st.booleans())
def test_the_weights_halve_with_each_span_of_rows(cuts, half_life, ask):
    coreset = streamed(TABLE, cuts, ask, half_life=half_life).result()
    assert_stands_for(coreset, TABLE, fading(ROWS, half_life))


@METHODS
@pytest.mark.parametrize("half_life", ["7min", "1h", "1000D"])
def test_or_of_time_in_any_order(small_leaves, method, half_life):
    frame = TIMED.sample(frac=1, random_state=0)
    coreset = compress(frame, "c.npz", time="t", half_life=half_life, method=method)
    assert_stands_for(coreset, frame[NUMBERS], fading(frame.t, half_life))
    assert verify("c.npz", frame) and not verify("c.npz", frame.assign(y=frame.y * 1.000001))


@METHODS
def test_thousands_of_half_lives_do_not_overflow(method):
    frame = feed(30_000)
    coreset = streamed(
        frame[NUMBERS], range(0, 30_000, 7000), True, half_life=3, method=method
    ).result()
    assert_is_wls(fit(coreset, "y"), frame, fading(range(30_000), 3))
    assert np.isfinite(coreset.weights).all() and verify(coreset, frame[NUMBERS])


@pytest.mark.parametrize("age", [30, 70, 100, 200])
def test_a_spike_counts_for_just_its_weight(age):
    frame = TABLE.copy()
    frame.loc[2999 - 10 * age, "y"] = 1e12
    assert_is_wls(fit(frame, "y", half_life=10), frame, fading(ROWS, 10))


@pytest.mark.parametrize("option", ["weights", "freq_weights"])
def test_own_weights_gaps_and_categories_fade_too(small_leaves, option):
    frame = with_gaps(FRAME, {"b": 0.2})
    options = {"columns": [*NUMBERS, "k"], "categorical": "k", option: "n", "half_life": 500}
    compress(frame, "c.npz", **options)
    model = fit("c.npz", "y", ["k", "a"])
    truth = smf.wls("y ~ k + a", frame, weights=frame.n * fading(ROWS, 500)).fit()
    close(
        [model.intercept, *model.coefficients.values(), model.r2], [*truth.params, truth.rsquared]
    )
    assert model.n_rows == (3000 if option == "weights" else frame.n.sum())
    assert verify("c.npz", frame)


def test_a_weight_that_would_vanish_is_refused():
    with pytest.raises(DataError, match="too small to fade"):
        compress(TABLE.assign(w=1e-300), weights="w", half_life=10)


def test_it_goes_with_a_window():
    coreset = compress(TIMED, time="t", half_life="20m", window="3h", step="1h")
    assert_stands_for(coreset, TABLE, fading(TIMED.t, "20min"), in_window(TIMED.t, "3h", "1h"))


@pytest.mark.parametrize("options", [{"half_life": 90}, {"time": "t", "half_life": "15m"}])
def test_an_append_ages_the_earlier_rows(options):
    for k, rows in enumerate((TIMED[:1000], TIMED[1000:2950], TIMED[2950:])):
        rows.to_parquet(f"{k}.parquet")
        compress(f"{k}.parquet", "c.npz", append=True, **options)
    assert_stands_for(load("c.npz"), TABLE, fading(ROWS, 90))
    assert verify("c.npz", "*.parquet")


def test_a_merge_ages_the_rows_of_the_one_that_is_behind():
    halves = TIMED[1000:], TIMED[:1000]
    merged = merge(compress(own, time="t", half_life="1h") for own in halves)
    frame = pd.concat(halves)
    assert_stands_for(merged, frame[NUMBERS], fading(frame.t, "1h"))
    with pytest.raises(NotExactError, match="its own count of rows"):
        merge(compress(own, half_life=100) for own in halves)


@METHODS
def test_a_quiet_group_keeps_its_fit_and_at_last_leaves(method):
    group = np.select([ROWS < 300, ROWS < 2000], [ROWS % 3, ROWS % 2], 0)
    frame = TABLE.assign(g=group)
    coreset = compress(frame, "c.npz", by="g", half_life=10, method=method)
    assert coreset.groups == ("0", "1") and verify("c.npz", frame)
    weights = fading(ROWS, 10)
    for name, model in fit("c.npz", "y").groups.items():
        assert_is_wls(model, frame, weights * (group == int(name)))
    assert_is_wls(fit(coreset, "y", pooled=True), frame, weights)


@METHODS
@pytest.mark.parametrize("age", [5, 25, 60, 120, 250])
def test_a_level_is_fitted_or_gone_and_never_made_of_rounding(method, age):
    frame = TABLE.assign(k=np.where((ROWS % 2 == 0) & (3000 - 10 * age > ROWS), "old", "new"))
    coreset = compress(frame, categorical="k", half_life=10, method=method)
    model, weights = fit(coreset, "y"), fading(ROWS, 10)
    assert ("k=old" in model.features) == (age < 40) and verify(coreset, frame)
    assert model.score(coreset).r2 == pytest.approx(model.r2)
    features = model.features
    assert_is_wls(model, frame.assign(**{"k=old": frame.k == "old"}), weights, features)


@METHODS
@pytest.mark.parametrize("value", [0, 5.25])
def test_a_column_that_has_long_been_stuck_is_named_and_not_fitted(method, value):
    frame = with_gaps(TABLE.assign(g=ROWS % 2), {"b": 0.05})
    frame.loc[(ROWS > 1900) & (frame.g == 1) & frame.b.notna(), "b"] = value
    coreset = compress(frame, by="g", half_life=10, method=method)
    moving, stuck = fit(coreset, "y").groups.values()
    weights = fading(ROWS, 10) * frame.b.notna()
    assert_is_wls(moving, frame, weights * (frame.g == 0))
    assert stuck.dependencies[0]["columns"] == ["b"] and verify(coreset, frame)
    assert_is_wls(stuck, frame, weights * (frame.g == 1), ["a", "c"])


@METHODS
@pytest.mark.parametrize("age", [55, 65, 120])
def test_so_are_two_columns_that_have_long_been_one(method, age):
    frame = TABLE.assign(b=TABLE.b.where(3000 - 10 * age > ROWS, 2 * TABLE.a + 1000))
    coreset = compress(frame.assign(g=ROWS % 2), by="g", half_life=10, method=method)
    model = fit(coreset.select(1), "y").groups["1"]
    assert model.dependencies[0]["columns"] == ["a", "b"]
    truth = smf.wls("y ~ a + c", frame, weights=fading(ROWS, 10) * (ROWS % 2)).fit()
    close(model.predict(frame[-100:]), truth.predict(frame[-100:]))


@METHODS
def test_what_has_faded_is_judged_on_the_models_own_rows(method):
    frame = TABLE.assign(flag=1.0 * (ROWS % 3 == 0), rare=1.0 * (ROWS == 1450))
    frame.loc[(ROWS > 1800) & (frame.flag == 1), "y"] = frame.loc[1500:, "b"] = np.nan
    coreset, weights = compress(frame, half_life=10, method=method), fading(ROWS, 10)
    model = fit(coreset, "y", ["a", "flag"])
    assert model.dependencies[0]["columns"] == ["flag"]
    assert_is_wls(model, frame, weights * frame.y.notna(), ["a"])
    old = fit(coreset, "y", ["a", "b"])
    assert_is_wls(old, frame, weights * frame.b.notna(), ["a", "b"])
    assert old.n_rows == 1500 and "faded to a weight of 1.0" in old.summary()


@METHODS
def test_fixed_effects_rest_on_no_quiet_group(method):
    groups = np.where(ROWS < 1500, 2, ROWS % 2)
    frame = TABLE.assign(g=groups, b=TABLE.b.where(groups == 2, groups))
    model = fit(frame, "y", by="g", half_life=10, method=method, fixed_effects=True)
    assert model.dependencies[0]["columns"] == ["b"] and list(model.fixed_effects) == ["0", "1"]
    truth = smf.wls("y ~ a + c + b", frame, weights=fading(ROWS, 10)).fit().params
    close([model.coefficients[name] for name in "ac"], truth[["a", "c"]])


def test_a_level_of_a_quiet_group_alone_is_in_no_pooled_fit():
    is_old = ROWS < 1500
    frame = TABLE.assign(g=is_old * 1, k=np.where(is_old, "old", "new"))
    model = fit(frame, "y", by="g", categorical="k", half_life=10, pooled=True)
    assert model.features == ["a", "b", "c"]
    assert_is_wls(model, frame, fading(ROWS, 10))


def test_there_is_no_standard_error_anywhere():
    coreset = compress(TABLE, half_life=300)
    fit(coreset, "y").save("m.json")
    model = load_model("m.json")
    counted = ["adjusted_r2", "f_statistic", "f_p_value", "aic", "bic", "log_likelihood"]
    counted += ["residual_std_error", "intercept_std_error", "intercept_p_value", "covariance"]
    assert [getattr(model, name) for name in counted] == [None] * len(counted)
    for name in ("std_errors", "t_values", "p_values", "confidence_intervals"):
        assert getattr(model, name) == dict.fromkeys("abc")
    assert model.errors == "none" and model.weight_sum == pytest.approx(fading(ROWS, 300).sum())
    assert "std error" not in model.summary() and "Half-life: 300 rows" in model.summary()
    assert list(model.to_frame()) == ["coefficient"]
    assert "interval" not in model.plot().axes[0].get_xlabel()
    for job in (
        lambda: model.test("a"),
        lambda: model.predict(TABLE, interval=0.9),
        lambda: fit(coreset, "y", robust=True),
        lambda: fit(coreset, "y", test="a"),
        lambda: fit(FRAME, "y", ["a"], half_life=300, cluster_by="g"),
        lambda: fit(FRAME, "y", ["a"], half_life=300, by="g", pooled=True, cluster=True),
    ):
        with pytest.raises(NotExactError, match="how old a row is"):
            job()
    close(
        model.predict(TABLE),
        smf.wls("y ~ a + b + c", TABLE, weights=fading(ROWS, 300)).fit().predict(),
    )


def test_other_models_take_the_weights_or_say_why_not():
    coreset, weights = compress(TABLE, half_life=300), fading(ROWS, 300)
    truth = Ridge(50).fit(TABLE[["a", "b", "c"]], TABLE.y, weights)
    close(fit(coreset, "y", model="ridge", alpha=50).coefficients, truth.coef_)
    close(fit_estimator(Ridge(50), coreset, "y").coef_, truth.coef_)
    assert fit(TABLE, "y", model="lasso", half_life=300, folds=3).alpha_chosen_by == "cv"
    frame = TABLE.assign(z=TABLE.a + TABLE.c, one=1)
    staged = fit(frame, formula="y ~ [a ~ z + b]", half_life=300)
    truth = IV2SLS(frame.y, frame.one, frame.a, frame[["z", "b"]], weights=weights).fit()
    close(staged.coefficients["a"], truth.params["a"])
    assert staged.first_stage["a"]["f_statistic"] is staged.sargan is None
    assert "partial R²" in staged.summary()
    with pytest.raises(NotExactError, match="Write the squares"):
        fit(TABLE, "y", poly=2, half_life=300)
    with pytest.raises(NotExactError, match="GCV and AIC"):
        fit(coreset, "y", model="ridge")
    with pytest.raises(NotExactError, match="Use `window`"):
        fit(TABLE, formula="I(y > 3) ~ a", model="logistic", half_life=300)
