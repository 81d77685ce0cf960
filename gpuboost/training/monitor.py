"""Following a run tree by tree: the best iteration, early stopping and callbacks."""

import time

from gpuboost.training.callbacks import Progress
from gpuboost.training.evaluation import Evaluation
from gpuboost.training.parameters import Parameters


class Monitor:
    def __init__(
        self, evaluation: Evaluation, parameters: Parameters, n_estimators: int, began: float
    ) -> None:
        self.evaluation, self.parameters = evaluation, parameters
        self.n_estimators, self.began = n_estimators, began
        self.n_seen = 0
        self.best = 0  # the iteration with the best score; without an evaluation set, the last

    def follow(self, trees: range, call_back: bool = True) -> bool:
        """Take in finished trees, and say whether to stop. Any after that point do not count."""
        scores, patience = self.evaluation.watched, self.parameters.early_stopping_rounds
        sign = 1 if self.evaluation.greater_is_better else -1
        for tree in trees:
            self.n_seen = tree + 1
            if not scores or sign * scores[tree] > sign * scores[self.best]:
                self.best = tree
            if call_back and self.parameters.callbacks:
                progress = self._progress(tree)
                answers = [callback(progress) for callback in self.parameters.callbacks]
                if any(answers):
                    return True
            if patience and tree - self.best >= patience:
                return True
        return False

    @property
    def n_kept(self) -> int:
        return self.best + 1 if self.parameters.early_stopping_rounds else self.n_seen

    def _progress(self, tree: int) -> Progress:
        metrics = {
            name: {metric: log[tree] for metric, log in logs.items()}
            for name, logs in self.evaluation.history.items()
        }
        return Progress(tree, self.n_estimators, time.perf_counter() - self.began, metrics)
