"""From a task to the problem and the dataset that all its runs share."""

from dataclasses import replace

import numpy as np

from gpuboost import limits
from gpuboost.backends.protocol import Backend
from gpuboost.boosting.constraints import resolve_constraints
from gpuboost.boosting.custom import UserFunction, search_start
from gpuboost.boosting.losses import Custom, LambdaMart, Loss
from gpuboost.boosting.problem import Problem
from gpuboost.cluster.moves import count_distinct
from gpuboost.cluster.workers import Workers
from gpuboost.dataset.build import Input, Needs, build_dataset
from gpuboost.dataset.copies import mixed
from gpuboost.dataset.dataset import Dataset
from gpuboost.dataset.examples import Examples, Table
from gpuboost.dataset.sparse import find_sparse_inputs
from gpuboost.dataset.timeline import find_times
from gpuboost.model.links import Link
from gpuboost.runtime.cards import to_host
from gpuboost.runtime.notices import warn
from gpuboost.tables.fields import RULES
from gpuboost.tables.inference import Codes, Declared, extend_schema, infer_schema
from gpuboost.tables.schema import Schema
from gpuboost.training.continuation import check_constraints
from gpuboost.training.memory import check_reading
from gpuboost.training.parameters import Parameters
from gpuboost.training.task import Task
from gpuboost.training.tuning.defaults import COMPARED_ROWS, runs_trials

VALIDATION_FRACTION = 0.1  # for early stopping without an evaluation set
_NAMED = 20  # columns in a message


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
    if task.init_model is not None:
        check_constraints(task.init_model, constraints, schema, task.train.source, workers)
    grouped = task.train.groups is not None and not isinstance(loss, LambdaMart)
    times = _times(parameters, schema, inputs[0], grouped)
    # The order must not depend on what trials choose, so every table that may need it is permuted.
    order_matters = (
        bool(schema.category_columns or schema.term_columns)
        or parameters.pinned.get("boosting_type") == "ordered"
        or inputs[0].examples.shard.total <= COMPARED_ROWS
    )
    sparse_inputs = find_sparse_inputs(
        task.train.source, schema, task.train.kept, inputs[0].examples.shard
    )
    needs = Needs(
        max_bin=parameters.pinned.get("max_bin", limits.BINS),
        seed=parameters.random_state,
        monotone_columns=constraints.directions,
        times=times,
        permuted=order_matters and not parameters.has_time,
        holds_out=bool(fraction) or runs_trials(parameters, loss),
        stratified=loss.link in (Link.BINARY, Link.SOFTMAX),
        digest=parameters.checkpoint_path is not None,
        sparse_inputs=sparse_inputs,
    )
    n_rows = sum(one.table.source.n_rows for one in inputs)
    check_reading(backend, schema, n_rows, len(sparse_inputs))
    dataset = build_dataset(inputs, schema, backend, needs)
    _warn_of_unused(dataset.schema)
    dataset = replace(dataset, inherited=task.init_model is not None)
    _check_bundles(dataset, loss, grouped)
    if fraction:
        dataset = _with_held_out(dataset, fraction)
    _check_gaps(dataset)
    units, bias = loss.units(dataset.train), _bias(task, dataset)
    if isinstance(loss, Custom) and task.classes is None:
        units = loss.units_about(bias, dataset.train)
    problem = Problem(
        backend=backend,
        workers=workers,
        constraints=constraints,
        loss=loss,
        units=units,
        bias=bias,
        seed=parameters.random_state,
        has_time=bool(parameters.has_time),
        forecasts=times is not None,
        grouped=grouped,
        classes=task.classes,
        class_factors=task.class_factors,
    )
    return problem, dataset


def _times(
    parameters: Parameters, schema: Schema, train: Input, grouped: bool
) -> np.ndarray | None:
    """When each training row happened, if they are in time order."""
    shard = train.examples.shard
    if parameters.has_time:
        _warn_if_sorted(train.examples)
        return shard.positions.astype(np.float64)
    if parameters.has_time is not None or grouped:
        return None
    source = train.table.source
    return find_times(
        (train.weighty(schema.first_numbers(source, c)) for c in schema.date_columns), shard
    )


def _check_bundles(dataset: Dataset, loss: Loss, grouped: bool) -> None:
    if grouped and dataset.train.n_bundles < 2:
        raise ValueError("groups has one value, so no group can be held out. Leave it out.")
    if isinstance(loss, LambdaMart):
        for examples in dataset.sets:
            largest = int(examples.shard.most(examples.bundle_sizes * 1.0))
            limits.check("rows in a group", largest, limits.GROUP_ROWS)


def _check_gaps(dataset: Dataset) -> None:
    train = dataset.train
    if train.has_gaps:
        for column, targets in enumerate(train.targets.T):
            if not train.shard.tally(~np.isnan(targets)):
                raise ValueError(f"Column {column} of y is missing in every training row. Drop it.")
    for examples in dataset.evals:
        if examples.has_gaps and not examples.shard.tally(~np.isnan(examples.targets)):
            raise ValueError("y is missing throughout an evaluation set.")


def _inputs(parameters: Parameters, task: Task, workers: Workers) -> tuple[Schema, list[Input]]:
    schema, codes = _schema(parameters, task, workers)
    if task.train.groups is not None:
        schema = _expecting_new_groups(schema, codes, task.train, workers)
    inputs: list[Input] = []
    for table in (task.train, *task.evals):
        if task.init_model is not None:
            raw = to_host(task.init_model.predict_raw(table.source, offset=table.offset))
            table = table._replace(offset=raw.reshape(len(raw), task.loss.n_outputs))
        inputs.append(Input.of(table, schema.all_codes(table.source) if inputs else codes, workers))
        if not inputs[-1].examples.shard.total:
            raise ValueError("class_weight and sample_weight leave every row a weight of zero.")
        task.loss.check(inputs[-1].examples)
    counts = [one.examples.shard.total for one in inputs]
    if parameters.return_train_score:
        counts.append(counts[0])
    limits.check("rows", sum(counts), limits.ROWS)
    return schema, inputs


def _schema(parameters: Parameters, task: Task, workers: Workers) -> tuple[Schema, Codes]:
    source, kept = task.train.source, task.train.kept
    declared = Declared(
        parameters.cat_features, parameters.text_features, parameters.monotone_constraints
    )
    if task.init_model is None:
        return infer_schema(source, declared, kept, workers)
    return extend_schema(task.init_model.ensemble.schema, source, declared, kept, workers)


def _expecting_new_groups(schema: Schema, codes: Codes, train: Table, workers: Workers) -> Schema:
    """A column whose levels keep to one group each will have new ones in new groups."""
    assert train.groups is not None
    fields, kept = list(schema.fields), slice(None) if train.kept is None else train.kept
    for column, its_codes in zip(schema.category_columns, codes, strict=True):
        field = fields[column]
        if field.closed:
            n_pairs = count_distinct(
                workers, mixed(np.zeros(1, np.uint64), [train.groups[kept], its_codes[kept]])
            )
            fields[column] = replace(field, closed=n_pairs > 2 * len(field.levels))
    return replace(schema, fields=tuple(fields))


def _warn_of_unused(schema: Schema) -> None:
    for reason in RULES:
        names = [repr(field.name) for field in schema.fields if field.unused == reason]
        if names:
            more = f" and {len(names) - _NAMED} more" if len(names) > _NAMED else ""
            subject = "Column" if len(names) == 1 else "Each of the columns"
            warn(f"{subject} {', '.join(names[:_NAMED])}{more} is left out: {reason}.")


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
    shares = (train.shares - np.float32(fraction)) / np.float32(1 - fraction)  # in (0, 1) again
    return replace(split, train=replace(train, shares=shares))


def _bias(task: Task, dataset: Dataset) -> np.ndarray:
    if task.init_model is not None:
        return np.zeros(task.loss.n_outputs)
    if isinstance(task.loss, Custom) and task.classes is None:
        return search_start(UserFunction(task.loss.function, dataset.backend), dataset.train)
    return task.loss.start(dataset.train)


def _warn_if_sorted(examples: Examples) -> None:
    shard = examples.shard
    steps = shard.steps(examples.targets[:, 0])
    if shard.total >= 20 and (shard.most(steps) > 0) != (shard.least(steps) < 0):
        warn(
            "has_time=True, but the rows are sorted by the target, so earlier rows say little "
            "about later ones. Sort the rows by time, or drop has_time."
        )
