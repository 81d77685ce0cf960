"""What a fit is asked to do: checked, and turned into a problem with its dataset."""

import warnings
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from gpuboost import limits
from gpuboost.backends.protocol import Backend
from gpuboost.boosting.constraints import resolve_constraints
from gpuboost.boosting.custom import UserFunction, search_start
from gpuboost.boosting.losses import Custom, Loss
from gpuboost.boosting.problem import Problem
from gpuboost.cluster.workers import Workers
from gpuboost.data.inference import Codes, extend_schema, infer_schema
from gpuboost.data.schema import Schema
from gpuboost.dataset.build import Input, Needs, build_dataset
from gpuboost.dataset.dataset import Dataset
from gpuboost.dataset.examples import Examples, Table
from gpuboost.model.links import Link
from gpuboost.model.model import Model
from gpuboost.runtime.cards import to_host
from gpuboost.training.defaults import COMPARED_ROWS, runs_trials
from gpuboost.training.memory import check_reading
from gpuboost.training.metrics import check_metric
from gpuboost.training.parameters import Parameters

VALIDATION_FRACTION = 0.1  # for early stopping without an evaluation set


@dataclass(frozen=True)
class Task:
    train: Table
    evals: Sequence[Table]
    loss: Loss
    classes: np.ndarray | None = None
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
    parameters: Parameters, task: Task, backend: Backend, workers: Workers
) -> tuple[Problem, Dataset]:
    loss, fraction = task.loss, parameters.validation_fraction
    if parameters.early_stopping_rounds and not task.evals:
        fraction = fraction or VALIDATION_FRACTION
    schema, inputs = _inputs(parameters, task, workers)
    constraints = resolve_constraints(
        parameters.monotone_constraints, parameters.interaction_constraints, schema, loss
    )
    if parameters.has_time:
        _warn_if_sorted(inputs[0].examples)
    # The order must not depend on what trials choose, so every table that may need it is permuted.
    order_matters = (
        bool(schema.category_columns)
        or parameters.pinned.get("boosting_type") == "ordered"
        or inputs[0].examples.shard.total <= COMPARED_ROWS
    )
    needs = Needs(
        max_bin=parameters.pinned.get("max_bin", limits.BINS),
        seed=parameters.random_state,
        monotone_columns=constraints.directions,
        has_time=parameters.has_time,
        permuted=order_matters and not parameters.has_time,
        holds_out=bool(fraction) or runs_trials(parameters),
        stratified=loss.link in (Link.BINARY, Link.SOFTMAX),
        digest=parameters.checkpoint_path is not None,
    )
    check_reading(backend, schema, sum(one.table.source.n_rows for one in inputs))
    dataset = build_dataset(inputs, schema, backend, needs)
    if fraction:
        dataset = _with_held_out(dataset, fraction)
    problem = Problem(
        backend=backend,
        workers=workers,
        constraints=constraints,
        loss=loss,
        units=loss.units(dataset.train),
        bias=_bias(task, dataset),
        seed=parameters.random_state,
        has_time=parameters.has_time,
    )
    return problem, dataset


def _inputs(parameters: Parameters, task: Task, workers: Workers) -> tuple[Schema, list[Input]]:
    schema, codes = _schema(parameters, task, workers)
    inputs: list[Input] = []
    for table in (task.train, *task.evals):
        if task.init_model is not None:
            raw = to_host(task.init_model.predict_raw(table.source, offset=table.offset))
            table = table._replace(offset=raw.reshape(len(raw), task.loss.n_outputs))
        inputs.append(Input.of(table, schema.all_codes(table.source) if inputs else codes, workers))
        if not inputs[-1].examples.shard.total:
            raise ValueError("class_weight and sample_weight leave every row a weight of zero.")
        task.loss.check(inputs[-1].examples)
    limits.check("rows", sum(one.examples.shard.total for one in inputs), limits.ROWS)
    return schema, inputs


def _schema(parameters: Parameters, task: Task, workers: Workers) -> tuple[Schema, Codes]:
    source, kept = task.train.source, task.train.kept
    if task.init_model is None:
        return infer_schema(source, parameters.cat_features, kept, workers)
    schema = task.init_model.ensemble.schema
    for column in parameters.cat_features:
        if schema.position(column, "cat_features") not in schema.category_columns:
            raise ValueError(f"cat_features names {column!r}, which init_model reads as numbers.")
    return extend_schema(schema, source, kept, workers)


def _with_held_out(dataset: Dataset, fraction: float) -> Dataset:
    assert dataset.train.shares is not None
    held_out = dataset.train.shares < fraction
    split = dataset.split(~held_out, held_out)
    train, held = split.sets
    if not train.shard.total or not held.shard.total:
        count = dataset.train.n_bundles
        raise ValueError(
            f"validation_fraction={fraction} cannot divide {count} row(s) or group(s)."
        )
    assert train.shares is not None
    shares = (train.shares - np.float32(fraction)) / np.float32(
        1 - fraction
    )  # to fill (0, 1) again
    return replace(
        split, train=replace(train, shares=shares), evals=(replace(held, class_weights=None),)
    )


def _bias(task: Task, dataset: Dataset) -> np.ndarray:
    if task.init_model is not None:
        return np.zeros(task.loss.n_outputs)
    if isinstance(task.loss, Custom) and task.classes is None:
        return search_start(UserFunction(task.loss.function, dataset.backend), dataset.train)
    return task.loss.start(dataset.train)


def _warn_if_sorted(examples: Examples) -> None:
    shard, y = examples.shard, examples.targets[:, 0]
    ends = shard.collect(np.concatenate([y[:1], y[-1:]]))  # for the steps from worker to worker
    steps = np.concatenate([np.diff(y), np.diff(ends)])
    if shard.total >= 20 and (shard.most(steps) > 0) != (shard.least(steps) < 0):
        warnings.warn(
            "has_time=True, but the rows are sorted by the target, so earlier rows say little "
            "about later ones. Sort the rows by time, or drop has_time.",
            stacklevel=2,
        )
