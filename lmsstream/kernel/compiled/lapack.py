"""Calling a LAPACK routine from compiled code, with plain values. Matrices are column-major."""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

LEFT, PLAIN = ord("L"), ord("N")


@intrinsic
def call(_: Any, address: Any, arguments: Any) -> Any:
    def build(context: Any, builder: Any, signature: Any, values: Any) -> None:
        pointers = [_by_reference(builder, v) for v in cgutils.unpack_tuple(builder, values[1])]
        kind = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t] * len(pointers))
        builder.call(builder.inttoptr(values[0], kind.as_pointer()), pointers)

    return types.void(types.int64, arguments), build


def _by_reference(builder: Any, value: Any) -> Any:
    if isinstance(value.type, ir.IntType):  # a letter is the first byte of a little-endian int
        value = builder.trunc(value, ir.IntType(32))
    if not isinstance(value.type, ir.PointerType):
        value = cgutils.alloca_once_value(builder, value)
    return builder.bitcast(value, cgutils.voidptr_t)
