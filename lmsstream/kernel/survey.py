"""The exact Gram matrix of many rows and each row's leverage, after a sound transform."""

from typing import NamedTuple

import numpy as np

from lmsstream.arrays import Floats
from lmsstream.kernel import transforms
from lmsstream.kernel.bounds import Bounds
from lmsstream.kernel.native import FLOATS, INT, INTS, ROWS, Kernel
from lmsstream.kernel.selection import Selection

_survey = Kernel("survey.survey", *ROWS, INT, INTS, INTS, INT, *[FLOATS] * 5)


class Survey(NamedTuple):
    scale: Floats
    shift: Floats
    weight_scale: float
    whitener: Floats
    gram: Floats  # the identity, but for directions in which the rows do not vary
    leverage: Floats  # within a small factor

    def whiten(self, rows: Floats, weights: Floats) -> Floats:
        scaled = np.column_stack([rows, np.zeros(len(rows))]) * self.scale + self.shift
        return (scaled * np.sqrt(weights * self.weight_scale)[:, None]) @ self.whitener


def survey(rows: Selection, bounds: Bounds | None) -> Survey | None:
    """Survey the rows and add them to `bounds`, or do neither if no sound transform is found."""
    dims = rows.width + 1
    leverage, weight_scale = np.empty(rows.size), np.empty(1)
    for careful in (False, True):
        first, second, gram = squares = np.zeros((3, dims, dims))
        transform, metric = transforms.arenas_for(rows.width)
        given = *rows.for_kernel(), rows.size, transform.table, metric.table, careful
        if _survey(*given, *squares, leverage, weight_scale):
            transforms.add_watched(transform, bounds)
            scale, shift = transform["scale"][:dims], transform["shift"][:dims]
            white = second.T @ gram @ second
            return Survey(scale, shift, float(weight_scale[0]), first @ second, white, leverage)
        rows.require_finite()
    return None
