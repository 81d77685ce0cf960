"""`cupy.RawModule` and its kernels, with the checks that a driver makes and those it does not."""

import ctypes as c
import math
import subprocess
import threading

import numpy as np

from tests.emulator import build, machine
from tests.emulator.arrays import array_at, ndarray

COUNTS = ("sectors", "atomic_sectors", "shared_atomics", "global_atomics", "bank_conflicts")
_ONE_AT_A_TIME = threading.Lock()


class KernelFault(RuntimeError):
    pass


# These mirror launch.h.
class _Parameter(c.Structure):
    _fields_ = [(name, c.c_int) for name in ("size", "is_real", "is_pointer", "is_writable")]


class _Entry(c.Structure):
    _fields_ = (
        ("run", c.c_void_p),
        ("n_parameters", c.c_int),
        ("parameters", c.POINTER(_Parameter)),
    )


class _Buffer(c.Structure):
    _fields_ = [(name, c.c_size_t) for name in ("start", "size", "item_size", "is_writable")]


class _Launch(c.Structure):
    _fields_ = (
        ("run", c.c_void_p),
        ("arguments", c.POINTER(c.c_uint64)),
        ("grid", c.c_uint * 3),
        ("n_threads", c.c_uint),
        ("dynamic_memory", c.c_void_p),
        ("dynamic_size", c.c_size_t),
        ("dynamic_capacity", c.c_size_t),
        ("buffers", c.POINTER(_Buffer)),
        ("n_buffers", c.c_int),
        ("count_traffic", c.c_int),
        ("seed", c.c_uint64),
        *[(name, c.c_uint64) for name in COUNTS],
        ("fault_offset", c.c_size_t),
        ("fault", c.c_char * 200),
    )


def _fits(value, wanted):
    if wanted.is_pointer:
        right_kind = isinstance(value, ndarray) and value.flags.c_contiguous
    else:
        is_struct = isinstance(value, np.ndarray) and value.size == 1
        right_kind = isinstance(value, np.generic) or is_struct
    if not right_kind:
        return False
    is_real = value.dtype.kind == "f"
    return value.dtype.itemsize == wanted.size and is_real == wanted.is_real


def _buffers(reached):
    """In order of address. Arrays that overlap become one, so that races between them show."""
    buffers = []
    spans = [(one.ctypes.data, one.nbytes, one.itemsize, writable) for one, writable in reached]
    for start, size, item_size, writable in sorted(spans):
        last = buffers[-1] if buffers else None
        if last and start < last.start + last.size:
            last.size = max(last.size, start + size - last.start)
            last.is_writable |= writable
        else:
            buffers.append(_Buffer(start, size, item_size, writable))
    return buffers


class RawModule:
    def __init__(self, *, code, options):
        if "--fmad=false" not in options:
            raise ValueError("Without --fmad=false a GPU fuses operations that g++ does not")
        self.code = code

    def get_function(self, name):
        return RawKernel(self.code, name)


class RawKernel:
    max_dynamic_shared_size_bytes = 48 << 10

    def __init__(self, code, name):
        self.name = name
        self.most_threads = build.launch_bounds(code)[name]
        self.path, symbol = build.kernel_library(code, name)
        self.library = c.CDLL(self.path)
        self.library.dynamic_memory.restype = c.c_void_p
        describe = self.library[symbol]
        describe.restype = c.POINTER(_Entry)
        self.entry = describe().contents

    def __call__(self, grid, block, args, shared_mem=0):
        card = machine.current
        grid = (*grid, 1, 1)[:3]
        card.make_context(card.device)
        if min(grid) < 1 or grid[0] >= 2**31 or max(grid[1:]) > 65535:
            raise KernelFault(f"{self.name}: the grid {grid} is out of range")
        if len(block) != 1 or not 1 <= block[0] <= self.most_threads:
            raise KernelFault(f"{self.name}: the block {block} breaks its launch bounds")
        if not shared_mem <= self.max_dynamic_shared_size_bytes <= card.profile.shared_bytes:
            raise KernelFault(f"{self.name}: {shared_mem} bytes of shared memory are too many")
        arguments = self._marshal(args)
        if card.capture is None:
            self._run(grid, block[0], shared_mem, *arguments)
        else:
            card.capture.append(lambda: self._run(grid, block[0], shared_mem, *arguments))

    def _marshal(self, args):
        """A word for each argument, the buffers that they reach, and the structs' bytes."""
        if len(args) != self.entry.n_parameters:
            raise KernelFault(f"{self.name} takes {self.entry.n_parameters} arguments")
        words, reached, structs = [], [], []
        for i, value in enumerate(args):
            wanted = self.entry.parameters[i]
            if wanted.is_pointer and isinstance(value, np.uint64) and value == 0:
                words.append(0)
            elif not _fits(value, wanted):
                raise KernelFault(f"{self.name}: argument {i} has the wrong type or layout")
            elif wanted.is_pointer:
                words.append(value.here.ctypes.data)
                reached.append((value.memory, wanted.is_writable))
            elif value.dtype.names:
                structs.append(value.copy())
                words.append(structs[-1].ctypes.data)
                pointers = [
                    value[name][0] for name in value.dtype.names if value.dtype[name] == np.uintp
                ]
                reached += [(array_at(int(one)).here, True) for one in pointers if one]
            else:
                words.append(int.from_bytes(value.tobytes(), "little"))
        return words, _buffers(reached), structs

    def _run(self, grid, n_threads, shared, words, buffers, _structs):
        card = machine.current
        launch = _Launch(
            self.entry.run,
            (c.c_uint64 * len(words))(*words),
            grid,
            n_threads,
            self.library.dynamic_memory(),
            shared,
            build.MOST_DYNAMIC_BYTES,
            (_Buffer * len(buffers))(*buffers),
            len(buffers),
            card.count_traffic,
            card.totals["launches"],
        )
        with _ONE_AT_A_TIME:
            self.library.run_launch(c.byref(launch))
        counts = {name: getattr(launch, name) for name in COUNTS}
        for counter in (card.totals, card.by_kernel[self.name]):
            counter.update(counts, launches=1, layers=math.prod(grid[1:]))
        if launch.fault:
            raise KernelFault(
                f"{self.name}: {launch.fault.decode()} {self._lines(launch.fault_offset)}"
            )

    def _lines(self, offset):
        if not offset:
            return ""
        command = ["addr2line", "--inlines", "--basenames", "-e", self.path, hex(offset)]
        return subprocess.run(command, text=True, capture_output=True).stdout.split()
