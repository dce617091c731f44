import copy
import pickle

import numpy as np
import oracle
import pytest
from sklearn import linear_model as linear
from sklearn.base import clone
from sklearn.covariance import EmpiricalCovariance
from sklearn.cross_decomposition import CCA, PLSSVD, PLSCanonical, PLSRegression
from sklearn.decomposition import PCA, TruncatedSVD
from sklearn.ensemble import RandomForestRegressor
from sklearn.metrics import make_scorer, r2_score
from sklearn.model_selection import (
    GridSearchCV,
    KFold,
    PredefinedSplit,
    RandomizedSearchCV,
    ShuffleSplit,
    TimeSeriesSplit,
)
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import MinMaxScaler, PolynomialFeatures, StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks
from support import close, golden_folds, paper_table, sample

from lmsstream import CoresetRegressor, DataError, NotExactError, compress, fit_estimator, merge
from lmsstream.models.bridge import gathering

FRAME = sample() + 5
X, Y = FRAME[["a", "b", "c"]].to_numpy(), FRAME.y.to_numpy()
STORED = PredefinedSplit(golden_folds(len(Y), 3))
ALPHAS = np.geomspace(1e-2, 1e3, 6)
pytestmark = pytest.mark.filterwarnings("ignore:X does not have valid feature names")

PLAIN = [
    linear.LinearRegression(),
    linear.LinearRegression(fit_intercept=False),
    linear.LinearRegression(positive=True),
    linear.Ridge(50),
    linear.Lasso(0.3),
    linear.ElasticNet(0.3),
    linear.BayesianRidge(),
    linear.Lars(n_nonzero_coefs=2),
    linear.LassoLars(0.3),
    linear.LassoLars(0.3, fit_intercept=False),
    linear.OrthogonalMatchingPursuit(n_nonzero_coefs=2),
    linear.OrthogonalMatchingPursuit(tol=15_000),
    PLSRegression(2),
    make_pipeline(StandardScaler(), linear.Lasso(0.3)),
    make_pipeline(StandardScaler(), PCA(2, whiten=True), linear.Ridge(100)),
    make_pipeline(StandardScaler(), PolynomialFeatures(2), linear.Ridge()),
    make_pipeline(PolynomialFeatures(2), linear.LinearRegression()),
]


def mean_squared_error(truth, predicted, sample_weight=None):
    """It has the name of an exact score, and is none."""
    return abs(truth - predicted).max()


SEARCHES = [
    linear.RidgeCV(ALPHAS, cv=STORED),
    linear.RidgeCV(ALPHAS, cv=STORED, scoring="neg_root_mean_squared_error", fit_intercept=False),
    linear.LassoCV(cv=STORED),
    linear.ElasticNetCV(l1_ratio=[0.2, 0.9], cv=STORED),
    GridSearchCV(
        make_pipeline(StandardScaler(copy=False), linear.Ridge()),
        {"ridge__alpha": ALPHAS},
        cv=STORED,
    ),
    GridSearchCV(
        make_pipeline(PCA(), linear.LinearRegression()),
        {"pca__n_components": [1, 2]},
        cv=STORED,
        scoring=["r2", "neg_mean_squared_error"],
        refit="r2",
    ),
    GridSearchCV(
        make_pipeline(PolynomialFeatures(), linear.Ridge()),
        {"polynomialfeatures__degree": [1, 2]},
        cv=STORED,
    ),
    RandomizedSearchCV(linear.Lasso(), {"alpha": ALPHAS}, n_iter=3, random_state=0, cv=STORED),
]


def assert_same_fit(found, truth, features=X):
    close(found.predict(features.copy()), truth.predict(features.copy()))
    for name in ("coef_", "intercept_", "alpha_", "mse_path_", "best_score_", "best_index_"):
        if hasattr(truth, name):
            close(getattr(found, name), getattr(truth, name), atol=1e-9)
    for name, scores in getattr(truth, "cv_results_", {}).items():
        if name.startswith("split"):
            close(found.cv_results_[name], scores)


@pytest.fixture(scope="module")
def coreset():
    return compress(FRAME, folds=3, degree=4)


@pytest.mark.parametrize("estimator", PLAIN + SEARCHES, ids=lambda one: type(one).__name__)
def test_the_full_data_result(estimator, coreset):
    found, truth = fit_estimator(estimator, coreset, "y"), clone(estimator).fit(X.copy(), Y)
    assert_same_fit(pickle.loads(pickle.dumps(found)), truth)
    assert repr(found) == repr(estimator)
    close(found.score(X.copy(), Y), truth.score(X.copy(), Y))


@pytest.mark.parametrize(
    "estimator",
    [linear.Ridge(50), linear.BayesianRidge(), *SEARCHES[:3]],
    ids=lambda one: type(one).__name__,
)
@pytest.mark.parametrize("method", ["rows", "sketch"])
def test_with_user_weights(estimator, method):
    coreset = compress(FRAME.assign(w=FRAME.b**2), weights="w", folds=3, method=method)
    assert_same_fit(
        fit_estimator(estimator, coreset, "y"),
        clone(estimator).fit(X, Y, sample_weight=FRAME.b.to_numpy() ** 2),
    )


@pytest.mark.parametrize(
    "estimator",
    [linear.LinearRegression(), linear.MultiTaskLassoCV(cv=STORED), linear.Lars(), SEARCHES[0]],
    ids=lambda one: type(one).__name__,
)
def test_several_targets(estimator, coreset):
    assert_same_fit(
        fit_estimator(estimator, coreset, ["c", "y"]),
        clone(estimator).fit(X[:, :2], FRAME[["c", "y"]].to_numpy()),
        X[:, :2],
    )


def test_a_scorer_that_the_user_made_of_an_exact_metric(coreset):
    search = linear.RidgeCV(ALPHAS, cv=STORED, scoring=make_scorer(r2_score))
    assert_same_fit(fit_estimator(search, coreset, "y"), clone(search).fit(X, Y))


def test_pca_alone(coreset):
    found, truth = fit_estimator(PCA(3), coreset), PCA(3).fit(FRAME.to_numpy())
    for name in (
        "components_",
        "explained_variance_",
        "singular_values_",
        "mean_",
        "noise_variance_",
        "n_samples_",
    ):
        close(getattr(found, name), getattr(truth, name))


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize("table", ["houses", "power"])
@pytest.mark.parametrize(
    "estimator",
    [
        linear.RidgeCV(np.geomspace(1, 1e4, 9), cv=3),
        linear.LassoCV(cv=3),
        linear.ElasticNetCV(cv=KFold(3)),
    ],
    ids=lambda one: type(one).__name__,
)
def test_the_papers_tables(table, estimator):
    features, target = paper_table(table)
    found = fit_estimator(estimator, compress((features, target), folds=3, fold_rule="blocks"), "y")
    truth = clone(estimator).fit(features, target)
    if isinstance(
        truth, linear.RidgeCV
    ):  # on dependent columns its own slopes are good to 1e-5 only
        exact = oracle.least_squares(features, target, ridge=truth.alpha_)
        truth.intercept_, truth.coef_ = exact[0], exact[1:]
    assert_same_fit(found, truth, features)


def test_rank_is_not_cut_behind_the_users_back():
    scaled = X * [1, 1, 1e7]
    assert linear.LinearRegression().fit(scaled, Y).rank_ < 3
    found = fit_estimator(linear.LinearRegression(), compress((scaled, Y)), "y")
    close(found.coef_ * [1, 1, 1e7], linear.LinearRegression().fit(X, Y).coef_)


@pytest.mark.parametrize(
    ("estimator", "why"),
    [
        (RandomForestRegressor(), "needs more of the rows"),
        (linear.HuberRegressor(), "needs more of the rows"),
        (linear.LassoLarsIC(), "needs more of the rows"),
        (make_pipeline(MinMaxScaler(), linear.Ridge()), "MinMaxScaler"),
        (linear.Ridge(solver="sag"), "single rows"),
        (linear.RidgeCV(scoring="neg_mean_absolute_error"), "every row's error"),
        (GridSearchCV(linear.Ridge(), {"alpha": [1]}, scoring=lambda *_: 0), "every row's error"),
        (linear.RidgeCV(scoring=make_scorer(mean_squared_error)), "every row's error"),
        (GridSearchCV(linear.Ridge(), {"solver": ["auto", "saga"]}), "single rows"),
        (GridSearchCV(linear.LassoCV(), {"eps": [0.1]}), "folds within folds"),
        (linear.LassoCV(cv=5), "not the coreset's 3 stored folds"),
        (linear.LassoCV(cv=KFold(3)), "stored folds"),
        (linear.LassoCV(cv=KFold(3, shuffle=True)), "stored folds"),
        (
            make_pipeline(
                make_pipeline(PolynomialFeatures(2)), PolynomialFeatures(2), linear.Ridge()
            ),
            "no option",
        ),
        (make_pipeline(PolynomialFeatures(3), linear.Ridge()), "no option"),
        (make_pipeline(PolynomialFeatures(2), PolynomialFeatures(2), linear.Ridge()), "no option"),
    ],
)
def test_what_cannot_be_exact_is_refused(estimator, why, coreset):
    with pytest.raises(NotExactError, match=why):
        fit_estimator(estimator, coreset, "y")


def test_a_plain_coreset_names_the_flag_that_it_lacks():
    with pytest.raises(NotExactError, match="`folds"):
        fit_estimator(linear.LassoCV(), compress(FRAME), "y")
    with pytest.raises(NotExactError, match="`degree=4"):
        fit_estimator(PLAIN[-1], compress(FRAME), "y")


@pytest.mark.parametrize(
    "cv",
    [
        None,
        4,
        KFold(3, shuffle=True, random_state=0),
        ShuffleSplit(3, random_state=0),
        TimeSeriesSplit(3),
    ],
    ids=repr,
)
def test_the_regressor_uses_the_estimators_own_splits(cv):
    assert_same_fit(
        CoresetRegressor(linear.LassoCV(cv=cv)).fit(X, Y), linear.LassoCV(cv=cv).fit(X, Y)
    )


def test_the_regressor_with_a_search_and_with_leave_one_out():
    assert_same_fit(CoresetRegressor(SEARCHES[-2]).fit(X, Y), clone(SEARCHES[-2]).fit(X, Y))
    with pytest.raises(NotExactError, match="cv=5"):
        CoresetRegressor(linear.RidgeCV()).fit(X, Y)


def test_partial_fit():
    plain, searching = CoresetRegressor().fit(X[:9], Y[:9]), CoresetRegressor(linear.LassoCV(cv=3))
    plain.partial_fit(X[9:], Y[9:])
    for rows in (slice(1), slice(1, 700), slice(700, None)):
        searching.partial_fit(X[rows], Y[rows])
    assert_same_fit(plain, linear.LinearRegression().fit(X, Y))
    assert_same_fit(searching, linear.LassoCV(cv=STORED).fit(X, Y))


def test_partial_fit_fits_again_only_when_the_estimator_is_used(monkeypatch):
    fits, fitted_copy = [], gathering.fitted_copy
    monkeypatch.setattr(gathering, "fitted_copy", lambda *a: fits.append(a) or fitted_copy(*a))
    monkeypatch.setattr(gathering, "_MOST_WAITING", 2000)
    regressor = CoresetRegressor(linear.Ridge(3.0))
    for rows in np.array_split(np.arange(len(X)), 20):
        regressor.partial_fit(X[rows], Y[rows])
    with pytest.raises(ValueError, match="negative"):
        regressor.partial_fit(X[:2], Y[:2], [1, -1])
    with pytest.raises(NotExactError, match="other columns"):
        regressor.partial_fit(X[:2], X[:2])
    regressor.set_params(estimator__alpha=1e6)  # which counts from the next call that fits
    copied = pickle.loads(pickle.dumps(regressor))
    assert len(fits) == 1
    for own in (regressor, regressor, copied):
        assert_same_fit(own, linear.Ridge(3.0).fit(X, Y))
    assert len(fits) == 3 and regressor.coreset_.n_rows == len(X)


def test_partial_fit_counts_no_row_twice():
    regressor = CoresetRegressor(linear.LassoCV(cv=5, alphas=-1)).partial_fit(X[:3], Y[:3])
    with pytest.raises(ValueError, match="alphas"):
        regressor.partial_fit(X[3:500], Y[3:500])
    earlier = regressor.set_params(estimator__alphas=5).partial_fit(X[3:500], Y[3:500]).coreset_
    regressor.partial_fit(X[500:600], Y[500:600])
    twin = copy.copy(regressor).partial_fit(X[600:], Y[600:])
    assert [own.coreset_.n_rows for own in (regressor, twin)] == [600, len(X)]
    with pytest.raises(DataError, match="counted twice"):
        merge([earlier, regressor.coreset_])


def test_partial_fit_refuses_an_estimator_at_once():
    regressor = CoresetRegressor(linear.HuberRegressor())
    with pytest.raises(NotExactError):
        regressor.partial_fit(X, Y)
    assert not hasattr(regressor, "estimator_") and not hasattr(regressor, "coreset_")


@pytest.mark.parametrize(("offset", "method"), [(5, "sketch"), (1e8, "rows")])
def test_a_wide_regressor_sketches_unless_that_would_lose_digits(offset, method):
    rng = np.random.default_rng(0)
    wide = rng.normal(size=(9000, 30))
    y = wide @ np.linspace(0, 1, 30) + rng.normal(size=len(wide))
    wide[:, 0] += offset
    regressor = CoresetRegressor(linear.LassoCV(cv=3, tol=1e-10)).fit(wide, y)
    wide[:, 0] -= offset
    truth = linear.LassoCV(cv=3, tol=1e-10).fit(wide, y)
    assert regressor.coreset_.method == method
    close([regressor.alpha_, *regressor.coef_], [truth.alpha_, *truth.coef_], 1e-7, 1e-9)


@parametrize_with_checks([CoresetRegressor(), CoresetRegressor(linear.RidgeCV(cv=2))])
def test_scikit_learns_checks(estimator, check):
    check(estimator)


def test_a_frame_in_another_order_is_refused(coreset):
    for estimator in (linear.Ridge(), SEARCHES[4]):
        with pytest.raises(ValueError, match="same order"):
            fit_estimator(estimator, coreset, "y").predict(FRAME[["b", "a", "c"]])


def test_squares_that_would_be_rounded_and_folds_that_cannot_be_compared():
    with pytest.raises(NotExactError, match="StandardScaler first"):
        fit_estimator(PLAIN[-1], compress(FRAME + 1e7, degree=4), "y")
    by_column = compress(FRAME.assign(f=np.arange(3000) // 1000), fold_by="f")
    with pytest.raises(NotExactError, match="stored folds"):
        fit_estimator(linear.LassoCV(cv=KFold(3)), by_column, "y")
    found = fit_estimator(linear.LassoCV(cv=PredefinedSplit(by_column.fold)), by_column, "y")
    assert_same_fit(found, linear.LassoCV(cv=3).fit(X, Y))


def test_pca_of_more_columns_than_rows():
    table = np.random.default_rng(0).normal(size=(30, 70))
    close(fit_estimator(PCA(5), compress(table)).noise_variance_, PCA(5).fit(table).noise_variance_)


@pytest.mark.parametrize("kind", [linear.Lars, linear.LassoLars, linear.Lasso])
def test_a_precomputed_gram_matrix_is_of_all_the_rows(kind):
    estimator = kind(precompute=X.T @ X, fit_intercept=False)
    close(CoresetRegressor(estimator).fit(X, Y).coef_, clone(estimator).fit(X, Y).coef_)


def test_kfold_is_not_the_stored_blocks_once_rows_were_dropped():
    gappy = np.where(np.arange(len(X))[:, None] < 200, np.nan, X)
    coreset = compress((gappy, Y), folds=5, fold_rule="blocks")
    with pytest.raises(NotExactError, match="dropped ones too"):
        fit_estimator(linear.LassoCV(cv=KFold(5)), coreset, "y")


@pytest.mark.filterwarnings("ignore")
def test_a_search_scores_a_bad_candidate_as_scikit_learn_does_but_refuses_an_inexact_one():
    search = GridSearchCV(make_pipeline(PCA(), linear.Ridge()), {"pca__n_components": [1, 99]})
    found, truth = CoresetRegressor(search).fit(X, Y), clone(search).fit(X, Y)
    close(found.cv_results_["mean_test_score"], truth.cv_results_["mean_test_score"])
    with pytest.raises(NotExactError, match="single rows"):
        CoresetRegressor(GridSearchCV(linear.Ridge(), {"solver": ["svd", "sag"]})).fit(X, Y)


@pytest.mark.parametrize(
    ("estimator", "attributes"),
    [
        (EmpiricalCovariance(), "covariance_ location_ precision_"),
        (EmpiricalCovariance(assume_centered=True), "covariance_ location_"),
        (TruncatedSVD(2, random_state=0), "components_ singular_values_ explained_variance_ratio_"),
        (TruncatedSVD(2, algorithm="arpack", random_state=0), "components_ explained_variance_"),
        (CCA(2), "coef_ intercept_ x_rotations_ y_rotations_"),
        (PLSCanonical(2), "coef_ x_rotations_"),
        (PLSSVD(2), "x_weights_ y_weights_"),
    ],
)
def test_what_needs_only_second_moments_is_exact(estimator, attributes):
    targets = np.column_stack([Y, X[:, 1] + np.sin(np.arange(len(Y)))])
    found, truth = (
        fit_estimator(estimator, compress((X, targets)), ["y0", "y1"]),
        clone(estimator).fit(X, targets),
    )
    for name in attributes.split():
        close(getattr(found, name), getattr(truth, name), atol=1e-10)
