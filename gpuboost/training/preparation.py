"""From a task to the problem and the dataset that all its runs share."""

from collections.abc import Iterator
from copy import copy
from dataclasses import replace
from functools import partial

import numpy as np

from gpuboost import limits
from gpuboost.backends.protocol import Backend
from gpuboost.cluster.moves import count_distinct
from gpuboost.cluster.workers import ALONE, Workers
from gpuboost.dataset.build import Input, Needs, build_dataset
from gpuboost.dataset.dataset import Dataset
from gpuboost.dataset.examples import Examples, Table
from gpuboost.dataset.hashes import mixed
from gpuboost.dataset.order import in_stored_order
from gpuboost.dataset.sparse import find_sparse_inputs
from gpuboost.dataset.whole import all_rows, is_small, whole
from gpuboost.engine.memory import check_reading
from gpuboost.model.links import Link
from gpuboost.problem.constraints import resolve_constraints
from gpuboost.problem.losses import Loss, Units
from gpuboost.problem.problem import Problem
from gpuboost.problem.user_functions import UserFunction, search_start
from gpuboost.runtime.cards import to_host
from gpuboost.runtime.notices import warn
from gpuboost.tables.fields import RULES
from gpuboost.tables.inference import Codes, Declared, extend_schema, infer_schema
from gpuboost.tables.schema import Schema
from gpuboost.training.continuation import check_constraints
from gpuboost.training.parameters import STOPPING_FRACTION, Parameters
from gpuboost.training.task import Task, repeats_training
from gpuboost.training.tuning.search import COMPARED_ROWS, runs_trials
from gpuboost.validation.evidence import Evidence, Positions
from gpuboost.validation.split import Declarations, Split, decide_split

_NAMED = 20  # columns in a message


def prepare(
    parameters: Parameters, task: Task, backend: Backend, workers: Workers
) -> tuple[Problem, Dataset, Split]:
    """Read the tables, and decide which rows validate and in what order all are stored."""
    loss, fraction = task.loss, parameters.validation_fraction
    if parameters.early_stopping_rounds and not task.evals:
        fraction = fraction or STOPPING_FRACTION
    schema, inputs = _inputs(parameters, task, workers)
    constraints = resolve_constraints(
        parameters.monotone_constraints, parameters.interaction_constraints, schema, loss
    )
    if task.init_model is not None:
        check_constraints(task.init_model, constraints, schema, task.train.source, workers)
    train, shard = inputs[0], inputs[0].examples.shard
    if parameters.has_time:
        _warn_if_sorted(train.examples)
    declarations = Declarations(
        split=parameters.validation_split,
        has_time=parameters.has_time,
        groups=train.group_labels,
        are_queries=loss.ranks,
        stratified=loss.link in (Link.BINARY, Link.SOFTMAX),
        is_open=bool(fraction) or isinstance(parameters.cv, int) or runs_trials(parameters, loss),
    )
    has_statistics = bool(schema.category_columns or schema.term_columns)
    positions = Positions(shard.total)
    sampled_rows = np.zeros(0, np.int64)
    if declarations.may_compare_values(has_statistics):
        sampled_rows = shard.own_rows(positions.sampled)
    needs = Needs(
        max_bin=parameters.pinned.get("max_bin", limits.BINS),
        seed=parameters.random_state,
        monotone_columns=constraints.directions,
        digest=parameters.checkpoint_path is not None,
        sparse_inputs=find_sparse_inputs(task.train.source, schema, task.train.kept, shard),
        sampled_rows=sampled_rows,
    )
    n_rows = sum(one.table.source.n_rows for one in inputs)
    check_reading(backend, schema, n_rows, len(needs.sparse_inputs))
    dataset, sample = build_dataset(inputs, schema, backend, needs)
    _warn_of_unused(dataset.schema)
    if task.evals and declarations.is_open:  # the last set judges, unless it is the training set
        declarations = declarations._replace(is_open=repeats_training(dataset))
    evidence = Evidence(dataset, sample, positions)
    split, group_numbers = decide_split(declarations, evidence, _dates(schema, train))
    labels = [group_numbers, *(one.group_labels for one in inputs[1:])]
    dataset, move = in_stored_order(dataset, labels, _shuffling_seed(parameters, dataset))
    split = split.rearranged(move) if move else split
    dataset = replace(dataset, inherited=task.init_model is not None)
    _check_groups(dataset, loss, task.train.groups is not None)
    if fraction:
        dataset, split = _with_held_out(dataset, split, fraction, parameters.random_state)
    _check_gaps(dataset)
    holds_all_rows = workers.count > 1 and is_small(dataset, loss.n_outputs)
    if holds_all_rows:
        dataset, split = whole(dataset), split.rearranged(partial(all_rows, workers))
    units, bias = _start(task, loss, dataset)
    problem = Problem(
        backend=backend,
        workers=workers,
        constraints=constraints,
        loss=loss,
        units=units,
        bias=bias,
        seed=parameters.random_state,
        has_time=bool(parameters.has_time),
        for_new_groups=split.for_new_groups,
        oversampled=split.oversampled,
        classes=task.classes,
        class_factors=task.class_factors,
    )
    return problem.on_whole_rows() if holds_all_rows else problem, dataset, split


def on_other_rows(problem: Problem, task: Task, part: Dataset) -> Problem:
    """Return the problem of one worker's fold, which knows nothing of the held-out targets."""
    loss, alone = copy(task.loss), replace(problem, peers=ALONE)
    if part.train.has_missing_targets and not all(
        part.train.shard.tally(~np.isnan(y)) for y in part.train.targets.T
    ):
        return alone  # the fold has no value of some target from which to start
    units, bias = _start(task, loss, part)
    return replace(alone, loss=loss, units=units, bias=bias)


def _shuffling_seed(parameters: Parameters, dataset: Dataset) -> int | None:
    """The order must not depend on what trials choose, so it is random if it may matter."""
    order_matters = (
        bool(dataset.schema.category_columns or dataset.schema.term_columns)
        or parameters.pinned.get("boosting_type") == "ordered"
        or dataset.train.shard.total <= COMPARED_ROWS
    )
    return parameters.random_state if order_matters and not parameters.has_time else None


def _dates(schema: Schema, train: Input) -> Iterator[tuple[str, np.ndarray]]:
    """Yield the name and instants of each column of dates, and of an index of them, when asked."""

    def of_rows(instants: np.ndarray) -> np.ndarray:
        return train.weighty(np.where(np.isnan(instants), -np.inf, instants))

    for column in schema.date_columns:
        yield repr(schema.names[column]), of_rows(schema.first_numbers(train.table.source, column))
    if train.table.index_times is not None:
        yield "the index", of_rows(train.table.index_times)


def _check_groups(dataset: Dataset, loss: Loss, has_groups: bool) -> None:
    if has_groups and not loss.ranks and dataset.train.n_groups < 2:
        raise ValueError("groups has one value, so no group can be held out. Leave it out.")
    if loss.ranks:
        for examples in dataset.sets:
            largest = int(examples.shard.most(examples.group_sizes * 1.0))
            limits.check("rows in a group", largest, limits.GROUP_ROWS)


def _check_gaps(dataset: Dataset) -> None:
    train = dataset.train
    if train.has_missing_targets:
        for column, targets in enumerate(train.targets.T):
            if not train.shard.tally(~np.isnan(targets)):
                raise ValueError(f"Column {column} of y is missing in every training row. Drop it.")
    for examples in dataset.evals:
        if examples.has_missing_targets and not examples.shard.tally(~np.isnan(examples.targets)):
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
        if inputs:
            inputs.append(Input.of(table, schema.all_codes(table.source), workers))
        else:
            inputs.append(Input.of(table, codes, workers, with_origins=parameters.cv is not None))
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


def _with_held_out(
    dataset: Dataset, split: Split, fraction: float, seed: int
) -> tuple[Dataset, Split]:
    """Make a fraction of the training rows the evaluation set."""
    is_held_out = split.holdout.keys(dataset.train, split.stratified, seed) < fraction
    kept = np.flatnonzero(~is_held_out)
    divided = dataset.divided(kept, np.flatnonzero(is_held_out))
    if not all(one.shard.total for one in divided.sets):
        count = dataset.train.n_groups
        raise ValueError(
            f"validation_fraction={fraction} cannot divide {count} row(s) or group(s)."
        )
    return divided, split.rearranged(lambda by_row: by_row[kept])


def _start(task: Task, loss: Loss, dataset: Dataset) -> tuple[Units, np.ndarray]:
    """Return the units of training, and the raw output before any tree."""
    train = dataset.train
    units = loss.units(train)
    if task.init_model is not None:
        bias = np.zeros(loss.n_outputs)
    elif loss.function is not None and task.classes is None:
        bias = search_start(UserFunction(loss.function, dataset.backend), train)
    else:
        bias = loss.start(train)
    return loss.units_about(units, bias, train), bias


def _warn_if_sorted(examples: Examples) -> None:
    shard = examples.shard
    steps = shard.steps(examples.targets[:, 0])
    if shard.total >= 20 and (shard.most(steps) > 0) != (shard.least(steps) < 0):
        warn(
            "has_time=True, but the rows are sorted by the target, so earlier rows say little "
            "about later ones. Sort the rows by time, or drop has_time."
        )
