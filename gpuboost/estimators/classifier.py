from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass

import numpy as np
from sklearn.base import ClassifierMixin
from sklearn.metrics import accuracy_score
from sklearn.utils import Tags

from gpuboost.boosting import losses
from gpuboost.cluster.workers import Workers
from gpuboost.data.by_row import off_device
from gpuboost.data.opening import ByRow, TableLike
from gpuboost.estimators import labels
from gpuboost.estimators.arguments import Given
from gpuboost.estimators.base import Booster
from gpuboost.model.links import Link
from gpuboost.model.model import Model
from gpuboost.runtime.declarations import Array
from gpuboost.training.fit import Result
from gpuboost.training.parameters import one_of, require
from gpuboost.training.task import Task

_LOSSES = {loss.name: loss for loss in (losses.LogLoss, losses.Exponential, losses.Savage)}


@dataclass(kw_only=True, eq=False, repr=False)
class GPUBoostClassifier(ClassifierMixin, Booster):
    """Gradient boosting for two classes, many classes, or several labels at once.

    `loss` is "log_loss", "exponential", "savage", or a function `(y, raw) -> (gradient, hessian)`.
    `class_weight` is a dict by label, or "balanced". `docs/parameters.md` describes the rest.
    """

    loss: str | Callable[[Array, Array], tuple] = "log_loss"
    class_weight: Mapping | str | None = None

    def _task(
        self, train: Given, evals: list[Given], init_model: Model | None, workers: Workers
    ) -> Task:
        y = labels.read_labels(train)
        classes = labels.find_classes(y, train.weights, workers)
        if init_model is not None and init_model.classes is not None and y.ndim == 1:
            classes = init_model.classes
        link = (
            Link.MULTILABEL if y.ndim == 2 else Link.BINARY if len(classes) == 2 else Link.SOFTMAX
        )
        n_outputs = 1 if link == Link.BINARY else len(classes)
        loss: losses.Loss
        if callable(self.loss):
            loss = losses.Custom(n_outputs, link, self.loss)
        else:
            require("loss", self.loss, one_of(*_LOSSES))
            loss = _LOSSES[self.loss](n_outputs, link)
        tables = []
        for table, its_y in [(train, y), *((one, labels.read_labels(one)) for one in evals)]:
            if its_y.shape[1:] != y.shape[1:]:
                raise ValueError(f"y{table.label} must have the columns of the training y.")
            tables.append(table.table(labels.class_numbers(its_y, classes, table), n_outputs))
        factors = labels.class_weights(self.class_weight, classes, tables[0], workers)
        first, *rest = tables
        if factors is not None:
            first = first._replace(class_weights=factors[first.targets[:, 0].astype(np.intp)])
        return Task(first, rest, loss, classes, init_model, factors)

    def _adopt(self, result: Result) -> None:
        super()._adopt(result)
        self.classes_ = result.model.classes

    def predict_proba(self, X: TableLike, *, offset: ByRow | None = None) -> Array:
        return self._fitted.predict_proba(X, offset=offset)

    def decision_function(self, X: TableLike, *, offset: ByRow | None = None) -> Array:
        return self._fitted.predict_raw(X, offset=offset)

    def staged_predict_proba(
        self, X: TableLike, *, offset: ByRow | None = None
    ) -> Iterator[np.ndarray]:
        return self._fitted.staged_predict_proba(X, offset=offset)

    def score(
        self,
        X: TableLike,
        y: ByRow,
        sample_weight: ByRow | None = None,
        *,
        offset: ByRow | None = None,
    ) -> float:
        """The accuracy."""
        predicted = off_device(self.predict(X, offset=offset))
        return accuracy_score(off_device(y), predicted, sample_weight=off_device(sample_weight))

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_label = True
        return tags
