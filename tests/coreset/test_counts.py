"""`freq_weights`: a row that counts n times gives what n such rows give."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from sklearn.linear_model import Ridge
from support import assert_same_table, close, panel, run_json, with_gaps

import lmsstream
from lmsstream import DataError, UsageError, compress, fit, load, merge, verify

pytestmark = pytest.mark.usefixtures("small_leaves")
FRAME = with_gaps(panel(), {"b": 0.1, "y": 0.02}).drop(columns="w")
FRAME.loc[::50, "n"] = 0
REPEATED = FRAME.loc[FRAME.index.repeat(FRAME.n)].reset_index(drop=True)
COUNTED = {"freq_weights": "n", "columns": ["a", "b", "c", "y"]}


@pytest.mark.parametrize("options", [{}, {"method": "sketch"}, {"categorical": "k", "folds": 2}])
def test_the_table_is_that_of_the_repeated_rows(options):
    FRAME.to_csv("t.csv", index=False)
    compress("t.csv", "c.npz", **COUNTED, **options)
    stream = lmsstream.StreamingCoreset(**COUNTED, **options).update(FRAME)
    halves = [compress(own, **COUNTED, **options) for own in (FRAME[:999], FRAME[999:])]
    for formula in ("y ~ a + b", "y ~ a + c"):
        truth = smf.ols(formula, REPEATED).fit()
        for coreset in (load("c.npz"), stream.result(), merge(halves)):
            assert_same_table(model := fit(coreset, formula=formula), truth)
            assert model.n_dropped == len(REPEATED) - truth.nobs
        assert (
            run_json("fit", "t.csv", "--formula", formula, "--freq-weights", "n")["n_rows"]
            == truth.nobs
        )
    assert verify("c.npz", "t.csv") and not verify("c.npz", FRAME.assign(n=FRAME.n + 1))


def test_an_offset_costs_no_digits():
    model = fit(FRAME.assign(a=FRAME.a + 1e9), formula="y ~ a + b", freq_weights="n")
    truth = smf.ols("y ~ a + b", REPEATED).fit()
    close(
        [*model.coefficients.values(), *model.std_errors.values()],
        [*truth.params[1:], *truth.bse[1:]],
    )


@pytest.mark.parametrize(
    "asked",
    [
        {"robust": True},
        {"by": "g", "pooled": True, "cluster": True},
        {"by": "g", "fixed_effects": True, "cluster": True},
        {"model": "ridge"},
        {"model": "lasso"},
    ],
    ids=str,
)
def test_every_kind_of_error_and_penalty_counts_the_rows(asked):
    model = fit(FRAME, formula="y ~ a + b", freq_weights="n", **asked)
    truth = fit(REPEATED, formula="y ~ a + b", **asked)
    close(model.to_frame(), truth.to_frame(), 1e-8, 1e-250)
    assert model.n_rows == truth.n_rows


def test_predictions_scores_and_estimators():
    coreset, used = compress(FRAME, **COUNTED), REPEATED.dropna()
    model, truth = fit(coreset, "y"), smf.ols("y ~ a + b + c", used).fit()
    close(
        model.predict(used[["a", "b", "c"]], interval=0.9)[:, 1:],
        truth.get_prediction().conf_int(obs=True, alpha=0.1),
    )
    for score in (
        model.score(FRAME),
        model.score(coreset),
        model.score(REPEATED.drop(columns="n")),
    ):
        close([score.n_rows, score.r2], [len(used), truth.rsquared])
    ridge = Ridge(500)
    close(
        lmsstream.fit_estimator(ridge, coreset, "y").coef_,
        ridge.fit(used[["a", "b", "c"]], used.y).coef_,
    )


def test_a_wide_sketch_counts_too():
    rng = np.random.default_rng(0)
    frame = (
        pd.DataFrame(rng.normal(size=(3000, 70)))
        .add_prefix("x")
        .assign(n=rng.integers(1, 10**9, 3000))
    )
    frame.to_parquet("t.parquet")
    assert compress("t.parquet", "c.npz", freq_weights="n").n_rows == frame.n.sum()
    assert verify("c.npz", "t.parquet")


@pytest.mark.parametrize(
    ("count", "cause"), [(2.5, "whole number"), (-1, "negative"), (1e13, "whole number")]
)
def test_what_is_no_count_is_refused_with_its_row(count, cause):
    with pytest.raises(DataError, match=f"7.*'n'.*{cause}"):
        compress(FRAME.assign(n=FRAME.n.astype(float).mask(FRAME.index == 7, count)), **COUNTED)


def test_counts_are_not_mixed_with_precision_weights():
    with pytest.raises(UsageError, match="not both"):
        compress(FRAME, weights="g", **COUNTED)
    weighted = compress(FRAME, weights="n", columns=COUNTED["columns"])
    with pytest.raises(DataError, match="freq_weights"):
        merge([compress(FRAME, **COUNTED), weighted])
