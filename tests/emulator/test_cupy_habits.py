"""The emulator has those habits of CuPy and of CUDA that a fault could hide behind."""

import numpy as np
import pytest

from tests.emulator import emulated, facade

HALVE = """
#define KERNEL(threads) extern "C" __global__ void
KERNEL(32) halve(float* values) { values[threadIdx.x] = values[threadIdx.x] * 0.5f; }
"""
TINY = np.float32([1.5e-38, 1e-40, 1.0])


def test_kernels_and_array_operations_flush_float32_denormals():
    with emulated():
        values = facade.asarray(TINY)
        assert (values * np.float32(0.5)).get().tolist() == [0, 0, 0.5]
        assert values.astype(np.float64).get()[1] == 0 != values.get()[1]
        halve = facade.RawModule(code=HALVE, options=("--fmad=false",)).get_function("halve")
        halve((1,), (3,), (values,))
        assert values.get().tolist() == [0, 0, 0.5]


def test_an_array_can_be_used_only_while_its_device_is_current():
    with emulated(n_cards=2):
        with facade.cuda.Device(1):
            values = facade.asarray(TINY)
        with pytest.raises(ValueError, match="on device 1"):
            values.astype(np.float64)
