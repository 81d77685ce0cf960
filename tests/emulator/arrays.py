"""Device arrays of an opaque type, so that mixing them up with host arrays fails."""

from types import SimpleNamespace

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin

from tests.emulator import machine


def copy_to_device(values):
    values = np.asarray(values)
    if values.dtype.kind not in "biuf":
        raise TypeError(f"A device array cannot hold {values.dtype}")
    array = ndarray(machine.current.allocate(values.shape, values.dtype))
    array.memory[...] = values
    return array


def _operand(value):
    if isinstance(value, ndarray):
        return value.memory
    if not np.isscalar(value):
        raise TypeError(f"A {type(value).__name__} on the host cannot meet a device array")
    return value


def _index(key):
    if isinstance(key, tuple):
        return tuple(map(_index, key))
    if isinstance(key, ndarray) and key.dtype == bool:
        machine.current.wait()
    return key.memory if isinstance(key, ndarray) else key


class ndarray(NDArrayOperatorsMixin):
    device = SimpleNamespace(id=0)

    def __init__(self, memory):
        self.memory = memory

    shape = property(lambda self: self.memory.shape)
    dtype = property(lambda self: self.memory.dtype)
    size = property(lambda self: self.memory.size)
    ndim = property(lambda self: self.memory.ndim)
    flags = property(lambda self: self.memory.flags)
    T = property(lambda self: ndarray(self.memory.T))

    def __len__(self):
        return len(self.memory)

    def __array__(self, *args, **kwargs):
        raise TypeError("Implicit conversion to a NumPy array is not allowed; use .get()")

    def __dlpack_device__(self):
        return 2, 0

    def get(self):
        machine.current.wait(self.memory.nbytes)
        return np.array(self.memory, order="C")

    def __int__(self):
        return int(self.get())

    def __float__(self):
        return float(self.get())

    def __bool__(self):
        return bool(self.get())

    def _derived(self, result):
        """A view shares this array's memory; anything else is a new allocation."""
        is_view = isinstance(result, np.ndarray) and np.may_share_memory(result, self.memory)
        return ndarray(result) if is_view else copy_to_device(result)

    def __getitem__(self, key):
        result = self.memory[_index(key)]
        return self._derived(result) if result.size else ndarray(result)

    def __setitem__(self, key, value):
        machine.current.forbid_in_capture("A copy")
        self.memory[_index(key)] = _operand(value)

    def __array_ufunc__(self, ufunc, method, *inputs, out=()):
        options = {"out": tuple(map(_operand, out))} if out else {}
        with np.errstate(all="ignore"):
            result = getattr(ufunc, method)(*map(_operand, inputs), **options)
        return out[0] if out else copy_to_device(result)

    def astype(self, dtype, order="K", copy=True):
        return self._derived(self.memory.astype(dtype, order=order, copy=copy))

    def reshape(self, *shape):
        return self._derived(self.memory.reshape(*shape))

    def sort(self, axis=-1):
        if not self.flags.c_contiguous:
            raise NotImplementedError("Sorting a non-contiguous array is not supported")
        machine.current.wait()
        self.memory.sort(axis)

    def argmax(self, axis=None):
        return copy_to_device(self.memory.argmax(axis))

    def sum(self, axis=None):
        return copy_to_device(self.memory.sum(axis))

    def mean(self, axis=None):
        return copy_to_device(self.memory.mean(axis))
