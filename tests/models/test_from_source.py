"""`fit` straight from a source, and the model that it leaves, against statsmodels."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from sklearn.linear_model import Ridge
from support import HOUSES, close, outcomes, run, run_json, sample, shared, spoilt

import lmsstream
from lmsstream import DataError, UsageError, compress, fit, load_model

RNG = np.random.default_rng(2)
FRAME = sample().assign(g=RNG.choice(["p", "q", "r"], 3000), w=RNG.uniform(1, 2, 3000).round(3))
FRAME["b"] = (FRAME.b - 0.1).round(5)
FRAME.loc[::13, "a"] = FRAME.loc[::7, "c"] = np.nan
FORMULA, PATSY = "y ~ log(b) * g + a", "y ~ np.log(b) * g + a"


def assert_same(model, truth):
    """patsy has the terms in another order."""
    names = [
        name.replace("np.", "").replace("C(", "").replace(")[T.", "=").replace("[T.", "=")
        for name in truth.params.index
    ]
    names = [name.replace("]", "").replace("sold.dt.month", "month(date)") for name in names]
    assert sorted(names[1:]) == sorted(model["coefficients"]) and model["n_rows"] == truth.nobs
    close([model["intercept"], *map(model["coefficients"].get, names[1:])], truth.params)
    close([model["intercept_std_error"], *map(model["std_errors"].get, names[1:])], truth.bse)


def test_king_county_equals_statsmodels():
    path = shared(HOUSES)
    frame = pd.read_csv(path).assign(sold=lambda own: pd.to_datetime(own.date))
    right = "log(sqft_living) * waterfront + log(sqft_lot) + I(grade**2) + C(zipcode) + C({})"
    where = "bedrooms < 10 and price < 3e6"
    theirs = f"log(price) ~ {right.format('sold.dt.month')}".replace("log", "np.log")
    truth = smf.ols(theirs, frame.query(where)).fit(method="qr")
    flags = "--formula", f"log(price) ~ {right.format('month(date)')}", "--where", where
    assert_same(run_json("fit", path, *flags, "--out", "m.json"), truth)
    run("predict", "m.json", path, "--out", "p.parquet")
    close(pd.read_parquet("p.parquet")["predicted_log(price)"], truth.predict(frame))
    compress(path, "c.npz", formula=flags[1], where=where)
    assert_same(fit("c.npz").to_dict(), truth)
    assert lmsstream.verify("c.npz", path)


def test_only_the_models_columns_are_read_so_it_has_the_rows_that_r_would():
    FRAME.assign(broken=["1"] * 2999 + ["oops"]).to_csv("t.csv", index=False)
    model = fit("t.csv", formula=FORMULA, where="b > 0", categorical="w", derive="unused=log(a)")
    assert_same(model.to_dict(), smf.ols(PATSY, FRAME.query("b > 0")).fit())
    assert model.n_filtered == (FRAME.b <= 0).sum()
    assert model.n_dropped == FRAME.query("b > 0").a.isna().sum()
    for options in ({}, {"columns": ["y", "a", "b", "c"]}):
        named = fit("t.csv", "y", ["a", "g"], categorical=["g", "w"], **options)
        assert_same(named.to_dict(), smf.ols("y ~ a + g", FRAME).fit())
    assert fit("t.csv", "y", ["g=q"], categorical="g").n_rows == 3000
    assert fit("t.csv", formula="y ~ 1").intercept == pytest.approx(FRAME.y.mean())


def test_the_flags_of_compress_and_of_fit_go_together():
    frame, options = FRAME.query("b > 0").dropna(subset="a"), {"where": "b > 0"}
    weighted = fit(FRAME, formula=FORMULA, derive="v=1 / w", weights="v", **options)
    assert_same(weighted.to_dict(), smf.wls(PATSY, frame, weights=1 / frame.w).fit())
    robust = fit(FRAME, formula=FORMULA, robust=True, **options)
    assert_same(robust.to_dict(), smf.ols(PATSY, frame).fit(cov_type="HC1"))
    within = fit(
        FRAME,
        formula="y ~ log(b):g",
        derive="k=round(4 * w)",
        by="k",
        **options,
        fixed_effects=True,
    )
    truth = smf.ols("y ~ np.log(b):g + C(np.round(4 * w))", FRAME.query("b > 0")).fit()
    close(within.predict(frame), truth.predict(frame))
    coreset = compress(FRAME, formula="y ~ a * log(b)", folds=3, **options)
    lasso = fit(FRAME, formula="y ~ a * log(b)", folds=3, model="lasso", **options)
    close(lasso.alpha, fit(coreset, model="lasso").alpha)
    X = np.column_stack([frame.a, np.log(frame.b), frame.a * np.log(frame.b)])
    close(lmsstream.fit_estimator(Ridge(), coreset).coef_, Ridge().fit(X, frame.y).coef_)
    assert coreset.xy()[0].shape[1] == 3
    assert fit(FRAME, formula="~ a + g", model="pca").terms == ["a", "g=p", "g=q", "g=r"]


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({}, "`target`"),
        ({"target": "yy"}, "Did you mean 'y'"),
        ({"target": "g"}, "left out, as text"),
        ({"formula": "y ~ a", "target": "y"}, "not both"),
        ({"formula": "y ~ a", "reference": "g=p"}, "no category"),
        ({"formula": "y ~ a", "pooled": True}, "`by=COLUMN`"),
        ({"formula": "y ~ a", "robust": True, "weights": "w"}, "With weights"),
        ({"formula": "y ~ a", "wher": "a > 0"}, "Did you mean 'where'"),
    ],
)
def test_a_wrong_call_is_refused_before_the_rows_are_read(options, cause):
    chunks = iter([FRAME, FRAME])
    with pytest.raises(UsageError, match=cause):
        fit(chunks, **options)
    assert next(chunks) is FRAME


def test_a_saved_model_predicts_raw_rows():
    fit(FRAME, formula=FORMULA, where="b > 0 and y < 8 and g != 'r'").save("m.json")
    stored = json.loads(Path("m.json").read_text())
    Path("m.json").write_text(json.dumps(stored, sort_keys=True))
    model = load_model("m.json")
    assert model.to_dict() == stored and stored["format_version"] == 2
    truth = smf.ols(PATSY, FRAME.query("b > 0 and y < 8 and g != 'r'")).fit()
    fair = FRAME.query("b > 0 and g != 'r'")
    expected = truth.predict(fair).reindex(FRAME.index)
    close(model.predict(FRAME), expected)  # with the rows of y ≥ 8, and gaps where none can be had
    close(model.predict(fair[["a", "b", "g"]]), expected[fair.index])
    close(
        model.predict(fair[["b", "g", "a"]].to_numpy(), names=["b", "g", "a"]), expected[fair.index]
    )
    with pytest.raises(UsageError, match="`names`"):
        model.predict(fair[["b", "g", "a"]].to_numpy())
    assert np.isnan(model.predict(fair.assign(y=np.nan, g="s"))).all()  # the filter is a gap
    for bad, cause in (({"b": -1.0}, r"log\(b\) is not finite"), ({"g": "s"}, "level 's'")):
        with pytest.raises(DataError, match=f"row 0.*{cause}"):
            model.predict(fair[["a", "b", "g"]].assign(**bad))
    with pytest.raises(DataError, match="lacks the columns 'b'"):
        model.predict(fair[["a", "g"]])
    with pytest.raises(UsageError, match="give no `where`"):
        model.predict(fair, where="a > 0")


def test_predicting_finds_a_gap_mark_behind_an_expression():
    model = fit(FRAME, formula="y ~ I(b**2)", where="y < 9")
    new = FRAME.assign(y=FRAME.y.mask(FRAME.index == 5, -9999))
    assert len(model.predict(new)) == 3000
    with pytest.raises(DataError, match="'b' holds -9999"):
        model.predict(new.assign(b=new.y))


def test_a_model_that_needs_no_expression_stays_in_format_1():
    coreset = compress(FRAME.dropna(), formula="y ~ a + abs(b) + g")
    assert fit(coreset, formula="y ~ a + g").format_version == 1
    assert fit(coreset).format_version == 2


def test_no_edit_of_the_stored_expressions_gives_a_traceback():
    frame = FRAME[:200].assign(t="13/01/2020")
    coreset = compress(frame, "c.npz", formula="y ~ a * g + abs(b):day(t)", where="w > 1.1")
    keys = ["derive", "where", "interactions", "inputs", "date_orders", "formula", "n_filtered"]
    model, arrays = fit(coreset).to_dict(), dict(np.load("c.npz"))
    meta = json.loads(str(arrays["meta"]))

    def use_model(edit):
        Path("m.json").write_text(json.dumps(model | edit))
        own = load_model("m.json")
        own.summary(), own.predict(frame)

    def use_coreset(edit):
        np.savez("e.npz", **arrays | {"meta": np.array(json.dumps(meta | edit))})
        fit("e.npz").predict(frame), lmsstream.verify("e.npz", frame)

    jobs = [
        lambda use=use, edit={key: value}: use(edit)
        for use, stored, own in (
            (use_model, model, [*keys, "indicators"]),
            (use_coreset, meta, keys),
        )
        for key in own
        for value in spoilt(stored[key])
    ]
    assert set(outcomes(jobs)) == {"works", "refused"}


def test_the_commands_report_what_was_stated():
    FRAME.to_csv("t.csv", index=False)
    flags = "--formula", "y ~ ratio * g", "--derive", "ratio = a / w", "--where", "b > 0"
    count = (FRAME.b <= 0).sum()
    lines = ["Derived: ratio = a / w", f"Filter: b > 0, which leaves out {count} rows"]
    commands = [("compress", "t.csv", "-o", "c.npz", *flags), ("info", "c.npz"), ("fit", "c.npz")]
    for command in commands:
        assert set(lines) <= set(run(*command).stdout.splitlines())
    assert "Formula: y ~ ratio * g" in run("info", "t.csv", *flags).stdout
    report = run_json("info", "c.npz")
    assert (report["n_filtered"], report["derive"]) == (count, {"ratio": "a / w"})
    done = run("fit", "t.csv", "--target", "y", "--where", "`by` > 0", status=2)
    assert "\n    `by` > 0\n    ^^^^" in done.stderr
    assert "is an input" in run("fit", "t.*", *flags, "-o", "t.csv", "--overwrite", status=2).stderr
