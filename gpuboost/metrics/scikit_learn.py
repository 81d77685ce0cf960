"""A metric or a scorer of scikit-learn, on a model's raw output."""

import inspect
from collections.abc import Callable
from functools import partial

import numpy as np
from sklearn import metrics
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin

from gpuboost.model.links import Link, apply_link, decide, squeezed
from gpuboost.runtime.cards import to_host
from gpuboost.runtime.declarations import Array

_OF_PROBABILITIES = {"y_score", "y_proba", "y_prob", "log_loss", "d2_log_loss_score"}
_GREATER_ENDINGS, _LESSER_ENDINGS = ("_score", "_corrcoef"), ("_error", "_loss", "_deviance")


class _Predictions(BaseEstimator):
    """Stands in for an estimator. Its X is the raw output."""

    def __init__(self, link: Link, classes: np.ndarray | None) -> None:
        self.link, self.classes = link, classes

    def predict(self, raw: np.ndarray) -> np.ndarray:
        return decide(self.link, self.classes, apply_link(self.link, raw))


class _Values(RegressorMixin, _Predictions):
    def predict_proba(self, raw: np.ndarray) -> np.ndarray:
        raise ValueError("This eval_metric scores probabilities of classes; use a classifier.")


class _Labels(ClassifierMixin, _Predictions):
    @property
    def classes_(self) -> np.ndarray | None:
        return self.classes

    def predict_proba(self, raw: np.ndarray) -> np.ndarray:
        return apply_link(self.link, raw)

    def decision_function(self, raw: np.ndarray) -> np.ndarray:
        return squeezed(raw)


class ScikitLearnMetric:
    """Wraps a scorer or a metric function of scikit-learn.

    A scorer states whether more is better, and what it takes. For a function, both are read from
    its name and its parameters' names.
    """

    def __init__(self, given: Callable[..., float], name: str | None = None) -> None:
        self.given, self.is_scorer = given, hasattr(given, "_score_func")
        function = getattr(given, "_score_func", given)
        function = function.func if isinstance(function, partial) else function
        own_name = getattr(function, "__name__", type(function).__name__)
        is_negated = getattr(given, "_sign", 1) < 0
        self.name = name or (f"neg_{own_name}" if is_negated else own_name)
        self.greater_is_better = self.is_scorer or own_name.endswith(_GREATER_ENDINGS)
        if not self.greater_is_better and not own_name.endswith(_LESSER_ENDINGS):
            raise ValueError(
                f"The name of the eval_metric {own_name} does not show whether more is better. "
                "Wrap it in sklearn.metrics.make_scorer, or in a CustomMetric."
            )

    @classmethod
    def by_name(cls, name: str) -> "ScikitLearnMetric | None":
        """Return scikit-learn's scorer of this name, or None if it has none."""
        return cls(metrics.get_scorer(name), name) if name in metrics.get_scorer_names() else None

    def on_raw(self, link: Link, classes: np.ndarray | None) -> Callable[..., float]:
        """Return the metric as a function of `(y, raw, weights)`, like that of a `CustomMetric`."""
        estimator = (_Values if classes is None else _Labels)(link, classes)
        score = self.given if self.is_scorer else self._scorer(link, classes)

        def function(y: Array, raw: Array, weights: Array | None) -> float:
            y, raw = to_host(y), to_host(raw).reshape(len(raw), -1)
            if classes is not None and link != Link.MULTILABEL:
                y = classes[y.astype(np.intp)]
            if weights is None:
                return score(estimator, raw, y)
            return score(estimator, raw, y, sample_weight=to_host(weights))

        return function

    def _scorer(self, link: Link, classes: np.ndarray | None) -> Callable[..., float]:
        parameters, options = inspect.signature(self.given).parameters, {}
        names, method = {self.name, *parameters}, "predict"
        if classes is not None and "pred_decision" in names:
            method = "decision_function"
        elif classes is not None and names & _OF_PROBABILITIES:
            method = "predict_proba"
        if link == Link.BINARY and classes is not None and "pos_label" in parameters:
            positive = parameters["pos_label"].default
            options["pos_label"] = positive if positive in classes.tolist() else classes[1]
        if "multi_class" in parameters and parameters["multi_class"].default == "raise":
            options["multi_class"] = "ovr"
        return metrics.make_scorer(self.given, response_method=method, **options)
