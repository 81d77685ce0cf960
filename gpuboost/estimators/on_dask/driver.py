"""Starting a fit on the current client's workers, and following it to its end."""

import os
import time
import uuid
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import replace

import cloudpickle
from distributed import Client, Future, Lock, get_client

from gpuboost.cluster.dask_workers import open_mailbox
from gpuboost.estimators.arguments import TableArguments
from gpuboost.estimators.on_dask import job
from gpuboost.estimators.on_dask.arguments import divide, stage
from gpuboost.estimators.on_dask.follower import Follower
from gpuboost.estimators.on_dask.job import Job, MakeTask
from gpuboost.training.callbacks import TimeLimit
from gpuboost.training.display import Audience
from gpuboost.training.parameters import Parameters
from gpuboost.training.result import Deliver

_WAIT_SECONDS = 45  # for a first worker
_CLEARING_SECONDS = 10


def fit_on_cluster(
    parameters: Parameters, make_task: MakeTask, tables: list[TableArguments], deliver: Deliver
) -> None:
    """Train on all workers of the current client, and pass the result to `deliver`.

    If the fit fails, `deliver` has had the trees that were last reported.
    """
    audience, client, fit = Audience(parameters.verbose), _current_client(), uuid.uuid4().hex
    limits_of_time = [one for one in parameters.callbacks if type(one) is TimeLimit]
    callbacks = [one for one in parameters.callbacks if type(one) is not TimeLimit]
    path = parameters.checkpoint_path and os.path.abspath(parameters.checkpoint_path)
    theirs = replace(parameters, callbacks=limits_of_time, checkpoint_path=path)
    with ExitStack() as stack:
        stack.callback(_clear_up, client, fit)
        staged = stage(client, fit, tables)
        stack.enter_context(_turn())
        addresses, futures = sorted(client.nthreads()), list[Future]()
        stack.callback(client.cancel, futures)
        by_worker = divide(staged, addresses)
        client.run(open_mailbox, fit, workers=addresses)
        follower = Follower(client, fit, audience, callbacks, deliver)
        stack.callback(follower.close)
        for address, its_tables in zip(addresses, by_worker, strict=True):
            elapsed = time.perf_counter() - audience.began
            one = Job(fit, addresses, theirs, bool(callbacks), make_task, its_tables, elapsed)
            key = f"gpuboost-fit-{uuid.uuid4().hex}"
            futures.append(
                client.submit(job.work, cloudpickle.dumps(one), key=key, workers=[address])
            )
        follower.follow(dict(zip(addresses, futures, strict=True)))


def _current_client() -> Client:
    try:
        client = get_client()
    except ValueError:
        raise ValueError(
            "To train on a Dask collection, first make a dask.distributed.Client. Or give "
            "X.compute() to train in this process."
        ) from None
    if client.asynchronous:
        raise ValueError("gpuboost needs a Dask client that is not asynchronous.")
    client.wait_for_workers(1, timeout=_WAIT_SECONDS)
    return client


@contextmanager
def _turn() -> Iterator[None]:
    """Wait until no other fit runs on the cluster, since each takes every worker's device."""
    lock = Lock("gpuboost-fit")
    while not lock.acquire(timeout=1):
        pass
    try:
        yield
    finally:
        lock.release()


def _clear_up(client: Client, fit: str) -> None:
    with suppress(OSError):
        client.run(job.clear_up, fit, on_error="ignore", callback_timeout=_CLEARING_SECONDS)
