"""The real CuPy on a card that is not there.

CuPy calls CUDA through tables of C functions that `cuda.bindings` exports. `install` points those
at `driver.py`, whose memory is the host's. Kernels, CuPy's own among them, are compiled by NVRTC,
and their optimised PTX runs in the interpreter of `instructions.cpp` and `scheduler.cpp`.

That leaves out ptxas, the driver, true concurrency, and the machine code of Thrust, CUB and NCCL.
"""

import functools
import importlib
import inspect
import multiprocessing
import os
import sys
from concurrent.futures import ProcessPoolExecutor

from gpuboost.cluster import nccl
from gpuboost.devices import probe
from tests.emulator.build import CACHE
from tests.emulator.nccl import Library


def install(proven=False, **settings):
    """Give this process mock cards for good, and return their `Driver`, which takes `settings`.

    Cards that are `proven` count as having passed the known-answer check, to save time.
    """
    if "cupy" in sys.modules:
        raise RuntimeError("The mock card must be installed before CuPy is imported.")
    from tests.mock_card import bindings, libraries
    from tests.mock_card.driver import Driver

    os.environ.pop("CUDA_VISIBLE_DEVICES", None)
    os.environ["CUPY_COMPILE_WITH_PTX"] = "1"
    os.environ.setdefault("CUPY_CACHE_DIR", str(CACHE.with_name("ptx")))
    driver = Driver(**settings)
    bindings.redirect(driver)
    libraries.replace_nvml(driver)
    libraries.replace_thrust_and_cub(driver)
    bindings.check_redirection(driver)
    nccl.library = functools.cache(Library)
    if proven:
        probe.memory.verdicts = dict.fromkeys(range(driver.n_cards), probe.Verdict(graphs=True))
    return driver


def run(function, *arguments, **settings):
    """Return `function(driver, *arguments)` from a new process that has mock cards."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
        return process.submit(_install_and_call, function, arguments, settings).result()


def _install_and_call(function, arguments, settings):
    return function(install(**settings), *arguments)


def on_mock_card(**settings):
    """Make a test run in a new process that has mock cards. Its first argument is their driver."""

    def decorate(test):
        @functools.wraps(test)
        def in_new_process(**arguments):
            run(_call_test, test.__module__, test.__name__, arguments, **settings)

        _driver, *parameters = inspect.signature(test).parameters.values()
        in_new_process.__signature__ = inspect.Signature(parameters)
        return in_new_process

    return decorate


def _call_test(driver, module, name, arguments):
    getattr(importlib.import_module(module), name).__wrapped__(driver, **arguments)
