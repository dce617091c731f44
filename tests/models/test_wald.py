import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from hypothesis import given
from hypothesis import strategies as st
from statsmodels.stats.outliers_influence import variance_inflation_factor
from support import ROOT, close, panel, run, run_json

from lmsstream import NotExactError, UsageError, compress, fit, load_model

FRAME = panel()
FORMULA = "y ~ k + a + b + c"
CLUSTERED = {"cov_type": "cluster", "cov_kwds": {"groups": FRAME.g}}
ERRORS = {
    "classical": ({}, {}),
    "robust": ({"robust": True}, {"cov_type": "HC1"}),
    "clustered": ({"by": "g", "pooled": True, "cluster": True}, CLUSTERED),
}
TRUTH = smf.ols(FORMULA, FRAME).fit()


@pytest.fixture(scope="module")
def model():
    return fit(FRAME, formula=FORMULA)


def saved(model):
    model.save("m.json")
    return load_model("m.json")


def assert_same_test(found, truth):
    close(
        [found.statistic, found.df, found.df_denominator],
        [truth.fvalue, truth.df_num, truth.df_denom],
    )
    close(found.p_value, truth.pvalue, 1e-7, 1e-200)


@pytest.mark.parametrize("kind", ERRORS)
@pytest.mark.parametrize("offset", [0, 1e9])
def test_a_saved_model_tests_under_its_own_errors(kind, offset):
    asked, told = ERRORS[kind]
    model = saved(fit(FRAME.assign(a=FRAME.a + offset), formula=FORMULA, **asked))
    truth = smf.ols(FORMULA, FRAME).fit(use_t=True, **told)
    move = np.eye(6)
    move[0, 3] = -offset
    close(model.covariance, move @ truth.cov_params().to_numpy() @ move.T)
    for ours, theirs in {
        "a = 2": "a = 2",
        "a = -2*b, c = 0.5": "a = -2*b, c = 0.5",
        "k": "k[T.q] = 0, k[T.r] = 0",
        "k=r = 2 * k=q": "k[T.r] = 2 * k[T.q]",
        f"(intercept) + {offset} * a = 3": "Intercept = 3",
        f"(intercept) = {3 - 2 * offset}, a = 2": "Intercept = 3, a = 2",
    }.items():
        assert_same_test(model.test(ours), truth.f_test(theirs))
    single, difference = model.test("a - 1 = c"), truth.t_test("a - c = 1")
    close([single.estimate + 1, single.std_error], [difference.effect[0], difference.sd[0, 0]])


@given(st.integers(0, 2**32))
def test_any_linear_restrictions(model, seed):
    rng = np.random.default_rng(seed)
    matrix = rng.normal(size=(rng.integers(1, 7), 6)).round(2)
    sides = matrix @ TRUTH.params + rng.normal(0, 0.1, len(matrix))
    rows = (
        " + ".join(f"{own} * {name}" for own, name in zip(row, model.terms, strict=True))
        for row in matrix
    )
    text = ", ".join(f"{row} = {side}" for row, side in zip(rows, sides, strict=True))
    assert_same_test(model.test(text), TRUTH.f_test((matrix, sides)))


@pytest.mark.parametrize(
    ("text", "same"),
    [
        ("a=b", "a = b"),
        ("a == b", "a = b"),
        ("`a` - b", "a = b"),
        ("a = b = c", "a = b, b = c"),
        ("a = b, b = c, a = c", "a = b, b = c"),
        ("(a + b) / 2 = 1e-1", "a + b = 0.2"),
        ("C(k) = 0", "k=q, k=r"),
        ("k=q = k=p", "k=q = 0"),
        ("C(k)=q = C(k)=p", "k=q"),
        ("k=q=k=r", "k=q = k=r"),
        ("intercept=1", "(intercept) = 1"),
    ],
)
def test_spellings(model, text, same):
    close(model.test(text).statistic, model.test(same).statistic, 1e-12)


def test_awkward_names_interactions_and_vectors():
    frame = FRAME.rename(columns={"b": "CO(GT), ppm", "c": "2"}).assign(h=FRAME.g % 3 - 1)
    model = fit(frame, formula="y ~ `CO(GT), ppm` + `2` + I(a**2) + a * k + C(h)")
    truth = smf.ols("y ~ b + c + I(a**2) + a * k + C(h)", FRAME.assign(h=frame.h)).fit()
    table = truth.wald_test_terms(scalar=True).table.statistic
    names = {
        "CO(GT), ppm": "b",
        "`2`": "c",
        "I(a**2)": "I(a ** 2)",
        "k:a": "a:k",
        "a:k": "a:k",
        "h": "C(h)",
    }
    close([model.test(name).statistic for name in names], table[list(names.values())])
    assert model.test("h=1 = h=-1").df == model.test("a:k=q = a:k=r").df == 1
    frame = pd.DataFrame({"v": list(FRAME[["a", "b"]].to_numpy()), "c": FRAME.c, "y": FRAME.y})
    assert_same_test(
        fit(frame, formula="y ~ v + c").test("v"),
        smf.ols("y ~ a + b + c", FRAME).fit().f_test("a, b"),
    )


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("aa = 0", "no coefficient 'aa'"),
        ("k=z", "no coefficient 'k=z'"),
        ("k=1", "no coefficient 'k=1'"),
        ("C(k)=1", "no coefficient"),
        (["a", "b"], "is text"),
        ("a * b = 0", "linear"),
        ("a / 0", "linear"),
        ("a > 0", "no coefficient '>'"),
        ("a = ", "linear"),
        ("", "linear"),
        ("2 a", "linear"),
        ("a ** 2", "linear"),
        ("(" * 3000 + "a" + ")" * 3000, "linear"),
        ("a = 1e999", "linear|restricts no"),
        ("k=p", "reference level"),
        ("a = a", "restricts no"),
        ("a = 1, a = 2", "contradict"),
        ("__import__('os')", "no coefficient"),
    ],
)
def test_what_is_no_hypothesis(model, text, cause):
    with pytest.raises(UsageError, match=cause):
        model.test(text)


def test_dependent_columns_are_tested_only_where_the_rows_determine_them():
    model = saved(fit(FRAME.assign(s=FRAME.a + FRAME.b + 7), formula="y ~ a + b + s + c"))
    truth = smf.ols("y ~ a + b + c", FRAME).fit()
    assert_same_test(model.test("a + s = 2, c = 0.5"), truth.f_test("a = 2, c = 0.5"))
    assert_same_test(model.test("intercept + 7 * s = 3"), truth.f_test("Intercept = 3"))
    for text in ("a = 0", "a = s", "intercept"):
        with pytest.raises(NotExactError, match="do not determine"):
            model.test(text)


def test_what_the_clusters_cannot_give_is_refused():
    frame = FRAME.assign(h=FRAME.g % 3, flag=FRAME.g == 0)
    model = fit(frame, formula="y ~ a + b + c + flag", by="h", pooled=True, cluster=True)
    with pytest.raises(NotExactError, match="3 clusters can test at most 2"):
        model.test("a, b, c")
    model = fit(frame, formula="y ~ a + flag", by="g", pooled=True, cluster=True)
    with pytest.raises(NotExactError, match="no error can be estimated for 'flag'"):
        model.test("flag = a")


def test_fixed_effects_weights_and_no_intercept():
    model = saved(fit(FRAME, formula=FORMULA, by="g", fixed_effects=True, weights="w"))
    truth = smf.wls(f"{FORMULA} + C(g)", FRAME, weights=FRAME.w).fit()
    assert_same_test(model.test("a = -b, k"), truth.f_test("a = -b, k[T.q], k[T.r]"))
    model, truth = saved(fit(FRAME, formula="y ~ k + a - 1")), smf.ols("y ~ k + a - 1", FRAME).fit()
    assert_same_test(model.test("k=p = k=q = k=r"), truth.f_test("k[p] = k[q], k[q] = k[r]"))
    close(model.covariance, truth.cov_params())


def test_each_group_and_target_is_tested_and_one_that_cannot_be_is_flagged():
    frame = FRAME[(FRAME.g != 2) | (FRAME.k != "r")]
    model = saved(fit(frame, formula="y + c ~ k + a", by="g", test="k=r = a"))
    found = model.test("k=r = a")
    assert_same_test(
        found["5"]["c"], smf.ols("c ~ k + a", frame[frame.g == 5]).fit().f_test("k[T.r] = a")
    )
    assert "no coefficient 'k=r'" in found["2"]["y"].problem and "not made" in model.summary()
    close(model.groups["5"].targets["c"].tests[0]["statistic"], found["5"]["c"].statistic, 1e-12)


def test_the_command():
    FRAME.to_csv("t.csv", index=False)
    asked = "fit", "t.csv", "--formula", FORMULA, "--test", "k", "--test", "a = 2"
    close(
        [own["statistic"] for own in run_json(*asked)["tests"]],
        [TRUTH.f_test(own).fvalue for own in ("k[T.q], k[T.r]", "a = 2")],
    )
    assert "Test k: F(2, 2994)" in run(*asked).stdout
    assert "--test goes with --model ols" in run(*asked, "--model", "ridge", status=2).stderr


def test_a_slip_is_refused_before_the_rows_are_read():
    with pytest.raises(UsageError, match="no coefficient 'aa'"):
        fit(
            FRAME.assign(a=FRAME.a.mask(FRAME.index == 2999, np.inf)),
            formula=FORMULA,
            test="k, aa = b",
        )


def test_models_without_a_covariance_say_so():
    with pytest.raises(NotExactError, match="penalty"):
        fit(FRAME, formula=FORMULA, model="ridge").test("a")
    stored = json.loads((ROOT / "tests" / "version1" / "spelt.json").read_text())
    Path("m.json").write_text(json.dumps(stored))
    assert load_model("m.json").covariance is None
    with pytest.raises(NotExactError, match="Fit the model again"):
        load_model("m.json").test("x")


def test_many_targets_share_one_root_in_the_file():
    table = np.random.default_rng(0).normal(size=(400, 221))
    model = fit(compress((table[:, :101], table[:, 101:])), "y")
    members = model.to_dict()["targets"].values()
    assert sum("covariance_root" in own for own in members) == 1
    assert not any("covariance" in own for own in members)
    close(saved(model).targets["y7"].covariance, model.targets["y7"].covariance, 0)


@pytest.mark.parametrize("offset", [0, 1e9])
def test_variance_inflation(offset):
    frame = FRAME.assign(b=FRAME.b + 3 * FRAME.a, c=FRAME.c + FRAME.g)
    moved = frame.assign(a=frame.a + offset)
    for more, asked in (("", {}), ("C(g) +", {"by": "g", "fixed_effects": True})):
        design = smf.ols(f"y ~ {more} k + a + b + c", frame).exog
        expected = [variance_inflation_factor(design, j) for j in range(design.shape[1])[-5:]]
        close(saved(fit(moved, formula=FORMULA, **asked)).vif, expected)
    design = frame[["a", "b"]].to_numpy()
    expected = [variance_inflation_factor(design, j, standardize=False) for j in (0, 1)]
    close(fit(frame, formula="y ~ a + b - 1").vif, expected)
    model = fit(moved, formula="y ~ a + b + I(2 * b)")
    assert model.vif["b"] is None and "(VIF): a " in model.summary()


def test_a_level_that_ends_in_a_sign_takes_no_operator():
    model = fit(FRAME.assign(k=FRAME.k.map({"p": "A", "q": "B", "r": "B+"})), formula=FORMULA)
    for ours, theirs in {"k=B + -1*a": "k[T.q] - a", "k=B+ - k=B": "k[T.r] - k[T.q]"}.items():
        assert_same_test(model.test(ours), TRUTH.f_test(theirs))


def test_an_offset_does_not_hide_that_the_intercept_is_undetermined():
    model = fit(FRAME.assign(a=FRAME.a + 1e9, s=FRAME.a + 1e9 + 1), formula="y ~ a + s")
    with pytest.raises(NotExactError, match="do not determine"):
        model.test("intercept")
    assert_same_test(model.test("a + s = 2"), smf.ols("y ~ a", FRAME).fit().f_test("a = 2"))
