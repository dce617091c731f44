"""Absorbed effects, against QR with an indicator for every level, and against pyfixest."""

import os
import pickle

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.linear_model import Lasso, LinearRegression, Ridge
from support import (
    by_dummies,
    close,
    crossed,
    feols,
    outcomes,
    rewrite,
    run,
    run_json,
    slopes_by_dummies,
    without_singletons,
)

import lmsstream
from lmsstream import DataError, NotExactError, NumericalError, UsageError, compress, fit
from lmsstream.kernel import effects

FRAME = crossed()
TWO, THREE = ["firm", "year"], ["firm", "year", "region"]
COLUMNS = ["y", "a", "b", "d", "z", "z2"]


@pytest.mark.parametrize("offset", [0, 1e9])
@pytest.mark.parametrize("weights", [None, "w"])
@pytest.mark.parametrize("factors", [["firm"], TWO, TWO[::-1], THREE, THREE[::-1]], ids="+".join)
def test_slopes_equal_qr_with_dummies(factors, weights, offset, small_leaves):
    moved = FRAME.assign(a=FRAME.a + offset, y=FRAME.y - offset)
    model = fit(moved, "y", ["a", "b"], absorb=factors, weights=weights)
    kept = without_singletons(FRAME, factors)
    close(model.coefficients, slopes_by_dummies(kept, ["a", "b"], factors, weights), 1e-11)
    truth = feols(f"y ~ a + b | {' + '.join(factors)}", FRAME, weights=weights)
    close(model.std_errors, truth.se())
    close(model.p_values, truth.pvalue(), atol=1e-15)
    close(
        [model.r2, model.r2_within, model.adjusted_r2], [truth._r2, truth._r2_within, truth._adj_r2]
    )
    assert model.n_rows == len(kept) == truth._N and model.terms == ["a", "b"]
    assert model.n_singletons == model.n_dropped == len(FRAME) - len(kept) > 0


@given(st.integers(0, 10**6), st.integers(1, 4), st.booleans())
def test_any_sparse_panel_has_its_singletons_sets_and_residuals_right(seed, count, is_weighted):
    rng = np.random.default_rng(seed)
    n, factors = int(rng.integers(60, 160)), list("pqrs")[:count]
    frame = pd.DataFrame(
        {name: rng.integers(0, rng.integers(2, 2 * n // count), n) for name in factors}
    )
    frame = frame.assign(x=rng.normal(size=n), y=rng.normal(size=n), w=rng.uniform(0.1, 9, n))
    kept, weights = without_singletons(frame, factors), "w" if is_weighted else None
    if kept.empty:
        with pytest.raises(DataError, match="no rows left"):
            compress(frame, absorb=factors, weights=weights)
        return
    coreset = compress(frame, absorb=factors, columns=["x", "y"], weights=weights)
    within, rank = by_dummies(kept, ["x", "y"], factors, weights)
    assert coreset.n_rows == len(kept) and coreset.n_singletons == n - len(kept)
    assert coreset.df_absorbed == rank if count <= 2 else coreset.df_absorbed >= rank
    close(coreset.rows, within.loc[coreset.index], atol=1e-10)
    assert lmsstream.verify(coreset, frame)


@pytest.mark.parametrize("method", ["rows", "sketch"])
def test_one_saved_coreset_serves_ols_iv_ridge_and_lasso_on_any_columns(method, small_leaves):
    FRAME.to_parquet("t.parquet", row_group_size=500)
    made = compress("t.parquet", "c.npz", absorb=TWO, columns=COLUMNS, method=method)
    coreset, kept = lmsstream.load("c.npz"), without_singletons(FRAME, TWO)
    assert coreset == made == pickle.loads(pickle.dumps(made)) and list(coreset.columns) == COLUMNS
    close(
        fit(coreset, "b", ["z", "y"]).coefficients,
        slopes_by_dummies(kept, ["z", "y"], TWO, None, "b"),
    )
    iv, truth = (
        fit(coreset, formula="y ~ a + [d ~ z + z2]"),
        feols("y ~ a | firm + year | d ~ z + z2", FRAME),
    )
    close(iv.coefficients, truth.coef()[["a", "d"]])
    close(iv.std_errors, truth.se()[["a", "d"]])
    within, _ = by_dummies(kept, COLUMNS, TWO)
    X, y = within[COLUMNS[1:]], within.y
    close(fit(coreset, "y", model="ridge", alpha=500).coefficients, Ridge(500).fit(X, y).coef_)
    lasso = Lasso(0.2, tol=1e-14, max_iter=10**5).fit(X, y).coef_
    close(fit(coreset, "y", model="lasso", alpha=0.2).coefficients, lasso, atol=1e-12)
    assert fit(coreset, "y", model="lasso").alpha_chosen_by == "aic"
    rows, target, weights = coreset.complete_in(["a", "y"]).xy("y")
    close(LinearRegression().fit(rows, target, weights).coef_, slopes_by_dummies(kept, ["a"], TWO))
    assert lmsstream.verify("c.npz", "t.parquet")


@pytest.mark.parametrize("model", ["ols", "ridge", "lasso"])
def test_one_factor_gives_what_fixed_effects_give(model):
    frame, options = without_singletons(FRAME, ["firm"]), {"model": model, "weights": "w"}
    options["standardize"] = model != "ols"
    absorbed = fit(frame, "y", ["a", "b"], absorb="firm", **options)
    grouped = fit(frame, "y", ["a", "b"], by="firm", fixed_effects=True, **options)
    keys = ["r2", "r2_within", "coefficients"]
    for key in keys + (["aic", "f_statistic", "vif", "rank"] if model == "ols" else ["alpha"]):
        expected = getattr(grouped, key)
        close(
            getattr(absorbed, key),
            list(expected.values()) if isinstance(expected, dict) else expected,
        )
    close(absorbed.predict(frame), grouped.predict(frame))


def test_the_rows_are_the_tables_own_less_their_effects():
    coreset = compress(FRAME, absorb=THREE, columns=["y", "a"])
    own = FRAME.iloc[coreset.index]
    effects = sum(coreset.effects[name].loc[own[name].astype(str)].to_numpy() for name in THREE)
    mean = without_singletons(FRAME, THREE)[["y", "a"]].mean().to_numpy()
    close(coreset.rows + effects + mean, own[["y", "a"]], atol=1e-12)


def test_any_number_of_workers_and_any_format_give_one_coreset(small_leaves):
    FRAME.to_parquet("t.parquet", row_group_size=300)
    FRAME.to_csv("t.csv", index=False)
    one, two = (compress("t.parquet", absorb=THREE, workers=n) for n in (1, 2))
    assert one == two and np.array_equal(one.absorption.values, two.absorption.values)
    assert lmsstream.verify(one, "t.csv")
    close(
        fit("t.csv", "y", absorb=THREE, exclude="k").coefficients,
        [*fit(one, "y").coefficients.values()],
    )


def test_formulas_take_effects_with_categories_derived_levels_and_a_filter(small_leaves):
    frame = FRAME.sort_values("k").assign(day=lambda own: pd.to_datetime(own.year.astype(str)))
    model = fit(frame, formula="y ~ a * k | firm + region:year(day)", where="b < 1")
    truth = feols("y ~ a * C(k) | firm + region^year", frame[frame.b < 1])
    close(model.coefficients, truth.coef())
    close(model.std_errors, truth.se())
    assert (
        model.absorb == ["firm", "region:year(day)"] and "A|2003" in model.effects[model.absorb[1]]
    )
    for same in (
        {"formula": "y ~ a * k - 1 | region^year", "absorb": "firm"},
        {"formula": "y ~ a * k", "absorb": ["firm", "year:region"]},
    ):
        close(fit(frame, where="b < 1", **same).coefficients, truth.coef())


def test_an_absorbed_column_can_be_in_an_interaction_too():
    frame = FRAME.assign(treated=FRAME.firm % 2)
    model = fit(frame, formula="y ~ a + treated + treated:C(year) | firm + year")
    dummies = {f"t{year}": frame.treated * (frame.year == year) for year in range(2001, 2012)}
    kept = without_singletons(frame.assign(**dummies), TWO)
    assert model.explained == ["treated"]
    close(
        np.delete([*model.coefficients.values()], 1), slopes_by_dummies(kept, ["a", *dummies], TWO)
    )


def test_counts_are_repeated_rows():
    model = fit(FRAME, "y", ["a", "b"], absorb=TWO, freq_weights="n")
    truth = feols("y ~ a + b | firm + year", FRAME.loc[FRAME.index.repeat(FRAME.n)].reset_index())
    close([*model.std_errors.values(), model.n_rows], [*truth.se(), truth._N])


def test_disconnected_sets_are_counted_and_give_no_prediction_across():
    frame = FRAME.assign(year=FRAME.year + 100 * (FRAME.firm % 3))
    model, kept = fit(frame, "y", ["a"], absorb=TWO), without_singletons(frame, TWO)
    within, rank = by_dummies(kept, ["y", "a"], TWO)
    assert model.connected_sets[0][1] == 3 and model.df_absorbed == rank
    misses = within.y - within.a * model.coefficients["a"]
    close(
        model.std_errors,
        np.sqrt([misses @ misses / (len(kept) - rank - 1) / (within.a @ within.a)]),
    )
    model.save("m.json")
    new = pd.DataFrame({"a": 0.0, "firm": [0, 0, 1, 1], "year": [2000, 2100, 2100, 2200]})
    assert np.isnan(lmsstream.load_model("m.json").predict(new)).tolist() == [False, True] * 2
    assert "in 3 connected sets" in model.summary()


def test_a_factor_within_another_takes_no_freedom():
    plain, nested = (fit(FRAME, "y", ["a"], absorb=own) for own in (TWO, ["state", *TWO]))
    assert nested.df_absorbed == plain.df_absorbed
    close(nested.std_errors, [*plain.std_errors.values()])


def test_three_factors_with_a_dependency_that_no_pair_shows_converge():
    born = FRAME.firm % 20
    frame = FRAME.assign(born=born, age=FRAME.year - born)
    factors = ["born", "year", "age"]
    model, kept = fit(frame, "y", ["a", "b"], absorb=factors), without_singletons(frame, factors)
    close(model.coefficients, slopes_by_dummies(kept, ["a", "b"], factors), 1e-11)


def chain(periods=150):
    """Each unit sees two neighbouring periods, which is the weakest of links."""
    rng = np.random.default_rng(0)
    unit = np.repeat(np.arange(3 * periods), 4)
    period = unit // 3 + np.arange(len(unit)) % 2
    a = rng.normal(size=len(unit)) + period
    return pd.DataFrame({"unit": unit, "period": period, "a": a, "y": a + rng.normal(size=len(a))})


def test_weak_links_cost_no_digits_and_too_few_steps_are_an_error(monkeypatch):
    frame, factors = chain(), ["unit", "period"]
    close(
        fit(frame, "y", absorb=factors).coefficients,
        slopes_by_dummies(frame, ["a"], factors),
        1e-11,
    )
    monkeypatch.setattr(effects, "MOST_STEPS", 20)
    with pytest.raises(NumericalError, match="not converged after 20 steps"):
        compress(frame, "c.npz", absorb=factors)
    assert os.listdir() == []


@pytest.mark.parametrize("change", ["outlier", "heavy", "spread", "huge", "tiny", "centred"])
def test_hard_scales_keep_the_slopes(change, small_leaves):
    frame, unit = FRAME.copy(), 1.0
    kept = without_singletons(FRAME, THREE)
    if change == "outlier":  # in a singleton, whose values the sums must lose again
        frame.loc[0, ["a", "y"]] = 3e15, -1e14
    if change == "heavy":
        frame.loc[0, "w"] = 1.1e9
    if change == "spread":
        frame["a"] += frame.firm * 2.0**18 + frame.year * 2.0**20
    if change in ("huge", "tiny"):
        frame["a"] *= (unit := 1e160 if change == "huge" else 1e-160)
    if change == "centred":  # its sums are rounding alone
        frame.loc[kept.index, "a"] = by_dummies(kept, ["a"], THREE, "w")[0].a
    model = fit(frame, "y", ["a", "b"], absorb=THREE, weights="w", robust=True)
    truth = slopes_by_dummies(kept, ["a", "b"], THREE, "w")
    close(model.coefficients, truth / [unit, 1], 1e-9)
    assert model.explained == [] and all(model.std_errors.values())


@pytest.mark.parametrize(
    "frame", [FRAME, chain().rename(columns={"unit": "firm", "period": "year"})]
)
@pytest.mark.parametrize("kind", [np.float64, np.float32])
def test_a_column_that_the_effects_explain_is_named_and_not_fitted(frame, kind):
    size = np.sin(frame.firm) + 1e3
    more = {"size": size, "age": size + frame.year / 7, "again": frame.a * 3 + size}
    frame = frame[["y", "a", *TWO]].assign(**{k: own.astype(kind) for k, own in more.items()})
    coreset = compress(frame, absorb=TWO)
    assert not coreset.xy("y", ["size", "age"])[0].any() and lmsstream.verify(coreset, frame)
    model, plain = fit(coreset, "y", ["a", "size", "age"]), fit(coreset, "y", ["a"])
    assert model.explained == ["size", "age"] and model.std_errors["age"] is None
    close(
        [model.coefficients["a"], model.std_errors["a"]],
        [plain.coefficients["a"], plain.std_errors["a"]],
    )
    assert "Not fitted, as the effects explain each wholly: 'size', 'age'" in model.summary()
    assert model.to_frame().coefficient.isna().tolist() == [False, True, True]
    assert fit(coreset, "y", ["a", "age"], model="ridge").explained == ["age"]
    assert fit(coreset, "y", ["a", "again"]).dependencies[0]["columns"] == ["a", "again"]


def test_a_level_that_only_singletons_have_is_no_column():
    frame = FRAME.assign(k=FRAME.k.mask(FRAME.index < 3, "first"))
    model = fit(frame, formula="y ~ a + k | firm")
    assert list(model.coefficients) == ["a", "k=q", "k=r"] and not model.dependencies
    model.save("m.json")
    assert np.isnan(lmsstream.load_model("m.json").predict(frame)[:5]).all()
    assert lmsstream.verify(compress(frame, formula="y ~ a + k | firm"), frame)


@pytest.mark.parametrize("offset", [0, 1e9])
def test_predictions_and_scores_have_the_effects(offset):
    frame = FRAME.assign(a=FRAME.a + offset, firm="firm " + FRAME.firm.astype(str))
    fit(frame, ["y", "d"], ["a", "b"], absorb=["firm", "year:region"], out="m.json")
    model, factors = lmsstream.load_model("m.json"), ["firm", "cell"]
    kept = without_singletons(FRAME.assign(cell=FRAME.year.astype(str) + FRAME.region), factors)
    within, _ = by_dummies(kept, ["y", "a", "b"], factors)
    misses = within.y - within[["a", "b"]] @ slopes_by_dummies(kept, ["a", "b"], factors)
    predicted = model.predict(frame)[:, 0]
    close(predicted[kept.index], kept.y - misses, atol=1e-10)
    assert np.isnan(np.delete(predicted, kept.index)).all()
    score = model.score(frame).targets["y"]
    close(
        [score.mse, score.r2, score.n_rows], [(misses**2).mean(), model.targets["y"].r2, len(kept)]
    )
    for level in ("new", None):
        other = frame.assign(firm=frame.firm.mask(frame.index == 7, level))
        assert np.isnan(model.predict(other)[7]).all()
        assert model.score(other).n_dropped == len(frame) - len(kept) + 1


def test_gaps_cost_a_row_for_every_column():
    frame = FRAME.assign(b=FRAME.b.mask(FRAME.z > 1), firm=FRAME.firm.mask(FRAME.z2 > 2))
    coreset = compress(frame, absorb=TWO, columns=["y", "a", "b"])
    kept = without_singletons(frame.dropna(), TWO)
    assert coreset.n_rows == len(kept) and coreset.n_dropped == len(frame) - len(kept)
    with pytest.raises(NotExactError, match="effects are those of the complete rows"):
        fit(coreset, "y", ["a"])
    close(
        fit(coreset, "y", ["a"], complete_cases=True).coefficients,
        slopes_by_dummies(kept, ["a"], TWO),
    )
    own = without_singletons(frame.dropna(subset="firm"), TWO)
    close(fit(frame, "y", ["a"], absorb=TWO).coefficients, slopes_by_dummies(own, ["a"], TWO))


def test_a_gap_mark_is_found_before_the_effects_hide_it():
    with pytest.raises(DataError, match="'a' holds -9999"):
        compress(FRAME.assign(a=FRAME.a.mask(FRAME.z > 2, -9999)), absorb=TWO)


def test_verify_finds_other_rows_and_other_effects():
    frame = FRAME.assign(size=FRAME.firm / 7)
    coreset = compress(frame, "c.npz", absorb=TWO, columns=["y", "a", "size"])
    row = np.setdiff1d(range(10, 99), coreset.index)[0]
    for name, step in (("a", 0.01), ("size", 0.01), ("firm", 1)):
        other = frame.assign(**{name: frame[name] + step * (frame.index == row)})
        assert not lmsstream.verify(coreset, other)
    assert not lmsstream.verify(coreset, frame.assign(firm=frame.firm + 1000))


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda c: compress(FRAME, absorb="firm", folds=3), "rows that it is tested on"),
        (lambda c: compress(FRAME, formula="y ~ a | firm", fold_by="k"), "Folds"),
        (lambda c: compress(FRAME, absorb="firm", by="k"), "effects of its own"),
        (lambda c: compress(iter([FRAME]), absorb="firm"), "only once"),
        (lambda c: compress(FRAME, "new.npz", formula="y ~ a | firm", append=True), "all the rows"),
        (lambda c: compress(FRAME, "c.npz", append=True), "merged or appended"),
        (lambda c: lmsstream.merge([c, c], allow_repeats=True), "merged or appended"),
        (lambda c: lmsstream.merge([compress(FRAME), c]), "Coreset 2 has absorbed"),
        (lambda c: lmsstream.StreamingCoreset(absorb="firm"), "each row once"),
        (lambda c: lmsstream.StreamingCoreset(formula="y ~ a | firm"), "each row once"),
        (lambda c: fit(c, formula="y ~ a | firm"), "absorbed the effects of 'firm', 'year'"),
        (lambda c: fit(compress(FRAME), formula="y ~ a | firm"), "absorbed no effects"),
        (lambda c: fit(c, "y", poly=2), "lost their effects"),
        (lambda c: fit(c, model="pca"), "not pca"),
        (lambda c: fit(c, "y", ["a", "firm"]), "'firm' is absorbed"),
        (lambda c: fit(c, "y").predict(FRAME, interval=0.9), "errors of the row's absorbed"),
        (lambda c: fit(c, "y").score(c), "Score the source"),
        (lambda c: fit(FRAME, "y", ["a"]).score(c), "Score the source"),
        (lambda c: lmsstream.fit_estimator(Ridge(), c, "y"), "lost their effects"),
        (lambda c: compress(FRAME, absorb="frim"), "Did you mean 'firm'"),
        (lambda c: compress(FRAME, formula="y ~ a | firm | d ~ z"), r"\[a ~ z1"),
        (lambda c: compress(FRAME, formula="y ~ a |"), "Effects come last"),
        (lambda c: compress(FRAME, formula="y ~ a | firm * year"), "Effects come last"),
    ],
)
def test_what_cannot_be_exact_is_refused_with_the_reason(call, cause):
    coreset = compress(FRAME, "c.npz", absorb=TWO)
    with pytest.raises(UsageError, match=cause):
        call(coreset)
    assert lmsstream.load("c.npz") == coreset and os.listdir() == ["c.npz"]


def test_a_source_that_gives_other_rows_each_time_is_an_error():
    class Drifting:
        def __iter__(self):
            yield FRAME.assign(a=np.random.default_rng().normal(size=len(FRAME)))

    with pytest.raises(NumericalError, match="other rows each time"):
        compress(Drifting(), absorb=TWO)


def test_damaged_effects_are_reported():
    changes = [
        {name: lambda own: own[1:]}
        for name in ("effects", "level_edges", "level_ties", "effect_origin")
    ]
    changes += [{"level_letters": lambda own: own[::-1]}, {"effects": lambda own: None}]
    changes += [{"meta": {"n_listed": [3]}}, {"meta": {"connected_sets": [[1]]}}]
    for change in changes:
        compress(FRAME, "c.npz", absorb=TWO, overwrite=True)
        rewrite("c.npz", **change)
        assert list(outcomes([lambda: lmsstream.load("c.npz")])) == ["refused"]


def test_the_commands():
    FRAME.to_csv("t.csv", index=False)
    made = run("compress", "t.csv", "--absorb", "firm,year", "--columns", "y,a,b", "-o", "c.npz")
    assert "Absorbed: firm (300 levels), year (12 levels); 311 degrees" in made.stdout
    assert "5 singletons" in made.stdout and "Less their effects" in run("info", "c.npz").stdout
    assert "in two passes" in run("info", "t.csv", "--absorb", "firm").stdout
    model = run_json(
        "fit", "c.npz", "--target", "y", "--cluster-by", "firm", "--data", "t.csv", "-o", "m.json"
    )
    close(model["std_errors"], feols("y ~ a + b | firm + year", FRAME, vcov={"CRV1": "firm"}).se())
    assert "5 rows have no prediction" in run("predict", "m.json", "t.csv", "-o", "p.csv").stderr
    assert "OK" in run("verify", "c.npz", "t.csv").stdout
    piped = run("compress", "-", "--absorb", "firm", "-o", "d.npz", input=FRAME.to_csv(), status=2)
    assert "only once" in piped.stderr


def _predicted_just_where_determined(known, new):
    """A new row's sum of effects is determined if its indicators lie in the span of the table's."""
    model = lmsstream.fit(known, formula="y ~ x | p + q + r", weights="w")
    model.save("m.json")
    both = pd.get_dummies(pd.concat([known, new])[["p", "q", "r"]].astype(str)).to_numpy(float)
    old, asked = both[: len(known)], both[len(known) :]
    is_determined = np.abs(asked @ np.linalg.pinv(old, 1e-9) @ old - asked).max(axis=1) < 1e-6
    for own in (model, lmsstream.load_model("m.json")):
        assert np.isfinite(own.predict(known)).all()
        assert np.isfinite(own.predict(new)).tolist() == is_determined.tolist()
    return is_determined


def _with_values(levels, rng, orders):
    x, y = rng.normal(size=(2, len(levels)))
    weights = 10 ** rng.uniform(0, orders, len(levels))
    return pd.DataFrame(levels, columns=["p", "q", "r"]).assign(x=x, y=y, w=weights)


@pytest.mark.parametrize("orders", [0, 6])
def test_a_cohort_that_is_not_the_period_less_the_age_has_no_prediction(orders):
    rng = np.random.default_rng(0)
    age, period = rng.integers(10, size=(2, 3000))
    known = _with_values(np.column_stack([age, period, period - age]), rng, orders)
    new = known[:200].assign(r=np.r_[known.r[:50], known.r[1000:1150]])
    assert 50 <= _predicted_just_where_determined(known, new).sum() < 100


@pytest.mark.parametrize("seed", range(12))
def test_few_combinations_of_three_factors_give_just_the_predictions_that_they_determine(seed):
    rng = np.random.default_rng(seed)
    levels = np.repeat(rng.integers(12, size=(24 + 2 * seed, 3)), 3, axis=0)
    new = _with_values(rng.permuted(levels, axis=0), rng, 0)
    _predicted_just_where_determined(_with_values(levels, rng, seed % 5), new)
