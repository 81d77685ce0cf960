"""This module finds out whether a card can be used, and if not, why not."""

import os
import threading
from typing import NamedTuple

import numpy as np

from gpuboost import __version__
from gpuboost.backends.cuda import CudaBackend
from gpuboost.devices import known_answers
from gpuboost.devices.inventory import inventory
from gpuboost.runtime.cards import on_card
from gpuboost.runtime.launcher import Shapes

LEAST_CAPABILITY = 75
# So few blocks that every loop of a kernel goes round on a tiny table, yet more than one.
TINY_GRID = Shapes(n_sms=2, row_blocks_per_sm=1)
_NO_CARD = (
    "No NVIDIA card or driver was found. Install the driver, start Docker with `--gpus all`, "
    'or use device="cpu".'
)


class Verdict(NamedTuple):
    """Says whether a card passed its check, and what to tell the user if it did not."""

    fault: str | None = None  # the cause and the cure, unless the card gives the known answers
    usable: bool = True  # if the user insists
    graphs: bool = False  # whether it gives the same answers with each tree as a CUDA graph


class _Memory:
    """The verdicts on the cards that this process has checked."""

    def __init__(self) -> None:
        self.forget()

    def forget(self) -> None:
        self.verdicts: dict[int, Verdict] = {}
        self.lock = threading.Lock()


memory = _Memory()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=memory.forget)


def verdict_on(index: int) -> Verdict:
    """Return the verdict on a card, running the known-answer fits only once in a process.

    An obstacle such as a full card may be temporary, so it is looked for again at each call.
    """
    with memory.lock:
        if index not in memory.verdicts:
            try:
                if obstacle := _obstacle(index):
                    return Verdict(obstacle, usable=False)
                memory.verdicts[index] = _check(index)
            except MemoryError:
                advice = "The card has no free memory. Stop what else uses it, or choose another."
                return Verdict(advice, usable=False)
        return memory.verdicts[index]


def _obstacle(index: int) -> str | None:
    """Return what keeps any kernel from running on a card, with its cure, or None."""
    found = inventory()
    extra = "cuda12" if found.cuda == 12 else "cuda13"
    install = f"Install gpuboost with its `{extra}` extra, and no other CuPy beside it."
    if 0 < found.cuda < 12:
        return f"The driver {found.driver} runs CUDA {found.cuda}. Upgrade it to 525 or later."
    try:
        import cupy
    except OSError as error:
        return f"CuPy cannot make its cache ({error}). Set CUPY_CACHE_DIR to a writable folder."
    except Exception as error:
        return f"CuPy cannot be imported ({error}). {install}" if found.cards else _NO_CARD
    try:
        count = cupy.cuda.runtime.getDeviceCount()
    except Exception as error:
        if not found.cards:
            return _NO_CARD
        return _explained("CUDA does not start", error, f"Check CUDA_VISIBLE_DEVICES. {install}")
    if index >= count:
        return f"There is no device cuda:{index}; CUDA sees {count}. Choose a lower number."
    try:
        with on_card(index):  # CuPy would go back to card 0 after asking, and make a context there
            capability = int(cupy.cuda.Device(index).compute_capability)
        if capability < LEAST_CAPABILITY:
            return (
                f"The card is sm_{capability}, and the kernels need sm_{LEAST_CAPABILITY} "
                '(Turing) or later. Use another card, or device="cpu".'
            )
        gpu = CudaBackend(index)
        with gpu.session():
            gpu.hash_rows(np.zeros((1, 1), np.float32))
    except MemoryError:
        raise
    except Exception as error:
        return _explained("A first kernel failed", error, install)
    return None


def _explained(what: str, error: Exception, cure: str) -> str:
    if "cudaErrorInitializationError" in str(error):
        cure = (
            "CUDA cannot be used in a process forked from one that has used it. Start worker "
            'processes with the "spawn" method.'
        )
    elif "cudaErrorDevicesUnavailable" in str(error):
        cure = "Another process has the card to itself. Wait for it, or choose another card."
    return f"{what} ({_first_line(error)}). {cure}"


def _first_line(error: Exception) -> str:
    return str(error).strip().partition("\n")[0]


def _check(index: int) -> Verdict:
    """Run the known-answer fits on a card, first by single launches and then as CUDA graphs."""
    try:
        answers = known_answers.answers(CudaBackend(index, TINY_GRID))
    except MemoryError:
        raise
    except Exception as error:
        what = f"failed ({type(error).__name__}: {_first_line(error)})"
        return Verdict(_report(index, what), usable=False)
    wrong, inexact = known_answers.mismatches(answers)
    if wrong:
        return Verdict(_report(index, f"gave wrong models for {wrong}"), usable=False)
    try:
        graphs = known_answers.answers(CudaBackend(index, TINY_GRID, graphs=True)) == answers
    except Exception:  # single launches have just passed, and will do
        graphs = False
    if inexact:
        what = f"gave models that differ from the CPU's in their last bits for {inexact}"
        return Verdict(_report(index, what), graphs=graphs)
    return Verdict(graphs=graphs)


def _report(index: int, what: str) -> str:
    import cupy

    found = inventory()
    cards = ", ".join(sorted({card.name for card in found.cards}))
    return (
        f"The known-answer check of cuda:{index} {what}. Please report this whole message to "
        f"gpuboost's maintainers: gpuboost {__version__}, CuPy {cupy.__version__}, "
        f"driver {found.driver}, {cards}."
    )
