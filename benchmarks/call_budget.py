"""What the real CuPy asks of the driver in a default fit, counted on the mock card.

A part of `gpu_budget`. The table is like adult, and its evaluation set has an unseen level.
"""

from collections import Counter
from collections.abc import Callable
from contextlib import ExitStack
from unittest import mock

import numpy as np

from benchmarks.host_time import like_adult
from benchmarks.replay import Record
from gpuboost import GPUBoostClassifier
from gpuboost.devices import probe
from gpuboost.engine import run
from gpuboost.engine.replay import Replay
from gpuboost.engine.unseen import UnseenRows
from gpuboost.features.pool import Pool
from gpuboost.runtime.launcher import Launcher
from gpuboost.training import fit
from tests import mock_card
from tests.mock_card.driver import Driver

N_ROWS = 39_000  # as adult has
# Whatever puts work on the card: CuPy's own kernels too, and Thrust's and CUB's as one each.
_LAUNCHES = ("cuLaunchKernel", "cudaMemsetAsync", "cudaMemset", "sort", "argsort", "scan")
_WAITS = ("cudaStreamSynchronize", "cudaDeviceSynchronize", "cudaEventSynchronize")
_PARTS = {
    "refresh": (Pool, "refresh"),
    "following": (UnseenRows, "follow_pool"),
    "tree": (Replay, "_grow_one"),
    "finish": (fit, "finish"),
}


def _calls_by_part(driver: Driver, n_rows: int) -> dict[str, list[Counter]]:
    """Return the driver's calls in each refresh, tree and so on."""
    X, y = like_adult(n_rows + n_rows // 4)
    X_new = X[n_rows:].astype({"c0": int})
    X_new.iloc[::20, X.columns.get_loc("c0")] = 99
    eval_set = X_new.astype({"c0": "category"}), y[n_rows:]
    found: dict[str, list[Counter]] = {part: [] for part in _PARTS}

    def counted(part: str, function: Callable) -> Callable:
        def call(*arguments: object) -> object:
            before = driver.calls.copy()
            result = function(*arguments)
            found[part].append(driver.calls - before)
            return result

        return call

    def uploading(function: Callable) -> Callable:
        def call(*arguments: object) -> object:
            values = arguments[-1]
            driver.calls["uploads"] += isinstance(values, np.ndarray) and values.size > 0
            return function(*arguments)

        return call

    def train() -> None:
        model = GPUBoostClassifier(device="cuda", verbose=False)
        model.fit(X[:n_rows], y[:n_rows], eval_set=eval_set)

    probe.memory.verdicts[0] = probe.Verdict(graphs=True)
    record = Record(driver)
    with mock.patch.object(run, "_BATCH_SECONDS", 1e6), ExitStack() as patches:
        with record.recording():
            train()
        for part, (owner, name) in _PARTS.items():
            patches.enter_context(
                mock.patch.object(owner, name, counted(part, getattr(owner, name)))
            )
        put, overwrite = staticmethod(uploading(Launcher.put)), uploading(Launcher.overwrite)
        patches.enter_context(mock.patch.multiple(Launcher, put=put, overwrite=overwrite))
        with record.replaying():
            train()
    return found


def _waits(calls: Counter) -> int:
    return sum(calls[name] for name in _WAITS)


def _launches(calls: Counter) -> int:
    """A copy within the card counts too: any that is no upload, and no download with its wait."""
    copies = calls["cudaMemcpyAsync"] + calls["cudaMemcpy"] - calls["uploads"] - _waits(calls)
    return sum(calls[name] for name in _LAUNCHES) + max(0, copies)


def budget(n_rows: int = N_ROWS) -> dict[str, float]:
    calls = mock_card.run(_calls_by_part, n_rows)
    return {
        "launches_a_refresh": max(map(_launches, calls["refresh"])),
        "waits_to_finish": max(map(_waits, calls["finish"])),
        # In a fit that followed no unseen level, the first list would be empty, which raises.
        "waits_a_tree_with_unseen_levels": max(map(_waits, calls["following"]))
        + max(map(_waits, calls["tree"])),
    }
