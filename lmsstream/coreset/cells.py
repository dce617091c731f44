"""Thinning rows before their categories are expanded.

The rows of a cell, which have one part and one level of each category, share their indicators. So
weights that keep a cell's moments in the numeric columns keep them in the indicators too, and only
the survivors need the full width.
"""

from typing import NamedTuple

import numpy as np

from lmsstream.arrays import Floats, Ints
from lmsstream.errors import NumericalError
from lmsstream.kernel.bounds import Bounds
from lmsstream.kernel.reduction import reduce_segments
from lmsstream.kernel.selection import Selection
from lmsstream.kernel.sizes import MAX_BOOSTED_WIDTH, coreset_size, feature_count
from lmsstream.table.prepare import Batch

_LEAVES_TO_A_NODE = 32  # so many leaves' survivors are joined before any is reduced at full width


class Survivors(NamedTuple):
    rows: Ints  # ascending places in the batch
    weights: Floats
    bounds: Bounds  # of all the used rows

    def weights_of(self, rows: Ints) -> Floats:
        return self.weights[np.searchsorted(self.rows, rows)]


def thinned(batch: Batch, width: int, most: int) -> Survivors | None:
    """Reduce each cell of a batch that expands to `width`, unless over `most` would be left."""
    spec = batch.spec
    features = feature_count(len(spec.numbers), spec.degree)
    if features > MAX_BOOSTED_WIDTH or (cells := batch.cells()) is None:
        return None
    rows, edges = cells
    share = min(spec.node_size(width, 1), most) // (_LEAVES_TO_A_NODE * (len(edges) - 1))
    limit = max(coreset_size(features), share)
    sizes = np.diff(edges)
    if sizes.max() <= limit or np.minimum(sizes, limit).sum() > most:
        return None
    values = batch.block.values
    seen = Bounds(len(spec.numbers))
    try:
        given = Selection(values, rows, batch.faded_weights(rows))
        index, weights = reduce_segments(given, edges, spec.degree, limit, seen)[0].explicit()
    except NumericalError:  # a sketch promises to need no elimination
        return None
    order = np.argsort(index)
    return Survivors(index[order], weights[order], seen)
