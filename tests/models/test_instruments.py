import numpy as np
import pandas as pd
import pytest
from linearmodels import IV2SLS
from support import close, panel, run, run_json, with_gaps

from lmsstream import DataError, NotExactError, UsageError, compress, fit, load_model


def market():
    """The prices `d` and `e` move with the shock in `y`, and with three instruments."""
    frame, rng = panel(), np.random.default_rng(5)
    z1, z2, z3, shock = rng.normal(size=(4, len(frame)))
    d = z1 + 0.5 * z2 + 0.3 * frame.a + shock + 0.1 * frame.g + (frame.k == "q")
    e = z3 - 0.4 * z1 + (1 + frame.b) * rng.normal(size=len(frame)) - shock
    more = {"z1": z1, "z2": z2, "z3": z3, "d": d, "e": e, "y": frame.y + 2 * d - e + 2 * shock}
    return frame.assign(**{name: np.round(own * 4096) / 4096 for name, own in more.items()})


FRAME = market()
FORMULA = "y ~ a + b + [d + e ~ z1 + z2 + z3]"
CASES = {
    "classical": ({}, {"cov_type": "unadjusted"}),
    "sketch": ({"method": "sketch"}, {"cov_type": "unadjusted"}),
    "weighted": ({"weights": "w"}, {"cov_type": "unadjusted"}),
    "robust": ({"robust": True}, {"cov_type": "robust"}),
    "clustered": (
        {"by": "g", "pooled": True, "cluster": True},
        {"cov_type": "clustered", "clusters": FRAME.g},
    ),
}


def oracle(formula=FORMULA, frame=FRAME, weights=None, **told):
    model = IV2SLS.from_formula(formula.replace("~", "~ 1 +", 1), frame, weights=weights)
    return model.fit(debiased=True, **told or {"cov_type": "unadjusted"})


def assert_same_slopes(model, truth):
    close(model.coefficients, truth.params[model.features])
    close(model.std_errors, truth.std_errors[model.features])
    close([model.n_rows, model.r2], [truth.nobs, truth.rsquared])


@pytest.mark.parametrize("case", CASES)
@pytest.mark.parametrize("moved", [None, "a", "d", "z2"])
def test_every_figure_is_that_of_linearmodels(case, moved):
    asked, told = CASES[case]
    fit(
        FRAME.assign(**{moved: FRAME[moved] + 1e9} if moved else {}), formula=FORMULA, **asked
    ).save("m.json")
    model = load_model("m.json")
    truth = oracle(weights=FRAME.w if case == "weighted" else None, **told)
    assert_same_slopes(model, truth)
    close(model.covariance[1:, 1:], truth.cov.iloc[1:, 1:])
    close([model.f_statistic, model.adjusted_r2], [truth.f_statistic.stat, truth.rsquared_adj])
    if moved in (None, "z2"):
        close(
            [model.intercept, model.intercept_std_error],
            [truth.params.iloc[0], truth.std_errors.iloc[0]],
        )
        close(model.predict(FRAME[["a", "b", "d", "e"]]), truth.fitted_values.iloc[:, 0])
    for key in ("sargan", "basmann"):
        found, test = getattr(model, key), getattr(truth, key)
        close(found, [test.stat, test.df, test.pval])
    first = truth.first_stage.diagnostics
    divisor = 1 if told["cov_type"] == "unadjusted" else 3  # it gives chi-squared for the others
    close([own["f_statistic"] * divisor for own in model.first_stage.values()], first["f.stat"])
    close([own["partial_r2"] for own in model.first_stage.values()], first["partial.rsquared"])
    close(model.cragg_donald, truth.first_stage.cragg_donald_f)
    close(model.test("d = -2 * e").statistic, truth.wald_test(formula="d + 2 * e = 0").stat)
    assert (model.model, model.format_version, model.aic) == ("iv", 2, None)


def test_flags_and_formulas_on_a_coreset_and_on_a_source():
    frame = with_gaps(FRAME, {"c": 0.2, "z3": 0.1})[["a", "c", "d", "y", "z1", "z2", "z3"]]
    frame.to_csv("t.csv", index=False)
    compress("t.csv", "c.npz")
    compress("t.csv", "f.npz", formula="y ~ a + [d ~ z1 + z2]", columns=["c"])
    truth = oracle("y ~ a + [d ~ z1 + z2]")
    flags = "--target", "y", "--endog", "d", "--instruments", "z1,z2"
    for path in ("t.csv", "c.npz"):
        for words in (
            [*flags, "--features", "a"],
            [*flags, "--features", "d,a"],
            ["--formula", "y~[d~z1+z2]+a"],
        ):
            close(run_json("fit", path, *words)["std_errors"], truth.std_errors[1:])
    assert_same_slopes(fit("f.npz"), truth)
    expected = ["a", "c", "z3", "d"]
    for source in ("t.csv", "c.npz"):
        assert fit(source, "y", endog="d", instruments=["z1", "z2"]).features == expected
        assert fit(source, formula="y ~ . + [d ~ z1 + z2]").features == expected
    printed = run("fit", "f.npz").stdout
    assert "2SLS of y" in printed and "First stage of d: F" in printed and "Sargan" in printed
    with pytest.raises(UsageError, match="has instruments"):
        compress("t.csv", formula="y ~ a + [d ~ z1]").xy()


def test_categories_and_products_within_the_brackets():
    model = fit(FRAME, formula="y ~ a + [d + d:a ~ k + z1 + z1:a]")
    coded = FRAME.assign(q=1.0 * (FRAME.k == "q"), r=1.0 * (FRAME.k == "r"))
    assert_same_slopes(model, oracle("y ~ a + [d + d:a ~ q + r + z1 + z1:a]", coded))
    assert model.instruments == ["k=q", "k=r", "z1", "z1:a"] and model.levels == {}
    assert np.isfinite(model.predict(FRAME[["a", "d"]])).all()


def test_groups_and_fixed_effects():
    for group, model in fit(FRAME, formula=FORMULA, by="g").groups.items():
        assert_same_slopes(model, oracle(frame=FRAME[FRAME.g == int(group)]))
    model = fit(FRAME, formula=FORMULA, by="g", fixed_effects=True)
    truth = oracle(f"{FORMULA} + C(g)")
    assert_same_slopes(model, truth)
    close(
        [model.sargan["statistic"], model.basmann["statistic"]],
        [truth.sargan.stat, truth.basmann.stat],
    )
    close(
        [own["f_statistic"] for own in model.first_stage.values()],
        truth.first_stage.diagnostics["f.stat"],
    )
    model = fit(FRAME, formula=FORMULA, by="g", fixed_effects=True, cluster=True)
    truth = oracle(f"{FORMULA} + C(g)", cov_type="clustered", clusters=FRAME.g)
    nested = np.sqrt((3000 - 16) / (3000 - 5))  # the effects count as one, as in OLS
    close(model.std_errors, truth.std_errors[model.features] * nested)


def test_several_targets_no_intercept_and_counts():
    for name, model in fit(FRAME, formula=FORMULA.replace("y", "y + c")).targets.items():
        assert_same_slopes(model, truth := oracle(FORMULA.replace("y", name)))
        close(model.sargan["statistic"], truth.sargan.stat)
    truth = IV2SLS.from_formula("y ~ [d ~ z1 + z2]", FRAME).fit(
        cov_type="unadjusted", debiased=True
    )
    assert_same_slopes(fit(FRAME, formula="y ~ [d ~ z1 + z2] - 1"), truth)
    repeated = FRAME.loc[FRAME.index.repeat(FRAME.n)].reset_index()
    assert_same_slopes(fit(FRAME, formula=FORMULA, freq_weights="n"), oracle(frame=repeated))


def test_an_instrument_that_repeats_others_counts_for_nothing():
    frame = FRAME.assign(again=FRAME.z1 - FRAME.a)
    model, truth = fit(frame, formula="y ~ a + [d ~ z1 + again]"), oracle("y ~ a + [d ~ z1]")
    assert_same_slopes(model, truth)
    assert model.sargan is None and model.first_stage["d"]["df"] == 1


def test_weak_instruments_are_pointed_out():
    assert "weak instruments" in fit(FRAME, formula="y ~ [d ~ z3]").summary()
    assert "weak instruments" not in fit(FRAME, formula=FORMULA).summary()


@pytest.mark.parametrize(
    ("asked", "error", "cause"),
    [
        ({"formula": "y ~ [d + e ~ z1]"}, DataError, "needs 2 instruments"),
        ({"formula": "y ~ a + [d ~ I(2 * a)]"}, DataError, "not identified"),
        ({"formula": "y ~ a + [I(2 * a) ~ z1]"}, DataError, "explain .* wholly"),
        ({"formula": "y ~ a + [d ~ a]"}, UsageError, "named twice"),
        ({"formula": "y ~ a + [d ~ d]"}, UsageError, "named twice"),
        ({"formula": "y ~ a * [d ~ z1]"}, UsageError, "added once"),
        ({"formula": "y ~ a - [d ~ z1]"}, UsageError, "added once"),
        ({"formula": "y ~ [d ~ z1] + [e ~ z2]"}, UsageError, "added once"),
        ({"formula": "y ~ [d ~ 1]"}, UsageError, "added once"),
        ({"formula": "y ~ [d]"}, UsageError, "added once"),
        ({"formula": "[y ~ a]"}, UsageError, "added once"),
        ({"formula": "y ~ [d ~ zz]"}, UsageError, "no column 'zz'"),
        ({"formula": "y ~ [d ~ z1]", "model": "ridge"}, UsageError, "go with `model` ols"),
        ({"formula": "y ~ [d ~ z1]", "poly": 2}, UsageError, "write the squares"),
        ({"formula": "y ~ d", "endog": "d", "instruments": "z1"}, UsageError, "In a `formula`"),
        ({"target": "y", "endog": "d"}, UsageError, "together"),
    ],
    ids=str,
)
def test_what_cannot_be_fitted(asked, error, cause):
    with pytest.raises(error, match=cause):
        fit(FRAME, **asked)


def test_an_instrument_that_is_exactly_unrelated_identifies_nothing():
    frame = pd.DataFrame({"d": [1.0, 1, 2, 2] * 9, "z": [1.0, -1] * 18, "y": np.arange(36.0)})
    with pytest.raises(DataError, match="unrelated to 'd'"):
        fit(frame, formula="y ~ [d ~ z]")
    with pytest.raises(NotExactError, match="correlated with its features"):
        fit(FRAME, formula=FORMULA).predict(FRAME, interval=0.9)
