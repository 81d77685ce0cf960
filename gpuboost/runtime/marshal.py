"""Checks a kernel's arguments, and turns them into the values that CuPy takes.

CuPy checks neither the number nor the types of a kernel's arguments, and ignores strides.
"""

import weakref
from functools import cache
from typing import Any, NamedTuple

import numpy as np

from gpuboost.runtime import kernels
from gpuboost.runtime.declarations import SCALARS, STRUCTS, Array, Parameter, element_type
from gpuboost.runtime.threads import lazy

Argument = Array | tuple | float | None
Variant = dict[str, str]  # what `leaf_t` and `number_t` stand for
_NULL = np.uint64(0)
_INTEGERS = (int, np.integer, np.bool_)


class _ByValue(np.ndarray):
    """One struct. At every launch CuPy reads its address from `__array_interface__`, for which
    NumPy would also describe each field, in Python."""

    @lazy
    def __array_interface__(self) -> dict[str, object]:
        return self.view(f"V{self.itemsize}", np.ndarray).__array_interface__


class _PackedStruct(NamedTuple):
    value: np.ndarray
    variant: Variant
    members: list  # the numbers, and weak references to the arrays, whose ids make its key


class Marshal:
    """Checks and converts kernels' arguments.

    A struct is checked and packed once, and cached for as long as all its arrays live.
    """

    def __init__(self, array_type: type) -> None:
        self._array_type = array_type
        self._packed: dict[tuple, _PackedStruct] = {}

    def values(self, name: str, arguments: tuple[Argument, ...]) -> tuple[tuple, Variant]:
        """Return what CuPy takes for the kernel `file.function`, and the types to compile for."""
        parameters = _parameters(name)
        if len(arguments) != len(parameters):
            raise TypeError(f"{name} takes {len(parameters)} arguments, not {len(arguments)}")
        variant: Variant = {}
        values = []
        for parameter, argument in zip(parameters, arguments, strict=True):
            if parameter.pointer:
                values.append(self._array(name, parameter, argument, variant))
            elif parameter.type in STRUCTS:
                values.append(self._struct(name, parameter, argument, variant))
            else:
                values.append(SCALARS[parameter.type](_number(name, parameter, argument)))
        return tuple(values), variant

    def _array(self, owner: str, parameter: Parameter, array: Any, variant: Variant) -> Any:
        kind = parameter.type
        on_device = isinstance(array, self._array_type)
        if array is None or (on_device and not array.size):
            return _NULL
        if kind in kernels.VARIABLE_TYPES:
            narrow, wide = kernels.VARIABLE_TYPES[kind]
            kind = wide if on_device and array.dtype == SCALARS[wide] else narrow
            variant[parameter.type] = kind
        if not (on_device and array.dtype == _dtype(kind) and array.flags.c_contiguous):
            raise TypeError(f"{owner}: {parameter.name} must be a C-ordered device array of {kind}")
        return array

    def _struct(
        self, name: str, parameter: Parameter, struct: Argument, variant: Variant
    ) -> np.ndarray:
        python_type = STRUCTS[parameter.type].python_type
        if not isinstance(struct, tuple) or type(struct) is not python_type:
            raise TypeError(f"{name}: {parameter.name} must be a {parameter.type}")
        key = parameter.type, *map(id, struct)
        packed = self._packed.get(key) or self._pack(f"{name}: {parameter.name}", key, struct)
        variant |= packed.variant
        return packed.value

    def _pack(self, owner: str, key: tuple, struct: tuple) -> _PackedStruct:
        """Pack a struct as a host array of one element, which CuPy passes by value."""
        _, fields, layout = STRUCTS[key[0]]
        known = self._packed
        variant: Variant = {}
        values: list[object] = []
        members: list[object] = []

        def forget(_: object) -> None:
            known.pop(key, None)

        for field, given in zip(fields, struct, strict=True):
            if field.pointer:
                array = self._array(owner, field, given, variant)
                values.append(0 if array is _NULL else array.data.ptr)
                members.append(None if given is None else weakref.ref(given, forget))
            else:
                values.append(_number(owner, field, given))
                members.append(given)
        packed = _PackedStruct(np.array([tuple(values)], layout).view(_ByValue), variant, members)
        if any(field.pointer for field in fields):  # else nothing would ever make it leave
            known[key] = packed
        return packed


def _number(owner: str, parameter: Parameter, value: Argument) -> Argument:
    if parameter.type[0] == "f":
        return value
    if not isinstance(value, _INTEGERS):
        raise TypeError(f"{owner}: {parameter.name} must be an integer, not {value!r}")
    return int(value)


@cache
def _parameters(name: str) -> tuple[Parameter, ...]:
    file, function = name.split(".")
    return kernels.signatures(file)[function]


@cache
def _dtype(kind: str) -> np.dtype:
    return np.dtype(element_type(kind))
