import dask.array as da
import numpy as np
import oracle
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.linear_model import ElasticNet, ElasticNetCV, Lasso, LassoCV, Ridge, lasso_path
from sklearn.model_selection import GridSearchCV, KFold, PredefinedSplit
from sklearn.preprocessing import PolynomialFeatures, StandardScaler
from support import close, golden_folds, paper_table, sample

from lmsstream import DataError, NumericalError, compress, fit
from lmsstream.models import lasso
from lmsstream.pipeline.inputs import Inputs
from lmsstream.table.options import Options

FRAME = sample()
X, Y = FRAME[["a", "b", "c"]].to_numpy(), FRAME.y.to_numpy()
TIGHT = {"tol": 1e-15, "max_iter": 20_000}
pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")


def assert_same_line(model, truth):
    close(
        [model.intercept, *model.coefficients.values()],
        [truth.intercept_, *truth.coef_],
        atol=1e-11,
    )


@pytest.mark.parametrize("intercept", [True, False])
@pytest.mark.parametrize(
    ("name", "truth"),
    [
        ("ridge", Ridge(300.0)),
        ("lasso", Lasso(0.9, **TIGHT)),
        ("elasticnet", ElasticNet(0.2, **TIGHT)),
    ],
)
def test_objectives_are_scikit_learns(name, truth, intercept):
    weights = 1 + FRAME.b.to_numpy()
    model = fit(
        compress(FRAME.assign(w=weights), weights="w"),
        "y",
        model=name,
        alpha=truth.alpha,
        intercept=intercept,
    )
    assert_same_line(
        model, truth.set_params(fit_intercept=intercept).fit(X, Y, sample_weight=weights)
    )
    close(model.predict(X), truth.predict(X), atol=1e-10)


@pytest.mark.parametrize("count", [1, 7])
def test_one_partition_or_seven(count):
    blocks = da.from_array(FRAME.to_numpy(), (-(-3000 // count), 4))
    assert len(list(Inputs.open(blocks, Options()).partitions(10**6))) == count
    model = fit(compress(blocks), "x3", model="lasso", alpha=0.1)
    assert_same_line(model, Lasso(0.1, **TIGHT).fit(X, Y))


def test_standardize_reports_in_the_original_units():
    scaler = StandardScaler().fit(X * [1, 1e4, 1e-3])
    truth = Lasso(0.1, **TIGHT).fit(scaler.transform(X * [1, 1e4, 1e-3]), Y)
    model = fit(compress((X * [1, 1e4, 1e-3], Y)), "y", model="lasso", alpha=0.1, standardize=True)
    close(model.coefficients, truth.coef_ / scaler.scale_)


@pytest.mark.parametrize("alpha", [1e-6, 1.0, 1e12])
def test_ridge_keeps_a_small_column_beside_a_huge_one(alpha):
    table = FRAME.to_numpy() * [1e-3, 1, 1e9, 1]
    exact = oracle.least_squares(table[:, :3], table[:, 3], ridge=alpha)
    close(fit(compress(table), "x3", model="ridge", alpha=alpha).coefficients, exact[1:], 1e-10)


@pytest.mark.parametrize("table", ["houses", "power"])
@pytest.mark.parametrize("rule", ["interleave", "blocks"])
@pytest.mark.parametrize("name", ["ridge", "lasso", "elasticnet"])
def test_cross_validation_on_the_papers_tables(table, rule, name):
    features, target = paper_table(table)
    cv = KFold(3) if rule == "blocks" else PredefinedSplit(golden_folds(len(target), 3))
    alphas = np.geomspace(1e4, 1, 9) if name == "ridge" else None
    model = fit(
        compress((features, target), folds=3, fold_rule=rule), "y", model=name, alpha=alphas
    )
    if name == "ridge":
        search = GridSearchCV(
            Ridge(solver="svd"), {"alpha": alphas}, scoring="neg_mean_squared_error", cv=cv
        ).fit(features, target)
        truth, alpha, errors = (
            search.best_estimator_,
            search.best_params_["alpha"],
            -search.cv_results_["mean_test_score"],
        )
    else:
        truth = (LassoCV if name == "lasso" else ElasticNetCV)(cv=cv, **TIGHT).fit(features, target)
        alpha, errors = truth.alpha_, truth.mse_path_.mean(axis=1)
    if name == "ridge":  # on dependent columns scikit-learn's own slopes are good to 1e-7 only
        truth.intercept_, *truth.coef_ = oracle.least_squares(features, target, ridge=alpha)
    assert model.alpha_chosen_by == "cv"
    close(model.alpha, alpha)
    close(model.path["scores"], errors)
    assert_same_line(model, truth)


def test_cross_validating_a_quadratic_model_by_a_fold_column():
    folds = np.arange(3000) % 4
    model = fit(
        compress(FRAME.assign(f=np.array(list("pqrs"))[folds]), fold_by="f", degree=4),
        "y",
        model="lasso",
        poly=2,
    )
    truth = LassoCV(cv=PredefinedSplit(folds), **TIGHT).fit(
        PolynomialFeatures(2, include_bias=False).fit_transform(X), Y
    )
    close(model.path["fold_errors"], truth.mse_path_)
    assert_same_line(model, truth)


def test_without_folds_gcv_and_aic_choose():
    features, target = X[:40] - X[:40].mean(axis=0), Y[:40] - Y[:40].mean()
    ridge = fit(compress(FRAME[:40]), "y", model="ridge")
    hats = [
        features @ np.linalg.solve(features.T @ features + alpha * np.eye(3), features.T)
        for alpha in ridge.path["alphas"]
    ]
    close(
        ridge.path["scores"],
        [np.mean((target - hat @ target) ** 2) / (1 - (hat.trace() + 1) / 40) ** 2 for hat in hats],
    )
    sparse = fit(compress(FRAME[:40]), "y", model="lasso")
    alphas, slopes, _ = lasso_path(features, target, **TIGHT)
    scores = 40 * np.log(((target[:, None] - features @ slopes) ** 2).mean(axis=0)) + 2 * (
        (abs(slopes) > 1e-12).sum(axis=0) + 1
    )
    close(sparse.alpha, alphas[scores.argmin()])
    assert (ridge.alpha_chosen_by, sparse.alpha_chosen_by, len(hats)) == ("gcv", "aic", 100)
    assert "GCV" in ridge.summary() and "AIC" in sparse.summary()


@given(st.integers(0, 2**32), st.integers(2, 30), st.sampled_from([1.0, 0.5]))
def test_the_solver_ends_at_the_optimum(seed, n, ratio):
    rng = np.random.default_rng(seed)
    base = rng.integers(-2, 3, (n, 6)) * 10.0 ** rng.integers(-2, 3, 6)
    features = np.column_stack(
        [base, base[:, 0], base[:, 1] + base[:, 2], base[:, 3] - base[:, 1], np.zeros(n)]
    )
    target = rng.normal(size=n)
    alphas = lasso.lasso_grid(features, target, n, ratio)[::11] * np.geomspace(1, 1e-3, 10)
    for alpha, slopes in zip(
        alphas, lasso.lasso_path(features, target, n, ratio, alphas)[0], strict=True
    ):
        gradient = (
            features.T @ (target - features @ slopes) / n - alpha * (1 - ratio) * slopes
        ) / (alpha * ratio)
        assert abs(gradient).max() <= 1 + 1e-6
        close(gradient[slopes != 0], np.sign(slopes[slopes != 0]), 1e-6)


def test_a_solver_that_has_not_converged_gives_no_answer(monkeypatch):
    monkeypatch.setattr(lasso, "_STEPS_PER_COLUMN", 0)
    with pytest.raises(NumericalError, match="did not converge"):
        fit(compress(FRAME), "y", model="lasso", alpha=0.1)


def test_an_empty_fold_is_refused():
    with pytest.raises(DataError, match="is empty"):
        fit(compress(FRAME[:4], folds=9), "y", model="ridge")
