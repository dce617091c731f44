import contextlib
import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from support import close, outcomes, sample, spoilt

from lmsstream import NotExactError, compress, fit, load_model

FRAME = sample(300)


def test_an_edited_model_predicts_what_it_shows():
    report = fit(compress(FRAME), "y").to_dict()
    report["intercept"], report["coefficients"]["b"] = 100.0, 7.0
    Path("m.json").write_text(json.dumps(report))
    close(
        load_model("m.json").predict(FRAME),
        100 + FRAME[["a", "b", "c"]] @ pd.Series(report["coefficients"]),
        1e-12,
    )


GROUPED = FRAME.assign(g=np.arange(300) % 2, k=np.arange(300) % 3, a=FRAME.a.mask(FRAME.index == 3))


@pytest.mark.parametrize(
    "asked",
    [
        {"fixed_effects": True, "test": "k"},
        {"pooled": True, "model": "pca"},
        {"model": "ridge", "alpha": 1},
        {"pooled": True, "endog": "a", "instruments": ["b", "c"]},
        {"pooled": True, "model": "classifier", "alpha": [1, 2], "target": "k"},
    ],
)
def test_no_edit_of_a_model_gives_a_traceback(asked):
    def use(report):
        Path("m.json").write_text(json.dumps(report))
        model = load_model("m.json")
        repr(model), model.summary(), model.predict(GROUPED[:9]), model.to_frame()
        with contextlib.suppress(NotExactError):
            model.test("a = 1"), model.predict(GROUPED[:9], interval=0.9)
        if model.model != "pca":
            model.score(coreset)

    coreset = compress(GROUPED, by="g", categorical="k")
    edits = spoilt(fit(coreset, **{"target": "y"} | asked).to_dict())
    assert set(outcomes(lambda edit=edit: use(edit) for edit in edits)) == {"works", "refused"}


def test_a_model_whose_keys_were_sorted_predicts_the_same():
    model = fit(compress(FRAME), ["y", "a"], ["c", "b"])
    Path("m.json").write_text(json.dumps(model.to_dict(), sort_keys=True))
    close(load_model("m.json").predict(FRAME), model.predict(FRAME), 0)


@pytest.mark.parametrize(
    "asked",
    [
        {"formula": "y + c ~ a | k + g:h", "cluster_by": ["h", "k"]},
        {"formula": "I(y > 2) ~ a", "model": "logistic", "test": "a", "robust": True},
    ],
)
def test_nor_does_an_edit_of_effects_or_of_a_logistic_model(asked):
    frame = GROUPED.assign(h=GROUPED.index % 6)

    def use(report):
        Path("m.json").write_text(json.dumps(report))
        model = load_model("m.json")
        model.summary(), model.predict(frame[:9]), model.to_frame(), model.score(frame[:9])
        with contextlib.suppress(NotExactError):
            model.test("a = 1")

    edits = spoilt(fit(frame, **asked).to_dict())
    assert set(outcomes(lambda edit=edit: use(edit) for edit in edits)) == {"works", "refused"}
