import json
from collections.abc import Mapping
from typing import Annotated, Any

import numpy as np
from typer import Option

from gpuboost.cli import by_row
from gpuboost.cli.options import DataFile, Dialect, DropMissing, ModelFile, Offset, with_groups
from gpuboost.cli.tables import layouts_of, model_batches, offset_column, open_table
from gpuboost.data import columns
from gpuboost.data.by_row import real_array, sample_weights
from gpuboost.data.sources import Source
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
    drop_missing_target: DropMissing = False,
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
    with open_table(data, dialect, [target, *loaded.feature_names], layouts_of(loaded)) as table:
        offset = offset_column(offset, loaded, table)
        given = {"y": target, "weight": weight, "group": group, "offset": offset}
        names = {key: name for key, name in given.items() if name}
        batches = [
            _scored(loaded, X, dict(zip(names, others, strict=True)), drop_missing_target)
            for X, others in model_batches(table, loaded, [*names.values()])
        ]
    found = _metrics(
        loaded, {key: np.concatenate([one[key] for one in batches]) for key in batches[0]}
    )
    print(json.dumps(found) if as_json else "\n".join(f"{k:<18}{v:.7g}" for k, v in found.items()))


def _scored(
    model: Model, X: Source, others: Mapping[str, Source], drop_missing: bool
) -> dict[str, np.ndarray]:
    """The other columns and the predictions, of the rows that have a target."""
    found = {}
    for key, source in others.items():
        if key == "group":
            found[key] = by_row.labels(source)
        elif key == "y" and model.classes is not None:
            found[key] = by_row.class_numbers(source, model.classes)
        else:
            found[key] = by_row.remembered_numbers(source, model.ensemble.info)
    kept = by_row.kept_rows(found["y"], others["y"], drop_missing)
    for key, source in others.items():
        by_row.refuse_missing(by_row.are_missing(found[key]) & kept, source)
    method = model.predict if model.classes is None else model.predict_proba
    found["predicted"] = method(
        X, offset=np.nan_to_num(found["offset"]) if "offset" in found else 0
    )
    return {key: vector[kept] for key, vector in found.items()}


def _metrics(model: Model, rows: dict[str, np.ndarray]) -> dict[str, float]:
    predicted, n = rows["predicted"], len(rows["y"])
    if not n:
        raise ValueError("No row has a target.")
    y, weights = (
        real_array(rows["y"], "the target", n),
        sample_weights(rows.get("weight"), "--weight", n),
    )
    if model.classes is not None:
        found = _of_classes(y.astype(int), predicted, weights)
    elif "group" in rows:
        found = _of_ranking(
            y, predicted, weights, columns.levels(columns.as_column(rows["group"]))[1]
        )
    else:
        found = _of_values(y, predicted, weights, model)
    return {"rows": n} | {name: float(value) for name, value in found.items()}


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
