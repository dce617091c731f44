"""Formulas against formulaic's own matrices."""

import re
import subprocess
import sys

import formulaic
import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support import close, sample

import lmsstream
from lmsstream import NotExactError, UsageError, compress, fit

RNG = np.random.default_rng(1)
FRAME = sample(1500).assign(
    g=RNG.choice(["p", "q", "r"], 1500), h=RNG.choice(["u", "v"], 1500), k=RNG.integers(8, 11, 1500)
)
FRAME.loc[1200::3, "g"] = "late"
FRAME.loc[::17, "a"] = np.nan
FRAME["b"] += 0.01
FACTORS = ["a", "b", "log(b)", "I(c**2)", "{a+c}", "g", "h", "C(k)", "C(h)", "k", "C(c > 1)"]
TERMS = st.recursive(
    st.sampled_from(FACTORS),
    lambda inner: st.builds("({} {} {})".format, inner, st.sampled_from("++::**/"), inner),
    max_leaves=4,
)
FORMULAS = st.builds(
    "{} ~ {}{}".format,
    st.sampled_from(["y", "exp(y / 9)"]),
    st.lists(TERMS, min_size=1, max_size=2).map(" + ".join),
    st.sampled_from(["", "", " - 1", " + 0", " - a", " - g"]),
)


def our_name(name):
    return re.sub(r"(?:C\((.*?)\)|(\w+))\[(?:T\.)?(.*?)\]", r"\1\2=\3", name)


@settings(max_examples=80)
@given(FORMULAS)
def test_random_formulas_give_the_fitted_values_of_formulaics_matrices(text):
    y, X = formulaic.model_matrix(text, FRAME)
    if X.shape[1] <= ("Intercept" in X):
        return
    slopes, _, rank, _ = np.linalg.lstsq(X.to_numpy(float), y.to_numpy()[:, 0])
    model = fit(FRAME, formula=text, method="sketch")
    assert (model.n_rows, model.rank) == (len(X), rank)
    close(model.predict(FRAME)[X.index], X.to_numpy(float) @ slopes, atol=1e-8)


@pytest.mark.parametrize("method", ["rows", "sketch"])
@pytest.mark.parametrize(
    "text",
    [
        "y ~ a * g",
        "y ~ g:a",
        "y ~ g:h",
        "y ~ g * h - 1",
        "y ~ g / a + 0",
        "y ~ a %in% h",
        "y ~ (a + h + C(k))**2",
        "y ~ a:b:h + I( c**2 ):log(b) + {a*c}",
        "log(b) ~ . - c",
    ],
)
def test_terms_have_formulaics_names_order_and_coefficients(text, method, small_leaves):
    y, X = formulaic.model_matrix(text, FRAME)
    coreset = compress(FRAME, formula=text, method=method)
    model = fit(coreset)
    assert model.terms == [our_name(name).replace("Intercept", "(intercept)") for name in X]
    slopes = np.linalg.lstsq(X.to_numpy(float), y.to_numpy()[:, 0])[0]
    close([model.intercept] * model.has_intercept + [*model.coefficients.values()], slopes)
    assert model.target == y.columns[0] and lmsstream.verify(coreset, FRAME)


def test_a_coreset_keeps_what_its_formula_needs_and_any_columns_beside_it():
    assert compress(FRAME, formula="y ~ a:b + c:h").columns == ("y", "a:b", "c:h=u", "c:h=v")
    assert compress(FRAME, formula="y ~ log(b)", columns="c").columns == ("y", "log(b)", "c")
    assert compress(FRAME, formula="y ~ .", columns=["a", "y"]).columns == ("y", "a")
    both = compress(FRAME, formula="y ~ k + c:C(k)")
    assert both.columns == ("y", "k", "c:C(k)=8", "c:C(k)=9", "c:C(k)=10")
    assert "c:C(k)=8" in fit(both, formula="y ~ c:C(k)").terms


def test_a_formula_chooses_among_what_is_kept():
    frame = FRAME.dropna()
    coreset = compress(frame, derive="lb=log( b )", formula="y ~ a * g + lb + a:c + h")
    for text in ("y ~ g:a + a", "y ~ c:a + C(g) - 1", "log(b) ~ I(a) + h", "y + a ~ h"):
        found, expected = fit(coreset, formula=text), fit(frame, formula=text)
        close(found.predict(frame), expected.predict(frame), atol=1e-10)
    assert fit(coreset, formula="log(b) ~ .").features == ["y", "a", "g=p", "g=q", "g=r", "h=v"]
    assert fit(coreset, "y").to_dict() == fit(coreset).to_dict()
    assert fit(coreset, "y", ["a", "a:g"]).features == ["a", "a:g=p", "a:g=q", "a:g=r"]
    assert fit(coreset, "lb").rank == 11


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("y ~ log(c)", r"not keep log\(c\). Compress with `formula='y ~ log\(c\)'`"),
        ("y ~ a:b", "not keep a:b"),
        ("y ~ C(a)", "not keep a as a category"),
        ("y ~ c", "not keep c"),
        ("y ~ h", "not keep h"),
    ],
)
def test_what_is_not_kept_is_named_with_what_to_compress(text, cause):
    with pytest.raises(NotExactError, match=cause):
        fit(compress(FRAME, formula="y ~ a + b + exp(c) + b:h"), formula=text)


def test_a_formula_means_on_a_coreset_what_it_means_on_the_source():
    coreset = compress(FRAME, formula="y ~ C(k) + C(floor(c)) + C(g)")
    for text in ("y ~ k", "y ~ I(k)", "y ~ floor(c)"):
        with pytest.raises(NotExactError, match="only as a category"):
            fit(coreset, formula=text)
    assert fit(coreset, formula="y ~ .").features == fit(coreset).features
    assert fit(coreset, formula="y ~ g").rank == 4
    assert fit(compress(FRAME, categorical="k", exclude="a"), formula="y ~ k").rank == 3


def test_digits_that_are_stored_as_text_are_a_category():
    frame = FRAME.assign(k="0" + FRAME.k.astype(str), b=FRAME.b.astype(str))
    frame.to_parquet("t.parquet")
    stream = lmsstream.StreamingCoreset(formula="y ~ k + b").update(frame)
    models = [fit(own, formula="y ~ k + b") for own in (frame, "t.parquet")]
    for model in (*models, fit(stream.result())):
        assert model.features == ["k=09", "k=010", "b"]
    assert fit(frame, formula="k ~ b").rank == fit(frame, formula="y ~ I(k)").rank == 2


def test_a_smaller_model_does_not_lose_rows_in_silence():
    coreset = compress(FRAME, formula="y ~ b + a:g")
    assert fit(coreset, formula="y ~ a:g").n_rows == FRAME.a.count()
    assert fit(coreset, formula="y ~ b").n_rows == len(FRAME) > FRAME.a.count()
    with pytest.raises(NotExactError, match="dropped only for gaps in 'a'"):
        fit(compress(FRAME, formula="y ~ b + a:g", missing="drop"), formula="y ~ b")


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("y ~ a + pirce", r"(?s)Did you mean 'price'.*\n {12}\^{5}$"),
        ("y ~ log(pirce)", "Did you mean 'price'"),
        ("y ~ a b", r"(?s)Missing operator between 'a' and 'b'.*\^"),
        ("y ~ a +", "cannot be read"),
        ("y ~ (a + b", "cannot be read"),
        ("y ~ log(a", "cannot be read"),
        ("y ~", "nothing after"),
        ("y + a", "has one ~"),
        ("", "has one ~"),
        ("y:a ~ b", "A target is"),
        ("y - a ~ b", "A target is"),
        ("g ~ a", "'g' is a category"),
        ("y ~ 2:a", r"in I\(\)"),
        ("y ~ a^2", r"write I\(x\*\*2\)"),
        ("y ~ 'a'", "backticks"),
        ("y ~ a | g ~ b", "Effects come last"),
        ("y ~ C(g, Treatment('p'))", "`reference`"),
        ("y ~ poly(a, 2)", "no function 'poly'"),
        ("y ~ sold", r"days\(\)"),
        ("y ~ y + a", "named twice"),
        ("y ~ " + "*".join(f"I(a+{k})" for k in range(40)), "too many terms"),
        ("y ~ (a + b)**999999999999", "whole number up to 8"),
        ("y ~ " + ":".join(f"C(a>{k})" for k in range(30)), "at most 8 factors"),
        ("y ~ " + "a + " * 3000 + "b", "the limit is 10,000"),
    ],
    ids=lambda text: text[:24],
)
def test_a_bad_formula_gets_a_message(text, cause):
    with pytest.raises(lmsstream.LmsstreamError, match=cause):
        fit(FRAME.assign(price=1.0, sold=pd.Timestamp("2020-01-01")), formula=text)


def test_awkward_names_and_text_within_a_formula():
    frame = FRAME.rename(columns={"a": "a b", "b": "a b c", "c": "class", "y": "y (m)"})
    text = "`y (m)` ~ I(`a b`*`a b c`) + abs(`class`):I(g in ['p', ')~']) + `a b`"
    model = fit(frame, formula=text)
    assert model.features == ["I(`a b` * `a b c`)", "a b", "abs(`class`):I(g in ['p', ')~'])"]
    plain = fit(FRAME, formula="y ~ a:b + abs(c):I(g == 'p') + a")
    close(model.predict(frame), plain.predict(FRAME))


def test_too_many_levels_in_an_interaction_are_refused_before_they_are_expanded():
    frame = FRAME.assign(first=np.arange(1500) % 900, second=np.arange(1500) // 2)
    with pytest.raises(lmsstream.DataError, match="the limit is 5,000"):
        compress(frame, formula="y ~ C(first):C(second)")


def test_the_reference_is_the_level_that_is_left_out():
    text = "y ~ a * C(g, contr.treatment('q')) + C(k, contr.treatment(10))"
    y, X = formulaic.model_matrix(text, FRAME)
    coreset = compress(FRAME, formula="y ~ a * g + C(k)")
    for reference in ({"g": "q", "k": 10}, ["g=q", "C(k)=10.0"]):
        model = fit(coreset, reference=reference)
        close([model.intercept, *model.coefficients.values()], np.linalg.lstsq(X, y)[0][:, 0])
        assert "Reference: g=q, k=10" in model.summary()
    for reference, cause in [("g=qq", "Did you mean 'q'"), ("h=u", "no category"), ("g", "takes")]:
        with pytest.raises(UsageError, match=cause):
            fit(coreset, reference=reference)


def test_a_group_that_lacks_the_reference_is_flagged():
    frame = FRAME[(FRAME.h == "u") | (FRAME.g != "q")]
    model = fit(frame, formula="y ~ a * g", by="h", reference="g=q")
    assert "reference level 'g=q'" in model.groups["v"].problem
    alone = fit(frame, formula="y ~ a * g", where="h == 'u'", reference="g=q")
    close(model.groups["u"].coefficients, [*alone.coefficients.values()])


def test_a_formula_imports_no_pandas_and_leaves_formulaic_whole():
    FRAME.assign(t="2020-03-01").to_parquet("t.parquet")
    script = """
import sys, lmsstream
for _ in range(2):
    lmsstream.compress("t.parquet", formula="log(b) ~ a * g + C(month(t))", where="h == 'u'")
assert not {"pandas", "scipy", "formulaic"} & sys.modules.keys()
import formulaic, pandas
assert formulaic.model_matrix("log(x)", pandas.DataFrame({"x": [1, 2]})).shape == (2, 2)
"""
    assert subprocess.run([sys.executable, "-c", script]).returncode == 0
