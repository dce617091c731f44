"""Keys: one int64 for each level of a column that may have millions.

A whole number of up to 18 digits is its own key. Anything else has a digest of 62 bits.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np

from lmsstream.arrays import Ints, Mask
from lmsstream.kernel.layouts import DIGESTS, KEY_DIGITS
from lmsstream.kernel.native import INT, INTS, Kernel

_look_up = Kernel("keys.look_up", INTS, INT, INTS, INT, INT, INTS)
_key_texts = Kernel("keys.key_texts", INT, INTS, INT, INTS, INTS)

NO_KEY = -(2**63)  # of a gap
OWN_KEYS = 10**KEY_DIGITS  # whole numbers under this in size are their own keys


class KeyIndex:
    """It finds keys among some distinct ones."""

    def __init__(self, distinct: Ints) -> None:
        self._slots = np.full((2 << len(distinct).bit_length(), 2), -1, np.int64)
        keys = np.ascontiguousarray(distinct)
        _look_up(self._slots, len(self._slots), keys, len(keys), True, keys)

    def places(self, keys: Ints) -> Ints:
        """Give each one's place among the distinct ones, or -1."""
        found = np.empty(len(keys), np.int64)
        _look_up(self._slots, len(self._slots), np.ascontiguousarray(keys), len(keys), False, found)
        return found


INDEX_BYTES = 64  # at most, for each key in an index


def numbered(keys: Ints) -> tuple[Ints, Ints]:
    """Give the distinct keys in order, and each one's place. `np.unique` is many times slower."""
    ordered = np.sort(keys)
    distinct = ordered[np.r_[True, ordered[1:] != ordered[:-1]][: len(keys)]]
    return distinct, KeyIndex(distinct).places(keys)


def keys_of_texts(letters: Any, edges: Ints) -> tuple[Ints, Mask]:
    """Give the keys of the UTF-8 between the edges, and say which are numbers with a fraction."""
    if edges[0] < 0 or edges[-1] > len(letters) or (edges[1:] < edges[:-1]).any():
        raise ValueError("a text is out of range")
    keys, marks = np.empty((2, len(edges) - 1), np.int64)
    _key_texts(letters.ctypes.data, edges, len(keys), keys, marks)
    return keys.copy(), marks != 0


def is_digest(keys: Ints) -> Mask:
    return keys >= DIGESTS


def stirred(keys: Ints) -> Ints:
    """Spread keys over all 64 bits, one to one."""
    bits = keys.view(np.uint64) + np.uint64(1)
    for _ in range(2):
        bits *= np.uint64(0x9E3779B97F4A7C15)
        bits ^= bits >> np.uint64(32)
    return bits.view(np.int64)


def combined(columns: Sequence[Ints]) -> Ints:
    """Give the key of each row's combination of levels."""
    keys = columns[0]
    for later in columns[1:]:
        keys = stirred(stirred(keys) ^ later) & (DIGESTS - 1) | DIGESTS
    return keys
