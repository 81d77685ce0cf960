"""Starts or joins the Dask cluster on which `gpuboost fit` trains."""

import logging
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from importlib.util import find_spec
from typing import Annotated, Any

from typer import Option

from gpuboost.runtime.threads import Threads
from gpuboost.tables.opening import OnCluster

_Workers = Annotated[
    int | None, Option(min=1, help="Train in this many processes, each on its own GPU if any.")
]
_Scheduler = Annotated[str | None, Option(help="Train on the Dask cluster at this address.")]

# Dask has its workers give freed memory back at once, which slows every temporary array of a fit.
NO_TRIMMING = {"distributed.nanny.pre-spawn-environ.MALLOC_TRIM_THRESHOLD_": None}


@dataclass(frozen=True)
class Cluster:
    """The options that ask for training on several workers."""

    workers: _Workers = None
    scheduler: _Scheduler = None

    @property
    def is_wanted(self) -> bool:
        return bool(self.workers or self.scheduler)

    def check(self) -> None:
        """Refuse options that conflict, or that need a package that is not installed."""
        if self.workers and self.scheduler:
            raise ValueError("Give either --workers or --scheduler, not both.")
        if self.is_wanted and not find_spec("distributed"):
            raise ImportError("--workers and --scheduler need gpuboost's `dask` extra.")

    @contextmanager
    def joined(self) -> Iterator[None]:
        """Start or join the cluster for the length of a block, if one is wanted."""
        if not self.is_wanted:
            yield
            return
        import dask
        from distributed import Client

        own = {} if self.workers is None else _local(self.workers)
        with dask.config.set(NO_TRIMMING), Client(self.scheduler, **own), warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Sending large graph")
            yield

    def arguments(self, arguments: dict[str, Any]) -> dict[str, Any]:
        """Return the arguments of `fit`, with the tables marked for the cluster if there is one."""
        if not self.is_wanted:
            return arguments
        marked = arguments | {"X": OnCluster(arguments["X"])}
        if "eval_set" in arguments:
            X, y = arguments["eval_set"]
            marked["eval_set"] = OnCluster(X), y
        return marked


def _local(n_workers: int) -> dict[str, Any]:
    """Return the settings of a local cluster that listens only on the loopback address.

    By default, Dask's HTTP servers would listen everywhere.
    """
    return {
        "n_workers": n_workers,
        "threads_per_worker": max(1, Threads().n_threads // n_workers),
        "host": "127.0.0.1",
        "dashboard_address": "127.0.0.1:0",
        "worker_dashboard_address": "127.0.0.1:0",
        "scheduler_kwargs": {"dashboard": False},
        "memory_limit": 0,  # a fit checks its own need
        "silence_logs": logging.CRITICAL,
    }
