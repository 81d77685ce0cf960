"""Following a run tree by tree: the best iteration, early stopping and callbacks."""

import time

from gpuboost.engine.logbook import Logbook
from gpuboost.training.callbacks import Progress
from gpuboost.training.parameters import Parameters
from gpuboost.training.tuning.search import Choice


class Monitor:
    def __init__(
        self, logbook: Logbook, parameters: Parameters, choice: Choice, began: float
    ) -> None:
        self.logbook, self.parameters = logbook, parameters
        self.n_estimators, self.patience = choice.settings.n_estimators, choice.patience
        self.began = began
        self.n_seen = 0
        self.best = 0  # the iteration with the best score; without an evaluation set, the last
        self.notes: list[str] = []  # for the display: one for each tree of the last `follow`

    def follow(self, trees: range, call_back: bool = True) -> bool:
        """Take in finished trees, and say whether to stop. Any after that point do not count."""
        scores, patience = self.logbook.watched, self.patience
        sign = 1 if self.logbook.greater_is_better else -1
        self.notes = []
        for tree in trees:
            self.n_seen = tree + 1
            if not self.logbook.validates or sign * scores[tree] > sign * scores[self.best]:
                self.best = tree
            self.notes.append(self._note(tree))
            if call_back and self.parameters.callbacks:
                progress = self._progress(tree)
                answers = [callback(progress) for callback in self.parameters.callbacks]
                if any(self.logbook.problem.workers.gather(any(answers))):
                    return True
            if patience and tree - self.best >= patience:
                return True
        return False

    @property
    def n_kept(self) -> int:
        return self.best + 1 if self.patience else self.n_seen

    def _note(self, tree: int) -> str:
        """The last metric on every set, and the watched one's best."""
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
        return Progress(tree, self.n_estimators, time.perf_counter() - self.began, metrics)
