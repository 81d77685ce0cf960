"""From the arguments of `fit` to each worker's stretch of them."""

import os
import uuid
from functools import partial
from typing import Any

import dask
import numpy as np
from distributed import Client

from gpuboost import limits
from gpuboost.cluster.link import lost_worker
from gpuboost.data.by_row import off_device
from gpuboost.data.opening import OnCluster, is_dask, open_source
from gpuboost.estimators.arguments import Call
from gpuboost.estimators.on_dask import staging

_ROWS_A_PIECE = 500_000  # of an argument that this process holds
_Staged = tuple[list[staging.Piece], Any]  # with their layout or their dtype


def stage(client: Client, fit: str, call: Call) -> list[dict[str, _Staged]]:
    """All arguments come from one graph, so that a shuffle orders X and y alike."""
    tasks = [
        {name: _staging_tasks(fit, name, given) for name, given in _by_name(table).items()}
        for table in call.tables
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


def _by_name(table: dict[str, Any]) -> dict[str, Any]:
    """Without arguments that are None, and with the columns that some name."""
    if table["y"] is None:
        raise ValueError("This estimator requires y to be passed, but the target y is None.")
    X, found = table["X"], {name: one for name, one in table.items() if one is not None}
    named = {name: one for name, one in found.items() if name != "X" and isinstance(one, str)}
    if isinstance(X, str | os.PathLike):
        found["X"] = open_source(X)
        return found | {name: found["X"].pop(column) for name, column in named.items()}
    for column in named.values():
        if column not in getattr(X, "columns", ()):
            raise ValueError(f"X has no column {column!r}.")
    if named:
        found["X"] = X.drop(columns=list(set(named.values())))
    return found | {name: X[column] for name, column in named.items()}


def _staging_tasks(fit: str, name: str, given: Any) -> list:
    if is_dask(given):
        if hasattr(given, "rechunk") and given.ndim == 2:
            given = given.rechunk({1: -1})
        delayed = given.to_delayed(optimize_graph=False)
        partitions = delayed if isinstance(delayed, list) else list(delayed.flat)
    else:
        if isinstance(given, OnCluster):
            held: Any = given.source.divided()
        elif name == "X":
            held = [given]
        else:
            array = np.asarray(off_device(given))
            if not array.ndim:
                raise ValueError(f"With Dask, {name} must have an entry for each row.")
            held = np.array_split(array, len(array) // _ROWS_A_PIECE + 1)
        partitions = [dask.delayed(one, name=uuid.uuid4().hex, traverse=False) for one in held]
    write = staging.stage_table if name == "X" else staging.stage_by_row
    return [dask.delayed(partial(write, fit), name="gpuboost-stage")(one) for one in partitions]


def _joined(name: str, partitions: list[_Staged]) -> _Staged:
    """Empty partitions have no say in the form."""
    forms = [form for pieces, form in partitions if pieces]
    pieces = [piece for its, _ in partitions for piece in its]
    if not pieces:
        raise ValueError(f"{name} has no rows.")
    if name != "X":
        return pieces, np.result_type(*forms)
    if len({(form.names, form.n_columns, form.is_matrix) for form in forms}) > 1:
        raise ValueError("The partitions of X differ in their columns.")
    categories = frozenset().union(*(form.declared_categories for form in forms))
    return pieces, forms[0]._replace(declared_categories=categories)


def divide(staged: list[dict[str, _Staged]], addresses: list[str], call: Call) -> list[Call]:
    """For each worker, an even stretch of every table."""
    calls = [call._replace(tables=[]) for _ in addresses]
    for table in staged:
        counts = {
            name: sum(piece.n_rows for piece in pieces) for name, (pieces, _) in table.items()
        }
        limits.check("rows", counts["X"], limits.ROWS)
        if len(set(counts.values())) > 1:
            raise ValueError(f"Found inconsistent numbers of samples: {counts}.")
        for holder in {piece.holder for pieces, _ in table.values() for piece in pieces} - {
            *addresses
        }:
            raise lost_worker(holder)
        for rank, its_call in enumerate(calls):
            begin, end = (counts["X"] * edge // len(calls) for edge in (rank, rank + 1))
            its_call.tables.append(
                {name: staging.stretch_of(*one, begin, end) for name, one in table.items()}
            )
    return calls
