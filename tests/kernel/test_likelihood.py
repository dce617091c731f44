import numpy as np
import pytest
from scipy import special
from support import close

from lmsstream.kernel.deviations import Deviations
from lmsstream.kernel.likelihood import likelihood_at
from lmsstream.kernel.selection import Selection


@pytest.mark.parametrize("is_poisson", [False, True])
def test_each_row_has_all_its_digits_however_far_out(is_poisson):
    eta = np.r_[np.linspace(-299, 299, 3001), np.random.default_rng(0).normal(size=3000), 0.0]
    y = np.arange(len(eta)) % 2 * (not is_poisson)
    rows = Deviations.as_they_are(np.column_stack([eta, y]))
    found = likelihood_at(np.array([[0.0, 1.0]]), rows, None, is_poisson)
    mean, rest = (np.exp(eta), 1) if is_poisson else (special.expit(eta), special.expit(-eta))
    close(found.scores, np.where(y, rest, -mean), 1e-15)
    close(found.curvatures, mean * rest, 2e-15)
    for row in (0, 1, 1400, 3500, 3501, 6001):
        one = Deviations.as_they_are(np.array([[eta[row], y[row]]]))
        expected = mean[row] if is_poisson else np.logaddexp(0, eta[row] * (1 - 2 * y[row]))
        close(likelihood_at(np.array([[0.0, 1.0]]), one, None, is_poisson).misfit, expected, 1e-15)


@pytest.mark.parametrize("is_poisson", [False, True])
def test_the_sums_of_some_weighted_rows_and_columns(is_poisson):
    rng = np.random.default_rng(1)
    table, chosen = rng.normal(size=(900, 6)) + 1e6, np.flatnonzero(rng.random(900) < 0.7)
    table[:, 2] = rng.integers(0, 3, 900) / 2
    table[:, 3] = np.nan
    columns, points, w = np.array([5, 0, 4, 2]), rng.normal(size=(2, 4)), rng.random(len(chosen))
    rows = Deviations(Selection(table, chosen), columns, np.full(4, 1e6), np.full(4, 0.25))
    found = likelihood_at(points, rows, w, is_poisson)
    X, y = np.c_[np.ones(len(w)), table[chosen][:, columns[:3]] - 1e6 - 0.25], table[chosen, 2]
    eta, change = points @ X.T
    mean = np.exp(eta) if is_poisson else special.expit(eta)
    variance = mean if is_poisson else mean * (1 - mean)
    misfits = special.kl_div(y, mean) if is_poisson else np.logaddexp(0, eta) - y * eta
    close(found.gradient, w * (y - mean) @ X, 1e-12)
    close([found.misfit, found.pearson], [w @ misfits, w @ ((y - mean) ** 2 / variance)], 1e-12)
    against = max(change[is_poisson | (y < 1)].max(), -change[y > 0].min())
    close(found.moves, [[np.abs(change).max(), against]], 1e-12)
