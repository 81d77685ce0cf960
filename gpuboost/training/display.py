"""What a fit shows on the terminal."""

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from typing import Protocol

from numba.core import event
from tqdm import tqdm

_REAL_WAIT = 2.0  # seconds


class Bar(Protocol):
    def update(self, n: int) -> object: ...


class Audience:
    """The user of a fit, if in this process."""

    def __init__(self, verbose: bool | None) -> None:
        self.verbose, self.began = verbose, time.perf_counter()

    def bar(self, label: str, total: int | None) -> AbstractContextManager[Bar]:
        """With `verbose` None, it shows only on a terminal."""
        hidden = None if self.verbose is None else not self.verbose
        return tqdm(desc=label, total=total, unit=" trees", disable=hidden, leave=False)

    def offer(self, deliver: Callable[[], None]) -> None:
        """Between batches of trees: `deliver` would hand over the model so far."""


class _CompileNotice(event.Listener):
    """Given at most once in a process, when compiling has gone on for a while."""

    given = False

    def __init__(self) -> None:
        self._began: float | None = None

    def on_start(self, compilation: event.Event) -> None:
        if not compilation.data["dispatcher"].py_func.__module__.startswith("gpuboost"):
            return
        self._began = self._began or time.perf_counter()
        if time.perf_counter() - self._began > _REAL_WAIT and not _CompileNotice.given:
            _CompileNotice.given = True
            tqdm.write("gpuboost: compiling for this CPU. Later runs load the result.", sys.stderr)

    def on_end(self, compilation: event.Event) -> None:
        pass


@contextmanager
def explaining_compilation(verbose: bool | None) -> Iterator[None]:
    if verbose is None or verbose:
        with event.install_listener("numba:compile", _CompileNotice()):
            yield
    else:
        yield
