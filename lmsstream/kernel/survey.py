"""The exact Gram matrix of many rows and each row's leverage, after a sound transform."""

from typing import NamedTuple

import numpy as np

from lmsstream.arrays import Floats
from lmsstream.kernel import transforms
from lmsstream.kernel.arena import Arena, padded
from lmsstream.kernel.bounds import Bounds
from lmsstream.kernel.native import FLOAT, FLOATS, INT, INTS, ROWS, Kernel
from lmsstream.kernel.selection import Selection

_survey = Kernel("survey.survey", *ROWS, INT, INTS, INTS, INT, *[FLOATS] * 4)
_transform_rows = Kernel("survey.transform_rows", *ROWS, INT, FLOAT, INTS, FLOATS)


class Survey(NamedTuple):
    transform: Arena
    weight_scale: float
    whitener: Floats  # which follows the transform
    gram: Floats  # the identity, but for directions in which the rows do not vary
    leverage: Floats  # within a small factor

    def whiten(self, rows: Selection) -> Floats:
        """Give points (n, dims). In an ill-conditioned table only the kernel rounds them alike."""
        dims = rows.width + 1
        points = np.empty((rows.size, padded(dims)))
        scale = self.weight_scale
        _transform_rows(*rows.for_kernel(), rows.size, scale, self.transform.table, points)
        return points[:, :dims] @ self.whitener


def survey(rows: Selection, bounds: Bounds | None) -> Survey | None:
    """Survey the rows and add them to `bounds`, or do neither if no sound transform is found."""
    dims = rows.width + 1
    leverage, weight_scale = np.empty(rows.size), np.empty(1)
    for careful in (False, True):
        whitener, gram = squares = np.zeros((2, dims, dims))
        transform, metric = transforms.arenas_for(rows.width)
        given = *rows.for_kernel(), rows.size, transform.table, metric.table, careful
        if _survey(*given, *squares, leverage, weight_scale):
            transforms.add_watched(transform, bounds)
            white = whitener.T @ gram @ whitener
            return Survey(transform, float(weight_scale[0]), whitener, white, leverage)
        rows.require_finite()
    return None
