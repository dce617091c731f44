"""A hash table of whole numbers, and the keys of texts."""

from numba import int64, types, uint64

from lmsstream.kernel.arena import Pointer
from lmsstream.kernel.compiled import simd
from lmsstream.kernel.compiled.jit import inner
from lmsstream.kernel.layouts import DIGESTS, KEY_DIGITS

_bytes_at = simd.pointer_maker(types.uint8)
_ODD = 0x2545F4914F6CDD1D
_AHEAD = 16
_ZERO, _MINUS, _POINT, _COMMA = b"0-.,"


@inner
def _stirred(number: int) -> int:
    product = uint64(number) * uint64(_ODD)
    return int64(product ^ (product >> uint64(32)))


@inner
def _slot(key: int, mask: int) -> int:
    return _stirred(_stirred(key)) & mask


def look_up(
    slots: Pointer, size: int, keys: Pointer, count: int, inserts: int, found: Pointer
) -> int:
    """Find each key's number, or -1. `slots` (size, 2) hold keys and numbers, or -1 where free.

    If it `inserts`, the keys are distinct, and are numbered in their order.
    """
    mask = size - 1
    for k in range(count):
        simd.prefetch(slots, 2 * _slot(keys[min(k + _AHEAD, count - 1)], mask))
        key = keys[k]
        slot = _slot(key, mask)
        while slots[2 * slot + 1] >= 0 and slots[2 * slot] != key:
            slot = (slot + 1) & mask
        if inserts:
            slots[2 * slot], slots[2 * slot + 1] = key, k
        else:
            found[k] = slots[2 * slot + 1]
    return 0


def key_texts(address: int, edges: Pointer, count: int, keys: Pointer, marks: Pointer) -> int:
    """Give `7` and `7.0` the key 7, and other text a digest. Mark the other decimal numbers."""
    letters = _bytes_at(address)
    for k in range(count):
        start, end = edges[k], edges[k + 1]
        first = start + (start < end and letters[start] == _MINUS)
        place = _after_digits(letters, first, end)
        digits = place - first
        has_fraction = (
            digits > 0
            and place + 1 < end
            and (letters[place] == _POINT or letters[place] == _COMMA)
            and _after_digits(letters, place + 1, end) == end
        )
        is_whole = place == end or (
            place + 2 == end and letters[place] == _POINT and letters[place + 1] == _ZERO
        )
        value = 0
        if (
            is_whole
            and 0 < digits <= KEY_DIGITS
            and (letters[first] != _ZERO or place == start + 1)
        ):
            for j in range(first, place):
                value = 10 * value + (letters[j] - _ZERO)
            keys[k], marks[k] = -value if first > start else value, 0
        else:
            for j in range(start, end):
                value = _stirred(value ^ (256 + letters[j]))
            keys[k], marks[k] = _stirred(value) & (DIGESTS - 1) | DIGESTS, has_fraction
    return 0


@inner
def _after_digits(letters: Pointer, place: int, end: int) -> int:
    while place < end and 0 <= letters[place] - _ZERO <= 9:
        place += 1
    return place
