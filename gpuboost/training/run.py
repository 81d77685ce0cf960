"""One run of the boosting loop: its device state, and the trees that it has finished."""

import time
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from gpuboost.model import trees as forests
from gpuboost.model.ensemble import used_features
from gpuboost.model.features import Feature
from gpuboost.model.trees import Trees
from gpuboost.training.boosting import boost
from gpuboost.training.custom import UserFunction, fill_gradients
from gpuboost.training.evaluation import Evaluation
from gpuboost.training.examples import Selection
from gpuboost.training.features import Features, Layout
from gpuboost.training.losses import Custom
from gpuboost.training.memory import fitting_plan
from gpuboost.training.metrics import CustomMetric
from gpuboost.training.parameters import Settings
from gpuboost.training.permutations import permutation
from gpuboost.training.planning import make_plan, prepare
from gpuboost.training.pool import PERIOD, Pool
from gpuboost.training.problem import Problem

_BATCH_SECONDS = 0.2  # between looks at the finished trees, and so at Ctrl-C on a GPU


class Run:
    def __init__(
        self,
        problem: Problem,
        settings: Settings,
        train: Selection,
        evals: Sequence[Selection] = (),
        metrics: Sequence[str | CustomMetric] = (),
        out_of_bag: bool = False,
    ) -> None:
        self.problem, self.settings, self.backend = problem, settings, problem.backend
        layout = Layout(problem, settings, len(train))
        ordered = settings.boosting_type == "ordered" or any(
            f.per_permutation for f in layout.features
        )
        if ordered and not problem.has_time:
            train = train.take(permutation(train, problem.seed, 0))
        selections = [train, *evals]
        self.evaluation = Evaluation(problem, selections, metrics, out_of_bag)
        plan = make_plan(problem, settings, layout, selections, self.evaluation.n_sums)
        plan = fitting_plan(problem, plan, len(layout.columns))
        self.ws = prepare(problem, settings, plan, selections)
        self.features = Features(problem, layout, self.ws, selections)
        self.pool = Pool(self.features, settings.max_ctr_complexity)
        self.finished: list[Trees] = []  # their features are places in the catalogue
        self.n_trees = 0
        self._boost = self.backend.repeatable(
            partial(boost, self.backend, self.ws, settings.newton_steps, self.evaluation)
        )
        self._own_loss = None
        if isinstance(problem.loss, Custom):
            self._own_loss = UserFunction(problem.loss.function, self.backend)

    def batches(self) -> Iterator[range]:
        """Grow trees, and yield their numbers each time the host has collected some.

        The size of a batch follows the clock, and has no effect on the trees.
        """
        size = 1
        while self.n_trees < self.settings.n_estimators:
            first, began = self.n_trees, time.perf_counter()
            if self.pool.slots and first % PERIOD == 0:
                self.pool.refresh(first)
            count = min(size, PERIOD - first % PERIOD, self.settings.n_estimators - first)
            for _ in range(count):
                if self._own_loss:
                    fill_gradients(self._own_loss, self.ws)
                self._boost()
                self.evaluation.measure_the_rest(self.ws)
            self._collect(count)
            pace = count * _BATCH_SECONDS / max(time.perf_counter() - began, 1e-6)
            size = max(1, min(self.ws.ring.size, int(pace)))
            yield range(first, self.n_trees)

    def _collect(self, count: int) -> None:
        ws, places = self.ws, np.arange(self.n_trees, self.n_trees + count) % self.ws.ring.size
        rings = ws.ring[:5]
        splits, gains, values, weights, sums = (self.backend.get(ring)[places] for ring in rings)
        ws.ring.sums[...] = 0
        if sums[:, 0].any():
            raise ValueError(
                f"The loss gave a gradient that is not finite, or a negative hessian, at tree "
                f"{self.n_trees + int(np.argmax(sums[:, 0] > 0))}."
            )
        for tree in range(count):
            self.pool.credit(splits[tree, :, 0], gains[tree])
            self.evaluation.read(sums[tree])
        low, high = (splits[..., end].astype(np.uint8) for end in (1, 2))
        by_node = splits[..., 0], low, high, gains
        trees: Trees
        if ws.plan.symmetric:
            first_nodes = (1 << np.arange(ws.plan.depth)) - 1
            feature, low, high, gains = (array[:, first_nodes] for array in by_node)
            trees = forests.SymmetricTrees(feature, low, high, gains, values, weights)
        else:
            trees = forests.from_levels(*by_node, values=values, weights=weights)
        self.finished.append(forests.renumbered(trees, self.features.current))
        self.n_trees += count

    def result(self, n_trees: int) -> tuple[tuple[Feature, ...], Trees]:
        """The first trees in the user's units, and the features that they split on."""
        used, trees = used_features(forests.concatenate(self.finished)[:n_trees])
        units = self.problem.units
        with np.errstate(over="ignore"):
            gain = np.minimum(trees.gain * units.gain, 1e300)
        return self.features.for_model(used), replace(
            trees, values=trees.values * units.scale, gain=gain
        )
