"""Compiles and launches the CUDA kernels, one by one or as CUDA graphs."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from itertools import groupby
from typing import TYPE_CHECKING, NamedTuple, cast

import numpy as np

from gpuboost.runtime import kernels
from gpuboost.runtime.cards import to_card
from gpuboost.runtime.declarations import Array
from gpuboost.runtime.marshal import Argument, Marshal, Variant

if TYPE_CHECKING:
    from cupy import RawKernel, RawModule

Step = Callable[[], None]
ROW_THREADS = 256
_DEFAULT_SHARED_BYTES = 48 << 10


class Launch(NamedTuple):
    """One checked kernel launch, ready to be issued any number of times."""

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
    """Return the default launch sizes for GPU `index`."""
    import cupy

    runtime = cupy.cuda.runtime
    # `Device.attributes` asks for numbers that a driver may refuse, which a sanitizer reports.
    n_sms = runtime.deviceGetAttribute(runtime.cudaDevAttrMultiProcessorCount, index)
    threads = runtime.deviceGetAttribute(runtime.cudaDevAttrMaxThreadsPerMultiProcessor, index)
    return Shapes(n_sms, threads // ROW_THREADS)


class Launcher:
    """Launches kernels on one GPU, which must be current when its methods are called."""

    batch_rows = 1 << 21  # enough to hide the cost of a launch

    def __init__(self, index: int, shapes: Shapes | None = None, graphs: bool = False) -> None:
        import cupy

        self.cupy, self.index, self.graphs = cupy, index, graphs
        self.shapes = shapes or usual_shapes(index)
        self._marshal = Marshal(cupy.ndarray)
        self._kernels: dict[tuple, RawKernel] = {}
        self._modules: dict[tuple, RawModule] = {}
        self._recording: list[Launch | Step] | None = None

    put = staticmethod(to_card)

    def empty(self, shape: tuple[int, ...], dtype: type) -> Array:
        """Return an uninitialised array on the GPU."""
        return self.cupy.empty(shape, dtype)

    def overwrite(self, array: Array, values: np.ndarray) -> None:
        """Copy host values into an array on the GPU, whose address stays the same."""
        if values.size:
            array.set(values)  # type: ignore[attr-defined]

    def blocks(self, count: int, layers: int = 1, each: int = ROW_THREADS) -> int:
        """Return the number of blocks for a loop over `count` items, at most a GPU's worth."""
        filling = math.ceil(self.shapes.n_sms * self.shapes.row_blocks_per_sm / layers)
        return max(1, min(math.ceil(count / each), filling))

    def launch(
        self, name: str, grid: int | tuple[int, ...], threads: int, *args: Argument, shared: int = 0
    ) -> None:
        """Run the kernel `file.function`. None, or an empty array, is passed as a null pointer."""
        values, variant = self._marshal.values(name, args)
        kernel = self._kernel(name, variant)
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
        """Start a launch on the current stream."""
        launch.kernel(launch.grid, (launch.threads,), launch.values, shared_mem=launch.shared_bytes)

    def between_stages(self, step: Step) -> None:
        """Call a host function now, or while recording, at this point of each replay."""
        if self._recording is None:
            step()
        else:
            self._recording.append(step)

    def repeatable(self, work: Callable[[], None]) -> Callable[[], None]:
        """Check the launches of `work` once, and return a function that only issues them.

        With `graphs`, the launches between one of the host's steps and the next are one graph.
        """
        recording: list[Launch | Step] = []
        self._recording = recording
        try:
            work()
        finally:
            self._recording = None
        steps: list[Step] = []
        for are_launches, group in groupby(recording, lambda step: isinstance(step, Launch)):
            if are_launches:
                steps.append(self._together(cast(list[Launch], list(group))))
            else:
                steps += cast(list[Step], list(group))

        def replay() -> None:
            for step in steps:
                step()

        return steps[0] if len(steps) == 1 else replay

    def _together(self, launches: list[Launch]) -> Callable[[], None]:
        def issue_all() -> None:
            for launch in launches:
                self.issue(launch)

        if not self.graphs:
            return issue_all
        with self.cupy.cuda.Stream(non_blocking=True) as stream:
            stream.begin_capture()
            try:
                issue_all()
            finally:
                graph = stream.end_capture()
        return _CapturedGraph(graph.launch, launches)

    def _kernel(self, name: str, variant: Variant) -> "RawKernel":
        types = variant.get("leaf_t", "u8"), variant.get("number_t", "f32")
        if (name, types) not in self._kernels:
            file, function = name.split(".")
            if (file, types) not in self._modules:
                code = kernels.source(file, *types)
                self._modules[file, types] = self.cupy.RawModule(code=code, options=kernels.OPTIONS)
            self._kernels[name, types] = self._modules[file, types].get_function(function)
        return self._kernels[name, types]


@dataclass(frozen=True)
class _CapturedGraph:
    launch: Callable[[], None]
    launches: list[Launch]  # a graph keeps no reference to its arrays

    def __call__(self) -> None:
        self.launch()
