"""BLAS and LAPACK routines for compiled code, taking plain values. Matrices are column-major."""

from typing import Any

from llvmlite import binding, ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from lmsstream.kernel.blas import routine_address

LEFT, RIGHT, LOWER, PLAIN, TRANSPOSED, UNIT = (ord(letter) for letter in "LRLNTU")


def _routine(name: str) -> Any:
    # Linked by name, because code that holds an address cannot be cached.
    symbol = f"lmsstream_{name}"
    binding.add_symbol(symbol, routine_address(name))

    @intrinsic
    def call(_: Any, arguments: Any) -> Any:
        def build(context: Any, builder: Any, signature: Any, values: Any) -> None:
            pointers = [_by_reference(builder, v) for v in cgutils.unpack_tuple(builder, values[0])]
            kind = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t] * len(pointers))
            builder.call(cgutils.get_or_insert_function(builder.module, kind, symbol), pointers)

        return types.void(arguments), build

    return call


def _by_reference(builder: Any, value: Any) -> Any:
    if isinstance(value.type, ir.IntType):  # a letter is the first byte of a little-endian int
        value = builder.trunc(value, ir.IntType(32))
    if not isinstance(value.type, ir.PointerType):
        value = cgutils.alloca_once_value(builder, value)
    return builder.bitcast(value, cgutils.voidptr_t)


dgemm, dtrsm = _routine("dgemm"), _routine("dtrsm")
dgetrf, dgeqrf, dormqr = _routine("dgetrf"), _routine("dgeqrf"), _routine("dormqr")
