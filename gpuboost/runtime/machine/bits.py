"""Reinterprets a float's bits as an integer, and back, in Python and in compiled code."""

from collections.abc import Callable

import numpy as np
from llvmlite import ir
from numba import from_dtype
from numba.extending import intrinsic, overload
from numpy.typing import ArrayLike

from gpuboost.runtime.machine.codegen import CallSite, define


def _bit_cast(source: type, target: type) -> Callable:
    given, wanted = from_dtype(np.dtype(source)), from_dtype(np.dtype(target))

    def in_python(values: ArrayLike) -> np.ndarray:
        return np.array(values, source).view(target)[()]

    @intrinsic
    def compiled(_typing: object, value: object) -> tuple:
        def generate(builder: ir.IRBuilder, site: CallSite) -> ir.Value:
            return builder.bitcast(site.args[0], site.context.get_value_type(wanted))

        return define(wanted(given), generate)

    @overload(in_python, jit_options={"forceinline": True}, strict=False)
    def _in_compiled_code(values: object) -> Callable:
        return lambda values: compiled(values)

    return in_python


double_bits = _bit_cast(np.float64, np.int64)
double_from_bits = _bit_cast(np.int64, np.float64)
float_bits = _bit_cast(np.float32, np.int32)
float_from_bits = _bit_cast(np.int32, np.float32)
