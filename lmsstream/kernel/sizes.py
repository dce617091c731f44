"""How many rows a reduction keeps. Nothing here needs the compiled kernels."""

import math

MAX_BOOSTED_WIDTH = 24  # beyond this, reweighting a sample beats paying m³ for each halving
_SLACK, _STEP_SLACK = 72, 32
_NODE_BYTES = 32 << 20


def coreset_size(width: int, degree: int = 2) -> int:
    """Count the moments of `width` columns, which is the most rows that a coreset needs."""
    return math.comb(width + degree, degree)


def kept_size(width: int, degree: int, is_sketch: bool) -> int:
    """Count the most rows, real or made up, that a finished part has."""
    return width + 1 if is_sketch else coreset_size(width, degree)


def row_numbers(width: int) -> int:
    """A kept row has its weight and its position beside it."""
    return width + 2


def feature_count(width: int, degree: int) -> int:
    """Moments up to the fourth are second moments of the columns and their products."""
    return width if degree == 2 else coreset_size(width) - 1


def node_size(width: int, degree: int, parts: int, steps: int = 1) -> int:
    """Count the rows that one part keeps inside the tree.

    Each halving costs m³ however few rows it removes, and carrying a row through a join costs about
    m. So the halvings under some m² rows are left to the root. Many `steps` share one node's
    memory, and leave more halvings to the join of them all.
    """
    features = feature_count(width, degree)
    size = coreset_size(features)
    wanted = max(size**2 // 4, _STEP_SLACK * size if steps > 1 else 0)
    roomy = min(_SLACK * size, wanted, _NODE_BYTES // (8 * max(features, 1) * parts * steps))
    return max(roomy, size if features <= MAX_BOOSTED_WIDTH else 8 * size)
