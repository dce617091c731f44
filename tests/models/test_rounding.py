"""Rounding is not variation."""

import numpy as np
import oracle
import pandas as pd
import pytest
import statsmodels.api as sm
from hypothesis import given
from hypothesis import strategies as st
from sklearn.linear_model import Lars, LinearRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from support import close, sample

import lmsstream
from lmsstream import compress, fit, fit_estimator

FRAME = sample()
AMOUNTS = np.random.default_rng(1).uniform(1, 9, 3000)
GROUPS = np.arange(3000) % 5


def noisy(values):
    return values * AMOUNTS / AMOUNTS


MODELS = [
    {},
    {"model": "ridge", "standardize": True, "alpha": 1},
    {"model": "ridge", "standardize": True},
    {"model": "lasso", "standardize": True, "alpha": 1e-6},
    {"model": "elasticnet", "standardize": True},
    {"model": "pca", "standardize": True},
]


@pytest.mark.parametrize("asked", MODELS, ids=str)
@pytest.mark.parametrize("stored", [{}, {"method": "sketch"}, {"folds": 3}], ids=str)
def test_a_column_that_varies_in_its_last_bit_is_constant(stored, asked):
    assert noisy(3.7).std() > 0
    found, exact = (
        fit(compress(FRAME.assign(t=t), **stored), "y", **asked) for t in (noisy(3.7), 3.7)
    )
    if asked.get("model") == "pca":
        close(found.explained_variance, exact.explained_variance, atol=1e-12)
    else:
        close(
            [found.intercept, *found.coefficients.values()],
            [exact.intercept, *exact.coefficients.values()],
        )
        assert found.coefficients["t"] == 0
    if not asked:
        close(found.intercept, oracle.least_squares(FRAME[["a", "b", "c"]], FRAME.y)[0])
        assert found.dependencies == [{"columns": ["t"], "intercept": True}]


@pytest.mark.parametrize("method", ["rows", "sketch"])
def test_within_groups_too(method):
    frame = FRAME.assign(g=GROUPS, price=noisy(1.1 + 1.3 * GROUPS))
    coreset = compress(frame, by="g", method=method)
    design = np.column_stack([FRAME[["a", "b", "c"]], np.eye(5)[GROUPS]])
    model = fit(coreset, "y", fixed_effects=True)
    truth = oracle.least_squares(design, FRAME.y, intercept=False)
    close([*model.coefficients.values(), *model.fixed_effects.values()], np.insert(truth, 3, 0))
    assert {own.rank for own in fit(coreset, "y").groups.values()} == {4}
    assert fit(coreset, "y", pooled=True).rank == 5


@given(
    st.integers(0, 2**32),
    st.sampled_from([1e5, 1e7, 1e9, 1e11]),
    st.sampled_from(["rows", "sketch"]),
)
def test_a_sum_of_columns_far_from_zero_is_a_dependency(seed, offset, method):
    start, length, other, noise = np.random.default_rng(seed).normal(size=(4, 500))
    frame = pd.DataFrame(
        {"other": other, "start": offset + start, "length": length, "y": other + length + noise}
    )
    model = fit(compress(frame.assign(end=frame.start + length), method=method), "y")
    assert [found["columns"] for found in model.dependencies] == [["start", "length", "end"]]
    truth = sm.OLS(
        frame.y, sm.add_constant(frame.assign(start=frame.start - offset).drop(columns="y"))
    ).fit()
    close(
        [model.coefficients["other"], model.std_errors["other"]],
        [truth.params.other, truth.bse.other],
        1e-4,
    )


@pytest.mark.parametrize("intercept", [True, False])
def test_float32_has_its_own_last_bits(intercept):
    frame = FRAME.assign(total=FRAME.a + FRAME.b).astype("f4")
    frame.to_parquet("t.parquet")
    compress("t.parquet", "c.npz")
    model = fit("c.npz", "y", intercept=intercept)
    assert [found["columns"] for found in model.dependencies] == [["a", "b", "total"]]
    truth = oracle.least_squares(frame[["a", "b", "c"]], frame.y, intercept=intercept)
    close(model.coefficients["c"], truth[-1], 1e-6)


@pytest.mark.parametrize("method", ["rows", "sketch"])
@pytest.mark.parametrize(
    "k",
    [np.arange(3000) % 10, np.arange(3000) % 2, np.arange(3000) == 77],
    ids=["digits", "flag", "once"],
)
def test_small_steps_on_a_large_number_are_data(k, method):
    frame = FRAME.assign(t=1e14 + k, y=FRAME.y + 3 * k)
    truth = oracle.least_squares(frame.drop(columns="y"), frame.y)
    close(fit(compress(frame, method=method), "y").coefficients, truth[1:])


def test_a_target_that_is_constant_has_no_r2():
    model = fit(compress(FRAME.assign(y=noisy(3.7))), "y")
    assert model.r2 is None and not any(model.coefficients.values())


def test_in_a_quadratic_model_and_in_scikit_learn():
    found, exact = (compress(FRAME.assign(t=t), degree=4) for t in (noisy(3.7), 3.7))
    close(*(fit(coreset, "y", poly=2).predict(FRAME.assign(t=3.7)) for coreset in (found, exact)))
    assert fit(found, "y", poly=2).rank == 10
    truth = np.append(oracle.least_squares(FRAME[["a", "b", "c"]], FRAME.y)[1:], 0)
    for estimator in (LinearRegression(), Lars()):
        close(fit_estimator(estimator, found, "y").coef_, truth)
    assert (
        fit_estimator(make_pipeline(StandardScaler(), LinearRegression()), found, "y")[-1].coef_[-1]
        == 0
    )


def test_a_column_of_two_values_has_no_square():
    frame = FRAME[["a", "y"]].assign(d=FRAME.b > 1, k=np.array(list("pqr"))[np.arange(3000) % 3])
    coreset = compress(frame, degree=4, categorical="k")
    fit(coreset, "y", ["a", "d"], poly=2).save("m.json")
    model, design = (
        lmsstream.load_model("m.json"),
        np.c_[frame.a, frame.d, frame.a**2, frame.a * frame.d],
    )
    truth = oracle.least_squares(design, frame.y)
    assert list(model.coefficients) == ["a", "d", "a^2", "a*d"] and model.format_version == 2
    close(model.coefficients, truth[1:])
    close(model.predict(frame), truth[0] + design @ truth[1:], atol=1e-11)
    assert fit(coreset, "y", poly=2).dependencies == []
    scores = fit(coreset, None, ["a", "d"], poly=2, model="pca").predict(frame)
    close(scores.var(axis=0), np.linalg.eigvalsh(np.cov(design.T, ddof=0))[::-1])


@pytest.mark.parametrize("method", ["rows", "sketch"])
@pytest.mark.parametrize(("base", "dtype"), [(1e14, "f8"), (4e15, "i8"), (1e7, "f4")])
def test_whole_numbers_that_are_held_exactly_were_never_rounded(base, dtype, method):
    k = np.arange(3000) % 101 == 0
    frame = FRAME.assign(t=(base + k).astype(dtype), y=FRAME.y + 20 * k, g=GROUPS)
    model = fit(compress(frame, by="g", method=method), "y", fixed_effects=True)
    design = np.column_stack([FRAME[["a", "b", "c"]], k, np.eye(5)[GROUPS]])
    close(model.coefficients, oracle.least_squares(design, frame.y, intercept=False)[:4])


def test_products_that_add_up_but_for_rounding_are_a_dependency():
    frame = pd.DataFrame({"sin": np.sin(AMOUNTS), "cos": np.cos(AMOUNTS), "y": FRAME.y}).astype(
        "f4"
    )
    model = fit(compress(frame, degree=4), "y", poly=2)
    assert model.dependencies == [{"columns": ["sin^2", "cos^2"], "intercept": True}]


def test_a_scaler_makes_no_column_of_a_sums_rounding():
    coreset = compress(FRAME[["a", "y"]].assign(far=FRAME.a + 1e6))
    fitted = fit_estimator(make_pipeline(StandardScaler(), LinearRegression()), coreset, "y")
    slope = oracle.least_squares(FRAME[["a"]], FRAME.y)[1]
    close(fitted[-1].coef_, [slope * FRAME.a.std(ddof=0) / 2] * 2)
