"""This module holds what all intrinsics share. An intrinsic is a function written as LLVM code."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from llvmlite import ir
from numba.core.base import BaseContext
from numba.core.registry import cpu_target
from numba.core.typing import Signature

Definition = tuple[Signature, Callable]  # of an intrinsic: its types, and what generates its code


class CallSite(NamedTuple):
    """Describes one call of an intrinsic, in the order in which Numba passes these values."""

    context: BaseContext
    builder: ir.IRBuilder
    signature: Signature
    args: Sequence[ir.Value]

    def element(self, which: int = 0) -> ir.Value:
        """Return the address that an array argument and the flat index after it stand for."""
        kind = self.context.make_array(self.signature.args[which])
        array = kind(self.context, self.builder, self.args[which])
        return self.builder.gep(array.data, [self.args[which + 1]])


def define(
    signature: Signature, generate: Callable[[ir.IRBuilder, CallSite], ir.Value | None]
) -> Definition:
    """Return what Numba expects of an intrinsic whose code `generate` writes."""
    return signature, lambda context, builder, *call: generate(
        builder, CallSite(context, builder, *call)
    )


def has_feature(name: str) -> bool:
    """Tell whether code is compiled for a CPU with a feature, such as "avx2"."""
    return f"+{name}" in cpu_target.target_context.codegen().magic_tuple()[2].split(",")


def spread(builder: ir.IRBuilder, value: ir.Value, count: int) -> ir.Value:
    """Return a vector with `value` in every lane."""
    word = ir.IntType(32)
    vector = builder.insert_element(ir.VectorType(value.type, count)(None), value, word(0))
    return builder.shuffle_vector(vector, vector, ir.VectorType(word, count)(None))
