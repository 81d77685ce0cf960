"""Sorts the arguments of `fit` by table, and checks them."""

import hashlib
import os
from collections.abc import Collection, Mapping, Sequence
from typing import Any, NamedTuple, Protocol, TypeGuard

import numpy as np

from gpuboost import limits
from gpuboost.dataset.examples import LabelledTable
from gpuboost.estimators.targets import named_targets
from gpuboost.model.model import Model, load_model
from gpuboost.runtime.files import PathLike
from gpuboost.tables.by_row import host_array, off_device, offset_matrix, sample_weights
from gpuboost.tables.names import NamedColumns, in_row_order
from gpuboost.tables.opening import ByRow, TableLike, dates_of_index, open_source
from gpuboost.tables.sources import Source


class _Fitted(Protocol):
    model_: Model


EvalSet = tuple[TableLike, ByRow] | Sequence[tuple[TableLike, ByRow]]
BySet = ByRow | Sequence[ByRow | None]  # of one evaluation set, or of each
InitialModel = Model | _Fitted | PathLike
TableArguments = dict[str, Any]  # one table's X, y and so on, as keywords of `open_table`


class OpenedTable(NamedTuple):
    """One table whose X is open and whose weights and groups are checked. Its y is not yet read."""

    source: Source
    y: Any
    weights: np.ndarray | None
    offset: Any
    groups: np.ndarray | None  # labels of `groups`, or of a ranker's `group_id`
    suffix: str  # follows an argument's name in messages: "", or " of eval_set 0"
    index_times: np.ndarray | None
    target_names: Sequence[str] = ()
    # For a splitter: X, if it is a whole frame or array, and the groups as the user named them.
    frame: Any = None
    group_ids: np.ndarray | None = None

    @property
    def y_to_read(self) -> tuple[Any, str, int]:
        """The arguments of the readers of y: y, its name in messages, and the number of rows."""
        return self.y, f"y{self.suffix}", self.source.n_rows

    def with_targets(
        self, targets: np.ndarray, n_outputs: int, names: Sequence[str] = ()
    ) -> LabelledTable:
        """Return the table with its (rows, targets) numbers, and its offset as a matrix.

        `names` are those of the outputs, by which the named columns of an offset are matched.
        """
        offset = self.offset
        if offset is not None:
            offset = offset_matrix(
                offset, self.source.n_rows, n_outputs, names or self.target_names
            )
        return LabelledTable(
            self.source, targets, self.weights, offset, self.groups, index_times=self.index_times
        )


def group_labels(given: ByRow, name: str, n_rows: int) -> np.ndarray:
    """Return a (rows,) uint64 label for each row's id, on which all workers agree."""
    ids = host_array(given, name, n_rows)
    if ids.ndim != 1:
        raise ValueError(f"{name} must be one-dimensional.")
    if ids.dtype.kind == "f":
        return (ids.astype(np.float64) + 0.0).view(np.uint64)
    if ids.dtype.kind in "biu":
        return ids.astype(np.int64).view(np.uint64)
    if ids.dtype == object:
        ids = ids.astype(str)
    distinct, places = np.unique(ids, return_inverse=True)
    texts = (str(one).encode(errors="surrogatepass") for one in distinct)
    digests = b"".join(hashlib.blake2b(text, digest_size=8).digest() for text in texts)
    return np.frombuffer(digests, "<u8")[places]


def weights_by_row(weights: Any, group_id: ByRow, name: str, n_rows: int) -> Any:
    """Return a ranker's weights by row, if they were given by query; else as they are."""
    by_id = isinstance(weights, Mapping)
    if not by_id and np.asarray(off_device(weights)).shape[:1] in ((), (n_rows,)):
        return weights
    ids = host_array(group_id, "group_id", n_rows)
    distinct, first_rows, places = np.unique(ids, return_index=True, return_inverse=True)
    if hasattr(weights, "to_dict") and set(getattr(weights, "index", ())) == set(distinct.tolist()):
        weights, by_id = weights.to_dict(), True  # a pandas Series by id
    if by_id:
        absent = [one for one in distinct.tolist() if one not in weights]
        if absent:
            raise ValueError(f"{name} has no weight for the query {absent[0]!r}.")
        weights = [weights[one] for one in distinct.tolist()]
    elif len(weights) != len(distinct):
        raise ValueError(
            f"{name} has {len(weights)} entries; it needs one for each of the {n_rows} rows, or "
            f"of the {len(distinct)} queries."
        )
    elif np.any(np.diff(first_rows) < 0):
        raise ValueError(
            f"{name} has an entry for each query, but the ids are not in ascending order, so "
            "which is whose is unclear. Give a dict by id."
        )
    return np.asarray(off_device(weights))[places]


def names_columns(y: object, names: Collection[str]) -> TypeGuard[Sequence[str]]:
    """Say whether y is a list of the names of several targets, and not of their values."""
    if not isinstance(y, list | tuple) or not y:
        return False
    return all(isinstance(one, str) and one in names for one in y) and len(set(y)) == len(y)


def take_named_columns(file: Any, by_row: dict[str, Any]) -> dict[str, Any]:
    """Replace each argument that names columns by their values, which leave the Parquet `file`."""
    found = {name: file.pop(one) if isinstance(one, str) else one for name, one in by_row.items()}
    y = by_row["y"]
    if isinstance(y, str):
        found["y"] = NamedColumns(np.asarray(found["y"]), [y])
    elif names_columns(y, file.names):
        found["y"] = NamedColumns(np.column_stack([file.pop(name) for name in y]), y)
    return found


def open_table(
    X: TableLike,
    y: ByRow | None,
    sample_weight: ByRow | None = None,
    offset: ByRow | None = None,
    group_id: ByRow | None = None,
    groups: ByRow | None = None,
    index_times: np.ndarray | None = None,
    suffix: str = "",
    whole: bool = True,
) -> OpenedTable:
    """Open X, and check the arguments that have an entry for each of its rows.

    A table that is not `whole`, but one worker's range of rows, may be empty.
    """
    if y is None:
        raise ValueError("This estimator requires y to be passed, but the target y is None.")
    source = open_source(X)
    groups_name, groups = ("groups", groups) if group_id is None else ("group_id", group_id)
    if isinstance(X, str | os.PathLike):  # per-row arguments may then name columns of the file
        by_row = {"y": y, "weights": sample_weight, "offset": offset, "groups": groups}
        y, sample_weight, offset, groups = take_named_columns(source, by_row).values()
    sample_weight = in_row_order(sample_weight, X, "sample_weight")
    offset, groups = in_row_order(offset, X, "offset"), in_row_order(groups, X, groups_name)
    shape = source.n_rows, source.n_columns
    if whole and 0 in shape:
        what = "sample(s)" if source.n_columns else "feature(s)"
        raise ValueError(
            f"X{suffix} has 0 {what} (shape={shape}) while a minimum of 1 is required."
        )
    limits.check("rows", source.n_rows, limits.ROWS)
    if group_id is not None and groups is not None:
        sample_weight = weights_by_row(
            sample_weight, groups, f"sample_weight{suffix}", source.n_rows
        )
    return OpenedTable(
        source,
        named_targets(y, X),
        sample_weights(sample_weight, f"sample_weight{suffix}", source.n_rows, whole),
        offset,
        None if groups is None else group_labels(groups, groups_name + suffix, source.n_rows),
        suffix,
        dates_of_index(X) if index_times is None else index_times,
        frame=X if whole and hasattr(X, "shape") else None,
        group_ids=None if groups is None else host_array(groups, groups_name, source.n_rows),
    )


def open_tables(tables: Sequence[TableArguments], whole: bool = True) -> list[OpenedTable]:
    """Apply `open_table` to the training table, and then to each evaluation set."""
    return [
        open_table(**arguments, suffix=f" of eval_set {n - 1}" if n else "", whole=whole)
        for n, arguments in enumerate(tables)
    ]


def arguments_by_table(
    train: TableArguments, eval_set: Any, validation: tuple = (None,) * 3, **by_set: Any
) -> list[TableArguments]:
    """Return the arguments of the training table, followed by those of each evaluation set.

    `by_set` holds the sets' weights, offsets and groups: of the only set, or a list for all.
    `validation` holds `X_val`, `y_val` and `sample_weight_val`, scikit-learn's spelling of one set.
    """
    if any(one is not None for one in validation):
        X_val, y_val, weights = validation
        if X_val is None or y_val is None:
            raise ValueError("Give X_val and y_val together.")
        if eval_set is not None or by_set["sample_weight"] is not None:
            raise ValueError("Give either eval_set or X_val, not both, each with its own weights.")
        eval_set, by_set["sample_weight"] = [(X_val, y_val)], [weights]
    if eval_set is None:
        eval_set = []
    elif isinstance(eval_set, tuple) and not (eval_set and isinstance(eval_set[0], tuple)):
        eval_set = [eval_set]
    if not isinstance(eval_set, list | tuple) or not all(
        isinstance(pair, tuple | list) and len(pair) == 2 for pair in eval_set
    ):
        raise ValueError("eval_set must be a pair (X, y), or a list of such pairs.")
    by_set = {name: _listed(name, entries, len(eval_set)) for name, entries in by_set.items()}
    tables = [train]
    for n, (X, y) in enumerate(eval_set):
        by_row = {name: entries[n] for name, entries in by_set.items() if entries[n] is not None}
        for name in ("offset", "group_id"):
            if (train.get(name) is None) != (by_row.get(name) is None):
                raise ValueError(f"Give {name} and {name}_eval_set together.")
        tables.append({"X": X, "y": y} | by_row)
    return tables


def _listed(name: str, entries: Any, n_sets: int) -> Sequence:
    """Return an argument that is given by evaluation set as a list with an entry for each."""
    if entries is None:
        return [None] * n_sets
    if isinstance(entries, list | tuple) and len(entries) == n_sets:
        return entries
    if n_sets == 1:
        return [entries]
    raise ValueError(
        f"{name}_eval_set must be a list with an entry for each of the {n_sets} evaluation sets."
    )


def initial_model(init_model: InitialModel | None) -> Model | None:
    """Return the `Model` that `init_model` stands for, and load it if that is a path."""
    if isinstance(init_model, str | os.PathLike):
        return load_model(init_model)
    model = getattr(init_model, "model_", init_model)
    if model is not None and not isinstance(model, Model):
        raise ValueError("init_model must be a Model, a fitted estimator, or a model file's path.")
    return model
