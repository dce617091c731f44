"""How each scikit-learn estimator is given what it needs to match its fit on all the rows.

Classes are matched exactly, as a subclass may do anything.
"""

import contextlib
import dataclasses
import math
import warnings
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from scipy.linalg import LinAlgWarning
from sklearn import linear_model as linear
from sklearn.base import BaseEstimator, clone, is_regressor
from sklearn.covariance import EmpiricalCovariance
from sklearn.cross_decomposition import CCA, PLSSVD, PLSCanonical, PLSRegression
from sklearn.decomposition import PCA, TruncatedSVD
from sklearn.metrics import check_scoring
from sklearn.model_selection import GridSearchCV, RandomizedSearchCV
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import PolynomialFeatures, StandardScaler

from lmsstream.errors import NotExactError
from lmsstream.kernel.factor import require_faithful
from lmsstream.models.bridge.samples import Samples
from lmsstream.models.bridge.scoring import Echo, exact_scorer
from lmsstream.models.least_squares import Solver
from lmsstream.models.ridge import ridge_path

_FARTHEST = 5000  # a mean, in standard deviations, whose square still keeps eight digits of them


def fit_exactly(estimator: Any, samples: Samples) -> Any:
    """Fit it in place, or refuse."""
    rule = _RULES.get(type(estimator))
    if rule is None:
        raise NotExactError(
            f"{type(estimator).__name__} is not among the estimators that lmsstream makes exact, "
            "and none can be that needs more of the rows than their sums of squares and products. "
            f"They are: {', '.join(kind.__name__ for kind in _RULES)}."
        )
    # A Gram matrix of the user's is that of all the rows, not of the rows that stand for them.
    has_gram = np.ndim(getattr(estimator, "precompute", False)) > 0
    with _with_params(estimator, **({"precompute": True} if has_gram else {})):
        rule(estimator, samples)
    return estimator


@contextlib.contextmanager
def _with_params(estimator: Any, /, **params: Any) -> Iterator[None]:
    """The user's own settings are put back, so that the fitted estimator shows and clones them."""
    own = {name: getattr(estimator, name) for name in params}
    vars(estimator).update(params)
    try:
        yield
    finally:
        vars(estimator).update(own)


def _refuse_if(condition: Any, estimator: Any, why: str) -> None:
    if condition:
        raise NotExactError(f"{type(estimator).__name__} would not be exact on a coreset: {why}.")


def _weighted(estimator: Any, samples: Samples) -> None:
    is_stochastic = getattr(estimator, "solver", "") in ("sag", "saga")
    _refuse_if(is_stochastic, estimator, "its solver draws single rows. Use solver='auto'")
    rows = samples.rows
    estimator.fit(rows.features, rows.target, sample_weight=rows.weights)


def _linear_regression(estimator: Any, samples: Samples) -> None:
    """Its default `tol` drops a column that is merely small, so the rank is decided here."""
    _weighted(estimator, samples)
    if not estimator.positive and estimator.tol == linear.LinearRegression().tol:
        estimator.rank_ = Solver.of(samples.rows.reduced(estimator.fit_intercept)[0]).rank
        _solve_again(estimator, samples, 0.0)


def _ridge(estimator: Any, samples: Samples) -> None:
    """Its default solver squares the condition number, so the slopes are found here."""
    with warnings.catch_warnings(action="ignore", category=LinAlgWarning):
        _weighted(estimator, samples)
    if estimator.solver_ in ("cholesky", "svd"):
        _solve_again(estimator, samples, estimator.alpha)


def _solve_again(estimator: Any, samples: Samples, alpha: Any) -> None:
    features, targets, mean = samples.rows.reduced(estimator.fit_intercept)
    slopes = ridge_path(features, targets, np.array(alpha, float).reshape(1, -1))[0]
    estimator.coef_ = slopes[0].T.reshape(estimator.coef_.shape)
    if estimator.fit_intercept:
        _set_intercept(estimator, mean)


def _ridge_cv(estimator: Any, samples: Samples) -> None:
    """Solve one path for each split, where scikit-learn would make a whole fit for each alpha.

    With `alpha_per_target`, each target gets the alpha that it would get alone.
    """
    _refuse_if(estimator.store_cv_results, estimator, "it would leave out single rows")
    scorer = exact_scorer(estimator.scoring)
    alphas = np.ravel(estimator.alphas)
    is_each = estimator.alpha_per_target and samples.rows.target.ndim == 2
    scores = []
    for train, test in samples.splits(estimator.cv):
        features, targets, mean = samples.only(train).rows.reduced(estimator.fit_intercept)
        paths = ridge_path(features, targets, alphas[:, None].astype(float))[0]
        held = samples.only(test).rows
        count = features.shape[1]
        predictions = (held.features - mean[:count]) @ paths + mean[count:]
        observed = held.target.reshape(len(held.target), -1)
        judged = list(range(observed.shape[1])) if is_each else [slice(None)]
        scores.append(
            [
                [
                    scorer(Echo(), own[:, j], observed[:, j], sample_weight=held.weights)
                    for j in judged
                ]
                for own in predictions
            ]
        )
    means = np.mean(scores, axis=0)  # (alphas, targets or 1)
    best = np.nan_to_num(means, nan=-np.inf).argmax(axis=0)
    alpha, score = alphas[best], means[best, range(len(best))]
    estimator.alpha_, estimator.best_score_ = (
        (alpha, score) if len(best) > 1 else (alpha[0], score[0])
    )
    chosen = fit_exactly(
        linear.Ridge(estimator.alpha_, fit_intercept=estimator.fit_intercept), samples
    )
    for name in ("coef_", "intercept_", "n_features_in_"):
        setattr(estimator, name, getattr(chosen, name))


def _set_intercept(estimator: Any, mean: Any) -> None:
    count = estimator.n_features_in_
    intercepts = mean[count:] - np.asarray(estimator.coef_) @ mean[:count]
    estimator.intercept_ = intercepts.reshape(np.shape(estimator.intercept_))[()]


def _cross_validated(estimator: Any, samples: Samples) -> None:
    splits = [tuple(map(samples.places, split)) for split in samples.splits(estimator.cv)]
    with _with_params(estimator, cv=splits):
        _weighted(estimator, samples)


def _stand_ins(samples: Samples, centred: bool, lost_degree: int = 0) -> tuple[Any, Any, Any]:
    """Make up rows with the table's means and variances, for an estimator that takes no weights."""
    rows = samples.rows
    factor = rows.factor()
    count = rows.features.shape[1]
    zeros = np.zeros(len(factor.origin))
    shown = dataclasses.replace(factor, origin=zeros, remainder=zeros) if centred else factor
    size = len(factor.origin) + 1
    if not centred:
        require_faithful(shown.stand_ins(), shown)
    if lost_degree and not factor.has_variance:
        raise NotExactError("Variances need the sum of the weights to exceed one.")
    made = shown.stand_ins(spread=math.sqrt((size - lost_degree) / (factor.weight - lost_degree)))
    return made[:, :count], made[:, count:].reshape(size, *rows.target.shape[1:]), factor


def _unweighted(estimator: Any, samples: Samples) -> None:
    _refuse_if(getattr(estimator, "jitter", None), estimator, "jitter adds noise to single rows")
    features, target, factor = _stand_ins(samples, estimator.fit_intercept)
    tolerance = getattr(estimator, "tol", None)  # orthogonal matching pursuit's sum of squares
    params = {"tol": tolerance * len(target) / factor.weight} if tolerance else {}
    with _with_params(estimator, **params):
        estimator.fit(features, target)
    if estimator.fit_intercept:
        _set_intercept(estimator, factor.mean)


def _pls(estimator: Any, samples: Samples) -> None:
    estimator.fit(*_stand_ins(samples, centred=False, lost_degree=1)[:2])


def _pca(estimator: Any, samples: Samples) -> None:
    _refuse_if(estimator.n_components == "mle", estimator, "'mle' counts the rows that it is given")
    features, _, factor = _stand_ins(samples, centred=True, lost_degree=1)
    width = features.shape[1]
    asked = estimator.n_components
    most = min(width, math.ceil(factor.weight - 1e-6))
    with _with_params(estimator, svd_solver="full", n_components=most if asked is None else asked):
        estimator.fit(features)
    if (rest := most - estimator.n_components_) > 0:
        estimator.noise_variance_ *= (width - estimator.n_components_) / rest
    estimator.mean_ = factor.mean[: features.shape[1]]
    estimator.n_samples_ = round(factor.weight)
    estimator.singular_values_ = np.sqrt(estimator.explained_variance_ * (factor.weight - 1))


def _covariance(estimator: Any, samples: Samples) -> None:
    features, _, factor = _stand_ins(samples, centred=not estimator.assume_centered)
    estimator.fit(features)
    if not estimator.assume_centered:
        estimator.location_ = factor.mean[: features.shape[1]]


def _truncated_svd(estimator: Any, samples: Samples) -> None:
    features, _, factor = _stand_ins(samples, centred=False)
    estimator.fit(features)
    estimator.singular_values_ *= math.sqrt(factor.weight / len(features))


def powers_of(step: Any) -> int:
    if type(step) is Pipeline:
        return math.prod(powers_of(inner) for _, inner in step.steps)
    return int(np.max(step.degree)) if type(step) is PolynomialFeatures else 1


def _polynomial(estimator: Any, samples: Samples) -> None:
    _refuse_if(powers_of(estimator) > 2, estimator, "no option keeps moments for a power above 2")
    squares = powers_of(estimator) == 2
    why = "one quadratic step needs `degree=4`, and no option allows two"
    _refuse_if(squares and not samples.spare_degree, estimator, why)
    factor = samples.rows.factor().select(range(samples.rows.features.shape[1]))
    spreads = factor.norms() / math.sqrt(factor.weight)
    is_far = (np.abs(factor.mean) > _FARTHEST * spreads) & (spreads > 0)
    why = "a column lies so far from zero that its square is rounded. Put a StandardScaler first"
    _refuse_if(squares and is_far.any(), estimator, why)
    estimator.fit(samples.rows.features)


def steps_of(pipeline: Any) -> list[Any]:
    return [step for _, step in pipeline.steps if step not in (None, "passthrough")]


def _pipeline(pipeline: Any, samples: Samples) -> None:
    steps = steps_of(pipeline)
    for step in steps[:-1]:
        samples = samples.transformed(fit_exactly(step, samples))
        if powers_of(step) > 1:
            samples = dataclasses.replace(samples, spare_degree=False)
    fit_exactly(steps[-1], samples)


class _OnPieces(BaseEstimator):
    """It lets scikit-learn run a search unchanged, over "rows" that are whole pieces."""

    def __init__(self, inner: Any, samples: Samples) -> None:
        self.inner = inner
        self.samples = samples

    def __sklearn_clone__(self) -> "_OnPieces":
        return _OnPieces(clone(self.inner), self.samples)

    def set_params(self, **params: Any) -> "_OnPieces":
        self.inner.set_params(**params)
        return self

    def chosen(self, numbers: Any) -> Samples:
        pieces = list(self.samples.pieces.items())
        own = dict(pieces[k] for k in numbers)
        return Samples(own, _no_inner_splits, self.samples.spare_degree)

    def fit(self, numbers: Any, y: None = None) -> "_OnPieces":
        try:
            _refuse_if(not is_regressor(self.inner), self.inner, "a search scores regressors only")
            fit_exactly(self.inner, self.chosen(numbers))
        except NotExactError as refusal:
            raise _Refusal(str(refusal)) from None
        return self


class _Refusal(BaseException):
    """A search takes any `Exception` for a bad candidate, and would go on to choose without it."""


def _no_inner_splits(cv: Any) -> Any:
    raise NotExactError("Cross-validation inside a search needs folds within folds.")


def _on_pieces(scoring: Any) -> Callable[..., Any]:
    scorer = exact_scorer(scoring)

    def score(model: _OnPieces, numbers: Any, y: None = None) -> Any:
        rows = model.chosen(numbers).rows
        return scorer(model.inner, rows.features, rows.target, sample_weight=rows.weights)

    return score


def _search(search: Any, samples: Samples) -> None:
    given = search.scoring
    named = {name: name for name in given} if isinstance(given, list | tuple | set) else given
    listed = named.items() if isinstance(named, dict) else ()
    several = {name: exact_scorer(one) for name, one in listed}
    scoring = {name: _on_pieces(one) for name, one in several.items()} or _on_pieces(given)
    numbers = {name: k for k, name in enumerate(samples.pieces)}
    splits = [
        [np.array([numbers[name] for name in side if name in numbers]) for side in split]
        for split in samples.splits(search.cv)
    ]
    inner = _OnPieces(search.estimator, samples)
    with _with_params(search, estimator=inner, scoring=scoring, cv=splits):
        try:
            search.fit(np.arange(len(numbers)))
        except _Refusal as refusal:
            raise NotExactError(*refusal.args) from None
    search.scorer_ = several or check_scoring(search.estimator, given)
    if search.refit:
        search.best_estimator_ = search.best_estimator_.inner


_RULES: dict[type, Callable[[Any, Samples], None]] = {
    linear.LinearRegression: _linear_regression,
    linear.Ridge: _ridge,
    linear.RidgeCV: _ridge_cv,
    **dict.fromkeys((linear.Lasso, linear.ElasticNet, linear.BayesianRidge), _weighted),
    **dict.fromkeys((linear.MultiTaskLasso, linear.MultiTaskElasticNet), _weighted),
    **dict.fromkeys((linear.LassoCV, linear.ElasticNetCV), _cross_validated),
    **dict.fromkeys((linear.MultiTaskLassoCV, linear.MultiTaskElasticNetCV), _cross_validated),
    **dict.fromkeys((linear.Lars, linear.LassoLars, linear.OrthogonalMatchingPursuit), _unweighted),
    **dict.fromkeys((PLSRegression, PLSCanonical, PLSSVD, CCA), _pls),
    EmpiricalCovariance: _covariance,
    TruncatedSVD: _truncated_svd,
    PCA: _pca,
    StandardScaler: _weighted,
    PolynomialFeatures: _polynomial,
    Pipeline: _pipeline,
    GridSearchCV: _search,
    RandomizedSearchCV: _search,
}
