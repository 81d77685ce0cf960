"""One worker's part of a fit, and what it tells the user's process."""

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

from gpuboost.cluster.link import Link, close_mailbox
from gpuboost.cluster.workers import ALONE, Workers
from gpuboost.devices.sharing import on_own_device
from gpuboost.estimators.arguments import Call, Given
from gpuboost.estimators.on_dask import staging
from gpuboost.estimators.on_dask.arguments import UPPER_BOUNDS
from gpuboost.model.model import Model
from gpuboost.runtime import notices
from gpuboost.runtime.threads import Threads, at_most_threads
from gpuboost.training.callbacks import Progress
from gpuboost.training.display import Audience, Bar
from gpuboost.training.fit import fit
from gpuboost.training.parameters import Parameters
from gpuboost.training.result import Result
from gpuboost.training.task import Task

MakeTask = Callable[[Given, list[Given], Model | None, Workers], Task]
_INTERIM_SHARE = 0.05  # of the time, that may go into sending the trees so far
_NEWS_SECONDS = 0.5  # between two reports of progress, each of which waits for the user's process


@dataclass(frozen=True)
class Job:
    fit: str
    addresses: list[str]
    parameters: Parameters  # of whose callbacks only time limits are left
    calls_back: bool  # whether there were others
    make_task: MakeTask
    call: Call  # each argument is a `Stretch`
    elapsed: float  # since `fit` was called


class News(NamedTuple):
    """From the first worker, which then waits for an `Answer`."""

    warnings: list[str]
    result: Result | None
    bar: tuple[str, int | None] | None  # its label and total
    n_trees: int  # since the last news
    notes: Sequence[str]  # of those
    progress: Progress | None


class Answer(IntEnum):
    GO_ON = 0
    STOP = 1
    INTERRUPT = 2


class Outcome(NamedTuple):
    warnings: list[str]
    result: Result | None
    error: BaseException | None


class _Reporter(Audience):
    """All workers must call a method together, except while the first one is `alone`."""

    def __init__(self, link: Link, job: Job, warnings: list[str]) -> None:
        super().__init__(verbose=0)
        self.began -= job.elapsed
        self.link, self.warnings = link, warnings
        self.result: Result | None = None  # that the user has not had yet
        self._workers: Workers = link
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
        """The first worker may then use the threads of those that wait on its machine."""
        self._workers = ALONE
        try:
            with at_most_threads(sys.maxsize):
                yield
        finally:
            self._workers = self.link

    def update(self, n: int, notes: Sequence[str] = ()) -> None:
        self._n_trees += n
        self._notes += notes
        if self._workers.gather(time.perf_counter() >= self._next_news)[0]:
            self._tell()

    def call_back(self, progress: Progress) -> bool:
        return self._tell(progress) == Answer.STOP

    def offer(self, deliver: Callable[[], object]) -> None:
        """A lost worker takes its rows with it, without which no model can be finished."""
        began = time.perf_counter()
        if self._workers.gather(began >= self._next_interim)[0]:
            deliver()
            self._tell()
            self._next_interim = began + (time.perf_counter() - began) / _INTERIM_SHARE

    def keep(self, result: Result) -> None:
        if self.link.rank == 0:
            self.result = result

    def _tell(self, progress: Progress | None = None) -> Answer:
        warnings = [one for theirs in self._workers.gather([*self.warnings]) for one in theirs]
        self.warnings.clear()
        answer = Answer.GO_ON
        if self.link.rank == 0:
            news = News(warnings, self.result, self._bar, self._n_trees, self._notes, progress)
            answer = self.link.ask_client(news)
            self.result = None
        self._n_trees, self._notes = 0, []
        self._next_news = time.perf_counter() + _NEWS_SECONDS
        answer = self._workers.gather(answer)[0]
        if answer == Answer.INTERRUPT:
            raise KeyboardInterrupt
        return answer


def work(pickled: bytes) -> Outcome:
    """The task of each worker."""
    job, worker, reporter = pickle.loads(pickled), get_worker(), None
    secede()  # so that a callback may compute on the cluster
    with notices.collecting() as warnings:
        try:
            reporter = _Reporter(Link(worker, job.fit, job.addresses), job, warnings)
            _train(job, worker, reporter)
        except BaseException as error:
            first_row = job.call.tables[0]["X"].first_row
            error.add_note(
                f"On the worker {worker.address}, whose rows begin at {first_row:,}:\n"
                + "".join(traceback.format_tb(error.__traceback__)[-5:])
            )
            return Outcome(
                warnings, reporter.result if reporter else None, error.with_traceback(None)
            )
        finally:
            clear_up(job.fit, worker)
    return Outcome(warnings, reporter.result, None)


def _train(job: Job, worker: Worker, reporter: _Reporter) -> None:
    link, parameters, folder = reporter.link, job.parameters, staging.folder_of(job.fit, worker)
    stretches = [stretch for table in job.call.tables for stretch in table.values()]
    staging.fetch(stretches, folder, job.addresses, link)
    tables: list[dict] = [
        {name: staging.opened(stretch, folder) for name, stretch in table.items()}
        for table in job.call.tables
    ]
    for table in tables:
        if UPPER_BOUNDS in table:
            table["y"] = table["y"], table.pop(UPPER_BOUNDS)
    call = job.call._replace(tables=tables)
    task = job.make_task(*call.opened(whole=False), call.init_model, link)
    if job.calls_back:
        parameters = replace(parameters, callbacks=(*parameters.callbacks, reporter.call_back))
    n_threads, n_of_machine = _threads(parameters.n_jobs, worker, link)
    on_device = on_own_device(parameters.device, n_of_machine, link, link.mailbox.closed)
    try:
        with on_device as (backend, workers), at_most_threads(n_threads):
            fit(parameters, task, backend, reporter.keep, workers, reporter)
    except Exception:
        link.mailbox.check()  # an error after the fit was given up is only an effect of that
        raise


def _threads(n_jobs: int | None, worker: Worker, link: Link) -> tuple[int, int]:
    """Return how many threads this worker may use, and how many while the others wait for it."""
    own, machine = Threads(n_jobs or worker.state.nthreads).n_threads, socket.gethostname()
    of_machine = sum(count for name, count in link.gather((machine, own)) if name == machine)
    return own, own if n_jobs else max(own, min(of_machine, Threads().n_threads))


def clear_up(fit: str, dask_worker: Worker) -> None:
    close_mailbox(fit, dask_worker)
    staging.remove(staging.folder_of(fit, dask_worker))
