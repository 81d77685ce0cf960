"""The scores that `gpuboost evaluate` reports for a finished model's predictions."""

import numpy as np
from scipy.special import xlogy
from sklearn import metrics


def class_scores(
    y: np.ndarray, probabilities: np.ndarray, weights: np.ndarray | None
) -> dict[str, float]:
    """Return a classifier's scores, from (rows,) class numbers and (rows, classes)
    probabilities."""
    chosen, binary = probabilities.argmax(axis=1), probabilities.shape[1] == 2
    average = "binary" if binary else "macro"
    found = {
        "log_loss": metrics.log_loss(
            y, probabilities, sample_weight=weights, labels=range(probabilities.shape[1])
        ),
        "accuracy": metrics.accuracy_score(y, chosen, sample_weight=weights),
        "f1": metrics.f1_score(y, chosen, average=average, sample_weight=weights, zero_division=0),
    }
    errors = np.square(probabilities - (y[:, None] == np.arange(probabilities.shape[1])))
    found["brier"] = np.average(errors[:, 1] if binary else errors.sum(axis=1), weights=weights)
    if y.min() < y.max():
        present = [1] if binary else np.unique(y).tolist()
        for name, area in (
            ("auc", metrics.roc_auc_score),
            ("average_precision", metrics.average_precision_score),
        ):
            found[name] = np.mean(
                [area(y == k, probabilities[:, k], sample_weight=weights) for k in present]
            )
    return found


def value_scores(
    y: np.ndarray, predicted: np.ndarray, weights: np.ndarray | None, info: dict
) -> dict[str, float]:
    """Return a regressor's scores for one target, with those of the loss that `info` names."""
    found = {}
    if predicted.ndim == 1:
        found["rmse"] = metrics.root_mean_squared_error(y, predicted, sample_weight=weights)
        found["mae"] = metrics.mean_absolute_error(y, predicted, sample_weight=weights)
        found["r2"] = metrics.r2_score(y, predicted, sample_weight=weights)
        if y.all():
            found["mape"] = metrics.mean_absolute_percentage_error(
                y, predicted, sample_weight=weights
            )
    if info.get("loss") == "log_loss":
        entropies = xlogy(y, predicted) + xlogy(1 - y, 1 - predicted)
        found["log_loss"] = -np.average(entropies, weights=weights)
    if info.get("loss") == "quantile":
        for level, column in zip(info["quantile"], predicted.reshape(len(y), -1).T, strict=True):
            found[f"pinball@{level}"] = metrics.mean_pinball_loss(
                y, column, sample_weight=weights, alpha=level
            )
    if "tweedie_power" in info:
        found[f"{info['loss']}_deviance"] = metrics.mean_tweedie_deviance(
            y, predicted, sample_weight=weights, power=info["tweedie_power"]
        )
    return found
