"""The one way in which kernels are launched.

CuPy checks neither the number nor the types of a kernel's arguments, and ignores strides.
"""

import os
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from gpuboost.runtime import kernels

Launch = tuple[Any, tuple[int, ...], int, tuple[Any, ...], int]
_DEFAULT_SHARED_BYTES = 48 << 10


@dataclass(frozen=True)
class Shapes:
    """How launches fill the device. They change speed only; `benchmarks.gpu_check` sweeps them."""

    row_blocks_per_sm: int
    histogram_threads: int
    histogram_blocks_per_sm: int


class Launcher:
    def __init__(self, index: int) -> None:
        import cupy

        self.cupy, self.device = cupy, cupy.cuda.Device(index)
        attributes = self.device.attributes
        self.n_sms: int = attributes["MultiProcessorCount"]
        self.shapes = Shapes(attributes["MaxThreadsPerMultiProcessor"] // 256, 1024, 1)
        self._functions: dict[tuple, Any] = {}
        self._modules: dict[tuple, Any] = {}
        self._recording: list[Launch] | None = None

    def put(self, array: Any) -> Any:
        """The array on this device, in C order. One that is already so is not copied."""
        return self.cupy.asarray(array, order="C")

    def blocks(self, count: int, layers: int = 1, each: int = 256) -> int:
        """The grid width for a loop over `count` items: enough to fill the device, no more."""
        filling = -(-self.n_sms * self.shapes.row_blocks_per_sm // layers)
        return max(1, min(-(-count // each), filling))

    def launch(
        self, kernel: str, grid: int | tuple[int, ...], block: int, *args: Any, shared: int = 0
    ) -> None:
        """Run `file.function`. None, or an empty array, is passed as a null pointer."""
        file, name = kernel.split(".")
        parameters = kernels.signatures(file)[name]
        if len(args) != len(parameters):
            raise TypeError(f"{kernel} takes {len(parameters)} arguments, not {len(args)}")
        variant: dict[str, str] = {}
        values = tuple(
            self._checked(kernel, *pair, variant) for pair in zip(parameters, args, strict=True)
        )
        function = self._function(file, name, variant)
        if shared > _DEFAULT_SHARED_BYTES:
            function.max_dynamic_shared_size_bytes = shared
        launch = function, grid if isinstance(grid, tuple) else (grid,), block, values, shared
        if self._recording is None:
            self.issue(launch)
        else:
            self._recording.append(launch)

    def over(self, kernel: str, count: int, *args: Any, layers: tuple[int, ...] = ()) -> None:
        """Launch a kernel whose threads share `count` items in each layer of the grid."""
        self.launch(kernel, (self.blocks(count, int(np.prod(layers))), *layers), 256, *args)

    def issue(self, launch: Launch) -> None:
        function, grid, block, values, shared = launch
        function(grid, (block,), values, shared_mem=shared)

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

        if os.environ.get("GPUBOOST_CUDA_GRAPHS") != "1":
            return replay
        with self.cupy.cuda.Stream(non_blocking=True) as stream:
            stream.begin_capture()
            replay()
            graph = stream.end_capture()
        # A graph keeps no reference to its arrays, so the launches must stay alive with it.
        return lambda _kept=launches: graph.launch()  # type: ignore[misc]

    def _checked(self, kernel: str, parameter: kernels.Parameter, value: Any, variant: dict) -> Any:
        kind = parameter.type
        if not parameter.pointer:
            if isinstance(value, float) and not kind.startswith("f"):
                raise TypeError(f"{kernel}: {parameter.name} must be an integer, not {value!r}")
            return kernels.TYPES[kind](value if kind.startswith("f") else int(value))
        if value is None or not value.size:
            return np.uint64(0)
        if kind in kernels.VARIABLE_TYPES:
            options = kernels.VARIABLE_TYPES[kind]
            kind = variant[parameter.type] = options[int(value.dtype == kernels.TYPES[options[1]])]
        usable = isinstance(value, self.cupy.ndarray) and value.flags.c_contiguous
        if not usable or value.dtype != kernels.TYPES[kind]:
            raise TypeError(
                f"{kernel}: {parameter.name} must be a C-ordered device array of {kind}"
            )
        return value

    def _function(self, file: str, name: str, variant: dict[str, str]) -> Any:
        key = file, variant.get("leaf_t", "u8"), variant.get("number_t", "f32")
        if key not in self._modules:
            code = kernels.source(*key)
            self._modules[key] = self.cupy.RawModule(code=code, options=kernels.OPTIONS)
        if (key, name) not in self._functions:
            self._functions[key, name] = self._modules[key].get_function(name)
        return self._functions[key, name]
