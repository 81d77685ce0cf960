"""Following a run tree by tree: the best iteration, early stopping and callbacks."""

import time

from gpuboost.engine.logbook import Logbook
from gpuboost.training.callbacks import Progress
from gpuboost.training.parameters import Parameters
from gpuboost.training.tuning.search import Choice


class Monitor:
    """Reads a run's scores as its trees are finished, calls the callbacks, and decides when to
    stop.

    With `n_models` above 1 it judges only whole rounds, in which each model has grown a tree.
    """

    def __init__(
        self, logbook: Logbook, parameters: Parameters, choice: Choice, began: float
    ) -> None:
        self.logbook, self.parameters, self.began = logbook, parameters, began
        self.most_trees = choice.settings.n_estimators * parameters.n_models
        self.patience = (choice.patience or 0) * parameters.n_models  # in trees
        self.n_seen = 0
        # The tree with the best score; without an evaluation set, the last.
        self.best = parameters.n_models - 1
        self.notes: list[str] = []  # for the display: one for each tree of the last `follow`

    def follow(self, trees: range, call_back: bool = True) -> bool:
        """Take in finished trees, and say whether to stop. Any after that point do not count."""
        scores, n_models = self.logbook.watched, self.parameters.n_models
        sign = 1 if self.logbook.greater_is_better else -1
        self.notes = []
        for tree in trees[n_models - 1 :: n_models]:
            self.n_seen = tree + 1
            if not self.logbook.validates or sign * scores[tree] > sign * scores[self.best]:
                self.best = tree
            self.notes += map(self._note, range(self.n_seen - n_models, self.n_seen))
            if call_back and self.parameters.callbacks:
                progress = self._progress(tree)
                answers = [callback(progress) for callback in self.parameters.callbacks]
                if any(self.logbook.dataset.all_workers.gather(any(answers))):
                    return True
            if self.patience and tree - self.best >= self.patience:
                return True
        return False

    @property
    def n_kept(self) -> int:
        """How many trees the model keeps: with early stopping, those up to the best."""
        return self.best + 1 if self.patience else self.n_seen

    def _note(self, tree: int) -> str:
        """Return a line with the last metric of every set, and the best score so far."""
        values = []
        for name, logs in self.logbook.history.items():
            metric = next(reversed(logs))
            values.append(f"{name} {metric} {logs[metric][tree]:.5g}")
        if self.logbook.validates:
            values.append(f"best {self.logbook.watched[self.best]:.5g} at {self.best + 1}")
        return ", ".join(values)

    def _progress(self, tree: int) -> Progress:
        metrics = {
            name: {metric: log[tree] for metric, log in logs.items()}
            for name, logs in self.logbook.history.items()
        }
        return Progress(tree, self.most_trees, time.perf_counter() - self.began, metrics)
