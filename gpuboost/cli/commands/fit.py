"""The command `gpuboost fit`, which trains a model on a file."""

import sys
import tempfile
import time
from dataclasses import replace
from itertools import count
from pathlib import Path
from typing import Annotated, Any

import numpy as np
from typer import Exit, Option

from gpuboost.cli.cluster import Cluster
from gpuboost.cli.commands.explain import ranking
from gpuboost.cli.options import DataFile, Dialect, refuse_overwriting, with_groups
from gpuboost.cli.report import report, validation
from gpuboost.cli.settings import EstimatorOptions
from gpuboost.cli.tables import open_table, target_of
from gpuboost.cli.training_rows import Roles, TrainingRows
from gpuboost.model.model import Model, check_model_name, load_model
from gpuboost.tables.fields import Reading

_CLASS_LOSSES = ("exponential", "savage")
_INTERRUPTED = 130  # the exit status after Ctrl-C


@with_groups
def fit(
    data: DataFile,
    target: Annotated[str, Option(help="The column to predict.")],
    output: Annotated[Path, Option("--output", "-o", help="The model file.")] = Path("model.gpb"),
    task: Annotated[
        str | None, Option(help="classification or regression; by default found from the target.")
    ] = None,
    eval_set: Annotated[Path | None, Option(help="A file of validation rows.")] = None,
    init_model: Annotated[Path | None, Option(help="A model to add the new trees to.")] = None,
    score: Annotated[
        bool, Option(help="If training yields no validation score, fit once more to get one.")
    ] = True,
    *,
    roles: Roles,
    cluster: Cluster,
    settings: EstimatorOptions,
    dialect: Dialect,
) -> None:
    """Train a model on a file, and save it."""
    began = time.perf_counter()
    refuse_overwriting(output, data, eval_set, init_model)
    if roles.group and roles.groups:
        raise ValueError("Leave out --groups: with --group, each query is already kept whole.")
    check_model_name(output)
    cluster.check()
    earlier = None
    if init_model is not None:
        earlier = load_model(init_model)
        roles = _continuing(roles, earlier)
    parameters = _parameters(settings, roles, earlier)
    task = _known_task(task, parameters.get("loss"), roles, earlier)
    known = Reading() if earlier is None else target_of(earlier).reading
    with open_table(data, dialect, [target]) as table:
        rows, layout = TrainingRows(table, target, roles, task, known), table.names
    del table  # so that a column's text is freed once it is read as numbers
    estimator = _estimator(task, rows.arguments, parameters)
    estimator.set_params(monotone_constraints=rows.directions or None)
    for parameter, names in (("cat_features", rows.categorical), ("text_features", rows.texts)):
        estimator.set_params(**{parameter: [name for name in names if name in rows.features]})
    training: dict[str, Any] = rows.arguments | {"init_model": earlier}
    arguments = dict(training)
    if eval_set:
        with open_table(eval_set, dialect, [target, *rows.features], [layout]) as other:
            arguments |= rows.evaluation_arguments(other)
    with cluster.joined():
        try:
            estimator.fit(**cluster.arguments(arguments))
        except KeyboardInterrupt:
            print(f"gpuboost: interrupted. {_keep(estimator, rows, output)}", file=sys.stderr)
            raise Exit(_INTERRUPTED) from None
        _save(estimator.model_, rows, output)
        weights = arguments.get("sample_weight", np.ones(len(arguments["y"])))
        report(estimator, int(np.count_nonzero(weights)), output, time.perf_counter() - began)
        scores = validation(estimator, cluster.arguments(training), score, earlier is not None)
        print(f"Validation: {scores}")
    model = estimator.model_
    print(ranking(model.feature_names, model.feature_importances_, 10, "fraction of gain"))


def _continuing(roles: Roles, earlier: Model) -> Roles:
    """Return the roles with the earlier model's columns of queries and of upper bounds."""
    info = earlier.ensemble.info
    roles = replace(
        roles, group=roles.group or info.get("group"), upper=roles.upper or info.get("upper")
    )
    if (info.get("loss") == "lambdamart") != bool(roles.group):
        raise ValueError("Give --group if --init-model is a ranker, and leave it out if not.")
    return roles


def _parameters(settings: EstimatorOptions, roles: Roles, earlier: Model | None) -> dict[str, Any]:
    """Return the estimator's parameters. A continued model keeps its loss unless one is named."""
    from gpuboost.estimators.saved import loss_of

    given = settings.given()
    if "loss" in given:
        given["loss"] = given["loss"].lower()
    elif earlier is not None:
        given = loss_of(earlier) | given
    if roles.upper and given.setdefault("loss", "aft") != "aft":
        raise ValueError("--upper can be used only with --loss aft.")
    return given


def _known_task(
    task: str | None, loss: str | None, roles: Roles, earlier: Model | None
) -> str | None:
    """Return the task that the options imply, or None if the target must decide it."""
    from gpuboost.estimators.regressor import LOSSES

    if task is not None or roles.group:
        return task and task.lower()
    if earlier is not None:
        return "regression" if earlier.classes is None else "classification"
    if loss in _CLASS_LOSSES:
        return "classification"
    if loss in LOSSES and loss != "log_loss":  # which both tasks have
        return "regression"
    return None


def _keep(estimator: Any, rows: TrainingRows, output: Path) -> str:
    """Save the trees so far after Ctrl-C, never over another file, and return a message."""
    if not hasattr(estimator, "model_"):
        return "No tree was finished, so nothing was saved."
    path, numbers = output, count(1)
    while path.exists():
        path = output.with_stem(f"{output.stem}-interrupted-{next(numbers)}")
    _save(estimator.model_, rows, path)
    return (
        f"Saved the {estimator.n_estimators_} trees so far as {path}; --init-model continues them."
    )


def _save(model: Model, rows: TrainingRows, output: Path) -> None:
    info, targets = model.ensemble.info | rows.info, rows.targets(model.classes is not None)
    model = Model(replace(model.ensemble, info=info, targets=targets))
    try:
        model.save_model(output)
    except OSError as error:
        rescued = Path(tempfile.mkdtemp(prefix="gpuboost-"), output.name)
        model.save_model(rescued)
        raise OSError(f"{error} The model was saved as {rescued} instead.") from None


def _estimator(task: str | None, rows: dict[str, Any], parameters: dict[str, Any]) -> Any:
    from gpuboost import GPUBoostClassifier, GPUBoostRanker, GPUBoostRegressor
    from gpuboost.estimators.labels import is_quantity

    kinds = {"classification": GPUBoostClassifier, "regression": GPUBoostRegressor}
    if task is not None and (task not in kinds or "group_id" in rows):
        raise ValueError("--task must be classification or regression, and cannot go with --group.")
    if task is None:
        y = rows["y"]
        # With the log loss, whole numbers are classes however many there are.
        are_values = y.dtype.kind == "f" if "loss" in parameters else is_quantity(y)
        task = "regression" if are_values else "classification"
    estimator = GPUBoostRanker() if "group_id" in rows else kinds[task]()
    foreign = sorted(parameters.keys() - estimator.get_params().keys())
    if foreign:
        option = "--" + foreign[0].replace("_", "-")
        raise ValueError(f"{option} does not apply to {type(estimator).__name__}.")
    return estimator.set_params(**parameters)
