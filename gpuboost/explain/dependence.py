"""Partial dependence: the mean prediction for a table's rows, with one column set to a value."""

from typing import NamedTuple

import numpy as np

from gpuboost.model.ensemble import Ensemble
from gpuboost.model.links import apply_link
from gpuboost.model.prediction.cpu import Predictor
from gpuboost.runtime.hashing import spread_sample
from gpuboost.runtime.threads import Threads
from gpuboost.tables.encoding import Batch, dense
from gpuboost.tables.fields import Field
from gpuboost.tables.sparse import stacked

_ROWS, _CELLS = 1_000, 1 << 24  # at most, in the sample
_POINTS = 100
# For each of `values.CALENDAR`, the longest step between points that shows its cycle, in days.
_LONGEST_STEPS = np.array([np.inf, 92, 5, 1, 0.125])


class Dependence(NamedTuple):
    """Mean predictions at values that a column has in the table.

    Numbers ascend, with NaN last, and codes begin at the commonest.
    """

    values: np.ndarray
    fractions: np.ndarray  # of the rows that have a value, or lie between it and the one before
    means: np.ndarray  # (values, outputs of the link)


def partial_dependence(
    ensemble: Ensemble, batches: list[Batch], column: int, most_levels: int, threads: Threads
) -> Dependence:
    """Return the mean prediction for a sample of rows, with a column set to each of its values.

    A category is set to its `most_levels` commonest.
    """
    predictor = Predictor(ensemble)
    schema = ensemble.schema
    field = schema.fields[column]
    _check(field, batches)
    sample = _sample(batches, min(_ROWS, max(1, _CELLS // max(1, len(schema.number_columns)))))
    inputs = np.flatnonzero(np.equal(schema.number_columns, column))
    coded = np.flatnonzero(np.equal(schema.category_columns, column))
    numbers = np.concatenate([dense(batch.numbers[:, inputs]) for batch in batches])
    codes = np.hstack([batch.codes[coded] for batch in batches])
    terms = {
        number: stacked([batch.terms[number] for batch in batches])
        for number, its_column in enumerate(schema.term_columns)
        if its_column == column
    }
    moving = np.arange(len(inputs))
    if field.kind == "category":
        values, rows, counts = np.unique(codes[0], return_index=True, return_counts=True)
        commonest = np.argsort(-counts, kind="stable")[:most_levels]
        values, rows = values[commonest], rows[commonest]
        fractions = counts[commonest] / counts.sum()
    else:
        rows, fractions = _grid(numbers[:, 0])
        values, moving = numbers[rows, 0], _moving_inputs(field, numbers[:, 0])
    means = []
    for row in rows:  # whose cell all rows of the sample get, in each of its readings
        sample.numbers[:, inputs[moving]] = numbers[row, moving]
        sample.codes[coded] = codes[:, [row]]
        all_terms = list(sample.terms)
        for number, its_terms in terms.items():
            all_terms[number] = its_terms[np.full(sample.n_rows, row)]
        raw = ensemble.start(sample.codes)
        predictor.add_trees(sample._replace(terms=tuple(all_terms)), raw, threads)
        means.append(apply_link(ensemble.link, raw).mean(axis=0))
    return Dependence(values, fractions, np.array(means))


def _moving_inputs(field: Field, numbers: np.ndarray) -> np.ndarray:
    """Return those of a column's inputs that are set to each value.

    Where points are too far apart to show a date's hours or weekdays, rows keep their own, or the
    curve would have a cycle that is not there.
    """
    if field.kind == "datetime":
        distinct = np.unique(numbers[np.isfinite(numbers)])
        if len(distinct) > _POINTS:
            is_too_fine = np.ptp(distinct) / 86_400 / _POINTS > _LONGEST_STEPS
            return np.delete(np.arange(len(field.input_names)), np.flatnonzero(is_too_fine))
    return np.arange(len(field.input_names))


def _check(field: Field, batches: list[Batch]) -> None:
    if field.unused:
        raise ValueError(f"No prediction depends on the column {field.name!r}, as {field.unused}.")
    if field.kind in ("text", "vector"):
        raise ValueError(f"The column {field.name!r} holds a {field.kind}, which has no axis.")
    if not batches:
        raise ValueError("X has no rows.")


def _sample(batches: list[Batch], size: int) -> Batch:
    chosen, pieces = spread_sample(0, sum(batch.n_rows for batch in batches), size), []
    for batch in batches:
        rows = chosen[(chosen >= 0) & (chosen < batch.n_rows)]
        pieces.append(
            (dense(batch.numbers[rows]), batch.codes[:, rows], [one[rows] for one in batch.terms])
        )
        chosen = chosen - batch.n_rows
    numbers, codes, terms = zip(*pieces, strict=True)
    return Batch(
        np.concatenate(numbers),
        np.ascontiguousarray(np.hstack(codes)),
        tuple(stacked(list(one)) for one in zip(*terms, strict=True)),
    )


def _grid(numbers: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return a row for each value to plot, and the fraction of rows that it stands for.

    With many values, they are quantiles from 0.5% to 99.5%.
    """
    order = np.argsort(numbers)
    ascending = numbers[order]
    known = np.flatnonzero(np.isfinite(ascending))
    places = known[np.diff(ascending[known], append=np.inf) > 0]  # the last of each value
    if len(places) > _POINTS:
        quantiles = known[((np.arange(_POINTS) + 0.5) / _POINTS * len(known)).astype(int)]
        places = np.unique(places[np.searchsorted(places, quantiles)])
    counts, n_missing = np.diff(places, prepend=-1), np.count_nonzero(np.isnan(numbers))
    if n_missing:
        places, counts = np.append(places, len(numbers) - 1), np.append(counts, n_missing)
    return order[places], counts / len(numbers)
