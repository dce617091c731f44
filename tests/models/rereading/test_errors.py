"""Robust and clustered errors by another pass, against pyfixest and statsmodels."""

import os

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from linearmodels import IV2SLS
from statsmodels.stats.diagnostic import het_breuschpagan
from statsmodels.stats.stattools import jarque_bera
from support import assert_same_table, close, crossed, feols, run, run_json

import lmsstream
from lmsstream import DataError, NotExactError, UsageError, compress, fit
from lmsstream.models.rereading import table

FRAME = crossed()
ERRORS = {
    "robust": ({"robust": True}, "hetero"),
    "firm": ({"cluster_by": "firm"}, {"CRV1": "firm"}),
    "around firm": ({"cluster_by": "state"}, {"CRV1": "state"}),
    "text": ({"cluster_by": "region"}, {"CRV1": "region"}),
    "two ways": ({"cluster_by": ["firm", "year"]}, {"CRV1": "firm + year"}),
    "two, few": ({"cluster_by": ["region", "state"]}, {"CRV1": "region + state"}),
}


@pytest.fixture(autouse=True)
def short_leaves(small_leaves, monkeypatch):
    monkeypatch.setattr(table, "_LEAF_NUMBERS", 1)


def assert_same_errors(model, truth):
    names = list(model.coefficients)
    close(model.coefficients, truth.coef()[names])
    close(model.std_errors, truth.se()[names])
    close(model.p_values, truth.pvalue()[names], 1e-7, 1e-15)
    close(model.to_frame().loc[names, ["lower", "upper"]], truth.confint().loc[names])


@pytest.mark.parametrize("errors", ERRORS)
@pytest.mark.parametrize("weights", [None, "w"])
@pytest.mark.parametrize("effects", ["", "| firm + year", "| firm + year + region"])
@pytest.mark.parametrize("is_iv", [False, True], ids=["ols", "iv"])
def test_errors_equal_pyfixests(errors, weights, effects, is_iv):
    ours, theirs = ERRORS[errors]
    formula = f"y ~ a + b {'+ [d ~ z + z2]' * is_iv} {effects}"
    truth = feols(
        f"y ~ a + b {effects} {'| d ~ z + z2' * is_iv}", FRAME, weights=weights, vcov=theirs
    )
    model = fit(FRAME.assign(a=FRAME.a + 1e9), formula=formula, weights=weights, **ours)
    assert_same_errors(model, truth)
    if not effects:
        model = fit(FRAME, formula=formula, weights=weights, **ours)
        order = [truth._coefnames.index(own) for own in ("Intercept", *model.coefficients)]
        close(model.covariance, truth._vcov[np.ix_(order, order)], 1e-7)


@pytest.mark.parametrize("errors", ["robust", "firm", "two ways"])
def test_counts_are_repeated_rows_and_each_target_has_its_own(errors):
    ours, theirs = ERRORS[errors]
    repeated = FRAME.loc[FRAME.index.repeat(FRAME.n)].reset_index()
    model = fit(FRAME, formula="y + d ~ a + b | firm + year", freq_weights="n", **ours)
    for target, own in model.targets.items():
        assert_same_errors(own, feols(f"{target} ~ a + b | firm + year", repeated, vcov=theirs))


@pytest.mark.parametrize("intercept", [True, False])
def test_a_wide_weighted_model(intercept):
    rng = np.random.default_rng(0)
    X, w = rng.normal(size=(5000, 150)) + 0.3, rng.uniform(0.2, 3, 5000)
    frame = pd.DataFrame(X).add_prefix("x").assign(y=X[:, 0] * rng.normal(size=5000), w=w)
    model = fit(frame, "y", weights="w", robust=True, intercept=intercept)
    truth = sm.WLS(frame.y, sm.add_constant(X) if intercept else X, w).fit(
        cov_type="HC1", use_t=True
    )
    assert_same_table(model, truth, intercept)


def test_the_pass_gives_the_residuals_tests_too():
    model = fit(FRAME, formula="y ~ a + b + k", robust=True)
    truth = smf.ols("y ~ a + b + k", FRAME).fit()
    close(model.breusch_pagan["statistic"], het_breuschpagan(truth.resid, truth.model.exog)[0])
    close(model.jarque_bera["statistic"], jarque_bera(truth.resid)[0])
    assert model.breusch_pagan["df"] == 4


def test_a_quadratic_model():
    model = fit(FRAME.assign(a=FRAME.a + 1e4), "y", ["a", "b"], poly=2, robust=True)
    truth = smf.ols("y ~ a + b + I(a**2) + a:b + I(b**2)", FRAME).fit(cov_type="HC1")
    close([model.std_errors[own] for own in ("a^2", "a*b", "b^2")], truth.bse.iloc[3:])


def test_the_first_stage_is_tested_under_the_same_errors():
    model = fit(FRAME, formula="y ~ a + [d ~ z + z2]", cluster_by="state", weights="w")
    truth = IV2SLS.from_formula("d ~ 1 + a + z + z2", FRAME, weights=FRAME.w)
    truth = truth.fit(cov_type="clustered", clusters=FRAME.state, debiased=True)
    close(
        model.first_stage["d"]["f_statistic"], truth.wald_test(formula=["z = 0", "z2 = 0"]).stat / 2
    )


@pytest.mark.parametrize("joint", ["pooled", "fixed_effects"])
def test_groups_take_any_clusters(joint):
    formula = "y ~ a + b" + " | firm" * (joint == "fixed_effects")
    for name in ("firm", "around firm", "text", "two ways"):
        ours, theirs = ERRORS[name]
        model = fit(FRAME, "y", ["a", "b"], by="firm", weights="w", **ours, **{joint: True})
        assert_same_errors(model, feols(formula, FRAME, weights="w", vcov=theirs))


def test_each_groups_model_has_its_own_errors_and_one_may_fail():
    frame = FRAME.assign(state=FRAME.state.mask(FRAME.k == "r", 0))
    model = fit(frame, "y", ["a", "b"], by="k", cluster_by="state")
    for name in "pq":
        assert_same_errors(
            model.groups[name], feols("y ~ a + b", frame[frame.k == name], vcov={"CRV1": "state"})
        )
    assert "two clusters" in model.groups["r"].problem


def test_a_cluster_is_no_feature_unless_it_is_named_and_may_be_a_combination():
    frame = FRAME[["y", "a", "year", "region"]]
    for source, data in ((frame, None), (compress(frame), frame)):
        for naming in ({"target": "y"}, {"formula": "y ~ ."}):
            assert "year" not in fit(source, cluster_by="year", data=data, **naming).features
        model = fit(source, "y", ["a", "year"], cluster_by="year", data=data)
        assert_same_errors(model, feols("y ~ a + year", frame, vcov={"CRV1": "year"}))
        model = fit(source, "y", ["a"], cluster_by="year:region", data=data)
        cells = frame.assign(cell=frame.region + frame.year.astype(str))
        assert_same_errors(model, feols("y ~ a", cells, vcov={"CRV1": "cell"}))


def test_what_rests_on_one_cluster_has_no_error_as_with_groups():
    frame = FRAME.assign(flag=FRAME.state == 3)
    by_pass = fit(frame, "y", ["a", "flag"], cluster_by="state")
    by_groups = fit(frame, "y", ["a", "flag"], by="state", pooled=True, cluster=True)
    assert by_pass.std_errors["flag"] is by_groups.std_errors["flag"] is by_pass.f_statistic is None
    close(by_pass.std_errors["a"], by_groups.std_errors["a"])
    few = frame.assign(three=frame.firm % 3, level=frame.firm % 3)
    assert all(fit(few, "y", ["a", "level"], cluster_by="three").std_errors.values())


def test_two_ways_may_give_a_covariance_that_is_not_positive():
    rng = np.random.default_rng(1)
    frame = pd.DataFrame(rng.normal(size=(400, 9)), columns=[*"abcdefgh", "y"])
    frame = frame.assign(p=rng.integers(0, 5, 400), q=rng.integers(0, 6, 400))
    fit(frame, "y", cluster_by=["p", "q"], out="m.json")
    model = lmsstream.load_model("m.json")
    truth = feols(f"y ~ {' + '.join('abcdefgh')}", frame, vcov={"CRV1": "p + q"})
    assert np.linalg.eigvalsh(truth._vcov)[0] < 0 and truth.se().isna().any()
    close([model.intercept_std_error, *model.std_errors.values()], truth.se())
    known = truth.se().notna().to_numpy()
    close(model.covariance[np.ix_(known, known)], truth._vcov[np.ix_(known, known)])
    first = truth.se().iloc[1:].first_valid_index()
    close(model.test(first).statistic, truth.tstat()[first] ** 2)
    assert model.f_statistic is None and "not positive" in model.summary()


@pytest.mark.parametrize(
    "options", [{}, {"method": "sketch"}, {"folds": 3, "fold_rule": "blocks"}, {"where": "z < 1"}]
)
def test_a_coreset_with_its_data_gives_what_the_source_gives(options):
    frame = FRAME.assign(b=FRAME.b.mask(FRAME.z2 > 1), a=FRAME.a.mask(FRAME.z2 < -1))
    frame.to_csv("t.csv", index=False)
    frame.to_parquet("t.parquet")
    compress("t.csv", "c.npz", columns=["y", "a", "b"], categorical="k", weights="w", **options)
    rows = frame.query(options.get("where", "index >= 0"))
    for data in ("t.csv", "t.parquet", frame):
        for complete, kept in ((False, rows.dropna(subset="a")), (True, rows.dropna())):
            model = fit(
                "c.npz", "y", ["a", "k"], cluster_by="firm", data=data, complete_cases=complete
            )
            truth = feols("y ~ a + k", kept, weights="w", vcov={"CRV1": "firm"})
            close(model.std_errors, truth.se().iloc[1:])


def test_merged_runs_and_a_selection_of_groups():
    FRAME[:1500].to_csv("a.csv", index=False, sep=";")
    FRAME[1500:].to_parquet("b.parquet")
    options = {"columns": ["y", "a"], "by": "k"}
    merged = lmsstream.merge([compress(own, **options) for own in ("a.csv", "b.parquet")])
    for coreset, frame in ((merged, FRAME), (merged.select(["p", "r"]), FRAME[FRAME.k != "q"])):
        model = fit(coreset, "y", pooled=True, cluster_by="firm", data=["a.csv", "b.parquet"])
        assert_same_errors(model, feols("y ~ a", frame, vcov={"CRV1": "firm"}))


OTHERS = {
    "a row fewer": lambda frame: frame[:-1],
    "one value": lambda frame: frame.assign(y=frame.y + 0.01 * (frame.index == 77)),
    "shuffled column": lambda frame: frame.assign(a=frame.a.to_numpy()[::-1]),
    "shifted column": lambda frame: frame.assign(a=frame.a + 1e-3 * frame.b),
    "a gap": lambda frame: frame.assign(a=frame.a.mask(frame.index == 77)),
}


@pytest.mark.parametrize("other", OTHERS)
@pytest.mark.parametrize("options", [{}, {"absorb": "firm"}, {"derive": "e=exp(b)"}], ids=str)
def test_other_data_is_refused(other, options):
    FRAME.to_parquet("t.parquet")
    for coreset in (compress(FRAME, **options), compress("t.parquet", **options)):
        with pytest.raises(DataError, match="not the table that was compressed"):
            fit(coreset, "y", ["a"], robust=True, data=OTHERS[other](FRAME))


def test_a_files_checksum_covers_the_columns_that_the_model_does_not_use():
    FRAME.to_parquet("t.parquet")
    with pytest.raises(DataError, match="some of its values differ"):
        fit(compress("t.parquet"), "y", ["a"], robust=True, data=FRAME.assign(b=FRAME.b + 1))


def test_a_stored_path_is_never_opened_unasked_and_no_pass_is_made_without_need():
    FRAME.to_csv("t.csv", index=False)
    coreset = compress("t.csv", columns=["y", "a"])
    for options in ({"robust": True}, {"cluster_by": "firm"}):
        with pytest.raises(NotExactError, match="`data`"):
            fit(coreset, "y", **options)
    passes = []
    quartic = compress("t.csv", columns=["y", "a"], degree=4, absorb="firm")
    model = fit(quartic, "y", robust=True, data="t.csv", progress=lambda *own: passes.append(own))
    assert_same_errors(model, feols("y ~ a | firm", FRAME, vcov="hetero"))
    model = fit(
        compress("t.csv", columns=["y", "a"], by="state"), "y", pooled=True, cluster_by="state"
    )
    assert_same_errors(model, feols("y ~ a", FRAME, vcov={"CRV1": "state"}))
    assert not passes


def test_a_row_without_its_cluster():
    frame = FRAME.assign(firm=FRAME.firm.mask(FRAME.index % 50 == 9))
    model = fit(frame, "y", ["a"], cluster_by="firm")
    assert_same_errors(model, feols("y ~ a", frame.dropna(), vcov={"CRV1": "firm"}))
    assert model.n_dropped == 80
    with pytest.raises(DataError, match="row 9, column 'firm': the cluster is missing"):
        fit(compress(frame, columns=["y", "a"]), "y", cluster_by="firm", data=frame)


def test_a_pipe_has_robust_errors_from_fourth_moments_and_no_others():
    model = fit(iter([FRAME]), "y", ["a", "b"], robust=True)
    assert_same_errors(model, feols("y ~ a + b", FRAME, vcov="hetero"))
    for options in ({"robust": True, "weights": "w"}, {"cluster_by": "firm"}):
        with pytest.raises(UsageError, match="only once"):
            fit(iter([FRAME]), "y", ["a"], **options)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"cluster_by": ["firm", "year", "k"]}, "one column or two"),
        ({"cluster_by": "firm", "robust": True}, "robust too"),
        ({"cluster_by": "firm", "model": "ridge"}, "not ridge"),
        ({"cluster_by": "frim"}, "Did you mean 'firm'"),
        ({"robust": True, "data": FRAME}, "goes with a coreset"),
        ({"cluster_by": "k", "where": "k == 'p'"}, "two clusters"),
    ],
)
def test_wrong_calls(options, cause):
    with pytest.raises(lmsstream.LmsstreamError, match=cause):
        fit(FRAME, "y", ["a"], **options)


def test_the_command_reads_several_files_or_a_pipe_and_writes_over_none():
    FRAME[:900].to_csv("a.csv", index=False)
    FRAME[900:].to_csv("b.csv", index=False)
    compress(["a.csv", "b.csv"], "c.npz", columns=["y", "a"])
    call = "fit", "c.npz", "--target", "y", "--cluster-by", "firm,year"
    model = run_json(*call, "--data", "a.csv", "--data", "b.csv", "--workers", 1)
    close(model["std_errors"], feols("y ~ a", FRAME, vcov={"CRV1": "firm + year"}).se().iloc[1:])
    shown = run(*call, "--data", "-", input=FRAME.to_csv(index=False)).stdout
    assert "clustered by firm (305 clusters) and year (12 clusters)" in shown
    assert (
        "--data" in run(*call, status=2).stderr and "--data" in run(*call, "a.csv", status=2).stderr
    )
    assert "--cluster-by firm?" in run("fit", "a.csv", "--cluster", "firm", status=2).stderr
    assert (
        "is an input"
        in run(*call, "--data", "*.csv", "-o", "a.csv", "--overwrite", status=2).stderr
    )
    assert sorted(os.listdir()) == ["a.csv", "b.csv", "c.npz"]


@pytest.mark.parametrize("rows", [300, 90_000])
@pytest.mark.parametrize(
    "options",
    [
        {"formula": "y ~ treated + a | state + year"},
        {"formula": "y ~ treated + a | year"},
        {"formula": "y ~ treated + [a ~ z] | state + year"},
        {"formula": "y ~ treated + a", "by": "year", "fixed_effects": True},
    ],
    ids=str,
)
def test_one_treated_cluster_gives_no_error_under_effects_that_cross_it(options, rows, monkeypatch):
    monkeypatch.undo()
    rng, index = np.random.default_rng(0), np.arange(rows)
    frame = pd.DataFrame(rng.normal(size=(rows, 3)), columns=["y", "a", "z"])
    frame = frame.assign(state=index % 30, year=index // 30 % 10, z=frame.z + frame.a)
    for states in (1, 2):
        frame["treated"] = (frame.state < states) & (frame.year >= 5)
        errors = fit(frame, cluster_by="state", **options).std_errors
        assert (errors["treated"] is None) == (states == 1) and errors["a"] > 0


def test_two_clusters_whose_first_marks_are_alike_are_told_apart():
    frame = FRAME.assign(g=16660 + FRAME.firm % 40, pair=(FRAME.firm % 40).isin([18, 19]) * 1)
    truth = feols("y ~ a + pair", frame, vcov={"CRV1": "g"})
    assert_same_errors(fit(frame, "y", ["a", "pair"], cluster_by="g"), truth)
