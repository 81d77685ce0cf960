"""On Dask clusters of this machine: the same model, memory, and a tree beside the peers'."""

import logging
import os
from argparse import ArgumentParser
from functools import partial
from importlib import import_module
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
from distributed import Client

from benchmarks import datasets, libraries, report
from benchmarks.memory import resident_bytes
from benchmarks.scale import PLAIN, from_parquet, write_parquet
from benchmarks.shapes import numbers
from benchmarks.timing import in_fresh_process, seconds
from gpuboost import GPUBoostClassifier, GPUBoostRanker
from gpuboost.cli.cluster import NO_TRIMMING
from gpuboost.cluster.dask_workers import DaskWorkers
from gpuboost.dataset import whole
from gpuboost.model.storage import to_bytes

PARTS = ("models", "small", "memory", "speed")
_FILE_ROWS = 250_000
_TREES = 41
_CUTS = {1: [0.5], 2: [0.1, 0.1, 0.8], 4: [0.25, 0.5, 0.75]}  # of the partitions, by workers
Table = tuple[list[str], list[list]]


def _client(n_workers: int) -> Client:
    return Client(
        n_workers=n_workers,
        threads_per_worker=1,
        dashboard_address="127.0.0.1:0",
        memory_limit=0,
        silence_logs=logging.ERROR,
    )


def _share_all_rows() -> None:
    whole.MOST_ROWS = 0


def models(folder: Path, ranking: Path) -> Table:
    """Workers share the rows of every run, as they would of large tables.

    `ranking` is a Parquet file with the columns `target`, `group` and `is_test`.
    """
    adult, amazon = (datasets.load(name, folder) for name in ("adult", "amazon"))
    ranked = pd.read_parquet(ranking).drop(columns="is_test")
    queries = {"group_id": ranked.pop("group")}
    fits = {
        "adult, defaults": (GPUBoostClassifier(), adult.X, adult.y, {}),
        "amazon, ordered": (
            GPUBoostClassifier(n_estimators=200, boosting_type="ordered"),
            amazon.X,
            amazon.y,
            {},
        ),
        "ranking": (
            GPUBoostRanker(n_estimators=100),
            ranked.drop(columns="target"),
            ranked["target"],
            queries,
        ),
    }
    alone = {
        name: to_bytes(one.fit(X, y, **more).model_.ensemble)
        for name, (one, X, y, more) in fits.items()
    }
    rows = []
    for n_workers, cuts in _CUTS.items():
        with _client(n_workers) as client:
            client.run(_share_all_rows)
            for name, (one, X, y, more) in fits.items():
                pieces = np.split(np.arange(len(X)), [int(cut * len(X)) for cut in cuts])
                taken = seconds(partial(one.fit, dd.from_map(X.take, pieces), y, **more))
                rows.append([name, n_workers, to_bytes(one.model_.ensemble) == alone[name], taken])
    return ["fit", "workers", "the same bytes", "seconds"], rows


def small(folder: Path) -> Table:
    """A default fit of adult on two workers of one thread each, and in one process of two.

    Times are medians of five. The workers start as Dask starts them, and then without its setting
    that makes the C library give freed memory back at once.
    """
    adult, rows = datasets.load("adult", folder), []
    frame = dd.from_map(adult.X.take, np.array_split(np.arange(len(adult.X)), 2))
    alone, spread = GPUBoostClassifier(n_jobs=2), GPUBoostClassifier()
    for name, config in (("as Dask starts them", {}), ("no trimming", NO_TRIMMING)):
        os.environ.pop("MALLOC_TRIM_THRESHOLD_", None)  # which an earlier cluster has left here
        with dask.config.set(config), _client(2):
            own_time = seconds(partial(alone.fit, adult.X, adult.y), 5)
            their_time = seconds(partial(spread.fit, frame, adult.y), 5)
        is_same = to_bytes(spread.model_.ensemble) == to_bytes(alone.model_.ensemble)
        rows.append([name, own_time, their_time, their_time / own_time, is_same])
    return ["workers", "one process s", "two workers s", "ratio", "the same bytes"], rows


def _peak_since_reset() -> int:
    peak = resident_bytes("VmHWM")
    Path("/proc/self/clear_refs").write_text("5")
    return peak


def _growth_on_cluster(folder: Path) -> tuple[float, float]:
    """Of the worker that grows most, and of the client with its scheduler, in GB."""
    model = GPUBoostClassifier(n_estimators=10, **PLAIN)
    with _client(4) as client:
        frame = dd.read_parquet(folder)
        model.fit(dd.from_pandas(frame.head(4_000), 4), "y")
        client.run(_peak_since_reset)
        _peak_since_reset()
        idle, own_idle = client.run(resident_bytes), resident_bytes()
        model.fit(frame, "y")
        peaks = client.run(_peak_since_reset)
    return max(peaks[one] - idle[one] for one in idle) / 1e9, (_peak_since_reset() - own_idle) / 1e9


def memory(n_rows: int) -> Table:
    rows = []
    for size in (n_rows // 4, n_rows):
        with TemporaryDirectory() as name:
            write_parquet(Path(name), _FILE_ROWS, size // _FILE_ROWS)
            alone = in_fresh_process(from_parquet, Path(name))["growth_gb"]
            worker, client = in_fresh_process(_growth_on_cluster, Path(name))
        rows.append([size, alone, worker, worker / alone, client])
    return ["rows", "one process GB", "largest worker GB", "its share", "client GB"], rows


def _on_dask(library: str, n_trees: int) -> Any:
    shared = {"n_estimators": n_trees, "learning_rate": 0.1, "max_depth": 6}
    if library == "gpuboost":
        return GPUBoostClassifier(**PLAIN | shared, colsample_bylevel=1.0)
    module = import_module(f"{library}.dask")
    if library == "xgboost":
        return module.DaskXGBClassifier(**shared, max_bin=255)
    return module.DaskLGBMClassifier(**shared, num_leaves=64, verbose=-1)


def _count_sends(dask_worker: Any) -> None:
    send = DaskWorkers._send_letter
    dask_worker.sent = np.zeros(2)  # messages and bytes

    def counted(link: DaskWorkers, rank: int, letter: bytes) -> None:
        send(link, rank, letter)
        dask_worker.sent += 1, len(letter)

    DaskWorkers._send_letter = counted


def _in_halves(client: Client, array: np.ndarray) -> da.Array:
    """One on each of two workers."""
    halves = []
    for half, worker in zip(np.array_split(array, 2), sorted(client.nthreads()), strict=True):
        future = client.scatter(half, workers=[worker])
        halves.append(da.from_delayed(future, half.shape, half.dtype))
    return da.concatenate(halves)


def speed(n_rows: int, contenders: list[str]) -> Table:
    X, (signal,) = numbers(n_rows, 28, 0)
    rows = []
    with _client(2) as client:
        client.run(_count_sends)
        X, y = _in_halves(client, X), _in_halves(client, signal > 0)
        for library in contenders:
            _on_dask(library, 1).fit(X, y)
            times, sent = [], []
            for n_trees in (1, _TREES):
                client.run(lambda dask_worker: dask_worker.sent.fill(0))
                times.append(seconds(partial(_on_dask(library, n_trees).fit, X, y), 3))
                sent.append(max(client.run(lambda dask_worker: dask_worker.sent.tolist()).values()))
            a_tree = [None, None]
            if library == "gpuboost":
                a_tree = (np.diff(sent, axis=0)[0] / 3 / (_TREES - 1)).tolist()
            rows.append([library, 1e3 * (times[1] - times[0]) / (_TREES - 1), times[1], *a_tree])
    return ["library", "ms a tree", "fit s", "messages a tree", "bytes a tree"], rows


def main(arguments: list[str] | None = None) -> None:
    parser = ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, help="a folder of sets, with adult and amazon")
    parser.add_argument("--ranking", type=Path, help="Parquet with `target`, `group` and `is_test`")
    parser.add_argument("--parts", nargs="+", choices=PARTS, default=PARTS)
    parser.add_argument("--fraction", type=float, default=1.0, help="of the usual rows")
    parser.add_argument("--output", type=Path, default=report.RESULTS / "cluster.json")
    options = parser.parse_args(arguments)
    million = int(1_000_000 * options.fraction)
    contenders = libraries.installed(("gpuboost", "xgboost", "lightgbm"))
    parts = {
        "models": partial(models, options.data, options.ranking),
        "small": partial(small, options.data),
        "memory": partial(memory, 20 * million),
        "speed": partial(speed, 2 * million, contenders),
    }
    report.save_tables(options.output, {name: parts[name]() for name in options.parts})


if __name__ == "__main__":
    main()
