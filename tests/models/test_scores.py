import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from sklearn.metrics import mean_squared_error, r2_score
from support import ROOT, close, panel, run, run_json, with_gaps

import lmsstream
from lmsstream import DataError, NotExactError, UsageError, compress, fit

FRAME = panel()
TEST = with_gaps(panel(2000, 7), {"a": 0.05, "c": 0.3, "y": 0.05})


def assert_scores(score, observed, predicted, weights=None):
    used = pd.DataFrame(np.c_[observed, predicted]).notna().all(axis=1).to_numpy()
    own = np.asarray(observed)[used], np.asarray(predicted)[used]
    weights = {"sample_weight": None if weights is None else weights[used]}
    close(
        [score.n_rows, score.mse, score.r2],
        [used.sum(), mean_squared_error(*own, **weights), r2_score(*own, **weights)],
    )


@pytest.mark.parametrize("method", ["rows", "sketch"])
@pytest.mark.parametrize("moved", [None, "a", "y"])
def test_a_source_and_its_coreset_score_as_all_the_rows_do(method, moved):
    old, new = (own.assign(**{moved: own[moved] + 1e9} if moved else {}) for own in (FRAME, TEST))
    model = fit(old, formula="y ~ a + log(b + 1) * k")
    predicted = smf.ols("y ~ a + np.log(b + 1) * k", FRAME).fit().predict(TEST)
    coreset = compress(new, formula="y ~ c + k * log(b + 1) + a", method=method, folds=2, by="g")
    for data in (new, coreset):
        assert_scores(score := model.score(data), TEST.y, predicted)
        assert score.n_dropped == 2000 - score.n_rows and score.accuracy is None
    assert_scores(model.score(coreset, complete_cases=True), TEST.y.mask(TEST.c.isna()), predicted)


@pytest.mark.parametrize(
    "asked",
    [
        {"model": "lasso", "alpha": 0.1},
        {"by": "g"},
        {"by": "g", "fixed_effects": True},
        {"poly": 2},
        {"intercept": False},
        {"weights": "w"},
        {"endog": "a", "instruments": "c"},
    ],
    ids=str,
)
@pytest.mark.parametrize("target", ["y", ["y", "n"]], ids=str)
def test_every_kind_of_model(asked, target):
    model = fit(FRAME, target, ["a", "b"], **asked)
    kept = {key: asked[key] for key in asked.keys() & {"by", "weights"}}
    coreset = compress(TEST, columns=["a", "b", "y", "n"], degree=2 * asked.get("poly", 1), **kept)
    predicted, weights = model.predict(TEST), TEST.w if "weights" in asked else None
    for score in (model.score(TEST), model.score(coreset)):
        assert_scores(score, TEST[target], predicted, weights)
        assert list(score.targets) == (target if isinstance(target, list) else [])
        for group, own in score.groups.items():
            assert_scores(own, TEST[target][TEST.g == int(group)], predicted[TEST.g == int(group)])
        assert len(score.groups) == 12 * (asked == {"by": "g"})


def test_the_command_and_any_workers():
    fit(FRAME, formula="y ~ a + b").save("m.json")
    many = pd.concat([TEST] * 300, ignore_index=True)
    many.to_parquet("t.parquet", row_group_size=100_000)
    run("compress", "t.parquet", "--out", "c.npz")
    one, two = (run_json("score", "m.json", "t.parquet", "--workers", count) for count in (1, 2))
    assert one == two and run_json("score", "m.json", "c.npz") == pytest.approx(one, rel=1e-10)
    assert_scores(
        lmsstream.score("m.json", "c.npz"), many.y, smf.ols("y ~ a + b", FRAME).fit().predict(many)
    )
    assert f"{one['r2']:.8g}" in run("score", "m.json", "c.npz").stdout
    assert "for a source" in run("score", "m.json", "c.npz", "--where", "a > 0", status=2).stderr


def test_the_models_filter_holds_until_another_is_given():
    model = fit(FRAME, formula="y ~ a + I(b**2)", where="n < 4")
    predicted = model.predict(FRAME)
    close(model.score(FRAME).r2, model.r2)
    assert model.score(FRAME).n_filtered == (FRAME.n >= 4).sum()
    assert_scores(
        model.score(FRAME, where="k == 'p' and n >= 4"),
        FRAME.y.where((FRAME.k == "p") & (FRAME.n >= 4)),
        predicted,
    )
    assert_scores(model.score(FRAME.drop(columns="n")), FRAME.y, predicted)
    assert_scores(model.score(FRAME, where="1"), FRAME.y, predicted)
    with pytest.raises(DataError, match="the model's filter"):
        model.score(FRAME[FRAME.n >= 4])
    with pytest.raises(UsageError, match="no column 'nn'"):
        model.score(FRAME, where="nn > 1")


def test_a_filter_on_a_lakes_key():
    FRAME.to_parquet("lake", partition_cols=["k"])
    model = fit("lake", formula="y ~ a", where="k == 'p'")
    for where, level in ((None, "p"), ("k == 'r'", "r")):
        own = FRAME[FRAME.k == level]
        assert_scores(score := model.score("lake", where=where), own.y, model.predict(own))
        assert score.n_filtered == 3000 - len(own)


def test_arrays_and_other_weights(caplog):
    X, y = FRAME[["a", "b"]], FRAME.y
    for model in (fit((X.to_numpy(), y.to_numpy()), "y"), fit(FRAME, "y", ["a", "b"])):
        close(model.score((X.to_numpy(), y.to_numpy())).r2, model.r2)
    close(model.score((X[["b", "a"]], y)).r2, model.r2)
    assert_scores(model.score(FRAME, weights="w"), y, model.predict(X), FRAME.w)
    model = fit(FRAME, "y", ["a", "b"], weights="w")
    assert_scores(model.score(FRAME.drop(columns="w")), y, model.predict(X))
    assert "each row counts once" in caplog.text


def test_an_indicator_as_target_and_a_level_that_the_rows_lack():
    model = fit(FRAME, "k=q", ["a", "y"], categorical="k")
    for data in (TEST, compress(TEST, categorical="k")):
        assert_scores(
            model.score(data),
            (TEST.k == "q").astype(float).where(TEST.y.notna()),
            model.predict(TEST),
        )
    model, own = fit(FRAME, formula="y ~ b + k"), TEST[TEST.k == "r"]
    assert_scores(model.score(compress(own, categorical="k")), own.y, model.predict(own))


def test_a_released_model_is_scored():
    folder = ROOT / "tests" / "version1"
    model = lmsstream.load_model(folder / "spelt.json")
    for name in ("spelt.csv", "spelt.npz"):
        close(model.score(folder / name).r2, model.r2)


@pytest.mark.parametrize(
    ("asked", "kept", "error", "cause"),
    [
        ({"formula": "y ~ log(b + 1)"}, {}, NotExactError, "does not keep 'log"),
        (
            {"formula": "y ~ r", "derive": {"r": "a * b"}},
            {"derive": {"r": "a + b"}},
            NotExactError,
            "derives 'r'",
        ),
        ({"formula": "y ~ C(n)"}, {}, NotExactError, "as a category"),
        ({"formula": "y ~ b", "poly": 2}, {}, NotExactError, "degree=4"),
        ({"formula": "y ~ b", "by": "g"}, {}, NotExactError, "by='g'"),
        ({"formula": "y ~ b"}, {"missing": "drop"}, NotExactError, "dropped only for gaps"),
        ({"formula": "y ~ k", "where": "k != 'r'"}, {"categorical": "k"}, DataError, "level 'r'"),
        ({"formula": "y ~ b", "by": "g", "where": "g < 9"}, {"by": "g"}, DataError, "group '9'"),
        ({"formula": "y ~ n", "na_values": "n=3"}, {}, NotExactError, "may hold as data"),
        ({"model": "pca"}, {}, UsageError, "no target"),
    ],
    ids=str,
)
def test_what_a_coreset_cannot_score(asked, kept, error, cause):
    with pytest.raises(error, match=cause):
        fit(FRAME, **asked).score(compress(TEST, **kept))


def test_what_a_source_cannot():
    model = fit(FRAME, formula="y ~ b + k")
    with pytest.raises(DataError, match="lacks the columns 'y'"):
        model.score(TEST.drop(columns="y"))
    with pytest.raises(DataError, match="not seen the level 'z'"):
        model.score(TEST.assign(k="z"))
    with pytest.raises(DataError, match="'y' holds -9999"):
        model.score(TEST.fillna(-9999))
    with pytest.raises(DataError, match="no row to score"):
        model.score(TEST.assign(y=np.nan))
    with pytest.raises(UsageError, match="takes no `folds`"):
        model.score(TEST, folds=3)


@pytest.mark.parametrize("formula", ["y ~ b + b:k", "y ~ b:k", "y ~ C(n):k"])
def test_a_category_that_is_only_in_an_interaction(formula):
    model = fit(FRAME, formula=formula)
    assert_scores(model.score(compress(TEST, formula=formula)), TEST.y, model.predict(TEST))


def test_a_pairs_target_goes_by_its_names_where_it_has_them():
    model = fit(FRAME, ["b", "c"], ["a", "y"])
    close(model.score((FRAME[["a", "y"]], FRAME[["c", "b"]])).r2, model.score(FRAME).r2)
    model = fit(FRAME, "c", ["a", "y"])
    close(model.score((FRAME[["a", "y"]], FRAME.c.to_numpy())).r2, model.r2)
    model = fit(FRAME, formula="log(w) ~ a")
    close(model.score((FRAME[["a"]], FRAME.w)).r2, model.r2)
    with pytest.raises(UsageError, match="computes its target"):
        model.score((FRAME[["a"]], FRAME.w.to_numpy()))
