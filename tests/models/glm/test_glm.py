"""Logistic and Poisson regression, against statsmodels on all the rows."""

import mpmath
import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from hypothesis import given
from hypothesis import strategies as st
from scipy import optimize, special
from sklearn import metrics
from support import close, crossed, run, run_json

import lmsstream
from lmsstream import DataError, NotExactError, NumericalError, UsageError, compress, fit
from lmsstream.models.glm import sample, search

FAMILIES = {"logistic": sm.families.Binomial(), "poisson": sm.families.Poisson()}
RNG = np.random.default_rng(5)
FRAME = crossed(6000)
ETA = 0.4 * FRAME.a - 0.7 * FRAME.b + 0.5 * (FRAME.k == "q") - 0.5
FRAME["logistic"] = (RNG.random(6000) < special.expit(ETA)).astype(int)
FRAME["poisson"] = RNG.poisson(np.exp(ETA) * RNG.gamma(2, 0.5, 6000))
each_model = pytest.mark.parametrize("model", FAMILIES)


@pytest.fixture(autouse=True)
def small_sample(small_leaves, monkeypatch):
    monkeypatch.setattr(sample, "SAMPLE_NUMBERS", 4000)


def truth_of(model, terms, frame=FRAME, fitting=None, target=None, **weights):
    own = {key: frame[name] for key, name in weights.items()}
    glm = smf.glm(f"{target or model} ~ {terms}", frame, family=FAMILIES[model], **own)
    # Its covariance is from the step before its last, so it is started at its own answer.
    return glm.fit(glm.fit(tol=1e-13).params, tol=1e-13, **fitting or {})


def assert_same(model, truth):
    table = model.to_frame()
    names = [
        own.replace("[T.", "=").replace("[", "=").replace("]", "") for own in truth.params.index
    ]
    table = table.loc[[own.replace("Intercept", "(intercept)") for own in names]]
    close(table.coefficient, truth.params, 1e-10)
    close(table[["std error", "z"]], np.c_[truth.bse, truth.tvalues], 1e-7)
    close(table[["lower", "upper"]], truth.conf_int(), 1e-7, 1e-9)
    close(np.log(table.p + 1e-300), np.log(truth.pvalues + 1e-300), 1e-6)
    close([model.deviance, model.null_deviance], [truth.deviance, truth.null_deviance], 1e-10)
    close(
        [model.log_likelihood, model.aic, model.bic], [truth.llf, truth.aic, truth.bic_llf], 1e-10
    )
    close([model.pearson_chi2, model.df_residual], [truth.pearson_chi2, truth.df_resid], 1e-7)


@each_model
@pytest.mark.parametrize("terms", ["a + b", "a * k + b", "a + b - 1", "1"])
@pytest.mark.parametrize(
    ("ours", "theirs"),
    [
        ({}, {}),
        ({"weights": "w"}, {"var_weights": "w"}),
        ({"freq_weights": "n"}, {"freq_weights": "n"}),
    ],
    ids=str,
)
def test_the_table_equals_statsmodels(model, terms, ours, theirs):
    fitted = fit(FRAME, formula=f"{model} ~ {terms}", model=model, out="m.json", **ours)
    truth = truth_of(model, terms, **theirs)
    assert_same(fitted, truth)
    assert lmsstream.load_model("m.json").to_dict() == fitted.to_dict()
    if terms != "1":
        close(lmsstream.load_model("m.json").predict(FRAME), truth.fittedvalues)


@each_model
@pytest.mark.parametrize("clusters", [None, "firm", "region"])
def test_robust_and_clustered_errors_and_tests(model, clusters):
    fitting = {"cov_type": "HC0"}
    if clusters:
        fitting = {"cov_type": "cluster", "cov_kwds": {"groups": pd.factorize(FRAME[clusters])[0]}}
    options = {"model": model, "robust": not clusters, "cluster_by": clusters}
    fitted = fit(FRAME, formula=f"{model} ~ a + b + k", test="k", **options)
    truth = truth_of(model, "a + b + k", fitting=fitting)
    assert_same(fitted, truth)
    tested = truth.wald_test("k[T.q] = 0, k[T.r] = 0", scalar=True)
    close(
        [2 * fitted.tests[0]["statistic"], fitted.test("k").p_value],
        [tested.statistic, tested.pvalue],
        1e-6,
    )
    assert fitted.lr_statistic is None and "χ²(2)" in fitted.summary()


@each_model
def test_weighted_errors_in_two_ways(model):
    fitted = fit(FRAME, model, ["a", "b"], model=model, weights="w", cluster_by=["firm", "year"])
    truth = truth_of(model, "a + b", var_weights="w")
    scores = pd.DataFrame(truth.model.score_obs(truth.params.to_numpy()))
    sums = [scores.groupby(by).sum() for by in (FRAME.firm, FRAME.year, [FRAME.firm, FRAME.year])]
    meat = sum(sign * own.T @ own for sign, own in zip((1, 1, -1), sums, strict=True)).to_numpy()
    bread = truth.cov_params().to_numpy()
    close(fitted.covariance, bread @ meat @ bread * 12 / 11 * 5999 / 5997, 1e-7)


@each_model
def test_an_offset_a_scale_and_a_dependency_cost_no_digits(model):
    truth = truth_of(model, "a + b")
    moved = FRAME.assign(a=FRAME.a + 1e9, b=FRAME.b * 1e-9, one=0.1)
    fitted = fit(moved, model, ["a", "b", "one"], model=model)
    close(fitted.coefficients, [*truth.params.iloc[1:] * [1, 1e9], 0], 1e-10)
    close(fitted.std_errors, [*truth.bse.iloc[1:] * [1, 1e9], np.nan], 1e-7)
    close(fitted.predict(moved), truth.fittedvalues, 1e-9)
    twice = fit(FRAME.assign(again=2 * FRAME.a), model, ["a", "b", "again"], model=model)
    close(twice.coefficients, truth.params[["a", "b", "a"]] * [0.2, 1, 0.4])
    assert twice.dependencies[0]["columns"] == ["a", "again"] and twice.rank == 3
    near = fit(FRAME.assign(near=FRAME.a + FRAME.b * 2.0**-24), model, ["a", "near"], model=model)
    close(near.coefficients["near"], truth.params.b * 2**24, 1e-7)
    close(near.std_errors["near"], truth.bse.b * 2**24, 1e-7)


@each_model
def test_a_sorted_file_with_a_rare_level_takes_few_passes_on_any_workers(model):
    frame = FRAME.assign(k=FRAME.k.mask(FRAME.index % 500 == 0, "rare")).sort_values([model, "k"])
    frame.to_parquet("t.parquet", row_group_size=700)
    one, two = (
        fit("t.parquet", formula=f"{model} ~ a + b + k", model=model, workers=n) for n in (1, 2)
    )
    assert_same(one, truth_of(model, "a + b + k", frame))
    assert one.to_dict() == two.to_dict() and one.n_iterations <= 8


@each_model
def test_a_table_that_the_sample_holds_takes_one_more_pass(model, monkeypatch):
    monkeypatch.setattr(sample, "SAMPLE_NUMBERS", 10**6)
    ends = []
    fitted = fit(FRAME, model, ["a", "b"], model=model, progress=lambda rows, _: ends.append(rows))
    assert fitted.n_iterations == 1 and ends.count(len(FRAME)) == 2


@each_model
def test_a_table_many_times_the_sample_takes_three_more(model, monkeypatch):
    monkeypatch.undo()
    rng = np.random.default_rng(0)
    X = rng.normal(size=(1_200_000, 2))
    mean = FAMILIES[model].link.inverse(X @ [0.5, -0.3] - 1)
    y = rng.poisson(mean) if model == "poisson" else rng.random(len(X)) < mean
    fitted = fit((X, y), "y", model=model)
    design, means = np.c_[np.ones(len(X)), X], fitted.predict(X)
    covariance = np.linalg.inv(design.T * FAMILIES[model].variance(means) @ design)
    close(fitted.covariance, covariance, 1e-7, 1e-14)
    assert np.abs(covariance @ ((y - means) @ design)).max() < 1e-12 and fitted.n_iterations <= 3


@each_model
def test_a_coreset_needs_its_data_and_keeps_each_models_own_rows(model):
    frame = FRAME.assign(a=FRAME.a.mask(FRAME.z > 1), b=FRAME.b.mask(FRAME.z < -1))
    frame.to_csv("t.csv", index=False)
    coreset = compress("t.csv", categorical="k")
    assert_same(
        fit(coreset, model, ["a", "k"], model=model, data="t.csv"), truth_of(model, "a + k", frame)
    )
    with pytest.raises(NotExactError, match="`data`"):
        fit(coreset, model, ["a"], model=model)
    with pytest.raises(DataError, match="not the table"):
        fit(coreset, model, ["a"], model=model, data=frame.assign(a=-frame.a))


def test_shares_amounts_indicators_conditions_and_squares_as_targets_and_terms():
    frame = FRAME.assign(share=np.minimum(FRAME.poisson, 3) / 3, amount=FRAME.poisson * 1e7 + 0.5)
    frame["is_q"] = (frame.k == "q") * 1
    for model, target in (("logistic", "share"), ("poisson", "amount")):
        assert_same(
            fit(frame, target, ["a"], model=model), truth_of(model, "a", frame, target=target)
        )
    truth = truth_of("logistic", "a", frame, target="is_q")
    assert_same(fit(frame, "k=q", ["a"], categorical="k", model="logistic"), truth)
    assert_same(fit(frame, formula="I(k == 'q') ~ a", model="logistic"), truth)
    squares = fit(frame, "logistic", ["a"], model="logistic", poly=2)
    truth = truth_of("logistic", "a + I(a**2)")
    close(squares.std_errors, truth.bse.iloc[1:], 1e-7)
    close(squares.predict(frame), truth.fittedvalues)


def test_a_rate_with_its_exposure_for_weights_is_the_model_with_an_offset():
    fitted = fit(FRAME, formula="I(poisson / n) ~ a", model="poisson", weights="n")
    truth = smf.glm("poisson ~ a", FRAME, family=FAMILIES["poisson"], exposure=FRAME.n).fit(
        tol=1e-13
    )
    close(
        [fitted.coefficients["a"], fitted.std_errors["a"], fitted.deviance],
        [truth.params.a, truth.bse.a, truth.deviance],
        1e-7,
    )


@each_model
def test_groups_share_the_passes_and_one_may_fail(model):
    frame = FRAME.assign(**{model: FRAME[model] * (FRAME.k != "r")})
    fitted = fit(frame, model, ["a", "b"], model=model, by="k", robust=True)
    for name in "pq":
        assert_same(
            fitted.groups[name],
            truth_of(model, "a + b", frame[frame.k == name], {"cov_type": "HC0"}),
        )
    assert "is 0 in every row" in fitted.groups["r"].problem
    pooled = fit(FRAME, model, ["a"], model=model, by="state", pooled=True, cluster=True)
    assert_same(
        pooled,
        truth_of(model, "a", fitting={"cov_type": "cluster", "cov_kwds": {"groups": FRAME.state}}),
    )


@each_model
def test_scores(model):
    fitted, held_out = fit(FRAME[:3000], model, ["a", "b"], model=model), FRAME[3000:]
    score, y, predicted = fitted.score(held_out), held_out[model], fitted.predict(held_out)
    close(
        [score.mse, score.r2],
        [metrics.mean_squared_error(y, predicted), metrics.r2_score(y, predicted)],
    )
    if model == "poisson":
        close(score.mean_deviance, metrics.mean_poisson_deviance(y, predicted))
    else:
        close(
            [score.mean_deviance / 2, score.accuracy],
            [metrics.log_loss(y, predicted), ((predicted > 0.5) == y).mean()],
        )
    with pytest.raises(NotExactError, match="every row"):
        fitted.score(compress(held_out))
    with pytest.raises(NotExactError, match="predicts a mean"):
        fitted.predict(held_out, interval=0.9)


SEPARATED = {
    "wholly": ("logistic", (FRAME.a + FRAME.b > 0.3) * 1, "'[ab]', '[ab]'"),
    "by a level": ("logistic", FRAME.logistic * (FRAME.k != "q"), ": 'k=q' can"),
    "by the reference": ("logistic", FRAME.logistic | (FRAME.k == "p"), ": 'k=p' can"),
    "by it and another": ("poisson", FRAME.poisson * (FRAME.k == "q"), ": 'k=[pr]', 'k=[pr]' can"),
    "by one row": ("logistic", FRAME.logistic, ": 'lone' can"),
    "zeros": ("poisson", FRAME.poisson * (FRAME.k != "q"), ": 'k=q' can"),
}


@pytest.mark.parametrize("case", SEPARATED)
@pytest.mark.parametrize("has_sample", [True, False])
def test_separation_is_an_error_that_names_the_terms(case, has_sample, monkeypatch):
    monkeypatch.setattr(sample, "SAMPLE_NUMBERS", 4000 if has_sample else 20)
    model, y, named = SEPARATED[case]
    frame, ends = FRAME.assign(t=y, lone=(FRAME.index == 99) * (case == "by one row")), []
    with pytest.raises(DataError, match=f"separation.*{named}"):
        fit(
            frame, formula="t ~ a + b + k + lone", model=model, progress=lambda n, _: ends.append(n)
        )
    assert ends.count(len(frame)) == 2 or not (has_sample and "k=" in named)


def test_one_row_against_the_rest_is_no_separation():
    frame = FRAME.assign(t=(FRAME.a > 0.3) ^ (FRAME.index == (FRAME.a - 0.32).abs().argmin()))
    frame = frame.assign(
        t=frame.t * 1,
        u=FRAME.logistic,
        far=FRAME.a.mask(FRAME.index == FRAME.logistic.argmax(), 1.5e6),
    )
    for target, term in (("t", "a"), ("u", "far")):
        fitted = fit(frame, target, [term], model="logistic")
        misses = frame[target] - fitted.predict(frame)
        assert abs(misses.sum()) < 1e-9 and abs(misses @ frame[term]) < 1e-8


@given(st.integers(0, 10**6), st.sampled_from(list(FAMILIES)))
def test_a_small_table_is_fitted_just_where_a_linear_program_finds_no_separation(seed, model):
    rng = np.random.default_rng(seed)
    X = np.c_[np.ones(n := int(rng.integers(6, 30))), rng.integers(-2, 3, n), rng.random(n) < 0.2]
    y = (rng.random(n) < special.expit(X @ rng.normal(size=3))) * (1 if model == "logistic" else 2)
    is_free = (y == 0) | (model == "logistic")
    signed = X * np.where(y > 0, 1, -1)[:, None]
    fixed = {"A_eq": X[~is_free], "b_eq": np.zeros((~is_free).sum())}
    best = optimize.linprog(
        -signed[is_free].sum(axis=0), -signed, np.zeros(n), **fixed, bounds=(-1, 1)
    )
    frame = pd.DataFrame({"p": X[:, 1], "q": X[:, 2], "y": y})
    if best.fun < -1e-7:
        with pytest.raises(DataError, match="separation|every row"):
            fit(frame, "y", model=model)
    else:
        close((y - fit(frame, "y", model=model).predict(frame)) @ X, np.zeros(3), atol=1e-9)


@each_model
def test_a_huge_value_that_is_well_predicted_changes_nothing(model, monkeypatch):
    monkeypatch.setattr(sample, "SAMPLE_NUMBERS", 10**6)
    row = FRAME.index == FRAME[model].argmin()
    fitted = fit(FRAME.assign(a=FRAME.a.mask(row, -3.3e9)), model, ["a"], model=model)
    truth = truth_of(model, "a", FRAME[~row])
    close([fitted.coefficients["a"], fitted.std_errors["a"]], [truth.params.a, truth.bse.a], 1e-7)


def test_huge_and_constant_counts():
    counts = np.random.default_rng(0).poisson(1e9 * np.exp(FRAME.a[:300] / 9))
    fitted = fit(FRAME[:300].assign(t=counts), "t", ["a"], model="poisson")
    with mpmath.workdps(40):
        rows = zip(counts.tolist(), map(mpmath.mpf, fitted.predict(FRAME[:300])), strict=True)
        exact = sum(y * mpmath.log(mean) - mean - mpmath.loggamma(y + 1) for y, mean in rows)
    close(fitted.log_likelihood, float(exact), 1e-7)
    constant = fit(FRAME.assign(t=3), "t", ["a"], model="poisson")
    assert constant.r2 is None and 0 <= constant.deviance < 1e-9


def test_a_fit_that_has_not_converged_is_an_error(monkeypatch):
    monkeypatch.setattr(search, "MOST_TRIALS", 2)
    with pytest.raises(NumericalError, match="not converged after 2 passes"):
        fit(FRAME, "poisson", ["a", "b"], model="poisson")


@pytest.mark.parametrize(("model", "value"), [("logistic", 2), ("logistic", -1), ("poisson", -0.5)])
@pytest.mark.parametrize("options", [{}, {"by": "k"}], ids=str)
def test_a_target_out_of_range_is_named_with_its_line(model, value, options):
    FRAME.assign(t=FRAME[model].mask(FRAME.index == 4321, value)).to_csv("t.csv", index=False)
    with pytest.raises(DataError, match=f"line 4,?323, column 't': {value} is out of range"):
        fit("t.csv", "t", ["a"], model=model, **options)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"formula": "logistic ~ a | firm"}, "cannot go with `absorb`"),
        ({"target": "logistic", "absorb": "firm"}, "cannot go with `absorb`"),
        ({"formula": "logistic ~ [d ~ z]"}, "not logistic"),
        ({"formula": "logistic + poisson ~ a"}, "one target"),
        ({"formula": "logistic ~ a", "alpha": 1}, "not logistic"),
        ({"formula": "logistic ~ a", "by": "k", "fixed_effects": True}, "not logistic"),
        ({"formula": "k ~ a"}, r"I\(k == 'a'\)"),
    ],
)
def test_wrong_calls(options, cause):
    with pytest.raises(UsageError, match=cause):
        fit(FRAME, model="logistic", **options)


def test_the_commands():
    FRAME.to_csv("t.csv", index=False)
    call = "--formula", "poisson ~ a + b", "--model", "poisson"
    shown = run("fit", "t.csv", *call, "-o", "m.json", "--plot", "m.png").stdout
    assert "Poisson regression of poisson on 6,000 rows" in shown and "Deviance" in shown
    assert "these errors are too small" in shown
    run("predict", "m.json", "t.csv", "-o", "p.csv")
    truth = truth_of("poisson", "a + b")
    close(pd.read_csv("p.csv").predicted_poisson, truth.fittedvalues)
    close(run_json("score", "m.json", "t.csv")["mean_deviance"], truth.deviance / 6000)
    assert "only once" in run("fit", "-", *call, input=FRAME.to_csv(), status=2).stderr


@pytest.mark.parametrize("size", [1e6, 1e12, 1e15])
def test_the_deviance_of_huge_counts_keeps_its_digits(size):
    rng = np.random.default_rng(0)
    means = size * np.repeat([1.0, 2.0], 200)
    y = np.rint(means + np.sqrt(means) * rng.normal(size=400))
    frame = pd.DataFrame({"x": np.repeat([0.0, 1.0], 200), "y": y})
    with mpmath.workdps(50):
        halves = [list(map(mpmath.mpf, own)) for own in y.reshape(2, 200).tolist()]
        terms = (v * mpmath.log(v * 200 / sum(own)) for own in halves for v in own)
        deviance = float(2 * mpmath.fsum(terms))
    model = fit(frame, "y", model="poisson")
    close([model.deviance, 400 * model.score(frame).mean_deviance], [deviance] * 2, 1e-7)
