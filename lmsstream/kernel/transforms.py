"""What Python does for each compiled pass over the rows."""

import math

from lmsstream.kernel.arena import Arena, padded
from lmsstream.kernel.bounds import Bounds
from lmsstream.kernel.layouts import Metric, Transform


def arenas_for(width: int) -> tuple[Arena, Arena]:
    """Allocate a transform and a metric. Their padding is multiplied too, so it starts at zero."""
    transform = Arena(Transform(width + 1, padded(width + 1)), zeroed=True)
    transform["low"][:] = math.inf
    transform["high"][:] = -math.inf
    return transform, Arena(Metric(width + 1, padded(width + 1)), zeroed=True)


def add_watched(transform: Arena, bounds: Bounds | None) -> None:
    """Widen `bounds` by the rows that a compiled pass has watched."""
    if bounds:
        width = len(bounds.low)
        low, high, bits = (transform[name][None, :width] for name in ("low", "high", "bits"))
        bounds.widen(low, high, bits.view("uint64"))


def tolerance_for(width: int) -> float:
    """Give the most that one reduction may distort. A Frobenius norm grows with the width."""
    return 1e-12 * max(1.0, width / 25)
