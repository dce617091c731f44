"""How kernels are compiled: once for all widths, to machine code that needs nothing of Numba.

A kernel takes raw pointers and numbers. It allocates nothing, and raises nothing.
"""

import importlib
from collections.abc import Callable, Sequence
from typing import Any

import numba
from llvmlite import binding
from numba import types
from numba.extending import intrinsic, register_jitable

from lmsstream.kernel.arena import Buffer

_TRAP = "define void @%s() {\n call void @llvm.trap()\n unreachable\n}"
_OPTIONS: dict[str, Any] = {"error_model": "numpy", "no_cpython_wrapper": True}


def inner(function: Callable[..., Any]) -> Any:
    """Let compiled functions call this one. It is compiled once, whatever constants they pass."""
    return register_jitable(no_cfunc_wrapper=True, **_OPTIONS)(function)


def inlined(function: Callable[..., Any]) -> Any:
    """Compile a large function into its one caller, so that it is optimised only once."""
    return numba.njit(inline="always", **_OPTIONS)(function)


def machine_code(name: str, kinds: Sequence[str], machine: Any) -> bytes:
    """Give an object file that exports the kernel as `entry`.

    Numba would optimise each function again within each of its callers. Told not to, it takes half
    the time, and the whole kernel is optimised once here.
    """
    home, _, own = name.rpartition(".")
    function = getattr(importlib.import_module(f"{__package__}.{home}"), own)
    compiled = numba.cfunc(f"int64({', '.join(kinds)})", error_model="numpy")(function)
    module = binding.parse_assembly(compiled.inspect_llvm())
    # Numba's wrapper calls into Python to report an exception. No kernel raises one.
    wrapper = str(module.get_function(compiled.native_name))
    declared = [own.name for own in module.functions if own.is_declaration]
    traps = [_TRAP % own for own in declared if f"@{own}(" in wrapper and "llvm." not in own]
    module.link_in(binding.parse_assembly("\n".join(["declare void @llvm.trap()", *traps])))
    for symbol in (*module.functions, *module.global_variables):
        if symbol.name == compiled.native_name:
            symbol.name = "entry"
        elif not symbol.is_declaration:
            symbol.linkage = "internal"
    tuning = binding.create_pipeline_tuning_options(speed_level=3)
    builder = binding.create_pass_builder(machine, tuning)
    builder.getModulePassManager().run(module, builder)
    needed = {own.name for own in module.functions if own.is_declaration} - {"sqrt"}
    if foreign := sorted(own for own in needed if not own.startswith("llvm.")):
        raise RuntimeError(f"Numba {numba.__version__} left calls to {', '.join(foreign)}")
    return bytes(machine.emit_object(module))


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
