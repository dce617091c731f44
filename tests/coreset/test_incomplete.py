"""Each model keeps its own rows, whatever the other columns lack."""

import itertools
import json
import pickle

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from hypothesis import given
from hypothesis import strategies as st
from sklearn.linear_model import RidgeCV
from sklearn.model_selection import PredefinedSplit
from support import (
    assert_holds_frame,
    assert_same_table,
    assert_stands_for,
    close,
    golden_folds,
    outcomes,
    panel,
    run,
    run_json,
    shared,
    spoilt,
    with_gaps,
)

from lmsstream import (
    DataError,
    NotExactError,
    RunError,
    StreamingCoreset,
    compress,
    fit,
    fit_estimator,
    load,
    merge,
    verify,
)
from lmsstream.report.description import describe
from lmsstream.table import limits

pytestmark = pytest.mark.usefixtures("small_leaves")
WHOLE = with_gaps(panel(), {"a": 0.1, "b": 0.3, "y": 0.05, "k": 0.1})
FRAME = WHOLE[["a", "b", "c", "y"]]
AIR_MODELS = [
    ("CO(GT)", ["PT08.S1(CO)", "T", "RH"]),
    ("CO(GT)", ["NOx(GT)", "NO2(GT)"]),
    ("C6H6(GT)", ["PT08.S2(NMHC)"]),
    ("NMHC(GT)", ["CO(GT)", "C6H6(GT)"]),
    ("NOx(GT)", ["PT08.S3(NOx)", "T", "AH"]),
    ("NO2(GT)", ["PT08.S4(NO2)", "PT08.S5(O3)", "CO(GT)"]),
    ("T", ["RH", "AH"]),
    ("NO2(GT)", ["NOx(GT)"]),
    ("NMHC(GT)", ["NOx(GT)", "T"]),
    ("RH", ["NMHC(GT)", "CO(GT)", "NO2(GT)", "PT08.S1(CO)"]),
]


def test_ten_models_from_one_coreset_of_the_air_quality_file():
    path = shared("wild/AirQualityUCI.csv")
    frame = pd.read_csv(path, sep=";", decimal=",").iloc[:, 2:15].replace(-200, np.nan)
    assert compress(path, "air.npz", na_values=-200).n_rows == 827 and verify("air.npz", path)
    counts = []
    for target, features in AIR_MODELS:
        truth = sm.OLS(frame[target], sm.add_constant(frame[features]), missing="drop").fit()
        assert_same_table(model := fit("air.npz", target, features), truth)
        counts.append(model.n_rows)
    assert counts[0] == 7344 and len(set(counts)) > 6


@given(st.integers(0, 2**32), st.sampled_from(["rows", "sketch"]), st.booleans())
def test_any_columns_are_exact_on_the_rows_that_have_them(seed, method, is_weighted):
    rng = np.random.default_rng(seed)
    table = rng.lognormal(size=(2500, 5)) + rng.choice([0, 1e9], 5)
    table[rng.random(table.shape) < rng.choice([0, 0.02, 0.4], 5)] = np.nan
    weights = rng.lognormal(size=2500) if is_weighted else None
    coreset = StreamingCoreset(method=method).update(table, sample_weight=weights).result()
    places = np.flatnonzero(rng.permutation(5) < rng.integers(1, 6))
    own = coreset.complete_in([f"x{j}" for j in places])
    used = ~np.isnan(table[:, places]).any(axis=1)
    assert own.n_dropped == (~used).sum()
    assert_stands_for(merge([own]), table[:, places], weights, used)


@pytest.mark.parametrize(
    "options", [{}, {"method": "sketch"}, {"degree": 4}, {"folds": 3, "by": "g", "weights": "w"}]
)
def test_the_complete_rows_are_those_that_dropping_leaves(options):
    options |= {"columns": ["a", "b", "y", "k"], "categorical": "k"}
    kept, dropped = (compress(WHOLE, missing=own, **options) for own in (None, "drop"))
    for name in ("rows", "weights", "index", "columns", "fold", "group", "n_rows", "n_dropped"):
        np.testing.assert_array_equal(getattr(kept, name), getattr(dropped, name))
    assert kept != dropped and kept == pickle.loads(pickle.dumps(kept))
    loose = (fit(own, "y", ["a"], complete_cases=True).to_dict() for own in (kept, dropped))
    assert next(loose) == next(loose)


def test_a_table_without_gaps_has_nothing_more_in_its_file():
    compress(FRAME.dropna(), "c.npz")
    assert set(np.load("c.npz")) == {"meta", "rows", "weights", "index", "columns"}
    assert "incomplete" not in json.loads(str(np.load("c.npz")["meta"]))


@pytest.mark.parametrize("method", ["rows", "sketch"])
@pytest.mark.parametrize("offset", [0, 1e9])
def test_every_way_in_gives_each_model_its_own_rows(method, offset):
    moved = WHOLE.assign(a=WHOLE.a + offset)
    options = {"columns": ["a", "b", "c", "y", "k"], "categorical": "k", "method": method}
    moved[:1400].to_parquet("first.parquet"), moved[1400:].to_csv("rest.csv", index=False)
    stream = StreamingCoreset(**options)
    for start in range(0, 3000, 130):
        stream.update(moved[start : start + 130])
    halves = [compress(name, **options) for name in ("first.parquet", "rest.csv")]
    compress("first.parquet", "appended.npz", **options)
    compress("rest.csv", "appended.npz", append=True, **options)
    coresets = [compress(moved, **options), stream.result(), merge(halves), load("appended.npz")]
    for coreset, formula in itertools.product(coresets, ["y ~ c", "y ~ k + a", "c ~ b + a"]):
        model, truth = fit(coreset, formula=formula), smf.ols(formula, WHOLE).fit()
        assert (model.n_rows, model.n_dropped) == (truth.nobs, 3000 - truth.nobs)
        close(model.coefficients, truth.params[1:])
        close(model.std_errors, truth.bse[1:])
        close([model.r2, model.aic], [truth.rsquared, truth.aic])
    assert all(verify(own, ["first.parquet", "rest.csv"]) for own in coresets)


def test_weights_and_fourth_moments():
    coreset = compress(WHOLE, columns=["a", "b", "y"], weights="w")
    assert_same_table(fit(coreset, "y", ["a"]), smf.wls("y ~ a", WHOLE, weights=WHOLE.w).fit())
    coreset = compress(FRAME, degree=4)
    truth = smf.ols("y ~ a + c", WHOLE).fit(cov_type="HC1", use_t=True)
    assert_same_table(fit(coreset, "y", ["a", "c"], robust=True), truth)
    close(
        fit(coreset, "y", ["c"], poly=2).coefficients,
        smf.ols("y ~ c + I(c**2)", WHOLE).fit().params[1:],
    )


def test_a_level_that_only_incomplete_rows_have_is_in_the_models_that_use_them():
    frame = WHOLE.assign(k=WHOLE.k.mask(WHOLE.b.isna() & (WHOLE.c > 4), "new"))
    frame["k"] = frame.k.mask(frame.a.isna() & (frame.c < -1), "other")
    coreset = compress(frame, formula="y ~ a + b + c * k")
    assert "k=new" not in coreset.columns
    for formula, last in (("y ~ b + k", "k=other"), ("y ~ a + c * k", "c:k=r")):
        used = frame.dropna(subset=[name for name in "yabck" if name in formula])
        model, truth = fit(coreset, formula=formula), smf.ols(formula, used).fit()
        assert (model.n_rows, model.rank) == (truth.nobs, truth.df_model + 1)
        close(model.predict(frame.loc[truth.fittedvalues.index]), truth.fittedvalues)
        assert last in model.features or model.levels["k"][0] == last[2:]
    assert fit(coreset, "y", ["k=new"]).n_rows == frame[["y", "k"]].notna().all(axis=1).sum()


def test_groups_and_their_selections():
    frame = WHOLE.assign(b=WHOLE.b.mask(WHOLE.g == 3), g=WHOLE.g.mask(WHOLE.c > 4.9))
    coreset = compress(frame, columns=["a", "b", "c", "y"], by="g")
    assert "3" not in coreset.groups and "3" not in fit(coreset, "y").groups
    models = fit(coreset, "y", ["a"]).groups
    for group, own in frame.groupby("g"):
        assert_same_table(models[f"{group:.0f}"], smf.ols("y ~ a", own).fit())
    assert_same_table(
        fit(coreset.select(3), "y", ["a"], pooled=True), smf.ols("y ~ a", frame[frame.g == 3]).fit()
    )
    used = frame.dropna(subset=["y", "a", "g"])
    truth = smf.ols("y ~ a", used).fit(cov_type="cluster", cov_kwds={"groups": used.g.astype(int)})
    close(fit(coreset, "y", ["a"], pooled=True, cluster=True).std_errors, truth.bse[1:])
    close(
        fit(coreset, "y", ["a"], fixed_effects=True).std_errors,
        smf.ols("y ~ C(g) + a", used).fit().bse[-1:],
    )
    for group, own in coreset.by_group().items():
        own.save(f"{group}.npz")
    assert merge([f"{group}.npz" for group in range(12)]) == coreset
    assert verify("3.npz", frame)


def test_folds_go_by_position_for_every_model():
    coreset = compress(FRAME, folds=4)
    used = FRAME[["y", "a", "c"]].notna().all(axis=1)
    alphas = np.logspace(0, 4, 30)
    ridge = RidgeCV(alphas, scoring="neg_mean_squared_error")
    cv = PredefinedSplit(golden_folds(3000, 4)[used])
    found = fit_estimator(ridge, coreset, "y", ["a", "c"])
    truth = ridge.set_params(cv=cv).fit(FRAME.loc[used, ["a", "c"]], FRAME.y[used])
    close(
        [found.alpha_, found.best_score_, *found.coef_],
        [truth.alpha_, truth.best_score_, *truth.coef_],
    )
    close(fit(coreset, "y", ["a", "c"], model="ridge", alpha=alphas).coefficients, truth.coef_)
    own = coreset.complete_in(["y", "a", "c"])
    X, y, weights = coreset.xy("y", ["a", "c"])
    np.testing.assert_array_equal(
        np.column_stack([X, y]), FRAME[["a", "c", "y"]].to_numpy()[own.index]
    )
    np.testing.assert_array_equal(own.fold, golden_folds(3000, 4)[own.index])
    close(weights.sum(), used.sum(), 1e-12)
    close(coreset.xy("y", ["a", "c"], complete_cases=True)[2], coreset.weights, 0)


@pytest.mark.parametrize(
    "options", [[], ["--method", "sketch"], ["--folds", "2", "--by", "g", "--categorical", "k"]]
)
def test_where_no_row_is_complete(options):
    frame = WHOLE.assign(a=WHOLE.a.mask(WHOLE.c > 1), b=WHOLE.b.mask(WHOLE.c <= 1))
    frame.to_csv("t.csv", index=False)
    run("compress", "t.csv", "--columns", "a,b,c,y", "--out", "c.npz", *options)
    coreset = load("c.npz")
    assert coreset.rows.shape[0] == coreset.n_rows == len(coreset.to_frame()) == 0
    assert json.loads(str(np.load("c.npz")["meta"]))["format_version"] == 2
    pooled = {"pooled": "--by" in options}
    assert_same_table(fit(coreset, "y", ["a", "c"], **pooled), smf.ols("y ~ a + c", frame).fit())
    close(run_json("info", "c.npz")["std"]["b"], frame.b.std())
    assert "set apart" in run("info", "c.npz").stdout.lower() and verify(coreset, "t.csv")
    for asked in ({}, {"features": ["a", "b"]}, {"features": ["a"], "complete_cases": True}):
        with pytest.raises(DataError, match="no rows left: 3,000 of 3,000 .*'a'"):
            fit(coreset, "y", **asked, **pooled)
    both = merge([coreset, coreset], allow_repeats=True)
    assert fit(both, "y", ["b"], **pooled).n_rows == 2 * frame[["y", "b"]].notna().all(axis=1).sum()


def test_a_copy_is_known_although_no_row_is_complete():
    frame = FRAME.assign(a=FRAME.a.mask(FRAME.c > 1), b=FRAME.b.mask(FRAME.c <= 1))
    frame.to_csv("t.csv", index=False), frame.to_parquet("t.parquet")
    with pytest.raises(DataError, match="counted twice"):
        compress(["t.csv", "t.parquet"])
    frame[::-1].to_parquet("t.parquet")
    assert compress(["t.csv", "t.parquet"]).n_dropped == 6000


def many_patterns():
    """Each leaf has under 1,000, and the table more."""
    rng = np.random.default_rng(0)
    return np.where(rng.random((6000, 14)) < 0.25, np.nan, rng.normal(size=(6000, 14)))


def test_past_the_limit_the_patterns_are_given_up_for_any_workers(caplog):
    np.save("t.npy", table := many_patterns())
    first, second = (compress("t.npy", workers=count) for count in (1, 2))
    assert first == second == compress("t.npy", missing="drop") and "fit SOURCE" in caplog.text
    assert_holds_frame(first, pd.DataFrame(table).add_prefix("x"))
    with pytest.raises(NotExactError, match="`fit SOURCE`"):
        fit(first, "x0", ["x1"])
    assert fit("t.npy", "x0", ["x1"]).n_rows == (~np.isnan(table[:, :2]).any(axis=1)).sum()
    assert compress("t.npy", max_rows=1000, workers=1) == compress(
        "t.npy", max_rows=1000, workers=2
    )
    assert fit(compress("t.npy", max_rows=1000), "x0", ["x1"]).n_rows > 500


def test_a_few_patterns_are_kept_whatever_their_size(monkeypatch):
    monkeypatch.setattr(limits, "MAX_INCOMPLETE_NUMBERS", 100)
    table = many_patterns()
    assert fit(compress(table[:, :4]), "x0", ["x1"]).n_rows > 3000
    with pytest.raises(NotExactError, match="too many"):
        fit(compress(table[:, :5]), "x0", ["x1"])


def test_levels_past_a_limit_in_incomplete_rows_alone_do_not_stop_the_run():
    frame = FRAME.assign(k=np.where(FRAME.b.isna(), np.arange(3000) % 150, 0))
    halves = [
        compress(own, columns=list(frame), categorical="k", method="rows")
        for _, own in frame.groupby(frame.k < 75)
    ]
    assert halves[0].node.incomplete and merge(halves).node.incomplete is None
    coreset = compress(frame, categorical="k")
    assert coreset.method == "rows" and verify(coreset, frame)
    close(fit(coreset, "y", ["k", "c"]).r2, smf.ols("y ~ C(k) + c", frame).fit().rsquared)


def test_a_merge_with_rows_that_were_dropped_refuses_what_it_cannot_give():
    first, rest = compress(FRAME[:1500]), compress(FRAME[1500:], missing="drop")
    with pytest.raises(NotExactError, match="dropped only for gaps in"):
        fit(merge([first, rest]), "y", ["c"])
    clean = compress(FRAME[1500:].dropna(), missing="drop")
    both = pd.concat([FRAME[:1500], FRAME[1500:].dropna()])
    for order in ([first, clean], [clean, first]):
        assert_same_table(fit(merge(order), "y", ["c"]), smf.ols("y ~ c", both).fit())


@pytest.mark.parametrize("change", ["value", "pattern", "row"])
def test_verify_sees_a_change_in_an_incomplete_row(change):
    coreset, frame = compress(FRAME), FRAME.copy()
    row = frame.index[frame.b.isna() & frame.a.notna()][5]
    columns, value = {"value": ("c", 40.0), "pattern": ("a", np.nan), "row": (list(frame), np.nan)}[
        change
    ]
    frame.loc[row, columns] = value
    assert verify(coreset, FRAME) and not verify(coreset, frame)


def test_a_gap_mark_in_an_incomplete_row_is_found_and_a_gap_is_no_zero():
    frame = FRAME.assign(a=(FRAME.a + 100).mask(FRAME.b.isna() & (FRAME.c > 4.9), -99))
    with pytest.raises(DataError, match="'a' holds -99 .* run from 9"):
        compress(frame)
    assert compress(frame, missing="drop").n_rows == len(frame.dropna())


@pytest.mark.parametrize("method", ["rows", "sketch"])
def test_rounding_is_judged_on_the_models_own_rows(method):
    total = np.where(FRAME.a.isna(), 0.5, 0.1 * FRAME.c + (1 - 0.1 * FRAME.c) * (1 + 2e-16))
    model = fit(compress(FRAME.assign(total=total), method=method), "y", ["a", "total"])
    assert model.dependencies == [{"columns": ["total"], "intercept": True}]


def test_the_memory_for_incomplete_rows_is_projected():
    from lmsstream.pipeline.preview import preview

    table = many_patterns()[:1000]
    limit = preview(table, workers=1)["memory_bytes"]
    assert compress(table, memory=limit, missing="drop").n_rows
    with pytest.raises(RunError, match="`missing='drop'`"):
        compress(table, memory=limit)


@pytest.mark.parametrize("method", ["rows", "sketch"])
@pytest.mark.filterwarnings("ignore::RuntimeWarning")
def test_no_edit_of_the_incomplete_rows_gives_a_traceback(method):
    compress(WHOLE[:200], "c.npz", columns=["a", "y", "k"], categorical="k", method=method)
    arrays = dict(np.load("c.npz"))
    meta = json.loads(str(arrays["meta"]))

    def use(edit):
        np.savez("d.npz", **arrays | {"meta": json.dumps(meta | {"incomplete": edit})})
        describe(coreset := load("d.npz"))
        fit(coreset, "y", ["k"]).summary(), fit(coreset, "y", ["a"])
        merge([coreset, coreset], allow_repeats=True).save("e.npz")

    jobs = (lambda edit=edit: use(edit) for edit in spoilt(meta["incomplete"]))
    assert set(outcomes(jobs)) == {"works", "refused"}


@pytest.mark.parametrize("method", ["rows", "sketch"])
def test_single_precision_is_known_where_no_row_is_complete(method):
    frame = pd.DataFrame(
        np.random.default_rng(0).normal(size=(600, 5)).astype("f4"), columns=list("abuvy")
    )
    frame = frame.assign(s=frame.a + frame.b, u=frame.u[::2], v=frame.v[1::2])
    assert fit(compress(frame, method=method), "y", ["a", "b", "s"]).rank == 3


def test_a_level_is_known_although_its_products_are_all_zero():
    frame = WHOLE.dropna().copy()
    frame.loc[frame.k == "p", ["a", "b"]] = 0, np.nan
    compress(frame, "c.npz", formula="y ~ a:k + b")
    model = fit("c.npz", formula="y ~ a:k")
    close(
        model.predict(frame),
        smf.ols("y ~ I(a * (k == 'q')) + I(a * (k == 'r'))", frame).fit().fittedvalues,
    )


@pytest.mark.parametrize("method", ["rows", "sketch"])
@pytest.mark.parametrize("first_has_gaps", [True, False])
def test_incomplete_rows_are_merged_by_the_names_of_their_columns(method, first_has_gaps):
    frame = panel()[["a", "b", "k", "y"]]
    frame.loc[0 if first_has_gaps else 1500 :: 3, "b"] = np.nan
    halves = frame[:1500], frame[1500:].iloc[:, ::-1]
    merged = merge([compress(own, categorical="k", method=method) for own in halves])
    truth = smf.ols("y ~ k + a", frame).fit()
    assert_same_table(fit(merged, "y", ["k", "a"]), truth)


@pytest.mark.parametrize("robust", [False, True])
def test_complete_cases_of_a_source_are_those_of_its_coreset(robust):
    frame = with_gaps(panel()[["a", "b", "y"]], {"b": 0.3})
    truth = smf.ols("y ~ a", frame.dropna()).fit(
        cov_type="HC1" if robust else "nonrobust", use_t=True
    )
    model = fit(frame, "y", ["a"], complete_cases=True, robust=robust)
    assert_same_table(model, truth)
    assert fit(frame, "y", ["a"], columns=list(frame), complete_cases=True).n_rows == truth.nobs
    with pytest.raises(ValueError, match="is for a coreset"):
        model.score(frame, complete_cases=True)
