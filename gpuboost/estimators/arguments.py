"""The arguments of `fit`, gathered by table and checked."""

import hashlib
import os
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, Protocol

import numpy as np

from gpuboost import limits
from gpuboost.data.by_row import host_array, sample_weights
from gpuboost.data.opening import ByRow, TableLike, open_source
from gpuboost.data.sources import Source
from gpuboost.dataset.examples import Table
from gpuboost.model.model import Model, load_model, offset_matrix
from gpuboost.runtime.files import PathLike


class _Fitted(Protocol):
    model_: Model


EvalSet = tuple[TableLike, ByRow] | Sequence[tuple[TableLike, ByRow]]
InitialModel = Model | _Fitted | PathLike


class Given(NamedTuple):
    """One table, with y still as the user gave it."""

    source: Source
    y: Any
    weights: np.ndarray | None
    offset: Any
    groups: np.ndarray | None  # labels of `groups`, or of a ranker's `group_id`
    label: str  # for messages: "" for the training data

    def table(self, targets: np.ndarray, n_outputs: int) -> Table:
        offset = self.offset
        if offset is not None:
            offset = offset_matrix(offset, self.source, n_outputs)
        return Table(self.source, targets, self.weights, offset, self.groups)


def _group_labels(given: ByRow, name: str, n_rows: int) -> np.ndarray:
    """A 64-bit label for each id, on which all workers agree."""
    ids = host_array(given, name, n_rows)
    if ids.ndim != 1:
        raise ValueError(f"{name} must be one-dimensional.")
    if ids.dtype.kind == "f":
        return (ids.astype(np.float64) + 0.0).view(np.uint64)
    if ids.dtype.kind in "biu":
        return ids.astype(np.int64).view(np.uint64)
    distinct, places = np.unique(
        ids.astype(str) if ids.dtype == object else ids, return_inverse=True
    )
    texts = (str(one).encode(errors="surrogatepass") for one in distinct)
    return np.frombuffer(
        b"".join(hashlib.blake2b(text, digest_size=8).digest() for text in texts), "<u8"
    )[places]


def given(
    X: TableLike,
    y: ByRow | None,
    sample_weight: ByRow | None = None,
    offset: ByRow | None = None,
    group_id: ByRow | None = None,
    groups: ByRow | None = None,
    label: str = "",
    whole: bool = True,
) -> Given:
    """A table that is not `whole`, but one worker's stretch, may be empty."""
    if y is None:
        raise ValueError("This estimator requires y to be passed, but the target y is None.")
    source = open_source(X)
    groups_name, groups = ("groups", groups) if group_id is None else ("group_id", group_id)
    if isinstance(X, str | os.PathLike):  # per-row arguments may then name columns of the file
        pop: Callable[[str], Any] = source.pop  # type: ignore[attr-defined]
        y, sample_weight, offset, groups = (
            pop(v) if isinstance(v, str) else v for v in (y, sample_weight, offset, groups)
        )
    shape = source.n_rows, source.n_columns
    for count, what in zip(shape[::-1], ("feature(s)", "sample(s)"), strict=True):
        if whole and not count:
            raise ValueError(
                f"X{label} has 0 {what} (shape={shape}) while a minimum of 1 is required."
            )
    limits.check("rows", source.n_rows, limits.ROWS)
    return Given(
        source,
        y,
        sample_weights(sample_weight, f"sample_weight{label}", source.n_rows, whole),
        offset,
        None if groups is None else _group_labels(groups, groups_name + label, source.n_rows),
        label,
    )


class Call(NamedTuple):
    """The arguments of `given`, for the training table and then for each evaluation set."""

    tables: list[dict[str, Any]]
    init_model: Model | None

    def opened(self, whole: bool = True) -> tuple[Given, list[Given]]:
        train, *evals = (
            given(**arguments, label=f" of eval_set {n - 1}" if n else "", whole=whole)
            for n, arguments in enumerate(self.tables)
        )
        return train, evals


def call_of(
    train: dict[str, Any], eval_set: Any, init_model: "InitialModel | None", **by_set: Any
) -> Call:
    """`by_set` holds the weights, offsets and groups, each a list with an entry for each set."""
    if eval_set is None:
        eval_set = []
    elif isinstance(eval_set, tuple) and not (eval_set and isinstance(eval_set[0], tuple)):
        eval_set = [eval_set]
    if not isinstance(eval_set, list | tuple) or not all(
        isinstance(pair, tuple | list) and len(pair) == 2 for pair in eval_set
    ):
        raise ValueError("eval_set must be a pair (X, y), or a list of such pairs.")
    for name, entries in by_set.items():
        listed = isinstance(entries, list | tuple) and len(entries) == len(eval_set)
        if entries is not None and not listed:
            raise ValueError(
                f"{name}_eval_set must be a list with an entry for each of the {len(eval_set)} "
                "evaluation set(s)."
            )
    tables = [train]
    for n, (X, y) in enumerate(eval_set):
        by_row = {name: entries[n] for name, entries in by_set.items() if entries is not None}
        for name in ("offset", "group_id"):
            if (train.get(name) is None) != (by_row.get(name) is None):
                raise ValueError(f"Give {name} and {name}_eval_set together.")
        tables.append({"X": X, "y": y} | by_row)
    return Call(tables, initial_model(init_model))


def initial_model(init_model: InitialModel | None) -> Model | None:
    if isinstance(init_model, str | os.PathLike):
        return load_model(init_model)
    model = getattr(init_model, "model_", init_model)
    if model is not None and not isinstance(model, Model):
        raise ValueError("init_model must be a Model, a fitted estimator, or a model file's path.")
    return model
