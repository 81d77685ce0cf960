"""Calls of compiled functions that compiled code can make later, with no Python and no GIL.

Numba passes a function's arguments as a flat list of machine values. A *bound call* holds those as
64-bit words, after the addresses of a *thunk* and of the function. The thunk is a few instructions
that load the words and call the function.
"""

import struct
from collections.abc import Callable
from functools import cache
from typing import Any

import numba
import numpy as np
from llvmlite import binding, ir
from numba import types
from numba.core.compiler_lock import global_compiler_lock
from numba.extending import intrinsic

from gpuboost.runtime.machine.codegen import CallSite, Definition, define

_WORD, _STATUS = ir.IntType(64), ir.IntType(32)
_THUNK = ir.FunctionType(_STATUS, [_WORD.as_pointer()])
_RETURNED, _RETURNED_NONE = 0, -2  # Numba's statuses of a call that raised nothing
_SCALARS = {"double": ir.DoubleType(), "float": ir.FloatType()}
_entries: dict[tuple, list[int]] = {}  # by function and kinds of arguments: the two addresses


class Binder:
    """Binds calls, and keeps their arguments alive. A call sees its arrays as they are by then."""

    def __init__(self) -> None:
        self._flattened: dict[int, tuple[object, object, list[int]]] = {}  # by the value's id

    def words(self, function: Callable[..., None], arguments: tuple) -> list[int]:
        """Return the bound call of a `jit` function that returns nothing."""
        kinds, words = self._flatten(arguments)
        if (function, kinds) not in _entries:
            _entries[function, kinds] = _addresses(function, arguments, len(words))
        return _entries[function, kinds] + words

    def _flatten(self, value: Any) -> tuple[object, list[int]]:
        """Return all that decides a value's type in Numba, and the words that it is passed as."""
        if isinstance(value, int | np.integer | np.bool_):
            return type(value), [int(value)]
        if isinstance(value, float | np.floating):
            return type(value), [*struct.unpack("q", struct.pack("d", value))]
        if id(value) not in self._flattened:
            kind: object
            if isinstance(value, np.ndarray):
                kind = value.dtype, value.ndim, value.flags.num & ~_OWNS_DATA
                # With no owner, which the first two words name, Numba counts no references to it.
                words = [0, 0, value.size, value.itemsize, value.ctypes.data]
                words += [*value.shape, *value.strides]
            else:
                members = [self._flatten(member) for member in value]
                kind = type(value), *(its_kind for its_kind, _ in members)
                words = [word for _, its_words in members for word in its_words]
            self._flattened[id(value)] = value, kind, words
        return self._flattened[id(value)][1:]


_OWNS_DATA = 4  # among an array's flags


@global_compiler_lock
def _addresses(function: Any, arguments: tuple, n_words: int) -> list[int]:
    """Compile or load a function for its arguments. Return its thunk's address, and its own."""
    argument_types = tuple(map(numba.typeof, arguments))
    function.compile(argument_types)
    compiled = function.overloads[argument_types]
    convention = compiled.target_context.call_conv
    passed = convention.get_function_type(types.none, argument_types).args[2:]
    if compiled.signature.return_type != types.none or len(passed) != n_words:
        raise TypeError(f"{function.__name__} returns a value, or takes one of an unknown layout")
    kinds = tuple("i64" if isinstance(one, ir.PointerType) else str(one) for one in passed)
    address = compiled.library.get_pointer_to_function(compiled.fndesc.llvm_func_name)
    return [_thunk(kinds)[0], address]


@cache
def _thunk(kinds: tuple[str, ...]) -> tuple[int, object]:
    """Return the address of the thunk for some machine types, and the owner of its code."""
    module = ir.Module()
    thunk = ir.Function(module, _THUNK, "thunk")
    builder = ir.IRBuilder(thunk.append_basic_block())

    def load(place: int, kind: str) -> ir.Value:
        word = builder.load(builder.gep(thunk.args[0], [_WORD(place)]))
        if kind in _SCALARS:
            return builder.fptrunc(builder.bitcast(word, ir.DoubleType()), _SCALARS[kind])
        return builder.trunc(word, ir.IntType(int(kind[1:])))

    result, exception = builder.alloca(_WORD), builder.alloca(_WORD)
    values = [result, exception, *(load(place, kind) for place, kind in enumerate(kinds, 2))]
    callee = ir.FunctionType(_STATUS, [value.type for value in values])
    builder.ret(builder.call(builder.inttoptr(load(1, "i64"), callee.as_pointer()), values))
    target = binding.Target.from_triple(binding.get_process_triple())
    machine = target.create_target_machine(opt=0, jit=True)
    engine = binding.create_mcjit_compiler(binding.parse_assembly(str(module)), machine)
    return engine.get_function_address("thunk"), engine


@intrinsic
def make_call(_typing: object, words: types.Type, start: types.Type) -> Definition:
    """Make the bound call that begins at `words[start]`, and return whether it succeeded."""

    def generate(builder: ir.IRBuilder, site: CallSite) -> ir.Value:
        first = site.element()
        thunk = builder.inttoptr(builder.load(first), _THUNK.as_pointer())
        status = builder.call(thunk, [first])
        returned = builder.icmp_signed("==", status, _STATUS(_RETURNED))
        return builder.or_(returned, builder.icmp_signed("==", status, _STATUS(_RETURNED_NONE)))

    return define(types.boolean(words, types.int64), generate)


@intrinsic
def set_word_at(_typing: object, address: types.Type) -> Definition:
    """Store 1 in the int64 at an address, where other threads see it."""

    def generate(builder: ir.IRBuilder, site: CallSite) -> None:
        word = builder.inttoptr(site.args[0], _WORD.as_pointer())
        builder.store_atomic(_WORD(1), word, "release", 8)

    return define(types.void(types.int64), generate)
