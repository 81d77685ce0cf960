"""Divides the arguments of `fit` into one range of rows for each worker."""

import os
import uuid
from functools import partial
from typing import Any

import dask
import numpy as np
from distributed import Client

from gpuboost import limits
from gpuboost.cluster.dask_workers import lost_worker
from gpuboost.estimators.arguments import TableArguments, names_columns, take_named_columns
from gpuboost.estimators.on_dask import staging
from gpuboost.estimators.targets import is_pair
from gpuboost.tables.by_row import off_device
from gpuboost.tables.names import NamedColumns, with_column_names
from gpuboost.tables.opening import OnCluster, dates_of_index, is_dask, open_source

_ROWS_A_PIECE = 500_000  # of an argument that this process holds
_Staged = tuple[list[staging.Piece], Any]  # with their `SourceLayout` for X, or else `ByRowLayout`
UPPER_BOUNDS = "y's upper bounds"  # the argument that holds the second of a pair


def stage(client: Client, fit: str, tables: list[TableArguments]) -> list[dict[str, _Staged]]:
    """Compute every argument onto the workers' disks, and return its pieces by table and name.

    All arguments come from one graph, so that a shuffle orders X and y alike.
    """
    tasks = [
        {name: _staging_tasks(fit, name, given) for name, given in _resolved(table).items()}
        for table in tables
    ]
    flat = [task for table in tasks for its in table.values() for task in its]
    futures = client.compute(flat, optimize_graph=False)
    try:
        found = iter(client.gather(futures))
    finally:
        client.cancel(futures)
    return [
        {name: _joined(name, [next(found) for _ in its]) for name, its in table.items()}
        for table in tasks
    ]


def _resolved(table: dict[str, Any]) -> dict[str, Any]:
    """Drop the arguments that are None, and move the columns that others name out of X."""
    if table["y"] is None:
        raise ValueError("This estimator requires y to be passed, but the target y is None.")
    given = {name: value for name, value in table.items() if value is not None}
    X = table["X"]
    if is_pair(table["y"]):
        given["y"], given[UPPER_BOUNDS] = table["y"]
    if isinstance(X, str | os.PathLike):
        source = open_source(X)
        del given["X"]
        return {"X": source} | take_named_columns(source, given)
    if dates_of_index(getattr(X, "_meta", X)) is not None:
        in_parts = hasattr(X, "map_partitions")
        given["index_times"] = X.map_partitions(dates_of_index) if in_parts else dates_of_index(X)
    columns = list(getattr(X, "columns", ()))
    named = {name: value for name, value in given.items() if isinstance(value, str)}
    taken = set(named.values())
    for column in taken:
        if column not in columns:
            raise ValueError(f"X has no column {column!r}.")
    given |= {name: X[column] for name, column in named.items()}
    if names_columns(table["y"], columns):
        given["y"] = X[list(table["y"])]
        taken.update(table["y"])
    return given | {"X": X.drop(columns=list(taken))} if taken else given


def _staging_tasks(fit: str, name: str, given: Any) -> list:
    if is_dask(given):
        if hasattr(given, "rechunk") and given.ndim == 2:
            given = given.rechunk({1: -1})
        delayed = given.to_delayed(optimize_graph=False)
        partitions = delayed if isinstance(delayed, list) else list(delayed.flat)
    else:
        held = _held_partitions(name, given)
        partitions = [dask.delayed(one, name=uuid.uuid4().hex, traverse=False) for one in held]
    write = staging.stage_table if name == "X" else staging.stage_by_row
    return [dask.delayed(partial(write, fit), name="gpuboost-stage")(one) for one in partitions]


def _held_partitions(name: str, given: object) -> list:
    """Cut an argument that is no Dask collection, but is in this process, into partitions."""
    if isinstance(given, OnCluster):
        return given.source.divided()
    if name == "X":
        return [given]
    named = with_column_names(off_device(given))
    array = np.asarray(named)
    if not array.ndim:
        raise ValueError(f"With Dask, {name} must have an entry for each row.")
    pieces = np.array_split(array, len(array) // _ROWS_A_PIECE + 1)
    if isinstance(named, NamedColumns):
        return [NamedColumns(piece, named.names) for piece in pieces]
    return pieces


def _joined(name: str, partitions: list[_Staged]) -> _Staged:
    """Return all pieces of an argument, and the layout that suits its non-empty partitions."""
    forms = [form for pieces, form in partitions if pieces]
    pieces = [piece for its, _ in partitions for piece in its]
    if not pieces:
        raise ValueError(f"{name} has no rows.")
    if name != "X":
        if len({tuple(form.names) for form in forms if len(form.names) > 1}) > 1:
            raise ValueError(f"The partitions of {name} differ in their columns.")
        return pieces, forms[0]._replace(dtype=np.result_type(*(form.dtype for form in forms)))
    if len({(form.names, form.n_columns, form.is_matrix) for form in forms}) > 1:
        raise ValueError("The partitions of X differ in their columns.")
    # As when pandas joins them, a column keeps a type only if all partitions have it.
    categories = frozenset.intersection(*(form.declared_categories for form in forms))
    orders = {
        c: order
        for c, order in forms[0].level_orders.items()
        if all(form.level_orders.get(c) == order for form in forms)
    }
    return pieces, forms[0]._replace(declared_categories=categories, level_orders=orders)


def divide(staged: list[dict[str, _Staged]], addresses: list[str]) -> list[list[TableArguments]]:
    """Return for each worker the arguments of every table, as even `RowRange`s."""
    by_worker: list[list[TableArguments]] = [[] for _ in addresses]
    for table in staged:
        counts = {
            name: sum(piece.n_rows for piece in pieces) for name, (pieces, _) in table.items()
        }
        limits.check("rows", counts["X"], limits.ROWS)
        if len(set(counts.values())) > 1:
            raise ValueError(f"Found inconsistent numbers of samples: {counts}.")
        holders = {piece.holder for pieces, _ in table.values() for piece in pieces}
        if lost := holders - set(addresses):
            raise lost_worker(lost.pop())
        for rank, its_tables in enumerate(by_worker):
            begin, end = (counts["X"] * edge // len(addresses) for edge in (rank, rank + 1))
            ranges = {name: staging.row_range(*one, begin, end) for name, one in table.items()}
            its_tables.append(ranges)
    return by_worker
