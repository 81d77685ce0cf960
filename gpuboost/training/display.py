"""What a fit shows on the terminal."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager

from numba.core import event
from tqdm import tqdm


def progress_bar(verbose: bool | None, label: str, total: int | None) -> tqdm:
    """With `verbose` None, the bar shows only on a terminal."""
    hidden = None if verbose is None else not verbose
    return tqdm(desc=label, total=total, unit=" trees", disable=hidden, leave=False)


class _CompileNotice(event.Listener):
    given = False

    def on_start(self, compilation: event.Event) -> None:
        ours = compilation.data["dispatcher"].py_func.__module__.startswith("gpuboost.backends")
        if ours and not _CompileNotice.given:
            _CompileNotice.given = True
            message = "gpuboost: compiling for this CPU, once; later runs load the result."
            tqdm.write(message, sys.stderr)

    def on_end(self, compilation: event.Event) -> None:
        pass


@contextmanager
def explaining_compilation(verbose: bool | None) -> Iterator[None]:
    if verbose is None or verbose:
        with event.install_listener("numba:compile", _CompileNotice()):
            yield
    else:
        yield
