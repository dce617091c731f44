import numpy as np
import pytest

import lmsstream


@pytest.mark.parametrize("groups", [None, 7, 40, 10_000])
def test_caratheodory_keeps_the_weighted_sum(groups):
    rng = np.random.default_rng(0)
    points, weights = rng.normal(size=(600, 5)) * [1, 1e9, 1e-9, 1, 0] + 3, rng.random(600)
    weights[::7] = 0
    index, kept = lmsstream.caratheodory(points, weights, groups=groups)
    assert len(index) <= 6 and (kept > 0).all() and (weights[index] > 0).all()
    assert kept.sum() == pytest.approx(weights.sum(), rel=1e-13)
    assert (abs(kept @ points[index] - weights @ points) <= 1e-13 * (weights @ abs(points))).all()


@pytest.mark.parametrize(
    ("arguments", "groups", "cause"),
    [
        (([[1.0], [np.inf]],), None, "infinity"),
        (([[1.0], [2.0]], [1, -1]), None, "negative"),
        (([[1.0], [2.0]], [1]), None, "weights"),
        (([[1.0], [2.0, 3.0]],), None, "ragged"),
        (([[1.0], [2.0]],), 2, "at least 3"),
    ],
)
def test_caratheodory_refuses_bad_input(arguments, groups, cause):
    with pytest.raises(lmsstream.LmsstreamError, match=cause):
        lmsstream.caratheodory(*arguments, groups=groups)
