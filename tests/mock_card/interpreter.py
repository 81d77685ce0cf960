"""The C++ that executes PTX, and the structs of `warp.h` as ctypes sees them."""

import ctypes as c
from enum import IntEnum
from functools import cache
from pathlib import Path

from tests.emulator import build

Flow = IntEnum("Flow", "NEXT BRANCH EXIT BLOCK_BARRIER WARP_BARRIER UNKNOWN", start=0)
Space = IntEnum("Space", "GENERIC GLOBAL SHARED LOCAL PARAM", start=0)
Rounding = IntEnum("Rounding", "RN RZ RM RP", start=0)
WARP_SIZE = 32

_FLAGS = [
    *("-std=c++20", "-O3", "-march=native", "-fno-math-errno"),
    *("-ffp-contract=off", "-fwrapv", "-fno-strict-aliasing"),
]


class Instruction(c.Structure):
    _fields_ = (
        ("handler", c.c_void_p),
        ("offset", c.c_int64),
        ("flow", c.c_int32),
        ("guard", c.c_int32),
        ("is_guarded", c.c_bool),
        ("guard_is_negated", c.c_bool),
        ("flushes_denormals", c.c_bool),
        ("space", c.c_int32),
        ("rounding", c.c_int32),
        ("n_operands", c.c_int32),
        ("operands", c.c_int32 * 10),
    )


class Region(c.Structure):
    _fields_ = (("start", c.c_uint64), ("size", c.c_uint64))


class Launch(c.Structure):
    _fields_ = (
        ("code", c.POINTER(Instruction)),
        ("constants", c.c_void_p),
        ("n_registers", c.c_uint32),
        ("local_bytes", c.c_uint32),
        ("shared_bytes", c.c_uint32),
        ("grid", c.c_uint32 * 3),
        ("block", c.c_uint32 * 3),
        ("order", c.c_uint32),
        ("global_memory", Region),
        ("parameters", Region),
        ("fault_place", c.c_uint32),
        ("fault", c.c_char * 200),
    )


@cache
def library():
    """Compile the interpreter once. Its calls hold the GIL, so launches never overlap."""
    files = ("warp.h", "instructions.cpp", "scheduler.cpp")
    texts = (f'#line 1 "{name}"\n{Path(__file__).with_name(name).read_text()}' for name in files)
    loaded = c.PyDLL(build.shared_library("".join(texts), _FLAGS))
    loaded.find_handler.restype = c.c_void_p
    return loaded


@cache
def find_handler(name):
    """Return the address of the function for an instruction such as `add.s32`, or None."""
    return library().find_handler(name.encode())
