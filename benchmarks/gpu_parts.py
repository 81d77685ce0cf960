"""The parts of `gpu_check` that run inside a process of their own: `PART ROWS OUTPUT`."""

import json
import sys
import threading
from collections import Counter
from contextlib import AbstractContextManager
from dataclasses import asdict, replace
from functools import partial
from itertools import product
from pathlib import Path
from typing import Any
from unittest.mock import patch

import numpy as np

from benchmarks import libraries
from benchmarks.datasets import Dataset
from benchmarks.shapes import SHAPES, generate
from benchmarks.speed import COMMON, CONTENDERS
from benchmarks.timing import seconds
from gpuboost import GPUBoostClassifier, GPUBoostRegressor
from gpuboost.cluster.nccl import NcclWorkers, has_nccl, through_nccl
from gpuboost.cluster.workers import ALONE, Workers
from gpuboost.dataset import whole
from gpuboost.devices import probe
from gpuboost.devices.choice import choose_backend
from gpuboost.estimators.arguments import open_table
from gpuboost.model.record import without_record
from gpuboost.model.storage import to_bytes
from gpuboost.runtime import launcher
from gpuboost.runtime.cards import on_card
from gpuboost.training.fit import Result, fit
from tests.thread_workers import in_threads

_REAL_ROWS = 10_000  # with fewer, this is a rehearsal and one or two trees will do
_LEAF_WISE: dict[str, Any] = {"grow_policy": "lossguide", "max_leaves": 255, "max_depth": "auto"}


def _trees(data: Dataset) -> int:
    return 50 if len(data.y) >= _REAL_ROWS else 2


def _fit(data: Dataset, name: str = "gpuboost", **more: Any) -> Any:
    settings = COMMON | CONTENDERS[name] | {"device": "cuda", "n_estimators": _trees(data)}
    return GPUBoostClassifier(**settings | more).fit(data.X, data.y)


def small_fits(rows: int) -> dict[str, Any]:
    """For the sanitizer to watch."""
    import cupy

    # In a pool's large blocks, memcheck would not see a kernel overrun its array.
    with cupy.cuda.using_allocator(None), _trusted(graphs=False):
        return _small_fits(generate(SHAPES["categories"], rows))


def _trusted(graphs: bool) -> AbstractContextManager:
    return patch.dict(probe.memory.verdicts, {0: probe.Verdict(graphs=graphs)})


def _small_fits(data: Dataset) -> dict[str, Any]:
    settings: dict[str, Any] = {"n_estimators": 2, "max_depth": 3, "device": "cuda"}
    ordered = GPUBoostClassifier(**settings, boosting_type="ordered", eval_metric=["auc", "f1"])
    ordered.fit(data.X, data.y, eval_set=(data.X_test, data.y_test))
    median = GPUBoostRegressor(**settings, loss="absolute_error", grow_policy="depthwise")
    median.set_params(monotone_constraints={"x0": 1}).fit(data.X, data.X["x1"] + data.y)
    for fitted in (ordered, median):
        fitted.model_.shap_values(data.X_test[:50], device="cuda")
    return {"devices": [ordered.device_, median.device_]}


def parity(rows: int) -> dict[str, Any]:
    """Whole fits with the usual derived features, on the GPU and on the CPU."""
    found = {}
    for name, mode in product(("tall", "categories", "classes"), ("plain", "ordered")):
        data = generate(SHAPES[name], rows)
        models = set()
        for device in ("cuda", "cpu"):
            model = GPUBoostClassifier(n_estimators=_trees(data), boosting_type=mode, device=device)
            model.set_params(max_depth=6 if rows >= _REAL_ROWS else 2, grow_policy="symmetric")
            models.add(to_bytes(model.fit(data.X, data.y).model_.ensemble))
        found[f"{name}, {mode}"] = len(models) == 1
    return {"passed": all(found.values()), "equal": found}


def long_parity(rows: int) -> dict[str, Any]:
    """With enough rows for every loop of every kernel to go round on a whole card."""
    data = generate(SHAPES["tall"], rows)
    found = {}
    for name in ("gpuboost", "gpuboost ordered"):
        fits = (_fit(data, name, n_estimators=2, device=device) for device in ("cuda", "cpu"))
        found[name] = len({to_bytes(one.model_.ensemble) for one in fits}) == 1
    return {"passed": all(found.values()), "equal": found}


def known_answers(_rows: int) -> dict[str, Any]:
    """The check before a first fit: as it compiles the kernels, and once they are cached."""
    times = []
    for _ in range(2):
        probe.memory.forget()
        times.append(seconds(lambda: probe.verdict_on(0)))
    verdict = probe.verdict_on(0)
    passed = verdict == probe.Verdict(graphs=True)
    return verdict._asdict() | {"passed": passed, "first_s": times[0], "cached_s": times[1]}


def default_fits(rows: int) -> dict[str, Any]:
    data = generate(SHAPES["tall"], rows)
    found = {}
    for library in libraries.installed(("gpuboost", "catboost")):
        estimator = libraries.build(library, data, threads=-1, device="cuda")
        fit_s = seconds(partial(estimator.fit, data.X, data.y))
        found[library] = {"fit_s": fit_s, "loss": data.loss(libraries.predicted(estimator, data))}
    return found


def _ms_a_tree(data: Dataset, name: str = "gpuboost", **more: Any) -> float:
    """Between two points at which the host has just collected trees."""
    times: list[float] = []
    callbacks = [lambda progress: times.append(progress.elapsed)]
    _fit(data, name, n_estimators=2 * _trees(data), callbacks=callbacks, **more)
    return 1e3 * (times[-1] - times[_trees(data) - 1]) / _trees(data)


def trees(rows: int) -> dict[str, Any]:
    data = generate(SHAPES["tall"], rows)
    _fit(data)
    found = {"one_tree_fit_s": seconds(lambda: _fit(data, n_estimators=1))}
    for name in ("gpuboost", "gpuboost depthwise", "gpuboost ordered"):
        found[f"{name}, ms a tree"] = _ms_a_tree(data, name)
    found["gpuboost with 255 leaves, ms a tree"] = _ms_a_tree(data, **_LEAF_WISE)
    with _trusted(graphs=False):
        found["gpuboost without a CUDA graph, ms a tree"] = _ms_a_tree(data)
    return found


def kernels(rows: int) -> dict[str, Any]:
    """Milliseconds in each kernel over a whole fit, by CUDA events."""
    import cupy

    data = generate(SHAPES["tall"], rows)
    issue = launcher.Launcher.issue
    marks = []

    def marked(gpu: launcher.Launcher, launch: launcher.Launch) -> None:
        before, after = cupy.cuda.Event(), cupy.cuda.Event()
        before.record()
        issue(gpu, launch)
        after.record()
        marks.append((launch.kernel.name, before, after))

    found: dict[str, Any] = {"trees": _trees(data)}
    for name in ("gpuboost", "gpuboost ordered"):
        _fit(data, name, n_estimators=1)
        marks.clear()
        with patch.object(launcher.Launcher, "issue", marked), _trusted(graphs=False):
            _fit(data, name)
        cupy.cuda.get_current_stream().synchronize()
        totals: Any = Counter()
        for kernel, before, after in marks:
            totals[kernel] += cupy.cuda.get_elapsed_time(before, after)
        found[name] = dict(totals.most_common())
    return found


def shap(rows: int) -> dict[str, Any]:
    """Rows a second, with the copies to and from the card, beside all the CPU's threads.

    The CPU explains a part of the rows, whose values the card must give bit for bit.
    """
    data = generate(SHAPES["tall"], rows)
    X, n_on_cpu = np.asarray(data.X), max(1, rows // 10)
    found: dict[str, Any] = {"rows": rows, "trees": 4 * _trees(data), "passed": True}
    for policy in ("symmetric", "depthwise"):
        with _trusted(graphs=False):
            fitted = _fit(data, n_estimators=found["trees"], grow_policy=policy)
        by_card, by_cpu = (
            partial(fitted.model_.shap_values, device=one) for one in ("cuda", "cpu")
        )
        found["passed"] &= np.array_equal(by_card(X[:n_on_cpu]), by_cpu(X[:n_on_cpu]))
        found[f"{policy}, rows a second"] = {
            "cuda": rows / seconds(partial(by_card, X)),
            "cpu": n_on_cpu / seconds(partial(by_cpu, X[:n_on_cpu])),
        }
    return found


def sweep(rows: int) -> dict[str, Any]:
    """The device's own launch shapes first, then others."""
    data = generate(SHAPES["tall"], rows)
    usual = launcher.usual_shapes(0)
    tried = [usual, *(replace(usual, row_blocks_per_sm=n) for n in (2, 16, 32))]
    for threads, blocks in ((1024, 2), (512, 2), (512, 3), (256, 3)):
        tried.append(replace(usual, histogram_threads=threads, histogram_blocks_per_sm=blocks))
    found = []
    for shapes in tried:
        with patch.object(launcher, "usual_shapes", return_value=shapes):
            found.append(asdict(shapes) | {"ms_a_tree": _ms_a_tree(data)})
    return {"shapes": found}


class _AlsoThroughNccl:
    """Workers on one card, where NCCL takes only one rank. Each sum passes through such a rank."""

    def __init__(self, hosts: Workers, one_rank: NcclWorkers) -> None:
        self.rank, self.count = hosts.rank, hosts.count
        self.gather, self.exchange = hosts.gather, hosts.exchange
        self._hosts, self._one_rank = hosts, one_rank

    def sum(self, array: Any) -> None:
        self._one_rank.sum(array)
        self._hosts.sum(array)

    def max(self, array: Any) -> None:
        self._one_rank.max(array)
        self._hosts.max(array)


@patch.object(whole, "MOST_ROWS", 0)  # or one worker would fit so small a table alone
def workers(rows: int) -> dict[str, Any]:
    """Two shards, whose sums go through the host and then through NCCL, must give the CPU's model.

    NCCL adds between cards only where there are two.
    """
    import cupy

    data = generate(SHAPES["categories"], rows)
    model = GPUBoostClassifier(
        n_estimators=_trees(data), max_depth=3, grow_policy="symmetric", device="cpu"
    )
    alone = model.fit(data.X, data.y).model_.ensemble
    expected = to_bytes(replace(alone, info=without_record(alone.info)))  # an estimator adds that
    n_ranks = min(2, cupy.cuda.runtime.getDeviceCount())
    ended = threading.Event()

    def same_model(hosts: Workers, summing: Workers | None = None) -> bool:
        own = slice(*(rows * edge // hosts.count for edge in (hosts.rank, hosts.rank + 1)))
        task = model._task([open_table(data.X[own], data.y[own])], hosts, None)
        backend = choose_backend(f"cuda:{hosts.rank % n_ranks}", None)
        found: list[Result] = []
        fit(model._parameters(), task, backend, found.append, summing or hosts)
        return to_bytes(found[0].model.ensemble) == expected

    def same_model_through_nccl(hosts: Workers) -> bool:
        ranks = hosts if n_ranks == 2 else ALONE
        with on_card(hosts.rank % n_ranks), through_nccl(ranks, ended) as nccl:
            try:
                return same_model(hosts, nccl if n_ranks == 2 else _AlsoThroughNccl(hosts, nccl))
            except BaseException:
                ended.set()
                raise

    equal = {"through the host": all(in_threads(2, same_model))}
    if not has_nccl():
        raise SystemExit("NCCL is not installed: add nvidia-nccl-cu13 or -cu12.")
    equal["through NCCL"] = all(in_threads(2, same_model_through_nccl))
    ended.set()
    return {"passed": all(equal.values()), "equal": equal, "rows": rows, "nccl_ranks": n_ranks}


def main(part: str, rows: str, output: str) -> None:
    checks = known_answers, small_fits, parity, long_parity, workers
    parts = {one.__name__: one for one in (*checks, trees, default_fits, kernels, sweep, shap)}
    Path(output).write_text(json.dumps(parts[part](int(rows))))


if __name__ == "__main__":
    main(*sys.argv[1:])
