"""These steps add up arrays among workers, between the stages of a tree."""

from functools import partial

from gpuboost.backends.protocol import Backend
from gpuboost.cluster.workers import Workers
from gpuboost.runtime.declarations import Array


class SumsAmongWorkers:
    """Reduces arrays in place, as steps of repeatable work. With one worker it does nothing."""

    def __init__(self, backend: Backend, workers: Workers) -> None:
        self._backend, self._workers = backend, workers

    def sum(self, array: Array) -> None:
        """Replace `array` by its sum over all workers."""
        if self._workers.count > 1:
            self._backend.between_stages(partial(self._workers.sum, array))

    def max(self, array: Array) -> None:
        """Replace `array` by its maximum over all workers."""
        if self._workers.count > 1:
            self._backend.between_stages(partial(self._workers.max, array))

    def sum_into(self, total: Array, own: Array) -> None:
        """Write the sum of `own` over all workers to `total`. With one worker they must be one
        array.
        """

        def step() -> None:
            total[...] = own
            self._workers.sum(total)

        if self._workers.count > 1:
            self._backend.between_stages(step)

    def sum_first(self, array: Array, count: Array, factor: int) -> None:
        """Sum only the first `count[0] * factor` rows. Reading `count` waits for the device."""

        def step() -> None:
            if n_rows := int(self._backend.get(count)[0]) * factor:
                self._workers.sum(array[:n_rows])

        if self._workers.count > 1:
            self._backend.between_stages(step)
