"""The product that conjugate gradients repeat, in a reweighting."""

from lmsstream.kernel.arena import PAD, Pointer
from lmsstream.kernel.compiled import products, simd
from lmsstream.kernel.compiled.jit import carver
from lmsstream.kernel.compiled.simd import LANES, advance, load, splat, store
from lmsstream.kernel.compiled.vectors import clear, dot
from lmsstream.kernel.layouts import TILE, Pool

carve_pool = carver(Pool)


def hessian_times(table: Pointer) -> int:
    """Write the lower triangle of `Σ mass·(p'·upper·p)·p·p'` to the pool's image."""
    room = carve_pool(table)
    dims, stride = room.dims, room.stride
    for j in range(dims):
        room.order[j] = j
    for t in range(TILE):
        room.ahead[t] = (TILE + t) * stride
    clear(room.image, stride * stride)
    for number in range(room.tiles):
        tile = advance(room.directions, number * TILE * stride)
        products.times_upper(tile, TILE, room.order, room.upper, dims, room.tile)
        for t in range(TILE):
            point, own = advance(tile, t * stride), advance(room.tile, t * stride)
            factor = splat(room.masses[number * TILE + t] * dot(point, own, stride))
            for j in range(0, stride, LANES):
                store(own, j, simd.multiply(factor, load(point, j)))
        ahead = tile, room.ahead, PAD, dims - 1
        products.add_lower(room.tile, tile, TILE, dims, room.image, ahead)
    return 0
