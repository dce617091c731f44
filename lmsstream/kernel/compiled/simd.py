"""Raw pointers and explicit vectors of float64 for compiled code.

Widths are known only at run time, and at ten columns an auto-vectorised loop is mostly prologue.
LLVM lowers these vectors to whatever the processor has.
"""

from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, models, register_model

from lmsstream.kernel.native import processor

LANES = processor().lanes

VECTOR = ir.VectorType(ir.DoubleType(), LANES)
_I32 = ir.IntType(32)


class _VectorType(types.Type):
    pass


@register_model(_VectorType)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, numba_type: Any) -> None:
        super().__init__(manager, numba_type, VECTOR)


vector = _VectorType(name=f"float64x{LANES}")


def _emit(signature: Any, build: Callable[..., Any]) -> Any:
    return signature, lambda context, builder, _, values: build(builder, *values)


def _call(builder: Any, name: str, *values: Any) -> Any:
    kind = ir.FunctionType(VECTOR, [VECTOR] * len(values))
    function = cgutils.get_or_insert_function(builder.module, kind, f"llvm.{name}.v{LANES}f64")
    return builder.call(function, values)


def vector_at(builder: Any, pointer: Any, position: Any) -> Any:
    return builder.bitcast(builder.gep(pointer, [position]), VECTOR.as_pointer())


def _shuffle(builder: Any, value: Any, order: list[int]) -> Any:
    return builder.shuffle_vector(value, value, ir.Constant(ir.VectorType(_I32, LANES), order))


def emit_splat(builder: Any, value: Any) -> Any:
    return _shuffle(builder, builder.insert_element(VECTOR(None), value, _I32(0)), [0] * LANES)


def emit_fma(builder: Any, left: Any, right: Any, addend: Any) -> Any:
    return _call(builder, "fmuladd", left, right, addend)


def _larger(builder: Any, left: Any, right: Any) -> Any:
    return builder.select(builder.fcmp_ordered(">", left, right), left, right)


def _across(builder: Any, value: Any, combine: Callable[..., Any]) -> Any:
    step = LANES // 2
    while step:
        value = combine(value, _shuffle(builder, value, [lane ^ step for lane in range(LANES)]))
        step //= 2
    return builder.extract_element(value, _I32(0))


def pointer_maker(item: Any) -> Any:
    """Make the compiled function that turns an address to a pointer to such items."""
    pointer = types.CPointer(item)

    @intrinsic
    def at(_: Any, address: Any) -> Any:
        def build(context: Any, builder: Any, signature: Any, values: Any) -> Any:
            return builder.inttoptr(values[0], context.get_value_type(pointer))

        return pointer(types.int64), build

    return at


floats_at, ints_at = pointer_maker(types.float64), pointer_maker(types.int64)


@intrinsic
def address_of(_: Any, pointer: Any) -> Any:
    return _emit(types.int64(pointer), lambda b, p: b.ptrtoint(p, ir.IntType(64)))


@intrinsic
def advance(_: Any, pointer: Any, count: Any) -> Any:
    return _emit(pointer(pointer, types.int64), lambda b, p, i: b.gep(p, [i]))


def emit_prefetch(builder: Any, base: Any, offset: Any) -> None:
    kind = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t, _I32, _I32, _I32])
    function = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
    target = builder.bitcast(builder.gep(base, [offset]), cgutils.voidptr_t)
    builder.call(function, [target, _I32(0), _I32(3), _I32(1)])


@intrinsic
def prefetch(_: Any, pointer: Any, position: Any) -> Any:
    """Ask for a cache line. Any address is safe."""
    return _emit(types.void(pointer, types.int64), emit_prefetch)


@intrinsic
def load(_: Any, pointer: Any, position: Any) -> Any:
    signature = vector(pointer, types.int64)
    return _emit(signature, lambda b, p, i: b.load(vector_at(b, p, i), align=8))


@intrinsic
def store(_: Any, pointer: Any, position: Any, value: Any) -> Any:
    def build(builder: Any, base: Any, offset: Any, lanes: Any) -> None:
        builder.store(lanes, vector_at(builder, base, offset), align=8)

    return _emit(types.void(pointer, types.int64, vector), build)


@intrinsic
def stream(_: Any, pointer: Any, position: Any, value: Any) -> Any:
    """Store past the cache, without reading the line first. The place must be aligned."""

    def build(builder: Any, base: Any, offset: Any, lanes: Any) -> None:
        stored = builder.store(lanes, vector_at(builder, base, offset), align=8 * LANES)
        stored.set_metadata("nontemporal", builder.module.add_metadata([_I32(1)]))

    return _emit(types.void(pointer, types.int64, vector), build)


@intrinsic
def finish_streams(_: Any) -> Any:
    """Wait until other threads can see what was streamed."""

    def build(builder: Any) -> None:
        builder.fence("seq_cst")

    return _emit(types.void(), build)


@intrinsic
def splat(_: Any, number: Any) -> Any:
    return _emit(vector(types.float64), emit_splat)


@intrinsic
def fma(_: Any, left: Any, right: Any, addend: Any) -> Any:
    return _emit(vector(vector, vector, vector), emit_fma)


@intrinsic
def magnitude(_: Any, value: Any) -> Any:
    return _emit(vector(vector), lambda b, x: _call(b, "fabs", x))


@intrinsic
def as_exponent(_: Any, value: Any) -> Any:
    """Give the power of two whose biased exponent is the last bits of each number."""

    def build(builder: Any, lanes: Any) -> Any:
        integers = ir.VectorType(ir.IntType(64), LANES)
        return builder.bitcast(builder.shl(builder.bitcast(lanes, integers), integers(52)), VECTOR)

    return _emit(vector(vector), build)


def _lane_by_lane(build: Callable[[Any, Any, Any], Any]) -> Any:
    @intrinsic
    def operation(_: Any, left: Any, right: Any) -> Any:
        return _emit(vector(vector, vector), build)

    return operation


def _add_bits(builder: Any, left: Any, right: Any) -> Any:
    integers = ir.VectorType(ir.IntType(64), LANES)
    total = builder.add(builder.bitcast(left, integers), builder.bitcast(right, integers))
    return builder.bitcast(total, VECTOR)


add = _lane_by_lane(lambda b, x, y: b.fadd(x, y))
multiply = _lane_by_lane(lambda b, x, y: b.fmul(x, y))
divide = _lane_by_lane(lambda b, x, y: b.fdiv(x, y))
larger = _lane_by_lane(_larger)
smaller = _lane_by_lane(lambda b, x, y: b.select(b.fcmp_ordered("<", x, y), x, y))
# Bit patterns added as integers give the same sum in any order.
add_bits = _lane_by_lane(_add_bits)
# The second argument is kept in the lanes where the first is positive, and the others are zero.
where_positive = _lane_by_lane(
    lambda b, test, x: b.select(b.fcmp_ordered(">", test, VECTOR(None)), x, VECTOR(None))
)


@intrinsic
def lane_sum(_: Any, value: Any) -> Any:
    return _emit(types.float64(vector), lambda b, x: _across(b, x, b.fadd))


@intrinsic
def lane_max(_: Any, value: Any) -> Any:
    return _emit(types.float64(vector), lambda b, x: _across(b, x, lambda p, q: _larger(b, p, q)))


@intrinsic
def first_equal(_: Any, value: Any, number: Any) -> Any:
    """Give the first lane that holds the number, or `LANES`."""

    def build(builder: Any, lanes: Any, wanted: Any) -> Any:
        is_equal = builder.fcmp_ordered("==", lanes, emit_splat(builder, wanted))
        lane = builder.cttz(builder.bitcast(is_equal, ir.IntType(LANES)), ir.IntType(1)(0))
        return builder.zext(lane, ir.IntType(64))

    return _emit(types.int64(vector, types.float64), build)


@intrinsic
def not_finite(_: Any, value: Any) -> Any:
    """Give a bit for each lane that holds NaN or infinity."""

    def build(builder: Any, lanes: Any) -> Any:
        zeros = builder.fsub(lanes, lanes)
        bits = builder.bitcast(builder.fcmp_unordered("uno", zeros, zeros), ir.IntType(LANES))
        return builder.zext(bits, ir.IntType(64))

    return _emit(types.int64(value), build)


@intrinsic
def lowest_bit(_: Any, bits: Any) -> Any:
    return _emit(types.int64(bits), lambda builder, own: builder.cttz(own, ir.IntType(1)(0)))


@intrinsic
def transpose(_: Any, addresses: Any, position: Any, target: Any, step: Any) -> Any:
    """Take a vector at `position` from each of `LANES` addresses, and store the rows they make."""

    def build(builder: Any, listed: Any, offset: Any, rows: Any, row_step: Any) -> None:
        lanes = []
        for j in range(LANES):
            address = builder.load(builder.gep(listed, [_I32(j)]))
            lanes.append(
                builder.load(
                    vector_at(builder, builder.inttoptr(address, rows.type), offset), align=8
                )
            )
        half = LANES // 2
        zips = [[start + k // 2 + k % 2 * LANES for k in range(LANES)] for start in (0, half)]
        masks = [ir.Constant(ir.VectorType(_I32, LANES), own) for own in zips]
        for _ in range(half.bit_length()):  # so many perfect shuffles are a transposition
            pairs = zip(lanes[:half], lanes[half:], strict=True)
            lanes = [builder.shuffle_vector(a, b, mask) for a, b in pairs for mask in masks]
        for t, row in enumerate(lanes):
            place = builder.mul(row_step, row_step.type(t))
            builder.store(row, vector_at(builder, rows, place), align=8)

    return _emit(types.void(addresses, types.int64, target, types.int64), build)
