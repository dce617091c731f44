"""Adding up rows by their codes, and merging such sums."""

from lmsstream.kernel.arena import Pointer
from lmsstream.kernel.compiled import simd
from lmsstream.kernel.compiled.simd import advance

_AHEAD = 16


def add_rows(
    codes: Pointer,
    count: int,
    possible: int,
    rows: Pointer,
    width: int,
    weights: Pointer,
    weighted: int,
    totals: Pointer,
) -> int:
    """Add to `totals` (possible, 2, width): the sums, and by Kahan's rule their excess.

    Say if all the codes are possible.
    """
    for k in range(count):
        if not 0 <= codes[k] < possible:
            return 0
        ahead = 2 * width * codes[min(k + _AHEAD, count - 1)]
        simd.prefetch(totals, ahead)
        simd.prefetch(totals, ahead + 2 * width - 1)
        row, own = advance(rows, k * width), advance(totals, 2 * width * codes[k])
        weight = weights[k] if weighted else 1.0
        for j in range(width):
            term = weight * row[j] - own[width + j]
            total = own[j] + term
            own[width + j] = (total - own[j]) - term
            own[j] = total
    return 1


def merge_sums(
    first_keys: Pointer,
    first: Pointer,
    n_first: int,
    second_keys: Pointer,
    second: Pointer,
    n_second: int,
    width: int,
    keys: Pointer,
    totals: Pointer,
) -> int:
    """Merge two lists of ascending keys, each with a row of totals, and count the keys."""
    i = j = count = 0
    while i < n_first and j < n_second:
        one, other = first_keys[i], second_keys[j]
        has_first, has_second = one <= other, other <= one
        keys[count] = min(one, other)
        for c in range(width):
            left, right = first[i * width + c], second[j * width + c]
            totals[count * width + c] = (left if has_first else 0.0) + (
                right if has_second else 0.0
            )
        i, j, count = i + has_first, j + has_second, count + 1
    if i == n_first:
        first_keys, first, i, n_first = second_keys, second, j, n_second
    for k in range(n_first - i):
        keys[count + k] = first_keys[i + k]
    for k in range((n_first - i) * width):
        totals[count * width + k] = first[i * width + k]
    return count + n_first - i
