"""Atomic operations and other tools for compiled threads that work on the same arrays."""

import os

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from gpuboost.runtime.machine.codegen import CallSite, Definition, define

_YIELD = "SwitchToThread" if os.name == "nt" else "sched_yield"


@intrinsic
def atomic_add(
    _typing: object, array: types.Type, index: types.Type, value: types.Type
) -> Definition:
    """Add to `array.flat[index]`, and return what it held before."""

    def generate(builder: ir.IRBuilder, site: CallSite) -> ir.Value:
        address = site.element()
        return builder.atomic_rmw("add", address, site.args[2], "seq_cst")

    return define(array.dtype(array, types.int64, array.dtype), generate)


@intrinsic
def atomic_load(_typing: object, array: types.Type, index: types.Type) -> Definition:
    """Read `array.flat[index]` of int64. All that its writer did before is then visible."""

    def generate(builder: ir.IRBuilder, site: CallSite) -> ir.Value:
        address = site.element()
        return builder.load_atomic(address, "acquire", 8, typ=ir.IntType(64))

    return define(types.int64(array, types.int64), generate)


@intrinsic
def atomic_raise(
    _typing: object, array: types.Type, index: types.Type, expected: types.Type
) -> Definition:
    """Add 1 to `array.flat[index]` if it holds `expected`, and return whether it did."""

    def generate(builder: ir.IRBuilder, site: CallSite) -> ir.Value:
        address = site.element()
        raised = builder.add(site.args[2], site.args[2].type(1))
        return builder.extract_value(builder.cmpxchg(address, site.args[2], raised, "seq_cst"), 1)

    return define(types.boolean(array, types.int64, array.dtype), generate)


@intrinsic
def yield_core(_typing: object) -> Definition:
    """Let another thread run on this core, if one is waiting."""

    def generate(builder: ir.IRBuilder, site: CallSite) -> None:
        kind = ir.FunctionType(ir.IntType(32), [])
        builder.call(cgutils.get_or_insert_function(builder.module, kind, _YIELD), [])

    return define(types.void(), generate)


@intrinsic
def borrowed(_typing: object, value: types.Type) -> Definition:
    """Return an array, or nested tuples of them, without reference counts.

    Each slice of an array changes its count, and threads would queue for that. The caller of the
    compiled function must keep the arrays alive.
    """

    def generate(builder: ir.IRBuilder, site: CallSite) -> ir.Value:
        def uncounted(kind: types.Type, held: ir.Value) -> ir.Value:
            if isinstance(kind, types.Array):
                array = site.context.make_array(kind)(site.context, builder, held)
                array.meminfo = array.meminfo.type(None)
                return array._getvalue()
            for place, member in enumerate(kind if isinstance(kind, types.BaseTuple) else ()):
                replacement = uncounted(member, builder.extract_value(held, place))
                held = builder.insert_value(held, replacement, place)
            return held

        return uncounted(value, site.args[0])

    return define(value(value), generate)
