"""What a fit is asked to do: checked, and turned into a problem with its rows."""

import warnings
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from gpuboost import limits
from gpuboost.backends.protocol import Backend
from gpuboost.data.inference import extend_schema, infer_schema
from gpuboost.data.schema import Schema
from gpuboost.data.sources import Source
from gpuboost.model.model import Model
from gpuboost.training import permutations
from gpuboost.training.binning import find_binning
from gpuboost.training.constraints import resolve_constraints
from gpuboost.training.copies import with_copies_together
from gpuboost.training.custom import UserFunction, search_start
from gpuboost.training.defaults import runs_trials
from gpuboost.training.examples import Examples, Selection, weighted_rows
from gpuboost.training.losses import Custom, Loss
from gpuboost.training.metrics import check_metric
from gpuboost.training.parameters import Parameters
from gpuboost.training.problem import Problem

VALIDATION_FRACTION = 0.1  # for early stopping without an evaluation set


class Table(NamedTuple):
    """A checked table with its per-row arguments, as the fields of `Examples` after the schema."""

    source: Source
    targets: np.ndarray
    weights: np.ndarray | None
    offset: np.ndarray | None
    groups: np.ndarray | None


@dataclass(frozen=True)
class Task:
    train: Table
    evals: Sequence[Table]
    loss: Loss
    classes: np.ndarray | None = None
    class_weights: np.ndarray | None = None  # by row; they steer training, and no logged metric
    init_model: Model | None = None


def check_combination(parameters: Parameters, task: Task) -> None:
    for metric in parameters.eval_metric:
        check_metric(metric, task.loss)
    names = [getattr(metric, "name", metric) for metric in parameters.eval_metric]
    if len(set(names)) < len(names):
        raise ValueError(f"eval_metric repeats a name: {names}.")
    if task.evals and parameters.validation_fraction:
        raise ValueError("Give either eval_set or validation_fraction, not both.")
    if names and not (
        task.evals or parameters.validation_fraction or parameters.early_stopping_rounds
    ):
        raise ValueError("eval_metric needs rows to measure: give eval_set or validation_fraction.")
    if parameters.pinned.get("newton_steps", 1) > 1 and not task.loss.newton:
        raise ValueError(f"newton_steps above 1 has no meaning with loss={task.loss.name!r}.")
    if task.init_model is not None:
        first = task.init_model.ensemble
        if (first.link, len(first.bias)) != (task.loss.link, task.loss.n_outputs):
            raise ValueError(
                f"init_model was trained with loss={first.info.get('loss')!r} and has "
                f"{len(first.bias)} output(s), which this loss and y cannot continue."
            )


def pose(
    parameters: Parameters, task: Task, backend: Backend
) -> tuple[Problem, Selection, list[Selection]]:
    loss, table, seed = task.loss, task.train, parameters.random_state
    if task.class_weights is not None:
        table = table._replace(
            weights=task.class_weights * (1 if table.weights is None else table.weights)
        )
    schema = _schema(parameters, task, table)
    train, *evals = (_rows(one, schema, task) for one in (table, *task.evals))
    limits.check("rows", sum(map(len, [train, *evals])), limits.ROWS)
    constraints = resolve_constraints(parameters, schema, loss)
    max_bin = parameters.pinned.get("max_bin", limits.BINS)
    binning = find_binning(train, backend, max_bin, seed, constraints.directions)
    fraction = parameters.validation_fraction
    if parameters.early_stopping_rounds and not evals:
        fraction = fraction or VALIDATION_FRACTION
    if parameters.has_time:
        _warn_if_sorted(train.targets[:, 0])
    elif train.blocks is None and (
        fraction
        or schema.category_columns
        or parameters.pinned.get("boosting_type") != "plain"
        or runs_trials(parameters)
    ):
        train = with_copies_together(train, binning, backend)
    if fraction:
        held = permutations.holdout_share(train, seed, parameters.has_time, loss.link) < fraction
        if held.all() or not held.any():
            raise ValueError(
                f"validation_fraction={fraction} cannot divide {train.n_blocks} row(s) or group(s)."
            )
        train, held_out = permutations.split(train, held)
        evals = [replace(held_out, examples=replace(held_out.examples, weights=task.train.weights))]
    data = train.targets, train.weights
    units = loss.units(*data)
    if task.init_model is not None:
        bias = np.zeros(loss.n_outputs)
    elif isinstance(loss, Custom) and task.classes is None:
        bias = search_start(UserFunction(loss.function, backend), *data, train.offset)
    else:
        bias = loss.start(*data, train.offset)
    problem = Problem(
        backend, schema, binning, constraints, loss, units, bias, seed, parameters.has_time
    )
    return problem, train, evals


def _schema(parameters: Parameters, task: Task, table: Table) -> Schema:
    kept = None if table.weights is None else table.weights > 0
    if kept is not None and not kept.any():
        raise ValueError("class_weight and sample_weight leave every row with a weight of zero.")
    if task.init_model is None:
        return infer_schema(table.source, parameters.cat_features, kept)
    schema = task.init_model.ensemble.schema
    for column in parameters.cat_features:
        if schema.position(column, "cat_features") not in schema.category_columns:
            raise ValueError(f"cat_features names {column!r}, which init_model reads as numbers.")
    return extend_schema(schema, table.source, kept)


def _rows(table: Table, schema: Schema, task: Task) -> Selection:
    schema.locate(table.source)
    if task.init_model is not None:
        raw = task.init_model.predict_raw(table.source, offset=table.offset)
        raw = raw if isinstance(raw, np.ndarray) else raw.get()
        table = table._replace(offset=raw.reshape(len(raw), -1))
    rows = weighted_rows(Examples(table.source, schema, *table[1:]))
    task.loss.check(rows.targets)
    if rows.blocks is not None:
        limits.check("rows in a group", int(np.bincount(rows.blocks).max()), limits.GROUP_ROWS)
    return rows


def _warn_if_sorted(y: np.ndarray) -> None:
    rises, falls = (y[1:] > y[:-1]).any(), (y[1:] < y[:-1]).any()
    if len(y) >= 20 and rises != falls:
        warnings.warn(
            "has_time=True, but the rows are sorted by the target, so earlier rows say little "
            "about later ones. Sort the rows by time, or drop has_time.",
            stacklevel=2,
        )
