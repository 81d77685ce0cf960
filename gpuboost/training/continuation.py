"""Checks that an `init_model` keeps the constraints of the fit that continues it.

New trees can keep a constraint, but cannot undo what earlier trees did against it.
"""

import numpy as np

from gpuboost.cluster.workers import Workers
from gpuboost.model import features
from gpuboost.model.ensemble import Ensemble
from gpuboost.model.inputs import Inputs
from gpuboost.model.links import Link
from gpuboost.model.model import Model
from gpuboost.model.prediction.cpu import Predictor
from gpuboost.problem.constraints import Constraints
from gpuboost.runtime.hashing import spread_sample
from gpuboost.tables.encoding import Batch, dense
from gpuboost.tables.schema import Schema
from gpuboost.tables.sources import Source

_PROBED_ROWS = 500
_ROUNDING = 1e-6  # of the size of the outputs


def check_constraints(
    model: Model, constraints: Constraints, schema: Schema, source: Source, workers: Workers
) -> None:
    """Raise if the model breaks a constraint. `constraints` number the columns as `schema` does,
    which extends the model's own."""
    if not constraints.directions and not constraints.groups:
        return
    ensemble = model.ensemble
    place_of = {name: column for column, name in enumerate(schema.names)}
    columns = [
        frozenset(
            place_of[ensemble.schema.names[c]]
            for c in features.source_columns(one, ensemble.schema)
        )
        for one in ensemble.features
    ]
    if constraints.groups and not _keeps_groups(ensemble, columns, constraints):
        raise ValueError(
            "init_model joins columns that interaction_constraints keep apart. Train both models "
            "with the constraints."
        )
    batch = next(Inputs(ensemble.schema).on_host(source)[0], None)
    for column, direction in constraints.directions.items():
        reading = [
            one for one, its in zip(ensemble.features, columns, strict=True) if column in its
        ]
        kept = not reading or batch is None or _is_monotone(ensemble, reading, batch, direction)
        if not all(workers.gather(kept)):
            raise ValueError(
                f"init_model is not monotone in {schema.names[column]!r} as monotone_constraints "
                "asks. Train both models with the constraint."
            )


def _keeps_groups(
    ensemble: Ensemble, columns: list[frozenset[int]], constraints: Constraints
) -> bool:
    """Say whether every branch stays within one interaction group. `columns` is by feature."""
    nodes = ensemble.trees.nodes
    masks = np.array([constraints.mask(its) for its in columns])
    open_groups = np.full((len(nodes.feature), constraints.n_words), -1)  # to each node's branch
    for splits in nodes.splits_by_depth:
        left = open_groups[splits] & masks[nodes.feature[splits]]
        if not left.any(axis=1).all():
            return False
        open_groups[nodes.target[splits]] = open_groups[nodes.target[splits] + 1] = left
    return True


def _is_monotone(
    ensemble: Ensemble, reading: list[features.Feature], batch: Batch, direction: int
) -> bool:
    """Test a sample of rows across every border of one column. `reading` lists its features."""
    numerics = [
        one
        for one in reading
        if isinstance(one, features.Numeric) and _is_value(one.input, ensemble.schema)
    ]
    if len(numerics) < len(reading):  # it is in a derived feature, or a calendar part is used
        return False
    rows = spread_sample(0, batch.n_rows, _PROBED_ROWS)
    numbers, terms = dense(batch.numbers[rows]), tuple(one[rows] for one in batch.terms)
    probe = Batch(numbers.astype(np.float64), batch.codes.take(rows, axis=1), terms)
    values = np.unique(np.concatenate([[np.inf], *(one.borders for one in numerics)]))
    predictor = Predictor(ensemble)
    raw = np.zeros((len(values), len(rows), len(ensemble.bias)))
    for value, out in zip(values, raw, strict=True):
        probe.numbers[:, numerics[0].input] = value
        predictor.add_to_rows(probe, out, 0, len(rows))
    if ensemble.link == Link.GAUSSIAN:  # the spread is free
        raw = raw[..., :1]
    return bool(np.all(direction * np.diff(raw, axis=0) >= -_ROUNDING * np.abs(raw).max()))


def _is_value(number: int, schema: Schema) -> bool:
    """Tell whether a numeric input is its column's value, and no calendar part or length."""
    field = schema.fields[schema.number_columns[number]]
    return field.value_kind is not None and schema.number_origins[number][1] == 0
