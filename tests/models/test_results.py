"""Typed results: their covariance, their many targets, and the plain attributes of `Model`."""

import copy
import dataclasses
import json
import pickle

import numpy as np
import oracle
import pandas as pd
import pytest
import statsmodels.api as sm
from sklearn.linear_model import Ridge
from support import ROOT, close, sample

from lmsstream import compress, fit, fit_estimator, load_model
from lmsstream.models import json_form
from lmsstream.models.least_squares import Solver

FRAME = sample().assign(g=np.arange(3000) % 12)
DESIGN = sm.add_constant(FRAME[["a", "b", "c"]])


@pytest.mark.parametrize(
    ("asked", "errors"),
    [
        ({}, {}),
        ({"robust": True}, {"cov_type": "HC1"}),
        ({"cluster": True}, {"cov_type": "cluster", "cov_kwds": {"groups": FRAME.g}}),
    ],
)
@pytest.mark.parametrize("intercept", [True, False])
def test_the_covariance_is_statsmodels(asked, errors, intercept):
    coreset = compress(FRAME, by="g", degree=4)
    design = DESIGN if intercept else DESIGN.drop(columns="const")
    model = fit(coreset, "y", pooled=True, intercept=intercept, **asked)
    assert model.terms == [name.replace("const", "(intercept)") for name in design]
    close(model.covariance, sm.OLS(FRAME.y, design).fit(**errors).cov_params())


def test_the_covariance_under_fixed_effects_is_of_the_slopes():
    model = fit(compress(FRAME, by="g"), "y", fixed_effects=True)
    truth = sm.formula.ols("y ~ C(g) + a + b + c", FRAME).fit().cov_params()
    assert model.terms == ["a", "b", "c"]
    close(model.covariance, truth.iloc[-3:, -3:])


def test_what_is_undetermined_has_no_covariance():
    model = fit(compress(FRAME.assign(g=2 * FRAME.c)), "y")
    truth = sm.OLS(FRAME.y, DESIGN).fit().cov_params()
    close(model.covariance[:3, :3], truth.iloc[:3, :3])
    assert np.isnan(model.covariance[3:]).all() and np.isnan(model.covariance[:, 3:]).all()
    model.save("m.json")
    np.testing.assert_array_equal(load_model("m.json").covariance, model.covariance)


def many_targets(scales):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(400, 4))
    Y = X @ rng.normal(size=(4, 9)) + rng.normal(size=(400, 9)) * np.geomspace(0.1, 50, 9)
    return X * scales, Y


TARGETS = [f"y{j}" for j in range(9)]


def assert_same_json(found, expected):
    if isinstance(expected, dict | list):
        assert len(found) == len(expected)
        for key in expected if isinstance(expected, dict) else range(len(expected)):
            assert_same_json(found[key], expected[key])
    elif isinstance(expected, float):
        assert found == pytest.approx(expected, rel=1e-9, abs=1e-13)
    else:
        assert found == expected


@pytest.mark.parametrize("scales", [1, [1e-3, 1, 1, 1e6]], ids=["even", "uneven"])
@pytest.mark.parametrize("folds", [None, 3])
@pytest.mark.parametrize("asked", [{}, {"model": "ridge"}, {"model": "ridge", "alpha": [0, 30]}])
def test_many_targets_get_what_each_would_alone(asked, folds, scales):
    X, Y = many_targets(scales)
    coreset = compress((X, Y), folds=folds)
    together = fit(coreset, TARGETS, **asked)
    for j, (name, model) in enumerate(together.targets.items()):
        exact = oracle.least_squares(X, Y[:, j], ridge=getattr(model, "alpha", 0))
        close([model.intercept, *model.coefficients.values()], exact)
        assert_same_json(model.to_dict() | {"n_dropped": 0}, fit(coreset, name, **asked).to_dict())
    assert not asked or len({model.alpha for model in together.targets.values()}) > 1


@pytest.mark.parametrize("scales", [1, [1e-3, 1, 1, 1e6]], ids=["even", "uneven"])
def test_scikit_learns_ridge_with_an_alpha_for_each_target(scales):
    X, Y = many_targets(scales)
    alphas = [0, 1, 1, 5, 100, 0, 1e4, 3, 3]
    found = fit_estimator(Ridge(alphas), compress((X, Y)), TARGETS)
    exact = [oracle.least_squares(X, y, ridge=own)[1:] for y, own in zip(Y.T, alphas, strict=True)]
    close(found.coef_, exact)


@pytest.mark.parametrize("model", ["ols", "ridge"])
def test_the_features_are_factored_as_often_for_nine_targets_as_for_one(model, monkeypatch):
    coreset, calls, factor = compress(many_targets(1), folds=3), [], Solver.of
    monkeypatch.setattr(Solver, "of", lambda features: calls.append(1) or factor(features))
    fit(coreset, "y0", model=model)
    alone = len(calls)
    fit(coreset, TARGETS, model=model)
    assert len(calls) == 2 * alone > 0


def test_looking_up_a_group_touches_no_other(monkeypatch):
    model, seen, entries = fit(compress(FRAME, by="g"), "y"), [], json_form.entries
    monkeypatch.setattr(json_form, "entries", lambda own: seen.append(own) or entries(own))
    assert model.groups["7"].n_rows == 250 and seen == [model.result.members["7"]]
    assert model.groups is model.groups


@pytest.mark.parametrize(
    "twin", [lambda own: own, copy.deepcopy, lambda own: pickle.loads(pickle.dumps(own))]
)
def test_a_model_cannot_be_edited_and_gives_plain_copies(twin):
    model = twin(fit(compress(FRAME), "y"))
    before = model.to_dict()
    model.coefficients["a"] = 0
    model.features.append("y")
    for owner in (model, model.result):
        with pytest.raises(dataclasses.FrozenInstanceError):
            owner.r2 = 1
    with pytest.raises(ValueError, match="read-only"):
        model.result.slopes[0] = 0
    assert model.to_dict() == before and type(model.coefficients) is dict


@pytest.mark.parametrize(
    "name", ["model.json", "spelt.json", "per_mille.json", "../version2/model.json"]
)
def test_a_saved_model_keeps_every_key_as_an_attribute_and_saves_again_unchanged(name):
    path = ROOT / "tests" / "version1" / name
    stored, model = json.loads(path.read_text()), load_model(path)
    assert model.to_dict() == stored == {key: getattr(model, key) for key in stored}
    assert set(stored) <= set(dir(model))


def test_an_attribute_of_another_kind_of_model_is_absent():
    model = fit(compress(FRAME), "y", model="ridge", alpha=1)
    for name in ("groups", "targets", "covariance", "path", "std_errors"):
        assert not hasattr(model, name) and name not in dir(model)
    assert pd.Series(model.coefficients).index.tolist() == model.features
