import tempfile
import time
import warnings
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any

import numpy as np
from typer import Option

from gpuboost.cli.cluster import Cluster
from gpuboost.cli.commands.explain import ranking
from gpuboost.cli.options import DataFile, Dialect, refuse_overwriting, with_groups
from gpuboost.cli.settings import Settings
from gpuboost.cli.tables import open_table
from gpuboost.cli.training_rows import Roles, TrainingRows
from gpuboost.data.fields import ColumnReport
from gpuboost.model.model import Model, check_model_name

_CLASS_LOSSES = ("log_loss", "exponential", "savage")
_SCORED_FRACTION = 0.2
_LISTED = 12  # columns in a line of the summary


@with_groups
def fit(
    data: DataFile,
    target: Annotated[str, Option(help="The column to predict.")],
    output: Annotated[Path, Option("--output", "-o")] = Path("model.gpb"),
    task: Annotated[
        str | None, Option(help="classification or regression; by default, as the target looks.")
    ] = None,
    eval_set: Annotated[Path | None, Option(help="A file of validation rows.")] = None,
    score: Annotated[
        bool, Option(help="If training yields no validation score, fit once more to get one.")
    ] = True,
    *,
    roles: Roles,
    cluster: Cluster,
    settings: Settings,
    dialect: Dialect,
) -> None:
    """Train a model on a file, and save it."""
    began = time.perf_counter()
    refuse_overwriting(output, data, eval_set)
    if roles.group and roles.groups:
        raise ValueError("--group trains a ranker, whose queries stay whole without --groups.")
    check_model_name(output)
    cluster.check()
    if task is None and settings.loss and not roles.group:
        task = "classification" if settings.loss in _CLASS_LOSSES else "regression"
    with open_table(data, dialect, [target]) as table:
        rows, layout = TrainingRows(table, target, roles, task), table.names
    del table  # so that a column's text is freed once it is read as numbers
    estimator = _estimator(task, rows.arguments, settings)
    for parameter, names in (("cat_features", rows.categorical), ("text_features", rows.texts)):
        estimator.set_params(**{parameter: [name for name in names if name in rows.features]})
    arguments = dict(rows.arguments)
    if eval_set:
        with open_table(eval_set, dialect, [target, *rows.features], [layout]) as other:
            arguments |= rows.evaluation_arguments(other)
    with cluster.joined():
        estimator.fit(**cluster.arguments(arguments))
        ensemble = estimator.model_.ensemble
        _save(Model(replace(ensemble, info=ensemble.info | rows.info)), output)
        weights = arguments.get("sample_weight", np.ones(len(arguments["y"])))
        _report(estimator, int(np.count_nonzero(weights)), output, time.perf_counter() - began)
        print(f"Validation: {_validation(estimator, cluster.arguments(rows.arguments), score)}")
    print(ranking(ensemble.schema.names, estimator.feature_importances_, 10, "share of gain"))


def _save(model: Model, output: Path) -> None:
    try:
        model.save_model(output)
    except OSError as error:
        rescued = Path(tempfile.mkdtemp(prefix="gpuboost-"), output.name)
        model.save_model(rescued)
        raise OSError(f"{error} The model was saved as {rescued} instead.") from None


def _estimator(task: str | None, rows: dict[str, Any], settings: Settings) -> Any:
    from gpuboost import GPUBoostClassifier, GPUBoostRanker, GPUBoostRegressor
    from gpuboost.estimators.labels import is_quantity

    kinds = {"classification": GPUBoostClassifier, "regression": GPUBoostRegressor}
    if task is not None and (task not in kinds or "group_id" in rows):
        raise ValueError("--task must be classification or regression, and cannot go with --group.")
    if task is None:
        task = "regression" if is_quantity(rows["y"]) else "classification"
    estimator = GPUBoostRanker() if "group_id" in rows else kinds[task]()
    for name in settings.given().keys() - estimator.get_params().keys():
        raise ValueError(
            f"--{name.replace('_', '-')} does not apply to {type(estimator).__name__}."
        )
    return estimator.set_params(**settings.given())


def _report(estimator: Any, n_rows: int, output: Path, seconds: float) -> None:
    ensemble = estimator.model_.ensemble
    classes = "" if ensemble.classes is None else f" for {len(ensemble.classes)} classes"
    print(f"Saved {output}: {estimator.n_estimators_} trees of {ensemble.info['loss']}{classes}")
    print(f"Device: {estimator.device_}; {n_rows:,} rows in {seconds:.1f} s")
    for heading, names in _readings(estimator.columns_).items():
        more = f" and {len(names) - _LISTED} more" if len(names) > _LISTED else ""
        print(f"{heading}: {', '.join(names[:_LISTED])}{more}")
    print(f"Settings: {', '.join(f'{name}={value}' for name, value in estimator.params_.items())}")


def _readings(columns: list[ColumnReport]) -> dict[str, list[str]]:
    """The columns' names under headings. One that is not used stands under two."""
    read: dict[str, list[str]] = {}
    unused: dict[str, list[str]] = {}
    for column in columns:
        form = column["date_format"] or ("decimal comma" if column["decimal"] == "," else "")
        heading = f"Read as {column['kind']}" + (f" ({form})" if form else "")
        read.setdefault(heading, []).append(column["name"])
        if not column["used"]:
            unused.setdefault(f"Not used, as {column['reason']}", []).append(column["name"])
    return dict(sorted(read.items())) | unused


def _validation(estimator: Any, rows: dict[str, Any], may_refit: bool) -> str:
    from sklearn.base import clone

    how = "on held-out rows" if estimator.evals_result_ else "in the trials that chose the settings"
    if not estimator.validation_scores_:
        if not may_refit or len(rows["y"]) < 20:
            return "none; give --eval-set or --validation-fraction"
        how = f"from a second fit without {_SCORED_FRACTION:.0%} of the rows"
        pinned = estimator.params_ | {
            "validation_fraction": _SCORED_FRACTION,
            "checkpoint_path": None,
        }
        with warnings.catch_warnings(action="ignore"):  # the first fit has given them
            estimator = clone(estimator).set_params(**pinned).fit(**rows)
    return (
        ", ".join(f"{name} {value:.6g}" for name, value in estimator.validation_scores_.items())
        + f" ({how})"
    )
