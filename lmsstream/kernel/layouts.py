"""The kernels' working memory, field by field. Python allocates it and compiled code fills it."""

from typing import NamedTuple

from lmsstream.kernel.arena import PAD, Pointer, floats, ints, padded

TILE = 64  # rows that are transformed at once
MAX_PANEL = 64  # eliminations that are applied at once
# Splitting each bundle in s costs s sums, and spares all but 1/2s of the rows a second reading. It
# pays where a bundle has s² times so many rows.
SPLIT_ROWS = 12
TABLEAUS = 3  # that an elimination tries, before reflections
QR_ROWS = 256  # rows that are reflected at once
KEY_DIGITS = 18  # a whole number of up to so many is its own key
DIGESTS = 1 << 62  # other keys lie from here on


class Transform(NamedTuple):
    """The map `(row * scale + shift)[order] @ whitener`, and the room to apply it."""

    dims: int  # the table's width and one
    stride: int  # numbers from one row of a tile or a square matrix to the next
    scale: Pointer = floats(lambda t: t.stride)
    shift: Pointer = floats(lambda t: t.stride)
    whitened: Pointer = ints(lambda t: 1)  # a flag: without it, the map ends after the shift
    order: Pointer = ints(lambda t: t.dims)
    whitener: Pointer = floats(lambda t: t.dims * t.stride)  # upper triangular
    unwhitener: Pointer = floats(lambda t: t.dims * t.stride)
    reach: Pointer = floats(lambda t: t.stride)  # each column's largest magnitude, unwhitened
    watching: Pointer = ints(lambda t: 1)  # a flag: this pass adds the rows to the next three
    low: Pointer = floats(lambda t: t.stride)
    high: Pointer = floats(lambda t: t.stride)
    bits: Pointer = floats(lambda t: t.stride)  # each column's sum of bit patterns
    leverage_at: Pointer = ints(lambda t: 1)  # where this pass writes each row's leverage, or 0
    units: Pointer = floats(lambda t: t.stride)  # the columns' scales in that leverage
    offsets: Pointer = ints(lambda t: TILE)  # where each row of the tile starts in the table
    ahead: Pointer = ints(lambda t: TILE)  # and each row of the next tile
    roots: Pointer = floats(lambda t: TILE)  # of the tile's weights
    tile: Pointer = floats(lambda t: TILE * t.stride)
    white_tile: Pointer = floats(lambda t: TILE * t.stride)
    copied_rows: Pointer = floats(lambda t: TILE * t.stride)  # where they cannot be read in place
    partial: Pointer = floats(lambda t: t.stride**2)  # one term of a compensated sum
    lost: Pointer = floats(lambda t: t.dims * t.stride)  # and what its rounding has lost


class Metric(NamedTuple):
    """What turns an error in the transformed Gram matrix into a distortion, and room to work."""

    dims: int
    stride: int
    gram: Pointer = floats(lambda m: m.stride**2)  # of all the rows
    unit: Pointer = floats(lambda m: m.stride)  # scales it to a unit diagonal
    order: Pointer = ints(lambda m: m.dims)  # the pivots of its Cholesky factor
    upper: Pointer = floats(lambda m: m.dims * m.stride)  # that factor
    inverse: Pointer = floats(lambda m: m.dims * m.stride)  # of that factor
    unexplained: Pointer = floats(lambda m: m.dims)  # the variance that each column has left
    largest: Pointer = floats(lambda m: m.dims)  # each column's, in a sample
    centre: Pointer = floats(lambda m: m.dims)
    plain: Pointer = floats(lambda m: m.dims * m.stride)  # the Gram matrix before whitening
    floored: Pointer = floats(lambda m: m.dims * m.stride)
    error: Pointer = floats(lambda m: m.dims * m.stride)
    white_error: Pointer = floats(lambda m: m.dims * m.stride)
    half: Pointer = floats(lambda m: m.dims * m.stride)  # of a product of three matrices


class Space(NamedTuple):
    """The booster's settings and room. A packed Gram matrix is its lower triangle, row by row."""

    limit: int  # rows that may be left
    bundles: int  # points in one elimination
    split: int  # the most small bundles to a bundle
    dims: int  # the table's width and one
    stride: int  # m, padded: the numbers from one packed matrix to the next
    most_kept: int  # rows that are listed at once
    kept_index: Pointer = ints(lambda s: s.most_kept)  # segment after segment
    kept_weights: Pointer = floats(lambda s: s.most_kept)
    gram: Pointer = floats(lambda s: padded(s.dims) ** 2)  # of one bundle, or of the kept rows
    total: Pointer = floats(lambda s: s.stride)
    lost: Pointer = floats(lambda s: s.stride)  # by the rounding of that total
    units: Pointer = floats(lambda s: s.stride)  # bring the total to a unit diagonal
    alive: Pointer = ints(lambda s: s.bundles * s.split)  # the small bundles that are left
    factors: Pointer = floats(lambda s: s.bundles * s.split)  # on each one's weights
    sums: Pointer = floats(lambda s: s.bundles * s.split * s.stride)  # each one's Gram matrix
    points: Pointer = floats(lambda s: s.bundles * s.stride if s.split > 1 else 0)
    traces: Pointer = floats(lambda s: s.bundles)  # the points' weights
    new_traces: Pointer = floats(lambda s: s.bundles)


class Workspace(NamedTuple):
    """Room to eliminate among at most `most` points. A matrix has a line for each coordinate."""

    most: int
    dims: int
    dgeqrf: int = 0  # the addresses of LAPACK's routines; without them there are no reflections
    dormqr: int = 0
    change: Pointer = floats(lambda w: padded(w.dims))  # in the weighted sum
    matrix: Pointer = floats(lambda w: line_length(w.most) * w.dims)  # the points, then factors
    # For the tableau.
    order: Pointer = ints(lambda w: line_length(w.most))  # the points, the basic ones first
    basic: Pointer = floats(lambda w: padded(w.dims))  # the basic points' weights
    ratios: Pointer = floats(lambda w: padded(w.dims))
    panel: Pointer = floats(lambda w: MAX_PANEL * padded(w.dims))  # the points next in turn
    pivot_rows: Pointer = floats(lambda w: MAX_PANEL * line_length(w.most))
    # For the reflections.
    scales: Pointer = floats(lambda w: w.dims)  # of QR's reflectors
    lapack_work: Pointer = floats(lambda w: MAX_PANEL * w.most if w.dgeqrf else 0)
    null: Pointer = floats(lambda w: padded(w.most) * max(w.most - w.dims, 0) if w.dgeqrf else 0)
    mirror: Pointer = floats(lambda w: padded(w.most))
    image: Pointer = floats(lambda w: padded(w.most))


def line_length(count: int) -> int:
    """Give room for the points and a gap: an odd count of cache lines, so none evicts the next."""
    return (padded(count) + 8) | 8


class Tray(NamedTuple):
    """Room to put `rows` rows together, before they are sent on."""

    width: int
    rows: int
    tile: Pointer = floats(lambda t: t.rows * t.width + PAD)


class Pool(NamedTuple):
    """The points of a reweighting, in whole tiles, and room to multiply by their Hessian."""

    dims: int
    stride: int
    tiles: int
    directions: Pointer = floats(lambda p: p.tiles * TILE * p.stride)  # of unit length
    masses: Pointer = floats(lambda p: p.tiles * TILE)  # zero for a point that cannot change
    upper: Pointer = floats(lambda p: p.stride**2)  # a quadratic form, as a triangle
    image: Pointer = floats(lambda p: p.stride**2)  # the Hessian times that, as a triangle
    order: Pointer = ints(lambda p: p.dims)  # 0, 1, 2, ...
    ahead: Pointer = ints(lambda p: TILE)  # where each row of the next tile starts
    tile: Pointer = floats(lambda p: TILE * p.stride)


class Reflector(NamedTuple):
    """Room to factor rows of `dims` numbers. The matrix has a line for each column."""

    dims: int
    height: int  # of a line: the triangle so far, and `QR_ROWS` more rows
    matrix: Pointer = floats(lambda r: r.dims * r.height)
    mirror: Pointer = floats(lambda r: r.height)


class Slope(NamedTuple):
    """A likelihood's point and sums. Each sum has a number for each lane of a vector."""

    terms: int
    directions: int
    columns: Pointer = ints(lambda s: s.terms + 1)  # the target's last
    origin: Pointer = floats(lambda s: s.terms)
    remainder: Pointer = floats(lambda s: s.terms)
    points: Pointer = floats(lambda s: (1 + s.directions) * (1 + s.terms))
    tile: Pointer = floats(lambda s: (s.terms + 1) * TILE)  # column after column
    weights: Pointer = floats(lambda s: TILE)
    logs: Pointer = floats(lambda s: TILE)
    eta: Pointer = floats(lambda s: TILE)
    changes: Pointer = floats(lambda s: TILE)  # of η, along a direction
    gradient: Pointer = floats(lambda s: (1 + s.terms) * PAD)
    misfit: Pointer = floats(lambda s: PAD)
    pearson: Pointer = floats(lambda s: PAD)
    moves: Pointer = floats(lambda s: 2 * s.directions * PAD)
