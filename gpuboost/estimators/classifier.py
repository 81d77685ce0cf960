"""The classifier."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace
from typing import ClassVar

import numpy as np
from sklearn.metrics import accuracy_score
from sklearn.utils import Tags

from gpuboost.cluster.workers import Workers
from gpuboost.estimators import labels
from gpuboost.estimators.arguments import OpenedTable
from gpuboost.estimators.base import Booster
from gpuboost.estimators.keywords import with_keyword_advice
from gpuboost.estimators.targets import targets_with_missing
from gpuboost.estimators.typed_bases import ClassifierMixin
from gpuboost.model.links import Link
from gpuboost.model.model import Model
from gpuboost.parameter_docs import (
    ATTRIBUTES,
    PARAMETERS,
    described_as,
    with_arguments,
    with_parameters,
)
from gpuboost.problem import losses
from gpuboost.runtime.declarations import Array
from gpuboost.tables.by_row import off_device
from gpuboost.tables.opening import ByRow, TableLike
from gpuboost.tables.values import Kind
from gpuboost.training.parameters import lowercased, one_of, require
from gpuboost.training.result import Result
from gpuboost.training.task import Task

_LOSSES = {loss.name: loss for loss in (losses.LogLoss, losses.Exponential, losses.Savage)}


@with_keyword_advice
@with_parameters(PARAMETERS, ATTRIBUTES)
@dataclass(kw_only=True, eq=False, repr=False)
class GPUBoostClassifier(ClassifierMixin, Booster):
    """Gradient boosting for two classes, many classes, or several labels at once.

    Parameters that are "auto" are chosen from the data, and `params_` shows their values.
    """

    _target_kind: ClassVar[Kind] = "category"

    loss: str | Callable[[Array, Array], tuple] = "log_loss"
    class_weight: Mapping | str | None = None

    def _task(self, tables: list[OpenedTable], workers: Workers, init_model: Model | None) -> Task:
        y = labels.read_labels(tables[0])
        classes = labels.find_classes(y, tables[0].weights, workers)
        if init_model is not None and init_model.classes is not None and y.ndim == 1:
            classes = init_model.classes
        link = Link.BINARY if len(classes) == 2 else Link.SOFTMAX
        if y.ndim == 2:
            link = Link.MULTILABEL
        n_outputs = 1 if link == Link.BINARY else len(classes)
        loss: losses.Loss
        if callable(self.loss):
            loss = losses.Custom(n_outputs, link, self.loss)
        else:
            require("loss", lowercased(self.loss), one_of(*_LOSSES))
            loss = _LOSSES[lowercased(self.loss)](n_outputs, link)
        labelled = []
        names = [str(label) for label in classes] if link == Link.SOFTMAX else []
        for n, table in enumerate(tables):
            its_y = labels.read_labels(table) if n else y
            if its_y.shape[1:] != y.shape[1:]:
                raise ValueError(f"y{table.suffix} must have the columns of the training y.")
            numbers = labels.class_numbers(its_y, classes, table)
            labelled.append(table.with_targets(numbers, n_outputs, names))
        first, *rest = labelled
        factors = labels.class_weights(self.class_weight, classes, first, workers)
        if factors is not None:
            first = replace(first, class_weights=factors[first.targets[:, 0].astype(np.intp)])
        return Task(first, rest, loss, classes, init_model, factors)

    def _adopt(self, result: Result) -> None:
        super()._adopt(result)
        self.classes_ = result.model.classes

    @described_as(Model.predict_proba)
    def predict_proba(
        self, X: TableLike, *, offset: ByRow | None = None, n_trees: int | None = None
    ) -> Array:
        return self._fitted.predict_proba(X, offset=offset, n_trees=n_trees)

    @described_as(Model.staged_predict_proba)
    def staged_predict_proba(
        self, X: TableLike, *, offset: ByRow | None = None
    ) -> Iterator[np.ndarray]:
        return self._fitted.staged_predict_proba(X, offset=offset)

    @with_arguments
    def decision_function(
        self, X: TableLike, *, offset: ByRow | None = None, n_trees: int | None = None
    ) -> Array:
        """Return the same as `predict_raw`. For two classes, that is the second one's log-odds."""
        return self.predict_raw(X, offset=offset, n_trees=n_trees)

    @with_arguments
    def staged_decision_function(
        self, X: TableLike, *, offset: ByRow | None = None
    ) -> Iterator[np.ndarray]:
        """Yield the result of `decision_function` after each tree, computed on the CPU."""
        return self.staged_predict_raw(X, offset=offset)

    @with_arguments
    def score(
        self,
        X: TableLike,
        y: ByRow,
        sample_weight: ByRow | None = None,
        *,
        offset: ByRow | None = None,
    ) -> float:
        """Return the accuracy. With several labels, a row is right if all its known labels are."""
        predicted = off_device(self.predict(X, offset=offset))
        y, sample_weight = self._scored(X, y, sample_weight)
        if predicted.ndim == 2:
            y = targets_with_missing(y, "y", len(predicted))
            y = np.where(np.isnan(y), predicted, y)
        return accuracy_score(y, predicted, sample_weight=off_device(sample_weight))

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_label = True
        return tags
