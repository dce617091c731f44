import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from support import close, outcomes, sample, spoilt

from lmsstream import compress, fit, load_model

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
    [{"fixed_effects": True}, {"pooled": True, "model": "pca"}, {"model": "ridge", "alpha": 1}],
)
def test_no_edit_of_a_model_gives_a_traceback(asked):
    def use(report):
        Path("m.json").write_text(json.dumps(report))
        model = load_model("m.json")
        repr(model), model.summary(), model.predict(GROUPED[:9])

    edits = spoilt(fit(compress(GROUPED, by="g", categorical="k"), "y", **asked).to_dict())
    assert set(outcomes(lambda edit=edit: use(edit) for edit in edits)) == {"works", "refused"}


def test_a_model_whose_keys_were_sorted_predicts_the_same():
    model = fit(compress(FRAME), ["y", "a"], ["c", "b"])
    Path("m.json").write_text(json.dumps(model.to_dict(), sort_keys=True))
    close(load_model("m.json").predict(FRAME), model.predict(FRAME), 0)
