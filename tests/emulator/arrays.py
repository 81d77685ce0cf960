"""Device arrays of an opaque type, so that mixing them up with host arrays fails."""

import weakref
from collections import defaultdict
from types import SimpleNamespace

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin

from tests.emulator import machine

_BY_ADDRESS = defaultdict(list)  # the arrays whose address has been taken


def array_at(address):
    """The longest living array that starts there."""
    living = [array for reference in _BY_ADDRESS[address] if (array := reference()) is not None]
    _BY_ADDRESS[address] = [weakref.ref(array) for array in living]
    return max(living, key=lambda array: array.memory.nbytes)


def _flushed(values):
    """CuPy compiles its own kernels with -ftz=true too."""
    if getattr(values, "dtype", None) != np.float32:
        return values
    is_denormal = np.abs(values) < np.finfo(np.float32).tiny
    return np.where(is_denormal, np.copysign(np.float32(0), values), values)


def _converted(values, dtype):
    if getattr(values, "dtype", None) == dtype:
        return values
    with np.errstate(all="ignore"):
        return _flushed(np.asarray(_flushed(values)).astype(dtype))


def copy_to_device(values):
    values = np.asarray(values)
    if values.dtype.kind not in "biuf":
        raise TypeError(f"A device array cannot hold {values.dtype}")
    array = ndarray(machine.current.allocate(values.shape, values.dtype))
    array.memory[...] = values
    return array


def _operand(value):
    if isinstance(value, ndarray):
        return value.here
    if not np.isscalar(value):
        raise TypeError(f"A {type(value).__name__} on the host cannot meet a device array")
    return value


def _index(key):
    if isinstance(key, tuple):
        return tuple(map(_index, key))
    if isinstance(key, ndarray) and key.dtype == bool:
        machine.current.wait()
    return key.here if isinstance(key, ndarray) else key


class ndarray(NDArrayOperatorsMixin):
    __cuda_array_interface__ = None  # only its presence is looked at

    def __init__(self, memory, device=None):
        self.memory = memory
        self.device = device or SimpleNamespace(id=machine.current.device)

    @property
    def here(self):
        """The memory, for a kernel on the current device."""
        if self.device.id != machine.current.device:
            raise ValueError(
                f"The array is on device {self.device.id}, and {machine.current.device} is current"
            )
        return self.memory

    @property
    def data(self):
        address = self.memory.ctypes.data
        if not any(reference() is self for reference in _BY_ADDRESS[address]):
            _BY_ADDRESS[address].append(weakref.ref(self))
        return SimpleNamespace(ptr=address)

    def view(self, dtype=None, type=None):
        return (type or ndarray)(self.memory.view(dtype or self.dtype), self.device)

    shape = property(lambda self: self.memory.shape)
    dtype = property(lambda self: self.memory.dtype)
    size = property(lambda self: self.memory.size)
    nbytes = property(lambda self: self.memory.nbytes)
    ndim = property(lambda self: self.memory.ndim)
    flags = property(lambda self: self.memory.flags)
    T = property(lambda self: type(self)(self.memory.T, self.device))

    def __len__(self):
        return len(self.memory)

    def __array__(self, *args, **kwargs):
        raise TypeError("Implicit conversion to a NumPy array is not allowed; use .get()")

    def __dlpack_device__(self):
        return 2, self.device.id

    def get(self):
        with machine.current.switched_to(self.device.id):
            machine.current.wait(self.memory.nbytes)
        return np.array(self.memory, order="C")

    def set(self, host):
        if (host.shape, host.dtype) != (self.shape, self.dtype):
            raise TypeError("`set` needs a host array of the same shape and type")
        machine.current.forbid_in_capture("A copy")
        machine.current.totals.update(uploads=1, bytes_uploaded=host.nbytes)
        self.memory[...] = host

    def __int__(self):
        return int(self.get())

    def __float__(self):
        return float(self.get())

    def __bool__(self):
        return bool(self.get())

    def _derived(self, result):
        """A view shares this array's memory; anything else is a new allocation."""
        is_view = isinstance(result, np.ndarray) and np.may_share_memory(result, self.memory)
        if is_view:
            return type(self)(result, self.device)
        assert self.here is not None
        return copy_to_device(result)

    def __getitem__(self, key):
        result = self.memory[_index(key)]
        return self._derived(result) if result.size else ndarray(result, self.device)

    def __setitem__(self, key, value):
        machine.current.forbid_in_capture("A copy")
        self.here[_index(key)] = _converted(_operand(value), self.dtype)

    def __array_ufunc__(self, ufunc, method, *inputs, out=()):
        options = {"out": tuple(map(_operand, out))} if out else {}
        with np.errstate(all="ignore"):
            result = getattr(ufunc, method)(*(_flushed(_operand(one)) for one in inputs), **options)
        return out[0] if out else copy_to_device(_flushed(result))

    def astype(self, dtype, order="K", copy=True):
        return self._derived(_converted(self.memory, dtype).astype(dtype, order=order, copy=copy))

    def reshape(self, *shape):
        return self._derived(self.memory.reshape(*shape))

    def sort(self, axis=-1):
        if not self.flags.c_contiguous:
            raise NotImplementedError("Sorting a non-contiguous array is not supported")
        machine.current.totals["sorts"] += 1
        self.here.sort(axis)

    def take(self, indices, axis=None):
        return copy_to_device(self.here.take(_operand(indices), axis))

    def argmax(self, axis=None):
        return copy_to_device(self.here.argmax(axis))

    def sum(self, axis=None):
        return copy_to_device(self.memory.sum(axis))

    def mean(self, axis=None):
        return copy_to_device(self.memory.mean(axis))
