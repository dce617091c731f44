import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from support import close, sample

from lmsstream import compress, fit

FRAME = sample()


def short_panel(seed, singletons=0):
    rng = np.random.default_rng(seed)
    firm = np.r_[np.arange(80) // 2, 40 + np.arange(singletons)]
    x, z, noise = rng.normal(size=(3, len(firm)))
    return pd.DataFrame({"firm": firm, "x": x, "z": z, "y": firm + 2 * x + noise})


@pytest.mark.parametrize("singletons", [0, 25])
def test_clustered_errors_count_neither_nested_effects_nor_single_rows(singletons):
    frame = short_panel(0, singletons)
    model = fit(compress(frame, by="firm"), "y", fixed_effects=True, cluster=True)
    panel = frame[:80]
    within = panel - panel.groupby("firm").transform("mean")
    truth = sm.OLS(within.y, sm.add_constant(within[["x", "z"]])).fit(
        cov_type="cluster", cov_kwds={"groups": panel.firm}, use_t=True
    )
    close(model.std_errors, truth.bse[1:])
    close(model.p_values, truth.pvalues[1:])


def test_clustered_errors_match_the_true_spread():
    models = [
        fit(compress(short_panel(seed), by="firm"), "y", fixed_effects=True, cluster=True)
        for seed in range(200)
    ]
    errors, slopes = np.transpose(
        [(model.std_errors["x"], model.coefficients["x"]) for model in models]
    )
    close(errors.mean(), slopes.std(), 0.12)


@pytest.mark.parametrize("count", [2, 6])
def test_what_rests_on_one_cluster_has_no_error(count):
    frame = FRAME.assign(g=np.arange(3000) % count, treated=np.arange(3000) % count == 0)
    model = fit(compress(frame, by="g"), "y", ["a", "treated"], pooled=True, cluster=True)
    truth = sm.OLS(frame.y, sm.add_constant(frame[["a", "treated"]].astype(float))).fit(
        cov_type="cluster", cov_kwds={"groups": frame.g}
    )
    close(model.std_errors["a"], truth.bse.a)
    assert model.std_errors["treated"] is model.p_values["treated"] is model.f_p_value is None
    assert "no error for 'treated'" in model.summary()
