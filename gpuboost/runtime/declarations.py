"""Structs, enums and constants that are written once, in Python, and also serve the kernels.

A kernel file says `#include "backends/structs.py"`, and gets that module's `IntEnum` classes, its
`Final` constants, and the named tuples that it marks with `@struct`. Numba reads the same tuples.
"""

from collections.abc import Iterator
from enum import IntEnum
from functools import cache
from importlib import import_module
from typing import Annotated, Final, NamedTuple, TypeVar

import numpy as np

# On the device of a back end: NumPy's array for the CPU, and for CUDA CuPy's, which mirrors it.
Array = np.ndarray

# The fields of a struct. A plain int or bool is an i32 in a kernel, and a float an f64.
Long = Annotated[int, "i64"]
U8 = Annotated[Array, "u8*"]
I32 = Annotated[Array, "i32*"]
I64 = Annotated[Array, "i64*"]
F32 = Annotated[Array, "f32*"]
F64 = Annotated[Array, "f64*"]

SCALARS: dict[str, type[np.generic]] = {
    "u8": np.uint8,
    "u16": np.uint16,
    "i32": np.int32,
    "i64": np.int64,
    "u64": np.uint64,
    "f32": np.float32,
    "f64": np.float64,
}
_PLAIN_TYPES = {int: "i32", bool: "i32", float: "f64"}
_Struct = TypeVar("_Struct", bound=type)


class Parameter(NamedTuple):
    """The name and the CUDA type of a kernel's parameter, or of a struct's field."""

    name: str
    type: str
    pointer: bool


class Declaration(NamedTuple):
    """A struct's Python class, its fields and its layout in memory."""

    python_type: type
    fields: tuple[Parameter, ...]
    layout: np.dtype  # as CUDA lays the struct out


STRUCTS: dict[str, Declaration] = {}


def struct(named_tuple: _Struct) -> _Struct:
    """Register a named tuple as a struct that kernels can take."""
    fields = []
    for name, annotation in named_tuple.__annotations__.items():
        spelling = _PLAIN_TYPES.get(annotation) or annotation.__metadata__[0]
        fields.append(Parameter(name, spelling.removesuffix("*"), spelling.endswith("*")))
    members = [(one.name, np.uintp if one.pointer else SCALARS[one.type]) for one in fields]
    layout = np.dtype(members, align=True)
    STRUCTS[named_tuple.__name__] = Declaration(named_tuple, tuple(fields), layout)
    return named_tuple


def element_type(name: str) -> type[np.generic]:
    """Return the dtype of an array that a kernel reads as `name*`. A struct is a row of it."""
    if name in STRUCTS:
        return SCALARS[STRUCTS[name].fields[0].type]
    return SCALARS[name]


@cache
def header(path: str) -> str:
    """Return the CUDA declarations of a module, given by its path inside the package."""
    return "\n".join(_lines("gpuboost." + path.removesuffix(".py").replace("/", ".")))


def _lines(module_name: str) -> Iterator[str]:
    module = import_module(module_name)
    annotations = getattr(module, "__annotations__", {})
    for name, value in vars(module).items():
        if annotations.get(name) is Final:
            yield f"constexpr {_constant_type(value)} {name} = {value!r};"
        elif not isinstance(value, type) or value.__module__ != module_name:
            continue
        elif issubclass(value, IntEnum):
            members = ", ".join(f"{member.name} = {member.value}" for member in value)
            yield f"namespace {name} {{ enum {{ {members} }}; }}"
        elif name in STRUCTS:
            _, fields, layout = STRUCTS[name]
            members = " ".join(_member(field) for field in fields)
            yield f"struct {name} {{ {members} }};"
            yield f'static_assert(sizeof({name}) == {layout.itemsize}, "the layout of {name}");'


def _member(field: Parameter) -> str:
    star = "*" if field.pointer else ""
    return f"{field.type}{star} {field.name};"


def _constant_type(value: float) -> str:
    if isinstance(value, float):
        return "f64"
    return "i32" if abs(value) < 2**31 else "i64"
