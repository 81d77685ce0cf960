"""The one way in which kernels are launched.

CuPy checks neither the number nor the types of a kernel's arguments, and ignores strides.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from gpuboost.runtime import kernels
from gpuboost.runtime.cards import to_card
from gpuboost.runtime.declarations import SCALARS, STRUCTS, Array, Parameter, element_type

if TYPE_CHECKING:
    from cupy import RawKernel, RawModule

Argument = Array | tuple | float | None
Variant = dict[str, str]  # what `leaf_t` and `number_t` stand for
ROW_THREADS = 256
_DEFAULT_SHARED_BYTES = 48 << 10


class Launch(NamedTuple):
    kernel: "RawKernel"
    grid: tuple[int, ...]
    threads: int
    values: tuple  # as CuPy takes them
    shared_bytes: int
    arguments: tuple[Argument, ...]  # a packed struct holds addresses, so its arrays live here


@dataclass(frozen=True)
class Shapes:
    """How launches fill the device. They change speed only; `benchmarks.gpu_check` sweeps them."""

    n_sms: int
    row_blocks_per_sm: int
    histogram_threads: int = 1024
    histogram_blocks_per_sm: int = 1


def usual_shapes(index: int) -> Shapes:
    import cupy

    runtime = cupy.cuda.runtime
    # `Device.attributes` asks for numbers that a driver may refuse, which a sanitizer reports.
    n_sms = runtime.deviceGetAttribute(runtime.cudaDevAttrMultiProcessorCount, index)
    threads = runtime.deviceGetAttribute(runtime.cudaDevAttrMaxThreadsPerMultiProcessor, index)
    return Shapes(n_sms, threads // ROW_THREADS)


class Launcher:
    """Its methods must be called with its device current."""

    def __init__(self, index: int, shapes: Shapes | None = None, graphs: bool = False) -> None:
        import cupy

        self.cupy, self.index, self.graphs = cupy, index, graphs
        self.shapes = shapes or usual_shapes(index)
        self._kernels: dict[tuple, RawKernel] = {}
        self._modules: dict[tuple, RawModule] = {}
        self._recording: list[Launch] | None = None

    put = staticmethod(to_card)

    def blocks(self, count: int, layers: int = 1, each: int = ROW_THREADS) -> int:
        """The grid width for a loop over `count` items: enough to fill the device, no more."""
        filling = math.ceil(self.shapes.n_sms * self.shapes.row_blocks_per_sm / layers)
        return max(1, min(math.ceil(count / each), filling))

    def launch(
        self, name: str, grid: int | tuple[int, ...], threads: int, *args: Argument, shared: int = 0
    ) -> None:
        """Run the kernel `file.function`. None, or an empty array, is passed as a null pointer."""
        file, function = name.split(".")
        parameters = kernels.signatures(file)[function]
        if len(args) != len(parameters):
            raise TypeError(f"{name} takes {len(parameters)} arguments, not {len(args)}")
        variant: Variant = {}
        values = tuple(
            self._checked(name, parameter, value, variant)
            for parameter, value in zip(parameters, args, strict=True)
        )
        kernel = self._kernel(file, function, variant)
        if shared > _DEFAULT_SHARED_BYTES:
            kernel.max_dynamic_shared_size_bytes = shared
        grid = grid if isinstance(grid, tuple) else (grid,)
        launch = Launch(kernel, grid, threads, values, shared, args)
        if self._recording is None:
            self.issue(launch)
        else:
            self._recording.append(launch)

    def over(self, name: str, count: int, *args: Argument, layers: tuple[int, ...] = ()) -> None:
        """Launch a kernel whose threads share `count` items in each layer of the grid."""
        self.launch(name, (self.blocks(count, math.prod(layers)), *layers), ROW_THREADS, *args)

    def issue(self, launch: Launch) -> None:
        launch.kernel(launch.grid, (launch.threads,), launch.values, shared_mem=launch.shared_bytes)

    def repeatable(self, work: Callable[[], None]) -> Callable[[], None]:
        """Check the launches of `work` once, and return a function that only issues them."""
        launches: list[Launch] = []
        self._recording = launches
        try:
            work()
        finally:
            self._recording = None

        def replay() -> None:
            for launch in launches:
                self.issue(launch)

        if not self.graphs:
            return replay
        with self.cupy.cuda.Stream(non_blocking=True) as stream:
            stream.begin_capture()
            try:
                replay()
            finally:
                graph = stream.end_capture()
        return _Graph(graph.launch, launches)

    def _checked(
        self, name: str, parameter: Parameter, value: Argument, variant: Variant
    ) -> object:
        kind = parameter.type
        what = f"{name}: {parameter.name}"
        if parameter.pointer:
            return self._checked_array(what, parameter, value, variant)
        if kind in STRUCTS:
            return self._packed(what, kind, value, variant)
        if kind.startswith("f"):
            return SCALARS[kind](value)
        if not isinstance(value, int | np.integer | np.bool_):
            raise TypeError(f"{what} must be an integer, not {value!r}")
        return SCALARS[kind](int(value))

    def _checked_array(
        self, what: str, parameter: Parameter, array: Argument, variant: Variant
    ) -> object:
        kind = parameter.type
        on_device = isinstance(array, self.cupy.ndarray)
        if array is None or (on_device and not array.size):  # type: ignore[union-attr]
            return np.uint64(0)
        dtype = getattr(array, "dtype", None)
        if kind in kernels.VARIABLE_TYPES:
            narrow, wide = kernels.VARIABLE_TYPES[kind]
            kind = wide if dtype == SCALARS[wide] else narrow
            variant[parameter.type] = kind
        usable = on_device and array.flags.c_contiguous  # type: ignore[union-attr]
        if not usable or dtype != element_type(kind):
            raise TypeError(f"{what} must be a C-ordered device array of {kind}")
        return array

    def _packed(self, what: str, kind: str, struct: Argument, variant: Variant) -> np.ndarray:
        """CuPy passes a host array of one element by value."""
        python_type, fields, layout = STRUCTS[kind]
        if not isinstance(struct, tuple) or type(struct) is not python_type:
            raise TypeError(f"{what} must be a {kind}")
        members = []
        for field, given in zip(fields, struct, strict=True):
            member = self._checked(what, field, given, variant)
            members.append(member.data.ptr if isinstance(member, self.cupy.ndarray) else member)
        return np.array([tuple(members)], layout)

    def _kernel(self, file: str, function: str, variant: Variant) -> "RawKernel":
        key = file, variant.get("leaf_t", "u8"), variant.get("number_t", "f32")
        if key not in self._modules:
            code = kernels.source(*key)
            self._modules[key] = self.cupy.RawModule(code=code, options=kernels.OPTIONS)
        if (key, function) not in self._kernels:
            self._kernels[key, function] = self._modules[key].get_function(function)
        return self._kernels[key, function]


@dataclass(frozen=True)
class _Graph:
    launch: Callable[[], None]
    launches: list[Launch]  # a graph keeps no reference to its arrays

    def __call__(self) -> None:
        self.launch()
