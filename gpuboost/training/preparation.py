"""Turns a task into the problem, the dataset and the split that all runs of its fit use."""

from collections.abc import Iterator
from copy import copy
from dataclasses import replace
from functools import partial

import numpy as np

from gpuboost import limits
from gpuboost.backends.protocol import Backend
from gpuboost.cluster.moves import count_distinct
from gpuboost.cluster.workers import Workers
from gpuboost.dataset.build import build_dataset
from gpuboost.dataset.dataset import Dataset
from gpuboost.dataset.examples import Examples, LabelledTable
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
from gpuboost.validation.evidence import Evidence, PositionSample
from gpuboost.validation.split import Declarations, ValidationSplit, decide_split

_NAMED = 20  # columns in a message


def prepare(
    parameters: Parameters, task: Task, backend: Backend, workers: Workers
) -> tuple[Problem, Dataset, ValidationSplit]:
    """Read the tables, and decide which rows validate and in what order all are stored."""
    loss, fraction = task.loss, parameters.validation_fraction
    if parameters.early_stopping_rounds and not task.evals:
        fraction = fraction or STOPPING_FRACTION
    schema, codes = _schema(parameters, task, workers)
    if task.train.groups is not None:
        schema = _expecting_new_groups(schema, codes, task.train, workers)
    tables = [_with_initial_offset(table, task) for table in (task.train, *task.evals)]
    sets = _checked_examples(parameters, tables, loss, workers)
    constraints = resolve_constraints(
        parameters.monotone_constraints, parameters.interaction_constraints, schema, loss
    )
    if task.init_model is not None:
        check_constraints(task.init_model, constraints, schema, task.train.source, workers)
    train, shard = tables[0], sets[0].shard
    if parameters.has_time:
        _warn_if_sorted(sets[0])
    declarations = Declarations(
        split=parameters.validation_split,
        has_time=parameters.has_time,
        groups=train.kept_groups,
        are_queries=loss.ranks,
        stratified=loss.link in (Link.BINARY, Link.SOFTMAX),
        holds_out_rows=bool(fraction)
        or isinstance(parameters.cv, int)
        or runs_trials(parameters, loss),
    )
    has_statistics = bool(schema.category_columns or schema.term_columns)
    positions = PositionSample(shard.total)
    sampled_rows = np.zeros(0, np.int64)
    if declarations.may_compare_values(has_statistics):
        sampled_rows = shard.own_rows(positions.sampled)
    sparse_inputs = find_sparse_inputs(train.source, schema, train.kept, shard)
    check_reading(backend, schema, sum(one.source.n_rows for one in tables), len(sparse_inputs))
    dataset, sample = build_dataset(
        tables,
        sets,
        codes,
        schema,
        backend,
        max_bin=parameters.pinned.get("max_bin", limits.BINS),
        seed=parameters.random_state,
        monotone_columns=constraints.directions,
        sparse_inputs=sparse_inputs,
        sampled_rows=sampled_rows,
        with_digest=parameters.checkpoint_path is not None,
    )
    _warn_of_unused(dataset.schema)
    # An evaluation set judges in place of held-out rows, unless it is the training table.
    if task.evals and declarations.holds_out_rows:
        declarations = declarations._replace(holds_out_rows=repeats_training(dataset))
    evidence = Evidence(dataset, sample, positions)
    split, group_numbers = decide_split(declarations, evidence, _dates(schema, train))
    labels = [group_numbers, *(one.kept_groups for one in tables[1:])]
    dataset, move = in_stored_order(dataset, labels, _shuffling_seed(parameters, dataset))
    split = split.rearranged(move) if move else split
    dataset = replace(dataset, inherited=task.init_model is not None)
    _check_groups(dataset, loss, task.train.groups is not None)
    if fraction:
        dataset, split = _with_held_out(dataset, split, fraction, parameters.random_state)
    _check_missing_targets(dataset)
    if workers.count > 1 and is_small(dataset, loss.n_outputs):
        dataset, split = whole(dataset), split.rearranged(partial(all_rows, workers))
    units, bias = _start(task, loss, dataset)
    problem = Problem(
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
    return problem, dataset, split


def on_other_rows(problem: Problem, task: Task, fold: Dataset) -> Problem:
    """Return the problem for one fold of `cv`.

    Its units and its start value come from the fold's own training rows, so that they carry nothing
    of the held-out targets.
    """
    if fold.train.has_missing_targets and not all(
        fold.train.shard.tally(~np.isnan(y)) for y in fold.train.targets.T
    ):
        return problem  # the fold has no value of some target from which to start
    loss = copy(task.loss)
    units, bias = _start(task, loss, fold)
    return replace(problem, loss=loss, units=units, bias=bias)


def _shuffling_seed(parameters: Parameters, dataset: Dataset) -> int | None:
    """Return the seed that shuffles the training rows, or None to keep their order.

    The order is fixed before trials run, so it is random whenever any of their choices may need it.
    """
    order_matters = (
        bool(dataset.schema.category_columns or dataset.schema.term_columns)
        or parameters.pinned.get("boosting_type") == "ordered"
        or dataset.train.shard.total <= COMPARED_ROWS
    )
    return parameters.random_state if order_matters and not parameters.has_time else None


def _dates(schema: Schema, train: LabelledTable) -> Iterator[tuple[str, np.ndarray]]:
    """Yield the name and the (rows,) instants of each column of dates, and of an index of dates."""

    def of_rows(instants: np.ndarray) -> np.ndarray:
        return train.drop_zero_weight_rows(np.where(np.isnan(instants), -np.inf, instants))

    for column in schema.date_columns:
        yield repr(schema.names[column]), of_rows(schema.first_numbers(train.source, column))
    if train.index_times is not None:
        yield "the index", of_rows(train.index_times)


def _check_groups(dataset: Dataset, loss: Loss, has_groups: bool) -> None:
    if has_groups and not loss.ranks and dataset.train.n_groups < 2:
        raise ValueError("groups has one value, so no group can be held out. Leave it out.")
    if loss.ranks:
        for examples in dataset.sets:
            largest = int(examples.shard.most(examples.group_sizes * 1.0))
            limits.check("rows in a group", largest, limits.GROUP_ROWS)


def _check_missing_targets(dataset: Dataset) -> None:
    train = dataset.train
    if train.has_missing_targets:
        for column, targets in enumerate(train.targets.T):
            if not train.shard.tally(~np.isnan(targets)):
                raise ValueError(f"Column {column} of y is missing in every training row. Drop it.")
    for examples in dataset.evals:
        if examples.has_missing_targets and not examples.shard.tally(~np.isnan(examples.targets)):
            raise ValueError("y is missing throughout an evaluation set.")


def _with_initial_offset(table: LabelledTable, task: Task) -> LabelledTable:
    """Make the raw output of a continued model the table's offset, so that new trees add to it."""
    if task.init_model is None:
        return table
    raw = to_host(task.init_model.predict_raw(table.source, offset=table.offset))
    return replace(table, offset=raw.reshape(len(raw), task.loss.n_outputs))


def _checked_examples(
    parameters: Parameters, tables: list[LabelledTable], loss: Loss, workers: Workers
) -> list[Examples]:
    """Return each table's examples, and refuse those that the loss or the limits do not allow."""
    sets = [tables[0].examples(workers, with_origins=parameters.cv is not None)]
    sets += [table.examples(workers) for table in tables[1:]]
    for examples in sets:
        if not examples.shard.total:
            raise ValueError("class_weight and sample_weight leave every row a weight of zero.")
        loss.check(examples)
    n_rows = sum(examples.shard.total for examples in sets)
    n_repeated = sets[0].shard.total if parameters.return_train_score else 0
    limits.check("rows", n_rows + n_repeated, limits.ROWS)
    return sets


def _schema(parameters: Parameters, task: Task, workers: Workers) -> tuple[Schema, Codes]:
    """Decide how each column is read, and return that with the training rows' category codes."""
    source, kept = task.train.source, task.train.kept
    declared = Declared(
        parameters.cat_features, parameters.text_features, parameters.monotone_constraints
    )
    if task.init_model is None:
        return infer_schema(source, declared, kept, workers)
    return extend_schema(task.init_model.ensemble.schema, source, declared, kept, workers)


def _expecting_new_groups(
    schema: Schema, codes: Codes, train: LabelledTable, workers: Workers
) -> Schema:
    """Mark each column whose levels keep to one group each, since new groups will bring new
    levels."""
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
    dataset: Dataset, split: ValidationSplit, fraction: float, seed: int
) -> tuple[Dataset, ValidationSplit]:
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
