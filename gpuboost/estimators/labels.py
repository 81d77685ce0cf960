"""Reads a classifier's labels, and turns them into class numbers and class weights."""

from collections.abc import Mapping
from contextlib import suppress

import numpy as np
from sklearn.utils import column_or_1d

from gpuboost import limits
from gpuboost.cluster.shard import Shard
from gpuboost.cluster.workers import ALONE, Workers
from gpuboost.dataset.examples import LabelledTable
from gpuboost.estimators.arguments import OpenedTable
from gpuboost.tables.by_row import floats_with_nan, host_array, shaped
from gpuboost.tables.names import is_pandas

_MOST_GUESSED_CLASSES = 10


def read_labels(table: OpenedTable) -> np.ndarray:
    """Return y as (rows,) labels, or for a multi-label task as (rows, labels) of 0, 1 and NaN."""
    given, name, n_rows = table.y_to_read
    y = shaped(given, name, n_rows)
    if y.ndim == 2 and y.shape[1] > 1:
        return _several_labels(y, name)
    y = host_array(y, name, n_rows)
    y = column_or_1d(y, warn=True) if y.shape[1:] == (1,) else y
    if y.dtype.kind == "S":
        y = y.astype(str)
    elif y.dtype == object:
        is_text = {issubclass(kind, str) for kind in set(map(type, y.flat))}
        y = y if is_text == {True} else np.array(y.tolist())
        if is_text != {True} and y.dtype.kind not in "biuf":
            raise ValueError(f"Unknown label type: {name} must hold all text or all numbers.")
    if y.dtype.kind == "f" and np.any(y % 1):
        raise ValueError(
            f"Unknown label type: {name} is continuous. Use GPUBoostRegressor for it, with "
            "loss='log_loss' if it holds probabilities."
        )
    return y


def _several_labels(y: np.ndarray, name: str) -> np.ndarray:
    if y.dtype.kind in "biufO":
        with suppress(ValueError):  # of text
            labels = floats_with_nan(y, name)
            if np.all((labels == 0) | (labels == 1) | np.isnan(labels)):
                return labels
    raise ValueError(f"{name} has several columns, so it must hold only 0 and 1 (multi-label).")


def is_quantity(y: np.ndarray) -> bool:
    """Guess whether a target holds measurements and not classes, where the user has not said."""
    if y.dtype.kind in "iu":
        return len(np.unique(y)) > _MOST_GUESSED_CLASSES
    return y.dtype.kind == "f"


def find_classes(y: np.ndarray, weights: np.ndarray | None, workers: Workers = ALONE) -> np.ndarray:
    """Return the sorted classes of all workers, without those that only rows of weight 0 have."""
    if y.ndim == 2:
        classes = np.arange(y.shape[1])
    else:
        found = workers.gather(_distinct(y if weights is None else y[weights > 0]))
        classes = _distinct(np.concatenate([theirs for theirs in found if len(theirs)] or found))
    limits.check("classes", len(classes), limits.OUTPUTS)
    return classes


def _distinct(labels: np.ndarray) -> np.ndarray:
    if labels.dtype == object:
        return np.array(sorted(set(labels)), object)
    if labels.dtype.kind in "biu" and len(labels):
        least, most = labels.min(), labels.max()
        if int(most) - int(least) <= 1:  # two classes need no search
            return np.unique([least, most])
    return np.unique(labels)


def class_numbers(y: np.ndarray, classes: np.ndarray, table: OpenedTable) -> np.ndarray:
    """Return the float64 targets: (rows, 1) of places in `classes`, or (rows, labels) as given."""
    if y.ndim == 2:
        return y.astype(np.float64)
    number_of = {label: number for number, label in enumerate(classes.tolist())}
    if y.dtype == object:
        numbers = np.array([number_of.get(label, -1) for label in y], np.float64)
    else:
        distinct = _distinct(y)
        found = np.array([number_of.get(label, -1) for label in distinct.tolist()], np.float64)
        is_numbered = y.dtype.kind in "biuf" and np.array_equal(found, distinct)
        numbers = y.astype(np.float64) if is_numbered else found[np.searchsorted(distinct, y)]
    unknown = (numbers < 0) if table.weights is None else (numbers < 0) & (table.weights > 0)
    if unknown.any():
        label = y[unknown][:1].tolist()[0]
        raise ValueError(
            f"y{table.suffix} has the label {label!r}, which is not among the model's classes."
        )
    return numbers[:, None]


def class_weights(
    class_weight: Mapping | str | None, classes: np.ndarray, table: LabelledTable, workers: Workers
) -> np.ndarray | None:
    """Return the (classes,) weights that `class_weight` asks for, or None if it is None."""
    if class_weight is None:
        return None
    numbers = table.targets
    if numbers.shape[1] > 1:
        raise ValueError("class_weight has no meaning for a multi-label y; use sample_weight.")
    index = np.maximum(numbers[:, 0], 0).astype(np.intp)
    if isinstance(class_weight, str) and class_weight.lower() == "balanced":
        totals = Shard.of(workers, len(index)).sums_by_class(
            index, len(classes), table.sample_weights
        )
        return totals.max() / np.where(totals > 0, totals, np.inf)
    if is_pandas(class_weight, "Series"):  # whose index holds the labels, even if they count from 0
        class_weight = class_weight.to_dict()  # type: ignore[union-attr]
    if not isinstance(class_weight, Mapping):
        raise ValueError(f"class_weight must be a dict, 'balanced' or None; got {class_weight!r}.")
    unweighted = [label for label in classes.tolist() if label not in class_weight]
    for label, factor in class_weight.items():
        # A fold may lack a class. But beside a class without a weight, the label is misspelt.
        if unweighted and label not in classes.tolist():
            raise ValueError(
                f"class_weight names the label {label!r}, which y does not have, and not "
                f"{unweighted[0]!r}, which it has."
            )
        if not isinstance(factor, int | float | np.number) or not 0 <= factor < np.inf:
            raise ValueError(f"class_weight for {label!r} must be a number of 0 or more.")
    return np.array([class_weight.get(label, 1.0) for label in classes.tolist()], np.float64)
