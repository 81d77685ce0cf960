"""What a fit shows: a bar on a terminal or in a notebook, and elsewhere lines of a log."""

import sys
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, closing, contextmanager, nullcontext
from typing import Protocol

from numba.core import event
from tqdm import tqdm

_REAL_WAIT = 2.0  # seconds


class Bar(Protocol):
    def update(self, n: int, notes: Sequence[str] = ()) -> None:
        """`n` more trees are done. `notes` has the watched metric after each, or is empty."""


class _TerminalBar:
    def __init__(self, label: str, total: int | None) -> None:
        self._bar = tqdm(desc=label, total=total, unit=" trees", leave=total is not None)

    def update(self, n: int, notes: Sequence[str] = ()) -> None:
        if notes:
            self._bar.set_postfix_str(notes[-1], refresh=False)
        self._bar.update(n)

    def close(self) -> None:
        self._bar.close()


class _Log:
    """A line for the first tree, for every `period`, and for the last. 0 is silent."""

    def __init__(self, label: str, total: int | None, period: int, began: float) -> None:
        self.total, self.period, self.began = total, period, began
        self.count, self._unwritten = 0, ""
        self._write(label)

    def update(self, n: int, notes: Sequence[str] = ()) -> None:
        self.count += n
        if not self.period:
            return
        seconds = time.perf_counter() - self.began
        for count, note in enumerate(notes, self.count - n + 1):
            self._unwritten = f"[{count}/{self.total}] {seconds:.1f} s  {note}".rstrip()
            if count == 1 or count % self.period == 0:
                self.close()

    def close(self) -> None:
        self._write(self._unwritten)
        self._unwritten = ""

    def _write(self, line: str) -> None:
        if self.period and line:
            print(line, file=sys.stderr, flush=True)


class Audience:
    """The user of a fit, if in this process."""

    def __init__(self, verbose: int | None) -> None:
        self.verbose, self.began = verbose, time.perf_counter()

    def bar(self, label: str, total: int | None) -> AbstractContextManager[Bar]:
        """Trials have no `total`, and leave no line on a terminal."""
        if self.verbose != 0 and sys.stderr is not None and (sys.stderr.isatty() or _in_notebook()):
            return closing(_TerminalBar(label, total))
        return closing(_Log(label, total, self.verbose or 0, self.began))

    def offer(self, deliver: Callable[[], object]) -> None:
        """Between batches of trees: `deliver` would hand over the model so far."""

    def alone(self) -> AbstractContextManager[None]:
        """Inside this the first worker trains, and the others wait."""
        return nullcontext()


def _in_notebook() -> bool:
    """Say whether standard error goes to a Jupyter kernel's cell, which redraws a line too."""
    streams = sys.modules.get("ipykernel.iostream")
    return streams is not None and isinstance(sys.stderr, streams.OutStream)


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
def explaining_compilation(verbose: int | None) -> Iterator[None]:
    if verbose != 0:
        with event.install_listener("numba:compile", _CompileNotice()):
            yield
    else:
        yield
