"""Matrix products in registers, which is where nearly all the kernels' time goes.

One block adds `Σ left[r, k] · right[k, :]` to a few lines r of a target, a few vectors long. Its
sums stay in registers, so each number that is loaded is used several times.
"""

import functools
from collections.abc import Sequence
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from lmsstream.kernel.arena import PAD, Pointer
from lmsstream.kernel.compiled import simd
from lmsstream.kernel.compiled.jit import inner
from lmsstream.kernel.compiled.simd import LANES, VECTOR, advance, vector_at
from lmsstream.kernel.compiled.vectors import padded

LINES, VECTORS = LANES, 3  # the largest block; 24 of AVX-512's 32 registers, or 12 of AVX2's 16
_CACHED_NUMBERS = 1 << 15  # of `right`, which every block of lines reads again
_BUSY_SUMS = 7  # with fewer, the multipliers idle
_INT = ir.IntType(64)


def _block(heights: Sequence[int], lengths: Sequence[int], listed: bool = False) -> Any:
    """Make the compiled function for blocks of these shapes. Its arguments are:

    - `(lines, vectors, depth)`, the block's shape and the count of k;
    - `(target, step from line to line)`;
    - `(left, step from line to line, step from k to k)`. If `listed`, the last is a list of places;
    - `(right, step from k to k)`;
    - `()`, or `(values, places)` to fetch `values[places[k]]` into the cache on the way.
    """

    @intrinsic
    def block(_: Any, shape: Any, target: Any, left: Any, right: Any, fetched: Any) -> Any:
        def build(context: Any, builder: Any, signature: Any, values: Any) -> None:
            (lines, vectors, depth), *operands = (cgutils.unpack_tuple(builder, v) for v in values)
            done = builder.append_basic_block()
            switch = builder.switch(builder.add(builder.shl(lines, _INT(2)), vectors), done)
            for height in heights:
                for length in lengths:
                    builder.position_at_end(case := builder.append_basic_block())
                    switch.add_case(_INT(4 * height + length), case)
                    _emit_block(builder, height, length, depth, listed, *operands)
                    builder.branch(done)
            builder.position_at_end(done)

        return types.void(shape, target, left, right, fetched), build

    return block


def _emit_block(
    builder: Any, lines: int, vectors: int, depth: Any, listed: bool, *operands: Any
) -> None:
    (target, target_step), (left, line_step, left_steps), (right, right_step), fetched = operands

    def at(line: int, step: Any, offset: Any) -> Any:
        return builder.add(builder.mul(_INT(line), step), offset)

    def add_step(k: Any, sums: dict[tuple[int, int], Any]) -> None:
        if fetched:
            simd.emit_prefetch(builder, fetched[0], builder.load(builder.gep(fetched[1], [k])))
        place = builder.load(builder.gep(left_steps, [k])) if listed else builder.mul(k, left_steps)
        row = builder.gep(right, [builder.mul(k, right_step)])
        places = (vector_at(builder, row, _INT(vector * LANES)) for vector in range(vectors))
        own = [builder.load(place, align=8) for place in places]
        for line in range(lines):
            number = builder.load(builder.gep(left, [at(line, line_step, place)]))
            factor = simd.emit_splat(builder, number)
            for vector in range(vectors):
                total = builder.load(sums[line, vector])
                builder.store(
                    simd.emit_fma(builder, factor, own[vector], total), sums[line, vector]
                )

    cells = [(line, vector) for line in range(lines) for vector in range(vectors)]
    # A sum must wait for its last step, so a small block keeps two: of the even and of the odd k.
    ways = 2 if len(cells) < _BUSY_SUMS else 1
    sums = [
        {c: cgutils.alloca_once_value(builder, VECTOR(None)) for c in cells} for _ in range(ways)
    ]
    with cgutils.for_range(builder, builder.udiv(depth, _INT(ways))) as loop:
        for way in range(ways):
            add_step(at(ways, loop.index, _INT(way)), sums[way])
    if ways == 2:
        with builder.if_then(builder.trunc(depth, ir.IntType(1))):
            add_step(builder.sub(depth, _INT(1)), sums[0])
    for line, vector in cells:
        cell = vector_at(builder, target, at(line, target_step, _INT(vector * LANES)))
        terms = [builder.load(own[line, vector]) for own in sums]
        terms += [] if listed else [builder.load(cell, align=8)]
        builder.store(functools.reduce(builder.fadd, terms), cell, align=8)


_LENGTHS = range(1, VECTORS + 1)
_gram_block = _block(range(2, LINES + 1, 2), _LENGTHS)
# This one replaces the target, as it has nothing to add to.
_listed_block = _block([LINES], [PAD // LANES], listed=True)
_plain_block = _block([1, LINES // 2, LINES], _LENGTHS)


@inner
def _vectors_next(left: int) -> int:
    """Split four vectors evenly, as a block of one cannot keep the processor busy."""
    return 2 if left == VECTORS + 1 else min(left, VECTORS)


@inner
def add_product(
    shape: tuple[int, int, int],
    target: tuple[Pointer, int],
    left: tuple[Pointer, int, int],
    right: tuple[Pointer, int],
) -> None:
    """Add `left @ right` to `target`. The shape is lines, their padded length, and the depth."""
    count, length, depth = shape
    stretch = max(_CACHED_NUMBERS // (max(depth, 1) * VECTORS * LANES), 1) * VECTORS * LANES
    for part in range((length + stretch - 1) // stretch):
        end = min((part + 1) * stretch, length)
        line = 0
        while line < count:
            lines = LINES if count - line >= LINES else LINES // 2
            lines = lines if count - line >= lines else 1
            j = part * stretch
            while j < end:
                vectors = _vectors_next((end - j) // LANES)
                _plain_block(
                    (lines, vectors, depth),
                    (advance(target[0], line * target[1] + j), target[1]),
                    (advance(left[0], line * left[1]), left[1], left[2]),
                    (advance(right[0], j), right[1]),
                    (),
                )
                j += vectors * LANES
            line += lines


@inner
def times_upper(
    tile: Pointer, count: int, order: Pointer, upper: Pointer, dims: int, result: Pointer
) -> None:
    """Write `tile[:, order] @ upper` to `result`. Both have room for a whole block of lines."""
    stride = padded(dims)
    for t in range(0, count, LINES):
        for j in range(0, dims, PAD):
            _listed_block(
                (LINES, PAD // LANES, min(j + PAD, dims)),
                (advance(result, t * stride + j), stride),
                (advance(tile, t * stride), stride, order),
                (advance(upper, j), stride),
                (),
            )


@inner
def count_blocks(dims: int) -> int:
    """Count the blocks that `add_lower` takes."""
    count = 0
    for i in range(0, dims, LINES):
        count += i // (LANES * VECTORS) + 1
    return count


@inner
def add_lower(
    left: Pointer,
    right: Pointer,
    count: int,
    dims: int,
    target: Pointer,
    ahead: tuple[Pointer, Pointer, int, int],
) -> None:
    """Add to the lower triangle of `target` that of `left.T @ right`, for tiles (count, stride).

    `ahead` is `(values, starts, step, most)`. Block b fetches `values[starts + min(b·step, most)]`
    into the cache: asked for in one burst, the next rows would stall it.
    """
    stride = padded(dims)
    values, starts, step, most = ahead
    fetched = 0
    for i in range(0, dims, LINES):
        lines = min(LINES, (dims - i + 1) // 2 * 2)
        j = 0
        while j <= i:
            vectors = _vectors_next((i - j) // LANES + 1)
            _gram_block(
                (lines, vectors, count),
                (advance(target, i * stride + j), stride),
                (advance(left, i), 1, stride),
                (advance(right, j), stride),
                (advance(values, min(fetched, most)), starts),
            )
            j += vectors * LANES
            fetched += step
