"""What a `Trace` holds of a block's rows."""

import functools
import hashlib
import zlib

import numpy as np
from numpy.typing import NDArray

from lmsstream.arrays import Ints
from lmsstream.kernel.counting import counts_of
from lmsstream.table.blocks import Block
from lmsstream.table.spec import Spec

_SHORTEST_OPENING = 8  # distinct, complete rows; fewer may agree by chance
_LONGEST_OPENING = 1 << 17
_OPENING_NUMBERS = 1 << 20


@functools.lru_cache(maxsize=1 << 14)  # every leaf asks for every level
def _odd(text: str) -> int:
    return zlib.crc32(text.encode(errors="replace")) * 0x9E3779B97F4A7C15 % 2**64 | 1


def checksum_of(block: Block, spec: Spec, used: Ints | None, bits: NDArray[np.uint64]) -> int:
    """`bits` has the sum of each numeric column's bit patterns over the `used` rows."""
    rows = slice(None) if used is None else used
    total = sum(_odd(name) * own for name, own in zip(spec.numbers, bits.tolist(), strict=True))
    for beside in (block.weights, block.times and block.times.values):
        if beside is not None:
            total += int(beside[rows].view(np.uint64).sum())
    for codes, levels in block.labels.values():
        counts = counts_of(codes[rows], len(levels)).tolist()
        total += sum(_odd(level) * count for level, count in zip(levels, counts, strict=True))
    return total % 2**64


def opening_of(block: Block, spec: Spec) -> tuple[str, ...]:
    """Values count to float32's precision, as a copy in another format may differ beyond it."""
    most = min(_LONGEST_OPENING, _OPENING_NUMBERS // len(spec.columns))
    if block.kept is not None:
        block = block[np.flatnonzero(block.kept)[:most]]
    block = block[: 1 << min(len(block), most).bit_length() >> 1]
    with np.errstate(over="ignore", invalid="ignore"):
        values = block.values.astype(np.float32) + np.float32(0)  # which makes -0 into 0
    gaps = np.isnan(values)
    values[gaps] = np.inf  # NaN has many bit patterns
    hashes = values.view(np.uint32) @ np.array(list(map(_odd, spec.numbers)), np.uint64)
    for codes, levels in block.labels.values():
        hashes += np.array([*map(_odd, levels), 0], np.uint64)[codes]
    if block.times:
        hashes += np.nan_to_num(block.times.values).view(np.uint64)
    complete = ~gaps.any(axis=1) if gaps.any() else np.ones(len(block), bool)
    if complete.sum() < _SHORTEST_OPENING:  # its rows may all have gaps, and still be kept
        complete = ~gaps.all(axis=1)
    running = hashlib.sha256()
    digests: list[str] = []
    done = 0
    for power in range(_SHORTEST_OPENING.bit_length() - 1, len(block).bit_length()):
        running.update(hashes[done : 1 << power].tobytes())
        done = 1 << power
        if digests or len(np.unique(hashes[:done][complete[:done]])) >= _SHORTEST_OPENING:
            digests.append(running.hexdigest()[:16])
    return tuple(digests)
