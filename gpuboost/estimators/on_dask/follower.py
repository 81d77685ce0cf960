"""The user's side of a running fit: its bar, callbacks and warnings, and its failures."""

import pickle
import time
from collections.abc import Callable, Collection, Sequence
from concurrent.futures import CancelledError
from contextlib import ExitStack, suppress

from distributed import Client, Future

from gpuboost.cluster.dask_workers import Abandoned, converse, lost_worker
from gpuboost.estimators.on_dask.job import FinalReport, Reply, StatusReport
from gpuboost.runtime.notices import warn
from gpuboost.training.callbacks import Progress
from gpuboost.training.display import Audience, Bar
from gpuboost.training.result import Deliver

_LOOK_SECONDS = 0.2  # between looks at the tasks, while there is no news
_ROLL_CALL_SECONDS = 1.0
_CALL_SECONDS = 20
_GRACE_SECONDS = 10  # that workers get to finish their trees after Ctrl-C
_SILENT_SECONDS = 45  # without a heartbeat; or paused for lack of memory, before the fit


class Follower:
    """Shows a running fit's progress in the user's process, and watches for lost workers."""

    def __init__(
        self,
        client: Client,
        fit: str,
        audience: Audience,
        callbacks: Sequence[Callable[[Progress], object]],
        deliver: Deliver,
    ) -> None:
        self.client, self.audience = client, audience
        self.callbacks, self.deliver = callbacks, deliver
        self.fit, self._answers = fit, {0: Reply.GO_ON}  # the last, by the number of its news
        self._bars, self._warned = ExitStack(), set[str]()
        self._bar: tuple[object, Bar] | None = None  # with its label and total
        self._last_roll_call = self._last_unpaused = time.perf_counter()

    def close(self) -> None:
        self._bars.close()

    def follow(self, tasks: dict[str, Future]) -> None:
        """Wait until all tasks have ended, or raise. `tasks` are by address, in order of rank."""
        first, waiting = next(iter(tasks)), dict(tasks)
        try:
            while waiting:
                for task in waiting.values():
                    _refuse_cancelled(task)
                self._listen(first)
                for address in [address for address, task in waiting.items() if task.done()]:
                    self._take(address, waiting.pop(address))
                self._call_roll(waiting)
        except KeyboardInterrupt:
            (last,) = self._answers
            self._answers[last + 1] = Reply.INTERRUPT
            with suppress(Exception):
                self._converse(first, 0.0)
                if result := tasks[first].result(_GRACE_SECONDS).result:
                    self.deliver(result)
            raise

    def _converse(self, first: str, seconds: float) -> tuple[int, bytes] | None:
        """Send the last reply to the first worker, and wait a while for its next report."""
        with suppress(OSError):  # the roll call will tell whether the worker is lost
            arguments = self.fit, self._answers, seconds
            by_worker = self.client.run(
                converse, *arguments, workers=[first], callback_timeout=_CALL_SECONDS
            )
            return by_worker[first]
        return None

    def _listen(self, first: str) -> None:
        """Show the next progress report, if one comes, and let the callbacks answer it."""
        question = self._converse(first, _LOOK_SECONDS)
        if question is None:
            return
        number, news = question[0], pickle.loads(question[1])
        self._pass_on(news)
        if news.bar and (self._bar is None or self._bar[0] != news.bar):
            self._bars.close()
            self._bar = news.bar, self._bars.enter_context(self.audience.bar(*news.bar))
        if self._bar:
            self._bar[1].update(news.n_trees, news.notes)
        stops = [callback(news.progress) for callback in self.callbacks] if news.progress else []
        self._answers = {number: Reply.STOP if any(stops) else Reply.GO_ON}

    def _pass_on(self, news: StatusReport | FinalReport) -> None:
        if news.result:
            self.deliver(news.result)
        for message in news.warnings:
            if message not in self._warned:
                self._warned.add(message)
                warn(message)

    def _take(self, address: str, task: Future) -> None:
        """Take the final report of a worker whose task has ended, and raise its error if it has
        one."""
        _refuse_cancelled(task)
        if task.status == "lost":
            raise lost_worker(address)
        report: FinalReport = task.result(_GRACE_SECONDS)
        self._pass_on(report)
        if isinstance(report.error, Abandoned):
            raise lost_worker(address)
        if report.error:
            raise report.error

    def _call_roll(self, addresses: Collection[str]) -> None:
        """Raise if a worker has vanished or fallen silent, or is too short of memory to begin."""
        now = time.perf_counter()
        if now - self._last_roll_call < _ROLL_CALL_SECONDS:
            return
        self._last_roll_call = now
        try:
            # `Client.scheduler_info` may answer from a cache, which lists few workers or none.
            workers = self.client.sync(self.client.scheduler.identity, n_workers=-1)["workers"]
        except OSError:  # that says nothing of the workers; the client cancels all if it lasts
            return
        latest = max((one["last_seen"] for one in workers.values()), default=0)
        for address in addresses:
            if address not in workers or workers[address]["last_seen"] < latest - _SILENT_SECONDS:
                raise lost_worker(address)
        paused = [address for address in addresses if workers[address]["status"] == "paused"]
        unstarted = [
            one for one in paused if not workers[one]["metrics"]["task_counts"].get("long-running")
        ]
        if not unstarted:
            self._last_unpaused = now
        elif now - self._last_unpaused > _SILENT_SECONDS:
            raise MemoryError(f"The worker {unstarted[0]} has too little memory to begin the fit.")


def _refuse_cancelled(task: Future) -> None:
    if task.cancelled():
        try:
            task.result()
        except CancelledError as reason:
            raise CancelledError(f"The fit was cancelled on the cluster: {reason}") from None
