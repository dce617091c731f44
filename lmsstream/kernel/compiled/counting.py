"""A counting sort."""

from numba import types

from lmsstream.kernel.arena import Pointer
from lmsstream.kernel.compiled import simd

_int32_at = simd.pointer_maker(types.int32)


def count_codes(
    address: int, length: int, possible: int, counts: Pointer, sorts: int, order: Pointer
) -> int:
    """Count the codes, and say if all are possible. If it `sorts`, the counts become ends."""
    codes = _int32_at(address)
    for k in range(length):
        if not 0 <= codes[k] < possible:
            return 0
        counts[codes[k]] += 1
    if sorts:
        start = 0
        for code in range(possible):
            counts[code], start = start, start + counts[code]
        for k in range(length):
            order[counts[codes[k]]] = k
            counts[codes[k]] += 1
    return 1
