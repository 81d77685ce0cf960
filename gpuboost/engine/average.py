"""An average is several runs that differ only in their seeds, and whose mean is the model.

The runs are its *members*. They keep in step: in a *round*, each grows one tree. So the metrics are
those of the mean, and the mean can stop, be saved or be delivered after any round.
"""

import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from gpuboost.dataset.order import reshuffled
from gpuboost.engine.cache import DatasetCache
from gpuboost.engine.evaluation import Evaluation
from gpuboost.engine.logbook import Logbook
from gpuboost.engine.merging import Forest, mean_forest
from gpuboost.engine.planning import make_plan
from gpuboost.engine.rows import device_queries
from gpuboost.engine.run import Run
from gpuboost.engine.scratch import Scratch
from gpuboost.engine.settings import Settings
from gpuboost.engine.side_by_side import RunResult, Tick, most_at_once, most_in_memory, side_by_side
from gpuboost.engine.state import FitState
from gpuboost.features.pool import REFRESH_PERIOD
from gpuboost.metrics.kinds import OwnMetric
from gpuboost.runtime import hashing

_BATCH_SECONDS = 0.25
_KEPT_PREDICTIONS = 1 << 22  # of evaluation rows, over the members and the rounds of a batch
# Members that must take turns in memory have longer batches, since each turn builds a run anew.
_ROUNDS_A_TURN, _KEPT_PREDICTIONS_A_TURN = 250, 1 << 27


def run_or_average(
    cache: DatasetCache,
    settings: Settings,
    n_models: int,
    metrics: Sequence[str | OwnMetric],
    out_of_bag: bool = False,
) -> "Run | Average":
    """Return a `Run` for one model, or an `Average` of `n_models` runs."""
    if n_models == 1:
        return Run(cache, settings, metrics, out_of_bag)
    return Average(cache, settings, n_models, metrics, out_of_bag)


class _Growth(NamedTuple):
    """Reports what one member did in a batch of rounds."""

    raw: np.ndarray  # (rounds + 1, outputs, evaluation rows): before the batch, and after each tree
    oob_improvement: list[float]


class Average:
    """Has the methods of a `Run`, and counts the trees of all members, round by round."""

    def __init__(
        self,
        cache: DatasetCache,
        settings: Settings,
        n_models: int,
        metrics: Sequence[str | OwnMetric],
        out_of_bag: bool,
    ) -> None:
        problem, dataset = cache.problem, cache.dataset
        self.problem, self.dataset, self.settings = problem, dataset, settings
        self.shifted = cache.families.categoricals.shifted
        self.logbook = Logbook(problem, dataset, metrics, out_of_bag=False)
        self._scorer = _Scorer(cache, settings, self.logbook) if dataset.evals else None
        n_own = len(range(dataset.peers.rank, n_models, dataset.peers.count))
        all_fit = most_in_memory(cache, settings) >= n_own
        self._take_turns = not all(dataset.all_workers.gather(all_fit))
        self._n_at_once = most_at_once(cache, settings, ())
        self._members = [
            _Member(partial(_member_run, cache, settings, number, out_of_bag), self._take_turns)
            for number in range(n_models)
        ]
        self._n_rounds = 0

    @property
    def n_trees(self) -> int:
        return self._n_rounds * len(self._members)

    def batches(self) -> Iterator[range]:
        """Grow whole rounds, and yield the numbers of their trees."""
        size = 1
        while self._n_rounds < self.settings.n_estimators:
            began, first_tree = time.perf_counter(), self.n_trees
            count = min(size, self._most_rounds(), self.settings.n_estimators - self._n_rounds)
            grown = self._each_member(partial(_Member.grow, until=self._n_rounds + count))
            self._log(grown)
            self._n_rounds += count
            pace = count * _BATCH_SECONDS / max(time.perf_counter() - began, 1e-6)
            size = min(self.dataset.all_workers.gather(max(1, int(pace))))
            if self._take_turns:
                size = _ROUNDS_A_TURN
            yield range(first_tree, self.n_trees)

    def _most_rounds(self) -> int:
        """Bound the predictions that a batch keeps, and the trees that an early stop wastes."""
        n_rows = sum(examples.shard.total for examples in self.dataset.evals)
        a_round = max(1, n_rows * self.problem.loss.n_outputs * len(self._members))
        if self._take_turns:
            return max(1, _KEPT_PREDICTIONS_A_TURN // a_round)
        return max(1, min(_KEPT_PREDICTIONS // a_round, max(REFRESH_PERIOD, self._n_rounds // 4)))

    def _each_member(self, action: Callable[["_Member", Tick], RunResult]) -> list[RunResult]:
        actions = [partial(action, member) for member in self._members]
        return [*side_by_side(self.dataset, actions, self._n_at_once).values()]

    def _log(self, grown: list[_Growth]) -> None:
        by_round = zip(*(member.oob_improvement for member in grown), strict=True)
        self.logbook.oob_improvement += [gain / len(grown) for gains in by_round for gain in gains]
        if self._scorer:
            for round_ in range(len(grown[0].raw) - 1):
                self._scorer.add(_means([member.raw[round_ : round_ + 2] for member in grown]))
            self._scorer.flush()

    def evaluation_raw(self) -> np.ndarray:
        """Return the mean's raw output for all evaluation rows, as (rows, outputs)."""
        assert self._scorer is not None
        return self._scorer.state.evaluation_raw()

    def save(self) -> dict:
        """Return all that the members need to go on."""
        members = self._each_member(lambda member, tick: member.save())
        return {"n_rounds": self._n_rounds, "members": members, "logbook": self.logbook.save()}

    def restore(self, saved: dict) -> None:
        """Go on from what `save` returned."""
        self._n_rounds = saved["n_rounds"]
        self.logbook.restore(saved["logbook"])
        for member, its_saved in zip(self._members, saved["members"], strict=True):
            member.saved = its_saved

    def result(self, n_trees: int) -> Forest:
        """Return the mean of the first rounds, which hold so many trees."""
        n_rounds = n_trees // len(self._members)
        forests = self._each_member(lambda member, tick: member.result(n_rounds))
        return mean_forest(forests, self.shifted)


def _means(by_member: list[np.ndarray]) -> list[np.ndarray]:
    """Return the mean after each tree of a round, from each member's output before and after it.

    The sums keep one order, so that they are the same wherever the members ran.
    """
    still_to_grow = [np.zeros_like(by_member[0][0])]
    for before, _ in by_member[:0:-1]:
        still_to_grow.append(still_to_grow[-1] + before)
    means, grown = [], still_to_grow[0]
    for (_, after), others in zip(by_member, reversed(still_to_grow), strict=True):
        grown = grown + after
        means.append((grown + others) / len(by_member))
    return means


def _member_run(cache: DatasetCache, settings: Settings, number: int, out_of_bag: bool) -> Run:
    """Build a member's run. The first equals a single model, and each other reorders the rows."""
    problem, dataset = cache.problem, cache.dataset
    if number:
        drawn = hashing.draws(problem.seed, hashing.Purpose.PERMUTATION, 1, np.array([number]))
        problem = replace(problem, seed=int(drawn[0]) >> 1)
        dataset = reshuffled(dataset, problem.seed) if dataset.permuted else dataset
    return Run(DatasetCache(problem, dataset), settings, out_of_bag=out_of_bag)


class _Member:
    """Builds its run when it is first needed, on the worker that needs it.

    If it `takes_turns`, the run leaves the device after each use, and waits in its saved form.
    """

    def __init__(self, build: Callable[[], Run], takes_turns: bool) -> None:
        self._build, self._takes_turns = build, takes_turns
        self._run: Run | None = None
        self.saved: dict | None = None

    def _resumed(self) -> Run:
        run = self._run
        if run is None:
            run = self._build()
            if self.saved is not None:
                run.restore(self.saved)
        if not self._takes_turns:
            self._run, self.saved = run, None
        return run

    def grow(self, tick: Tick, until: int) -> _Growth:
        run = self._resumed()
        backend, raw, first = run.dataset.backend, run.state.models.eval_raw, run.n_trees
        kept = backend.empty((until - first + 1, *raw.shape), np.float64)

        def keep(n_trees: int) -> None:
            kept[n_trees - first] = raw

        keep(first)
        for trees in run.batches(until, keep if run.dataset.evals else None):
            tick(len(trees))
        if self._takes_turns:
            self.saved = run.save()
        return _Growth(backend.get(kept), run.logbook.oob_improvement[first:])

    def save(self) -> dict:
        return self.saved or self._resumed().save()

    def result(self, n_trees: int) -> Forest:
        return self._resumed().result(n_trees)


class _Scorer:
    """Logs the metrics of raw outputs that it is given, with the stages that a run would use."""

    def __init__(self, cache: DatasetCache, settings: Settings, logbook: Logbook) -> None:
        problem, dataset = cache.problem, cache.dataset
        self.backend, self.logbook = dataset.backend, logbook
        least = replace(
            settings, max_depth=1, max_leaves=None, grow_policy="symmetric", boosting_type="plain"
        )
        plan = make_plan(problem, dataset, least, [], logbook.n_sums)
        self.state = FitState(problem, dataset, plan)
        self._scratch = Scratch(plan, self.backend.zeros)
        queries = None
        if problem.loss.ranks:
            queries = device_queries(dataset, self.state.models.n_positions)
        self._evaluation = Evaluation(logbook, self.state, cache.rows, queries, self._scratch)
        self._n_waiting = 0  # outputs whose sums are in the ring

    def add(self, outputs: Iterable[np.ndarray]) -> None:
        for raw in outputs:
            if self._n_waiting == self._evaluation.most_trees:
                self.flush()
            self.backend.overwrite(self.state.models.eval_raw, raw)
            self.state.draws.tree[...] = self._n_waiting
            self._evaluation.measure_sets()
            self._evaluation.measure_whole_sets()
            self._n_waiting += 1

    def flush(self) -> None:
        self.logbook.read(self._scratch.ring_memory.on_host(self.backend).sums[: self._n_waiting])
        self._scratch.ring.sums[...] = 0
        self._evaluation.measure_on_host()
        self._n_waiting = 0
