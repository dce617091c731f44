"""The booster's call: its sizes, its memory, and what follows a failed check."""

import numpy as np

from lmsstream.arrays import Ints
from lmsstream.errors import NumericalError
from lmsstream.kernel import transforms
from lmsstream.kernel.arena import Arena, padded
from lmsstream.kernel.blas import routine_address, single_thread
from lmsstream.kernel.bounds import Bounds
from lmsstream.kernel.layouts import SPLIT_ROWS, Space, Workspace
from lmsstream.kernel.native import FLOAT, INT, INTS, ROWS, Kernel
from lmsstream.kernel.selection import Selection
from lmsstream.kernel.sizes import coreset_size

_boost_each = Kernel(
    "booster.boost_each", *ROWS, INTS, INT, INT, INTS, INTS, INTS, INTS, FLOAT, INTS
)


def boost(
    rows: Selection,
    edges: Ints,
    limit: int,
    bounds: Bounds | None = None,
    bundles: int | None = None,
) -> tuple[Selection, Ints]:
    """Reduce each segment between two `edges` to `limit` rows; give the kept rows and their edges.

    Every segment is longer than `limit`, and several need `rows.chosen`. The one compiled call
    holds no GIL, and adds the rows to `bounds` on its way. `bundles` defaults to 2m.
    """
    size = coreset_size(rows.width)
    longest = int(np.diff(edges).max())
    bundles = min(bundles or 2 * size, longest)
    split = 8 if bundles * size <= 250_000 else 2 if bundles * size <= 2_000_000 else 1
    transform, metric = transforms.arenas_for(rows.width)
    # A first pass leaves m small bundles, or the limit. Shorter segments have fewer, larger ones.
    small = bundles * split
    first_left = size * max(longest // small, 2 * split * SPLIT_ROWS) + limit + small
    most_kept = min(rows.size, (len(edges) - 2) * limit + first_left)
    space = Arena(Space(limit, bundles, split, rows.width + 1, padded(size), most_kept))
    kept_edges = np.zeros(len(edges), np.int64)

    def reduce(first: int, end: int, work: Arena) -> int:
        tables = transform.table, metric.table, space.table, work.table
        tolerance = transforms.tolerance_for(rows.width)
        return _boost_each(*rows.for_kernel(), edges, first, end, *tables, tolerance, kept_edges)

    first, end = 0, len(edges) - 1
    while (failed := reduce(first, end, Arena(Workspace(bundles, size)))) < end:
        rows.within(*edges[failed : failed + 2]).require_finite()
        first = failed + 1
        work = reflecting(bundles, size)
        with single_thread():
            if reduce(failed, first, work) == failed:
                rows.require_finite()
                raise NumericalError(
                    f"A reduction of {rows.size:,} rows failed its accuracy check, so no coreset "
                    "was made. The sketch method needs no elimination: try `method='sketch'`."
                )
    transforms.add_watched(transform, bounds)
    index, weights = (space[name][: kept_edges[-1]] for name in ("kept_index", "kept_weights"))
    return Selection(rows.table, index.view(np.int64).copy(), weights.copy()), kept_edges


def reflecting(most: int, dims: int) -> Arena:
    """Give a workspace in which reflections may be used. They need SciPy, which is slow to load."""
    return Arena(Workspace(most, dims, routine_address("dgeqrf"), routine_address("dormqr")))
