"""This module spreads independent runs, such as trials and folds, over threads and workers.

A run's result does not depend on where it ran, and results come back in the order of the list. So
whatever is made of them is the same with any number of threads and workers.
"""

import contextvars
import time
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import FIRST_COMPLETED, ThreadPoolExecutor, wait
from contextlib import suppress
from functools import partial
from queue import SimpleQueue
from typing import Generic, TypeVar

from gpuboost.cluster.workers import Workers
from gpuboost.dataset.dataset import Dataset
from gpuboost.engine.cache import DatasetCache
from gpuboost.engine.memory import run_bytes
from gpuboost.engine.settings import Settings
from gpuboost.metrics.kinds import OwnMetric
from gpuboost.runtime.threads import at_most_threads, usable_threads

RunResult = TypeVar("RunResult")
Tick = Callable[[int], None]  # takes the number of trees that have grown since the last call

_LOOK_SECONDS = 0.1  # between looks at the runs on other threads
_REPORT_SECONDS = 0.5  # between messages to the other workers


class _Needless(Exception):
    """Ends a run whose result nobody needs any more."""


def most_at_once(
    cache: DatasetCache, settings: Settings, metrics: Sequence[str | OwnMetric], n_models: int = 1
) -> int:
    """Return how many such runs, or averages of them, a worker can have growing at the same time.

    It is 1 on a card, which one run fills, and for rows that workers share, whose sums must keep
    one order. It is also 1 with a user's loss or metric, which may not expect several threads.
    """
    problem, dataset = cache.problem, cache.dataset
    n_threads = usable_threads(dataset.backend.n_threads)
    calls_python = problem.loss.function or not all(isinstance(one, str) for one in metrics)
    if n_threads <= 1 or dataset.workers.count > 1 or calls_python:
        return 1
    return min(n_threads, max(1, most_in_memory(cache, settings) // n_models))


def most_in_memory(cache: DatasetCache, settings: Settings) -> int:
    """Return how many such runs, each with a copy of the dataset, fit in half the free memory."""
    dataset = cache.dataset
    need = run_bytes(cache.problem, dataset, cache.plan(settings)[0])
    need += dataset.bins.nbytes + dataset.codes.nbytes
    return max(1, dataset.backend.free_bytes() // (2 * need))


def side_by_side(
    dataset: Dataset,
    runs: Sequence[Callable[[Tick], RunResult]],
    n_at_once: int,
    watch: Tick = lambda n_trees: None,
    is_decided: Callable[[Mapping[int, RunResult]], bool] | None = None,
    results: dict[int, RunResult] | None = None,
) -> dict[int, RunResult]:
    """Do the runs, and return their results by their places in the list, on every worker.

    All workers call this together. Of `dataset.peers`, the one of rank `place % count` does a run.

    Each run calls its tick after every batch of trees. `watch` hears of those trees on the calling
    thread, on all workers together, and may raise to end every run.

    `is_decided(results)` says whether the results so far make the remaining runs needless. Those
    are skipped or cut short, but may also have finished by then, so their results must go unused.

    `results` may hold those of some runs already. The others are added to it as they come.
    """
    board = _Board(dataset.peers, len(runs), watch, is_decided, {} if results is None else results)
    places = range(dataset.peers.rank, len(runs), dataset.peers.count)
    own = {place: runs[place] for place in places if place in board.awaited}
    if min(n_at_once, len(own)) > 1:
        _on_threads(own, board, n_at_once, usable_threads(dataset.backend.n_threads))
    else:
        _one_after_another(own, board)
    while board.awaited:
        board.report()
    return dict(sorted(board.results.items()))


class _Board(Generic[RunResult]):
    """Tracks progress and results. Any thread may post news, and the calling thread reports it."""

    def __init__(
        self,
        peers: Workers,
        n_runs: int,
        watch: Tick,
        is_decided: Callable[[Mapping[int, RunResult]], bool] | None,
        results: dict[int, RunResult],
    ) -> None:
        self.peers, self.watch, self.is_decided = peers, watch, is_decided
        self.results = results
        self.awaited = frozenset(range(n_runs)) - results.keys()
        self._new_trees: SimpleQueue[int] = SimpleQueue()
        self._new_results: SimpleQueue[tuple[int, RunResult]] = SimpleQueue()
        self._last_report = time.perf_counter()

    def do(self, place: int, run: Callable[[Tick], RunResult], between: Callable[[], None]) -> None:
        """Do one run on this thread, and call `between` after each of its batches."""

        def tick(n_trees: int) -> None:
            self._new_trees.put(n_trees)
            between()
            if place not in self.awaited:
                raise _Needless

        if place in self.awaited:
            with suppress(_Needless):
                self._new_results.put((place, run(tick)))

    def report(self) -> None:
        """Share the news with all workers, each of which waits here for the others."""
        news = self.peers.gather((sum(_emptied(self._new_trees)), _emptied(self._new_results)))
        for _, results in news:
            self.results.update(results)
        if self.is_decided and self.is_decided(self.results):
            self.awaited = frozenset()
        else:
            self.awaited -= self.results.keys()
        self.watch(sum(n_trees for n_trees, _ in news))
        self._last_report = time.perf_counter()

    def report_if_due(self) -> None:
        if self.peers.count == 1 or time.perf_counter() - self._last_report >= _REPORT_SECONDS:
            self.report()


def _emptied(queue: SimpleQueue) -> list:
    return [queue.get() for _ in range(queue.qsize())]


def _one_after_another(runs: Mapping[int, Callable[[Tick], RunResult]], board: _Board) -> None:
    for place, run in runs.items():
        if place in board.awaited:
            board.do(place, run, board.report_if_due)
        if place in board.awaited and board.is_decided:  # its result may spare the next runs
            board.report()
        elif place in board.awaited:
            board.report_if_due()


def _on_threads(
    runs: Mapping[int, Callable[[Tick], RunResult]], board: _Board, n_at_once: int, n_threads: int
) -> None:
    """Do the runs on other threads, so that Ctrl-C and the display never wait for a run."""

    def do(turn: int, place: int) -> None:
        # The last runs may be fewer than `n_at_once`, and then each gets more of the threads.
        n_beside = min(n_at_once, len(runs) - turn // n_at_once * n_at_once)
        with at_most_threads(n_threads // n_beside):
            board.do(place, runs[place], between=lambda: None)

    with ThreadPoolExecutor(n_at_once, thread_name_prefix="gpuboost-run") as threads:
        try:
            going = {
                threads.submit(contextvars.copy_context().run, partial(do, turn, place))
                for turn, place in enumerate(runs)
            }
            while going and board.awaited:
                ended, going = wait(going, _LOOK_SECONDS, FIRST_COMPLETED)
                for future in ended:
                    future.result()
                board.report()
        except BaseException:
            board.awaited = frozenset()  # which ends each run after its batch
            raise
