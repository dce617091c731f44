import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import RidgeClassifier, RidgeCV
from sklearn.metrics import mean_squared_error
from sklearn.model_selection import PredefinedSplit
from support import close, golden_folds, panel, run, run_json

from lmsstream import DataError, NotExactError, UsageError, compress, fit, fit_estimator, load_model

COLUMNS = ["a", "b", "c"]


def labelled(n, seed, names):
    frame = panel(n, seed)
    cuts = np.linspace(0, 6, len(names) - 1)
    return frame.assign(label=np.array(names)[np.digitize(frame.y, cuts)])


def coefficients(model):
    return [list(own.coefficients.values()) for own in model.targets.values()]


def signs(labels, classes):
    return np.where(np.asarray(labels)[:, None] == np.asarray(classes), 1.0, -1.0)


@pytest.mark.parametrize(
    "names",
    [["no", "yes"], ["cat", "dog", "eel", "fox"], [2, 10, -1], [False, True], [0.5, 1.5]],
    ids=str,
)
@pytest.mark.parametrize(
    "asked", [{}, {"intercept": False}, {"weights": "w"}, {"offset": 1e9}], ids=str
)
def test_it_is_scikit_learns_ridge_classifier(names, asked):
    old, new = labelled(2000, 0, names), labelled(500, 9, names)
    asked = dict(asked)
    offset = asked.pop("offset", 0)
    weights = {"sample_weight": old.w} if "weights" in asked else {}
    truth = RidgeClassifier(30, fit_intercept=asked.get("intercept", True))
    truth.fit(old[COLUMNS], np.unique(old.label, return_inverse=True)[1], **weights)
    classes = np.unique(old.label)
    fit(old.assign(a=old.a + offset), "label", COLUMNS, model="classifier", alpha=30, **asked).save(
        "m.json"
    )
    model, moved = load_model("m.json"), new.assign(a=new.a + offset)
    close(coefficients(model)[len(names) == 2 :], truth.coef_.reshape(-1, 3))
    expected = classes[truth.predict(new[COLUMNS])]
    assert model.predict(moved).tolist() == expected.tolist()
    weights = new.w if weights else None
    score = model.score(moved)
    close(score.accuracy, np.average(expected == new.label, weights=weights))
    decisions = truth.decision_function(new[COLUMNS])
    mse = mean_squared_error(
        signs(new.label, classes)[:, len(names) == 2 :], decisions, sample_weight=weights
    )
    coreset = compress(moved, columns=COLUMNS, categorical="label", weights=asked.get("weights"))
    close([score.mse, model.score(coreset).mse], [mse, mse])
    assert model.score(coreset).accuracy is None


def test_one_alpha_is_chosen_by_squared_error_over_the_folds():
    frame = labelled(300, 1, list("pqrs"))
    alphas = np.logspace(-1, 3, 40)
    coreset = compress(frame, columns=COLUMNS, categorical="label", folds=4)
    model = fit(coreset, "label", model="classifier", alpha=alphas)
    cv = PredefinedSplit(golden_folds(300, 4))
    truth = RidgeCV(alphas, cv=cv, scoring="neg_mean_squared_error").fit(
        frame[COLUMNS], signs(frame.label, list("pqrs"))
    )
    assert alphas[0] < model.alpha < alphas[-1] and model.classes == list("pqrs")
    close([model.alpha, min(model.path["scores"])], [truth.alpha_, -truth.best_score_])
    close(coefficients(model), truth.coef_)
    model = fit(frame, formula="label ~ a + b + c", model="classifier")
    assert model.alpha_chosen_by == "gcv" and "Ridge classifier of label" in model.summary()
    close(coefficients(model), RidgeClassifier(model.alpha).fit(frame[COLUMNS], frame.label).coef_)


@pytest.mark.parametrize("names", [["=cat", "dog", "eel"], [1, 2, 3]], ids=str)
def test_a_probe_on_vectors_from_the_command_line(names):
    frame = labelled(900, 2, names)
    vectors = frame[COLUMNS].to_numpy().tolist()
    pd.DataFrame({"v": [None, *vectors[1:]], "label": frame.label}).to_parquet("t.parquet")
    run(
        "fit",
        "t.parquet",
        "--formula",
        "label ~ v",
        "--model",
        "classifier",
        "--alpha",
        1,
        "--out",
        "m.json",
        "--plot",
        "m.png",
    )
    truth = RidgeClassifier().fit(frame[COLUMNS][1:], frame.label[1:])
    expected = truth.predict(frame[COLUMNS][1:])
    for out in ("p.parquet", "p.csv"):
        run("predict", "m.json", "t.parquet", "--out", out)
    found = pd.read_parquet("p.parquet").predicted_label
    assert pd.isna(found[0]) and found[1:].tolist() == expected.tolist()
    found = pd.read_csv("p.csv").predicted_label
    assert pd.isna(found[0]) and found[1:].tolist() == [
        "'=cat" if own == "=cat" else own for own in expected
    ]
    assert load_model("m.json").predict("t.parquet").tolist() == [None, *expected]
    close(
        run_json("score", "m.json", "t.parquet")["accuracy"],
        truth.score(frame[COLUMNS][1:], frame.label[1:]),
    )


def test_each_group_has_its_own_classes_and_a_new_class_is_a_miss(caplog):
    frame = labelled(3000, 3, list("pqr"))
    old = frame[(frame.g != 1) | (frame.label != "p")]
    model = fit(old, "label", COLUMNS, model="classifier", alpha=1, by="g")
    model.save("m.json")
    expected = pd.Series("", frame.index)
    for group, own in frame.groupby("g"):
        rows = old[old.g == group]
        expected[own.index] = RidgeClassifier().fit(rows[COLUMNS], rows.label).predict(own[COLUMNS])
    assert model.groups["1"].classes == ["q", "r"]
    assert load_model("m.json").predict(frame).tolist() == expected.tolist()
    new = frame.assign(label=frame.label.mask(frame.index < 99, "z"))
    close(model.score(new).accuracy, (expected == new.label).mean())
    assert "3.3% of the rows" in caplog.text and np.isfinite(model.score(old[old.label != "p"]).r2)


def test_one_classs_own_line_is_scored_as_it_was_fitted():
    frame = labelled(300, 0, list("pqr"))
    fit(frame, "label", COLUMNS, model="classifier").targets["q"].save("m.json")
    close(load_model("m.json").score(frame).r2, load_model("m.json").r2)


def test_refusals():
    frame = labelled(300, 0, [0, 1])
    with pytest.raises(UsageError, match="kept as a number"):
        fit(compress(frame), "label", model="classifier")
    with pytest.raises(UsageError, match="one target"):
        fit(frame, ["label", "k"], model="classifier")
    with pytest.raises(DataError, match="nothing to tell apart"):
        fit(frame.assign(label=1), "label", model="classifier")
    with pytest.raises(UsageError, match="`model='classifier'`"):
        fit(frame, formula="k ~ a")
    assert fit(frame, formula="C(y > 3) ~ a", model="classifier").classes == ["False", "True"]


@pytest.mark.parametrize("scoring", [None, "neg_mean_squared_error"])
def test_with_alpha_per_target_each_gets_what_it_would_alone(scoring):
    frame, targets, alphas = panel(300), ["y", "w", "c"], np.logspace(-1, 5, 25)
    ridge = RidgeCV(alphas, alpha_per_target=True, scoring=scoring)
    found = fit_estimator(ridge, compress(frame, folds=3), targets, ["a", "b"])
    alone = RidgeCV(alphas, cv=PredefinedSplit(golden_folds(300, 3)), scoring=scoring)
    for j, name in enumerate(targets):
        alone.fit(frame[["a", "b"]], frame[name])
        for key in ("alpha_", "best_score_", "coef_", "intercept_"):
            close(getattr(found, key)[j], getattr(alone, key))
    assert len(set(found.alpha_)) > 1
    assert np.ndim(fit_estimator(ridge, compress(frame, folds=3), "y").alpha_) == 0
    with pytest.raises(NotExactError, match="stored folds"):
        fit_estimator(ridge, compress(frame), targets)
