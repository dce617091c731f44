import numpy as np
import oracle
from support import close, rewrite, sample

from lmsstream import compress, load, verify

FRAME = sample()


def test_verify_finds_each_kind_of_difference():
    coreset = compress(FRAME, "c.npz")
    assert verify(coreset, FRAME).distortion < 1e-13
    assert "2,999 rows" in verify(coreset, FRAME[:-1]).problems[0]
    unkept = min(set(range(3000)) - set(coreset.index))
    for row, problem in ((coreset.index[0], "1 of the 15 kept rows"), (unkept, "The distortion")):
        changed = FRAME.copy()
        changed.loc[row, "a"] += 1e-5
        assert verify(coreset, changed).problems[0].startswith(problem)


def test_verify_reports_the_distortion_that_exact_arithmetic_finds():
    compress(FRAME, "c.npz")
    rewrite("c.npz", weights=lambda weights: weights + np.r_[1e-3, -1e-3, np.zeros(13)])
    spoilt = load("c.npz")
    close(
        verify(spoilt, FRAME).distortion,
        oracle.distortion(FRAME, None, spoilt.rows, spoilt.weights)[0],
        1e-6,
    )
