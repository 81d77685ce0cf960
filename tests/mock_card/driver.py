"""The functions of CUDA's runtime and driver that CuPy calls, for cards that are not there.

A method has the name of its C function. It declares as many of that function's arguments as it
reads, with their C types. Work is done at once, unless its stream is being captured.
"""

import ctypes as c
import itertools
import threading
from collections import Counter
from enum import IntEnum
from functools import partial

from cuda.bindings.driver import CUfunction_attribute as FunctionAttribute
from cuda.bindings.runtime import cudaDeviceAttr, cudaDeviceProp, cudaMemcpyKind, cudaMemoryType

from tests.mock_card.memory import Memory
from tests.mock_card.ptx import DEFAULT_SHARED_BYTES, Module

Int, Unsigned, Size, Address, Handle = c.c_int, c.c_uint, c.c_size_t, c.c_uint64, c.c_uint64
IntOut, WordOut = c.POINTER(c.c_int), c.POINTER(c.c_uint64)
POISON = 0xCD
CUDA_VERSION = 13_000
# By compute capability: the most shared memory of a block, and the threads of an SM.
_ARCHITECTURES = {75: (64 << 10, 1024), 89: (99 << 10, 1536), 90: (227 << 10, 2048)}


class Status(IntEnum):
    cudaErrorInvalidValue = 1
    cudaErrorMemoryAllocation = 2
    cudaErrorDevicesUnavailable = 46
    cudaErrorInvalidDevice = 101
    cudaErrorNotSupported = 801
    cudaErrorStreamCaptureUnsupported = 900
    cudaErrorUnknown = 999


class CudaError(Exception):
    """Its arguments are the status that the C function returns, and the reason."""


class _PointerAttributes(c.Structure):
    _fields_ = (("type", Int), ("device", Int), ("on_device", Address), ("on_host", Address))


class _Thread(threading.local):
    card = 0
    has_context = False
    capture = None  # the stream that is being captured, and its work so far


class Driver:
    def __init__(self, capability=90, n_sms=3, n_cards=1, card_bytes=8 << 30):
        self.n_cards, self.card_bytes = n_cards, card_bytes
        self.busy = set()  # cards that another process has to itself
        self.contexts = set()  # cards that this process has used
        self.calls, self.launches = Counter(), Counter()  # by function, and by kernel
        self.n_unfinished = 0  # launches that the host has not waited for
        self.is_idle = False  # an idle card takes work and does none of it
        self.after_download = lambda address, size: None
        self.memory = Memory()
        self._most_shared_bytes, threads_per_sm = _ARCHITECTURES[capability]
        attributes = {
            "MaxThreadsPerBlock": 1024,
            "MaxSharedMemoryPerBlock": DEFAULT_SHARED_BYTES,
            "MaxSharedMemoryPerBlockOptin": self._most_shared_bytes,
            "MaxThreadsPerMultiProcessor": threads_per_sm,
            "MultiProcessorCount": n_sms,
            "ComputeCapabilityMajor": capability // 10,
            "ComputeCapabilityMinor": capability % 10,
            "WarpSize": 32,
        }
        self._attributes = {
            int(getattr(cudaDeviceAttr, f"cudaDevAttr{name}")): value
            for name, value in attributes.items()
        }
        self._thread = _Thread()
        self._objects, self._handles = {}, itertools.count(0x100)
        self._modules = {}  # by their text
        self._turns = itertools.count()
        self._error_name, self._error_text = c.create_string_buffer(80), c.create_string_buffer(800)

    def note_error(self, status, reason):
        """Keep the words that CuPy will ask for, so that its exception gives the reason."""
        self._error_name.value = status.name.encode()
        self._error_text.value = reason.encode()[: len(self._error_text) - 1]

    def enqueue(self, stream, work):
        capture = self._thread.capture
        if capture and capture[0] == stream:
            capture[1].append(work)
        elif not self.is_idle:
            work()

    def forbid_in_capture(self, what):
        if self._thread.capture:
            reason = f"{what} is not allowed while a graph is captured"
            raise CudaError(Status.cudaErrorStreamCaptureUnsupported, reason)

    def _keep(self, thing):
        handle = next(self._handles)
        self._objects[handle] = thing
        return handle

    def _make_context(self, card):
        if not 0 <= card < self.n_cards:
            raise CudaError(Status.cudaErrorInvalidDevice, "invalid device ordinal")
        if card in self.busy:
            raise CudaError(Status.cudaErrorDevicesUnavailable, "the device is busy")
        self.contexts.add(card)
        self._thread.card, self._thread.has_context = card, True

    # Errors and versions

    def cudaGetErrorName(self) -> Address:
        return c.addressof(self._error_name)

    def cudaGetErrorString(self) -> Address:
        return c.addressof(self._error_text)

    def cuGetErrorName(self, _status: Int, text: WordOut):
        text[0] = self.cudaGetErrorName()

    def cuGetErrorString(self, _status: Int, text: WordOut):
        text[0] = self.cudaGetErrorString()

    def cudaDriverGetVersion(self, version: IntOut):
        version[0] = CUDA_VERSION

    cudaRuntimeGetVersion = cuDriverGetVersion = cudaDriverGetVersion

    # Devices

    def cudaGetDeviceCount(self, count: IntOut):
        count[0] = self.n_cards

    def cudaGetDevice(self, card: IntOut):
        card[0] = self._thread.card

    cuCtxGetDevice = cudaGetDevice

    def cudaSetDevice(self, card: Int):
        self._make_context(card)  # as it has since CUDA 12

    def cuCtxGetCurrent(self, context: WordOut):
        context[0] = 1 + self._thread.card if self._thread.has_context else 0

    def cudaDeviceGetAttribute(self, value: IntOut, attribute: Int):
        value[0] = self._attributes.get(attribute, 0)

    def cudaGetDeviceProperties(self, address: Address):
        """CuPy's own kernels ask only for the size of a warp."""
        found = cudaDeviceProp(_ptr=address)
        found.name, found.warpSize = b"mock card".ljust(256, b"\0"), 32

    def cudaDeviceGetPCIBusId(self, text: Address, _size: Int, card: Int):
        name = f"0000:{card:02}:00.0\0".encode()
        c.memmove(text, name, len(name))

    def cudaDeviceCanAccessPeer(self, can: IntOut):
        can[0] = False

    # Memory

    def cudaMemGetInfo(self, free: WordOut, total: WordOut):
        free[0], total[0] = self.card_bytes - self.memory.used(self._thread.card), self.card_bytes

    def cudaMalloc(self, address: WordOut, size: Size):
        self.forbid_in_capture("An allocation")
        card = self._thread.card
        self._make_context(card)
        if self.memory.used(card) + size > self.card_bytes:
            raise CudaError(Status.cudaErrorMemoryAllocation, "out of memory")
        address[0] = self.memory.allocate(size, card)
        if not self.is_idle:
            c.memset(address[0], POISON, size)

    def cudaFree(self, address: Address):
        self._make_context(self._thread.card)
        if address:
            self.memory.free(address)

    def cudaHostAlloc(self, address: WordOut, size: Size):
        buffer = c.create_string_buffer(size)
        address[0] = c.addressof(buffer)
        self._objects[address[0]] = buffer

    def cudaPointerGetAttributes(self, found: c.POINTER(_PointerAttributes), address: Address):
        card = self.memory.card_of(address)
        if card is None:
            found[0] = _PointerAttributes(cudaMemoryType.cudaMemoryTypeUnregistered, -2, 0, address)
        else:
            found[0] = _PointerAttributes(cudaMemoryType.cudaMemoryTypeDevice, card, address, 0)

    def cudaMemcpyAsync(self, to: Address, source: Address, size: Size, kind: Int, stream: Handle):
        self.enqueue(stream, partial(c.memmove, to, source, size))
        if kind == cudaMemcpyKind.cudaMemcpyDeviceToHost:
            self.after_download(to, size)

    def cudaMemcpy(self, to: Address, source: Address, size: Size, kind: Int):
        self.forbid_in_capture("A blocking copy")
        self.cudaMemcpyAsync(to, source, size, kind, 0)

    def cudaMemcpyPeerAsync(
        self, to: Address, _to_card: Int, source: Address, _card: Int, size: Size, stream: Handle
    ):
        self.enqueue(stream, partial(c.memmove, to, source, size))

    def cudaMemsetAsync(self, address: Address, byte: Int, size: Size, stream: Handle):
        self.enqueue(stream, partial(c.memset, address, byte, size))

    def cudaMemset(self, address: Address, byte: Int, size: Size):
        self.cudaMemsetAsync(address, byte, size, 0)

    # Streams, events and graphs

    def cudaStreamCreateWithFlags(self, stream: WordOut):
        stream[0] = self._keep(None)

    cudaStreamCreateWithPriority = cudaStreamCreateWithFlags
    cudaEventCreate = cudaEventCreateWithFlags = cudaStreamCreateWithFlags

    def cudaStreamDestroy(self, handle: Handle):
        del self._objects[handle]

    cudaEventDestroy = cudaGraphDestroy = cudaGraphExecDestroy = cudaStreamDestroy
    cudaFreeHost = cuModuleUnload = cudaStreamDestroy

    def cudaStreamSynchronize(self):
        self.forbid_in_capture("A wait for the device")
        self.n_unfinished = 0

    cudaDeviceSynchronize = cudaEventSynchronize = cudaStreamSynchronize

    def cudaGetLastError(self):
        """Succeeds, like the others here: all work is done, and each error was returned at once."""

    cudaEventQuery = cudaStreamQuery = cudaStreamWaitEvent = cuInit = cudaGetLastError

    def cudaEventRecord(self, event: Handle):
        self._objects[event] = self.launches.total()

    def cudaEventElapsedTime(self, elapsed: c.POINTER(c.c_float), first: Handle, second: Handle):
        """The mock has no clock, so it counts launches."""
        elapsed[0] = self._objects[second] - self._objects[first]

    def cudaStreamBeginCapture(self, stream: Handle):
        self._thread.capture = stream, []

    def cudaStreamIsCapturing(self, stream: Handle, is_capturing: IntOut):
        is_capturing[0] = bool(self._thread.capture) and self._thread.capture[0] == stream

    def cudaStreamEndCapture(self, _stream: Handle, graph: WordOut):
        graph[0] = self._keep(self._thread.capture[1])
        self._thread.capture = None

    def cudaGraphInstantiate(self, executable: WordOut, graph: Handle):
        executable[0] = self._keep(self._objects[graph])

    cudaGraphInstantiateWithFlags = cudaGraphInstantiate

    def cudaGraphLaunch(self, executable: Handle, stream: Handle):
        def run_all():
            for work in self._objects[executable]:
                work()

        self.enqueue(stream, run_all)

    # Kernels

    def cuModuleLoadData(self, module: WordOut, ptx: c.c_char_p):
        self._make_context(self._thread.card)
        if ptx not in self._modules:
            self._modules[ptx] = Module(ptx.decode(), self.memory)
        module[0] = self._keep(self._modules[ptx])

    def cuModuleGetFunction(self, function: WordOut, module: Handle, name: c.c_char_p):
        function[0] = self._keep(self._objects[module].kernel(name.decode()))

    def cuFuncGetAttribute(self, value: IntOut, attribute: Int, function: Handle):
        kernel = self._objects[function]
        value[0] = {
            "MAX_THREADS_PER_BLOCK": kernel.most_threads,
            "SHARED_SIZE_BYTES": kernel.static_shared_bytes,
            "MAX_DYNAMIC_SHARED_SIZE_BYTES": kernel.most_dynamic_shared_bytes,
        }[FunctionAttribute(attribute).name.removeprefix("CU_FUNC_ATTRIBUTE_")]

    def cuFuncSetAttribute(self, function: Handle, attribute: Int, value: Int):
        kernel = self._objects[function]
        if attribute == FunctionAttribute.CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES:
            if kernel.static_shared_bytes + value > self._most_shared_bytes:
                raise CudaError(
                    Status.cudaErrorInvalidValue, f"{kernel.name}: too much shared memory"
                )
            kernel.most_dynamic_shared_bytes = value

    def cuLaunchKernel(
        self,
        function: Handle,
        grid_x: Unsigned,
        grid_y: Unsigned,
        grid_z: Unsigned,
        block_x: Unsigned,
        block_y: Unsigned,
        block_z: Unsigned,
        shared_bytes: Unsigned,
        stream: Handle,
        addresses: WordOut,
    ):
        kernel = self._objects[function]
        self.launches[kernel.name] += 1
        self.n_unfinished += 1
        if self.is_idle:
            return
        grid, block = (grid_x, grid_y, grid_z), (block_x, block_y, block_z)
        if (
            block_x * block_y * block_z > kernel.most_threads
            or max(grid_y, grid_z) > 65_535
            or shared_bytes > kernel.most_dynamic_shared_bytes
        ):
            reason = f"{kernel.name}: {grid} blocks of {block}, with {shared_bytes} shared bytes"
            raise CudaError(Status.cudaErrorInvalidValue, reason)
        arguments = kernel.pack(addresses)
        # Blocks and warps run forwards or backwards by turns, since a card promises no order.
        self.enqueue(
            stream, lambda: kernel.run(grid, block, shared_bytes, arguments, next(self._turns) % 4)
        )
