"""The kernels' working memory. Python allocates it, so compiled code counts no references.

A layout is a `NamedTuple`: first some whole numbers, then buffers, each with the rule for its size.
That one table gives both the length of the arena and the pointers that compiled code carves from
it. Nothing checks an index there, so the tests put guard words around every buffer.
"""

import functools
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from lmsstream.arrays import Floats, Ints, Mask

Pointer = Any  # a raw pointer; it exists only in compiled code
PAD = 8  # arrays are padded to this many numbers, a whole number of vectors on any processor
GUARD_WORDS = 0  # left free on each side of a buffer


@dataclass(frozen=True, eq=False)
class Buffer:
    is_whole: bool  # else it holds float64
    size: Callable[[Any], int]  # in 8-byte words, given the layout's whole numbers


def floats(size: Callable[[Any], int]) -> Any:
    return Buffer(False, size)


def ints(size: Callable[[Any], int]) -> Any:
    return Buffer(True, size)


def padded(count: int) -> int:
    return -(-count // PAD) * PAD


class Arena:
    """One block of memory for a layout, in which each buffer starts on a cache line.

    `table` has a word for each field, its value or its address, and is good while the arena lives.
    """

    def __init__(self, layout: Any, zeroed: bool = False) -> None:
        self.spans, length, words, is_address = _plan(layout, GUARD_WORDS)
        block = np.zeros(length + PAD) if zeroed else np.empty(length + PAD)
        address = block.ctypes.data
        skipped = -address // 8 % PAD
        self.memory = block[skipped:]
        self.table = words + is_address * (address + 8 * skipped)

    def __getitem__(self, name: str) -> Floats:
        return self.memory[self.spans[name]]


@functools.lru_cache(maxsize=256)  # each leaf asks again, and holds the GIL while it does
def _plan(layout: Any, guard: int) -> tuple[dict[str, slice], int, Ints, Mask]:
    """Give the spans, their whole length, the table at address 0, and which of it are addresses."""
    spans = {}
    end = guard
    for name, field in layout._asdict().items():
        if isinstance(field, Buffer):
            spans[name] = slice(end, end + field.size(layout))
            end = padded(spans[name].stop) + guard
    words = layout._replace(**{name: 8 * span.start for name, span in spans.items()})
    return spans, end, np.array(words, np.int64), np.isin(layout._fields, list(spans))
