"""What a fit shows: a bar on a terminal or in a notebook, and elsewhere lines of a log."""

import sys
import time
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, closing, nullcontext
from typing import Protocol

from numba.core import event
from tqdm import tqdm

_REAL_WAIT = 2.0  # seconds


class Bar(Protocol):
    """Shows the progress of one stage of a fit."""

    def update(self, n: int, notes: Sequence[str] = ()) -> None:
        """Count `n` more trees. `notes` has a line of metrics for each of them, or is empty."""


class _TerminalBar:
    def __init__(self, label: str, total: int | None) -> None:
        self._bar = tqdm(desc=label, total=total, unit=" trees", leave=total is not None)

    def update(self, n: int, notes: Sequence[str] = ()) -> None:
        if notes:
            self._bar.set_postfix_str(notes[-1], refresh=False)
        self._bar.update(n)

    def close(self) -> None:
        self._bar.close()


class _LogLines:
    """Prints a line for the first tree, every `period` trees, and the last. Period 0 is silent."""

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
    """Where a fit sends its progress. This class shows it in the fit's own process, and a subclass
    on a cluster sends it to the user's."""

    def __init__(self, verbose: int | None) -> None:
        self.verbose, self.began = verbose, time.perf_counter()

    def bar(self, label: str, total: int | None) -> AbstractContextManager[Bar]:
        """Open the display of one stage. Without a `total`, it leaves no line on a terminal."""
        if self.verbose != 0 and sys.stderr is not None and (sys.stderr.isatty() or _in_notebook()):
            return closing(_TerminalBar(label, total))
        return closing(_LogLines(label, total, self.verbose or 0, self.began))

    def offer(self, deliver: Callable[[], object]) -> None:
        """Take the chance, between batches of trees, to get the model so far by `deliver`.

        Only a cluster needs that, since it can lose a worker.
        """

    def alone(self) -> AbstractContextManager[None]:
        """Return a context in which only the first worker trains, while the others wait."""
        return nullcontext()


def _in_notebook() -> bool:
    """Say whether standard error goes to a Jupyter kernel's cell, which redraws a line too."""
    streams = sys.modules.get("ipykernel.iostream")
    return streams is not None and isinstance(sys.stderr, streams.OutStream)


class _CompileNotice(event.Listener):
    """Tells the user, at most once in a process, that a long wait is spent on compiling."""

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


def explaining_compilation(verbose: int | None) -> AbstractContextManager[object]:
    """Return a context that tells the user if Numba compiles for long, unless `verbose` is 0."""
    listening = event.install_listener("numba:compile", _CompileNotice())
    return listening if verbose != 0 else nullcontext()
