"""The command `gpuboost predict`, which writes a prediction for each row of a file."""

from collections.abc import Iterator
from pathlib import Path
from typing import Annotated

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from typer import Option

from gpuboost.cli import by_row
from gpuboost.cli.options import (
    DataFile,
    Dialect,
    Jobs,
    ModelFile,
    Offset,
    refuse_overwriting,
    with_groups,
)
from gpuboost.cli.output import write_tables
from gpuboost.cli.tables import Table, layouts_of, model_batches, offset_column, open_table
from gpuboost.model.links import Link
from gpuboost.model.model import Model, load_model
from gpuboost.tables.sources import Source


@with_groups
def predict(
    model: ModelFile,
    data: DataFile,
    output: Annotated[
        Path | None,
        Option("--output", "-o", help="CSV, TSV or Parquet; by default CSV on standard output."),
    ] = None,
    ids: Annotated[
        list[str] | None, Option("--id", help="A column to copy to the output. Repeatable.")
    ] = None,
    offset: Offset = None,
    n_jobs: Jobs = None,
    *,
    dialect: Dialect,
) -> None:
    """Predict each row of a file, in the file's order."""
    refuse_overwriting(output, model, data)
    loaded = load_model(model)
    loaded.n_jobs = n_jobs
    with open_table(data, dialect, loaded.feature_names, layouts_of(loaded)) as table:
        results = _results(loaded, table, ids or [], offset_column(offset, loaded, table))
        write_tables(results, output)


def _results(model: Model, table: Table, ids: list[str], offset: str | None) -> Iterator[pa.Table]:
    extra = [*ids, offset] if offset else ids
    for X, others in model_batches(table, model, extra, keep_empty=True):
        offsets = by_row.needed_numbers(others[-1], model.ensemble.info) if offset else 0
        columns = _predictions(model, X, offsets)
        if clashing := sorted(set(ids) & set(columns)):
            raise ValueError(f"--id {clashing[0]} is also the name of an output column.")
        copied = [one.batches[0][0] for one in others]
        if not X.typed:
            copied = [pc.utf8_trim(column, " \t\xa0") for column in copied]
        yield pa.table(dict(zip(ids, copied, strict=False)) | columns)


def _predictions(model: Model, X: Source, offset: np.ndarray | int) -> dict[str, np.ndarray]:
    link, classes = model.ensemble.link, model.classes
    if link == Link.GAUSSIAN:
        mean, deviation = model.predict(X, return_std=True, offset=offset)
        return {"prediction": mean, "std": deviation}
    if classes is None:
        found = model.predict(X, offset=offset)
        if found.ndim == 1:
            return {"prediction": found}
        names = model.ensemble.info["quantile"] if link == Link.SORTED else range(found.shape[1])
        return {f"prediction_{name}": column for name, column in zip(names, found.T, strict=True)}
    probabilities = model.predict_proba(X, offset=offset)
    by_class = zip(classes, probabilities.T, strict=True)
    columns = {f"probability_{label}": column for label, column in by_class}
    if link == Link.MULTILABEL:
        return columns
    return {"prediction": classes[probabilities.argmax(axis=1)]} | columns
