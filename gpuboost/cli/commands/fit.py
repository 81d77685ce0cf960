import math
import tempfile
import time
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Annotated, Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from typer import Option

from gpuboost.cli.commands.explain import ranking
from gpuboost.cli.names import find
from gpuboost.cli.options import DataFile, Dialect, refuse_overwriting, with_groups
from gpuboost.cli.settings import Names, Settings
from gpuboost.cli.tables import ParquetTable, Table, open_table, whole
from gpuboost.data.columns import as_column
from gpuboost.data.schema import Field
from gpuboost.model.model import Model

_MOST_GUESSED_CLASSES = 10  # a target of whole numbers with more values is a quantity
_CLASS_LOSSES = ("log_loss", "exponential", "savage")
_SCORED_FRACTION = 0.2


@dataclass(frozen=True)
class Roles:
    """What the columns of the file are for."""

    weight: Annotated[str | None, Option(help="A column of row weights.")] = None
    group: Annotated[str | None, Option(help="A column of queries, to train a ranker.")] = None
    groups: Annotated[
        str | None, Option(help="A column of customers or the like, if the model is for new ones.")
    ] = None
    offset: Annotated[str | None, Option(help="A column to add to the raw output.")] = None
    ignore: Annotated[Names, Option(help="A column to leave out. Repeatable.")] = None
    categorical: Annotated[
        Names, Option("--categorical", "--cat-features", help="A column of codes. Repeatable.")
    ] = None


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
    settings: Settings,
    dialect: Dialect,
) -> None:
    """Train a model on a file, and save it."""
    began = time.perf_counter()
    refuse_overwriting(output, data, eval_set)
    if roles.group and roles.groups:
        raise ValueError("--group trains a ranker, whose queries stay whole without --groups.")
    with open_table(data, dialect, [target]) as table:
        target = find(target, table.names, data)
        rows, categorical = _training_rows(table, target, roles, task)
    estimator = _estimator(task, rows, settings).set_params(cat_features=categorical)
    arguments = dict(rows)
    if eval_set:
        arguments |= _evaluation_rows(eval_set, dialect, rows, target, roles, categorical)
    estimator.fit(**arguments)
    ensemble = estimator.model_.ensemble
    info = ensemble.info | {"target": target} | ({"group": roles.group} if roles.group else {})
    _save(Model(replace(ensemble, info=info)), output)
    _report(estimator, len(rows["y"]), output, time.perf_counter() - began)
    print(f"Validation: {_validation(estimator, rows, score)}")
    print(ranking(ensemble.schema.names, estimator.feature_importances_, 10, "share of gain"))


def _save(model: Model, output: Path) -> None:
    try:
        model.save_model(output)
    except OSError as error:
        rescued = Path(tempfile.mkdtemp(prefix="gpuboost-"), output.name)
        model.save_model(rescued)
        raise OSError(f"{error} The model was saved as {rescued} instead.") from None


def _by_row(table: Table, target: str, roles: Roles, y: Field | str) -> dict[str, Any]:
    """For each argument of `fit` that has an entry a row: its column, and how to read it."""
    named = {
        "y": (target, y),
        "sample_weight": (roles.weight, Field("", "number")),
        "group_id": (roles.group, "category"),
        "groups": (roles.groups, "category"),
        "offset": (roles.offset, Field("", "number")),
    }
    return {
        key: (find(name, table.names, table.path), how)
        for key, (name, how) in named.items()
        if name
    }


def _training_rows(
    table: Table, target: str, roles: Roles, task: str | None
) -> tuple[dict[str, Any], list[str]]:
    ignored, categorical = (
        [find(name, table.names, table.path) for name in names or ()]
        for names in (roles.ignore, roles.categorical)
    )
    y = (
        Field("", "number")
        if task == "regression"
        else "category"
        if target in categorical
        else "auto"
    )
    by_row = _by_row(table, target, roles, y)
    left_out = {*ignored, *(name for name, _ in by_row.values())}
    features = [name for name in table.names if name not in left_out]
    if not features:
        raise ValueError(f"{table.path} has no column to learn from besides {sorted(left_out)}.")
    if isinstance(table, ParquetTable):  # which is binned batch by batch, never held whole
        columns = whole(table, [*by_row.values()])
        table.source.keep(features)
        X: Any = table.source
    else:
        wanted = [(name, "category" if name in categorical else "auto") for name in features]
        columns = whole(table, [*by_row.values(), *wanted])
        X = pa.table(columns[len(by_row) :], features)
        categorical = [field.name for field in X.schema if pa.types.is_string(field.type)]
    return {"X": X} | _vectors(by_row, columns, table.path), [
        n for n in categorical if n in features
    ]


def _vectors(by_row: dict[str, Any], columns: list, path: Path) -> dict[str, np.ndarray]:
    vectors = {}
    for (key, (name, _)), column in zip(by_row.items(), columns, strict=False):
        row = pc.index(column.is_null(nan_is_null=True), True).as_py()
        if row >= 0:
            raise ValueError(
                f"{path}: column {name!r} is missing in data row {row + 1}. Fill or drop such rows."
            )
        vectors[key] = np.asarray(as_column(column))
    y = vectors["y"]
    if y.dtype.kind == "f" and _ends_in_total(y):
        raise ValueError(f"{path}: the last row's target is the total of the others. Remove it.")
    if y.dtype.kind == "f" and np.abs(y).max() < 2**53 and not np.any(y % 1):
        vectors["y"] = y.astype(np.int64)
    return vectors


def _ends_in_total(y: np.ndarray) -> bool:
    largest = len(y) >= 10 and abs(y[-1]) > np.abs(y[:-1]).max()
    return largest and math.isclose(y[-1], y[:-1].sum(), rel_tol=1e-4)


def _evaluation_rows(
    path: Path, dialect: Dialect, train: dict, target: str, roles: Roles, categorical: list[str]
) -> dict[str, Any]:
    names = train["X"].column_names if isinstance(train["X"], pa.Table) else train["X"].names
    with open_table(path, dialect, [target, *names]) as table:
        roles = replace(roles, groups=None)
        by_row = _by_row(table, target, roles, "category" if train["y"].dtype == object else "auto")
        wanted = [
            (find(n, table.names, path), "category" if n in categorical else "auto") for n in names
        ]
        columns = whole(table, [*by_row.values(), *wanted])
    vectors = _vectors(by_row, columns, path)
    pair = pa.table(columns[len(by_row) :], list(names)), vectors.pop("y")
    return {"eval_set": pair} | {f"{key}_eval_set": [one] for key, one in vectors.items()}


def _estimator(task: str | None, rows: dict[str, Any], settings: Settings) -> Any:
    from gpuboost import GPUBoostClassifier, GPUBoostRanker, GPUBoostRegressor

    kinds = {"classification": GPUBoostClassifier, "regression": GPUBoostRegressor}
    y = rows["y"]
    if task is not None and (task not in kinds or "group_id" in rows):
        raise ValueError("--task must be classification or regression, and cannot go with --group.")
    if task is None and settings.loss:
        task = "classification" if settings.loss in _CLASS_LOSSES else "regression"
    elif task is None:
        few = y.dtype.kind in "iu" and len(np.unique(y)) <= _MOST_GUESSED_CLASSES
        task = "classification" if few or y.dtype.kind in "bO" else "regression"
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
    for kind in sorted({field.kind for field in ensemble.schema.fields}):
        names = [field.name for field in ensemble.schema.fields if field.kind == kind]
        more = f" and {len(names) - 12} more" if len(names) > 12 else ""
        print(f"Read as {kind}: {', '.join(names[:12])}{more}")
    print(f"Settings: {', '.join(f'{name}={value}' for name, value in estimator.params_.items())}")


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
        estimator = clone(estimator).set_params(**pinned).fit(**rows)
    return (
        ", ".join(f"{name} {value:.6g}" for name, value in estimator.validation_scores_.items())
        + f" ({how})"
    )
