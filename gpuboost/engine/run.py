"""A run is the boosting loop on one dataset, with the trees that it has finished."""

import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace

import numpy as np

from gpuboost.engine.cache import DatasetCache
from gpuboost.engine.logbook import Logbook
from gpuboost.engine.replay import Replay
from gpuboost.engine.ring import read_trees
from gpuboost.engine.scratch import Scratch
from gpuboost.engine.settings import Settings
from gpuboost.engine.state import FitState
from gpuboost.features.categorical import CategoricalFamily
from gpuboost.features.matrix import BinMatrix
from gpuboost.features.pool import REFRESH_PERIOD, Pool
from gpuboost.metrics.kinds import OwnMetric
from gpuboost.model import storage
from gpuboost.model import trees as forests
from gpuboost.model.ensemble import used_features
from gpuboost.model.features import Category, Feature
from gpuboost.model.trees import Trees

_BATCH_SECONDS = 0.2  # between fetches of finished trees, which is also when Ctrl-C is noticed


class Run:
    """Grows trees in batches, keeps the finished ones, and can save itself to go on later."""

    def __init__(
        self,
        cache: DatasetCache,
        settings: Settings,
        metrics: Sequence[str | OwnMetric] = (),
        out_of_bag: bool = False,
    ) -> None:
        """Plan the run and allocate its arrays. `metrics` are taken on each evaluation set."""
        if cache.dataset.schema.date_columns and not settings.date_instants:
            cache = cache.in_eras
        problem, dataset, backend = cache.problem, cache.dataset, cache.dataset.backend
        self.problem, self.dataset, self.settings = problem, dataset, settings
        self.logbook = Logbook(problem, dataset, metrics, out_of_bag)
        plan, families = cache.plan(settings, self.logbook.n_sums)
        categoricals = next(one for one in families if isinstance(one, CategoricalFamily))
        self.shifted: list[Category] = categoricals.shifted
        self.state = FitState(problem, dataset, plan)
        self.scratch = Scratch(plan, backend.zeros)
        self.scratch.fill_tables(plan, backend, problem.loss.parameters(problem.units))
        matrix = BinMatrix(dataset, plan.layout, plan.histograms.feature_batches)
        self.pool = Pool(problem, families, matrix, self.scratch.search, len(dataset.schema.fields))
        self._replay = Replay(cache, self.state, self.scratch, self.pool, self.logbook)
        self.finished: list[Trees] = []  # their features are places in the pool's catalogue
        self.n_trees, self._batch_size = 0, 1

    def batches(
        self, until: int | None = None, after_tree: Callable[[int], None] | None = None
    ) -> Iterator[range]:
        """Grow trees, and yield their numbers each time the host has collected some.

        The size of a batch follows the clock, and has no effect on the trees. A call that ends at
        `until` trees can be followed by another. `after_tree` gets the number of trees so far.
        """
        until, resumed_at = until or self.settings.n_estimators, self.n_trees
        while self.n_trees < until:
            first, began = self.n_trees, time.perf_counter()
            if first % REFRESH_PERIOD == 0:
                self.pool.refresh(first)
            if self._replay.unseen and (first % REFRESH_PERIOD == 0 or first == resumed_at):
                self._replay.unseen.follow_pool()
            count = min(self._batch_size, REFRESH_PERIOD - first % REFRESH_PERIOD, until - first)
            self._replay.grow(range(first, first + count), after_tree)
            self._collect(count)
            pace = count * _BATCH_SECONDS / max(time.perf_counter() - began, 1e-6)
            own_size = max(1, min(self._replay.evaluation.most_trees, int(pace)))
            self._batch_size = min(self.dataset.workers.gather(own_size))
            yield range(first, self.n_trees)

    def _collect(self, count: int) -> None:
        """Fetch the last `count` trees and their metrics from the device."""
        ring = self.scratch.ring_memory.on_host(self.dataset.backend)
        places = np.arange(self.n_trees, self.n_trees + count) % ring.size
        sums = ring.sums[places]
        if ring.n_sums > 1:  # metrics' sums accumulate, so they must be cleared for the next trees
            self.scratch.ring.sums[...] = 0
        if sums[:, 0].any():
            raise ValueError(
                f"The loss gave a gradient that is not finite, or a negative hessian, at tree "
                f"{self.n_trees + int(np.argmax(sums[:, 0] > 0))}."
            )
        self.logbook.read(sums)
        self._replay.evaluation.measure_on_host()
        trees = read_trees(self.state.plan, ring, places)
        self.pool.add_gains(trees.feature, trees.gain)
        self.finished.append(forests.renumbered(trees, np.array(self.pool.current_entries)))
        self.n_trees += count

    def evaluation_raw(self) -> np.ndarray:
        """Return the raw output of all evaluation rows as (rows, outputs), in the user's units."""
        return self.state.evaluation_raw()

    def save(self) -> dict:
        """Return all that the run needs to go on, with any number of workers and on any device."""
        return {
            "trees": storage.trees_document(forests.concatenate(self.finished)),
            "state": self.state.save(),
            "pool": self.pool.save(),
            "logbook": self.logbook.save(),
        }

    def restore(self, saved: dict) -> None:
        """Go on from what `save` returned. The run must not have grown a tree."""
        self.pool.restore(saved["pool"])
        self.state.restore(saved["state"])
        self.logbook.restore(saved["logbook"])
        n_features, n_outputs = len(self.pool.catalogue), self.problem.loss.n_outputs
        trees = storage.read_trees(saved["trees"], n_features, n_outputs)
        self.finished, self.n_trees = [trees], len(trees)

    def result(self, n_trees: int) -> tuple[tuple[Feature, ...], Trees]:
        """Return the features that the first `n_trees` split on, and those trees in the user's
        units.
        """
        used, trees = used_features(forests.concatenate(self.finished)[:n_trees])
        units = self.problem.units
        with np.errstate(over="ignore"):
            gain = np.minimum(trees.gain * units.gain, 1e300)
        trees = replace(trees, values=trees.values * units.scale, gain=gain)
        return self.pool.for_model(used), trees
