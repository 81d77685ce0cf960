"""The state of a run is all that one tree leaves for the next, on the device."""

from typing import TypedDict

import numpy as np

from gpuboost.backends.structs import Draws, Models
from gpuboost.dataset.dataset import Dataset
from gpuboost.dataset.examples import Examples
from gpuboost.engine.plan import Plan
from gpuboost.engine.rows import in_steps
from gpuboost.problem.problem import Problem
from gpuboost.runtime.declarations import Array
from gpuboost.runtime.float32 import narrowed


class SavedState(TypedDict):
    """Holds the state for the rows of all workers, so that any number of workers can go on."""

    last_tree: int
    predictions: list[np.ndarray]


class FitState:
    """Holds the predictions for training and evaluation rows, and the number of the last tree."""

    def __init__(self, problem: Problem, dataset: Dataset, plan: Plan) -> None:
        self.problem, self.dataset, self.plan = problem, dataset, plan
        backend = dataset.backend
        n_positions = plan.n_positions(len(plan.models))
        self.models = Models(
            table=backend.put(np.array(plan.models, np.int64)),
            raw=backend.zeros((plan.n_outputs, n_positions), np.float32),
            eval_raw=backend.zeros((plan.n_outputs, plan.n_eval_rows), np.float64),
            n_models=len(plan.models),
            n_prefixes=plan.n_prefixes,
            first_final=plan.first_final,
            n_outputs=plan.n_outputs,
            n_rows=plan.n_rows,
            n_eval_rows=plan.n_eval_rows,
            n_positions=n_positions,
        )
        self.draws = Draws(
            tree=backend.put(np.array([-1], np.int64)),
            seed=problem.seed,
            row_threshold=plan.row_threshold,
            tree_column_threshold=plan.tree_column_threshold,
            depth_column_threshold=plan.depth_column_threshold,
            first_row=dataset.train.shard.first,
        )
        for raw in self.by_model:
            for step in in_steps(raw.shape[1]):
                raw[:, step] = backend.put(narrowed(self._start(dataset.train, step, 0.0)))
        for raw, examples in zip(self.by_set, dataset.evals, strict=True):
            for step in in_steps(len(examples)):
                raw[:, step] = backend.put(self._start(examples, step, problem.loss.output_shift))

    @property
    def by_model(self) -> list[Array]:
        """An (outputs, rows) view of each supporting model's raw predictions."""
        return [self.models.raw[:, one.start : one.start + one.length] for one in self.plan.models]

    @property
    def by_set(self) -> list[Array]:
        """An (outputs, rows) view of the raw predictions for each evaluation set."""
        n, raw = self.plan.n_rows, self.models.eval_raw
        return [raw[:, span.start - n : span.stop - n] for span in self.dataset.spans[1:]]

    def evaluation_raw(self) -> np.ndarray:
        """Return the raw output of all evaluation rows as (rows, outputs), in the user's units."""
        units = self.problem.units
        return self.dataset.backend.get(self.models.eval_raw).T * units.scale + units.shift

    def _start(self, examples: Examples, step: slice, shift: np.ndarray | float) -> np.ndarray:
        """Return the (outputs, rows) predictions before any tree, or (outputs, 1) without an
        offset.
        """
        offset = np.zeros((1, 1)) if examples.offset is None else examples.offset[step]
        units = self.problem.units
        return ((self.problem.bias + offset + shift - units.shift) / units.scale).T

    def save(self) -> SavedState:
        """Return the state on the host. All workers must call this together."""
        get = self.dataset.backend.get
        collect = self.dataset.train.shard.collect
        predictions = [collect(get(raw)) for raw in self.by_model + self.by_set]
        return SavedState(last_tree=int(get(self.draws.tree)[0]), predictions=predictions)

    def restore(self, saved: SavedState) -> None:
        """Load this worker's rows of what `save` returned."""
        self.draws.tree[...] = saved["last_tree"]
        sets = [self.dataset.train] * len(self.plan.models) + [*self.dataset.evals]
        views = self.by_model + self.by_set
        for raw, examples, values in zip(views, sets, saved["predictions"], strict=True):
            first = examples.shard.first
            raw[...] = self.dataset.backend.put(values[:, first : first + raw.shape[1]])
