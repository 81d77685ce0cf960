"""The command `gpuboost evaluate`, which scores a model on a labelled file."""

import json
from collections.abc import Mapping
from typing import Annotated

import numpy as np
from typer import Option

from gpuboost.cli import by_row
from gpuboost.cli.options import DataFile, Dialect, DropMissing, ModelFile, Offset, with_groups
from gpuboost.cli.tables import layouts_of, model_batches, offset_column, open_table, target_of
from gpuboost.cli.training_rows import upper_bounds
from gpuboost.metrics import ndcg
from gpuboost.metrics.concordance import concordance
from gpuboost.model.links import Link
from gpuboost.model.model import Model, load_model
from gpuboost.tables import columns
from gpuboost.tables.by_row import real_array, sample_weights
from gpuboost.tables.sources import Source


@with_groups
def evaluate(
    model: ModelFile,
    data: DataFile,
    target: Annotated[str | None, Option(help="The label column; by default as in fit.")] = None,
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
    target, group = target or target_of(loaded).name, group or info.get("group")
    if not target or (info.get("loss") == "lambdamart") != (group is not None):
        raise ValueError("Name the column of labels with --target, and for a ranker also --group.")
    if link not in (Link.SOFTMAX, Link.SORTED, Link.GAUSSIAN) and len(loaded.ensemble.bias) > 1:
        raise ValueError("This model has several targets, which only Python can evaluate.")
    with open_table(data, dialect, [target, *loaded.feature_names], layouts_of(loaded)) as table:
        offset = offset_column(offset, loaded, table)
        given = {"y": target, "weight": weight, "group": group, "offset": offset}
        bounds = loaded.target_names if info.get("loss") == "aft" else []
        given["upper"] = bounds[1] if len(bounds) == 2 else info.get("upper")
        names = {key: name for key, name in given.items() if name}
        batches = [
            _scored(loaded, X, dict(zip(names, others, strict=True)), drop_missing_target)
            for X, others in model_batches(table, loaded, [*names.values()])
        ]
    rows = {key: np.concatenate([one[key] for one in batches]) for key in batches[0]}
    found = _metrics(loaded, rows)
    print(json.dumps(found) if as_json else "\n".join(f"{k:<18}{v:.7g}" for k, v in found.items()))


def _scored(
    model: Model, X: Source, others: Mapping[str, Source], drop_missing: bool
) -> dict[str, np.ndarray]:
    """Return the predictions and the `others` columns, for the rows that have a target."""
    found = {}
    for key, source in others.items():
        if key == "group":
            found[key] = by_row.labels(source)
        elif key == "y" and model.classes is not None:
            found[key] = by_row.class_numbers(source, model.classes, target_of(model).reading)
        elif key == "y":
            found[key] = by_row.numbers(source, target_of(model).reading)
        else:
            found[key] = by_row.remembered_numbers(source, model.ensemble.info)
    if "upper" in found:
        found["upper"] = upper_bounds(found["upper"])
    kept = by_row.kept_rows(found["y"], others["y"], drop_missing, are_classes=False)
    for key, source in others.items():
        by_row.refuse_missing(by_row.are_missing(found[key]) & kept, source)
    method = model.predict if model.classes is None else model.predict_proba
    found["predicted"] = method(
        X, offset=np.nan_to_num(found["offset"]) if "offset" in found else 0
    )
    return {key: vector[kept] for key, vector in found.items()}


def _metrics(model: Model, rows: dict[str, np.ndarray]) -> dict[str, float]:
    from gpuboost.metrics import summary  # scikit-learn is slow to import

    predicted, n = rows["predicted"], len(rows["y"])
    if not n:
        raise ValueError("No row has a target.")
    y = real_array(rows["y"], "the target", n)
    weights = sample_weights(rows.get("weight"), "--weight", n)
    if model.classes is not None:
        found = summary.class_scores(y.astype(int), predicted, weights)
    elif "group" in rows:
        queries = columns.levels(columns.as_column(rows["group"]))[1]
        found = {f"ndcg@{ndcg.CUTOFF}": ndcg.mean_ndcg(y, predicted, queries, weights)}
    elif model.ensemble.info.get("loss") == "aft":
        bounds = np.column_stack([y, rows.get("upper", y)])
        found = {"concordance": concordance(bounds, predicted, weights)}
    else:
        found = summary.value_scores(y, predicted, weights, model.ensemble.info)
    return {"rows": n} | {name: float(value) for name, value in found.items()}
