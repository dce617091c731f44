"""How much of a column's values may be rounding."""

from collections.abc import Sequence

import numpy as np

from lmsstream.arrays import Floats
from lmsstream.coreset.node import Node
from lmsstream.table.marks import Extent

# The root mean square that rounding may have, relative to the values. They are often worked out in
# float64, and only stored in float32.
FLOAT64_NOISE, FLOAT32_NOISE = 6 * 2.0**-52, 2 * 2.0**-23
PEAK = 5  # a row that lies this many times further out is data, however rare
_OF_INDICATOR = Extent(0, 1)


def extents_in(node: Node, columns: Sequence[str]) -> list[Extent]:
    return [node.extents.get(name, _OF_INDICATOR) for name in columns]


def precision_of(node: Node, columns: Sequence[str]) -> Floats:
    """Whole numbers that their type holds exactly have no rounding, and nor have indicators."""
    shares = []
    for name, extent in zip(columns, extents_in(node, columns), strict=True):
        share, bits = (FLOAT32_NOISE, 24) if name in node.float32 else (FLOAT64_NOISE, 53)
        is_exact = extent.is_whole and max(-extent.low, extent.high) <= 2**bits
        shares.append(0.0 if is_exact else share)
    return np.array(shares)
