"""Raw pointers and explicit vectors of float64 for compiled code.

Widths are known only at run time, and at ten columns an auto-vectorised loop is mostly prologue.
LLVM lowers these vectors to whatever the processor has.
"""

from collections.abc import Callable
from typing import Any

from llvmlite import binding, ir
from numba import config, types
from numba.core import cgutils
from numba.extending import intrinsic, models, register_model

_FEATURES = config.CPU_FEATURES
if _FEATURES is None:
    _FEATURES = binding.get_host_cpu_features().flatten()
LANES = 8 if "+avx512f" in _FEATURES else 4

_VECTOR = ir.VectorType(ir.DoubleType(), LANES)
_I32 = ir.IntType(32)


class _VectorType(types.Type):
    pass


@register_model(_VectorType)
class _VectorModel(models.PrimitiveModel):
    def __init__(self, manager: Any, numba_type: Any) -> None:
        super().__init__(manager, numba_type, _VECTOR)


vector = _VectorType(name=f"float64x{LANES}")


def _emit(signature: Any, build: Callable[..., Any]) -> Any:
    return signature, lambda context, builder, _, values: build(builder, *values)


def _call(builder: Any, name: str, *values: Any) -> Any:
    kind = ir.FunctionType(_VECTOR, [_VECTOR] * len(values))
    function = cgutils.get_or_insert_function(builder.module, kind, f"llvm.{name}.v{LANES}f64")
    return builder.call(function, values)


def _vector_at(builder: Any, pointer: Any, position: Any) -> Any:
    return builder.bitcast(builder.gep(pointer, [position]), _VECTOR.as_pointer())


def _shuffle(builder: Any, value: Any, order: list[int]) -> Any:
    return builder.shuffle_vector(value, value, ir.Constant(ir.VectorType(_I32, LANES), order))


def _larger(builder: Any, left: Any, right: Any) -> Any:
    return builder.select(builder.fcmp_ordered(">", left, right), left, right)


def _across(builder: Any, value: Any, combine: Callable[..., Any]) -> Any:
    step = LANES // 2
    while step:
        value = combine(value, _shuffle(builder, value, [lane ^ step for lane in range(LANES)]))
        step //= 2
    return builder.extract_element(value, _I32(0))


@intrinsic
def address(_: Any, array: Any) -> Any:
    """Point to the array's first element. The caller in Python keeps the array alive."""

    def build(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return context.make_array(array)(context, builder, values[0]).data

    return types.CPointer(array.dtype)(array), build


@intrinsic
def advance(_: Any, pointer: Any, count: Any) -> Any:
    return _emit(pointer(pointer, types.int64), lambda b, p, i: b.gep(p, [i]))


@intrinsic
def prefetch(_: Any, pointer: Any, position: Any) -> Any:
    """Ask for a cache line. Any address is safe."""

    def build(builder: Any, base: Any, offset: Any) -> None:
        kind = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t, _I32, _I32, _I32])
        function = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
        target = builder.bitcast(builder.gep(base, [offset]), cgutils.voidptr_t)
        builder.call(function, [target, _I32(0), _I32(3), _I32(1)])

    return _emit(types.void(pointer, types.int64), build)


@intrinsic
def load(_: Any, pointer: Any, position: Any) -> Any:
    signature = vector(pointer, types.int64)
    return _emit(signature, lambda b, p, i: b.load(_vector_at(b, p, i), align=8))


@intrinsic
def store(_: Any, pointer: Any, position: Any, value: Any) -> Any:
    def build(builder: Any, base: Any, offset: Any, lanes: Any) -> None:
        builder.store(lanes, _vector_at(builder, base, offset), align=8)

    return _emit(types.void(pointer, types.int64, vector), build)


@intrinsic
def splat(_: Any, number: Any) -> Any:
    def build(builder: Any, value: Any) -> Any:
        return _shuffle(builder, builder.insert_element(_VECTOR(None), value, _I32(0)), [0] * LANES)

    return _emit(vector(types.float64), build)


@intrinsic
def fma(_: Any, left: Any, right: Any, addend: Any) -> Any:
    return _emit(vector(vector, vector, vector), lambda b, *values: _call(b, "fmuladd", *values))


@intrinsic
def magnitude(_: Any, value: Any) -> Any:
    return _emit(vector(vector), lambda b, x: _call(b, "fabs", x))


def _lane_by_lane(build: Callable[[Any, Any, Any], Any]) -> Any:
    @intrinsic
    def operation(_: Any, left: Any, right: Any) -> Any:
        return _emit(vector(vector, vector), build)

    return operation


def _add_bits(builder: Any, left: Any, right: Any) -> Any:
    integers = ir.VectorType(ir.IntType(64), LANES)
    total = builder.add(builder.bitcast(left, integers), builder.bitcast(right, integers))
    return builder.bitcast(total, _VECTOR)


add = _lane_by_lane(lambda b, x, y: b.fadd(x, y))
multiply = _lane_by_lane(lambda b, x, y: b.fmul(x, y))
divide = _lane_by_lane(lambda b, x, y: b.fdiv(x, y))
larger = _lane_by_lane(_larger)
smaller = _lane_by_lane(lambda b, x, y: b.select(b.fcmp_ordered("<", x, y), x, y))
# Bit patterns added as integers give the same sum in any order.
add_bits = _lane_by_lane(_add_bits)
# The second argument is kept in the lanes where the first is positive, and the others are zero.
where_positive = _lane_by_lane(
    lambda b, test, x: b.select(b.fcmp_ordered(">", test, _VECTOR(None)), x, _VECTOR(None))
)


@intrinsic
def lane_sum(_: Any, value: Any) -> Any:
    return _emit(types.float64(vector), lambda b, x: _across(b, x, b.fadd))


@intrinsic
def lane_max(_: Any, value: Any) -> Any:
    return _emit(types.float64(vector), lambda b, x: _across(b, x, lambda p, q: _larger(b, p, q)))
