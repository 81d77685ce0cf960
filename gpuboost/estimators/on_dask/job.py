"""What each worker does in a fit, and what it tells the user's process."""

import pickle
import socket
import sys
import time
import traceback
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from enum import IntEnum
from typing import NamedTuple

from distributed import Worker, get_worker, secede

from gpuboost.cluster.dask_workers import DaskWorkers, close_mailbox
from gpuboost.cluster.workers import ALONE, Workers
from gpuboost.devices.sharing import on_own_device
from gpuboost.estimators.arguments import OpenedTable, TableArguments, open_tables
from gpuboost.estimators.on_dask import staging
from gpuboost.estimators.on_dask.arguments import UPPER_BOUNDS
from gpuboost.runtime import notices
from gpuboost.runtime.threads import Threads, at_most_threads
from gpuboost.training.callbacks import Progress
from gpuboost.training.display import Audience, Bar
from gpuboost.training.fit import fit
from gpuboost.training.parameters import Parameters
from gpuboost.training.result import Result
from gpuboost.training.task import Task

MakeTask = Callable[[list[OpenedTable], Workers], Task]
_INTERIM_FRACTION = 0.05  # of the time, that may go into sending the trees so far
_NEWS_SECONDS = 0.5  # between two reports of progress, each of which waits for the user's process


@dataclass(frozen=True)
class Job:
    """All that one worker is sent to train with."""

    fit: str
    addresses: list[str]
    parameters: Parameters  # of whose callbacks only time limits are left
    calls_back: bool  # whether there were others
    make_task: MakeTask
    tables: list[TableArguments]  # each argument is a `RowRange`
    elapsed: float  # since `fit` was called


class StatusReport(NamedTuple):
    """What the first worker tells the user's process during a fit. It then waits for a `Reply`."""

    warnings: list[str]
    result: Result | None
    bar: tuple[str, int | None] | None  # its label and total
    n_trees: int  # since the last news
    notes: Sequence[str]  # of those
    progress: Progress | None


class Reply(IntEnum):
    """What the user's process tells the fit to do after a report."""

    GO_ON = 0
    STOP = 1
    INTERRUPT = 2


class FinalReport(NamedTuple):
    """What a worker's task returns, whether it has succeeded or failed."""

    warnings: list[str]
    result: Result | None
    error: BaseException | None


class _Reporter(Audience):
    """Sends a fit's progress to the user's process.

    All workers must call a method together, except while the first one is `alone`.
    """

    def __init__(self, hosts: DaskWorkers, job: Job, warnings: list[str]) -> None:
        super().__init__(verbose=0)
        self.began -= job.elapsed
        self.hosts, self.warnings = hosts, warnings
        self.result: Result | None = None  # that the user has not had yet
        self._workers: Workers = hosts
        self._bar: tuple[str, int | None] | None = None
        self._n_trees, self._notes = 0, list[str]()  # that the user has not heard of yet
        self._next_news = self._next_interim = 0.0

    @contextmanager
    def bar(self, label: str, total: int | None) -> Iterator[Bar]:
        self._bar = label, total
        yield self
        self._tell()

    @contextmanager
    def alone(self) -> Iterator[None]:
        """Let the first worker train by itself, with the threads of those that wait beside it."""
        self._workers = ALONE
        try:
            with at_most_threads(sys.maxsize):
                yield
        finally:
            self._workers = self.hosts

    def update(self, n: int, notes: Sequence[str] = ()) -> None:
        self._n_trees += n
        self._notes += notes
        if self._workers.gather(time.perf_counter() >= self._next_news)[0]:
            self._tell()

    def call_back(self, progress: Progress) -> bool:
        return self._tell(progress) == Reply.STOP

    def offer(self, deliver: Callable[[], object]) -> None:
        """Send the model so far now and then, since none can be finished once a worker is lost."""
        began = time.perf_counter()
        if self._workers.gather(began >= self._next_interim)[0]:
            deliver()
            self._tell()
            self._next_interim = began + (time.perf_counter() - began) / _INTERIM_FRACTION

    def keep(self, result: Result) -> None:
        if self.hosts.rank == 0:
            self.result = result

    def _tell(self, progress: Progress | None = None) -> Reply:
        warnings = [one for theirs in self._workers.gather([*self.warnings]) for one in theirs]
        self.warnings.clear()
        answer = Reply.GO_ON
        if self.hosts.rank == 0:
            status = warnings, self.result, self._bar, self._n_trees, self._notes, progress
            answer = self.hosts.ask_client(StatusReport(*status))
            self.result = None
        self._n_trees, self._notes = 0, []
        self._next_news = time.perf_counter() + _NEWS_SECONDS
        answer = self._workers.gather(answer)[0]
        if answer == Reply.INTERRUPT:
            raise KeyboardInterrupt
        return answer


def work(pickled: bytes) -> FinalReport:
    """Carry out a pickled `Job`. This is the Dask task of each worker."""
    job, worker, reporter = pickle.loads(pickled), get_worker(), None
    secede()  # so that a callback may compute on the cluster
    with notices.collecting() as warnings:
        try:
            reporter = _Reporter(DaskWorkers(worker, job.fit, job.addresses), job, warnings)
            _train(job, worker, reporter)
        except BaseException as error:
            first_row = job.tables[0]["X"].first_row
            error.add_note(
                f"On the worker {worker.address}, whose rows begin at {first_row:,}:\n"
                + "".join(traceback.format_tb(error.__traceback__)[-5:])
            )
            return FinalReport(
                warnings, reporter.result if reporter else None, error.with_traceback(None)
            )
        finally:
            clear_up(job.fit, worker)
    return FinalReport(warnings, reporter.result, None)


def _train(job: Job, worker: Worker, reporter: _Reporter) -> None:
    hosts, parameters, folder = reporter.hosts, job.parameters, staging.folder_of(job.fit, worker)
    ranges = [rows for table in job.tables for rows in table.values()]
    staging.fetch(ranges, folder, job.addresses, hosts)
    tables: list[dict] = [
        {name: staging.opened(rows, folder) for name, rows in table.items()} for table in job.tables
    ]
    for table in tables:
        if UPPER_BOUNDS in table:
            table["y"] = table["y"], table.pop(UPPER_BOUNDS)
    task = job.make_task(open_tables(tables, whole=False), hosts)
    if job.calls_back:
        parameters = replace(parameters, callbacks=(*parameters.callbacks, reporter.call_back))
    n_threads, n_of_machine = _threads(parameters.n_jobs, worker, hosts)
    on_device = on_own_device(parameters.device, n_of_machine, hosts, hosts.mailbox.closed)
    try:
        with on_device as (backend, workers), at_most_threads(n_threads):
            fit(parameters, task, backend, reporter.keep, workers, reporter)
    except Exception:
        hosts.mailbox.check()  # an error after the fit was given up is only an effect of that
        raise


def _threads(n_jobs: int | None, worker: Worker, hosts: DaskWorkers) -> tuple[int, int]:
    """Return how many threads this worker may use, and how many while the others wait for it."""
    own, machine = Threads(n_jobs or worker.state.nthreads).n_threads, socket.gethostname()
    of_machine = sum(count for name, count in hosts.gather((machine, own)) if name == machine)
    return own, own if n_jobs else max(own, min(of_machine, Threads().n_threads))


def clear_up(fit: str, dask_worker: Worker) -> None:
    """Close a fit's mailbox on one worker, and delete its staged rows."""
    close_mailbox(fit, dask_worker)
    staging.remove(staging.folder_of(fit, dask_worker))
