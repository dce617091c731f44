"""How kernels are compiled: once for all widths, to machine code that needs nothing of Numba.

A kernel takes raw pointers and numbers. It allocates nothing, and raises nothing.
"""

import contextlib
import importlib
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numba
from llvmlite import binding
from numba import types
from numba.extending import intrinsic, register_jitable

from lmsstream.kernel.arena import Buffer

_OPTIONS: dict[str, Any] = {"error_model": "numpy", "no_cpython_wrapper": True}


@contextlib.contextmanager
def _always_compiled() -> Iterator[None]:
    """`NUMBA_DISABLE_JIT` is meant for the user's own code: pointers cannot run as Python."""
    disabled = numba.config.DISABLE_JIT
    numba.config.DISABLE_JIT = 0
    try:
        yield
    finally:
        numba.config.DISABLE_JIT = disabled


def inner(function: Callable[..., Any]) -> Any:
    """Let compiled functions call this one. It is compiled once, whatever constants they pass."""
    return register_jitable(no_cfunc_wrapper=True, **_OPTIONS)(function)


@_always_compiled()
def inlined(function: Callable[..., Any]) -> Any:
    """Compile a large function into its one caller, so that it is optimised only once."""
    return numba.njit(inline="always", **_OPTIONS)(function)


@_always_compiled()
def machine_code(name: str, kinds: Sequence[str], machine: Any) -> tuple[bytes, bool]:
    """Give an object file that exports the kernel as `entry`, and whether it runs without Numba."""
    home, _, own = name.rpartition(".")
    function = getattr(importlib.import_module(f"{__package__}.{home}"), own)
    compiled = numba.cfunc(f"int64({', '.join(kinds)})", error_model="numpy")(function)
    module = binding.parse_assembly(compiled.inspect_llvm())
    for symbol in (*module.functions, *module.global_variables):
        if symbol.name == compiled.native_name:
            symbol.name = "entry"
        elif not symbol.is_declaration:
            symbol.linkage = "internal"
    # With every caller known, the code that would report an exception is seen to be dead.
    passes = binding.create_new_module_pass_manager()
    for _ in range(2):
        passes.add_ipsccp_pass()
        passes.add_simplify_cfg_pass()
    passes.add_global_dead_code_eliminate_pass()
    passes.add_strip_dead_prototype_pass()
    passes.run(module, binding.create_pass_builder(machine, binding.PipelineTuningOptions()))
    needed = [own.name for own in module.functions if own.is_declaration]
    return machine.emit_object(module), all(
        own == "sqrt" or own.startswith("llvm.") for own in needed
    )


def carver(layout: Any) -> Any:
    """Make the compiled function that turns an arena's `table` into the layout, with pointers."""
    kinds = [
        types.CPointer(types.int64 if field.is_whole else types.float64)
        if isinstance(field, Buffer)
        else types.int64
        for field in map(layout._field_defaults.get, layout._fields)
    ]
    carved = types.NamedTuple(kinds, layout)

    @intrinsic
    def carve(_: Any, table: Any) -> Any:
        def build(context: Any, builder: Any, signature: Any, values: Any) -> Any:
            fields = []
            for place, kind in enumerate(kinds):
                word = builder.gep(values[0], [context.get_constant(types.intp, place)])
                field = builder.bitcast(word, context.get_value_type(kind).as_pointer())
                fields.append(builder.load(field))
            return context.make_tuple(builder, carved, fields)

        return carved(table), build

    return carve
