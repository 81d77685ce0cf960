import json
from typing import Annotated, Any

import numpy as np
import pyarrow as pa
from typer import Option

from gpuboost.cli.options import DataFile, Dialect, ModelFile, Offset, with_groups
from gpuboost.cli.tables import model_batches, offset_column, open_table
from gpuboost.data import columns, values
from gpuboost.data.schema import Field
from gpuboost.data.vectors import real_array, sample_weights
from gpuboost.model.links import Link
from gpuboost.model.model import Model, load_model

_NDCG_CUTOFF = 10


@with_groups
def evaluate(
    model: ModelFile,
    data: DataFile,
    target: Annotated[str | None, Option(help="By default the column that was trained on.")] = None,
    weight: Annotated[str | None, Option(help="A column of row weights.")] = None,
    group: Annotated[str | None, Option(help="For a ranker, the column of queries.")] = None,
    offset: Offset = None,
    as_json: Annotated[bool, Option("--json", help="Print one JSON object.")] = False,
    *,
    dialect: Dialect,
) -> None:
    """Print a model's metrics on a labelled file."""
    loaded = load_model(model)
    info, link = loaded.ensemble.info, loaded.ensemble.link
    target, group = target or info.get("target"), group or info.get("group")
    if target is None or (info.get("loss") == "lambdamart") != (group is not None):
        raise ValueError("Name the column of labels with --target, and for a ranker also --group.")
    if link in (Link.IDENTITY, Link.EXP, Link.MULTILABEL) and len(loaded.ensemble.bias) > 1:
        raise ValueError("evaluate takes one target, and this model has several. Use Python.")
    labels = () if loaded.classes is None else tuple(map(values.level, loaded.classes.tolist()))
    wanted = {
        "y": (target, Field(target, "category", labels) if labels else Field(target, "number")),
        "weight": (weight, Field("", "number")),
        "group": (group, "text"),
    }
    extra: Any = {key: pair for key, pair in wanted.items() if pair[0]}
    method = loaded.predict_proba if labels else loaded.predict
    predicted, rest = [], []
    with open_table(data, dialect, [target, *loaded.feature_names]) as table:
        if offset := offset_column(offset, loaded, table):
            extra["offset"] = offset, Field("", "number")
        for X, others in model_batches(table, loaded.ensemble.schema, [*extra.values()]):
            predicted.append(method(X, offset=others[-1] if offset else 0))
            rest.append(pa.table(others, [*extra]))
    if not rest:
        raise ValueError(f"{data} has no rows.")
    found = _metrics(loaded, np.concatenate(predicted), pa.concat_tables(rest), labels)
    print(json.dumps(found) if as_json else "\n".join(f"{k:<18}{v:.7g}" for k, v in found.items()))


def _metrics(
    model: Model, predicted: np.ndarray, rest: pa.Table, labels: tuple
) -> dict[str, float]:
    given, n = rest.column_names, len(rest)
    weights = sample_weights(rest["weight"], "--weight", n) if "weight" in given else None
    if labels:
        found = _of_classes(_class_numbers(rest["y"], labels), predicted, weights)
    elif "group" in given:
        groups = columns.levels(columns.as_column(rest["group"]))[1]
        found = _of_ranking(real_array(rest["y"], "the target", n), predicted, weights, groups)
    else:
        found = _of_values(real_array(rest["y"], "the target", n), predicted, weights, model)
    return {"rows": n} | {name: float(value) for name, value in found.items()}


def _class_numbers(column: pa.ChunkedArray, labels: tuple) -> np.ndarray:
    texts, places = columns.levels(columns.as_column(column))
    used, index = np.unique(places, return_inverse=True)
    found = texts.take(used).to_pylist()
    for label in found:
        if label not in labels:
            what = "a missing value" if label is None else f"the label {label!r}"
            raise ValueError(f"The target has {what}; the model's classes are {list(labels[:20])}.")
    return np.array([labels.index(label) for label in found])[index]


def _of_classes(y: np.ndarray, shares: np.ndarray, weights: Any) -> dict[str, Any]:
    from sklearn import metrics

    chosen, binary = shares.argmax(axis=1), shares.shape[1] == 2
    average = "binary" if binary else "macro"
    found = {
        "log_loss": metrics.log_loss(
            y, shares, sample_weight=weights, labels=range(shares.shape[1])
        ),
        "accuracy": metrics.accuracy_score(y, chosen, sample_weight=weights),
        "f1": metrics.f1_score(y, chosen, average=average, sample_weight=weights, zero_division=0),
    }
    if binary and y.min() < y.max():
        found["auc"] = metrics.roc_auc_score(y, shares[:, 1], sample_weight=weights)
    return found


def _of_values(y: np.ndarray, predicted: np.ndarray, weights: Any, model: Model) -> dict[str, Any]:
    from sklearn import metrics

    info, found = model.ensemble.info, {}
    if predicted.ndim == 1:
        found["rmse"] = metrics.root_mean_squared_error(y, predicted, sample_weight=weights)
        found["mae"] = metrics.mean_absolute_error(y, predicted, sample_weight=weights)
        found["r2"] = metrics.r2_score(y, predicted, sample_weight=weights)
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


def _of_ranking(
    y: np.ndarray, scores: np.ndarray, weights: Any, groups: np.ndarray
) -> dict[str, Any]:
    from sklearn.metrics import ndcg_score

    queries = np.split(np.argsort(groups, kind="stable"), np.cumsum(np.bincount(groups))[:-1])
    each = [
        ndcg_score([y[rows]], [scores[rows]], k=_NDCG_CUTOFF) if len(rows) > 1 else y[rows[0]] > 0
        for rows in queries
    ]
    by_query = None if weights is None else [weights[rows].mean() for rows in queries]
    return {f"ndcg@{_NDCG_CUTOFF}": np.average(each, weights=by_query)}
